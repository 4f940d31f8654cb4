"""The plots of audits of scores and of amounts."""

from matplotlib.axes import Axes

from subjfair.auditing.amounts.result import AmountAudit
from subjfair.auditing.classes import ClassAudit
from subjfair.auditing.scores.cutoffs import band_figure, calibration_figure
from subjfair.auditing.scores.result import ScoreAudit
from subjfair.base.checks import check_choice, refusal
from subjfair.plots.parts import parts_of
from subjfair.presenting import charts


def plot_scores(
    result: ScoreAudit | ClassAudit, metric: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a criterion's band across the cut-offs, the calibration, or a metric by group.

    Parameters
    ----------
    result : ScoreAudit or ClassAudit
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
    parts = parts_of(result, ScoreAudit, "a result of audit_scores")
    bands = {promise.name: (part, promise) for part in parts for promise in part.judge.promises}
    metrics = [*result.by_group.index.unique("metric")]
    calibration = result.calibration
    choices = [*bands, *["calibration_by_bin"] * (calibration is not None), *metrics]
    metric = choices[0] if metric is None else check_choice("metric", metric, choices)
    if metric in metrics:
        return charts.draw_metric(result.by_group, metric, parts[0].credibility, ax)
    if metric in bands:
        part, promise = bands[metric]
        return band_figure(part.cutoffs, part.judge, promise, ax)
    if len(parts) > 1:
        raise refusal("result", "holds several classes. Draw the calibration of one in by_class.")
    return calibration_figure(calibration, parts[0].groups, parts[0].judge, ax)


def plot_amounts(
    result: AmountAudit | ClassAudit, metric: str = "mean", *, ax: Axes | None = None
) -> Axes:
    """Draw each group's mean, error or quantile with its interval.

    Parameters
    ----------
    result : AmountAudit or ClassAudit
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
    parts = parts_of(result, AmountAudit, "a result of audit_amounts")
    check_choice("metric", metric, result.by_group.index.unique("metric"))
    return charts.draw_metric(result.by_group, metric, parts[0].credibility, ax)
