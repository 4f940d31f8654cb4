"""Tuning a soft threshold to earn the most within the promises."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import ndtr, ndtri

from subjfair.base.types import FloatArray
from subjfair.evidence.posterior import Mass, extremes, rate_moments, totals
from subjfair.measures.choice import relative_to_best
from subjfair.measures.tables import normalised
from subjfair.measures.thresholds import soft_gradient, soft_parts
from subjfair.promises.promise import Gap
from subjfair.rules.certified.families import Target
from subjfair.rules.certified.limits import Limits, tightened
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.terms import Terms

# The tolerances that thresholds are tuned for under a lone gap, whichever one was asked for.
TARGETS = 0.05 * 2.0 ** np.arange(-5, 4)
_STRICTNESS = (0.6, 0.85, 1.1)  # Other promises are tuned for these parts of their own limits.

# These steer the search only. Whatever it finds is checked on cases that it did not see.
_HEADROOM = 0.95  # Held-out cases give a slightly wider bound than the cases tuned on.
_PENALTY = 5.0
_BLUR = 0.0035  # It rounds off the corners where two limits are equally near.
_FLOOR = 1e-4
_RIDGE = 1e-4
_LOG_LIMIT = 8.0
_RUINOUS = 60.0
_SEARCH = {"method": "L-BFGS-B", "options": {"maxiter": 100, "ftol": 1e-5, "maxcor": 20}}

Loss = Callable[[FloatArray, Limits], tuple[float, FloatArray]]


def targets_for(terms: Terms, sizes: FloatArray) -> list[Target]:
    """Return the targets worth fitting, given the draws behind each rate.

    Below the sampling noise, the best rule is a diluted copy of the one for a looser target.
    """
    least = min(0.5 / np.sqrt(sizes.min() + 1), 0.04) / _HEADROOM
    if gap := terms.lone_gap:
        return [[gap.restated(level)] for level in TARGETS[least <= TARGETS]]
    promises = [
        p.restated(max(p.at_most, least)) if isinstance(p, Gap) else p for p in terms.promises
    ]
    return [[tightened(promise, part) for promise in promises] for part in _STRICTNESS]


def stacked(points: Points, terms: Terms) -> Mass:
    """Return the mass of every promise's rates in turn, as if they were one condition's groups."""
    points = points.by_outcome(terms)
    masses = zip(*(points.mass(terms, promise) for promise in terms.promises), strict=True)
    cases, squares = (
        None if each[0] is None else np.vstack([m.reshape(-1, m.shape[-1]) for m in each])[None]
        for each in masses
    )
    return Mass(np.asarray(cases), squares)


class Tuner:
    """Fits thresholds to some points, if each rate will rest on `sizes` draws."""

    def __init__(self, points: Points, sizes: FloatArray, terms: Terms) -> None:
        self.terms = terms
        self.loss = planning_loss(points, sizes, terms)
        self.scores = points.scores
        self.shares = normalised(stacked(points, terms).cases, axis=-1)
        self.start = _start(points, terms)
        # Scores are nearly collinear, so w is sought along axes on which they are not.
        weights = points.counts.sum(axis=(1, 2)) + 1e-9
        weighed = points.scores[: self.start.shape[1]]
        spread, axes = np.linalg.eigh(weighed * weights @ weighed.T / weights.sum())
        self.stretch = axes / np.sqrt(spread + _FLOOR) @ axes.T / 2
        shares = terms.scoring.hard(points.scores) @ weights / weights.sum()
        self.selected = float(np.clip(shares[list(terms.labels.selecting or [0])].sum(), 0.1, 0.9))
        self.steps = np.zeros(self.start.size)

    def fit(self, target: Target, errors: FloatArray | None = None) -> FloatArray:
        """Return the parameters that best fit a target, starting from those for the last one.

        With `errors`, the rates are taken to be that much higher, and the result is not kept.
        """
        promises = [tightened(promise, _HEADROOM) for promise in target]
        limits = Limits.of(self.terms, promises, self.selected)
        if errors is not None:
            limits = limits._replace(most=-limits.excess(errors.ravel(), 0 * errors.ravel())[0])
        reach = np.where(np.arange(self.steps.size) < self.start.shape[1], _LOG_LIMIT, np.inf)
        search = {"jac": True, "bounds": Bounds(-reach, reach), **_SEARCH}
        steps = minimize(self._objective, self.steps, (limits,), **search).x
        if errors is None:
            self.steps = steps
        return self.start + self._stretched(steps)

    def rates(self, parameters: FloatArray) -> FloatArray:
        """Return a threshold's rates among the points."""
        return totals(self.terms.by_event(soft_parts(parameters, self.scores)[0]), self.shares)

    def _stretched(self, flat: FloatArray) -> FloatArray:
        steps = flat.reshape(self.start.shape)
        return np.asarray(np.vstack([steps[:1], steps[1:] @ self.stretch]))

    def _objective(self, flat: FloatArray, limits: Limits) -> tuple[float, FloatArray]:
        value, gradient = self.loss(self.start + self._stretched(flat), limits)
        return value, self._stretched(gradient).ravel()  # `stretch` is symmetric.


