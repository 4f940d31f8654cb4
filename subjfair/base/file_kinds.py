"""What a file holds, told from its content, so that saving replaces like with like."""

import json
import re
from pathlib import Path
from zipfile import BadZipFile, ZipFile

_HEAD = 4096  # bytes
_OPENING = re.compile(rb'\s*\{\s*"format":\s*"(subjfair\.\w+)"')
_SHEET = re.compile(r"xl/(?:work|chart)sheets/[^/]+\.xml")
_PICTURES = (b"\x89PNG", b"%PDF", b"<?xml")


def kind_of_format(name: str) -> str:
    """Return the kind of file that a JSON format is. The formats of rules are all one kind."""
    return "rule" if name.endswith("_rule") else name.removeprefix("subjfair.")


def kind_of(file: Path) -> str | None:
    """Return "rule", "report", "table" or the like, or None if subjfair writes no such file."""
    with file.open("rb") as content:
        head = content.read(_HEAD)
    if head.startswith(b"SQLite format 3"):
        return "ledger or database"
    if head.startswith(b"PAR1"):
        return "table"
    if head.startswith(b"PK\x03\x04"):
        return _kind_of_archive(file)
    if head.startswith(_PICTURES):
        return "plot" if b"Matplotlib" in file.read_bytes() else None
    if head.lstrip().startswith(b"<"):
        return "report" if b'<meta name="generator" content="subjfair' in head else None
    if head.lstrip().startswith(b"{"):
        return _kind_of_json(file, head)
    is_delimited = file.suffix.lower() in (".csv", ".tsv") and b"\x00" not in head
    return "table" if is_delimited else None


def _kind_of_json(file: Path, head: bytes) -> str | None:
    # The opening is enough, even of a file that was cut short, unless a tool has sorted the keys.
    if opening := _OPENING.match(head):
        return kind_of_format(opening[1].decode())
    try:
        name = str(json.loads(file.read_bytes()).get("format"))
    except (ValueError, RecursionError):
        return None
    return kind_of_format(name) if name.startswith("subjfair.") else None


def _kind_of_archive(file: Path) -> str | None:
    try:
        with ZipFile(file) as archive:
            n_sheets = sum(bool(_SHEET.fullmatch(name)) for name in archive.namelist())
    except BadZipFile:
        return None
    if n_sheets > 1:
        return f"workbook of {n_sheets} sheets"
    return "table" if n_sheets else None
