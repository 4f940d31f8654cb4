"""The plots of audits of scores and of amounts."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from subjfair.auditing.amounts.audit import AmountAudit
from subjfair.auditing.numeric.findings import spelled
from subjfair.auditing.numeric.result import NumericAudit
from subjfair.auditing.rankings.findings import verdict_words
from subjfair.auditing.rankings.result import ScoreAudit
from subjfair.base.checks import check_choice, check_kind
from subjfair.base.wording import NO_DATA, count, level
from subjfair.plots.style import COLOURS, GUIDE, MARKERS, axes_or_new, plain_label
from subjfair.promises.promise import Parity

_VERDICTS = {"within": (COLOURS[2], "o"), "undecided": (GUIDE, "."), "exceeds": (COLOURS[1], "x")}


def plot_scores(result: ScoreAudit, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a criterion's band across the cut-offs, the calibration, or a metric by group.

    Parameters
    ----------
    result : ScoreAudit
        From `audit_scores`.
    metric : str, optional
        A criterion of ``cutoffs``, by default the first; "calibration_by_bin"; or a metric of
        ``by_group``, such as "auc".
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> result = sf.audit_scores(None, [1, 2, 3, 4], sensitive_features=["f", "m", "f", "m"])
    >>> sf.plots.plot_scores(result, "impact_ratio").get_ylabel()
    'Impact ratio'
    """
    check_kind("result", result, ScoreAudit, "a result of audit_scores")
    promises = {promise.name: promise for promise in result.judge.promises}
    metrics = [*result.by_group.index.unique("metric")]
    choices = [*promises, *["calibration_by_bin"] * (result.calibration is not None), *metrics]
    metric = choices[0] if metric is None else check_choice("metric", metric, choices)
    if metric in metrics:
        return draw_metric(result, metric, ax)
    ax = axes_or_new(ax)
    if metric in promises:
        _draw_band(result, promises[metric], ax)
    else:
        _draw_calibration(result, ax)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def plot_amounts(result: AmountAudit, metric: str = "mean", *, ax: Axes | None = None) -> Axes:
    """Draw each group's mean, error or quantile with its interval.

    Parameters
    ----------
    result : AmountAudit
        From `audit_amounts`.
    metric : str
        A metric of ``by_group``, such as "median".
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> result = sf.audit_amounts(None, [1, 2, 3, 4], sensitive_features=["f", "m", "f", "m"])
    >>> sf.plots.plot_amounts(result).get_xlabel()
    'Mean, with 95% interval'
    """
    check_kind("result", result, AmountAudit, "a result of audit_amounts")
    check_choice("metric", metric, result.by_group.index.unique("metric"))
    return draw_metric(result, metric, ax)


def draw_metric(result: NumericAudit, metric: str, ax: Axes | None = None) -> Axes:
    """Draw a metric on its own scale. An interval with no end runs off the axes."""
    table = result.by_group.xs(metric, level="metric")
    labels = [f"{plain_label(group)}  (n = {count(n)})" for group, n in table["n"].items()]
    lines = max(label.count("\n") + 1 for label in labels)
    ax, rows = axes_or_new(ax, height=1.2 + len(labels) * (0.14 + 0.16 * lines)), range(len(labels))
    figures = table[["observed", "lower", "upper"]].to_numpy()
    known = figures[np.isfinite(figures)] if np.isfinite(figures).any() else np.array([0, 1])
    room = 0.08 * np.ptp(known) or 1
    ends = known.min() - room, known.max() + room
    observed, lower, upper = figures.clip(*ends).T
    ax.hlines(rows, lower, upper, color=COLOURS[0], linewidth=1.8)
    ax.plot(observed, rows, "o", color=COLOURS[0], markersize=5)
    for row in np.flatnonzero(np.isnan(observed)).tolist():
        ax.text(sum(ends) / 2, row, NO_DATA, color=GUIDE, ha="center", va="center", style="italic")
    ax.set_yticks(rows, labels)
    name = f"{spelled(metric, opening=True)}, with {level(result.credibility)} interval"
    ax.set(xlim=ends, ylim=(len(labels) - 0.5, -0.5), xlabel=name, ylabel="Group")
    ax.locator_params(axis="x", nbins=6)  # Amounts have long labels.
    ax.grid(axis="x", alpha=0.3)
    return ax


def _draw_band(result: ScoreAudit, promise: Parity, ax: Axes) -> None:
    table = result.cutoffs.xs(promise.name)
    band = f"{level(result.credibility)} band, at all cut-offs"
    step: Literal["pre", "post"] | None = None
    if len(table) == len(result.judge.band.distinct):  # Nothing changes between two scores.
        step = "pre" if result.judge.sign > 0 else "post"
    low, high = table["lower"], table["upper"]
    ax.fill_between(
        table.index, low, high, step=step, color=COLOURS[0], alpha=0.2, lw=0, label=band
    )
    ax.axhline(promise.stated, color="black", ls="--", lw=1, label=f"Limit, {promise.stated:g}")
    for verdict, (colour, marker) in _VERDICTS.items():
        if len(own := table["observed"][table["verdict"] == verdict]):
            name = verdict_words(promise).get(verdict, verdict).capitalize()
            ax.plot(own.index, own, marker, color=colour, markersize=4, label=name)
    ax.set(xlabel="Cut-off", ylabel=promise.spelled.capitalize(), ylim=(0, None))


def _draw_calibration(result: ScoreAudit, ax: Axes) -> None:
    assert result.calibration is not None
    table = result.calibration[result.calibration["n"] > 0]
    for at, group in enumerate(result.groups.compared):
        own = table[table.index.get_level_values("group") == group]
        if own.empty:
            continue
        colour = COLOURS[at % len(COLOURS)]
        ax.vlines(own["score"], own["lower"], own["upper"], color=colour, alpha=0.5)
        style = f"{MARKERS[at % len(MARKERS)]}-"
        # Matplotlib leaves a label that starts with an underscore out of the legend.
        ax.plot(
            own["score"],
            own["observed"],
            style,
            color=colour,
            ms=4,
            lw=1,
            label=f" {plain_label(group)}",
        )
    if table["expected"].notna().any():
        ax.plot([0, 1], [0, 1][:: result.judge.sign], "--", color=GUIDE, lw=1, label="Calibrated")
    name = f"Positive outcomes, with {level(result.credibility)} interval"
    ax.set(xlabel="Mean score of the bin", ylabel=name, ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