def _start(points: Points, terms: Terms) -> FloatArray:
    """Return a soft Bayes rule, in units that a ruinous action cannot set."""
    scoring = terms.scoring
    if scoring.table is None:
        return np.zeros((scoring.n_actions, len(points.scores) - scoring.n_gains))
    losses = relative_to_best(scoring.table)
    used = scoring.hard(points.scores).sum(axis=1) > 0
    used[points.worth(terms).sum(axis=0).argmax()] = True
    losses = np.maximum(losses / (np.ptp(losses[:, used]) or 1), -_RUINOUS)
    n_groups = len(points.scores) // len(losses)
    return np.repeat((losses - losses[:, :1]).T, n_groups, axis=1) / 2


def planning_loss(points: Points, sizes: FloatArray, terms: Terms) -> Loss:
    """Return utility forgone plus a penalty on the bound past the limits, with its gradient."""
    scores = points.scores
    gains = _scaled_gains(points, terms)
    mass = stacked(points, terms)
    scale = (sizes / mass.cases.sum(axis=-1).clip(1e-300))[..., None]
    mass = Mass(mass.cases * scale, None if mass.squares is None else mass.squares * scale)
    cases = mass.cases[0]
    size = mass.cases.sum(axis=-1) + 1
    squares = cases if mass.squares is None else mass.squares[0]
    support = points.support
    if len(support) > 1:
        each = [(points.support_of(terms, p), len(terms.conditions(p))) for p in terms.promises]
        support = np.vstack([np.tile(own, (times, 1)) for own, times in each])
    support = np.tile(support, cases.shape[-1] // support.shape[-1])
    each_event = np.arange(terms.n_events)[:, None, None] + np.zeros(size.shape, dtype=int)

    def loss(parameters: FloatArray, limits: Limits) -> tuple[float, FloatArray]:
        parts = soft_parts(parameters, scores)
        policy = terms.by_event(parts[0])
        ends = extremes(policy, support)
        mean, variance, lowest, highest = rate_moments(policy, mass, ends)
        bound, *slopes = union_bound(mean.ravel(), variance.ravel(), limits, terms.credibility)
        excess = max(bound, 0)
        by_mean, by_variance = (s.reshape(mean.shape) for s in slopes)

        # A case at probability p moves the penalty by linear + quadratic · (p − mean).
        pull = 2 * _PENALTY * excess / size
        linear = pull * by_mean
        quadratic = 2 * pull * by_variance / (size + 1)
        if mass.squares is not None:
            linear -= quadratic * totals(policy, mass.squares - mass.cases) / size
        slope = linear[:, 0] @ cases + quadratic[:, 0] @ squares * policy
        slope -= (quadratic * mean)[:, 0] @ squares
        for end, value in zip(ends, (lowest, highest), strict=True):
            np.add.at(slope, (each_event, end), (linear + quadratic * (value - mean)) / 2)
        slope = terms.by_action(slope) - gains

        gradient = soft_gradient(parameters, scores, parts, slope)
        log_weights = parameters[0]
        gradient[0] += 2 * _RIDGE * log_weights
        earned = np.vdot(gains, parts[0])
        value = _PENALTY * excess**2 - earned + _RIDGE * log_weights @ log_weights
        return float(value), gradient

    return loss


def union_bound(
    mean: FloatArray, variance: FloatArray, limits: Limits, credibility: float
) -> tuple[float, FloatArray, FloatArray]:
    """Solve Σ_limits P(excess > b units) = 1 − credibility for normal rates.

    Return b, a smooth stand-in for their quantile, and its slopes in the means and variances.
    """
    past, sd = (each / limits.unit for each in limits.excess(mean, variance))
    sd = np.hypot(sd, _BLUR)
    alpha = 1 - credibility
    least = bound = (past - ndtri(alpha) * sd).max()
    most = (past - ndtri(alpha / len(sd)) * sd).max()
    for _ in range(20):  # Newton's method on the logarithm of the sum.
        z = (past - bound) / sd
        total = ndtr(z).sum()
        density = np.exp(-z * z / 2) / sd + 1e-300
        step = np.log(total / alpha) * total / density.sum() * np.sqrt(2 * np.pi)
        bound = min(max(bound + step, least), most)
        if abs(step) < 1e-5:
            break
    weight = density / density.sum() / limits.unit
    by_limit = -weight * z / (2 * sd * limits.unit)

    def by_rate(of_high: FloatArray, of_low: FloatArray) -> FloatArray:
        total = np.bincount(limits.high, of_high, len(mean))
        return np.asarray(total + np.bincount(limits.low, of_low, len(mean)), dtype=float)

    by_mean = by_rate(weight * limits.up, -weight * limits.down)
    return bound, by_mean, by_rate(by_limit * limits.up**2, by_limit * limits.down**2)


def _scaled_gains(points: Points, terms: Terms) -> FloatArray:
    """Return ``gains[action, point]``: 0 for the best constant rule, about 1 for the best rule."""
    gains = points.worth(terms).T
    gains = gains - gains[gains.sum(axis=1).argmax()]
    reached = np.vdot(gains, terms.scoring.hard(points.scores))
    # Scores that are no use would leave no unit, so a share of what hindsight gains stands in.
    return np.asarray(gains / (max(reached, gains.max(axis=0).sum() / 20) or 1))
