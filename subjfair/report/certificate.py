"""A certified rule's promise, in its report."""

from collections.abc import Callable

from subjfair.base import wording
from subjfair.promises.criteria import CRITERIA
from subjfair.report.page import Section
from subjfair.rules.certificate import Certificate
from subjfair.rules.evaluating.comparison import Comparison
from subjfair.rules.evaluating.evaluation import denial
from subjfair.rules.evaluating.findings import certified_gaps


def certificate_section(promise: Certificate, name: str, write: Callable[[float], str]) -> Section:
    """Explain the promise and its cost, given the utility's name and how to write it."""
    meaning = (
        f"The promise is about {wording.words(promise.criterion)}, which asks that "
        f"{CRITERIA[promise.criterion].meaning}, to within "
        f"{100 * promise.tolerance:g} percentage points. The rule's expected {name.lower()} is "
        f"{write(promise.utility)}, against {write(promise.unconstrained_utility)} with no promise "
        f"and {write(promise.constant_utility)} for giving everyone the same decision."
    )
    return Section("The certificate", [meaning, *certified_gaps(promise)])


def doubts_about(promise: Certificate, comparison: Comparison) -> list[str]:
    """Say if the rule is nearly constant, or if this belief denies its promise."""
    denied = denial(comparison.rules["fair"], comparison.evaluations["fair"].summary)
    return list(filter(None, [promise.why_constant(), denied]))
