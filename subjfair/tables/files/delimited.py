"""The table in a CSV or TSV file: its encoding, its separator and its header."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from subjfair.base.errors import InputError
from subjfair.tables.files.layout import HEAD, cases, find_header
from subjfair.tables.files.parts import Part
from subjfair.tables.files.request import RawTable, Request, count_named
from subjfair.tables.files.splitting import Splitter, numbered, read_rows

_BLOCK = 2**22  # bytes, or characters if the file is not in UTF-8
_UTF_8 = "utf-8-sig"
_ENCODING_ADVICE = "Name its encoding, such as --encoding windows-1252 or --encoding utf-16."
_LINE = re.compile(rb"[^\r\n]*\r?\n?")
# What R writes, but for numbers and dates.
_QUOTED_OR_BARE = re.compile(r'"[^"]*"|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|\d[eE][-+]')


def open_delimited(path: Path, request: Request, earlier: RawTable | None = None) -> RawTable:
    """Find the separator and the header, or see that they are those of an `earlier` file."""
    with _text(path, request.encoding) as file:
        lines = list(islice(file, HEAD))
        if lines and "\x00" in lines[0]:
            raise UnicodeError
        known = None if request.header else _same_opening(lines, earlier)
        separator = known or _separator(lines, request)
        rows = numbered(read_rows(chain(lines, file), separator))
        header, head = find_header(rows, request, is_first=known is not None)
    first = head[0][0]
    top = "".join(lines)
    quotes_text = '"' in top and not re.search(r"[^\W\d_]", _QUOTED_OR_BARE.sub("", top))
    if quotes_text and all(len(row) == len(header) + 1 and row[0].isdigit() for _, row in head):
        header = ["", *header]  # R's write.table gives its row numbers no heading.

    def scan(positions: Sequence[int], n_whole: int) -> Iterator[Part]:
        with _text(path, request.encoding) as file:
            blocks = _without_lines(first - 1, _whole_lines(_in_utf_8(file)))
            yield from Splitter(separator, len(header)).parts(blocks, first, positions, n_whole)

    parts = partial(cases, header, scan, request.decimal)
    n_parts = path.stat().st_size // _BLOCK + 1
    return RawTable(header, parts, n_parts, separator, "quotes" if quotes_text else None)


def _same_opening(lines: Sequence[str], earlier: RawTable | None) -> str | None:
    """Return an earlier file's separator, if the first line is its header of several names."""
    if earlier is None or earlier.separator is None or len(earlier.header) < 2:
        return None
    opening = list(read_rows(lines[:1], earlier.separator, strict=False))
    return earlier.separator if opening == [earlier.header] else None


@contextmanager
def _text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        file = path.open(encoding=_UTF_8 if codec == "utf-8" else codec, newline="")
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. {_ENCODING_ADVICE}") from None
    with file:
        try:
            yield file
        except UnicodeError:
            raise InputError(f"It is not {encoding or 'UTF-8'} text. {_ENCODING_ADVICE}") from None
        except csv.Error as error:
            raise InputError(f"It is not a table: {error}.") from None


def _in_utf_8(file: TextIO) -> Iterator[bytes]:
    """Yield a file's text in pieces. What is already UTF-8 is not decoded, nor yet checked."""
    if file.encoding != _UTF_8:
        yield from map(str.encode, iter(partial(file.read, _BLOCK), ""))
        return
    raw = file.buffer
    start = len(codecs.BOM_UTF8) if raw.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8 else 0
    while True:
        # A piece that ends with a line need not be copied.
        raw.seek(start + _BLOCK)
        size = _BLOCK + len(raw.readline(_BLOCK // 64))
        raw.seek(start)
        if not (piece := raw.read(size)):
            return
        yield piece
        start += len(piece)


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Cut pieces of text again, at the ends of lines."""
    begun = b""
    for piece in pieces:
        # A final \r may be half of a line's end.
        if end := piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1:
            yield begun + piece[:end]
            begun = b""
        begun += piece[end:]
    yield begun


def _without_lines(n_lines: int, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Drop the first lines, and any block that is left empty."""
    for block in blocks:
        dropped = [line for line in islice(_LINE.finditer(block), n_lines) if line[0]]
        n_lines -= len(dropped)
        if rest := block[dropped[-1].end() if dropped else 0 :]:
            yield rest


def _separator(lines: Sequence[str], request: Request) -> str:
    """Pick the separator that uncovers the wanted names, or else splits the most lines alike."""

    def promise(separator: str) -> tuple[int, int]:
        rows = list(read_rows(lines, separator, strict=False))
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        alike = max(widths.values(), default=0)
        if request.header:
            return widths[len(request.header)], alike * (separator != " ")
        named = max(((count_named(row, request.sought), len(row)) for row in rows), default=(0, 0))
        return named if named[0] else (0, alike)

    # Commas also come inside numbers and names, so they lose a tie. Spaces need further evidence.
    spaced = request.header or (lines and re.fullmatch(r'"[^"]*"(?: "[^"]*")+\s*', lines[0]))
    return max("\t;|, " if spaced else "\t;|,", key=promise)
