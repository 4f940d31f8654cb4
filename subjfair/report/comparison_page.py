"""The report of a comparison."""

from functools import partial

import numpy as np

from subjfair.auditing.comparing.result import (
    ModelComparison,
    comparison_context,
    comparison_headline,
    comparison_tables,
)
from subjfair.base.wording import joined
from subjfair.plots.comparison import plot_comparison
from subjfair.report import assumptions, small_groups
from subjfair.report.audit_page import verdicts_of
from subjfair.report.page import Block, Bullets, Page, Section, fingerprint, picture, repeat_section


def comparison_page(result: ModelComparison, hide_under: int) -> Page:
    """Lay a comparison out, with the changes first."""
    baseline = next(iter(result.audits.values()))
    hidden, hidden_switches = small_groups.in_models(baseline, hide_under)
    changes, *costs, switches = comparison_tables(result)
    fairer: list[Block] = [hidden.figures(changes)]
    if not hidden.gaps:
        caption = (
            "Each change from the baseline. A line that crosses zero leaves its sign undecided."
        )
        fairer.append(picture(partial(plot_comparison, result), caption))
    rows = result.rows
    points = [
        assumptions.SAMPLE,
        "No model was fitted, tuned or picked on these cases. Every one that was tried is here.",
        "A fairer model need not be fair enough. Its own audit says whether it keeps the limits.",
        *[assumptions.OUTCOMES] * bool(rows.labels.outcomes),
        assumptions.SCOPE,
    ]
    labels = [rows.labels.actions, rows.labels.outcomes, rows.groups.names]
    counts = np.vstack([rows.actions, rows.outcome, rows.group, rows.weight])
    facts = [
        ("Settings", f"{joined(result.promises)}, credibility {result.credibility:g}"),
        ("Seed", str(baseline.seed)),
        ("Data fingerprint", hidden.fingerprint(fingerprint(labels, counts))),
    ]
    sections = [
        Section("Is it fairer?", fairer),
        Section("At what cost?", [*costs, hidden_switches.rows(switches)]),
        *(
            Section(f"{model} alone", verdicts_of(own, hidden))
            for model, own in result.audits.items()
        ),
        Section("What this assumes", [Bullets(points)]),
        repeat_section(facts, mcmc=False),
    ]
    headline, context = comparison_headline(result), comparison_context(result)
    page = Page("Comparison of models", headline, context, (), sections)
    return hidden.explained(page, hide_under)
