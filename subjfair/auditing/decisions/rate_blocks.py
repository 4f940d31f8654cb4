"""The tables and figures of an audit's rates: by group, against the reference and by stratum."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from subjfair.auditing.decisions import sentences
from subjfair.auditing.decisions.estimates import below_four_fifths
from subjfair.auditing.decisions.figures import differences_figure, estimate_name, rates_figure
from subjfair.auditing.decisions.tables import AuditTables
from subjfair.base import wording
from subjfair.base.wording import level, title, words
from subjfair.evidence.bracket import ENDS
from subjfair.presenting import units
from subjfair.presenting.blocks import MOST_PLOTS, MOST_PLOTTED_GROUPS, Block, Field, Figure, Table
from subjfair.presenting.common import CASES, ESTIMATE, group_field, with_figures
from subjfair.presenting.hiding import Hidden
from subjfair.promises.criteria import METRICS

_MOST_STRATA = 30
_DIFFERENCE = ["difference", "difference_lower", "difference_upper"]
_RATIO = ["ratio", "ratio_lower", "ratio_upper"]


def selection_blocks(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    """Yield the selection rates and impact ratios, as a hiring audit gives them."""
    if result.selection is None:
        return
    observed = result.selection
    if result.question.pooling:
        modelled = result.selection.iloc[: result.groups.n_compared]
        yield _selection(result, hidden, modelled, "from the pooled model")
        observed = observed.assign(
            selection_rate=observed["observed_selection_rate"],
            impact_ratio=observed["observed_impact_ratio"],
        )
    how = "with the survey weights" if result.tally.cases.is_survey else "as observed"
    yield _selection(result, hidden, observed, how)
    # Local Law 144 asks for this number, even if it is zero.
    unknown = "Everyone's group is known."
    if result.unknown:
        unknown = f"The group is unknown for {wording.counted(result.unknown)}."
    yield (
        f"{unknown} The observed ratios are plain arithmetic on the rows, so a tiny group can set "
        "the highest rate or fall below four fifths by chance. The verdict allows for that."
    )
    yield (
        "Four fifths is a rule of thumb, and no safe harbour. Under 29 CFR 1607.4(D), a smaller "
        "difference can still be adverse impact where it is both statistically and practically "
        "significant."
    )


def _selection(result: AuditTables, hidden: Hidden, selection: pd.DataFrame, how: str) -> Table:
    is_compared = selection.index.isin(result.groups.compared)
    ratios = selection["impact_ratio"]
    highest = "the highest"
    if hidden.gaps:  # A ratio to a hidden rate would give that rate away.
        rates = selection["selection_rate"].where(is_compared)
        ratios = rates / hidden.frame(rates.to_frame()).max().item()
        highest = "the highest that is shown"
    frame = selection.assign(
        impact_ratio=ratios.astype(object).where(is_compared, None),
        below_four_fifths=np.where(below_four_fifths(ratios), "below", ""),
    )
    scored = result.question.median and result.tally.labels.selected == 1
    kind, counted = ("Scoring", "Above the median") if scored else ("Selection", "Selected")
    fields = [
        group_field(result.groups.columns),
        CASES,
        Field(counted, "selected", units.COUNT),
        Field("Rate", "selection_rate", units.SHARE),
        Field("Impact ratio", "impact_ratio", units.RATIO),
        Field("Four fifths", "below_four_fifths", units.TEXT),
    ]
    heading = f"{kind} rates {how}, each as a ratio to {highest} (the four-fifths rule)"
    return hidden.rows(Table(heading, frame, fields))


def compared_metrics(result: AuditTables) -> list[str]:
    """List the metrics that some promise compares."""
    each = (sentences.metrics_of(result, promise) for promise in result.promises)
    return [*dict.fromkeys(chain.from_iterable(each))]


def rate_blocks(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    """Yield each compared metric by group."""
    tables = {metric: rate_table(result, hidden, metric) for metric in compared_metrics(result)}
    shown = hidden.frame(result.by_group)
    return with_figures(tables, partial(rates_figure, result, shown) if len(shown) else None)


def rate_table(result: AuditTables, hidden: Hidden, metric: str) -> Table:
    """Return one metric for each group."""
    fields = [
        group_field(result.groups.columns),
        CASES,
        Field("Observed", "observed", units.SHARE),
        Field(
            f"{estimate_name(result)} ({level(result.credibility)} interval)", ESTIMATE, units.SHARE
        ),
    ]
    if result.has_ends(metric):
        fields[1:3] = [Field(end.title(), end, units.SHARE) for end in ENDS]
    elif metric in result.ranged_metrics:
        fields[1:3] = [CASES._replace(heading="Complete cases")]
    heading = _name(metric) + (f": {METRICS[metric].share()}" if metric in METRICS else "")
    return hidden.rows(Table(heading, result.by_group.xs(metric, level="metric"), fields))


def reference_blocks(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    """Yield each compared metric against the reference."""
    if result.reference in hidden.groups:
        return
    sure = f"({level(result.credibility)} interval)"
    fields = [
        group_field(result.groups.columns),
        Field(f"Difference in points {sure}", _DIFFERENCE, units.CHANGE_IN_POINTS),
        Field(f"Ratio {sure}", _RATIO, units.RATIO),
        Field("p-value", "p_value", units.P_VALUE),
        Field("Shortfall", "shortfall", units.PEOPLE),
    ]
    reference = result.groups.called(result.reference)
    for at, metric in enumerate(compared_metrics(result)):
        frame = result.against_reference.xs(metric, level="metric")
        frame = frame[frame.index != result.reference]
        heading = f"{_name(metric)} against {reference}{within_what(result)}"
        heading += ", from the pooled model" * bool(result.question.pooling)
        # No test holds over a range, so such a rate has no p-value and no shortfall.
        shown = fields[:-2] if metric in result.ranged_metrics else fields
        yield hidden.rows(Table(heading, frame, shown))
        fits = at < MOST_PLOTS and len(hidden.groups) < len(frame) <= MOST_PLOTTED_GROUPS
        if fits and is_against_reference(result):
            caption = f"The difference in {words(metric)}. Zero is the reference group."
            yield Figure(partial(differences_figure, result, hidden, metric), caption)
    if set(compared_metrics(result)) <= set(result.ranged_metrics):
        return
    yield (
        "The shortfall is how many more of the group's people the rate would count if it were the "
        "reference's. The p-value is two-sided, and tests that the two rates are equal. Neither "
        "changes a verdict. Each interval and p-value holds by itself, so among many, expect a few "
        "to mislead."
    )


def is_against_reference(result: AuditTables) -> bool:
    """Whether a reference was named, or the gaps are adjusted, which `by_group` does not show."""
    return result.groups.reference is not None or result.adjusted_for is not None


def stratum_blocks(result: AuditTables, hidden: Hidden) -> Iterator[Block]:
    """Yield each stratum's own difference from the reference, for the heaviest strata."""
    if result.by_stratum is None or result.reference in hidden.groups:
        return
    sure = f"({level(result.credibility)} interval)"
    fields = [
        Field("Stratum", "stratum", units.TEXT),
        group_field(result.groups.columns),
        CASES,
        Field("Weight", "weight", units.SHARE),
        Field(f"Difference in points {sure}", _DIFFERENCE, units.CHANGE_IN_POINTS),
    ]
    reference = result.groups.called(result.reference)
    for metric, rates in result.by_stratum.groupby(level="metric", sort=False):
        others = rates[rates.index.get_level_values("group") != result.reference]
        shown = others[others["weight"].rank(method="first", ascending=False) <= _MOST_STRATA]
        cut = f" (the {len(shown)} heaviest of {len(others):,})" * (len(shown) < len(others))
        heading = f"{_name(metric)} against {reference} in each stratum{cut}"
        yield hidden.rows(Table(heading, shown, fields))


def within_what(result: AuditTables) -> str:
    """Return the words that say if gaps are within strata, or given controls."""
    said = {None: "", "strata": " within strata", "controls": " given the controls"}
    return said[result.adjusted_for]


def _name(metric: str) -> str:
    return f"The share {metric}" if metric.startswith("P(") else title(metric)
