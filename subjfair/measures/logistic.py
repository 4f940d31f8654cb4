"""Logistic regression under a normal prior, by Laplace's approximation."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from subjfair.base.types import FloatArray


class Laplace(NamedTuple):
    """The posterior's mode, and its curvature there."""

    slopes: FloatArray
    curvature: FloatArray

    @classmethod
    def of(
        cls,
        design: FloatArray,
        hits: FloatArray,
        sizes: FloatArray,
        precision: FloatArray,
        offset: FloatArray | float = 0.0,
    ) -> "Laplace":
        """Fit ``hits[row]`` among ``sizes[row]``, given the prior `precision` of each slope."""
        slopes = np.zeros(len(precision))
        for _ in range(30):
            chance = expit(offset + design @ slopes)
            curvature = design.T * (sizes * chance * (1 - chance)) @ design + np.diag(precision)
            pull = design.T @ (hits - sizes * chance) - precision * slopes
            step = np.linalg.solve(curvature, pull)
            longest = np.abs(design @ step).max(initial=0)
            slopes += step / max(longest / 3, 1)  # Newton's method can overshoot at extreme odds.
            if longest < 1e-3:
                break
        return cls(slopes, curvature)

    def draws(self, n: int, rng: np.random.Generator) -> FloatArray:
        """Return ``slopes[draw, term]``."""
        noise = rng.standard_normal((len(self.slopes), n))
        return np.asarray(
            self.slopes + np.linalg.solve(np.linalg.cholesky(self.curvature).T, noise).T
        )

    def left_out(self, design: FloatArray, hit: FloatArray) -> FloatArray:
        """Return each fitted case's log odds had it been left out, by one Newton step."""
        logits = design @ self.slopes
        reach = (design * np.linalg.solve(self.curvature, design.T).T).sum(axis=1)
        chance = expit(logits)
        return np.asarray(logits - reach * (hit - chance) / (1 - reach * chance * (1 - chance)))
