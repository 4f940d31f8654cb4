"""The plot of a comparison."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from subjfair.auditing.comparing.result import ModelComparison
from subjfair.base.checks import check_kind
from subjfair.base.wording import level, title
from subjfair.plots.style import COLOURS, GUIDE, MARKERS, axes_or_new, plain_label
from subjfair.promises.promise import Gap, Ratio

_FAIRER = {Gap: "lower", Ratio: "higher"}


def plot_comparison(result: ModelComparison, *, ax: Axes | None = None) -> Axes:
    """Draw each model's changes from the baseline, with their paired bounds.

    A utility is left out, since it has units of its own.

    Parameters
    ----------
    result : ModelComparison
        From `compare`.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> models = {"old": [0, 0, 1, 1], "new": [1, 0, 1, 0]}
    >>> result = sf.compare(None, models, sensitive_features=[*"ffmm"])
    >>> sf.plots.plot_comparison(result).get_xlabel()
    'Change from old, with 95% bounds'
    """
    check_kind("result", result, ModelComparison, "a result of compare")
    baseline, *models = result.audits
    names = {
        p.name: f"{p.spelled.capitalize()}\n({_FAIRER[type(p)]} is fairer)" for p in result.promises
    }
    names |= {name: title(name) for name in result.costs.index.unique(1) if name != "utility"}
    table = pd.concat([result.changes, result.costs])
    ax = axes_or_new(ax, height=1.4 + len(names) * (0.3 + 0.16 * len(models)))
    ax.axvline(0, color=GUIDE, linewidth=1)
    for i, model in enumerate(models):
        own = table.loc[[(model, name) for name in names]]
        rows = np.arange(len(names)) + 0.6 * (i - (len(models) - 1) / 2) / len(models)
        colour, marker = COLOURS[i % len(COLOURS)], MARKERS[i % len(MARKERS)]
        ax.hlines(rows, own["lower"], own["upper"], color=colour, linewidth=1.8)
        ax.plot(own["change"], rows, marker, color=colour, markersize=5, label=plain_label(model))
    ax.set_yticks(range(len(names)), names.values())
    label = f"Change from {plain_label(baseline)}, with {level(result.credibility)} bounds"
    ax.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    ax.grid(axis="x", alpha=0.3)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
    return ax
