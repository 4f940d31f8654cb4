"""A normal belief about a logistic regression's coefficients, and where a first one comes from."""

from typing import Any, NamedTuple

import numpy as np

from subjfair.base.checks import listing, refusal
from subjfair.base.types import FloatArray
from subjfair.measures.logistic import Laplace
from subjfair.online.models.draws import draws_of, variables_of
from subjfair.online.regression.survey import Survey

# the default prior's standard deviations, on standardised features
_LEVEL = 1.0
_SLOPE = 0.7


class Gaussian(NamedTuple):
    """The intercept and then the slopes, as ``mean + root @ standard normals``."""

    mean: FloatArray
    root: FloatArray

    def given(self, design: FloatArray, good: FloatArray, sizes: Any = 1.0) -> "Gaussian":
        """Return the posterior after some cases, by Laplace's approximation."""
        sizes = np.broadcast_to(sizes, good.shape)
        precision = np.ones(self.root.shape[1])
        fit = Laplace.of(design @ self.root, good, sizes, precision, offset=design @ self.mean)
        root = np.linalg.solve(np.linalg.cholesky(fit.curvature), self.root.T).T
        return Gaussian(self.mean + self.root @ fit.slopes, root)

    def log_odds(self, features: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the standard deviation of each row's log odds."""
        spread = self.root[0] + features @ self.root[1:]
        return self.mean[0] + features @ self.mean[1:], np.sqrt((spread**2).sum(axis=-1))


def with_intercept(features: FloatArray) -> FloatArray:
    """Return ``design[row, term]``."""
    return np.column_stack([np.ones(len(features)), features])


def weak_prior(people: Survey, break_even: FloatArray, width: float = 1.0) -> Gaussian:
    """Expect the coefficients at which `people` break even, whatever the features' units."""
    slopes = _SLOPE / people.scale
    root = np.diag(np.r_[_LEVEL, slopes])
    root[0, 1:] = -people.mean * slopes
    return Gaussian(break_even, width * root)


def prior_from(fit: Any) -> tuple[Gaussian | None, list[str]]:
    """Match the mean and covariance of a fit's draws. Also return its features' names, if any."""
    if fit is None:
        return None, []
    variables = variables_of(fit)
    intercept = [name for name in variables if str(name).casefold() == "intercept"]
    others = ["slopes"] if "slopes" in variables else [v for v in variables if v not in intercept]
    draws = draws_of(fit, intercept + others)
    vectors = [name for name, each in draws.items() if each.ndim > 1 + (name == "slopes")]
    if vectors:
        raise refusal(
            "prior",
            f"has several numbers in each draw of {listing(vectors)}, and draws alone do not say "
            "what they mean. For a fit with group effects, give from_regression(model, fit, ...) "
            "as the prior, and name the groups' column as market.",
        )
    if len(intercept) != 1 or not others:
        raise refusal(
            "prior",
            "must have the variable 'intercept', and either 'slopes' or else one number for each "
            f"feature, under its name and with nothing more. It has {listing(variables, most=20)}.",
        )
    if others == ["slopes"]:
        coords = getattr(variables["slopes"], "indexes", {})
        others = [n for dim in coords if dim not in ("chain", "draw") for n in coords[dim]]
    names = others if all(isinstance(name, str) for name in others) else []
    return matched(np.column_stack([*draws.values()])), names


def matched(draws: FloatArray, added: FloatArray | float = 0.0) -> Gaussian:
    """Match the mean and covariance of ``draws[draw, term]``, with any covariance `added`."""
    if len(draws) >= 10 * draws.shape[1]:
        covariance = np.cov(draws.T) + added
        mean = draws.mean(axis=0)
        spread = np.sqrt(covariance.diagonal())
        varies = (spread > 1e-12 * np.abs(mean)).all()
        if varies and np.linalg.eigvalsh(covariance / np.outer(spread, spread))[0] >= 1e-12:
            return Gaussian(mean, np.linalg.cholesky(covariance))
    raise refusal(
        "prior",
        "needs at least 10 draws for each coefficient, and none may be constant or follow "
        "from the others.",
    )
