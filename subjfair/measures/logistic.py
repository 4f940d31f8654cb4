"""Logistic regression under a normal prior, by Laplace's approximation."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from subjfair.base.types import FloatArray, IntArray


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

        def cost(at: FloatArray) -> float:
            logits = offset + design @ at
            return float(sizes @ np.logaddexp(0, logits) - hits @ logits + precision @ at**2 / 2)

        slopes = np.zeros(len(precision))
        for _ in range(100):
            chance = expit(offset + design @ slopes)
            curvature = design.T * (sizes * chance * (1 - chance)) @ design + np.diag(precision)
            pull = design.T @ (hits - sizes * chance) - precision * slopes
            step = np.linalg.solve(curvature, pull)
            longest = np.abs(design @ step).max(initial=0)
            # Newton's method can overshoot, but not by a step that moves no log odds more than 1.
            before = cost(slopes) if longest > 1 else np.inf
            while longest > 1 and cost(slopes + step) > before - pull @ step / 4:
                step = step / 2
                longest = longest / 2
            slopes += step
            if longest < 1e-3:
                break
        return cls(slopes, curvature)

    def draws(self, n: int, rng: np.random.Generator) -> FloatArray:
        """Return ``slopes[draw, term]``."""
        noise = rng.standard_normal((len(self.slopes), n))
        return np.asarray(
            self.slopes + np.linalg.solve(np.linalg.cholesky(self.curvature).T, noise).T
        )

    def left_out(
        self,
        design: FloatArray,
        hit: FloatArray,
        weight: FloatArray | float = 1.0,
        cluster: IntArray | None = None,
    ) -> FloatArray:
        """Return each fitted row's log odds had its cluster been left out, by one Newton step.

        The step is exact for a cluster of like rows, and a little long for any other.
        """
        cluster = np.arange(len(hit)) if cluster is None else cluster
        logits = design @ self.slopes
        chance = expit(logits)
        reach = np.linalg.solve(self.curvature, design.T).T
        pulls = np.zeros((cluster.max(initial=0) + 1, design.shape[1]))
        np.add.at(pulls, cluster, design * (weight * (hit - chance))[:, None])
        leverage = np.bincount(
            cluster, weight * chance * (1 - chance) * (design * reach).sum(axis=1)
        )
        step = (reach * pulls[cluster]).sum(axis=1) / (1 - leverage[cluster]).clip(1e-3)
        return np.asarray(logits - step)
