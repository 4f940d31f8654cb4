"""The files that a path means: itself, those in a folder or a pattern, or one in an archive."""

import bz2
import errno
import glob
import gzip
import lzma
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.file_kinds import kind_of
from subjfair.base.limits import MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO

TEXT_FILES = (".csv", ".tsv", ".txt", ".data", ".test", "")
WORKBOOKS = (".xlsx", ".xls")
STATISTICAL = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
PARQUET = (".parquet",)

_TABLES = {*TEXT_FILES, *WORKBOOKS, *STATISTICAL, *PARQUET, ".zip"} - {".txt", ""}
# What comes with tables and holds no cases, by its suffix or by its name.
_NOT_CASES = {
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".rtf", ".html", ".names", ".sas7bcat"),
    *(".png", ".jpg", ".svg", ".py", ".r", ".ipynb", ".sql", ".do", ".sas", ".sps"),
    *(".yaml", ".yml", ".toml", ".ini", ".log", ".crc", ".md5", ".sha256", ".lock"),
}
_DESCRIPTION = re.compile(
    r"read.?me|licen[cs]e|codebook|dictionary|description"
    r"|^(?:about|changelog|citation|datapackage|index|manifest|notes|thumbs)(?:\.\w+)?$",
    re.IGNORECASE,
)
_LOGS = {"a Delta": "_delta_log", "an Iceberg": "metadata/*.metadata.json*", "a Hudi": ".hoodie"}

_COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (BadZipFile, EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error)


