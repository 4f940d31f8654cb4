"""The files that a path means: itself, those in a folder or a pattern, or one in an archive."""

import bz2
import glob
import gzip
import lzma
import re
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO

TEXT_FILES = (".csv", ".tsv", ".txt", ".data", ".test", "")
WORKBOOKS = (".xlsx", ".xls")
STATISTICAL = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
PARQUET = (".parquet",)

_COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (BadZipFile, EOFError, OSError, RuntimeError, lzma.LZMAError, zlib.error)


def find_files(path: Path) -> list[Path]:
    """Return the files of a folder or a pattern, with part-2 before part-10, or else the path."""
    if path.is_dir():
        # As Spark and Arrow do, pass over what starts with a point or an underscore.
        inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        found = [path / file for file in _tables([f for f in inside if not _is_hidden(f, "._")])]
        if (path / "_delta_log").exists():
            raise InputError(f"{path} is a Delta table, whose files hold deleted rows. Export it.")
        if not found:
            raise InputError(f"There is no table in the folder {path}.")
        if len(kinds := sorted({_format(file) for file in found})) > 1:
            example = str(path / f"*{kinds[0]}")
            raise InputError(f"{path} has {listing(kinds)} files. Give a pattern, as {example!r}.")
    else:
        matches = () if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        found = [file for file in map(Path, matches) if file.is_file()] or [path]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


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
        names = _tables([name for name in members if not _is_hidden(name, ".")])
        if len(names) != 1:
            held = listing(map(str, names)) or "no table"
            raise InputError(f"It holds {held}, and must hold one table. Unpack it.")
        if catalog := find_catalog(names[0], members.__contains__):
            copy(archive.open(members[catalog]), catalog)
        return copy(archive.open(members[names[0]]), names[0])


def _tables(files: Sequence[Path]) -> list[Path]:
    """Pick the tables among files. A .txt file beside others is taken for their description."""
    sure = {*TEXT_FILES, *WORKBOOKS, *STATISTICAL, *PARQUET, ".zip"} - {".txt", ""}
    return [f for f in files if _format(f) in sure] or [f for f in files if _format(f) == ".txt"]


def _format(file: Path) -> str:
    return (Path(file.stem) if file.suffix.lower() in _COMPRESSED else file).suffix.lower()


def _is_hidden(file: Path, marks: str) -> bool:
    return any(part[0] in marks for part in file.parts)
