"""The report of a monitor."""

from functools import partial

from subjfair.auditing.monitoring.monitor import Monitor
from subjfair.plots.monitor import plot_monitor
from subjfair.report import assumptions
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


def monitor_page(monitor: Monitor) -> Page:
    """Lay a monitor out, with the verdicts first."""
    found, settings = monitor.findings, monitor.batches.settings
    pictures = [
        picture(partial(plot_monitor, monitor, p.name), f"The {p.spelled}, batch by batch.")
        for p in settings.promises[:MOST_PLOTS]
    ]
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
        Section("The verdicts", [found.verdicts_table(), Bullets(_MEANING)]),
        Section("Batch by batch", [*pictures, found.history_table(_SHOWN_BATCHES)]),
        Section("What this assumes", [Bullets(points)]),
        repeat._replace(blocks=[kept, *repeat.blocks[1:]]),
    ]
    return Page("Fairness monitor", found.headline(), found.context(), (), sections)
