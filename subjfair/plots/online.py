"""Plots of online policies: their regret, their decisions and their evidence over time."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from subjfair.base.checks import check_kind, listing
from subjfair.base.errors import InputError
from subjfair.online.labels import as_key
from subjfair.online.policies.policy import Policy
from subjfair.online.precedents.guard import HindsightGuard
from subjfair.online.simulation.regret import Simulation
from subjfair.presenting.charts.style import COLOURS, GUIDE, MARKERS, axes_or_new, plain_label

_DASHES = ("-", "--", ":")
_MOST_LINES = 14
_SHOWN_RUNS = 30


def plot_regret(
    simulations: Simulation | Iterable[Simulation] | Mapping[str, Simulation],
    *,
    truth: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot regret so far against time, with bands of two standard errors.

    On these logarithmic axes, regret that grows in proportion to time has slope one.

    Parameters
    ----------
    simulations : Simulation, or a list or dict of them
        A dict's keys label the lines.
    truth : object, optional
        The name of the true hypothesis. By default, the mean over the prior.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> problem = sf.online.problems.coin()
    >>> results = [sf.simulate(policy(problem, 1000), rng=0) for policy in (sf.Cafe, sf.Ratchet)]
    >>> sf.plots.plot_regret(results).get_ylabel()
    'Regret so far'
    """
    if isinstance(simulations, Mapping):
        named = [(name, _simulated(result)) for name, result in simulations.items()]
    else:
        several = simulations if isinstance(simulations, Iterable) else [simulations]
        named = [(_simulated(result).policy, result) for result in several]
    truths = {name for _, result in named for name in result.regret.columns}
    if truth is None and len(truths) == 1:
        (truth,) = truths
    ax = axes_or_new(ax)
    for number, (name, result) in enumerate(named):
        regret = result.mean.regret
        error = result.mean.standard_error
        if truth is not None:
            column = _position(result, truth)
            regret = result.regret.iloc[:, column]
            error = result.standard_error.iloc[:, column]
        style = _style(number)
        ax.plot(regret.index, regret, label=plain_label(name), **style)
        low = regret - 2 * error
        high = regret + 2 * error
        ax.fill_between(regret.index, low, high, color=style["color"], alpha=0.2, linewidth=0)
    # Regret can be zero or negative, so the axis is linear near zero.
    ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.set(xscale="log", xlabel="Decisions made", ylabel="Regret so far")
    ax.set_title("Mean over hypotheses" if truth is None else _given(truth))
    _legend(ax, "Policy")
    return ax


