"""Each stratum's own gap, and what the strata show that their average hides."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from subjfair.auditing.groups.layers import Strata
from subjfair.auditing.groups.methods.method import contrasts
from subjfair.auditing.groups.methods.stratified import stratum_counts, stratum_weights
from subjfair.auditing.groups.tally import Tally
from subjfair.base.types import FloatArray
from subjfair.base.wording import called_group, points, share, words
from subjfair.promises.bounds import Doubt, least_difference
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import observed_rates, with_names

_COLUMNS = ["n", "observed", "weight", "difference", "difference_lower", "difference_upper"]
_FEWEST = 10  # cases of each group, for a stratum's own gap to be tested against the others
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
    for i, (hits, n) in enumerate(metrics.values()):
        doubt = Doubt.exact(hits / each, (n - hits) / each, (1 - credibility) / 2)
        apart = contrasts(doubt, Doubt(*(part[at] for part in doubt)))[..., 3:]
        apart[at] = apart[at][..., :1]
        own = np.stack([n, doubt.rate, stratum_weights(n, n[at])], axis=-1)
        values[:, :, i] = np.concatenate([own, apart], axis=-1).swapaxes(0, 1)
    kept = ~axis.missing
    levels = [np.array(axis.labels, dtype=object)[kept], tally.groups.compared, [*metrics]]
    index = pd.MultiIndex.from_product(levels, names=["stratum", "group", "metric"])
    return pd.DataFrame(values[kept].reshape(-1, len(_COLUMNS)), index, _COLUMNS)


def without_peers(tally: Tally) -> FloatArray:
    """Count each compared group's cases whose stratum is missing, or holds no other of them."""
    assert isinstance(tally.layers, Strata)
    cases = tally.layered[:, :, : tally.groups.n_compared].sum(axis=(0, 1))
    return np.asarray(cases @ (tally.layers.axis.missing | ((cases > 0).sum(axis=0) < 2)))


def strata_caveats(
    tally: Tally, promises: Sequence[Promise], credibility: float
) -> Iterator[tuple[str, str]]:
    """Yield the plainest reversal and disagreement, and many cases left out, each with advice."""
    assert isinstance(tally.layers, Strata)
    metrics, names = _compared(tally, promises), tally.groups.compared
    each, by_layer = tally.design_effect[: len(names)], tally.design_effect_by_layer[: len(names)]
    risk = (1 - credibility) / (max(len(metrics), 1) * len(names) * (len(names) - 1) / 2)
    reversals, disagreements = [], []
    for metric, (hits, n) in metrics.items():
        hit, miss = (counts.sum(axis=1) / each for counts in (hits, n - hits))
        whole, rates = (
            Doubt.exact(hit, miss, risk / 2),
            np.nan_to_num(observed_rates(hits, n - hits)),
        )
        for at, name in enumerate(names):
            within = (stratum_weights(n, n[at]) * (rates - rates[at])).sum(axis=1)
            lower = least_difference(Doubt(*(part[at] for part in whole)), whole) > 0
            for other in np.flatnonzero(lower & (within > 1e-9)):
                overall = whole.rate[at] - whole.rate[other]
                reversals.append((overall + within[other], metric, names[other], name, overall))
            chances = _chance_of_spread(rates, n / by_layer, at)
            if chances[other := chances.argmin()] < risk:
                gaps = rates[other] - rates[at]
                widest = (np.abs(gaps) * np.sqrt(stratum_weights(n[other], n[at]))).argmax()
                pair = names[other], name
                disagreements.append((chances[other], metric, pair, widest, abs(gaps[widest])))
    if reversals:
        swing, metric, lower_group, higher_group, overall = max(reversals, key=lambda r: r[0])
        yield (
            f"The strata reverse the gap: the {words(metric)} of {called_group(lower_group)} is "
            f"{points(overall)} points below that of {called_group(higher_group)} overall, and "
            f"{points(swing - overall)} above it within strata.",
            "Which one matters depends on whether it is fair who is in which stratum.",
        )
    if disagreements:
        _, metric, pair, widest, gap = min(disagreements, key=lambda found: found[0])
        yield (
            f"The strata disagree about the gap in {words(metric)} between "
            f"{' and '.join(map(called_group, pair))}, so their average can mislead: "
            f"it is {points(gap)} points in {tally.layers.axis.labels[widest]!r}.",
            "Read each stratum's own.",
        )
    alone = without_peers(tally) / tally.groups.sizes[: len(names)]
    if alone.max() >= _MANY_LEFT_OUT:
        yield (
            f"Of {called_group(names[alone.argmax()])}, {share(alone.max())} have nobody of "
            "another group in their stratum, and are not compared.",
            "",
        )


def _chance_of_spread(rates: FloatArray, n: FloatArray, at: int) -> FloatArray:
    """Return, for each group against one, the p-value of the strata having the same gap."""
    return np.asarray(2 * np.minimum(_by_cochran(rates, n, at), _by_excess(rates, n, at)))


def _by_excess(rates: FloatArray, n: FloatArray, at: int) -> FloatArray:
    """Test whether the gaps of many thin strata vary more than their own variances explain."""
    used, gaps = np.minimum(n, n[at]) >= 2, rates - rates[at]
    mean = (used * gaps).sum(axis=1, keepdims=True) / used.sum(axis=1, keepdims=True).clip(1)
    noise = rates * (1 - rates) / (n - 1).clip(1)
    excess = used * ((gaps - mean) ** 2 - noise - noise[at])
    return np.asarray(ndtr(-excess.sum(axis=1) / np.linalg.norm(excess, axis=1).clip(1e-9)))


def _by_cochran(rates: FloatArray, n: FloatArray, at: int) -> FloatArray:
    """Test the larger strata by Cochran's Q."""
    full, n = np.minimum(n, n[at]) >= _FEWEST, n.clip(1)
    # Under the pair's joint rate, since a rate of 0 or 1 would seem to have no variance.
    joint = (rates * n + rates[at] * n[at] + 0.5) / (n + n[at] + 1)
    precision, gaps = full / (joint * (1 - joint) * (1 / n + 1 / n[at])), rates - rates[at]
    mean = (precision * gaps).sum(axis=1) / precision.sum(axis=1).clip(1e-300)
    spread, free = (precision * (gaps - mean[:, None]) ** 2).sum(axis=1), full.sum(axis=1) - 1
    return np.where(free > 0, chdtrc(free.clip(1), spread), 1)
