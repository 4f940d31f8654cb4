"""`subjfair fit`: from a table of past cases to a saved rule."""

from pathlib import Path
from typing import Annotated, Any

import typer

from subjfair.base.errors import InputError
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.options import (
    AsJson,
    Decimal,
    Encoding,
    Positive,
    Report,
    Sheet,
    Weights,
    split_names,
)
from subjfair.promises.criteria import CERTIFIABLE

# Dependence is small beside accuracy, so a lower weight hardly changes the rule.
DEFAULT_FAIRNESS_WEIGHT = 0.95


@app.command()
def fit(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="Past cases, one in each row.")],
    outcome: Annotated[str, typer.Option(metavar="COL", help="What the rule should predict.")],
    sensitive: Annotated[
        list[str], typer.Option(metavar="COL", help="The groups. Repeat it to cross columns.")
    ],
    out: Annotated[Path, typer.Option(metavar="RULE", help="Where to save the rule, as JSON.")],
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="COL,COL", help="What the rule reads. [default: all other columns]"),
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="COL,COL", help="Features whose numbers are codes, not amounts."),
    ] = None,
    bins: Annotated[int, typer.Option(help="The most bins that a numeric feature gets.")] = 5,
    weights: Weights = None,
    positive: Positive = None,
    false_positive_cost: Annotated[
        float | None,
        typer.Option(metavar="COST", help="The cost of a false positive. [default: 1]"),
    ] = None,
    false_negative_cost: Annotated[
        float | None,
        typer.Option(metavar="COST", help="The cost of a false negative. [default: 1]"),
    ] = None,
    fairness_weight: Annotated[
        float | None,
        typer.Option(
            metavar="0..1",
            help="How much fairness counts against utility, where no promise is asked for. "
            f"[default: {DEFAULT_FAIRNESS_WEIGHT}]",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="GAP", help="Promise that the gap is at most this, such as 0.05."),
    ] = None,
    credibility: Annotated[
        float | None,
        typer.Option(metavar="0..1", help="How sure the promise is. [default: 0.95]"),
    ] = None,
    criterion: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"The gap that is promised: {', '.join(CERTIFIABLE)}. [default: equalized_odds]",
        ),
    ] = None,
    pool: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP", help="Repeat it for groups that the promise counts as one."),
    ] = None,
    leave_out: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP", help="A group to which nothing is promised. Repeatable."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the posterior draws.")] = 0,
    report: Report = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
) -> None:
    """Fit a fair decision rule to past cases, and show it beside the unconstrained one.

    With --tolerance, --credibility or --criterion, the rule is the most useful one that can
    promise a small gap between groups. Otherwise it trades utility against fairness.
    """
    with plain_messages() as notes:
        from subjfair.base.progress import working
        from subjfair.base.storage import atomic_path
        from subjfair.cli.fit_input import error_costs, find_groups, read_belief, weight_for_costs
        from subjfair.cli.fit_output import fit_as_json, show_fit
        from subjfair.cli.printing import print_json, say
        from subjfair.rules.balanced.credible import credible_rule
        from subjfair.rules.certified.from_belief import certified_rule
        from subjfair.rules.evaluating.comparison import compare_with_unconstrained

        asked = {"tolerance": tolerance, "credibility": credibility, "criterion": criterion}
        promise: dict[str, Any] = {
            name: value for name, value in asked.items() if value is not None
        }
        if promise and fairness_weight is not None:
            raise InputError(f"Give --fairness-weight or --{next(iter(promise))}, not both.")
        if (pool or leave_out) and not promise:
            raise InputError("--pool and --leave-out shape a promise, so they need --tolerance.")
        refuse_overwriting([out, report], [cases])

        with atomic_path(out) as unfinished:
            with working("Reading the cases"):
                belief, label = read_belief(
                    cases,
                    outcome=outcome,
                    sensitive=sensitive,
                    features=split_names(features),
                    categorical=split_names(categorical) or [],
                    bins=bins,
                    weights=weights,
                    positive=positive,
                    encoding=encoding,
                    decimal=decimal,
                    sheet=sheet,
                )
            utility = error_costs(belief, label, false_positive_cost, false_negative_cost)
            with working("Choosing the rule"):
                if promise:
                    promise["pool"] = find_groups(belief, pool)
                    promise["leave_out"] = find_groups(belief, leave_out)
                    rule = certified_rule(belief, utility, positive=label, rng=seed, **promise)
                else:
                    weight = DEFAULT_FAIRNESS_WEIGHT if fairness_weight is None else fairness_weight
                    rule = credible_rule(belief, utility, weight_for_costs(weight, utility))
            level = 0.95 if credibility is None else credibility
            shared: dict[str, Any] = {"positive": label, "credibility": level, "rng": seed}
            with working("Working out what it will do"):
                comparison = compare_with_unconstrained(rule, belief, **shared)
            rule.save(unfinished)
            if report is not None:
                from subjfair.report import write_report

                title = f"A rule fitted to {cases.name}"
                write_report(rule, report, belief=belief, title=title, notes=notes, **shared)

        if as_json:
            print_json("fit", {"rule": str(out), **fit_as_json(belief, comparison)}, notes)
        else:
            show_fit(belief, comparison)
            say(f"\nSaved the rule to {out}. Apply it with subjfair decide.")
            if report is not None:
                say(f"Wrote the report to {report}.")
