"""The utility that can be certified at each limit of a promise."""

import pandas as pd
from matplotlib.axes import Axes

from subjfair.base.wording import level
from subjfair.presenting.charts.style import COLOURS, GUIDE, axes_or_new


def draw_limits(table: pd.DataFrame, promised: str, credibility: float, ax: Axes | None) -> Axes:
    """Draw each limit's rule as a dot. Only the dots are certified, so no line joins them."""
    ax = axes_or_new(ax)
    found = table[table["certified"]]
    ax.plot(found["utility"], "o", color=COLOURS[0], label="A rule that can be picked")
    if len(found):
        free = (found["utility"] + found["cost"]).mean()
        ax.axhline(free, color=GUIDE, linestyle="--", label="With no promise")
    for limit, rule in found.dropna().iterrows():
        text = f"{rule['share_selected']:.0%} selected"
        where = (limit, rule["utility"])
        ax.annotate(text, where, (0, -14), textcoords="offset points", ha="center", fontsize=8)
    for limit in table.index[~table["certified"]]:
        ax.axvline(limit, color=GUIDE, linestyle=":")
        halfway = ax.get_xaxis_transform()
        ax.text(limit, 0.5, "no rule", transform=halfway, ha="center", backgroundcolor="white")
    margin = 0.15 * (table.index[-1] - table.index[0]) or 0.05
    ax.set(
        xticks=table.index,
        xlim=(table.index[0] - margin, table.index[-1] + margin),
        xlabel=f"Promised with {level(credibility)} credibility: {promised}",
        ylabel="Expected utility for each person",
    )
    ax.margins(y=0.15)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax
