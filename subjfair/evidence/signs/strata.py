"""Signs that the average gap within strata does not speak for everyone."""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc, ndtr

from subjfair.base.errors import Argument
from subjfair.base.types import BoolArray, FloatArray
from subjfair.base.wording import ENOUGH_CASES, joined, share, words
from subjfair.evidence.evidence import Judgement
from subjfair.evidence.layers import Strata
from subjfair.evidence.signs.counts import BY_CHANCE, Split, is_no_mix
from subjfair.evidence.signs.slack import survives
from subjfair.evidence.stratified import lacks_peers, stratum_counts
from subjfair.evidence.tally import Tally, with_everyone
from subjfair.promises.intervals import Interval, least_distance
from subjfair.promises.promise import Parity, Ratio
from subjfair.promises.rates import observed_rates, with_names
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.naming import means_unknown

_FEWEST = 10  # draws of each group, for a stratum's own gap to be about normal
_TINY = 1e-300


def strata_signs(
    tally: Tally, judged: Mapping[Parity, Judgement], credibility: float
) -> list[Assumption]:
    """Look for unusual cases that are compared with nobody, and for strata past a limit."""
    assert isinstance(tally.layers, Strata)
    axis = tally.layers.axis
    blank = axis.missing | np.array([means_unknown(label) for label in axis.labels])
    alone = lacks_peers(tally) & ~blank
    has_cases = tally.layered[:, :, : tally.groups.n_compared].any(axis=(0, 1, 2))
    not_exceeded = {p: each for p, each in judged.items() if each.verdict != "exceeds"}
    found = [Assumption("strata_agree")]
    if blank.any():
        found.append(Assumption("strata_missing_at_random"))
        if names := _swayed_by(blank, tally, judged, may_be_one=False):
            sign = _on_left_out("The stratum is unknown for", blank, tally, names)
            remedy = "Find their strata, or audit without strata."
            found.append(refuted("strata_missing_at_random", sign, remedy, topics=names))
    if alone.any():
        found.append(Assumption("strata_overlap"))
        if names := _swayed_by(alone, tally, not_exceeded, may_be_one=True):
            sign = _on_left_out("No other group shares a stratum with", alone, tally, names)
            sign += f" They are in {tally.cases.called_strata(alone & has_cases)}."
            coarser = "Make the strata coarser: use fewer columns, or ", Argument("cut_at"), "."
            found.append(refuted("strata_overlap", sign, *coarser, topics=names))
    for promise, judgement in judged.items():
        if judgement.verdict == "within" and (where := _past_limit(tally, promise, credibility)):
            sign = f"{where}, so their average does not clear {words(promise.name)}."
            remedy = "Audit each stratum by itself."
            found.append(refuted("strata_agree", sign, remedy, topics=[promise.name]))
    return found


def disagreement(tally: Tally, judged: Mapping[Parity, Judgement], credibility: float) -> list[str]:
    """Say if a stratum surely breaks a promise on which the average is undecided anyway."""
    for promise, judgement in judged.items():
        if judgement.verdict == "undecided" and (sign := _past_limit(tally, promise, credibility)):
            return [f"{sign}."]
    return []


def _on_left_out(opening: str, strata: BoolArray, tally: Tally, names: list[str]) -> str:
    size = share(tally.layered[..., strata].sum() / tally.layered.sum())
    return (
        f"{opening} {size} of the cases, who fare unlike the rest of their group. They could "
        f"change {joined(map(words, names))}, so there is no verdict."
    )


def _swayed_by(
    strata: BoolArray, tally: Tally, judged: Mapping[Parity, Judgement], *, may_be_one: bool
) -> list[str]:
    """Name the promises on which the cases of these strata are unusual, and enough to matter.

    If they `may_be_one` stratum like another, faring as that one does is not unusual. Blanks may
    not, or a stratum in which nearly all are refused would excuse any blank refusals.
    """
    compared = slice(tally.groups.n_compared)
    table = with_everyone(tally.layered)[:, :, compared]
    names = []
    for promise, judgement in judged.items():
        counts = np.array(promise.rates(tally.labels).split(table))
        draws = counts / tally.design_effect[compared, None]
        own = Split(*draws[..., strata].sum(axis=-1, keepdims=True))
        parts = draws[..., ~strata]
        whole = Split(*parts.sum(axis=-1, keepdims=True))
        # Only a stratum as large as they are shows that so many can fare as they do.
        fewest = own.cases.clip(ENOUGH_CASES) if may_be_one else np.inf
        unusual = is_no_mix(own, whole, Split(*parts), fewest)
        unplaced = counts[..., strata].sum(axis=(0, 3, 4))
        if unusual and not survives(tally, promise, judgement, unplaced):
            names.append(promise.name)
    return names


