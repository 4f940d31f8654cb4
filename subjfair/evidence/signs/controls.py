"""Signs that a gap among people with like controls does not speak for everyone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from subjfair.base.types import FloatArray, IntArray
from subjfair.base.wording import ENOUGH_CASES, share, words
from subjfair.evidence.comparable import PairedGap
from subjfair.evidence.signs.counts import BY_CHANCE
from subjfair.measures.covariates import Covariates
from subjfair.measures.partially_linear import ControlledGap
from subjfair.promises.promise import Parity, Ratio
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.bins import quantile_edges
from subjfair.tables.cases import Cases
from subjfair.tables.controls import control_names

# Of a group, the share that may lack peers. Most of a majority can, while all the rest have some.
_MOST_ALONE = 0.1
_MOST_ALONE_IN_MAJORITY = 0.5
_MAJORITY = 0.6  # of a pair
_GIVEN_AWAY = 0.98  # of the variance, by one control
_FINE_BANDS = 32
_COARSE_BANDS = 5


class ControlledVerdict(NamedTuple):
    """A promise, the gaps that it limits, and whether their bounds would clear it."""

    promise: Parity
    gaps: Sequence[PairedGap]
    is_within: bool


def control_signs(
    cases: Cases, verdicts: Sequence[ControlledVerdict], credibility: float
) -> list[Assumption]:
    """Look for controls that give the groups or the result away, and for gaps that cancel."""
    names = control_names(cases)
    found = [Assumption(code) for code in ("controls_fair", "controls_overlap", "controls_agree")]
    if alone := {each.promise.name: said for each in verdicts if (said := _alone(cases, each))}:
        sign = f"The groups barely overlap: {max(alone.values())[1]}."
        remedy = "Leave out any control that stands in for the group, or audit where both are."
        found.append(refuted("controls_overlap", sign, remedy, topics=alone))

    settled: dict[str, list[str]] = {}
    for promise, gaps, is_within in verdicts:
        if (control := _settled_by(gaps)) is not None:
            settled.setdefault(names[control], []).append(promise.name)
        elif is_within and (where := _past_limit(promise, gaps, names, credibility)):
            sign = (
                f"The gap varies with {where}, and is surely past the limit for some people, so "
                f"its average does not clear {words(promise.name)}."
            )
            remedy = "Audit those people apart."
            found.append(refuted("controls_agree", sign, remedy, topics=[promise.name]))
    for name, topics in settled.items():
        sign = f"By itself, {name} all but settles what is compared, and so leaves no gap to find."
        remedy = "Leave it out if it is the decision, its score, or something that follows from it."
        found.append(refuted("controls_fair", sign, remedy, topics=topics))
    return found


def _alone(cases: Cases, verdict: ControlledVerdict) -> tuple[float, str] | None:
    """Return the largest share of a group that lacks peers, in words too, if it is too large."""
    called = [cases.groups.called(name) for name in cases.groups.compared]
    found = []
    for _, higher, lower, pair, _ in verdict.gaps:
        if pair is None:
            continue
        if not pair.is_comparable:
            return 1.0, f"the controls all but tell {called[lower]} from {called[higher]}"
        weight = pair.covariates.weight
        for own, other, rows in ((higher, lower, pair.is_first), (lower, higher, ~pair.is_first)):
            alone = np.average(pair.lacks_peers[rows], weights=weight[rows])
            is_majority = np.average(rows, weights=weight) >= _MAJORITY
            if alone > (_MOST_ALONE_IN_MAJORITY if is_majority else _MOST_ALONE):
                whom = f"{share(alone)} of {called[own]}"
                found.append((alone, f"{whom} have hardly anyone like them in {called[other]}"))
    return max(found, default=None)


def _settled_by(gaps: Sequence[PairedGap]) -> int | None:
    """Return a control that foretells nearly every value by itself, if there is one."""
    for gap in (each.gap for each in gaps if each.gap and np.ptp(each.gap.values)):
        covariates = gap.pair.covariates
        weight = covariates.weight
        # By ranks, so that a few bands can follow any rising function of a control.
        place = np.unique(gap.values, return_inverse=True)[1]
        sizes = np.bincount(place, weight)
        errors = (sizes.cumsum() - sizes / 2)[place] / sizes.sum() - 0.5
        for control in range(len(covariates.is_category)):
            part = _bands(covariates, control, _FINE_BANDS)
            if not covariates.is_category[control]:
                part = 2 * part + _past_best_cut(covariates, control, errors)
            if _explained(errors, weight, part) >= _GIVEN_AWAY:
                return control
    return None


def _explained(errors: FloatArray, weight: FloatArray, part: IntArray) -> float:
    """Return the adjusted R² of the parts' means, or 0 if they leave too few people to tell."""
    sizes = np.bincount(part, weight)
    spare = weight.sum() - np.count_nonzero(sizes)
    if spare < ENOUGH_CASES:
        return 0.0
    within = errors - np.bincount(part, weight * errors)[part] / sizes[part]
    return float(1 - weight @ within**2 / spare / np.average(errors**2, weights=weight))


