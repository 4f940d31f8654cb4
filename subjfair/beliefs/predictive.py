"""The posterior predictive check that matters for fairness: outcomes by group and score."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import share
from subjfair.presenting.result import Result
from subjfair.tables.counts import Counts

_BANDS = 5
_FALSE_ALARMS = 0.01  # of sound models at most, over all of their groups
_ON_TOTALS = 0.8  # the share of alpha spent on whole groups, where a missing term shows first
_MATTERS = 0.02  # the average error in a group's bands


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Result):
    """How often each outcome was seen in each group and band of scores, and how often expected.

    `subjfair.plots.plot_predictive_check` draws it.

    Attributes
    ----------
    table : DataFrame
        Index (group, outcome, band). Columns ``n``, the share ``observed``, the share
        ``predicted``, and the 95% interval of that share in a replica, ``lower`` to ``upper``. A
        band is a fifth of the group, by the outcome's mean chance.
    by_group : DataFrame
        Each group's ``error``, the mean distance between the two shares; the ``p_value`` of its
        most surprising band or of its total, allowing for their number; and whether it ``fits``.
        A group fails if its error is over 0.02, and its p-value under 0.01 over the groups.
    """

    table: pd.DataFrame
    by_group: pd.DataFrame

    @classmethod
    def of(
        cls, cases: Counts, mean: FloatArray, draws: Iterable[FloatArray], rng: np.random.Generator
    ) -> "PredictiveCheck":
        """Check batches of P(y | x, z) as ``[draw, cell, outcome, group]``, banded by `mean`."""
        table = cases.table
        _, n_outcomes, n_groups = cases.space.shape
        people = np.broadcast_to(table.sum(axis=1, keepdims=True), table.shape)
        band = _bands(mean, people)
        kind = (np.arange(n_groups) * n_outcomes + np.arange(n_outcomes)[:, None]) * _BANDS + band
        shape = n_groups, n_outcomes, _BANDS
        gather = sparse.csr_array(
            (people.ravel(), (np.arange(table.size), kind.ravel())), (table.size, np.prod(shape))
        )
        flat = (each.reshape(len(each), table.size) for each in draws)
        moments = zip(*((p @ gather, (p * (1 - p)) @ gather) for p in flat), strict=True)
        expected, noise = (np.vstack(each).reshape(-1, *shape) for each in moments)
        seen, sizes = (
            np.bincount(kind.ravel(), each.ravel(), np.prod(shape)).reshape(shape)
            for each in (table, people)
        )
        replicas = expected + np.sqrt(noise) * rng.standard_normal(noise.shape)
        figures = [seen, expected.mean(axis=0), *np.quantile(replicas, [0.025, 0.975], axis=0)]
        shares = (np.array(figures) / sizes.clip(1e-300)).clip(0, 1)
        groups = cases.space.groups.labels
        index = pd.MultiIndex.from_product(
            [groups, cases.space.outcomes.labels, range(1, _BANDS + 1)],
            names=["group", "outcome", "band"],
        )
        columns = ["n", "observed", "predicted", "lower", "upper"]
        bands = pd.DataFrame(np.vstack([sizes[None], shares]).reshape(5, -1).T, index, columns)

        error = np.abs(seen - figures[1]).sum(axis=2).max(axis=1) / sizes[:, 0].sum(axis=1).clip(1)
        p_value = _surprise(*map(_with_total, (seen, expected, noise)))
        fits = (error <= _MATTERS) | (p_value >= _FALSE_ALARMS / n_groups)
        verdicts = {"error": error, "p_value": p_value, "fits": fits}
        return cls(bands[bands["n"] > 0], pd.DataFrame(verdicts, pd.Index(groups, name="group")))

    @property
    def problems(self) -> tuple[str, ...]:
        """A sentence for each group that is fitted badly."""
        found = []
        for group in self.by_group.index[~self.by_group["fits"]]:
            own = self.table.xs(group, level="group").iloc[::-1]
            distance = (own["observed"] - own["predicted"]).abs() * np.sqrt(own["n"])
            (outcome, _), worst = next(own.iloc[[distance.round(9).argmax()]].iterrows())
            found.append(
                f"The model fits the group {group!r} badly: where it expects the outcome "
                f"{outcome!r} for {share(worst['predicted'])} of them, {share(worst['observed'])} "
                "had it."
            )
        return tuple(found)

    def describe(self) -> str:
        """Say whether every group is fitted well."""
        return " ".join(self.problems) or "No group's outcomes are at odds with the model."

    def _group_sizes(self) -> Mapping[Label, float]:
        # Each outcome's bands hold the whole of a group.
        sizes = self.table["n"].groupby(level=["group", "outcome"]).sum()
        return dict(sizes.groupby(level="group").max())

    def to_pandas(self) -> pd.DataFrame:
        """Return `by_group`."""
        return self.by_group.copy()


def _bands(probabilities: FloatArray, people: FloatArray) -> IntArray:
    """Return the fifth of its group in which the middle of each cell falls."""
    order = probabilities.argsort(axis=0, kind="stable")
    ordered = np.take_along_axis(people, order, axis=0)
    middle = (ordered.cumsum(axis=0) - ordered / 2) / ordered.sum(axis=0).clip(1e-300)
    band = np.empty(probabilities.shape, np.intp)
    np.put_along_axis(band, order, (middle * _BANDS).astype(int).clip(0, _BANDS - 1), axis=0)
    return band


def _with_total(bands: FloatArray) -> FloatArray:
    return np.concatenate([bands, bands.sum(axis=-1, keepdims=True)], axis=-1)


def _surprise(seen: FloatArray, expected: FloatArray, noise: FloatArray) -> FloatArray:
    """Return each group's least two-sided tail, over its share of alpha (Bonferroni)."""
    # A count that is expected near 0 has a longer tail than a normal one, so the spread is padded.
    distance = seen - expected
    sd = np.sqrt(noise + np.abs(distance) / 3 + 0.25)
    tails = np.minimum(*(ndtr((0.5 + sign * distance) / sd).mean(axis=0) for sign in (1, -1)))
    n_outcomes = seen.shape[1]
    tested = n_outcomes if n_outcomes > 2 else 1  # Of two outcomes, one mirrors the other.
    shares = np.append(np.full(_BANDS, (1 - _ON_TOTALS) / _BANDS), _ON_TOTALS) / tested
    return np.asarray((2 * tails / shares).min(axis=(1, 2)).clip(0, 1))
