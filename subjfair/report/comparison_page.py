"""The report of a comparison."""

from functools import partial

import numpy as np

from subjfair.auditing.comparing.result import (
    ModelComparison,
    comparison_context,
    comparison_headline,
    comparison_tables,
)
from subjfair.auditing.groups import findings, sentences
from subjfair.base.wording import joined
from subjfair.plots.comparison import plot_comparison
from subjfair.report import assumptions
from subjfair.report.page import Bullets, Page, Section, fingerprint, picture, repeat_section


def comparison_page(result: ModelComparison) -> Page:
    """Lay a comparison out, with the changes first."""
    changes, *costs = comparison_tables(result)
    caption = "Each change from the baseline. A line that crosses zero leaves its sign undecided."
    rows, seed = result.rows, next(iter(result.audits.values())).seed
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
        ("Seed", str(seed)),
        ("Data fingerprint", fingerprint(labels, counts)),
    ]
    sections = [
        Section("Is it fairer?", [changes, picture(partial(plot_comparison, result), caption)]),
        Section("At what cost?", costs),
        *(
            Section(f"{model} alone", [sentences.headline(own), findings.gaps_table(own)])
            for model, own in result.audits.items()
        ),
        Section("What this assumes", [Bullets(points)]),
        repeat_section(facts, mcmc=False),
    ]
    headline, context = comparison_headline(result), comparison_context(result)
    return Page("Comparison of models", headline, context, (), sections)
