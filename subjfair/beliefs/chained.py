"""What the beliefs that come from MCMC share: their chains, and the checks on them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from subjfair.base.checks import check_count, check_share
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_ENTRIES
from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.beliefs.belief import ARVIZ_DIMS, Belief, JointDraws, ScoredRule
from subjfair.mcmc.chains import Chains, Draws
from subjfair.mcmc.diagnostics import Diagnostics, diagnose
from subjfair.measures.tables import apply_policy, normalised

DRAW_NUMBER = "fit_draw"  # Not a parameter: it lets thinned chains know which draws they hold.
_CELLS_CHECKED = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class SamplerSettings:
    """How long NUTS runs, and how carefully."""

    draws: int = 500
    tune: int = 500
    chains: int = 4
    target_accept: float = 0.8

    def __post_init__(self) -> None:
        for name in ("draws", "tune", "chains"):
            object.__setattr__(self, name, check_count(name, getattr(self, name)))
        accept = check_share("target_accept", self.target_accept, ends=False)
        object.__setattr__(self, "target_accept", accept)

    def _run(self, model: Any, rng: Seed, progress: bool, **options: Any) -> Chains:
        """Sample a model with these settings."""
        from subjfair.mcmc.sampling import sample

        settings = {name: getattr(self, name) for name in SamplerSettings.__annotations__}
        return sample(model, rng=rng, progress=progress, **settings, **options)


class ChainedBelief(Belief):
    """A belief that rests on MCMC chains. Each of their draws gives a joint table."""

    mcmc: Chains
    _title: str
    #: The model's variables that are checked beside the quantities that decisions depend on.
    _checked: tuple[str, ...] = ()

    @abstractmethod
    def _joint_at(self, chains: Chains, at: Any, rng: np.random.Generator) -> FloatArray:
        """Return a joint table for each of the pooled draws `at`."""

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample sizes and divergences, for what decisions depend on.

        That is the shares of outcomes and groups, P(outcome | cell) in the largest cells, and
        ``hit_rate``: how often a guess drawn from P(outcome | cell) is right, by outcome and group.
        """
        mean = self.mean_joint().sum(axis=2)
        guess = normalised(mean, axis=1)
        largest = np.argsort(-mean.sum(axis=1))[:_CELLS_CHECKED]

        def measure(joint: FloatArray) -> Draws:
            rates = normalised(apply_policy(guess, joint), axis=1)
            return {
                **self._derived(joint, None),
                "p_outcome_given_cell": normalised(joint[:, largest].sum(axis=3), axis=2),
                "hit_rate": rates.diagonal(axis1=1, axis2=2),
            }

        # The seed is fixed so that a belief's verdict on itself never changes.
        quantities = self._along(self.mcmc, measure, np.random.default_rng(0))
        own = {name: self.mcmc.posterior[name] for name in self._checked}
        return diagnose({**quantities, **own}, self.mcmc.divergences)

    @property
    def caveats(self) -> tuple[str, ...]:  # type: ignore[override]
        """The checks that the fit failed. Rules repeat them as warnings."""
        return self.diagnostics.problems

    @property
    def failures(self) -> tuple[str, ...]:  # type: ignore[override]
        """Those of the checks that stop a promise from resting on the chains."""
        return self.diagnostics.failures if self.diagnostics else ()

    def to_arviz(
        self,
        rule: ScoredRule | None = None,
        *,
        draws: int | None = None,
        chains: int | None = None,
        rng: Seed = None,
    ) -> Any:
        """Return the fit's own chains in ArviZ's container, with their sampler statistics.

        The posterior holds the model's variables beside those of `Belief.to_arviz`. By default
        every draw is kept; fewer `draws` thin each chain evenly.
        """
        from subjfair.mcmc.containers import container

        n_chains, n_draws = self.mcmc.shape
        kept = self.mcmc.thinned(
            n_chains if chains is None else chains, n_draws if draws is None else draws
        )
        groups, dims = self._exported(kept, rule, np.random.default_rng(rng))
        skipped = {*groups["posterior"], DRAW_NUMBER}
        own = {name: draws for name, draws in kept.posterior.items() if name not in skipped}
        groups["posterior"].update(own)
        if kept.sample_stats:
            groups["sample_stats"] = dict(kept.sample_stats)
        dims = {**{name: kept.dims[name] for name in own}, **dims}
        return container(groups, coords={**kept.coords, **self.space.coords}, dims=dims)

    def describe(self) -> str:
        """Say what the belief rests on, and whether its fit passed the checks."""
        return (
            f"{self._title} over {self.space}. {self.diagnostics.describe()} "
            "Mean shares by group and outcome:"
        )

    def announced(self) -> Self:
        """Warn of each check that the fit failed."""
        for caveat in self.caveats:
            warn(caveat)
        return self

    def _sample(self, n: int, rng: np.random.Generator) -> FloatArray:
        """Return `n` joint tables, at draws picked with replacement."""
        return self._joint_at(self.mcmc, rng.integers(self.mcmc.size, size=n), rng)

    def joint_draws(self, n: int, rng: np.random.Generator) -> Iterator[JointDraws]:
        """Yield `n` joint tables, using every draw once before any is used again."""
        for at, joint in self.numbered_draws(n, rng):
            yield JointDraws(joint, np.full(len(at), 1 / n))

    def numbered_draws(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield the same tables, each batch after its places among the pooled draws."""
        order = np.resize(rng.permutation(self.mcmc.size), n)
        for at in self._batches(order):
            yield at, self._joint_at(self.mcmc, at, rng)

    def _along(
        self, chains: Chains, measure: Callable[[FloatArray], Draws], rng: np.random.Generator
    ) -> dict[str, FloatArray]:
        """Measure the joint table of every draw, a batch at a time, as ``[chain, draw, ...]``."""
        every = np.arange(chains.size)
        parts = [measure(self._joint_at(chains, at, rng)) for at in self._batches(every)]
        pooled = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {name: a.reshape(*chains.shape, *a.shape[1:]) for name, a in pooled.items()}

    def _exported(
        self, chains: Chains, rule: ScoredRule | None, rng: np.random.Generator
    ) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
        """Return what derives from the draws, in ArviZ's groups, and its dimensions."""
        if chains.size * self.space.size > MAX_ENTRIES:
            raise InputError(
                f"All the draws of {self.space} are past the limit of {MAX_ENTRIES:,} numbers. "
                f"Thin them with draws={MAX_ENTRIES // self.space.size // chains.shape[0]}."
            )
        joint = self._along(chains, lambda joint: {"joint": joint}, rng)["joint"]
        return self._arviz_groups(joint, rule, rng), dict(ARVIZ_DIMS)


def check_shapes(chains: Chains, **shapes: tuple[int, ...]) -> None:
    """Refuse chains that belong to another table, as those of a damaged file may."""
    for name, shape in shapes.items():
        if chains.posterior[name].shape[2:] != shape:
            raise InputError(f"each draw of {name!r} must have shape {shape}.")