def plot_decisions(
    source: Simulation | Policy | HindsightGuard, *, truth: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot each context's decision against time.

    Parameters
    ----------
    source : Simulation, Policy or HindsightGuard
        A simulation gives the mean over its runs. The others give the decisions that they made.
        Past 14 contexts, the lines share a colour and have no legend.
    truth : object, optional
        For a simulation, the name of the true hypothesis. By default the first.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> result = sf.simulate(sf.Ratchet(sf.online.problems.loans(), 1000), runs=10, rng=0)
    >>> len(sf.plots.plot_decisions(result, truth="rising").lines)
    5
    """
    kinds = Simulation | Policy | HindsightGuard
    check_kind("source", source, kinds, "a simulation, a policy or a guard")
    lines: list[tuple[Any, pd.Series]]
    if isinstance(source, Simulation):
        column = _position(source, truth)
        lines = list(source.decisions[column].mean("run").to_pandas().items())
        title = f"{source.policy}. {_given(source.regret.columns[column])}"
    else:
        history = source.history()
        lines = list(history.decision.groupby(history.context, sort=False))
        if isinstance(source, Policy):
            listed = source.problem.context_weights.index.tolist()
            lines.sort(key=lambda line: listed.index(line[0]))
        title = type(source).__name__
    ax = axes_or_new(ax, height=_height(len(lines)))
    crowded = len(lines) > _MOST_LINES
    made = not isinstance(source, Simulation)
    for number, (context, values) in enumerate(lines):
        style = _style(0) | {"alpha": 0.4} if crowded else _style(number)
        if len(values) < 10:
            style["markevery"] = None
        ax.plot(
            values.index,
            values,
            drawstyle="steps-post" if made else "default",
            label=plain_label(context),
            **style,
        )
    ax.set(xlabel="Decisions made", ylabel="Decision" if made else "Mean decision")
    ax.set_xscale("linear" if made else "log")
    ax.set_title(title)
    if lines and not crowded:
        _legend(ax, "Context")
    return ax


def plot_odds(source: Simulation | Policy, *, truth: Any = None, ax: Axes | None = None) -> Axes:
    """Plot log posterior odds against time, with the threshold log T at which Bayesian CAFE exits.

    Parameters
    ----------
    source : Simulation or Policy
        A simulation gives the odds of the true hypothesis in up to 30 runs, and their median
        over all. A policy gives those of each hypothesis, or of the 14 now likeliest.
    truth : object, optional
        For a simulation, the name of the true hypothesis. By default the first.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> result = sf.simulate(sf.BayesianCafe(sf.online.problems.coin(), 1000), rng=0)
    >>> sf.plots.plot_odds(result, truth="A").get_ylabel()
    'Log odds against all other hypotheses'
    """
    check_kind("source", source, Simulation | Policy, "a simulation or a policy")
    if isinstance(source, Simulation):
        column = _position(source, truth)
        odds = source.log_odds[column].to_pandas().T
        ax = axes_or_new(ax)
        runs = ax.plot(odds.index, odds.iloc[:, :_SHOWN_RUNS], color=COLOURS[5], linewidth=0.6)
        runs[0].set_label("One run")
        ax.plot(odds.index, odds.median(axis="columns"), color=COLOURS[0], lw=2, label="Median")
        ax.set_title(f"{source.policy}. {_given(source.regret.columns[column])}")
    else:
        odds = source.log_odds()
        ax = axes_or_new(ax, height=_height(odds.shape[1]))
        for number, column in enumerate(np.sort(np.argsort(-odds.iloc[-1].array)[:_MOST_LINES])):
            label = plain_label(odds.columns[column])
            values = odds.iloc[:, column]
            ax.plot(odds.index, values, label=label, **_style(number))
        ax.set_title(type(source).__name__)
    threshold = np.log(source.horizon)
    ax.axhline(threshold, color=GUIDE, linestyle="--", label="Threshold, log T")
    # Odds run off in proportion to time, and only their approach to the threshold matters.
    ax.set_ylim(-threshold - 2, 2 * threshold + 2)
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set_xlim(left=odds.index[0])
    ax.set(xlabel="Outcomes seen", ylabel="Log odds against all other hypotheses")
    _legend(ax, None)
    return ax


def _simulated(result: Any) -> Simulation:
    check_kind("Each simulation", result, Simulation, "a result of simulate")
    return result


def _position(result: Simulation, truth: Any) -> int:
    names = result.regret.columns.tolist()
    if truth is not None and as_key(truth) not in names:
        raise InputError(f"The simulation ran under {listing(names)}, and not {truth!r}.")
    return 0 if truth is None else names.index(as_key(truth))


def _height(lines: int) -> float:
    return 4.0 if lines <= 8 else 5.2


def _given(truth: Any) -> str:
    return f"True hypothesis: {plain_label(truth, 48)}"


def _style(number: int) -> dict[str, Any]:
    turn, colour = divmod(number, len(COLOURS))
    return {
        "color": COLOURS[colour],
        "linestyle": _DASHES[turn % len(_DASHES)],
        "marker": MARKERS[colour],
        "markersize": 4,
        "markevery": (0.02 * colour, 0.15),  # staggered, to show lines that coincide
    }


def _legend(ax: Axes, title: str | None) -> None:
    # Named one by one, since matplotlib would drop a label that starts with an underscore.
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    labels = [str(line.get_label()) for line in lines]
    size = "small" if len(lines) <= 8 else "x-small"
    ax.legend(
        lines,
        labels,
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        handlelength=4,
        fontsize=size,
    )