def find_files(path: Path) -> list[Path]:
    """Return the files of a folder or a pattern, with part-2 before part-10, or else the path.

    Whatever may hold cases is either returned or refused by name, and none is returned twice.
    """
    if path.is_dir():
        matches = [path]
    elif path.exists():
        return [path]
    else:
        matches = [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207
    if not matches:
        return [path]
    folders = [match for match in matches if match.is_dir()]
    named = [match for match in matches if not match.is_dir() and not _is_lock(match)]
    inside = [file for folder in folders for file in _walk(folder)]
    _refuse_versioned([*folders, *(file.parent for file in named + inside if _is_columnar(file))])
    found = sorted({*named, *_tables(inside)}, key=_in_natural_order)
    if not found:
        raise InputError(f"There is no table in {path}.")
    if inside:
        _refuse_mixed(found, path)
    _refuse_twins(found)
    return found


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files below a folder, through any links."""
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or _is_lock(entry):
            continue
        if not entry.exists():
            raise InputError(f"{entry} is a link to nothing. Mend it or remove it.")
        # Spark keeps its logs and unfinished work under such names, as in _SUCCESS and _temporary.
        is_bookkeeping = entry.name.startswith("_") and "=" not in entry.name
        if entry.is_dir():
            if not is_bookkeeping:
                yield from _walk(entry, (*above, folder.resolve()))
        elif is_bookkeeping:
            if _format(entry) in _TABLES:
                raise InputError(f"{entry} is named as a file to pass over. Rename it or move it.")
        elif _format(entry) != ".json" or kind_of(entry) is None:  # not a saved rule or result
            yield entry


def _refuse_versioned(folders: Sequence[Path]) -> None:
    """Refuse a table that keeps its old versions' files, of which only its log tells."""
    places = {place for folder in {*folders} for place in (folder.absolute(), folder.resolve())}
    for root in sorted({root for place in places for root in (place, *place.parents)}):
        for name, log in _LOGS.items():
            if any(root.glob(log)):
                raise InputError(
                    f"{root} is {name} table, whose files hold deleted and rewritten rows too. "
                    "Export its current rows."
                )


def _refuse_mixed(files: Sequence[Path], path: Path) -> None:
    """Refuse files that are not all of one format that can be read."""
    readable = (*_TABLES, *TEXT_FILES)
    formats = Counter(_format(file) for file in files if _format(file) in readable)
    main = max(formats, key=lambda suffix: (suffix in _TABLES, formats[suffix]), default=None)
    if others := [str(file) for file in files if _format(file) != main]:
        if main is None:
            raise InputError(f"Cannot read {listing(others)}. Save the cases as .csv or .parquet.")
        raise InputError(
            f"{path} has {listing(others)} beside its {main} files. Give a pattern, as "
            f"{str(path / f'*{main}')!r}, or save all the cases in one format."
        )


def _refuse_twins(files: Sequence[Path]) -> None:
    """Refuse a file that is there twice: through a link, or both packed and unpacked."""
    seen: dict[Path, Path] = {}
    for file in files:
        real = file.resolve()
        unpacked_name = real.with_suffix("") if real.suffix.lower() in _COMPRESSED else real
        if (first := seen.setdefault(unpacked_name, file)) != file:
            raise InputError(f"{first} and {file} are one table, which would count twice.")


def partition_values(file: Path, given: Path) -> dict[str, str]:
    """Return the columns kept in folders' names below the path `given`, as in state=CA/0.csv."""
    folders = [part.partition("=") for part in file.parent.parts if part not in given.parts]
    null = "__HIVE_DEFAULT_PARTITION__"
    return {name: unquote(value).replace(null, "") for name, sign, value in folders if sign}


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield a file, or a temporary copy of the table that it packs."""
    if not path.is_file():
        raise InputError("It is not a file." if path.exists() else "There is no such file.")
    if path.suffix.lower() not in (".zip", *_COMPRESSED):
        yield path
        return
    with TemporaryDirectory() as folder:
        try:
            with path.open("rb") as packed:
                table = _unpack(path, packed, Path(folder))
        except _DAMAGE as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise InputError(
                    f"There is no space to unpack it in {Path(folder).parent}. "
                    "Set TMPDIR to a folder that has room."
                ) from None
            raise InputError(f"It cannot be unpacked: {error}.") from None
        yield table


def check_unpacked(size: int, packed: int) -> None:
    """Refuse an archive that would fill the disk or the memory from a small file."""
    if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed):
        raise InputError(
            f"It unpacks to over {MAX_UNPACKED_BYTES / 1e6:,.0f} MB and over {MAX_UNPACKED_RATIO} "
            "times its size, which is the limit. If you trust it, save its table as plain CSV."
        )


def find_catalog(table: Path, exists: Callable[[Path], bool] = Path.is_file) -> Path | None:
    """Find the file in which SAS keeps a table's value labels."""
    beside = (table.with_suffix(".sas7bcat"), table.with_name("formats.sas7bcat"))
    return next(filter(exists, beside), None) if table.suffix.lower() == ".sas7bdat" else None


def _unpack(path: Path, packed: IO[bytes], folder: Path) -> Path:
    """Put a packed table in a folder, with any catalog of its labels."""

    def copy(content: IO[bytes], name: Path) -> Path:
        with content, (folder / f"table{name.suffix}").open("wb") as file:
            while block := content.read(2**20):
                file.write(block)
                check_unpacked(file.tell(), packed.tell())
        return Path(file.name)

    if path.suffix.lower() in _COMPRESSED:
        if catalog := find_catalog(path.with_suffix("")):
            shutil.copy(catalog, folder / "table.sas7bcat")
        return copy(_COMPRESSED[path.suffix.lower()](packed), Path(path.stem))
    with ZipFile(packed) as archive:
        members = {Path(m.filename): m for m in archive.infolist() if not m.is_dir()}
        names = _tables([name for name in members if not _is_hidden(name)])
        if len(names) != 1:
            held = listing(map(str, names)) or "no table"
            raise InputError(f"It holds {held}, and must hold one table. Unpack it.")
        if catalog := find_catalog(names[0], members.__contains__):
            copy(archive.open(members[catalog]), catalog)
        return copy(archive.open(members[names[0]]), names[0])


def _tables(files: Sequence[Path]) -> list[Path]:
    """Leave out the files that describe the cases, and keep whatever may hold some."""
    return [
        file
        for file in files
        if _format(file) in _TABLES
        or not (_format(file) in _NOT_CASES or _DESCRIPTION.search(file.name))
    ]


def _in_natural_order(file: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))


def _format(file: Path) -> str:
    return (Path(file.stem) if file.suffix.lower() in _COMPRESSED else file).suffix.lower()


def _is_columnar(file: Path) -> bool:
    return _format(file) in (*PARQUET, ".orc", ".avro")


def _is_lock(file: Path) -> bool:
    return file.name.startswith("~$")  # Excel's, while a workbook is open


def _is_hidden(file: Path) -> bool:
    return _is_lock(file) or any(part.startswith(".") for part in file.parts)
