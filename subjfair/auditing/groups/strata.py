"""Each stratum's own gap, and what the strata show that their average hides."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from subjfair.auditing.groups.layers import Strata
from subjfair.auditing.groups.methods.method import contrasts
from subjfair.auditing.groups.methods.stratified import (
    standardise,
    stratum_counts,
    stratum_weights,
    swapped,
)
from subjfair.auditing.groups.tally import Tally
from subjfair.base.errors import Argument, spell
from subjfair.base.types import BoolArray, FloatArray
from subjfair.base.wording import called_group, points, share, words
from subjfair.promises.bounds import Doubt, least_difference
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
    metrics, at, axis = _compared(tally, promises), [tally.groups.baseline], tally.layers.axis
    each = tally.design_effect_by_layer[: tally.groups.n_compared]
    values = np.empty((len(axis), tally.groups.n_compared, len(metrics), len(_COLUMNS)))
    sampled = _compared(tally.sampled, promises)
    for i, (metric, (hits, n)) in enumerate(metrics.items()):
        doubt = Doubt.exact(hits / each, (n - hits) / each, (1 - credibility) / 2)
        apart = contrasts(doubt, Doubt(*(part[at] for part in doubt)))[..., 3:]
        apart[at] = apart[at][..., :1]
        own = np.stack([sampled[metric][1], doubt.rate, stratum_weights(n, n[at])], axis=-1)
        values[:, :, i] = np.concatenate([own, apart], axis=-1).swapaxes(0, 1)
    kept = ~axis.missing
    levels = [np.array(axis.labels, dtype=object)[kept], tally.groups.compared, [*metrics]]
    index = pd.MultiIndex.from_product(levels, names=["stratum", "group", "metric"])
    return pd.DataFrame(values[kept].reshape(-1, len(_COLUMNS)), index, _COLUMNS)


def lacks_peers(tally: Tally) -> BoolArray:
    """Say which strata are missing, or hold under two of the compared groups."""
    assert isinstance(tally.layers, Strata)
    present = tally.layered[:, :, : tally.groups.n_compared].any(axis=(0, 1))
    return np.asarray(tally.layers.axis.missing | (present.sum(axis=0) < 2))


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
    alone = without_peers(tally) / tally.groups.sizes[: len(names)]
    if alone.max() >= _MANY_LEFT_OUT:
        yield spell(
            f"Of {called_group(names[alone.argmax()])}, {share(alone.max())} have nobody of "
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
    risk = (1 - credibility) / (max(len(metrics), 1) * len(names) * (len(names) - 1))
    said = {}
    for metric, (hits, n) in metrics.items():
        hit, miss = np.sum([hits, n - hits], axis=-1, keepdims=True) / design_effect[:, None]
        whole = Doubt.exact(hit, miss, risk)  # [group, 1], against which its transpose is set
        within = standardise(hits, n, tally.design_effect_by_layer, ratio=False).doubt(risk)
        below_overall = least_difference(swapped(whole), whole) > 0
        above_within = least_difference(within, swapped(within)) > 0
        for group, other in np.argwhere(below_overall & above_within):
            below = whole.rate[other, 0] - whole.rate[group, 0]
            above = within.rate[group, other] - within.rate[other, group]
            said[below + above] = (
                f"The strata reverse the gap: the {words(metric)} of {called_group(names[group])} "
                f"is {points(below)} points below that of {called_group(names[other])} overall, "
                f"and {points(above)} above it within strata. Which one matters depends on whether "
                "it is fair who is in which stratum."
            )
    return said[max(said)] if said else None
