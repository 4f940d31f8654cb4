"""What the figures in any report take for granted."""

from collections.abc import Callable

from subjfair.report.page import Block, Facts, Page, Section
from subjfair.tables.assumptions import Assumptions

HEADING = "What this assumes"
SAMPLE = (
    "The cases are an independent sample of the people that the decisions will reach. If that "
    "population or its behaviour changes, the figures no longer apply."
)
OUTCOMES = (
    "The recorded outcome is true, and was measured alike in every group. If it is only seen for "
    "people whom earlier decisions approved, the figures describe only people like them."
)
SCOPE = (
    "Only the groups named here are compared. Equal rates do not show that each person was treated "
    "fairly, and a gap does not show its cause or settle a question of law."
)
_STATUS = {
    "stated": "Assumed",
    "refuted": "Refuted by the rows",
    "overruled": "Assumed, as asked",
    "allowed for": "False, and allowed for",
}


def listed(assumptions: Assumptions, without_hidden: Callable[[str], str]) -> list[Block]:
    """Return each assumption with its code, and what the rows show about it."""
    pairs = []
    for each in assumptions:
        text = f"That {each.statement} ({each.code}). {each.sign} {each.remedy}"
        pairs.append((_STATUS[each.status], without_hidden(" ".join(text.split()))))
    return [Facts(pairs)] if pairs else []


def with_assumptions(page: Page, assumptions: Assumptions) -> Page:
    """Open the page's section on assumptions with the result's own."""
    own = listed(assumptions, page.without_hidden)
    sections = [
        Section(HEADING, [*own, *section.blocks]) if section.heading == HEADING else section
        for section in page.sections
    ]
    return page._replace(sections=sections)
