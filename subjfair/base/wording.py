"""Figures and their names in plain words, the same in a notebook, the terminal and a report."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

# A rate that rests on fewer cases than this is known to no better than about ±18 points.
ENOUGH_CASES = 30

NO_DATA = "no data"


def interval(rate: pd.Series, name: str = "") -> str:
    """Write an estimated share with its interval, or a ratio if the `name` says so."""
    return estimate(name, *rate[["mean", "lower", "upper"]])


def estimate(name: str, mean: float, lower: float, upper: float) -> str:
    """Write a named figure with its interval."""
    if math.isnan(mean):
        return NO_DATA
    if is_ratio(name):
        return f"{mean:.3f} ({lower:.3f}–{upper:.3f})"
    return f"{100 * mean:.1f}% ({100 * lower:.1f}–{100 * upper:.1f})"


def is_ratio(name: str) -> bool:
    """Whether a figure's name, which its class may follow, is that of a ratio."""
    return name.partition(" ")[0].endswith("_ratio")


def share(value: float) -> str:
    """Write a share as a percentage."""
    return NO_DATA if math.isnan(value) else f"{value:.1%}"


def points(value: float) -> str:
    """Write a gap in percentage points."""
    return NO_DATA if math.isnan(value) else f"{100 * value:.1f}"


def level(credibility: float) -> str:
    """Write a credibility without rounding 99.9% up to certainty."""
    return f"{100 * credibility:g}%"


def count(n: float) -> str:
    """Write a number of cases, which weights may have made fractional."""
    return f"{n:,.2f}".rstrip("0").rstrip(".")


def counted(n: float, noun: str = "case") -> str:
    """Write a count with its noun."""
    return f"{count(n)} {noun}{'' if count(n) == '1' else 's'}"


def words(name: str) -> str:
    """Spell a criterion or metric as words, leaving the user's labels and columns alone."""
    if name.startswith("P("):
        return f"share {name}"
    figure, space, rest = name.partition(" ")
    return figure.replace("_", " ") + space + rest


def title(name: str) -> str:
    """Spell a criterion or metric to open a sentence."""
    spelt = words(name)
    return spelt[:1].upper() + spelt[1:]


def called_group(group: Any, columns: Sequence[str] = ()) -> str:
    """Name a group in a sentence. A crossed group, a number or a yes or no gets its columns."""
    if len(columns) > 1:
        return f"{group} ({' / '.join(columns)})"
    if isinstance(group, str) and group.lower() not in ("yes", "no"):
        return group
    return f"{columns[0] if columns else 'group'} {group}"


def some(groups: Sequence[Any], most: int = 8) -> str:
    """List the first few groups, whose names may hold commas."""
    rest = f" and {len(groups) - most:,} more" if len(groups) > most else ""
    return "; ".join(map(str, groups[:most])) + rest


def joined(items: Iterable[Any]) -> str:
    """Join words as "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def number(value: float) -> str:
    """Write a number to four figures, or more if it is that long."""
    if not math.isfinite(value):
        return NO_DATA if math.isnan(value) else "∞" if value > 0 else "-∞"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0:.4g}"


def spelled(metric: str, *, opening: bool = False) -> str:
    """Spell a metric or a criterion, in a sentence or `opening` one."""
    figure, space, whom = metric.partition(" ")
    name = words(metric)
    if figure == "auc":
        name = f"AUC{space}{whom}"
    elif figure.startswith("quantile_"):
        name = f"{figure.removeprefix('quantile_')}th percentile{space}{whom}"
    return name[0].upper() + name[1:] if opening else name
