"""The plot of a monitor."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from subjfair.auditing.monitoring.monitor import Monitor
from subjfair.auditing.monitoring.verdicts import Reading
from subjfair.base.checks import check_choice, check_kind
from subjfair.plots.style import COLOURS, GUIDE, axes_or_new
from subjfair.promises.promise import Parity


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
    latest = {promise.name: (promise, reading) for promise, reading in monitor.findings.latest}
    name = check_choice("criterion", criterion or next(iter(latest)), latest)
    return draw_history(monitor.history, *latest[name], ax)


def draw_history(
    table: pd.DataFrame, promise: Parity, reading: Reading, ax: Axes | None = None
) -> Axes:
    """Draw one promise's rows of a monitor's history, with its latest `reading`."""
    ax = axes_or_new(ax)
    history = table.xs(promise.name, level="criterion")
    ax.axhline(promise.stated, color=GUIDE, linestyle="--", linewidth=1, label="Limit")
    ax.plot(history["observed"], "o", color=COLOURS[0], markersize=3.5, label="Each batch alone")
    ax.plot(history["bound"], ".-", color="black", lw=1, ms=2, label="At worst, over a period")
    if reading.verdict != "undecided" and reading.first_batch and reading.last_batch:
        alarm = reading.verdict == "exceeds"
        colour, label = (COLOURS[1], "Behind the alarm") if alarm else (COLOURS[2], "Within")
        span = reading.first_batch - 0.5, reading.last_batch + 0.5
        ax.axvspan(*span, color=colour, alpha=0.18, linewidth=0, label=label)
    ax.set(xlabel="Batch", ylabel=promise.spelled.capitalize(), xlim=(0.5, len(history) + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize=9)
    return ax
