"""One HTML file to hand to a reviewer who does not code."""

from collections.abc import Callable, Sequence
from typing import Any

from subjfair.auditing.amounts.audit import AmountAudit
from subjfair.auditing.audited import Audited
from subjfair.auditing.comparing.result import ModelComparison
from subjfair.auditing.groups.result import Audit
from subjfair.auditing.monitoring.monitor import Monitor
from subjfair.auditing.rankings.result import ScoreAudit
from subjfair.base.checks import check_count, check_kind, whole_seed
from subjfair.base.errors import InputError
from subjfair.base.limits import HIDE_UNDER
from subjfair.base.storage import atomic_path
from subjfair.base.types import FilePath, Seed
from subjfair.beliefs.belief import Belief
from subjfair.report.assumptions import with_assumptions
from subjfair.report.audit_page import audit_page
from subjfair.report.comparison_page import comparison_page
from subjfair.report.monitor_page import monitor_page
from subjfair.report.numeric_pages import amounts_page, scores_page
from subjfair.report.page import Page, render, with_source
from subjfair.report.rule_page import judged_rule_page, rule_page, with_later_cases
from subjfair.rules.evaluating.evaluation import Evaluation, rule_of
from subjfair.tables.assumptions import Assumptions

_AUDIT_PAGES: dict[type, Callable[[Any, int], Page]] = {
    AmountAudit: amounts_page,
    Audit: audit_page,
    ScoreAudit: scores_page,
    ModelComparison: comparison_page,
    Monitor: monitor_page,
}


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
    """Write an audit or a rule as one HTML file, which works offline and prints well.

    It gives the verdict in a sentence, the figures by group, the assumptions, and what repeating it
    takes. For a rule it shows the rule itself, its promises and cost, and who gains and loses.

    Parameters
    ----------
    result : an audit, a ModelComparison, a Monitor, a rule, or a fitted FairClassifier
        What to report on. The audit is of decisions, scores or amounts.
    path : str or path
        The file, which is written whole or not at all.
    belief : Belief, optional
        For a rule: what is known of the population. It adds intervals beside the Bayes rule's, and
        the trade-off. A rule that has no certificate needs one.
    evaluation : Evaluation, optional
        For a rule: what `evaluate` found of it on further cases, which gets a section of its own.
    positive, credibility, rng : optional
        With a belief: as in `evaluate`. By default the credibility is that of the rule's promise,
        or 0.95. An audit carries its own.
    title : str, optional
        The heading of the page.
    source : str or path, optional
        For an audit: the file or table that it read, which the page names beside the columns.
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
    if not isinstance(result, Audited | Monitor):
        result = rule_of(result, "result", "an audit or a Rule")
    hide_under = check_count("hide_under", hide_under, least=0)
    options = {"belief": belief, "positive": positive, "credibility": credibility, "rng": rng}
    given = [name for name, value in options.items() if value is not None]
    if source is not None and not isinstance(result, Audited | Monitor):
        raise InputError("source= is for an audit's report. Name a rule's cases in its title=.")
    with atomic_path(path, "report") as unfinished:
        if isinstance(result, Audited | Monitor):
            if given := given + ["evaluation"] * (evaluation is not None):
                raise InputError(f"{given[0]}= is for a rule's report. An audit carries its own.")
            page = _AUDIT_PAGES[type(result)](result, hide_under)
            page = with_source(page, source, result.columns)
        elif belief is not None:
            check_kind("belief", belief, Belief, "a fitted belief")
            page = judged_rule_page(
                result, belief, positive, credibility, whole_seed(rng), hide_under
            )
        else:
            page = rule_page(result, hide_under)
            if given:
                raise InputError(f"{given[0]}= is for judging a rule by a belief=.")
        if evaluation is not None:
            check_kind("evaluation", evaluation, Evaluation, "a result of evaluate")
            page = with_later_cases(page, result, evaluation, hide_under)
        page = with_assumptions(page, _assumptions_of(result))
        text = render(page, title, [notes] if isinstance(notes, str) else notes)
        unfinished.write_text(text, encoding="utf-8")


def _assumptions_of(result: Any) -> Assumptions:
    if isinstance(result, Monitor):
        return result.findings.assumptions
    if isinstance(result, Audited):
        return result.assumptions
    return result.certificate.rests_on if result.certificate else Assumptions()
