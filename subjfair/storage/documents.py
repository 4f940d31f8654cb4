"""Versioned JSON documents with a checksum, and their check against a schema."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import numpy as np

from subjfair.base.atomic import atomic_path
from subjfair.base.checks import check_numbers
from subjfair.base.errors import FormatError
from subjfair.base.file_kinds import kind_of_format
from subjfair.base.types import FilePath, FloatArray

Document = dict[str, Any]
Schema = TypeVar("Schema")
Stored = TypeVar("Stored")

if TYPE_CHECKING:
    Numbers = FloatArray
else:
    Numbers = np.ndarray  # In a schema, nested lists of finite numbers.

#: The newest version of each format that this release reads, and the one that it writes.
FORMAT_VERSIONS = {
    "subjfair.rule": 3,
    "subjfair.parametric_rule": 3,
    "subjfair.mixture_rule": 2,
    "subjfair.cutoff_rule": 2,
    "subjfair.belief": 3,
    "subjfair.monitor": 2,
}
_CHECKSUM_SINCE = {
    "subjfair.rule": 3,
    "subjfair.parametric_rule": 3,
    "subjfair.mixture_rule": 2,
    "subjfair.cutoff_rule": 2,
    "subjfair.belief": 3,
    "subjfair.monitor": 1,
}


def as_plain(saved: Any) -> Any:
    """Return schemas and arrays as plain values. Keys become text, as a reader will see them."""
    return msgspec.to_builtins(saved, str_keys=True, enc_hook=lambda values: values.tolist())


def as_document(kind: str, saved: msgspec.Struct) -> Document:
    """Return plain values, under the name and version of their format."""
    return {"format": kind, "version": FORMAT_VERSIONS[kind], **as_plain(saved)}


def as_schema(document: Any, schema: type[Schema]) -> Schema:
    """Check plain values against a schema."""

    def numbers(_: type, values: Any) -> FloatArray:
        return check_numbers("An array", values, signed=True)

    return msgspec.convert(document, schema, dec_hook=numbers)


def write_document(path: FilePath, document: Document) -> None:
    """Save a document with its checksum, whole or not at all."""
    text = _as_text(document | {"checksum": checksum_of(document)})
    with atomic_path(path, kind_of_format(document["format"])) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def read_document(
    path: FilePath, readers: Mapping[str, Callable[[Document], Stored]], wanted: str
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
    version = check_version(document, path)
    try:
        # Damage can turn a version into one that had no checksum, so any that is there is checked.
        if version >= _CHECKSUM_SINCE[kind] or "checksum" in document:
            _check_whole(document, content)
        return readers[kind](document)
    except FormatError as error:  # It is whole, but cannot be opened here.
        raise FormatError(f"{path} {error}") from error.__cause__
    except KeyError as error:
        raise FormatError(f"{path} is damaged: it lacks {error}.") from None
    except (AttributeError, IndexError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise FormatError(f"{path} is damaged: {error}") from None


def check_version(document: Document, source: FilePath) -> int:
    """Return a document's version, unless a later release wrote it."""
    version = document.get("version")
    newest = FORMAT_VERSIONS[document["format"]]
    if not isinstance(version, int) or version < 1:
        raise FormatError(f"{source} is damaged: it has no format version.")
    if version > newest:
        raise FormatError(
            f"{source} has format version {version}, and this release reads up to {newest}. "
            "Upgrade subjfair to open it."
        )
    return version


def checksum_of(document: Document) -> str:
    """Return the SHA-256 of a document's other entries, whatever their order and layout."""
    skipped = {"checksum"}
    if document["format"] == "subjfair.monitor":
        skipped |= {"format", "version"}
    entries = {key: value for key, value in document.items() if key not in skipped}
    return hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()


def _as_text(document: Document) -> str:
    return json.dumps(document, allow_nan=False) + "\n"


def _check_whole(document: Document, content: bytes) -> None:
    written = _as_text(document).encode()
    # A flipped bit can leave the value as it was, as in 1E-05. Reformatting changes the length.
    respelt = len(content) == len(written) and content != written
    if document["checksum"] != checksum_of(document) or respelt:
        raise ValueError("it does not match its checksum. Restore it from a copy, or fit it again.")
