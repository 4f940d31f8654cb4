"""The plot of a monitor."""

from matplotlib.axes import Axes

from subjfair.auditing.monitor.findings import NO_BATCHES, history_figure
from subjfair.auditing.monitor.monitor import Monitor
from subjfair.base.checks import check_choice, check_kind
from subjfair.base.errors import InputError


def plot_monitor(monitor: Monitor, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each batch's own figure against the limit, with the bound, and any alarm or "within".

    Parameters
    ----------
    monitor : Monitor
        With one or more batches.
    criterion : str, optional
        A row of ``gaps``; by default the first.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> monitor = sf.Monitor(sf.Ratio()).update(None, [1, 0, 1, 1], sensitive_features=[*"ffmm"])
    >>> sf.plots.plot_monitor(monitor).get_ylabel()
    'Impact ratio'
    """
    check_kind("monitor", monitor, Monitor, "a Monitor")
    state = monitor.state
    if not state.readings:
        raise InputError(NO_BATCHES)
    promises = state.batches.settings.promises
    names = [promise.name for promise in promises]
    at = names.index(check_choice("criterion", criterion or names[0], names))
    return history_figure(state.history(), promises[at], state.latest[at], ax)
