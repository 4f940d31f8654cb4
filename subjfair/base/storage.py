"""Files that are written whole or not at all, and versioned JSON documents."""

import json
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from subjfair.base.errors import FormatError, InputError
from subjfair.base.file_kinds import kind_of, kind_of_format
from subjfair.base.types import FilePath

Stored = TypeVar("Stored")
Document = dict[str, Any]

# The newest version of each format that this release reads, and the one that it writes.
FORMAT_VERSIONS = {
    "subjfair.rule": 2,
    "subjfair.parametric_rule": 2,
    "subjfair.mixture_rule": 1,
    "subjfair.cutoff_rule": 1,
    "subjfair.belief": 2,
    "subjfair.monitor": 2,
}


def check_output(path: FilePath, kind: str) -> None:
    """Refuse a path that cannot be written, or whose file is not of the `kind` to be saved."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    for place in (target.parent, target):
        if place.exists() and not os.access(place, os.W_OK):
            raise InputError(f"Cannot write {path}: {place} is read-only.")
    if target.exists() and target.stat().st_size and (found := kind_of(target)) != kind:
        held = f"a saved {found}" if found else f"something other than a {kind}"
        raise InputError(
            f"Cannot write {path}: it holds {held}, which would be lost. "
            f"Save the {kind} under another name, or delete that file first."
        )


@contextmanager
def atomic_path(path: FilePath, kind: str) -> Iterator[Path]:
    """Yield an empty temporary file, and move it to `path` once the block has succeeded.

    Only an empty file, or one of the same `kind`, is replaced. Its permissions are kept.
    """
    check_output(path, kind)
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}{target.suffix}")
    try:
        temporary.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            _copy_permissions(target, temporary)
        temporary.replace(target)
    except OSError as error:
        # A full disk names no file, and the temporary name would tell the user nothing.
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    """Give a new file the owner, the mode and the access list of the one that it replaces."""
    before = old.stat()
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    # Some shared drives have no modes to set.
    with suppress(OSError):
        if new.stat().st_gid == before.st_gid:
            shutil.copystat(old, new)
            new.touch()
        else:  # What the old group was allowed, another must not be.
            new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)


def write_document(path: FilePath, kind: str, body: Mapping[str, Any]) -> None:
    """Save `body` as JSON, under the name and version of its format."""
    document = {"format": kind, "version": FORMAT_VERSIONS[kind], **body}
    with atomic_path(path, kind_of_format(kind)) as temporary:
        temporary.write_text(json.dumps(document, allow_nan=False) + "\n", encoding="utf-8")


def read_document(
    path: FilePath,
    readers: Mapping[str, Callable[[Document], Stored]],
    wanted: str = "a rule or belief",
) -> Stored:
    """Open a saved document with the reader for its format."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is cut short, or subjfair did not save it: {error}.") from None
    kind = document.get("format") if isinstance(document, dict) else None
    if not isinstance(kind, str) or kind not in readers:
        raise FormatError(f"{path} is not {wanted} that this release of subjfair knows.")
    version = document.get("version")
    if not isinstance(version, int) or version < 1:
        raise FormatError(f"{path} is damaged: it has no format version.")
    if version > FORMAT_VERSIONS[kind]:
        raise FormatError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade subjfair to open it."
        )
    try:
        return readers[kind](document)
    except FormatError as error:  # It is whole, but cannot be opened here.
        raise FormatError(f"{path} {error}") from error.__cause__
    except KeyError as error:
        raise FormatError(f"{path} is damaged: it lacks {error}.") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise FormatError(f"{path} is damaged: {error}") from None
