"""Plots of rules: their rates by group, and the trade-off between utility and fairness."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from subjfair.base.checks import check_choice, check_kind
from subjfair.base.errors import InputError
from subjfair.base.wording import level
from subjfair.plots.intervals import draw_intervals
from subjfair.plots.style import COLOURS, GUIDE, axes_or_new, plain_label
from subjfair.rules.balanced.tradeoff import Frontier
from subjfair.rules.effects import Effects
from subjfair.rules.evaluating.evaluation import Evaluation


def plot_rates(
    evaluations: Evaluation | Mapping[str, Evaluation],
    metric: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's rate under a rule, with its credible interval.

    Parameters
    ----------
    evaluations : Evaluation, or a dict of them by name
        From `evaluate`. Several are drawn side by side.
    metric : str, optional
        A metric of ``by_group``, such as "false_positive_rate"; by default the first.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> truth = sf.datasets.lending_population()
    >>> sf.plots.plot_rates(sf.evaluate(sf.bayes_rule(truth), truth)).get_xlabel()
    'Selection rate, with 95% interval'
    """
    named = evaluations if isinstance(evaluations, Mapping) else {"rule": evaluations}
    for evaluation in named.values():
        check_kind("Each evaluation", evaluation, Evaluation, "a result of evaluate")
    if len({evaluation.credibility for evaluation in named.values()}) != 1:
        raise InputError("Give one or more evaluations, all at the same credibility.")
    first = next(iter(named.values()))
    metric = first.by_group.index.unique("metric")[0] if metric is None else metric
    tables = {name: evaluation.by_group for name, evaluation in named.items()}
    return draw_intervals(tables, metric, first.credibility, ax)


def plot_frontier(frontier: Any, against: str = "dependence", *, ax: Axes | None = None) -> Axes:
    """Draw utility against unfairness along a frontier, with a credible band for each.

    Parameters
    ----------
    frontier : Frontier or CertifiedFrontier
        From `frontier`. One from `certified_frontier` is drawn against its limits.
    against : str
        "dependence", or a gap such as "equalized_odds".
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> trade_off = sf.frontier(sf.datasets.lending_population(), fairness_weights=[0, 0.9])
    >>> sf.plots.plot_frontier(trade_off).get_ylabel()
    'Expected utility for each person'
    """
    if hasattr(frontier, "pick"):  # It draws itself, from a layer above this one.
        return cast(Axes, frontier.plot(ax=ax))
    check_kind("frontier", frontier, Frontier, "a result of frontier")
    check_choice("against", against, frontier.table.columns.unique(0).drop("utility"))
    unfairness, utility = frontier.table[against], frontier.table["utility"]
    sure = level(frontier.credibility)
    name = "dependence" if against == "dependence" else f"{against.replace('_', ' ')} gap"
    ax = axes_or_new(ax, height=4.5)
    ax.fill_between(
        unfairness["mean"],
        utility["lower"],
        utility["upper"],
        color=COLOURS[0],
        alpha=0.18,
        linewidth=0,
        label=f"{sure} band for utility",
    )
    ax.hlines(
        utility["mean"],
        unfairness["lower"],
        unfairness["upper"],
        color=COLOURS[1],
        linewidth=1.2,
        label=f"{sure} interval for the {name}",
    )
    ax.plot(
        unfairness["mean"], utility["mean"], "o-", color=COLOURS[0], label="Best rule at weight λ"
    )
    _label_weights(ax, frontier, against)
    ax.set(
        xlabel=f"{name.capitalize()} (lower is fairer)", ylabel="Expected utility for each person"
    )
    if against != "dependence":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right", frameon=False)
    return ax


def draw_selection(effects: Effects) -> Axes:
    """Draw each group's selection rate before and after, labelled with its impact ratio."""
    table = effects.by_group
    ax = axes_or_new(None, height=1.3 + 0.55 * len(table))
    for when, shift, colour in (("before", -0.2, GUIDE), ("after", 0.2, COLOURS[0])):
        rows, rates = np.arange(len(table)) + shift, table[when].fillna(0)
        bars = ax.barh(rows, rates, 0.36, color=colour, label=when.capitalize())
        ratios = table[f"ratio_{when}"]
        ax.bar_label(bars, ["" if np.isnan(r) else f"ratio {r:.2f}" for r in ratios], padding=4)
    ax.set_yticks(range(len(table)), map(plain_label, table.index))
    ax.set(xlim=(0, 1.15), ylim=(len(table) - 0.5, -0.5), xlabel="Share selected", ylabel="Group")
    ax.set_xticks(np.linspace(0, 1, 6))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def _label_weights(ax: Axes, frontier: Frontier, against: str) -> None:
    """Name the points by their weight, skipping any that would print over the last."""
    points = frontier.table[[(against, "mean"), ("utility", "mean")]].to_numpy()
    spans = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    last = np.full(2, np.inf)
    for weight, point in zip(frontier.table.index, points, strict=True):
        if (np.abs(point - last) / spans > (0.12, 0.05)).any():
            ax.annotate(f"λ = {weight:g}", point, (5, -12), textcoords="offset points", fontsize=8)
            last = point
