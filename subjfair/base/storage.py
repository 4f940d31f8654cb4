"""Files that are written whole or not at all, and versioned JSON documents."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import fsync
from pathlib import Path
from typing import Any, TypeVar

from subjfair.base.errors import FormatError, InputError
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


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` once the block has succeeded."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    temporary = target.with_name(f".{secrets.token_hex(8)}{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_document(path: FilePath, kind: str, body: Mapping[str, Any]) -> None:
    """Save `body` as JSON, under the name and version of its format."""
    document = {"format": kind, "version": FORMAT_VERSIONS[kind], **body}
    with atomic_path(path) as temporary:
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
