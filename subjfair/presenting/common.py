"""Sentences and blocks that the findings of several results share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from subjfair.base.types import Label
from subjfair.base.wording import words
from subjfair.presenting import units
from subjfair.presenting.blocks import MOST_PLOTS, MOST_PLOTTED_GROUPS, Block, Field, Figure, Table

A_SAMPLE = (
    "The cases are an independent sample of the people that the decisions will reach. If that "
    "population or its behaviour changes, the figures no longer apply."
)
TRUE_OUTCOMES = (
    "The recorded outcome is true, and was measured alike in every group. If it is only seen for "
    "people whom earlier decisions approved, the figures describe only people like them."
)
THE_SCOPE = (
    "Only the groups named here are compared. Equal rates do not show that each person was treated "
    "fairly, and a gap does not show its cause or settle a question of law."
)

CRITERION = Field("Criterion", "criterion", units.NAME)
CASES = Field("Cases", "n", units.COUNT)
ESTIMATE = ["mean", "lower", "upper"]


def group_field(columns: Sequence[Label] = ()) -> Field:
    """Return the field that names a table's groups. Crossed ones are headed by their columns."""
    heading = f"Group ({' / '.join(map(str, columns))})" if columns[1:] else "Group"
    return Field(heading, "group", units.TEXT)


def assumed_of_cases(*, outcomes: bool) -> list[str]:
    """Return what any figure about groups takes for granted."""
    return [A_SAMPLE, *([TRUE_OUTCOMES] if outcomes else []), THE_SCOPE]


def with_figures(tables: Mapping[str, Table], draw: Callable[[str], Any] | None) -> Iterator[Block]:
    """Yield each metric's table, followed by its figure where there is room."""
    for at, (metric, table) in enumerate(tables.items()):
        yield table
        if draw and at < MOST_PLOTS and len(table.frame) <= MOST_PLOTTED_GROUPS:
            caption = f"The {words(metric)} in each group. A longer line is a less certain figure."
            yield Figure(partial(draw, metric), caption)
