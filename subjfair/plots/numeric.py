"""The plots of audits of scores and of amounts."""

from matplotlib.axes import Axes

from subjfair.auditing.amounts.result import AmountAudit
from subjfair.auditing.scores.cutoffs import band_figure, calibration_figure
from subjfair.auditing.scores.result import ScoreAudit
from subjfair.base.checks import check_choice, check_kind
from subjfair.presenting import charts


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
        return charts.draw_metric(result.by_group, metric, result.credibility, ax)
    if metric in promises:
        return band_figure(result.cutoffs, result.judge, promises[metric], ax)
    return calibration_figure(result.calibration, result.groups, result.judge, ax)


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
    return charts.draw_metric(result.by_group, metric, result.credibility, ax)
