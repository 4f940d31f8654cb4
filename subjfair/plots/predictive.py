"""A belief's expectations beside what its cases show."""

from typing import Any

from matplotlib.axes import Axes

from subjfair.base.checks import check_kind, listing, refusal
from subjfair.base.types import Seed
from subjfair.beliefs.belief import Belief
from subjfair.presenting.charts.style import COLOURS, GUIDE, MARKERS, axes_or_new, plain_label


def plot_predictive_check(
    belief: Belief, outcome: Any = None, *, ax: Axes | None = None, rng: Seed = None
) -> Axes:
    """Draw how often an outcome was seen against how often it was expected, for each group.

    Each marker is a fifth of a group, by score. Its bar holds 95% of the shares that the belief
    would produce there, so a group whose markers miss their bars is fitted badly.

    Parameters
    ----------
    belief : Belief
        One that was fitted to cases.
    outcome : label, optional
        By default the last, such as 1.
    ax : Axes, optional
        Where to draw.
    rng : int or Generator, optional
        The source of the replicas.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> sf.plots.plot_predictive_check(belief, rng=0).get_ylabel()
    'Share who had it'
    """
    check_kind("belief", belief, Belief, "a fitted belief")
    table = belief.predictive_check(rng=rng).table
    outcomes = table.index.unique("outcome").tolist()
    if (outcome := outcomes[-1] if outcome is None else outcome) not in outcomes:
        raise refusal("outcome", f"must be one of {listing(outcomes)}, not {outcome!r}.")
    table = table.xs(outcome, level="outcome")
    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color=GUIDE, linestyle="--", linewidth=1)
    drawn = []
    names = []
    for at, (group, own) in enumerate(table.groupby(level="group", sort=False)):
        colour = COLOURS[at % len(COLOURS)]
        marker = MARKERS[at % len(MARKERS)]
        ax.vlines(own["predicted"], own["lower"], own["upper"], colour, alpha=0.35, linewidth=5)
        drawn += ax.plot(own["predicted"], own["observed"], marker, color=colour)
        names.append(plain_label(group))
    ax.set(
        xlabel=f"Expected share with the outcome {plain_label(outcome)}", ylabel="Share who had it"
    )
    ax.legend(drawn, names, frameon=False)
    return ax
