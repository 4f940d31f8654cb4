"""Plots of rules: their rates by group, and the trade-off between utility and fairness."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from subjfair.base.checks import check_choice, check_kind
from subjfair.base.errors import InputError
from subjfair.presenting import charts
from subjfair.rules.balanced.tradeoff import Frontier
from subjfair.rules.certified.picking import CertifiedFrontier
from subjfair.rules.evaluating.result import Evaluation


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
    return charts.draw_intervals(tables, metric, first.credibility, ax)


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
    if isinstance(frontier, CertifiedFrontier):
        return frontier.plot(ax=ax)
    check_kind("frontier", frontier, Frontier, "a result of frontier")
    check_choice("against", against, frontier.table.columns.unique(0).drop("utility"))
    return charts.draw_frontier(frontier.table, against, frontier.credibility, ax=ax)
