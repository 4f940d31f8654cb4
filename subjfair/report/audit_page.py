"""The report of an audit."""

from functools import partial

from subjfair.auditing.groups import findings, sentences
from subjfair.auditing.groups.methods.counted import GAP_DRAWS
from subjfair.auditing.groups.premises import premises
from subjfair.auditing.groups.result import Audit
from subjfair.base import wording
from subjfair.base.wording import ENOUGH_CASES
from subjfair.measures.intervals import draws_for
from subjfair.plots.audit import plot_audit, plot_gaps, plot_sensitivity
from subjfair.report import assumptions
from subjfair.report.page import (
    MOST_PLOTS,
    MOST_PLOTTED_GROUPS,
    Block,
    Bullets,
    Facts,
    Page,
    Section,
    fingerprint,
    mcmc_blocks,
    picture,
    rate_blocks,
    repeat_section,
)


def audit_page(result: Audit) -> Page:
    """Lay an audit out, with the verdicts first."""
    explained = [(wording.title(p.name), sentences.explain(result, p)) for p in result.promises]
    verdicts: list[Block] = [findings.gaps_table(result), findings.bounds_note(result)]
    sections = [Section("The verdicts", [*verdicts, Facts(explained)])]
    if hiring := findings.hiring_table(result):
        caution = (
            "These ratios are plain arithmetic on the rows, so a tiny group can set the highest "
            "rate or fall below four fifths by chance. The verdict above allows for that."
        )
        sections.append(Section("Who was selected", [hiring, caution]))
    tables = {name: findings.rate_table(result, name) for name in findings.compared_metrics(result)}
    sections.append(Section("Rates by group", rate_blocks(tables, partial(plot_audit, result))))
    sections += [*_against_reference(result), *_strata(result), *_missing(result)]
    for column, alone in result.columns_alone.items():
        sections.append(
            Section(
                f"By {column} alone", [sentences.headline(alone), *findings.summary_tables(alone)]
            )
        )
    if result.tally.labels.outcomes:
        sections.append(_trade_off(result))
    sections += [_assumptions(result), _diagnostics(result), _repeat(result)]
    problems = result.diagnostics.problems if result.diagnostics else ()
    context = " ".join(sentences.reading(result))
    return Page("Fairness audit", sentences.headline(result), context, problems, sections)


def _against_reference(result: Audit) -> list[Section]:
    blocks: list[Block] = []
    tables = findings.reference_tables(result)
    for i, (metric, table) in enumerate(
        zip(findings.compared_metrics(result), tables, strict=False)
    ):
        blocks.append(table)
        if i < MOST_PLOTS and len(table.rows) <= MOST_PLOTTED_GROUPS:
            caption = f"The difference in {wording.words(metric)}. Zero is the reference group."
            blocks.append(picture(partial(plot_gaps, result, metric), caption))
    note = "Each interval holds by itself. Among many, expect a few to miss."
    return [Section("Against the reference group", [*blocks, note])] if blocks else []


def _strata(result: Audit) -> list[Section]:
    if result.overall is result:
        return []
    overall: list[Block] = [sentences.headline(result.overall), findings.gaps_table(result.overall)]
    return [
        Section("Each stratum", findings.strata_tables(result)),
        Section("Without the strata", overall),
    ]


def _missing(result: Audit) -> list[Section]:
    blocks: list[Block] = [*premises(result), *findings.missing_tables(result)]
    for name in [] if result.sensitivity is None else result.sensitivity.index.unique("criterion"):
        caption = f"The bounds on {wording.words(name)} widen as less is assumed."
        blocks.append(picture(partial(plot_sensitivity, result, name), caption))
    return [Section("What is missing", blocks)] if result.incomplete else []


def _trade_off(result: Audit) -> Section:
    blocks: list[Block] = [
        "The criteria pull against each other. Where an outcome is more common in one group than "
        "in another, decisions that are informative but imperfect cannot meet demographic parity, "
        "equalized odds and calibration together. Which one matters is a choice about the harm at "
        "stake, which the data cannot make."
    ]
    if "base_rate" in result.by_group.index.unique("metric"):
        blocks.append(findings.rate_table(result, "base_rate"))
    return Section("The trade-off", blocks)


def _assumptions(result: Audit) -> Section:
    tally = result.tally
    points = [assumptions.SAMPLE, *([assumptions.OUTCOMES] if tally.labels.outcomes else [])]
    points.append(
        "The rates are partially pooled: a small group is taken to resemble the groups that it "
        "shares a trait with, until its own cases say otherwise. That can hide harm to one small "
        "group, so no verdict rests on it unless the headline says so."
        if result.diagnostics
        else "Each estimate starts from a flat prior, worth one imagined case on each side. The "
        "bounds on the gaps hold even if one imagined case is placed as unfavourably as it can be."
    )
    if tally.n_clusters:
        points.append("Different people, or clusters, are independent. One's own rows need not be.")
    if tally.survey_weights is not None:
        points.append("Each row is one sampled case. Its weight adds nothing to the evidence.")
    elif tally.weighted:
        points.append("Each count is of that many real people.")
    if tally.probabilities:
        points.append("Each person is selected at random, with the probability given for them.")
    if tally.groups.unknown:
        points.append("The people whose group is unknown would not change the groups' rates.")
    return Section(
        "What this assumes",
        [Bullets([*points, *premises(result), *result.groups.scope(), assumptions.SCOPE])],
    )


def _diagnostics(result: Audit) -> Section:
    sizes, draws = result.by_group["n"], draws_for(result.credibility, GAP_DRAWS)
    compared = sizes[sizes.index.isin(findings.compared_metrics(result), level="metric")]
    fewest = compared.groupby(level="group", sort=False).min()
    small = fewest.index[fewest < ENOUGH_CASES]
    blocks: list[Block] = [
        f"Groups with under {ENOUGH_CASES} cases behind some rate, which is then only roughly "
        f"known: {wording.some(small) or 'none'}."
    ]
    if result.diagnostics:
        blocks += mcmc_blocks(result.diagnostics)
    elif result.by_stratum is not None:
        blocks.append("The bounds come from the counts, with no fit and no random draws.")
    elif result.incomplete:
        blocks.append(
            f"The bounds that missing data bear on come from {draws:,} random draws, and may move "
            "with the seed."
        )
    else:
        blocks.append(
            "The intervals come from the counts, with no fit to go wrong. The upper bounds on gaps "
            f"come from {draws:,} random draws, and may "
            "move with the seed."
        )
    return Section("Diagnostics", blocks)


def _repeat(result: Audit) -> Section:
    tally, pooled = result.tally, result.diagnostics is not None
    labels = [tally.labels.actions, tally.labels.outcomes, tally.groups.names]
    counts = tally.layered if result.incomplete or len(tally.layers) > 1 else tally.table
    chosen = result.question.promises
    limits = wording.joined(chosen) if chosen else f"tolerance {result.tolerance:g}"
    settings = f"{limits}, credibility {result.credibility:g}"
    facts = [
        ("Settings", f"{settings}, {'with' if pooled else 'no'} pooling"),
        ("Seed", str(result.seed)),
        ("Data fingerprint", fingerprint(labels, counts)),
    ]
    return repeat_section(facts, mcmc=pooled)
