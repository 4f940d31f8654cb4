"""The plot of an audit."""

from matplotlib.axes import Axes

from subjfair.auditing.groups.result import Audit
from subjfair.base.checks import check_kind
from subjfair.plots.intervals import draw_intervals
from subjfair.plots.style import COLOURS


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
