"""Signs that incomplete rows are not what is assumed of them."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import chdtrc

from subjfair.base.errors import Argument
from subjfair.base.types import FloatArray
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.incomplete import Incomplete
from subjfair.evidence.layers import ScoreBands
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.signs.counts import BY_CHANCE
from subjfair.evidence.tally import Tally
from subjfair.promises.promise import Parity
from subjfair.tables.assumptions import Assumption, refuted

_BANDS = 10
_EXTREME = 20  # interquartile ranges from the median
_MANY_MISSING = 0.05
_UNUSUAL_STEP = 5  # times the usual step from one band of scores to the next
_ASSUME_LESS = (
    "Assume less, with ",
    Argument("missing_outcomes", "{}='unknown'", "{} unknown"),
    ".",
)


def incomplete_signs(evidence: Evidence) -> Iterator[Assumption]:
    """Yield what the promises that missing data bear on assume of the groups and outcomes."""
    tally = evidence.tally
    ranged = evidence.incomplete
    table = tally.as_given / tally.design_effect.max()
    if tally.proxy:
        yield _groups_at_random(table, [promise.name for promise in ranged])
    on_outcomes = [p for p in ranged if p.rates(tally.labels).uses_outcomes]
    if not (on_outcomes and tally.without_outcome.any()):
        return
    if evidence.missing_outcomes == "at_random":
        yield _outcomes_at_random(tally, table, [promise.name for promise in on_outcomes])
    elif isinstance(evidence.missing_outcomes, Extrapolated):
        yield _scores_foretell(tally, ranged)


def _groups_at_random(table: FloatArray, names: list[str]) -> Assumption:
    known = table[:, :, :-1].sum(axis=2)  # [action, outcome, bin]
    unknown = table[:, :, -1]
    if not known.any():
        return Assumption("proxy_calibrated")
    if _uneven(known.sum(axis=1), unknown.sum(axis=1)):
        differ = "probabilities"
    elif _uneven(known[:, :-1].sum(axis=2), unknown[:, :-1].sum(axis=2)):
        differ = "outcomes"
    else:
        return Assumption("groups_missing_at_random")
    return refuted(
        "groups_missing_at_random",
        f"The rows whose group is known differ from the others in their {differ}, so they are not "
        "a random few, and there is no verdict.",
        "If people chose whether to say, give the probabilities alone.",
        topics=names,
    )


def _outcomes_at_random(tally: Tally, table: FloatArray, names: list[str]) -> Assumption:
    code = "outcomes_missing_at_random"
    known = table[:, :-1].sum(axis=1)  # [action, group, layer]
    missing = table[:, -1]
    if tally.proxy and _uneven(known[:, :-1].sum(axis=2), missing[:, :-1].sum(axis=2)):
        sign = "Outcomes are missing more often in some groups, so not at random"
    elif isinstance(tally.layers, ScoreBands) and _follows_score(known, missing):
        sign = "Whether an outcome is missing depends on the score, so not on chance"
    elif tally.picked_by is not None:
        sign = f"Column {tally.picked_by!r} predicts both who has an outcome and what it is"
    else:
        return Assumption(code)
    return refuted(code, f"{sign}, and there is no verdict.", *_ASSUME_LESS, topics=names)


def _follows_score(known: FloatArray, missing: FloatArray) -> bool:
    """Say whether the share that is known varies along bands of a score, or rises with it."""
    n_bands = known.shape[-1]
    ranks = np.arange(n_bands)
    tenths = np.eye(_BANDS)[ranks * _BANDS // n_bands]
    if _uneven(known @ tenths, missing @ tenths):
        return True
    # Cochran and Armitage's test of a trend, for each decision. It sees even a few near misses.
    cases = known + missing
    sizes = cases.sum(axis=-1).clip(1e-300)
    centred = ranks - ((cases @ ranks) / sizes)[..., None]
    share = known.sum(axis=-1) / sizes
    trend = (known * centred).sum(axis=(1, 2))
    variance = (share * (1 - share) * (cases * centred**2).sum(axis=-1)).sum(axis=1)
    p_values = chdtrc(1, trend**2 / variance.clip(1e-9))
    return bool(p_values.min() < BY_CHANCE / len(p_values))


def foretell_nothing(bands: ScoreBands, with_outcome: FloatArray, without: FloatArray) -> bool:
    """Look for scores that are codes, or so far from the known ones that a slope says nothing."""
    scores = bands.medians
    known = scores[with_outcome > 0]
    missing = without / without.sum()
    beyond = np.maximum(known.min() - scores, scores - known.max())
    far = np.abs(scores).max() > _EXTREME or missing[beyond > 3 * np.ptp(known)].any()
    # A code lies across an empty stretch from the true scores.
    steps = np.diff(scores)
    empty = steps > max(np.ptp(known), _UNUSUAL_STEP * np.median(steps))
    stretch = np.r_[0, empty.cumsum()]
    coded = missing[~np.isin(stretch, stretch[beyond <= 0])].sum() >= _MANY_MISSING
    return bool(far or coded)


def _scores_foretell(tally: Tally, ranged: Mapping[Parity, Incomplete]) -> Assumption:
    assert isinstance(tally.layers, ScoreBands)
    cases = tally.layered.sum(axis=(0, 2))  # [outcome, band]
    names = [p.name for p, method in ranged.items() if not method.decides_unaided(p)]
    if not (names and foretell_nothing(tally.layers, cases[:-1].sum(axis=0), cases[-1])):
        return Assumption("scores_foretell")
    return refuted(
        "scores_foretell",
        "Some scores are so far from the rest that they predict nothing, so there is no verdict.",
        "If they are codes, such as 0 or 9999 for no score, extrapolate from another column.",
        topics=names,
    )


def _uneven(known: FloatArray, unknown: FloatArray) -> bool:
    """Say whether the share that is known varies along the last axis, by Pearson's χ²."""
    cases = known + unknown
    share = known.sum(axis=-1, keepdims=True) / cases.sum(axis=-1, keepdims=True).clip(1e-300)
    full = cases * share * (1 - share) >= 5
    spread = (known - cases * share)[full] ** 2 / (cases * share * (1 - share))[full]
    return bool(full.any() and chdtrc(full.sum(), spread.sum()) < BY_CHANCE)
