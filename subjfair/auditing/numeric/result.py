"""The tables and the caveats that audits of scores and of amounts have alike."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.listing import Listing
from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.rows import GroupedRows
from subjfair.base.types import FloatArray
from subjfair.base.wording import TextTable, counted, joined
from subjfair.tables.assumptions import CODES, Assumption, Assumptions
from subjfair.tables.column import MISSING

GAP_COLUMNS = ["observed", "lower", "upper", "verdict"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumericAudit(Audited):
    """What an audit of numbers found."""

    by_group: pd.DataFrame
    gaps: pd.DataFrame
    against_reference: pd.DataFrame | None
    tolerance: float | None
    people: FloatArray  # in each listed group, whatever their weights or their rows
    findings: list[str]  # the verdicts, in sentences
    assumed: list[str]  # by any verdict
    reading: list[str]  # how the rows were read

    @property
    def headline(self) -> str:
        """The verdicts, with whom they cover, what they assume and whatever puts them in doubt."""
        assumed = f"The figures assume that {joined(self.assumed)}."
        return " ".join([*self.findings, *self.groups.scope(), assumed, *self.caveats])

    @abstractmethod
    def verdict_tables(self) -> list[TextTable]:
        """Return the verdicts as text."""

    def describe(self) -> str:
        """Give the verdicts, and say how the rows were read."""
        return f"{self.headline}\n{' '.join(self.reading)}"

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps.copy()


def judge(lower: float, upper: float, tolerance: float) -> str:
    """Return the verdict on a gap."""
    return "exceeds" if lower > tolerance else "within" if upper <= tolerance else "undecided"


def gaps_table(rows: Mapping[str, tuple[float, float, float, str | None]]) -> pd.DataFrame:
    """Return ``gaps``."""
    return pd.DataFrame([*rows.values()], pd.Index([*rows], name="criterion"), GAP_COLUMNS)


def group_table(
    figures: Mapping[str, GroupFigure], groups: Listing, sizes: FloatArray, credibility: float
) -> pd.DataFrame:
    """Return ``by_group``. No prior moves an estimate, so its mean is what was observed."""
    values = np.array(
        [
            [sizes, each.observed, each.observed, *each.limits((1 - credibility) / 2)]
            for each in figures.values()
        ]
    )
    values[:, 1:] = np.where(np.isnan(values[:, 1:2]), np.nan, values[:, 1:])
    return _by_group(values, groups, [*figures], ["n", "observed", "mean", "lower", "upper"])


def reference_table(
    figures: Mapping[str, GroupFigure], groups: Listing, credibility: float
) -> pd.DataFrame | None:
    """Return ``against_reference``, if a reference was named."""
    if (at := groups.reference) is None:
        return None
    values = []
    for figure in figures.values():
        margins, own = figure.margins((1 - credibility) / 2), figure.observed
        ratios, differences = margins.ratios(), margins.differences()
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.array([own / own[at], 1 / ratios[at], ratios[:, at]])
        difference = np.array([own - own[at], -differences[at], differences[:, at]])
        ratio[:, at], difference[:, at] = 1, 0
        both = np.vstack(
            [ratio if own[at] > 0 and not figure.signed else ratio * np.nan, difference]
        )
        values.append(np.where(np.isnan(own - own[at]), np.nan, both))
    columns = [kind + end for kind in ("ratio", "difference") for end in ("", "_lower", "_upper")]
    return _by_group(np.array(values), groups, [*figures], columns)


def _by_group(
    values: FloatArray, groups: Listing, metrics: list[str], columns: list[str]
) -> pd.DataFrame:
    """Label ``values[metric, column, group]``."""
    index = pd.MultiIndex.from_product([groups.names, metrics], names=["group", "metric"])
    return pd.DataFrame(values.transpose(2, 0, 1).reshape(len(index), -1), index, columns)


def row_assumptions(rows: GroupedRows, assumptions: Assumptions, *, outcomes: bool) -> list[str]:
    """Return what any verdict takes for granted of the rows."""
    sample = "the rows are a random sample"
    unit = "each row is another person"
    if rows.cases.rows.weighting == "sample_weight":
        sample = "the weighted rows stand for everyone"
    elif rows.cases.rows.weighted:
        unit = "each weight counts real people"
    if _n_clusters(rows):
        unit = "clusters are independent"
    assumed = [sample, unit]
    if outcomes:
        assumed.append("outcomes are recorded rightly")
    for code in ("groups_missing_at_random", "strata_missing_at_random"):
        if Assumption(code) in assumptions:
            assumed.append(CODES[code].statement)
    return assumed


def row_reading(rows: GroupedRows) -> list[str]:
    """Say what was counted."""
    groups = rows.groups
    said = [f"Audited {counted(groups.sizes.sum())}, and compared {groups.n_compared} groups."]
    if rows.cases.rows.weighting == "sample_weight":
        said.append("Figures use the survey weights, and sizes count the sampled rows.")
    if n_clusters := _n_clusters(rows):
        said.append(f"Each of the {n_clusters:,} people or clusters counts as one draw.")
    if groups.unknown:
        said.append(f"The group is unknown for {counted(groups.unknown)}, shown as {MISSING}.")
    return said


def _n_clusters(rows: GroupedRows) -> int:
    """Return the number of clusters, or 0 if each is one person."""
    people = rows.cases.people
    found = 0 if people is None else int(people.max()) + 1
    return found if found < round(rows.sampled.sum()) else 0
