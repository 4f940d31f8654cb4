"""What every belief offers: a distribution over draws, seen as weighted joint tables."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr

from subjfair.base.checks import check_columns, check_count, check_kind
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_ENTRIES, batch_sizes
from subjfair.base.types import FilePath, FloatArray, Label, Seed
from subjfair.beliefs.predictive import PredictiveCheck
from subjfair.measures.tables import apply_policy, is_whole, normalised
from subjfair.presenting.result import Result
from subjfair.tables.column import as_values
from subjfair.tables.counts import Counts
from subjfair.tables.features import rows_of
from subjfair.tables.space import DIMS, Space

ARVIZ_DIMS = {
    "joint": DIMS,
    "counts": DIMS,
    "p_outcome": ("outcome",),
    "p_group": ("group",),
    "cases": ("case",),
    "outcomes": ("case",),
}
CHECKED_DRAWS = 400


class JointDraws(NamedTuple):
    """A batch of tables, and each one's share of the whole belief."""

    joint: FloatArray  # [draw, cell, outcome, group]
    weights: FloatArray  # [draw]


@runtime_checkable
class ScoredRule(Protocol):
    """A rule, as far as a belief needs to know one."""

    def scores_in(self, space: Space, joint: FloatArray) -> Mapping[str, FloatArray]:
        """Return named quantities, each with one value for each draw."""


