"""What a monitor's counts show against the assumptions of a verdict.

A period is searched as an audit's table is. Spoilt batches can hide in a long period, so each
batch and each end of the period is searched too. Some of many honest parts would show a sign by
chance, so a part counts only if it is also surely unlike the other batches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, groupby

import numpy as np
from scipy.special import chdtri

from subjfair.auditing.monitor.batches import Batches
from subjfair.auditing.monitor.bets import allowance
from subjfair.auditing.monitor.classes import ClassBatches
from subjfair.auditing.monitor.proxy.stand_ins import proxy_sign
from subjfair.auditing.monitor.settings import needs_outcomes
from subjfair.base.types import BoolArray, FloatArray
from subjfair.evidence.signs.counts import BY_CHANCE, decision_signs, unknown_group_signs
from subjfair.promises.harms import ratios_of_selection, refuse_harm, sign_of_harm
from subjfair.promises.promise import Parity
from subjfair.tables.assumptions import Assumption, Assumptions
from subjfair.tables.column import positions_in

_TINY = 1e-300


def refuse_if_harmful(batches: Batches) -> None:
    """Refuse to watch a ratio of harms.

    The outcomes are judged only when they first come, so chance never stops a long run.
    """
    if not ratios_of_selection(batches.settings.promises):
        return
    labels = batches.labels
    (decisions,) = batches.columns.get("decisions", [None])
    if batches.has_outcomes.sum() == 1:
        counted = batches.draws.sum(axis=(0, 3))  # with the missing outcome first
        draws = np.zeros((len(labels.actions), len(labels.outcomes) + 1))
        actions = positions_in(labels.actions, batches.decisions)
        known = positions_in(labels.outcomes, batches.outcomes)
        draws[np.ix_(actions, np.r_[-1, known])] = counted
        (outcomes,) = batches.columns.get("y_true", [None])
        sign = sign_of_harm(labels, decisions, outcomes, draws)
    else:
        sign = sign_of_harm(replace(labels, positive=None), decisions)
    refuse_harm(sign, " A monitor takes it when it starts.")


def spoilt_batches(batches: ClassBatches, promise: Parity) -> list[Assumptions]:
    """Return what each batch assumes of its rows, with any sign that it shows by itself."""
    found = [batch.assumptions for batch in batches.each]
    for at in np.flatnonzero(_are_unlike_the_rest(batches)):
        alone = np.arange(len(batches)) == at
        signs = _refuted_in(batches, alone, promise, batches.settings.alpha)
        found[at] = _overruling(batches, alone).plus([*found[at], *signs])
    return found


def sound_batches(by_batch: Sequence[Assumptions], promise: Parity) -> BoolArray:
    """Say which batches may raise the alarm, given `spoilt_batches`."""
    sound = []
    for assumptions, run in groupby(by_batch):  # Most batches assume alike.
        sound += [assumptions.withhold("exceeds", promise.topics) == "exceeds"] * len([*run])
    return np.array(sound)


def period_assumptions(
    batches: ClassBatches,
    period: BoolArray,
    promise: Parity,
    alpha: float,
    by_batch: Sequence[Assumptions],
) -> Assumptions:
    """Return what a verdict on some batches assumes, given its `alpha` and `spoilt_batches`."""
    numbers = np.flatnonzero(period)
    runs = (each for each, _ in groupby(compress(by_batch, period)))
    found = _overruling(batches, period).plus(chain(*runs))
    found = found.plus(_signs_in(batches, period, promise, alpha))
    lengths = 2 ** np.arange(1, (len(numbers) - 1).bit_length())
    latest = period & (np.arange(len(batches)) >= numbers[-lengths, None])
    ends = np.vstack([latest, period & ~latest])
    for end in ends[_are_unlike_the_rest(batches, ends)]:
        signs = _refuted_in(batches, end, promise, alpha)
        found = found.plus(sign for sign in signs if sign.code not in found.refuted)
    if batches.settings.by_proxy:
        # The known groups of every batch count, and a proxy can also go wrong of late.
        found = found.plus([proxy_sign(batches, np.ones_like(period), promise)])
        if not period.all() and "proxy_bracket" not in found.refuted:
            found = found.plus([proxy_sign(batches, period, promise)])
    return found


def _overruling(batches: ClassBatches, period: BoolArray) -> Assumptions:
    """Return what the user overruled for a period: with its last batch, or with the latest."""
    own = batches.each[np.flatnonzero(period)[-1]].assumptions
    return Assumptions.given([*own.overruled, *batches.each[-1].assumptions.overruled])


def _refuted_in(
    batches: ClassBatches, part: BoolArray, promise: Parity, alpha: float
) -> Iterator[Assumption]:
    first, last = np.flatnonzero(part)[[0, -1]] + 1
    where = f"batch {first}" if first == last else f"batches {first} to {last}"
    for each in _signs_in(batches, part, promise, alpha):
        if each.status == "refuted":
            yield replace(each, sign=f"In {where}, {each.sign[0].lower()}{each.sign[1:]}")


def _signs_in(
    batches: ClassBatches, part: BoolArray, promise: Parity, alpha: float
) -> list[Assumption]:
    """Search some batches, taken together."""
    table = batches.table[:, :, part].sum(axis=2)
    sizes = batches.sizes[part]
    own = (sizes * batches.effects[part]).sum(axis=0) / sizes.sum(axis=0).clip(_TINY)
    returns = (sizes * batches.listed_returns[part]).sum(axis=0) / sizes.sum(axis=0).clip(_TINY)
    # A group with no cases here must not set the scale for the others.
    design_effect = np.where(own > 0, own, own.max()) * np.minimum(1 + 2 * returns, part.sum())
    labels = batches.labels
    if not batches.has_outcomes[part].any():
        labels = replace(labels, outcomes=(), positive=None)
        table = table[:, -1:]
    found = decision_signs(table, labels, design_effect)
    if labels.outcomes or not needs_outcomes(promise):
        found += unknown_group_signs(
            table,
            labels,
            design_effect,
            n_compared=batches.listed.n_compared,
            unknown=batches.listed.is_unknown,
            promises=[promise],
            credibility=1 - alpha,
        )
    return found


def _are_unlike_the_rest(batches: ClassBatches, parts: BoolArray | None = None) -> BoolArray:
    """Say whether each part surely differs from the other batches, by Pearson's χ².

    It compares each group's decisions and outcomes, and the decisions of unknown and known groups.
    By default each batch is a part.
    """
    draws = batches.table / batches.effects
    unknown = batches.listed.is_unknown
    by_outcome = draws[:, :-1].swapaxes(2, 3)
    by_knowledge = np.stack([draws[..., whom].sum(axis=(1, 3)) for whom in (unknown, ~unknown)])
    n_parts = len(batches if parts is None else parts)
    alpha = BY_CHANCE * allowance(len(batches)) / max(2 * n_parts, 1)
    unlike = np.zeros(n_parts, dtype=bool)
    for table in (by_outcome, by_knowledge):
        cells = table.reshape(-1, len(batches)).T
        own = cells if parts is None else parts @ cells
        unlike |= _fails_chi_squared(own, cells.sum(axis=0), alpha)
    return unlike


def _fails_chi_squared(own: FloatArray, total: FloatArray, alpha: float) -> BoolArray:
    """Test each row of ``own[part, cell]`` against the rest of the `total`."""
    share = own.sum(axis=1, keepdims=True) / max(total.sum(), _TINY)
    variance = total * share * (1 - share)
    # One more than the variance keeps a rare cell from looking sure.
    statistic = ((own - total * share) ** 2 / (variance + 1)).sum(axis=1)
    return np.asarray(statistic > chdtri(max(np.count_nonzero(total) - 1, 1), alpha))
