"""The report of a monitor."""

from dataclasses import replace
from functools import partial

from subjfair.auditing.monitoring.monitor import Monitor
from subjfair.base.wording import TextTable
from subjfair.plots.monitor import draw_history
from subjfair.report import assumptions, small_groups
from subjfair.report.hiding import without_gaps
from subjfair.report.page import MOST_PLOTS, Bullets, Page, Section, picture, repeat_section

_SHOWN_BATCHES = 120
_MEANING = [
    "An alarm says that some batch broke the promise by more than chance explains. It stands for "
    "good: after a repair, start a new monitor.",
    "A promise that is kept is kept by the batches of its period, taken together: both pooled, "
    "and on average batch by batch. That says nothing of earlier or later batches, and a change "
    "takes some batches to show.",
    "No alarm is not a clean bill. The data may be too few to tell.",
]


def monitor_page(monitor: Monitor, hide_under: int) -> Page:
    """Lay a monitor out, with the verdicts first."""
    found, settings = monitor.findings, monitor.batches.settings
    hidden = small_groups.in_monitor(monitor.batches, hide_under)
    own_hidden, period_hidden = small_groups.in_history(found, hide_under)
    history = monitor.history
    history["observed"] = history["observed"].mask(own_hidden)
    history["bound"] = history["bound"].mask(period_hidden)
    pictures = [
        picture(partial(draw_history, history, p, reading), f"The {p.spelled}, batch by batch.")
        for p, reading in found.latest[:MOST_PLOTS]
    ]
    verdicts = _without_gaps(found.verdicts_table(), period_hidden)
    batches = _without_gaps(found.history_table(_SHOWN_BATCHES), own_hidden)
    points = [
        "People are independent, and nobody is in two batches. The rates may drift.",
        "The promises were chosen before the batches were seen, and no batch was held back.",
        *[assumptions.OUTCOMES] * settings.needs_outcomes,
        assumptions.SCOPE,
    ]
    facts = [
        (name, str(value)) for name, value in vars(settings).items() if value not in (None, [], {})
    ]
    repeat = repeat_section(facts, mcmc=False)
    kept = "The monitor's file holds every batch's counts and verdicts. Nothing is drawn at random."
    sections = [
        Section("The verdicts", [verdicts, Bullets(_MEANING)]),
        Section("Batch by batch", [*pictures, batches]),
        Section("What this assumes", [Bullets(points)]),
        repeat._replace(blocks=[kept, *repeat.blocks[1:]]),
    ]
    page = Page("Fairness monitor", found.headline(), found.context(), (), sections)
    return replace(hidden, gaps=any(own_hidden)).explained(page, hide_under)


def _without_gaps(table: TextTable, hidden: list[bool]) -> TextTable:
    """Hide some rows of a table that ends where the history does."""
    rows = [
        without_gaps(table.header, row) if hide else row
        for row, hide in zip(table.rows, hidden[-len(table.rows) :], strict=True)
    ]
    return table._replace(rows=rows)
