"""Charts of rules: the trade-off between utility and fairness, and who is selected."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from subjfair.base.wording import level
from subjfair.presenting.charts.style import COLOURS, GUIDE, axes_or_new, plain_label


def draw_frontier(
    table: pd.DataFrame,
    against: str,
    credibility: float,
    own: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a frontier's utility `against` one of its figures, with a star at a rule's `own`."""
    unfairness = table[against]
    utility = table["utility"]
    sure = level(credibility)
    name = "dependence" if against == "dependence" else f"{against.replace('_', ' ')} gap"
    ax = axes_or_new(ax, height=4.5)
    ax.fill_between(
        unfairness["mean"],
        utility["lower"],
        utility["upper"],
        color=COLOURS[0],
        alpha=0.18,
        linewidth=0,
        label=f"{sure} band for utility",
    )
    ax.hlines(
        utility["mean"],
        unfairness["lower"],
        unfairness["upper"],
        color=COLOURS[1],
        linewidth=1.2,
        label=f"{sure} interval for the {name}",
    )
    ax.plot(
        unfairness["mean"], utility["mean"], "o-", color=COLOURS[0], label="Best rule at weight λ"
    )
    _label_weights(ax, table, against)
    ax.set(
        xlabel=f"{name.capitalize()} (lower is fairer)", ylabel="Expected utility for each person"
    )
    if against != "dependence":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    if own is not None:
        ax.plot(*own, "*", color=COLOURS[-1], markersize=14, label="This rule")
    ax.legend(loc="lower right", frameon=False)
    return ax


def draw_selection(table: pd.DataFrame) -> Axes:
    """Draw each group's selection rate before and after, labelled with its impact ratio."""
    ax = axes_or_new(None, height=1.3 + 0.55 * len(table))
    for when, shift, colour in (("before", -0.2, GUIDE), ("after", 0.2, COLOURS[0])):
        rows = np.arange(len(table)) + shift
        rates = table[when].fillna(0)
        bars = ax.barh(rows, rates, 0.36, color=colour, label=when.capitalize())
        ratios = table[f"ratio_{when}"]
        ax.bar_label(bars, ["" if np.isnan(r) else f"ratio {r:.2f}" for r in ratios], padding=4)
    ax.set_yticks(range(len(table)), map(plain_label, table.index))
    ax.set(xlim=(0, 1.15), ylim=(len(table) - 0.5, -0.5), xlabel="Share selected", ylabel="Group")
    ax.set_xticks(np.linspace(0, 1, 6))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def _label_weights(ax: Axes, table: pd.DataFrame, against: str) -> None:
    """Name the points by their weight, skipping any that would print over the last."""
    points = table[[(against, "mean"), ("utility", "mean")]].to_numpy()
    spans = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    last = np.full(2, np.inf)
    for weight, point in zip(table.index, points, strict=True):
        if (np.abs(point - last) / spans > (0.12, 0.05)).any():
            ax.annotate(f"λ = {weight:g}", point, (5, -12), textcoords="offset points", fontsize=8)
            last = point
