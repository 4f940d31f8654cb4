"""Choosing a useful and balanced formula, from a logistic belief."""

from typing import Any

import numpy as np
from scipy.special import softmax

from subjfair.base.checks import check_count, check_share
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_ENTRIES
from subjfair.base.types import Seed
from subjfair.beliefs.logistic import LogisticBelief
from subjfair.measures.choice import relative_to_best
from subjfair.measures.empirical import EmpiricalDependence
from subjfair.measures.tables import action_gains
from subjfair.rules.balanced.solvers.softmax_search import Found, SoftmaxObjective, search
from subjfair.rules.building import build_rule, read_problem, warn_if_constant
from subjfair.rules.kinds.softmax import ParametricRule

_DRAWS = 100
_NEVER = -1e12  # the intercept of an action that is never taken
_HEAVIEST = 0.9999  # At λ = 1 every balanced rule would tie, and a coin toss would do.


def parametric_rule(
    belief: LogisticBelief,
    utility: Any = None,
    fairness_weight: float = 0.5,
    *,
    smoothing: float = 1e-6,
    starts: int = 4,
    draws: int | None = None,
    rng: Seed = None,
) -> ParametricRule:
    """Return a useful and balanced rule π(a | x) = softmax(φ(x) W), for continuous features.

    It maximises (1 − λ) E_β[U] − λ E_β[C] at p = q = 2, as `credible_rule` does, with C estimated
    from the belief's rows. The imbalance is the mean over rows of
    π(a | x) [P(z | y, x) − P(z | y)] P(y | x) / P(y), and its square is corrected for its variance.

    The problem is not convex in W. The result is the best of a few points where the gradient
    vanishes, and a better one may exist. ``settings["spread"]`` is how far apart their objectives
    were. If it earns less than the best constant rule, that is returned instead.

    Parameters
    ----------
    belief : LogisticBelief
        What `LogisticNetwork.fit` returns. The rule has the same terms φ.
    utility : array or DataFrame, optional
        ``utility[outcome, action]``, as in `bayes_rule`.
    fairness_weight : float
        λ. Most of the trade-off lies above 0.9. It is capped at 0.9999, so that utility still
        chooses among the balanced rules.
    smoothing : float
        A penalty of this times ‖W‖² / 2, in units of the utility's range. Without one the best W is
        infinite. A larger one gives gentler probabilities.
    starts : int
        The number of searches. The first starts from even odds, and the others at random.
    draws : int, optional
        Take E_β[C] over this many posterior draws; by default 100, or as many as fit in memory.
    rng : int or Generator, optional
        The source of the draws and of the starting points.

    Raises
    ------
    SolverError
        If no search reaches a point where the gradient vanishes.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(500, rng=0)
    >>> belief = sf.LogisticNetwork().fit("income", "repaid", "group", cases)  # doctest: +SKIP
    >>> sf.parametric_rule(belief).decide(["low", "high"], rng=0).tolist()  # doctest: +SKIP
    [0, 1]
    """
    if not isinstance(belief, LogisticBelief):
        raise InputError(
            f"belief must come from LogisticNetwork().fit(x, y, z), not be a "
            f"{type(belief).__name__}. For a table of cells, use credible_rule."
        )
    weight = min(check_share("fairness_weight", fairness_weight), _HEAVIEST)
    smoothing = check_share("smoothing", smoothing, ends=False)
    starts, rng = check_count("starts", starts), np.random.default_rng(rng)
    payoffs = read_problem(belief, utility)

    # A softmax can never rule an action out, so one that is worse whatever happens is left out.
    values = payoffs.values
    useful = np.array([not (column < values.T).all(axis=1).any() for column in values.T])
    losses = relative_to_best(values[:, useful])
    scale = (1 - weight) * (float(np.ptp(losses)) or 1.0)
    gains = action_gains(belief.mean_joint(), losses)
    dependence = _dependence(belief, draws, rng)
    objective = SoftmaxObjective(belief.design, gains, dependence, weight, smoothing * scale)
    points = rng.normal(size=(starts, len(belief.terms), useful.sum()))
    points[0] = 0
    found = search(objective, points, scale)
    # The estimate of C can fall below zero, but no rule is more balanced than a constant one.
    if (
        np.vdot(softmax(belief.design @ found.slopes, axis=1), gains)
        < (always := gains.sum(0)).max()
    ):
        constant = np.zeros_like(found.slopes)
        constant[0] = np.where(always == always.max(), 0, _NEVER)
        found = Found(constant, float((1 - weight) * always.max()), found.spread)
    slopes = np.zeros((len(belief.terms), len(useful)))
    slopes[0], slopes[:, useful] = _NEVER, found.slopes
    best_possible = belief.mean_joint().sum(axis=(0, 2)) @ values.max(axis=1)

    settings = {
        "fairness_weight": weight,
        "smoothing": smoothing,
        "objective": found.objective + float((1 - weight) * best_possible),
        "spread": found.spread,
    }
    policy = softmax(belief.design @ slopes, axis=1)
    warn_if_constant(build_rule(belief, payoffs, policy, "parametric"), belief)
    return ParametricRule(belief.features, payoffs, slopes, settings)


def _dependence(
    belief: LogisticBelief, draws: int | None, rng: np.random.Generator
) -> EmpiricalDependence:
    if belief.cell_sizes.sum() <= 1:
        raise InputError("The weights count cases, and they must add up to more than one.")
    room = max(1, MAX_ENTRIES // belief.space.size)
    if draws is not None and check_count("draws", draws) > room:
        raise InputError(f"draws must be at most {room:,} for {belief.space}, not {draws:,}.")
    at = rng.permutation(belief.mcmc.size)[: draws or min(_DRAWS, room)]
    return EmpiricalDependence.of(belief.conditionals(belief.mcmc, at), belief.cell_sizes)