class Belief(Result):
    """A distribution β(θ) over draws, each a joint table P_θ(cell, outcome, group).

    `DirichletNetwork.fit`, `SampledBelief`, `from_regression` and `from_pymc` make beliefs, and
    every rule takes any of them.

    Attributes
    ----------
    caveats : tuple of str
        Reasons to doubt the belief, such as a poor MCMC fit. Rules repeat them as warnings.

    Examples
    --------
    >>> import subjfair as sf
    >>> belief = sf.DirichletNetwork().fit(["a", "a", "b"], [0, 1, 1], ["f", "m", "m"])
    >>> belief.draws(10, rng=0).sizes
    Frozen({'draw': 10, 'cell': 2, 'outcome': 2, 'group': 2})
    """

    #: The cases behind the belief; all zero if it has seen none.
    observed: Counts
    caveats: tuple[str, ...] = ()
    #: Those of the caveats which say that its draws are not from the posterior.
    failures: tuple[str, ...] = ()

    @property
    def counts(self) -> xr.DataArray:
        """The cases behind the belief, with dims (cell, outcome, group).

        Under survey weights or clusters, they are effective cases.
        """
        return self.space.label(self.observed.table, "counts")

    def mean(self) -> xr.DataArray:
        """Return the marginal draw E_β[P_θ], with dims (cell, outcome, group)."""
        return self.space.label(self.mean_joint(), "joint")

    def draws(self, n: int = 1000, *, rng: Seed = None) -> xr.DataArray:
        """Return `n` independent draws, with dims (draw, cell, outcome, group)."""
        return self.space.label(self._sample_whole(n, rng), "joint")

    @abstractmethod
    def update(
        self,
        x: Any,
        y: Any,
        z: Any,
        data: Any = None,
        weights: Any = None,
        *,
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
    ) -> "Belief":
        """Return a new belief that has also seen these cases, given as in fitting."""

    @abstractmethod
    def to_pymc(self) -> Any:
        """Return a fresh ``pm.Model`` whose posterior over ``joint`` is this belief."""

    def to_arviz(
        self, rule: ScoredRule | None = None, *, draws: int = 500, chains: int = 4, rng: Seed = None
    ) -> Any:
        """Return draws in ArviZ's container.

        The posterior holds ``joint`` and the shares ``p_outcome`` and ``p_group``. With a `rule`
        it also holds that rule's ``utility``, ``dependence`` and gaps. If the belief has seen
        cases, ``counts`` is both observed and drawn from the posterior predictive, and each case
        has its ``log_likelihood``: unless they are fractions, or times the draws pass 50 million.
        """
        from subjfair.mcmc.containers import container

        rng = np.random.default_rng(rng)
        joint = self._sample_whole(check_count("chains", chains) * check_count("draws", draws), rng)
        groups = self._arviz_groups(joint.reshape(chains, draws, *self.space.shape), rule, rng)
        return container(groups, coords=self.space.coords, dims=ARVIZ_DIMS)

    def predictive_check(self, *, rng: Seed = None) -> PredictiveCheck:
        """Compare the outcomes seen in each group, at each level of score, with those expected.

        A model of the outcome that does not read the group is wrong for some group wherever the
        features mean different things in each. The check warns of nothing: read its ``problems``.
        """
        if not self.observed.table.any():
            raise InputError("This belief holds no cases to be checked against.")
        generator = np.random.default_rng(rng)
        mean = normalised(self.mean_joint().sum(axis=2), 1)
        scores = np.broadcast_to(mean[..., None], self.space.shape)
        return PredictiveCheck.of(self.observed, scores, self._predicted(generator), generator)

    def save(self, path: FilePath) -> None:
        """Write the belief as versioned JSON, whole or not at all. `load` opens it."""
        from subjfair.storage.beliefs import save_belief  # The formats depend on this class.

        save_belief(self, path)

    def to_pandas(self) -> pd.DataFrame:
        """Return the mean share of the population in each group with each outcome."""
        return self._by_group(self.mean_joint())

    def _group_sizes(self) -> Mapping[Label, float]:
        return self.observed.group_sizes

    def _groups_of_rows(self, frame: pd.DataFrame) -> Sequence[Label]:
        return self.space.groups.labels

    # What follows is the array view that rules are built on.

    @property
    def space(self) -> Space:
        """The labels of the tables."""
        return self.observed.space

    @cached_property
    def reads_group(self) -> bool:
        """Whether the features hold the whole of the group, and not only columns of its name."""
        cells = self.space.cells
        groups = self.space.groups
        if not groups.is_named or not set(groups.names) <= set(cells.names):
            return False
        cell, group = np.nonzero(self.observed.table.sum(axis=1))
        read = rows_of(cells)[groups.names].to_numpy()
        given = rows_of(groups).to_numpy()
        return bool((read[cell] == given[group]).all())

    @property
    def readable_rows(self) -> pd.DataFrame:
        """The rows, with the columns that a utility function may read. Bins hide their values."""
        exact = [column.name for column in self.space.cells.columns if column.edges is None]
        return rows_of(self.space.cells)[exact].infer_objects()

    @property
    def outcome_values(self) -> Any:
        """Each label of the outcome as a utility function gets it, or each case's number."""
        return as_values(self.space.outcomes.labels)

    def reading(self, columns: Collection[Label]) -> "Belief":
        """Return the same belief, with cells that tell these `readable_rows` apart too."""
        check_columns([*columns], self.readable_rows.columns)
        return self

    def _predicted(self, rng: np.random.Generator) -> Iterator[FloatArray]:
        """Yield draws of P(y | x, z), in batches."""
        return (normalised(joint, axis=2) for joint, _ in self.weighted_draws(CHECKED_DRAWS, rng))

    @abstractmethod
    def mean_joint(self) -> FloatArray:
        """Return the marginal draw."""

    @abstractmethod
    def _sample(self, n: int, rng: np.random.Generator) -> FloatArray:
        """Return `n` independent draws."""

    def joint_concentration(self) -> FloatArray | None:
        """Return α if the joint table is Dirichlet(α), which opens the closed forms."""
        return None

    def outcome_concentration(self) -> FloatArray | None:
        """Return ``α[cell, outcome]`` if P(x, y) is Dirichlet(α)."""
        return None

    def n_fixed_draws(self) -> int | None:
        """Return the number of draws if it is finite, in which case `joint_draws` is exact."""
        return None

    def joint_draws(self, n: int, rng: np.random.Generator) -> Iterator[JointDraws]:
        """Yield the belief in batches: all its own draws if it has a fixed set, otherwise `n`."""
        return self.weighted_draws(n, rng)

    def weighted_draws(self, n: int, rng: np.random.Generator) -> Iterator[JointDraws]:
        """Yield `n` independent draws, in batches."""
        for size in batch_sizes(n, self.space.size):
            yield JointDraws(self._sample(size, rng), np.full(size, 1 / n))

    def decided_draws(self, policy: FloatArray, n: int, rng: np.random.Generator) -> JointDraws:
        """Return `joint_draws` with the policy's actions in place of the cells."""
        batches = [
            (apply_policy(policy, joint), weights) for joint, weights in self.joint_draws(n, rng)
        ]
        return JointDraws(*map(np.concatenate, zip(*batches, strict=True)))

    def _batches(self, draws: Any) -> list[Any]:
        """Split an array with an entry for each draw into batches whose tables fit in memory."""
        return np.split(draws, np.cumsum(list(batch_sizes(len(draws), self.space.size)))[:-1])

    def _sample_whole(self, n: int, rng: Seed) -> FloatArray:
        """Return `n` draws in one array, if that is within the limit on memory."""
        if check_count("The number of draws", n) * self.space.size > MAX_ENTRIES:
            raise InputError(
                f"{n:,} draws of {self.space} are past the limit of {MAX_ENTRIES:,} numbers. "
                f"Ask for at most {MAX_ENTRIES // self.space.size:,} at a time."
            )
        return self._sample(n, np.random.default_rng(rng))

    def _by_group(self, table: FloatArray) -> pd.DataFrame:
        """Sum ``table[cell, outcome, group]`` over cells, with a row for each group."""
        groups = self.space.groups.index("group")
        outcomes = self.space.outcomes.index("outcome")
        return pd.DataFrame(table.sum(axis=0).T, groups, outcomes)

    def _arviz_groups(
        self, joint: FloatArray, rule: ScoredRule | None, rng: np.random.Generator
    ) -> dict[str, dict[str, Any]]:
        """Return ``joint[chain, draw, ...]`` and what derives from it, in ArviZ's groups."""
        groups: dict[str, dict[str, Any]] = {
            "posterior": {"joint": joint, **self._derived(joint, rule)}
        }
        if n_cases := round(self.observed.table.sum()):
            predicted = rng.multinomial(n_cases, joint.reshape(*joint.shape[:2], -1))
            observed = self.observed.table
            groups["posterior_predictive"] = {"counts": predicted.reshape(joint.shape)}
            groups["observed_data"] = {
                "counts": observed.astype(int) if is_whole(observed) else observed
            }
            joint_draws = joint.reshape(-1, *self.space.shape)
            groups |= pointwise("cases", observed, [joint_draws], joint.shape[:2])
        return groups

    def _derived(self, joint: FloatArray, rule: ScoredRule | None) -> dict[str, FloatArray]:
        """Return each draw's shares of outcomes and groups, and the rule's scores in it."""
        if rule is not None:
            check_kind("rule", rule, ScoredRule, "a Rule")
        return {
            "p_outcome": joint.sum(axis=(-3, -1)),
            "p_group": joint.sum(axis=(-3, -2)),
            **({} if rule is None else rule.scores_in(self.space, joint)),
        }


def pointwise(
    name: str,
    cases: FloatArray,
    probabilities: Iterable[FloatArray],
    shape: tuple[int, ...],
) -> dict[str, dict[str, Any]]:
    """Return ArviZ's ``log_likelihood``, from batches of draws that are shaped like the `cases`."""
    if not is_whole(cases) or cases.sum() * np.prod(shape) > MAX_ENTRIES:
        return {}
    entry = np.repeat(np.arange(cases.size), cases.ravel().round().astype(int))
    each = np.vstack([batch.reshape(len(batch), -1)[:, entry] for batch in probabilities])
    return {"log_likelihood": {name: np.log(each.clip(1e-300)).reshape(*shape, -1)}}
