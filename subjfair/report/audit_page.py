"""The report of an audit."""

from dataclasses import replace
from functools import partial

from subjfair.auditing.groups import findings, sentences
from subjfair.auditing.groups.estimates import below_four_fifths
from subjfair.auditing.groups.methods.counted import GAP_DRAWS
from subjfair.auditing.groups.premises import premises
from subjfair.auditing.groups.result import Audit
from subjfair.base import wording
from subjfair.base.wording import ENOUGH_CASES, TextTable
from subjfair.measures.intervals import draws_for
from subjfair.plots.audit import draw_gaps, plot_audit, plot_sensitivity
from subjfair.promises.promise import Parity, Promise, Ratio
from subjfair.report import assumptions, small_groups
from subjfair.report.hiding import Hidden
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


def audit_page(result: Audit, hide_under: int) -> Page:
    """Lay an audit out, with the verdicts first."""
    hidden, hidden_alone = small_groups.in_audit(result, hide_under)
    explained = [(wording.title(p.name), _explain(result, p, hidden)) for p in result.promises]
    verdicts: list[Block] = [_gaps(result, hidden), findings.bounds_note(result)]
    sections = [Section("The verdicts", [*verdicts, Facts(explained)])]
    if hiring := _hiring(result, hidden):
        caution = (
            "These ratios are plain arithmetic on the rows, so a tiny group can set the highest "
            "rate or fall below four fifths by chance. The verdict above allows for that."
        )
        sections.append(Section("Who was selected", [hiring, caution]))
    sections.append(_rates(result, hidden))
    sections += _against_reference(result, hidden)
    sections += [*_strata(result, hidden), *_missing(result, hidden)]
    for column, alone in result.columns_alone.items():
        blocks = verdicts_of(alone, hidden_alone[column])
        if hiring := _hiring(alone, hidden_alone[column]):
            blocks.append(hiring)
        sections.append(Section(f"By {column} alone", blocks))
    if result.tally.labels.outcomes:
        sections.append(_trade_off(result, hidden))
    sections += [_assumptions(result), _diagnostics(result), _repeat(result, hidden)]
    problems = result.diagnostics.problems if result.diagnostics else ()
    context = " ".join(sentences.reading(result))
    page = Page("Fairness audit", sentences.headline(result), context, problems, sections)
    return hidden.explained(page, hide_under)


def verdicts_of(result: Audit, hidden: Hidden) -> list[Block]:
    """Return the headline and the gaps of an audit that is part of a larger page."""
    return [hidden.text(sentences.headline(result)), _gaps(result, hidden)]


def _is_proved_openly(result: Audit, promise: Promise, hidden: Hidden) -> bool:
    """Say whether two groups that are both shown prove a promise broken."""
    pair = result.reasons.loc[promise.name, ["group", "higher_group"]].tolist()
    return None not in pair and hidden.groups.keys().isdisjoint(pair)


def _gaps(result: Audit, hidden: Hidden) -> TextTable:
    shown = []
    for promise in result.promises:
        name = wording.title(promise.name)
        if not isinstance(promise, Parity):
            shown += [(name, column) for column in ("Observed", "At least", "At most")]
        elif _is_proved_openly(result, promise, hidden):
            shown.append((name, "At most" if isinstance(promise, Ratio) else "At least"))
    return hidden.figures(findings.gaps_table(result), but=shown)


def _explain(result: Audit, promise: Promise, hidden: Hidden) -> str:
    explained = sentences.explain(result, promise)
    is_within = result.gaps.loc[promise.name, "verdict"] == "within"
    if not hidden.gaps or is_within or not isinstance(promise, Parity):
        return explained
    asks = explained.partition(" Here, ")[0]
    if not _is_proved_openly(result, promise, hidden):
        return f"{asks} The reason for its verdict could give hidden rates away."
    metric, lower, higher = result.reasons.loc[promise.name, ["metric", "group", "higher_group"]]
    return (
        f"{asks} Here, the {wording.words(str(metric))} of {wording.called_group(lower)} is too "
        f"far below that of {wording.called_group(higher)} to be chance."
    )


