"""The options that say whom a row stands for, and what may be assumed of the rows."""

from dataclasses import dataclass
from typing import Annotated, Any

from subjfair.cli.bundles import Bundle
from subjfair.cli.options import about_cases


@dataclass(frozen=True)
class RowOptions(Bundle):
    """How the rows were sampled."""

    counts: Annotated[
        str | None, about_cases(metavar="COL", help="How many real people each row is.")
    ] = None
    weights: Annotated[
        str | None,
        about_cases(metavar="COL", help="The survey weight of each row's one sampled person."),
    ] = None
    clusters: Annotated[
        str | None, about_cases(metavar="COL", help="Whose row it is, if people have several.")
    ] = None
    assume: Annotated[
        list[str] | None,
        about_cases(metavar="CODE", help="Overrule a sign that you know is innocent. Repeatable."),
    ] = None

    @property
    def columns(self) -> list[str]:
        """The columns of numbers to read."""
        return [name for name in (self.counts, self.weights) if name is not None]

    def keywords(self) -> dict[str, Any]:
        """Return the library's arguments."""
        return {
            "counts": self.counts,
            "sample_weight": self.weights,
            "clusters": self.clusters,
            "assume": self.assume,
        }
