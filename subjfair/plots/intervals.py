"""Intervals by group: the picture that evaluations and audits share."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from subjfair.base.checks import check_choice
from subjfair.base.wording import NO_DATA, count, level
from subjfair.plots.style import COLOURS, GUIDE, MARKERS, axes_or_new, plain_label


def draw_intervals(
    tables: Mapping[str, pd.DataFrame], metric: str, credibility: float, ax: Axes | None = None
) -> Axes:
    """Draw one metric of ``by_group`` tables: a row for each group, a colour for each table."""
    first = next(iter(tables.values()))
    check_choice("metric", metric, first.index.unique("metric"))
    cases = first.xs(metric, level="metric")["n"]
    labels = [
        f"{plain_label(group)}  (n = {count(n)})" if cases.any() else plain_label(group)
        for group, n in cases.items()
    ]
    lines = max(len(tables), *(label.count("\n") + 1 for label in labels))
    ax = axes_or_new(ax, height=1.4 + len(labels) * (0.14 + 0.16 * lines))

    for i, (name, table) in enumerate(tables.items()):
        rates = table.xs(metric, level="metric").reindex(cases.index)
        rows = np.arange(len(rates)) + 0.6 * (i - (len(tables) - 1) / 2) / len(tables)
        colour, marker = COLOURS[i % len(COLOURS)], MARKERS[i % len(MARKERS)]
        ax.hlines(rows, rates["lower"], rates["upper"], color=colour, linewidth=1.8)
        ax.plot(rates["mean"], rows, marker, color=colour, markersize=5, label=plain_label(name))
        for row in rows[rates["lower"].isna()]:
            ax.text(0.5, row, NO_DATA, color=GUIDE, ha="center", va="center", style="italic")

    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=(-0.02, 1.02), ylim=(len(labels) - 0.5, -0.5), ylabel="Group")
    name = plain_label(metric.replace("_", " "), width=60)
    ax.set_xlabel(f"{name[0].upper()}{name[1:]}, with {level(credibility)} interval")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", alpha=0.3)
    if len(tables) > 1:
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(tables), frameon=False)
    return ax
