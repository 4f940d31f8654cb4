"""`subjfair fit`: from a table of past cases to a saved rule."""

from pathlib import Path
from typing import Annotated, Any

import typer

from subjfair.base.limits import HIDE_UNDER
from subjfair.cli import fit_options as option
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.options import (
    AsJson,
    HideUnder,
    Positive,
    Report,
    split_names,
)
from subjfair.cli.row_options import RowOptions
from subjfair.cli.sections import Sectioned


@app.command(cls=Sectioned)
@with_bundles
def fit(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="Past cases, one in each row.")],
    context: typer.Context,
    *,
    sensitive: option.Sensitive,
    outcome: option.Outcome = None,
    positive: Positive = None,
    rows: RowOptions,
    missing_outcomes: option.MissingOutcomes = None,
    score: option.Score = None,
    lower_is_better: option.LowerIsBetter = False,
    features: option.Features = None,
    categorical: option.Categorical = None,
    model: option.Model = None,
    bins: option.Bins = 5,
    fairness_weight: option.FairnessWeight = None,
    randomized: option.Randomized = True,
    monotone: option.Monotone = False,
    tolerance: option.Tolerance = None,
    criterion: option.Criterion = None,
    min_ratio: option.MinRatio = None,
    ratio_criterion: option.RatioCriterion = None,
    max_share: option.MaxShare = None,
    min_share: option.MinShare = None,
    credibility: option.Credibility = None,
    selected: option.Selected = None,
    pool: option.Pool = None,
    leave_out: option.LeaveOut = None,
    exact: option.Exact = None,
    false_positive_cost: option.FalsePositiveCost = None,
    false_negative_cost: option.FalseNegativeCost = None,
    stakes: option.Stakes = None,
    group_aware: option.GroupAware = False,
    out: option.Out,
    report: Report = None,
    hide_under: HideUnder = HIDE_UNDER,
    as_json: AsJson = False,
    file: FileOptions,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the folds and the draws.")] = 0,
) -> None:
    """Fit a fair decision rule to past cases, and show what it will do.

    The rule is the most useful one found that keeps the promises: cut-offs on a --score that you
    have, or a rule learned from --features. If no promise is stated, cut-offs promise four fifths,
    the learner promises a gap of at most 0.05, and a table trades utility against fairness.
    """
    with plain_messages() as notes:
        from subjfair.base.progress import working
        from subjfair.base.storage import atomic_path
        from subjfair.cli import fit_kinds, fit_output, fit_rules
        from subjfair.cli.fit_input import Roles, read_past
        from subjfair.cli.fit_promises import nearest_as_option, stated_promises
        from subjfair.cli.printing import print_json, say, show

        given = _given(context)
        asked, promises = fit_kinds.kind_asked(given), stated_promises(given)
        refuse_overwriting([cases], rule=out, report=report)
        read, codes = split_names(features), split_names(categorical) or []
        roles = Roles(sensitive, outcome, score, rows, stakes, read, codes)

        with atomic_path(out, "rule") as unfinished:
            past = read_past(cases, roles, group_aware, file)
            kind = fit_kinds.kind_for(past, bins, given) if asked == "table" else asked
            keywords = fit_rules.library_keywords(past, given, promises)
            shared = {"positive": keywords["positive"], "credibility": credibility or 0.95}
            belief = None
            if kind not in ("score", "learner"):  # A sampler shows its own progress.
                fit_kinds.check_belief(kind, past, given)
                belief = fit_rules.fit_belief(kind, past, bins, seed, group_aware)
            with working("Choosing the rule"), nearest_as_option():
                if belief is None:
                    make = fit_rules.fit_cutoffs if kind == "score" else fit_rules.fit_learner
                    fitted = fit_output.of_scores(make(past, seed, **keywords), past)
                else:
                    rule = fit_rules.rule_from(belief, seed, **keywords)
                    fitted = fit_output.of_belief(kind, rule, belief, past, rng=seed, **shared)
                if as_json and kind != asked:
                    free = fit_rules.fit_unconstrained(past, keywords)
                    fitted = fit_output.in_place_of_table(fitted, free, past, rng=seed, **shared)
            fitted.rule.save(unfinished)
            if report is not None:
                from subjfair.report import write_report

                title = f"A rule fitted to {cases.name}"
                write_report(
                    fitted.rule,
                    report,
                    title=title,
                    notes=notes,
                    hide_under=hide_under,
                    **fitted.for_report,
                )

        if as_json:
            print_json(fitted.format, {"rule": str(out), **fitted.figures}, notes)
        else:
            show(*fitted.blocks)
            say(f"\nSaved the rule to {out}. Apply it with subjfair decide.")
            if report is not None:
                say(f"Wrote the report to {report}.")


def _given(context: typer.Context) -> dict[str, Any]:
    """Return the options that were typed, so that even one at its default is never ignored."""
    typed = {name: context.get_parameter_source(name) for name in context.params}
    return {
        n: context.params[n] for n, source in typed.items() if source and source.name != "DEFAULT"
    }
