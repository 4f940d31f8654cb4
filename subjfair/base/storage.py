"""Files that are written whole or not at all, and versioned JSON documents."""

import hashlib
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
    "subjfair.rule": 3,
    "subjfair.parametric_rule": 3,
    "subjfair.mixture_rule": 2,
    "subjfair.cutoff_rule": 2,
    "subjfair.belief": 3,
    "subjfair.monitor": 2,
}
# The first version of each that has a checksum. A monitor has always had one of its own.
_CHECKSUM_SINCE = {
    "subjfair.rule": 3,
    "subjfair.parametric_rule": 3,
    "subjfair.mixture_rule": 2,
    "subjfair.cutoff_rule": 2,
    "subjfair.belief": 3,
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
    if kind in _CHECKSUM_SINCE:
        # It is of what a reader will see, in which every key is text.
        document["checksum"] = checksum_of(json.loads(_as_text(document)))
    with atomic_path(path, kind_of_format(kind)) as temporary:
        temporary.write_text(_as_text(document), encoding="utf-8", newline="\n")


def read_document(
    path: FilePath,
    readers: Mapping[str, Callable[[Document], Stored]],
    wanted: str = "a rule or belief",
) -> Stored:
    """Open a saved document with the reader for its format."""
    try:
        content = Path(path).read_bytes()
        document = json.loads(content)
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
        # Damage can turn a version into one that had no checksum, so any that is there is checked.
        if kind in _CHECKSUM_SINCE and (version >= _CHECKSUM_SINCE[kind] or "checksum" in document):
            _check_whole(document, content)
        return readers[kind](document)
    except FormatError as error:  # It is whole, but cannot be opened here.
        raise FormatError(f"{path} {error}") from error.__cause__
    except KeyError as error:
        raise FormatError(f"{path} is damaged: it lacks {error}.") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise FormatError(f"{path} is damaged: {error}") from None


def checksum_of(document: Document) -> str:
    """Return the SHA-256 of a document's other entries, whatever their order and layout."""
    entries = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()


def _as_text(document: Document) -> str:
    return json.dumps(document, allow_nan=False) + "\n"


def _check_whole(document: Document, content: bytes) -> None:
    written = _as_text(document).encode()
    # A flipped bit can leave the value as it was, as in 1E-05. Reformatting changes the length.
    respelt = len(content) == len(written) and content != written
    if document["checksum"] != checksum_of(document) or respelt:
        raise ValueError("it does not match its checksum. Restore it from a copy, or fit it again.")
