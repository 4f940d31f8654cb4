"""Signs that scores, or the outcomes beside them, are not all that they seem."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from subjfair.auditing.numeric.signs import PROBED, unknown_group_signs
from subjfair.auditing.scores.band import decided
from subjfair.auditing.scores.ranked import RankedScores
from subjfair.auditing.scores.verdicts import NEARLY_ALL
from subjfair.base.errors import Argument
from subjfair.base.types import FloatArray
from subjfair.base.wording import share
from subjfair.evidence.signs.counts import Split
from subjfair.evidence.signs.filled_in import filled_in_signs
from subjfair.measures.sorted_sample import SortedSample
from subjfair.promises.harms import ratios_of_selection, sign_of_harm
from subjfair.promises.promise import Gap, Parity
from subjfair.tables.assumptions import Assumption, Assumptions, refuted

# These gaps are the same whichever end is selected, and whichever outcome is positive.
_SYMMETRIC = {"demographic_parity", "equalized_odds", "calibration"}
_LOOK_FAIR = "and any scores look fair once the refused are dropped, so there is no verdict"
_KEEP_EVERYONE = "Give the scores of everyone who applied."
_THIN_TAIL = 0.05  # the most of the rows that are taken for a remnant of the refused
_FEWEST_IN_TAIL = 8
_DENSER = 20  # times, from a remnant to the scores just above it


def score_signs(
    ranked: RankedScores, promises: Sequence[Parity], credibility: float, *, is_guessed: bool
) -> list[Assumption]:
    """Return what an audit of these scores assumes, with any sign against that.

    Which end is selected `is_guessed` if it is the high one, as it is by default.
    """
    cases = ranked.cases
    found = [_refused_included(ranked)]
    if ranked.labels.positive is not None:
        flag = cases.outcome == ranked.labels.positive
        found += filled_in_signs(cases["turned"], flag, cases.draws(), cases.group, ranked.order)
        found.append(_scores_oriented(ranked, promises, credibility))
    if is_guessed and "scores_oriented" not in Assumptions(tuple(found)).refuted:
        found += _named_as_harm(ranked, promises)
    return found + unknown_group_signs(cases, _probed_rates(ranked), ranked.effects)


def hardly_any_refused() -> Assumption:
    """Return the sign in a cut-off that someone asks about, if it selects nearly all the rows."""
    sign = f"A cut-off that was asked about refuses hardly anyone, {_LOOK_FAIR} there."
    return refuted("refused_included", sign, _KEEP_EVERYONE, topics=[NEARLY_ALL])


def _refused_included(ranked: RankedScores) -> Assumption:
    compared = ranked.by_group[: ranked.cases.groups.n_compared]
    design_effect = np.average(ranked.effects, weights=[each.n for each in ranked.by_group])
    if not np.ptp([each.values[[0, -1]] for each in compared]):
        sign = "Every score is the same"
    elif remnant := _remnant(ranked.everyone, float(design_effect)):
        sign = f"The worst {share(remnant)} of the scores are abruptly far sparser than the rest"
    else:
        return Assumption("refused_included")
    return refuted("refused_included", f"{sign}, {_LOOK_FAIR}.", _KEEP_EVERYONE)


def _remnant(scores: SortedSample, design_effect: float) -> float:
    """Return the share of the cases in a thin tail that ends abruptly, or 0 if there is none."""
    values = scores.values[scores.steps[:-1]]
    shares = scores.running[scores.steps] / scores.n
    middles = (shares[:-1] + shares[1:]) / 2
    fewest = _FEWEST_IN_TAIL * design_effect / scores.n
    # One lowest score that many share, such as a code for no score, is no tail.
    tails = shares[(shares >= max(fewest, 2 * shares[1])) & (shares <= _THIN_TAIL)]
    edges = np.interp(tails, middles, values)

    def spacing(step: FloatArray | float) -> FloatArray:
        """Return how far the scores move for each share of the cases, from each edge."""
        return np.asarray((np.interp(tails + step, middles, values) - edges) / step)

    # A long tail thins gradually, and one common score is dense only near by.
    above = np.maximum(spacing(tails / 2), spacing(2 * _THIN_TAIL))
    abrupt = spacing(-tails / 2) > _DENSER * above
    return float(tails[abrupt].min()) if abrupt.any() else 0.0


def _scores_oriented(
    ranked: RankedScores, promises: Sequence[Parity], credibility: float
) -> Assumption:
    n_compared = ranked.cases.groups.n_compared
    limits = ranked.auc().limits((1 - credibility) / n_compared)
    least, most = (limit[:n_compared] for limit in limits)
    one_way = [promise.name for promise in promises if promise.figure_name not in _SYMMETRIC]
    if (least > 0.5).any() or not (most < 0.5).any() or not one_way:
        return Assumption("scores_oriented")
    return refuted(
        "scores_oriented",
        "The scores that are selected have the positive outcome less often than the others, so "
        "whatever depends on who is selected has no verdict.",
        "Check ",
        Argument("lower_is_better"),
        " and ",
        Argument("positive"),
        ".",
        topics=one_way,
    )


def _named_as_harm(ranked: RankedScores, promises: Sequence[Parity]) -> list[Assumption]:
    (scores,) = ranked.cases.columns.get("scores", [None])
    (outcomes,) = ranked.cases.columns.get("y_true", [None])
    ratios = ratios_of_selection(promises)
    if not ratios or not sign_of_harm(replace(ranked.labels, is_guessed=True), scores, outcomes):
        return []
    sign = refuted(
        "scores_oriented",
        "High scores count as selected, but the columns' names suggest that they foretell a harm, "
        "so no ratio has a verdict.",
        "Give ",
        Argument("lower_is_better", "{}=True"),
        ", and name any good outcome with ",
        Argument("positive"),
        ".",
        topics=ratios,
    )
    return [sign]


def _probed_rates(ranked: RankedScores) -> Iterator[Split]:
    """Yield each group's rates at a few cut-offs."""
    table = decided(ranked.cells, ranked.everyone.from_bottom(PROBED))
    of_outcomes = ["equalized_odds", "calibration"] if ranked.labels.outcomes else []
    for criterion in ("demographic_parity", *of_outcomes):
        yield Split(*Gap(criterion).rates(ranked.labels).split(table))
