"""What a search says in words: the claim for its winner, or what its cases could have shown."""

from collections.abc import Iterator, Mapping

import numpy as np

from subjfair.alternatives.problem import Problem
from subjfair.alternatives.testing import Trial
from subjfair.base.errors import Argument, spell
from subjfair.base.types import Label
from subjfair.base.wording import ENOUGH_CASES, count, counted, joined, level
from subjfair.promises.promise import Parity, Promise
from subjfair.rules.certificate import meaning_of_selected
from subjfair.tables.assumptions import Assumptions

_POWER = 0.84  # standard errors, which four samples in five are within
_MORE_ROWS = 1.5 ** np.arange(1, 12)
_BRACKET = (
    "That holds only under the proxy's bracket: that the groups' true rates, and their changes, "
    "lie between weighting by its probabilities and regressing on them."
)
_KNOWN_FEW = "That holds only if the people whose group is known are a random few."


def claim(problem: Problem, assumptions: Assumptions) -> str:
    """Say what holds of a candidate that has passed, and on what conditions."""
    target = problem.parities[0]
    ratio, *_ = target.claim(_groups(problem, target)).rpartition(" is ")
    claims = [f"{ratio} is higher than the present model's"]
    if problem.promised:
        claims = [each.claim(_groups(problem, each)) for each in problem.terms.promises]
    if problem.max_loss < np.inf:
        claims.append(f"the loss of utility is at most {problem.max_loss:g} a person")
    if problem.guarded:
        others = joined(f"the {each.spelled}" for each in problem.guarded)
        verb = "are each" if problem.guarded[1:] else "is"
        claims.append(f"{others} {verb} worse by no more than {problem.max_worsening:g}")
    credibility = level(problem.terms.credibility)
    sentences = [f"With {credibility} credibility, {', and '.join(claims)}, in the population."]
    if (code := problem.terms.labels.guessed_code) is not None:
        sentences.append(meaning_of_selected([code]))
    if problem.guarded:
        sentences.append("Among these cases, no class is worse off.")
    if problem.is_bracketed and np.isnan(problem.cases["proxy"]).any():
        sentences.append(
            "The change in the groups' rates is only of people who have probabilities."
        )
    for own in problem.terms.classes.values():
        sentences += own.stated().exceptions()
    return " ".join([*sentences, *conditions(problem), *assumptions.caveats])


def conditions(problem: Problem) -> Iterator[str]:
    """Say what is assumed of incomplete data, and of a posterior."""
    if problem.cases.get("proxy") is not None:
        yield _BRACKET if problem.is_bracketed else _KNOWN_FEW
    if (gamma := problem.terms.gamma) is not None:
        yield (
            "Where outcomes are missing, the odds of those who gain or lose selection are taken to "
            f"be within a factor of {gamma:g} of what the score predicts."
        )
    yield from problem.present.caveats


def why_none(trial: Trial, people: Mapping[Label, float]) -> str:
    """Say that no candidate passed, and what stood in the way, given each group's `people`."""
    problem = trial.problem
    wanted = "to keep the promises" if problem.promised else "to be fairer than the present model"
    within = f" at a loss of at most {problem.max_loss:g} a person" * (problem.max_loss < np.inf)
    credibility = level(problem.terms.credibility)
    tried = counted(len(trial.candidates), "candidate")
    sentences = [f"None of {tried} is shown, with {credibility} credibility, {wanted}{within}."]
    smallest = min(people, key=people.__getitem__)
    if people[smallest] < ENOUGH_CASES:
        few = f"The group {smallest!r} has too few held-out people to show a change. Use "
        sentences.append(spell(few, Argument("pool"), " or ", Argument("leave_out"), " for it."))
    elif (at := trial.nearest) is not None:
        sentences += _of_promises(trial) if problem.promised else []
        sentences += _could_have_shown(trial, at)
    return " ".join([*sentences, "That does not show that there is no such model."])


def detectable_gain(trial: Trial, at: int) -> float:
    """Return the gain that four samples in five would show, for a candidate like this one."""
    change = trial.measured[at].parities[trial.problem.parities[0]]
    limiting = change.clearance(0)[:, :-1].argmin()  # The last pair is of no two groups.
    error = change.error[:, :-1].flat[limiting]
    return float((trial.paired.critical(trial.alphas[1]) + _POWER) * error)


def _of_promises(trial: Trial) -> Iterator[str]:
    """Say if the limit on the loss is all that is in the way."""
    measured = trial.measured
    fairest = max(trial.eligible, key=lambda at: trial.benefit(measured[at].worst))
    if trial.problem.max_loss < np.inf and trial.keeps_promises(trial.candidates[fairest].selected):
        yield spell(
            "A candidate seems to keep them at a greater cost. To find it, raise ",
            Argument("max_loss"),
            ".",
        )


def _could_have_shown(trial: Trial, at: int) -> Iterator[str]:
    problem = trial.problem
    target = problem.parities[0]
    measured = trial.measured[at]
    held_out = count(trial.paired.n_draws)
    loss = -float(measured.utility.estimate)
    margin = -float(measured.utility.lower(trial.paired.critical(trial.alphas[0]))) - loss
    yield (
        f"The nearest, {trial.candidates[at].name!r}, changes the {target.spelled} by "
        f"{trial.change(at, target):+.3f} and the utility by {-loss:+.3g}, among {held_out} "
        "held-out people."
    )
    shown = f"a gain of about {detectable_gain(trial, at):.2g}"
    if problem.max_loss < np.inf:
        shown += f", and they bound a loss to within {margin:.2g}"
    yield f"They could have shown {shown}."
    if at in trial.affordable and trial.worsens(at):
        yield "It leaves another class worse off among these cases."
    elif not problem.promised:
        times = next((each for each in _MORE_ROWS if trial.would_pass(at, each)), None)
        if times is not None:
            rows = float(f"{times * problem.cases.sampled.sum():.2g}")
            yield f"If those estimates are right, about {count(rows)} rows would show it."


def _groups(problem: Problem, promise: Promise) -> str:
    if not isinstance(promise, Parity):
        return ""
    return problem.terms.classes[promise.scope].stated().named(problem.terms.groups.columns)
