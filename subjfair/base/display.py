"""Text from the data, made safe to print."""

import re

# Control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters with which a label could steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)
