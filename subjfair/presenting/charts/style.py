"""What every plot shares: its colours, its axes and its handling of users' labels."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from subjfair.base.display import printable

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GUIDE = "#666666"


def axes_or_new(ax: Axes | None, *, height: float = 4.0) -> Axes:
    """Return the caller's axes, or new ones in a figure that makes room for its labels."""
    if ax is None:
        _, ax = plt.subplots(figsize=(7.0, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain_label(label: object, width: int = 32) -> str:
    """Wrap a label from the data, and keep matplotlib from reading it as mathematics."""
    return textwrap.fill(printable(str(label)), width).replace("$", r"\$")


def legend_above(ax: Axes, n_columns: int, **style: Any) -> None:
    """Put the legend over the axes, where it hides nothing."""
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=n_columns, frameon=False, **style)
