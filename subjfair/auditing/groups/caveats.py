"""Signs in an audit's counts that its verdicts may not mean what they seem to."""

from collections.abc import Iterator, Sequence

import numpy as np

from subjfair.auditing.contrasts import many_unknown
from subjfair.auditing.groups.layers import ScoreBands
from subjfair.auditing.groups.tally import Tally
from subjfair.base.errors import Argument
from subjfair.base.wording import ENOUGH_CASES
from subjfair.measures.choice import FEW_PEOPLE
from subjfair.promises.promise import Promise
from subjfair.tables.checks import Advice

_LONGEST_SCALE = 5  # More numbers than this, as decisions, are more likely a score.
_AUDIT_SCORES: Advice = (
    "If they are scores, audit the scores at the cut-off that will be used, with ",
    Argument("cutoff"),
    ", or at every cut-off with audit_scores (subjfair audit-scores).",
)
_CERTAIN = 0.98  # the mean probability of a row's likeliest group
_EXTREME = 20  # interquartile ranges from the median


def find_caveats(
    tally: Tally, promises: Sequence[Promise], verdicts: Sequence[str]
) -> Iterator[tuple[str, Advice | str]]:
    """Yield each caveat for the headline, with the advice of a warning if it calls for one."""
    labels, by_action = tally.labels, tally.everyone.sum(axis=2)
    cleared = [p for p, verdict in zip(promises, verdicts, strict=True) if verdict == "within"]
    if tally.probabilities:
        # Decisions that plainly fail give nobody false assurance.
        advice = _AUDIT_SCORES if cleared or "exceeds" not in verdicts else ""
        yield "The decisions were read as the odds of a lottery, not as scores to be cut.", advice
    if len(labels.actions) > _LONGEST_SCALE and not any(isinstance(a, str) for a in labels.actions):
        yield (
            f"Each of the {len(labels.actions)} numbers was read as a decision of its own.",
            _AUDIT_SCORES,
        )
    if tally.has_one_decision:
        yield (
            "Every decision is the same, so these rows cannot clear the decisions.",
            "If people with another decision were left out, audit everyone, without outcomes if "
            "theirs are not known.",
        )
    if not cleared:
        return
    if labels.selected is not None and labels.outcomes:
        refused = np.delete(by_action, labels.selected, axis=0).sum(axis=0)
        if refused.sum() <= FEW_PEOPLE * by_action.sum():
            yield (
                "Almost nobody here was refused.",
                "If those with no known outcome were left out, audit everyone, without outcomes.",
            )
        seen = np.delete(tally.table, labels.selected, axis=0).sum(axis=(0, 2))
        uses_outcomes = any(promise.rates(labels).uses_outcomes for promise in cleared)
        if uses_outcomes and seen.sum() >= ENOUGH_CASES and np.count_nonzero(seen) == 1:
            yield (
                "Everyone who was not selected has the same outcome.",
                "If unknown outcomes were filled in, or a model is judged on the rows that it "
                "was trained on, the verdicts that use outcomes mean nothing.",
            )
    if _rests_on_guesses(tally):
        yield (
            "The probabilities are all but 0 or 1, so each guess of a group was taken to be right.",
            "Wrong guesses shrink gaps. Give the chances behind the guesses, or the true groups "
            "of a random few.",
        )
    for caveat in many_unknown(tally.groups, tally.groups.sizes):
        yield caveat, ""


def _rests_on_guesses(tally: Tally) -> bool:
    if not tally.proxy or tally.everyone[..., :-1].any():
        return False
    sure, sizes = tally.proxy.means.max(axis=1), tally.layered.sum(axis=(0, 1, 2))
    there = ~np.isnan(sure)
    return bool(np.average(sure[there], weights=sizes[there]) >= _CERTAIN)


def extreme_scores(tally: Tally) -> Iterator[tuple[str, str]]:
    """Yield a caveat if an extrapolation may rest on codes, or reaches far past what is known."""
    assert isinstance(tally.layers, ScoreBands)
    scores, cases = tally.layers.medians, tally.layered.sum(axis=(0, 2))
    known, missing = scores[cases[:-1].any(axis=0)], scores[cases[-1] > 0]
    beyond = np.maximum(known.min() - missing, missing - known.max())
    if np.abs(scores).max() > _EXTREME or (beyond > 3 * np.ptp(known)).any():
        yield (
            "Some scores are so far from the rest that what they foretell may mean little.",
            "If they are codes, such as 0 or 9999 for no score, extrapolate from another column.",
        )