def _past_limit(tally: Tally, promise: Parity, credibility: float) -> str | None:
    """Say where the strata show that some of them surely break a promise."""
    assert isinstance(tally.layers, Strata)
    rates, metrics = with_names(promise.rates(tally.labels), tally.labels)
    hits, cases = (np.concatenate(each) for each in stratum_counts(tally, rates))
    names = tally.groups.compared
    shared = ~lacks_peers(tally)
    if not cases[..., shared].any():
        return None
    design_effect = tally.design_effect_by_layer[: len(names), shared]
    hits = hits[..., shared] / design_effect  # [metric, group, stratum]
    cases = cases[..., shared] / design_effect
    limited = promise.pairs(len(names))
    n_comparisons = len(metrics) * limited.sum()

    # Strata share alpha by their sizes, so that many thin ones cannot hide a large one.
    sizes = cases.sum(axis=(0, 1))
    alpha = (1 - credibility) / n_comparisons * (sizes / sizes.sum()).clip(_TINY)
    limits = Interval.exact(hits, (cases - hits).clip(0), alpha)
    for at, higher in enumerate(names):
        own = limits.at(slice(None), [at])
        proven = np.nan_to_num(least_distance(promise, own, limits)) * limited[at, :, None]
        if proven.max() > promise.limit:
            where = np.unravel_index(proven.argmax(), proven.shape)
            metric, lower, stratum = map(int, where)
            label = tally.layers.axis.labels[np.flatnonzero(shared)[stratum]]
            return (
                f"The strata disagree: in {label!r} the {words(metrics[metric])} is "
                f"{share(limits.estimate[where])} for {tally.groups.called(names[lower])} against "
                f"{share(limits.estimate[metric, at, stratum])} for {tally.groups.called(higher)}, "
                "which is surely past the limit"
            )

    observed = np.nan_to_num(observed_rates(hits, cases - hits))
    for at in range(1, len(names)):
        earlier = slice(at if promise.reference is None else 1)
        pair = observed[:, [at]], cases[:, [at]], observed[:, earlier], cases[:, earlier]
        is_one_sided = not limited[at, 0]
        p_values = _by_larger_strata(promise, *pair, is_one_sided=is_one_sided)
        # A squared gap has no side, so it would count a favoured group's against the promise.
        is_favoured = is_one_sided & _is_surely_favoured(*pair)
        by_thin = np.where(is_favoured, 1, _by_thin_strata(promise, *pair))
        p_values = np.minimum(p_values, by_thin)
        if p_values.min() < BY_CHANCE / n_comparisons:  # Two tests, for half of the ordered pairs.
            metric, other = map(int, np.unravel_index(p_values.argmin(), p_values.shape))
            both = metric, [at, other]
            plainest = (np.ptp(observed[both], axis=0) * np.sqrt(cases[both].min(axis=0))).argmax()
            label = tally.layers.axis.labels[np.flatnonzero(shared)[plainest]]
            return (
                f"The strata disagree: the gap in {words(metrics[metric])} between "
                f"{tally.groups.called(names[other])} and {tally.groups.called(names[at])} "
                f"varies so much that some are surely past the limit, most likely {label!r}"
            )
    return None


def _is_surely_favoured(
    own: FloatArray, n: FloatArray, other: FloatArray, m: FloatArray
) -> BoolArray:
    """Say where a group's rate is above the other's within strata, by three standard errors."""
    weights = n * m / (n + m).clip(_TINY)
    joint = (own * n + other * m + 0.5) / (n + m + 1)
    error = np.sqrt((weights * joint * (1 - joint)).sum(axis=-1))
    return np.asarray((weights * (own - other)).sum(axis=-1) > 3 * error)


def _by_larger_strata(
    promise: Parity,
    own: FloatArray,
    n: FloatArray,
    other: FloatArray,
    m: FloatArray,
    *,
    is_one_sided: bool,
) -> FloatArray:
    """Return the p-value of all strata keeping the limit, by the χ² of how far past it they are."""
    used = np.minimum(n, m) >= _FEWEST
    high, low, most = promise.inequalities[0]
    higher = other if is_one_sided else np.maximum(own, other)
    past = (high * higher - low * np.minimum(own, other) - most).clip(0)
    # Under the pair's joint rate, since a rate of 0 or 1 would seem to have no variance.
    joint = (own * n + other * m + 0.5) / (n + m + 1)
    variance = joint * (1 - joint) * (1 / n.clip(1) + 1 / m.clip(1))
    statistic = (used * past**2 / variance).sum(axis=-1)
    return np.asarray(chdtrc(used.sum(axis=-1).clip(1), statistic))


def _by_thin_strata(
    promise: Parity, own: FloatArray, n: FloatArray, other: FloatArray, m: FloatArray
) -> FloatArray:
    """Return the same p-value from unbiased estimates of each stratum's squared gap."""
    noise = own * (1 - own) / (n - 1).clip(1) + other * (1 - other) / (m - 1).clip(1)
    allowed: FloatArray | float = promise.limit**2
    if isinstance(promise, Ratio):  # If low ≥ r · high, then gap² ≤ (1 − r)² · high · low / r.
        allowed = allowed * own * other / max(promise.at_least, 1e-9)
    excess = (np.minimum(n, m) >= 2) * ((own - other) ** 2 - noise - allowed)
    return np.asarray(ndtr(-excess.sum(axis=-1) / np.linalg.norm(excess, axis=-1).clip(1e-9)))
