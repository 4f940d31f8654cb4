"""Comparing a command's JSON with the sample of its first version, and editing saved files."""

import hashlib
import json
from pathlib import Path


def flattened(document, path=()):
    if not isinstance(document, dict | list):
        return {path: document}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    return {key: leaf for at, part in items for key, leaf in flattened(part, (*path, at)).items()}


def write_edited(path, document):
    """Write a document under a checksum that matches, as docs/formats.md defines it."""
    entries = {key: value for key, value in document.items() if key != "checksum"}
    digest = hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()
    Path(path).write_text(json.dumps(entries | {"checksum": digest}))


def sample(name):
    return flattened(json.loads((Path(__file__).parent / "samples" / name).read_text()))


def assert_keys_of_sample(document, name):
    assert sample(name).keys() <= flattened(document).keys()
