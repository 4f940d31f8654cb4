"""The reports of audits of scores and of amounts."""

from dataclasses import replace
from functools import partial

from subjfair.auditing.amounts.audit import AmountAudit
from subjfair.auditing.numeric.findings import metric_tables
from subjfair.auditing.numeric.result import NumericAudit
from subjfair.auditing.rankings.findings import calibration_table
from subjfair.auditing.rankings.result import ScoreAudit
from subjfair.base.wording import joined, level
from subjfair.plots.numeric import draw_metric, plot_scores
from subjfair.report import assumptions, small_groups
from subjfair.report.hiding import Hidden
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


def scores_page(result: ScoreAudit, hide_under: int) -> Page:
    """Lay an audit of scores out, with the verdicts first."""
    hidden = small_groups.in_numbers(result, hide_under)
    bands: list[Block] = [
        f"Each band holds at all cut-offs at once, with {level(result.credibility)} credibility. "
        "So a cut-off may be picked after looking, and its verdict still stands."
    ]
    # A gap jumps at each score of a small group, so no band is drawn beside one.
    for promise in () if hidden.gaps else result.judge.promises[:MOST_PLOTS]:
        caption = f"The {promise.spelled} at each cut-off. Points are as observed."
        bands.append(picture(partial(plot_scores, result, promise.name), caption))
    sections = [Section("Across the cut-offs", bands)]
    if result.calibration is not None:
        table = calibration_table(result.calibration, result.credibility)
        blocks: list[Block] = [hidden.bin_rows(table)]
        shown = replace(result, calibration=hidden.frame(result.calibration))
        if result.groups.n_compared <= MOST_PLOTS and len(hidden.groups) < len(result.groups):
            caption = "Where the lines agree, a score means the same in each group."
            blocks.insert(0, picture(partial(plot_scores, shown, "calibration_by_bin"), caption))
        sections.append(Section("What a score means", blocks))
    page = _page(result, "Audit of scores", sections, joined(result.judge.promises), hidden)
    return hidden.explained(page, hide_under)


def amounts_page(result: AmountAudit, hide_under: int) -> Page:
    """Lay an audit of amounts out, with the verdicts first."""
    limit = "no tolerance" if result.tolerance is None else f"tolerance {result.tolerance:g}"
    hidden = small_groups.in_numbers(result, hide_under)
    return hidden.explained(_page(result, "Audit of amounts", [], limit, hidden), hide_under)


def _by_group(result: NumericAudit, hidden: Hidden) -> Section:
    shown = replace(result, by_group=hidden.frame(result.by_group))
    groups = result.groups
    if groups.reference is not None and groups.names[groups.reference] in hidden.groups:
        result = replace(result, groups=replace(groups, reference=None))
    tables = {metric: hidden.rows(table) for metric, table in metric_tables(result).items()}
    draw = partial(draw_metric, shown) if len(shown.by_group) else None
    return Section("By group", rate_blocks(tables, draw))


def _page(
    result: NumericAudit, title: str, own: list[Section], limits: str, hidden: Hidden
) -> Page:
    note = (
        "Observed is the gap in these rows. The bounds are for the population that they come "
        f"from, each with {level(result.credibility)} credibility."
    )
    outcomes = not {"auc", "bias"}.isdisjoint(result.by_group.index.unique("metric"))
    assumed = [assumptions.SAMPLE, *[assumptions.OUTCOMES] * outcomes, assumptions.SCOPE]
    figures = result.by_group[["n", "observed"]].to_numpy()
    facts = [
        ("Settings", f"{limits}, credibility {result.credibility:g}"),
        ("Fingerprint", hidden.fingerprint(fingerprint(result.groups.names, figures))),
    ]
    heading, (_, versions) = repeat_section(facts, mcmc=False)
    same = "The same data and settings give the same figures, of which the fingerprint is a hash."
    sections = [
        Section("The verdicts", [note, *map(hidden.figures, result.verdict_tables())]),
        *own,
        _by_group(result, hidden),
        Section("What this assumes", [Bullets(assumed)]),
        Section(heading, [same, versions]),
    ]
    return Page(title, result.headline, " ".join(result.reading), (), sections)
