"""Choosing a useful and balanced formula."""

from typing import Any

import numpy as np
from scipy.special import softmax

from subjfair.base.checks import check_count, check_share
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_ENTRIES
from subjfair.base.types import Seed
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.choice import relative_to_best
from subjfair.measures.empirical import EmpiricalDependence
from subjfair.measures.tables import action_gains
from subjfair.rules.balanced.program import Program
from subjfair.rules.balanced.solvers.softmax_search import (
    Dependence,
    Found,
    SoftmaxObjective,
    search,
)
from subjfair.rules.building import (
    build_rule,
    noting_inversions,
    read_problem,
    values_in,
    warn_if_constant,
)
from subjfair.rules.kinds.softmax import ParametricRule
from subjfair.rules.utility import Utility
from subjfair.tables.features import Features, members_of

_DRAWS = 100
_NEVER = -1e12  # the intercept of an action that is never taken
_HEAVIEST = 0.9999  # At λ = 1 every balanced rule would tie, and a coin toss would do.


def parametric_rule(
    belief: Belief,
    utility: Any = None,
    fairness_weight: float = 0.5,
    *,
    smoothing: float = 1e-6,
    starts: int = 4,
    draws: int | None = None,
    rng: Seed = None,
) -> ParametricRule:
    """Return a useful and balanced rule π(a | x) = softmax(φ(x) W): a formula, not a table.

    It maximises (1 − λ) E_β[U] − λ E_β[C] at p = q = 2, as `credible_rule` does. For a regression,
    C is estimated from the belief's rows. The imbalance is then the mean over rows of
    π(a | x) [P(z | y, x) − P(z | y)] P(y | x) / P(y), and its square is corrected for its variance.

    The problem is not convex in W. The result is the best of a few points where the gradient
    vanishes, and a better one may exist. ``settings["spread"]`` is how far apart their objectives
    were. If it earns less than the best constant rule, that is returned instead. It never
    takes an action that is worse than another under every outcome.

    Parameters
    ----------
    belief : Belief
        What is known of the population. The terms φ are an intercept, one for each label or bin
        of each feature and, for a regression, one for each number.
    utility : array or DataFrame, optional
        ``utility[outcome, action]``, as in `bayes_rule`.
    fairness_weight : float
        λ. Most of the trade-off lies above 0.9. It is capped at 0.9999, so that utility still
        chooses among the balanced rules.
    smoothing : float
        A penalty of this times ‖W‖² / 2, in units of the utility's range. Without one the best W is
        infinite. A larger one gives gentler probabilities.
    starts : int
        The number of searches. The first starts from equal probabilities, and the others at random.
    draws : int, optional
        Take E_β[C] over this many posterior draws. The default is that of `credible_rule` or, for
        a regression, 100 or as many as fit in memory.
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
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", cases)
    >>> sf.parametric_rule(belief, rng=0).decide(["low", "high"], ids=["A7", "B2"]).tolist()
    [0, 1]
    """
    weight = min(check_share("fairness_weight", fairness_weight), _HEAVIEST)
    smoothing = check_share("smoothing", smoothing, ends=False)
    starts = check_count("starts", starts)
    rng = np.random.default_rng(rng)
    draws = None if draws is None else check_count("draws", draws)
    belief, payoffs = read_problem(belief, utility)
    payoffs.require_outcomes("A balanced rule")
    features = _features(belief)
    design = features.design(members_of(belief.space.cells))

    # A softmax can never rule an action out, so one that is worse whatever happens is left out.
    values = values_in(belief, payoffs)
    columns = values.reshape(-1, len(payoffs.actions)).T
    useful = np.array([not (column < columns).all(axis=1).any() for column in columns])
    losses = relative_to_best(values[..., useful])
    scale = (1 - weight) * (float(np.ptp(losses)) or 1.0)
    gains = action_gains(belief.mean_joint(), losses)
    dependence = _dependence(belief, payoffs, draws, rng)
    objective = SoftmaxObjective(design, gains, dependence, weight, smoothing * scale)
    points = rng.normal(size=(starts, len(features.terms), useful.sum()))
    points[0] = 0
    found = search(objective, points, scale)
    # The estimate of C can fall below zero, but no rule is more balanced than a constant one.
    if np.vdot(softmax(design @ found.slopes, axis=1), gains) < (always := gains.sum(0)).max():
        constant = np.zeros_like(found.slopes)
        constant[0] = np.where(always == always.max(), 0, _NEVER)
        found = Found(constant, float((1 - weight) * always.max()), found.spread)
    slopes = np.zeros((len(features.terms), len(useful)))
    slopes[0] = _NEVER
    slopes[:, useful] = found.slopes
    best_possible = action_gains(belief.mean_joint(), values.max(axis=-1, keepdims=True)).sum()

    settings = {
        "fairness_weight": weight,
        "smoothing": smoothing,
        "objective": found.objective + float((1 - weight) * best_possible),
        "spread": found.spread,
    }
    if belief.space.groups.among(belief.space.cells.names):
        settings["reads_group"] = True
    policy = softmax(design @ slopes, axis=1)
    table = warn_if_constant(build_rule(belief, payoffs, policy, "parametric"), belief)
    table = noting_inversions(table, belief, values)
    return ParametricRule(
        features, payoffs, slopes, settings, _groups=table.known_groups, _notes=table.notes
    )


def _features(belief: Belief) -> Features:
    cells = belief.space.cells
    if isinstance(belief, RegressionBelief):
        return Features.of(cells, belief.cell_sizes, belief.categories)
    return Features.of(cells, np.ones(len(cells)), cells.names)


def _dependence(
    belief: Belief, payoffs: Utility, draws: int | None, rng: np.random.Generator
) -> Dependence:
    if not isinstance(belief, RegressionBelief):
        return Program(belief, payoffs, 2, 2, draws=draws, rng=rng).quadratic.with_gradient
    if belief.cell_sizes.sum() <= 1:
        raise InputError("The weights count cases, and they must add up to more than one.")
    room = max(1, MAX_ENTRIES // belief.space.size)
    if draws is not None and draws > room:
        raise InputError(f"draws must be at most {room:,} for {belief.space}, not {draws:,}.")
    at = rng.permutation(belief.mcmc.size)[: draws or min(_DRAWS, room)]
    return EmpiricalDependence.of(belief.conditionals(belief.mcmc, at), belief.cell_sizes)
