"""What selecting a person is expected to gain, as a smooth function of their score and group."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from subjfair.base.types import FloatArray
from subjfair.measures.logistic import Laplace
from subjfair.rules.certified.scored import outcome_counts, score_ranks
from subjfair.rules.certified.terms import Terms
from subjfair.tables.cases import Cases

_STEPS = 200
_KNOTS = np.linspace(-3, 3, 13)
# Prior precisions on the log odds: of a bend at a knot, and of a group's own level and slope.
_BEND = 25.0
_LEVEL = 10.0
_SLOPE = 30.0


class Trend(NamedTuple):
    """Each row's expected gain times its weight, and its rise with the score as a z-score."""

    gains: FloatArray
    rise: float


def smooth_gains(cases: Cases, terms: Terms) -> Trend:
    """Fit a logistic spline in the score's rank, so that cut-offs do not chase single outcomes."""
    advantage = np.asarray(terms.advantage)
    known = cases.outcome >= 0
    stakes = cases.values.get("stakes", 1)
    if not known.any():
        return Trend(outcome_counts(cases, terms) @ advantage * stakes, 0.0)
    step = (score_ranks(cases) * _STEPS).astype(int)
    cells, cell = np.unique(step * len(terms.groups) + cases.group, return_inverse=True)
    rank = ndtri((cells // len(terms.groups) + 0.5) / _STEPS)
    group = cells % len(terms.groups)

    least = advantage.min()
    width = np.ptp(advantage) or 1.0
    weight = cases.weight * known * stakes / np.mean(stakes) / cases.together().design_effect()[0]
    sizes = np.bincount(cell, weight).astype(float)
    hits = np.bincount(cell, weight * (advantage[cases.outcome] - least) / width).astype(float)
    probability = _fitted(rank, np.eye(len(terms.groups))[group], hits, sizes)
    mean = hits.sum() / sizes.sum()
    centred = rank - sizes @ rank / sizes.sum()
    rise = hits @ centred / np.sqrt(mean * (1 - mean) * sizes @ centred**2 + 1e-12)
    return Trend((least + width * probability[cell]) * cases.weight * stakes, float(rise))


def _fitted(
    rank: FloatArray, groups: FloatArray, hits: FloatArray, sizes: FloatArray
) -> FloatArray:
    bends = (rank[:, None] - _KNOTS[1:-1]).clip(0)
    design = np.column_stack([np.ones(len(rank)), rank, bends, groups, groups * rank[:, None]])
    widths = [2, bends.shape[1], groups.shape[1], groups.shape[1]]
    precision = np.repeat([0.1, _BEND, _LEVEL, _SLOPE], widths)
    return np.asarray(expit(design @ Laplace.of(design, hits, sizes, precision).slopes))