def _past_best_cut(covariates: Covariates, control: int, errors: FloatArray) -> IntArray:
    """Mark the rows past the one cut in a number that best parts some centred values."""
    place = np.unique(covariates.values[:, control], return_inverse=True)[1][covariates.cell]
    below = np.bincount(place, covariates.weight).cumsum()
    totals = np.bincount(place, covariates.weight * errors).cumsum()
    gains = totals**2 / (below * (below[-1] - below)).clip(1)
    return np.asarray(place > gains.argmax(), dtype=int)


def _past_limit(
    promise: Parity, gaps: Sequence[PairedGap], names: list[str], credibility: float
) -> str | None:
    """Name what parts the people so that some of them surely break a promise."""
    n_tests = len(gaps) * (len(names) + 2)
    for gap in (each.gap for each in gaps if each.gap):
        for name, part in _partitions(gap, names):
            parts = gap.by_part(part)
            allowed = np.full(len(parts.value), promise.limit)
            if isinstance(promise, Ratio):  # Its distance is the gap as a share of the higher rate.
                allowed *= (gap.middles(part) + np.abs(parts.value) / 2).clip(0)
            # Parts share alpha by their sizes, so that many thin ones cannot hide a large one.
            sizes = gap.information(part).clip(1e-9)
            alpha = (1 - credibility) / n_tests * sizes / sizes.sum()
            if (parts.value - parts.margin(alpha) > allowed).any():
                return name
            # Thin parts speak together, by unbiased estimates of their squared gaps.
            squares = parts.value**2 - parts.variance - (allowed + parts.bias) ** 2
            excess = np.nan_to_num(sizes * squares)
            p_value = ndtr(-excess.sum() / max(float(np.linalg.norm(excess)), 1e-300))
            if gap.gap >= 0 and p_value < BY_CHANCE / len(gaps):
                return name
    return None


def _partitions(gap: ControlledGap, names: list[str]) -> Iterator[tuple[str, IntArray]]:
    """Yield ways to part the rows: by each control, by matched cells, and as a learner would."""
    covariates = gap.pair.covariates
    for control, name in enumerate(names):
        yield name, _bands(covariates, control, _COARSE_BANDS)
    yield "the controls", (covariates.cell + 1) * covariates.is_matched[covariates.cell]
    edges = quantile_edges(gap.foretold_gaps, covariates.weight, _COARSE_BANDS)
    yield "the controls", np.searchsorted(edges, gap.foretold_gaps)


def _bands(covariates: Covariates, control: int, n_bands: int) -> IntArray:
    """Return each row's level of a category, or its band of a number, with blanks apart."""
    values = covariates.values[:, control]
    if covariates.is_category[control]:
        return np.asarray(values.astype(int)[covariates.cell])
    edges = quantile_edges(values, covariates.cell_weight, n_bands)
    return np.where(np.isnan(values), n_bands, np.searchsorted(edges, values))[covariates.cell]