def _hiring(result: Audit, hidden: Hidden) -> TextTable | None:
    selection = result.selection
    if selection is None or not hidden.gaps:
        table = findings.hiring_table(result)
        return table and hidden.rows(table)
    # A ratio to a hidden rate would give that rate away.
    rates = selection["selection_rate"].where(selection.index.isin(result.groups.compared))
    ratios = rates / hidden.frame(rates.to_frame()).max().item()
    selection = selection.assign(impact_ratio=ratios, below_four_fifths=below_four_fifths(ratios))
    table = findings.hiring_table(replace(result, selection=selection))
    assert table is not None
    return hidden.rows(table._replace(title=f"{table.title}, of the rates that are shown"))


def _rates(result: Audit, hidden: Hidden) -> Section:
    metrics = findings.compared_metrics(result)
    tables = {name: hidden.rows(findings.rate_table(result, name)) for name in metrics}
    shown = replace(result, by_group=hidden.frame(result.by_group))
    draw = partial(plot_audit, shown) if len(shown.by_group) else None
    return Section("Rates by group", rate_blocks(tables, draw))


def _against_reference(result: Audit, hidden: Hidden) -> list[Section]:
    if result.reference in hidden.groups:
        return []
    blocks: list[Block] = []
    tables = findings.reference_tables(result)
    for i, (metric, table) in enumerate(
        zip(findings.compared_metrics(result), tables, strict=False)
    ):
        blocks.append(hidden.rows(table))
        if i < MOST_PLOTS and len(hidden.groups) < len(table.rows) <= MOST_PLOTTED_GROUPS:
            caption = f"The difference in {wording.words(metric)}. Zero is the reference group."
            blocks.append(picture(partial(draw_gaps, result, metric, hidden.frame), caption))
    note = "Each interval holds by itself. Among many, expect a few to miss."
    return [Section("Against the reference group", [*blocks, note])] if blocks else []


def _strata(result: Audit, hidden: Hidden) -> list[Section]:
    if result.overall is result:
        return []
    overall = Section("Without the strata", verdicts_of(result.overall, hidden))
    if result.reference in hidden.groups:
        return [overall]
    tables = [hidden.strata_rows(table) for table in findings.strata_tables(result)]
    return [Section("Each stratum", tables), overall]


def _missing(result: Audit, hidden: Hidden) -> list[Section]:
    if not result.incomplete:
        return []
    totals, *bounds = findings.missing_tables(result)
    blocks: list[Block] = [*premises(result), totals, *map(hidden.figures, bounds)]
    if result.sensitivity is not None and not hidden.gaps:
        for name in result.sensitivity.index.unique("criterion"):
            caption = f"The bounds on {wording.words(name)} widen as less is assumed."
            blocks.append(picture(partial(plot_sensitivity, result, name), caption))
    return [Section("What is missing", blocks)]


def _trade_off(result: Audit, hidden: Hidden) -> Section:
    blocks: list[Block] = [
        "The criteria pull against each other. Where an outcome is more common in one group than "
        "in another, decisions that are informative but imperfect cannot meet demographic parity, "
        "equalized odds and calibration together. Which one matters is a choice about the harm at "
        "stake, which the data cannot make."
    ]
    if "base_rate" in result.by_group.index.unique("metric"):
        blocks.append(hidden.rows(findings.rate_table(result, "base_rate")))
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


def _repeat(result: Audit, hidden: Hidden) -> Section:
    tally, pooled = result.tally, result.diagnostics is not None
    labels = [tally.labels.actions, tally.labels.outcomes, tally.groups.names]
    counts = tally.layered if result.incomplete or len(tally.layers) > 1 else tally.table
    chosen = result.question.promises
    limits = wording.joined(chosen) if chosen else f"tolerance {result.tolerance:g}"
    settings = f"{limits}, credibility {result.credibility:g}"
    facts = [
        ("Settings", f"{settings}, {'with' if pooled else 'no'} pooling"),
        ("Seed", str(result.seed)),
        ("Data fingerprint", hidden.fingerprint(fingerprint(labels, counts))),
    ]
    return repeat_section(facts, mcmc=pooled)
