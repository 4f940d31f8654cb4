"""Comparing a command's JSON with the sample of its first version."""

import json
from pathlib import Path


def flattened(document, path=()):
    if not isinstance(document, dict | list):
        return {path: document}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    return {key: leaf for at, part in items for key, leaf in flattened(part, (*path, at)).items()}


def sample(name):
    return flattened(json.loads((Path(__file__).parent / "samples" / name).read_text()))


def assert_keys_of_sample(document, name):
    assert sample(name).keys() <= flattened(document).keys()
