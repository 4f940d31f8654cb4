"""The plots of an audit."""

import pandas as pd
from matplotlib.axes import Axes

from subjfair.auditing.classes import ClassAudit
from subjfair.auditing.decisions.figures import (
    class_differences_figure,
    differences_figure,
    rates_figure,
    sensitivity_figure,
)
from subjfair.auditing.decisions.result import Audit
from subjfair.base.checks import check_choice, check_kind, refusal
from subjfair.plots.parts import parts_of
from subjfair.presenting.hiding import Hidden


def plot_audit(
    result: Audit | ClassAudit, metric: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each group's rate with its credible interval, beside the plain observed value.

    Parameters
    ----------
    result : Audit or ClassAudit
        From `audit`. The groups of several classes are drawn one under another.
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
    parts = parts_of(result, Audit, "a result of audit")
    metric = result.by_group.index.unique("metric")[0] if metric is None else metric
    return rates_figure(parts[0], result.by_group, metric, ax)


def plot_gaps(
    result: Audit | ClassAudit, metric: str | None = None, *, ax: Axes | None = None
) -> Axes:
    r"""Draw each group's difference from the reference group, with its interval.

    With strata, it also draws the difference without them, and in each of the twenty heaviest.
    With controls, it also draws the raw difference.

    Parameters
    ----------
    result : Audit or ClassAudit
        From `audit`. The groups of several classes are drawn one under another.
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
    parts = parts_of(result, Audit, "a result of audit")
    known = [
        each.against_reference if each.by_stratum is None else each.by_stratum for each in parts
    ]
    metrics = pd.concat(known).index.unique("metric")
    metric = check_choice("metric", next(iter(metrics), "") if metric is None else metric, metrics)
    if isinstance(result, ClassAudit):
        return class_differences_figure(result.by_class, metric, ax)
    return differences_figure(result, Hidden(), metric, ax)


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
    return sensitivity_figure(result, name, ax)
