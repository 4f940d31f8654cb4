"""The draws of an MCMC run as plain arrays, which outlive ArviZ's changes of container."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subjfair.base.errors import InputError

Coords = Mapping[str, Sequence[Any]]
Draws = Mapping[str, NDArray[Any]]  # Each is shaped [chain, draw, ...].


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
        stats = _variables(container, "sample_stats")
        return cls(
            posterior={name: draws.to_numpy() for name, draws in posterior.items()},
            sample_stats={
                name: draws.to_numpy()
                for name, draws in stats.items()
                if draws.ndim == 2 and draws.dtype.kind in "biuf"
            },
            dims={name: draws.dims[2:] for name, draws in posterior.items()},
            coords={
                dim: draws[dim].to_numpy().tolist()
                for draws in posterior.values()
                for dim in draws.dims[2:]
            },
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        n_chains, n_draws = next(iter(self.posterior.values())).shape[:2]
        return n_chains, n_draws

    @property
    def divergences(self) -> int:
        """The number of draws whose trajectory diverged."""
        return int(np.sum(self.sample_stats.get("diverging", 0)))

    def pooled(self, name: str) -> NDArray[Any]:
        """Return a variable as ``[draw, ...]``, one chain after another."""
        return np.concatenate(self.posterior[name])


def _variables(container: Any, group: str) -> dict[str, Any]:
    variables = getattr(getattr(container, group, None), "data_vars", {})
    return {
        name: draws.transpose("chain", "draw", ...)
        for name, draws in variables.items()
        if {"chain", "draw"} <= set(draws.dims)
    }
