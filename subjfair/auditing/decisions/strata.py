"""Each stratum's own gap, and what the strata show that their average hides."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from subjfair.base.errors import Argument, spell
from subjfair.base.types import FloatArray
from subjfair.base.wording import points, share, words
from subjfair.evidence.base import contrasts
from subjfair.evidence.layers import Strata
from subjfair.evidence.stratified import lacks_peers, standardise, stratum_counts, stratum_weights
from subjfair.evidence.tally import Tally
from subjfair.promises.intervals import Interval, least_difference
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import with_names

_COLUMNS = ["n", "observed", "weight", "difference", "difference_lower", "difference_upper"]
_MANY_LEFT_OUT = 0.05


def _compared(tally: Tally, promises: Sequence[Promise]) -> dict[str, FloatArray]:
    """Return ``[hits or cases, compared group, stratum]`` for each metric that is promised."""
    found: dict[str, FloatArray] = {}
    for promise in (promise for promise in promises if isinstance(promise, Parity)):
        rates, names = with_names(promise.rates(tally.labels), tally.labels)
        counts = np.concatenate(np.stack(stratum_counts(tally, rates), axis=2))
        found |= dict(zip(names, counts, strict=True))
    return found


def strata_table(tally: Tally, promises: Sequence[Promise], credibility: float) -> pd.DataFrame:
    """Return ``by_stratum``."""
    assert isinstance(tally.layers, Strata)
    metrics = _compared(tally, promises)
    at = [tally.groups.baseline]
    axis = tally.layers.axis
    each = tally.design_effect_by_layer[: tally.groups.n_compared]
    values = np.empty((len(axis), tally.groups.n_compared, len(metrics), len(_COLUMNS)))
    sampled = _compared(tally.sampled, promises)
    for i, (metric, (hits, n)) in enumerate(metrics.items()):
        own = Interval.exact(hits / each, (n - hits) / each, (1 - credibility) / 2)
        apart = contrasts(own, own.at(at))[..., 3:]
        apart[at] = apart[at][..., :1]
        rates = np.stack([sampled[metric][1], own.estimate, stratum_weights(n, n[at])], axis=-1)
        values[:, :, i] = np.concatenate([rates, apart], axis=-1).swapaxes(0, 1)
    kept = ~axis.missing
    levels = [np.array(axis.labels, dtype=object)[kept], tally.groups.compared, [*metrics]]
    index = pd.MultiIndex.from_product(levels, names=["stratum", "group", "metric"])
    return pd.DataFrame(values[kept].reshape(-1, len(_COLUMNS)), index, _COLUMNS)


def without_peers(tally: Tally) -> FloatArray:
    """Count each compared group's cases that are compared with nobody."""
    return np.asarray(
        tally.layered[:, :, : tally.groups.n_compared].sum(axis=(0, 1)) @ lacks_peers(tally)
    )


def strata_caveats(tally: Tally, promises: Sequence[Promise], credibility: float) -> Iterator[str]:
    """Say if the strata surely reverse a gap, and if they leave many cases out."""
    names = tally.groups.compared
    if reversal := _plainest_reversal(tally, promises, credibility):
        yield reversal
    alone = without_peers(tally) / tally.groups.weights[: len(names)]
    if alone.max() >= _MANY_LEFT_OUT:
        yield spell(
            f"Of {tally.groups.called(names[alone.argmax()])}, {share(alone.max())} have nobody of "
            "another group in their stratum, and are not compared. Coarser strata, from fewer "
            "columns or with ",
            Argument("cut_at"),
            ", compare more.",
        )


def _plainest_reversal(tally: Tally, promises: Sequence[Promise], credibility: float) -> str | None:
    """Describe the largest gap that is surely one way overall, and the other way within strata."""
    metrics = _compared(tally, promises)
    names = tally.groups.compared
    design_effect = tally.design_effect[: len(names)]
    alpha = (1 - credibility) / (max(len(metrics), 1) * len(names) * (len(names) - 1))
    said = {}
    for metric, (hits, n) in metrics.items():
        hit, miss = np.sum([hits, n - hits], axis=-1, keepdims=True) / design_effect[:, None]
        whole = Interval.exact(hit, miss, alpha)  # [group, 1], against which its transpose is set
        within = standardise(hits, n, tally.design_effect_by_layer, ratio=False).interval(alpha)
        below_overall = least_difference(whole.swapped(), whole) > 0
        above_within = least_difference(within, within.swapped()) > 0
        for group, other in np.argwhere(below_overall & above_within):
            below = whole.estimate[other, 0] - whole.estimate[group, 0]
            above = within.estimate[group, other] - within.estimate[other, group]
            said[below + above] = (
                f"The strata reverse the gap: the {words(metric)} of "
                f"{tally.groups.called(names[group])} is {points(below)} points below that of "
                f"{tally.groups.called(names[other])} overall, "
                f"and {points(above)} above it within strata. Which one matters depends on whether "
                "it is fair who is in which stratum."
            )
    return said[max(said)] if said else None
