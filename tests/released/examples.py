"""The examples in the public docstrings, as the API reference shows them."""

import re


def docstrings(root):
    """Return the examples under each heading of a checkout's docs/api.md."""
    _, *parts = re.split(r"(?m)^#{3,} `?([\w.]+).*$", (root / "docs/api.md").read_text("utf-8"))
    blocks = [re.findall(r"(?ms)^```pycon\n(.*?)^```", text) for text in parts[1::2]]
    return {name: "\n".join(own) for name, own in zip(parts[::2], blocks, strict=True) if own}
