"""How results print, in a terminal and in Jupyter."""

import html
import re
from abc import ABC, abstractmethod

import pandas as pd

# Control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters with which a label could steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


class Result(ABC):
    """A result that reads as a plain sentence above a table.

    Subclasses are dataclasses with ``frozen=True, eq=False, repr=False``.
    """

    @abstractmethod
    def describe(self) -> str:
        """Say what the result means, in plain words."""

    @abstractmethod
    def to_pandas(self) -> pd.DataFrame:
        """Return the result's main table."""

    def __repr__(self) -> str:
        table = self.to_pandas().to_string(max_rows=40, min_rows=12, float_format=_short)
        return printable(f"{self.describe()}\n\n{table}")

    def _repr_html_(self) -> str:
        table = self.to_pandas().to_html(max_rows=40, float_format=_short, border=0)
        return f"<p>{html.escape(self.describe())}</p>\n{table}"


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"
