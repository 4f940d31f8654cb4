"""One HTML file to hand to a reviewer who does not code."""

from collections.abc import Mapping, Sequence
from typing import Any

from subjfair.base.atomic import atomic_path
from subjfair.base.checks import check_count, check_kind, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import HIDE_UNDER
from subjfair.base.types import FilePath, Seed
from subjfair.beliefs.belief import Belief
from subjfair.presenting.closing import for_report
from subjfair.presenting.html import as_report
from subjfair.presenting.result import Result
from subjfair.rules.evaluating.evaluation import rule_of
from subjfair.rules.evaluating.result import Evaluation
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.reviewing.comparison import compare_with_unconstrained
from subjfair.rules.reviewing.review import RuleReview


def write_report(
    result: Any,
    path: FilePath,
    *,
    belief: Belief | None = None,
    evaluation: Evaluation | None = None,
    positive: Any = None,
    credibility: float | None = None,
    title: str | None = None,
    source: FilePath | None = None,
    notes: Sequence[str] = (),
    hide_under: int = HIDE_UNDER,
    rng: Seed = None,
) -> None:
    """Write a result, or several, as one HTML file, which works offline and prints well.

    It gives the verdict in a sentence, the figures by group, the assumptions, and what repeating it
    takes. For a rule it shows the rule itself, its promises and cost, and who gains and loses.

    Parameters
    ----------
    result : any result, a fitted FairClassifier, or a list of them
        What to report on: an audit, a comparison, a monitor, a rule, a replay and so on. A list
        becomes one document with contents.
    path : str or path
        The file, which is written whole or not at all.
    belief : Belief, optional
        For rules: what is known of the population. It adds intervals beside the Bayes rule's, and
        the trade-off.
    evaluation : Evaluation, optional
        For one rule: what `evaluate` found of it on further cases, as a section of its own.
    positive, credibility, rng : optional
        With a belief: as in `evaluate`. By default the credibility is that of the rule's promise,
        or 0.95. An audit carries its own.
    title : str, optional
        The heading of the page.
    source : str or path, optional
        The file or table that was read, which the page names beside the columns.
    notes : list of str
        Remarks for the reader, shown as plain text under the verdict.
    hide_under : int
        A group of fewer people shows its size and no rates, and so does any row from which they
        could be found by subtraction. 0 shows everything.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import subjfair as sf
    >>> result = sf.audit(None, [1, 0, 1, 1], sensitive_features=["f", "f", "m", "m"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "audit.html")
    ...     sf.write_report(result, path)
    ...     "It is undecided" in path.read_text(encoding="utf-8")
    True
    """
    hide_under = check_count("hide_under", hide_under, least=0)
    results = [*map(_as_result, result if isinstance(result, list | tuple) else [result])]
    if not results:
        raise refusal("result", "is an empty list.")
    judging = {"positive": positive, "credibility": credibility, "rng": rng}
    _check_options(results, belief, evaluation, judging)

    with atomic_path(path, "report") as unfinished:
        findings = []
        for each in results:
            if isinstance(each, DecisionRule):
                comparison = None
                if belief is not None:
                    comparison = compare_with_unconstrained(each, belief, **judging)
                each = RuleReview(each, comparison, evaluation)
            findings.append(for_report(each.findings(hide_under), source, hide_under))
        title = title or (findings[0].title if len(findings) == 1 else "Fairness review")
        page = as_report(findings, title, [notes] if isinstance(notes, str) else notes)
        unfinished.write_text(page, encoding="utf-8")


def _as_result(given: Any) -> Result:
    return given if isinstance(given, Result) else rule_of(given, "result", "a result of subjfair")


def _check_options(
    results: Sequence[Result], belief: Any, evaluation: Any, judging: Mapping[str, Any]
) -> None:
    """Refuse an option that no result would use."""
    n_rules = sum(isinstance(each, DecisionRule) for each in results)
    options = {"belief": belief, "evaluation": evaluation, **judging}
    given = [name for name, value in options.items() if value is not None]
    if given and not n_rules:
        raise InputError(Argument(given[0]), " is for a rule's report. An audit carries its own.")
    if belief is not None:
        check_kind("belief", belief, Belief, "a fitted belief")
    elif unused := [name for name in given if name in judging]:
        raise InputError(Argument(unused[0]), " is for judging a rule by a belief=.")
    if evaluation is not None:
        check_kind("evaluation", evaluation, Evaluation, "a result of evaluate")
        if n_rules > 1:
            raise refusal("evaluation", "is of one rule. Put each in the list, after its rule.")
