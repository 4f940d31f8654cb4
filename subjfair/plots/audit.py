"""The plots of an audit."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, ScalarFormatter

from subjfair.auditing.groups.result import Audit
from subjfair.base.checks import check_choice, check_kind, refusal
from subjfair.base.wording import NO_DATA, called_group, level, title, words
from subjfair.plots.intervals import draw_intervals
from subjfair.plots.style import COLOURS, GUIDE, axes_or_new, plain_label
from subjfair.promises.promise import Ratio

_MOST_STRATA = 20


def plot_audit(result: Audit, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each group's rate with its credible interval, beside the plain observed value.

    Parameters
    ----------
    result : Audit
        From `audit`.
    metric : str, optional
        A metric of ``by_group``, such as "false_positive_rate"; by default the first.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> result = sf.audit(None, [1, 0, 1, 1], sensitive_features=["f", "f", "m", "m"])
    >>> sf.plots.plot_audit(result).get_xlabel()
    'Selection rate, with 95% interval'
    """
    check_kind("result", result, Audit, "a result of audit")
    metric = result.by_group.index.unique("metric")[0] if metric is None else metric
    ax = draw_intervals({"Estimate": result.by_group}, metric, result.credibility, ax)
    observed = result.by_group.xs(metric, level="metric")["observed"]
    rows = range(len(observed))
    ax.plot(observed.to_numpy(), rows, "|", color=COLOURS[1], ms=11, mew=1.6, label="Observed")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def plot_gaps(result: Audit, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    r"""Draw each group's difference from the reference group, with its interval.

    With strata, it also draws the difference without them, and in each of the twenty heaviest.

    Parameters
    ----------
    result : Audit
        From `audit`.
    metric : str, optional
        A metric of ``against_reference``, or with strata of ``by_stratum``; by default the first.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> result = sf.audit(None, [1, 0, 1, 1], sensitive_features=list("ffmm"), reference="m")
    >>> sf.plots.plot_gaps(result).get_xlabel()
    'Selection rate minus that of m\n(percentage points, with 95% interval)'
    """
    check_kind("result", result, Audit, "a result of audit")
    known = result.against_reference if result.by_stratum is None else result.by_stratum
    metrics = known.index.unique("metric")
    metric = check_choice("metric", next(iter(metrics), "") if metric is None else metric, metrics)
    return draw_gaps(result, metric, lambda table: table, ax)


def draw_gaps(
    result: Audit,
    metric: str,
    shown: Callable[[pd.DataFrame], pd.DataFrame],
    ax: Axes | None = None,
) -> Axes:
    """Draw the differences from the reference, in the rows of each table that are `shown`."""
    against = shown(result.against_reference)
    parts = [_others(result, against, metric, "{}")]
    if result.by_stratum is not None:
        strata = _others(result, shown(result.by_stratum), metric, "{1} in {0}")
        parts = [
            _others(result, shown(result.overall.against_reference), metric, "{}, overall"),
            _others(result, against, metric, "{}, within strata"),
            strata[strata["weight"].rank(method="first", ascending=False) <= _MOST_STRATA],
        ]
    table = 100 * pd.concat(parts)
    colours = np.repeat(
        [COLOURS[1], COLOURS[0], GUIDE] if parts[1:] else COLOURS[:1], [*map(len, parts)]
    )
    labels, rows = [plain_label(name) for name in table.index], np.arange(len(table))
    ax = axes_or_new(ax, height=1.5 + sum(0.14 + 0.16 * (n.count("\n") + 1) for n in labels))
    ax.axvline(0, color=GUIDE, linewidth=0.8)
    ax.hlines(rows, table["difference_lower"], table["difference_upper"], [*colours], linewidth=1.8)
    ax.scatter(table["difference"], rows, c=colours, s=25)
    for row in rows[table["difference_lower"].isna()]:
        ax.text(0, row, f" {NO_DATA}", color=GUIDE, va="center", style="italic")
    ax.set_yticks(rows, labels)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    name = plain_label(f"{words(metric)} minus that of {called_group(result.reference)}", 70)
    unit = f"percentage points, with {level(result.credibility)} interval"
    ax.set_xlabel(f"{name[0].upper()}{name[1:]}\n({unit})")
    ax.grid(axis="x", alpha=0.3)
    return ax


def _others(result: Audit, table: pd.DataFrame, metric: str, label: str) -> pd.DataFrame:
    table = table[table.index.get_level_values("metric") == metric].droplevel("metric")
    table = table[table.index.get_level_values("group") != result.reference]
    return table.set_axis([label.format(*row) for row in table.index.to_frame().to_numpy()])


def plot_sensitivity(
    result: Audit, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw how a gap's bounds widen as the missing outcomes may stray further from the score's.

    Parameters
    ----------
    result : Audit
        From `audit`, with `Extrapolated` outcomes.
    criterion : str, optional
        A criterion of ``sensitivity``; by default the first.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(3000, rng=0)
    >>> score = cases["income"].map({"low": 0, "middle": 1, "high": 2}).astype(int)
    >>> result = sf.audit(cases["repaid"].where(score > 0), score, cutoff=1,
    ...     sensitive_features=cases["group"], missing_outcomes=sf.Extrapolated(score))
    >>> sf.plots.plot_sensitivity(result).get_ylabel()
    'Equal opportunity (points)'
    """
    check_kind("result", result, Audit, "a result of audit")
    if result.sensitivity is None or result.sensitivity.empty:
        raise refusal("result", "has no verdict that rests on Extrapolated outcomes.")
    names = result.sensitivity.index.unique("criterion")
    name = check_choice("criterion", names[0] if criterion is None else criterion, names)
    promise = next(promise for promise in result.promises if promise.name == name)
    scale, unit = (1, "") if isinstance(promise, Ratio) else (100, " (points)")
    table = scale * result.sensitivity.loc[name, ["lower", "upper"]].drop(np.inf)
    ax = axes_or_new(ax)
    bounds = f"Bounds, each {level(result.credibility)} sure"
    ax.fill_between(table.index, table["lower"], table["upper"], alpha=0.3, lw=0, label=bounds)
    ax.axhline(scale * promise.stated, color=COLOURS[1], label="Limit")
    ax.axvline(
        getattr(result.question.missing_outcomes, "gamma", 1), color=GUIDE, ls=":", label="Assumed"
    )
    ax.set(xscale="log", xlim=(1, table.index.max()), ylabel=f"{title(name)}{unit}")
    ax.set_xlabel("Γ: how many times the missing outcomes' odds may be off")
    ax.set_xticks([1, 2, 3, 5, 10])
    if against := result.assumptions.against(promise.topics):
        ax.set_title(f"No verdict: the rows refute {against[0].code}", pad=28)
    ax.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax
