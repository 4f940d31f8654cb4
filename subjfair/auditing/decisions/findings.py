"""An audit's findings: the verdicts with their reasons, and then the rates."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.contrasts import bound_fields, controlled_fields, verdict_field
from subjfair.auditing.decisions import sentences
from subjfair.auditing.decisions.figures import sensitivity_figure
from subjfair.auditing.decisions.hiding import hidden_in
from subjfair.auditing.decisions.pooled import MODEL_GAPS
from subjfair.auditing.decisions.premises import assumed_by
from subjfair.auditing.decisions.rate_blocks import (
    compared_metrics,
    is_against_reference,
    rate_blocks,
    rate_table,
    reference_blocks,
    selection_blocks,
    stratum_blocks,
    within_what,
)
from subjfair.auditing.decisions.tables import AuditTables
from subjfair.base.types import FloatArray, Label
from subjfair.base.wording import ENOUGH_CASES, level, some, title, words
from subjfair.evidence.bracket import ENDS, OVERSHOOT
from subjfair.evidence.complete import GAP_DRAWS
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.tally import Tally
from subjfair.measures.intervals import draws_for
from subjfair.presenting import units
from subjfair.presenting.blocks import HIDDEN, Block, Detail, Facts, Field, Figure, Section, Table
from subjfair.presenting.common import CRITERION
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.presenting.units import Unit
from subjfair.promises.promise import Parity, Promise, Ratio

_GAMMA = Unit("factor", lambda gamma: "any" if np.isinf(gamma) else f"{gamma:g}")
# A share of a thousand draws shows no certainty.
_PROBABILITY = Unit(
    "probability", lambda p: "under 1%" if p < 0.01 else "over 99%" if p > 0.99 else f"{p:.0%}"
)


def audit_findings(
    result: AuditTables, hide_under: int, secret: Collection[Label] = ()
) -> Findings:
    """Lay an audit out, with the verdicts first. The `secret` groups are hidden at any size."""
    hidden, hidden_alone = hidden_in(result, hide_under, secret) if hide_under else (Hidden(), {})

    def section(heading: str, blocks: Callable[..., Any], detail: Detail = Detail.FULL) -> Section:
        return Section(heading, partial(blocks, result, hidden), detail)

    # A reviewer asks for the significance and the shortfall, even if nobody named a reference.
    of_reference = Detail.FULL if is_against_reference(result) else Detail.REPORT
    sections = [
        section("The verdicts", _verdicts, Detail.BRIEF),
        section("What the criteria ask", _criteria),
        section("Who was selected", selection_blocks),
        section("Rates by group", rate_blocks),
        section("Against the reference group", reference_blocks, of_reference),
        section("Each stratum", stratum_blocks),
        section(f"Without the {result.adjusted_for or 'strata'}", _unadjusted),
        section("What is missing", _missing),
    ]
    for column in result.groups.axis.names if len(result.groups.axis.columns) > 1 else ():
        blocks = partial(_column_alone, result, column, hidden_alone.get(column, Hidden()))
        sections.append(Section(f"By {column} alone", blocks))
    sections.append(section("The trade-off", _trade_off, Detail.REPORT))
    sections.append(section("Diagnostics", _diagnostics, Detail.REPORT))
    return Findings(
        kind="audit",
        title="Fairness audit" + ", given controls" * (result.adjusted_for == "controls"),
        headline=sentences.headline(result, hidden),
        proviso=sentences.proviso(result),
        context=" ".join(sentences.reading(result)),
        warnings=result.diagnostics.problems if result.diagnostics else (),
        sections=sections,
        caveats=result.caveats,
        assumptions=result.assumptions,
        assumed=assumed_by(result),
        settings=_settings(result, hidden),
        columns=result.columns,
        data=partial(_data, result),
        fingerprints=partial(_fingerprints, result.tally),
        sampled=result.diagnostics is not None,
        hidden=hidden,
    )


def summary_of(result: AuditTables, hidden: Hidden) -> list[Block]:
    """Return the headline and the gaps of an audit that is part of larger findings."""
    headline = hidden.text(sentences.headline(result, hidden))
    return [headline, _gaps(result, hidden), *_model_gaps(result, hidden)]


def _verdicts(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    yield _gaps(result, hidden)
    reasons = [
        (title(promise.name), sentences.reason(result, promise, hidden))
        for promise in _most_telling(result)
    ]
    yield Facts(reasons, are_clauses=True)
    yield from _model_gaps(result, hidden)


def _most_telling(result: AuditTables) -> list[Promise]:
    """Return the first promise that is broken, and the first that is undecided."""
    first: dict[str, Promise] = {}
    for promise, verdict in sentences.verdicts_of(result).items():
        first.setdefault(verdict, promise)
    return [promise for verdict, promise in first.items() if verdict != "within"]


def _gaps(result: AuditTables, hidden: Hidden) -> Table:
    """Return the verdicts. The mean is left out: tiny groups inflate it, and it decides nothing."""
    whom = "between two groups" if result.question.scope.reference is None else "from the reference"
    frame = result.gaps[["observed", "lower", "upper", "verdict"]]
    fields = [CRITERION, *bound_fields(), verdict_field(result.promises)]
    estimates = ["observed"]
    if result.tally.controls:
        frame = frame.assign(raw=result.overall.gaps["observed"])
        fields[1:2] = controlled_fields()
        estimates.append("raw")
    if result.ranged or result.bracketed:
        frame = frame.assign(**_with_blanks(result))
        fields[1:2] = _estimate_fields(result)
        estimates += ENDS if result.bracketed else ()
    table = Table(
        f"The largest gap {whom}{within_what(result)}, in percentage points "
        "(a ratio stays a ratio)",
        frame,
        fields,
    )
    # The bound that two open groups prove gives no hidden rate away, and nor does a share of all.
    promises = result.promises
    is_parity = np.array([isinstance(promise, Parity) for promise in promises])
    is_ratio = np.array([isinstance(promise, Ratio) for promise in promises])
    is_open = np.array([sentences.is_proved_openly(result, each, hidden) for each in promises])
    table = hidden.figures(table, estimates, is_parity)
    table = hidden.figures(table, ["lower"], is_parity & ~(is_open & ~is_ratio))
    return hidden.figures(table, ["upper"], is_parity & ~(is_open & is_ratio))


def _with_blanks(result: AuditTables) -> dict[str, pd.Series]:
    """Return the estimates. A promise has the two ends, one estimate, or only its bounds."""
    has_ends = np.array([promise in result.bracketed for promise in result.promises])
    has_range = np.array([promise in result.ranged for promise in result.promises])
    gaps = result.gaps.astype(object)
    is_blank = has_ends | (has_range & gaps["observed"].isna())
    ends = {end: gaps[end].where(has_ends, None) for end in ENDS if result.bracketed}
    return {"observed": gaps["observed"].where(~is_blank, None), **ends}


def _estimate_fields(result: AuditTables) -> list[Field]:
    """Return the fields that stand for the observed gap, where outcomes or groups are missing."""
    fields = []
    if _with_blanks(result)["observed"].notna().any():
        fields.append(Field(_estimate_heading(result), "observed", units.of_criterion))
    if result.bracketed:
        fields += [Field(end.title(), end, units.of_criterion) for end in ENDS]
    return fields


def _estimate_heading(result: AuditTables) -> str:
    if result.tally.controls:
        return "Controlled"
    is_filled_in = result.gaps.loc[[promise.name for promise in result.ranged], "observed"].notna()
    return "Estimated" if is_filled_in.any() else "Observed"


def _model_gaps(result: AuditTables, hidden: Hidden) -> Iterator[Table]:
    """Yield a pooled model's gaps, apart from the verdicts, which do not rest on them."""
    if not result.question.pooling:
        return
    compares_groups = [isinstance(promise, Parity) for promise in result.promises]
    fields = [
        CRITERION,
        Field("Pooled estimate", "mean", units.of_criterion),
        Field("At least", "model_lower", units.of_criterion),
        Field("At most", "model_upper", units.of_criterion),
        Field("Probability past the limit", "model_probability_past_limit", _PROBABILITY),
    ]
    heading = "The same gaps, pooled. These figures rest on the model, and decide no verdict"
    table = Table(heading, result.gaps.loc[compares_groups, MODEL_GAPS], fields)
    yield hidden.figures(table, MODEL_GAPS)


