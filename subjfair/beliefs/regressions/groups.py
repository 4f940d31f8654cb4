"""P(z | x, y), which a regression of the outcome leaves out and every gap needs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.measures.logistic import Laplace
from subjfair.tables.cases import Cases
from subjfair.tables.counts import Counts
from subjfair.tables.features import Features, rows_of

_PRIOR_SCALE = 1.5


class GroupModel(NamedTuple):
    """A softmax over the groups for each outcome. A label that is new to it moves nothing."""

    features: Features
    slopes: FloatArray  # [term, outcome, group]

    def given_outcome(self, rows: pd.DataFrame) -> FloatArray:
        """Return ``shares[row, outcome, group]``."""
        design = self.features.design(rows, lenient=True)
        return np.asarray(softmax(np.tensordot(design, self.slopes, axes=1), axis=-1))


@dataclass(frozen=True, eq=False)
class GroupPosterior:
    """Within each outcome, each group is regressed against the commonest (Begg and Gray, 1984)."""

    features: Features
    design: FloatArray  # [cell, term]
    commonest: IntArray  # [outcome]
    fits: dict[tuple[int, int], Laplace]  # by outcome and group
    n_groups: int

    @classmethod
    def of(cls, cases: Counts, categories: Collection[Label]) -> "GroupPosterior":
        """Fit the cases."""
        table = cases.table
        cells = cases.space.cells
        features = Features.of(cells, table.sum(axis=(1, 2)), categories, narrowed=True)
        design = features.design(rows_of(cells))
        commonest = table.sum(axis=0).argmax(axis=1)
        precision = np.full(design.shape[1], _PRIOR_SCALE**-2)
        fits = {}
        for y, z in np.ndindex(table.shape[1:]):
            if z != commonest[y]:
                rows = (sizes := table[:, y, z] + table[:, y, commonest[y]]) > 0
                fits[y, z] = Laplace.of(design[rows], table[rows, y, z], sizes[rows], precision)
        return cls(features, design, commonest, fits, table.shape[2])

    @property
    def mode(self) -> GroupModel:
        """The likeliest slopes."""
        slopes = np.zeros((self.design.shape[1], len(self.commonest), self.n_groups))
        for (y, z), fit in self.fits.items():
            slopes[:, y, z] = fit.slopes
        return GroupModel(self.features, slopes)

    def draws(self, n: int, rng: np.random.Generator) -> FloatArray:
        """Return ``slopes[draw, term, outcome, group]``."""
        slopes = np.zeros((n, *self.mode.slopes.shape))
        for (y, z), fit in self.fits.items():
            slopes[:, :, y, z] = fit.draws(n, rng)
        return slopes

    def left_out(self, rows: Cases, weight: FloatArray) -> FloatArray:
        """Return ``shares[row, outcome, group]``, each as if its cluster had not been fitted.

        That takes so much `weight` out of the fit for each row.
        """
        cell, outcome, group = map(rows.entries, ("cells", "outcomes", "groups"))
        cluster = np.arange(len(rows)) if rows.cluster is None else rows.cluster
        logits = np.tensordot(self.design[cell], self.mode.slopes, axes=1)
        for (y, z), fit in self.fits.items():
            own = (outcome == y) & ((group == z) | (group == self.commonest[y]))
            hit = 1.0 * (group[own] == z)
            logits[own, y, z] = fit.left_out(self.design[cell[own]], hit, weight[own], cluster[own])
        return np.asarray(softmax(logits, axis=-1))
