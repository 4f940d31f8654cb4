"""What every result does: it gives its findings, and prints as them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import pandas as pd

from subjfair.base.types import Label
from subjfair.presenting.blocks import Detail, Section, Table
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden

_WITHHELD = "Some groups are so small that a summary could give their figures away."


class Result(ABC):
    """A result. Subclasses are dataclasses with ``frozen=True, eq=False, repr=False``.

    A simple one is a sentence above a table. One that has more to say is a `DetailedResult`.
    """

    @abstractmethod
    def describe(self) -> str:
        """Say what the result means, in plain words."""

    @abstractmethod
    def to_pandas(self) -> pd.DataFrame:
        """Return the result's main table."""

    def findings(self, hide_under: int = 0) -> Findings:
        """Return all that there is to show, without the figures of fewer people than that."""
        frame = self.to_pandas()
        table = Table.of("", frame)
        hidden = self._hidden(hide_under)
        if hidden:
            groups = self._groups_of_rows(frame)[: len(table.frame)]
            is_hidden = [group in hidden.groups for group in groups]
            table = hidden.figures(table, table.frame.columns, is_hidden)
        words = re.findall("[A-Z][a-z]*", type(self).__name__)
        return Findings(
            kind="_".join(words).lower(),
            title=" ".join(words).capitalize(),
            headline=_WITHHELD if hidden else self.describe(),
            sections=[Section("", lambda: [table], Detail.BRIEF)],
            data=lambda: {"table": frame},
            hidden=hidden,
        )

    def _group_sizes(self) -> Mapping[Label, float]:
        """Return the number of people in each group, if the table shows figures of groups."""
        return {}

    def _groups_of_rows(self, frame: pd.DataFrame) -> Sequence[Label]:
        return [*frame.index.get_level_values("group")]

    def _hidden(self, under: int) -> Hidden:
        return Hidden.with_gaps(self._group_sizes(), under) if under else Hidden()

    def __repr__(self) -> str:
        from subjfair.presenting.text import as_text  # Rich is slow to import.

        return as_text(self.findings())

    def _repr_html_(self) -> str:
        from subjfair.presenting.html import as_fragment  # So is Jinja.

        return as_fragment(self.findings())


class DetailedResult(Result):
    """A result that lays out findings of its own."""

    @abstractmethod
    def findings(self, hide_under: int = 0) -> Findings:
        """Return all that there is to show, without the figures of fewer people than that."""

    def describe(self) -> str:
        """Say what the result means, in plain words."""
        from subjfair.presenting.text import as_text

        return as_text(self.findings(), tables=False)