def _criteria(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    weighed = ", with the strata weighed as in these rows" * (result.by_stratum is not None)
    estimate = _estimate_heading(result)
    filled = ", with what is missing filled in as assumed" * (estimate == "Estimated")
    seen = f"{estimate} is the gap in these rows{filled}."
    if result.ranged and result.gaps["observed"].isna().all():
        seen = "Too much is missing for a single estimate of the gap."
    if result.bracketed:
        seen = "Weighted and Regressed are the gap in these rows, at the two ends of the bracket."
    yield (
        f"{seen} The bounds are for the population that they come from{weighed}, each with "
        f"{level(result.credibility)} credibility."
    )
    if result.bracketed:
        yield (
            "A limit is kept only if it is kept at both ends. It is broken only if it is broken at "
            f"both by a further {100 * OVERSHOOT:g} points, since weighting can overstate a gap."
        )
    told = _most_telling(result)
    facts = []
    for promise in result.promises:
        here = "" if promise in told else f" Here, {sentences.reason(result, promise, hidden)}"
        facts.append((title(promise.name), sentences.meaning(result, promise) + here))
    yield Facts(facts)


def _unadjusted(result: AuditTables, hidden: Hidden) -> list[Block]:
    return [] if result.overall is result else summary_of(result.overall, hidden)


def _column_alone(result: AuditTables, column: Label, hidden: Hidden) -> Iterator[Block]:
    if alone := result.columns_alone.get(column):
        yield from summary_of(alone, hidden)
        yield from (block for block in selection_blocks(alone, hidden) if isinstance(block, Table))


def _missing(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    """Yield what is missing, and how the bounds depend on Γ."""
    tally = result.tally.sampled
    if not tally.is_incomplete:
        return
    counts = {
        "Cases": tally.everyone.sum(axis=(1, 2)),
        "Without an outcome": tally.without_outcome.sum(axis=1),
        "Without a group": tally.everyone[..., tally.groups.is_unknown].sum(axis=(1, 2)),
    }
    frame = pd.DataFrame(counts, pd.Index(tally.labels.actions, name="Decision"))
    yield Table.of("What is missing, by decision", frame, units.COUNT)
    if result.sensitivity is None:
        return
    fields = [Field("Γ", "gamma", _GAMMA), *bound_fields()[1:], verdict_field(result.promises)]
    for name, bounds in result.sensitivity.groupby(level="criterion", sort=False):
        heading = f"{title(name)}, if the missing outcomes' odds are off by a factor Γ"
        yield hidden.figures(Table(heading, bounds, fields), ["lower", "upper"])
        if not hidden.gaps:
            caption = f"The bounds on {words(name)} widen as less is assumed."
            yield Figure(partial(sensitivity_figure, result, name), caption)


def _trade_off(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    if not result.tally.labels.outcomes:
        return
    yield (
        "The criteria pull against each other. Where an outcome is more common in one group than "
        "in another, decisions that are informative but imperfect cannot meet demographic parity, "
        "equalized odds and calibration together. Which one matters is a choice about the harm at "
        "stake, which the data cannot make."
    )
    if "base_rate" in result.by_group.index.unique("metric"):
        yield rate_table(result, hidden, "base_rate")


def _diagnostics(result: AuditTables, _: Hidden) -> Iterator[Block]:
    sizes = result.by_group["n"]
    compared = sizes[sizes.index.isin(compared_metrics(result), level="metric")]
    fewest = compared.groupby(level="group", sort=False).min()
    yield (
        f"Groups with under {ENOUGH_CASES} cases behind some rate, which is then only roughly "
        f"known: {some(fewest.index[fewest < ENOUGH_CASES]) or 'none'}."
    )
    draws = (
        f"{draws_for(result.credibility, GAP_DRAWS):,} random draws, and may move with the seed."
    )
    if result.diagnostics:
        yield from result.diagnostics.blocks()
    elif result.tally.controls:
        yield "The gaps come from learners that were fitted by folds, and may move with the seed."
    elif result.bracketed and not result.ranged:
        yield "The bounds come from the two ends' robust errors, with no random draws."
    elif result.by_stratum is not None:
        yield "The bounds come from the counts, with no fit and no random draws."
    elif result.tally.is_incomplete:
        yield f"The bounds that missing data bear on come from {draws}"
    else:
        yield "The intervals come from the counts, with no fit to go wrong."
        yield f"The upper bounds on gaps come from {draws}"


def _settings(result: AuditTables, hidden: Hidden) -> dict[str, Any]:
    question = result.question
    labels = result.tally.labels
    assumed = question.missing_outcomes
    pooling = question.pooling
    return {
        "promises": question.promises and [*question.promises],
        "tolerance": question.tolerance,
        "credibility": question.credibility,
        # Repeating the fit to the last digit would confirm a guess at the hidden counts.
        "seed": HIDDEN if pooling and hidden else question.seed,
        "positive": None if labels.positive is None else labels.outcomes[labels.positive],
        "selected": None if labels.selected is None else labels.actions[labels.selected],
        "cutoff": question.cutoff,
        "missing_outcomes": "extrapolated" if isinstance(assumed, Extrapolated) else assumed,
        "gamma": getattr(assumed, "gamma", None),
        "proxy_assumption": question.proxy_assumption,
        "pooling": bool(pooling),
        "pooling_settings": pooling and {"prior_scale": pooling.prior_scale, **pooling.sampler},
    }


def _data(result: AuditTables) -> dict[str, Any]:
    tally = result.tally.sampled
    checks = result.diagnostics
    return {
        "probabilities": tally.probabilities,
        "cases": tally.everyone.sum(),
        "without_outcome": tally.without_outcome.sum(),
        "unknown": result.unknown,
        "left_out": result.groups.left_out,
        "reference": result.reference,
        "gaps": result.gaps.join(result.reasons),
        "by_group": result.by_group,
        "selection": result.selection,
        "against_reference": result.against_reference,
        "by_stratum": result.by_stratum,
        "sensitivity": result.sensitivity,
        "by_column": {name: each.findings() for name, each in result.columns_alone.items()},
        "overall": None if result.overall is result else result.overall.findings(),
        "diagnostics": checks and {"divergences": checks.divergences, "quantities": checks.table},
    }


def _fingerprints(tally: Tally) -> dict[str, tuple[Any, FloatArray]]:
    labels = [tally.labels.actions, tally.labels.outcomes, tally.groups.names]
    has_layers = tally.is_incomplete or len(tally.layers) > 1
    return {"Data": (labels, tally.layered if has_layers else tally.table)}
