"""The draws of an MCMC run as plain arrays, which outlive ArviZ's changes of container."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subjfair.base.checks import check_count
from subjfair.base.errors import InputError
from subjfair.tables.column import as_label

Coords = Mapping[str, Sequence[Any]]
Draws = Mapping[str, NDArray[Any]]  # Each is shaped [chain, draw, ...].

# What ArviZ, Stan, BlackJAX, TensorFlow Probability and Turing call a divergence.
_DIVERGING = (
    "diverging", "divergent", "divergent__", "is_divergent", "has_divergence", "numerical_error",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Chains:
    """Each variable's draws, with the sampler's statistics and the labels of other dimensions."""

    posterior: Draws
    sample_stats: Draws = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Coords = field(default_factory=dict)

    @classmethod
    def of(cls, container: Any) -> "Chains":
        """Read an ``InferenceData`` or a ``DataTree``, whichever sampler filled it."""
        posterior = _variables(container, "posterior")
        if not posterior:
            raise InputError(
                "Expected what pm.sample returns, with a posterior group of chains and draws, "
                f"but this {type(container).__name__} has none."
            )
        indexes = {dim: draws[dim].to_index() for draws in posterior.values() for dim in draws.dims}
        return cls(
            posterior={name: draws.to_numpy() for name, draws in posterior.items()},
            sample_stats=_statistics(container),
            dims={name: draws.dims[2:] for name, draws in posterior.items()},
            coords={
                dim: [as_label(value) for value in index]
                for dim, index in indexes.items()
                if dim not in ("chain", "draw")
            },
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        n_chains, n_draws = next(iter(self.posterior.values())).shape[:2]
        return n_chains, n_draws

    @property
    def size(self) -> int:
        """The number of draws in all the chains together."""
        return math.prod(self.shape)

    @property
    def divergences(self) -> int | None:
        """The number of draws in which a trajectory diverged, or None if there is no record."""
        diverging = self.sample_stats.get("diverging")
        return None if diverging is None else int(np.count_nonzero(diverging))

    def pooled(self, name: str) -> NDArray[Any]:
        """Return a variable as ``[draw, ...]``, one chain after another."""
        draws = self.posterior[name]
        return draws.reshape(len(draws) * draws.shape[1], *draws.shape[2:])

    def thinned(self, chains: int, draws: int) -> "Chains":
        """Return the first `chains` chains, each with `draws` evenly spaced draws."""
        n_chains, n_draws = self.shape
        if check_count("chains", chains) > n_chains or check_count("draws", draws) > n_draws:
            raise InputError(
                f"The fit has {n_chains} chains of {n_draws:,} draws, so it cannot give {chains} "
                f"of {draws:,}. Fit again with more."
            )
        kept = np.arange(draws) * n_draws // draws
        return replace(
            self,
            posterior={name: a[:chains, kept] for name, a in self.posterior.items()},
            sample_stats={name: a[:chains, kept] for name, a in self.sample_stats.items()},
        )


def observed_in(container: Any) -> list[NDArray[Any]]:
    """Return the values of each observed variable, if the container records them."""
    variables = getattr(getattr(container, "observed_data", None), "data_vars", {})
    return [values.to_numpy() for values in variables.values()]


def _statistics(container: Any) -> Draws:
    """Return the statistics of each draw or step, with one ``diverging`` flag for each draw."""
    stats = _variables(container, "sample_stats")
    # PyMC gives its steps an unnamed dimension. A named one, such as a gradient's, may be huge.
    kept = {
        name: draws.to_numpy()
        for name, draws in stats.items()
        if draws.dtype.kind in "biuf" and all(dim.startswith(name) for dim in draws.dims[2:])
    }
    if records := [stats[name].to_numpy().astype(float) for name in _DIVERGING if name in stats]:
        flags = np.concatenate([a.reshape(*a.shape[:2], -1) for a in records], axis=2)
        kept["diverging"] = (flags > 0).any(axis=2)
        if np.isnan(flags).all():
            del kept["diverging"]
    return kept


def _variables(container: Any, group: str) -> dict[str, Any]:
    variables = getattr(getattr(container, group, None), "data_vars", {})
    return {
        name: draws.transpose("chain", "draw", ...)
        for name, draws in variables.items()
        if {"chain", "draw"} <= set(draws.dims)
    }
