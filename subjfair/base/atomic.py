"""Files that are written whole or not at all."""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from subjfair.base.errors import InputError
from subjfair.base.file_kinds import kind_of
from subjfair.base.types import FilePath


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
