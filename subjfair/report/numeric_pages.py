"""The reports of audits of scores and of amounts."""

from functools import partial

from subjfair.auditing.amounts.audit import AmountAudit
from subjfair.auditing.numeric.findings import metric_tables
from subjfair.auditing.numeric.result import NumericAudit
from subjfair.auditing.rankings.findings import calibration_table
from subjfair.auditing.rankings.result import ScoreAudit
from subjfair.base.wording import joined, level
from subjfair.plots.numeric import draw_metric, plot_scores
from subjfair.report import assumptions
from subjfair.report.page import (
    MOST_PLOTS,
    Block,
    Bullets,
    Page,
    Section,
    fingerprint,
    picture,
    rate_blocks,
    repeat_section,
)


def scores_page(result: ScoreAudit) -> Page:
    """Lay an audit of scores out, with the verdicts first."""
    bands: list[Block] = [
        f"Each band holds at all cut-offs at once, with {level(result.credibility)} credibility. "
        "So a cut-off may be picked after looking, and its verdict still stands."
    ]
    for promise in result.judge.promises[:MOST_PLOTS]:
        caption = f"The {promise.spelled} at each cut-off. Points are as observed."
        bands.append(picture(partial(plot_scores, result, promise.name), caption))
    sections = [Section("Across the cut-offs", bands)]
    if result.calibration is not None:
        blocks: list[Block] = [calibration_table(result.calibration, result.credibility)]
        if result.groups.n_compared <= MOST_PLOTS:
            caption = "Where the lines agree, a score means the same in each group."
            blocks.insert(0, picture(partial(plot_scores, result, "calibration_by_bin"), caption))
        sections.append(Section("What a score means", blocks))
    return _page(result, "Audit of scores", sections, joined(result.judge.promises))


def amounts_page(result: AmountAudit) -> Page:
    """Lay an audit of amounts out, with the verdicts first."""
    limit = "no tolerance" if result.tolerance is None else f"tolerance {result.tolerance:g}"
    return _page(result, "Audit of amounts", [], limit)


def _page(result: NumericAudit, title: str, own: list[Section], limits: str) -> Page:
    note = (
        "Observed is the gap in these rows. The bounds are for the population that they come "
        f"from, each with {level(result.credibility)} credibility."
    )
    outcomes = not {"auc", "bias"}.isdisjoint(result.by_group.index.unique("metric"))
    assumed = [assumptions.SAMPLE, *[assumptions.OUTCOMES] * outcomes, assumptions.SCOPE]
    figures = result.by_group[["n", "observed"]].to_numpy()
    facts = [
        ("Settings", f"{limits}, credibility {result.credibility:g}"),
        ("Fingerprint", fingerprint(result.groups.names, figures)),
    ]
    heading, (_, versions) = repeat_section(facts, mcmc=False)
    same = "The same data and settings give the same figures, of which the fingerprint is a hash."
    sections = [
        Section("The verdicts", [note, *result.verdict_tables()]),
        *own,
        Section("By group", rate_blocks(metric_tables(result), partial(draw_metric, result))),
        Section("What this assumes", [Bullets(assumed)]),
        Section(heading, [same, versions]),
    ]
    return Page(title, result.headline, " ".join(result.reading), (), sections)
