"""A replay's profits and decisions over time."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from subjfair.presenting.charts.style import COLOURS, GUIDE


def draw_replay(profits: pd.DataFrame, decisions: pd.DataFrame) -> Figure:
    """Plot each column's profit so far, above its mean decision over the latest twentieth."""
    figure, (top, bottom) = plt.subplots(2, figsize=(7, 6), sharex=True, layout="constrained")
    made = np.arange(1, len(profits) + 1)
    window = max(len(profits) // 20, 1)
    recent = decisions.rolling(window, min_periods=window // 4).mean()
    for name, colour, dashes in zip(profits, COLOURS, ("-", "--", ":"), strict=False):
        top.plot(made, profits[name].cumsum(), dashes, color=colour, label=name)
        bottom.plot(made, recent[name], dashes, color=colour)
    top.axhline(0, color=GUIDE, linewidth=0.5)
    top.set(ylabel="Profit so far")
    top.legend(frameon=False)
    bottom.set(
        xlabel="Decisions made", ylabel=f"Mean of the last {window:,} decisions", ylim=(0, None)
    )
    for ax in (top, bottom):
        ax.spines[["top", "right"]].set_visible(False)
    return figure
