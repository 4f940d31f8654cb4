"""`subjfair demo`: from a PyMC model of past loans to four rules, and on to a new market."""

import inspect
import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from subjfair.cli.app import app, plain_messages

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

# Each label as a number of steps from the middle, which is how the model reads it.
_GRADES = {
    "income": {"low": -1.0, "middle": 0.0, "high": 1.0},
    "history": {"defaults": -1.5, "late": -0.5, "short": 0.5, "clean": 1.5},
}
# NUTS slows with each loan. So of twice as many or more, the rest only check the certified rule.
_FITTED = 5000
_FRESH_ROWS = 1_000_000
_GAIN = 2
_LOSS = 3
_TOLERANCE = 0.1
_HORIZON = 5000
_TRUE_MARKET = "rising"


@app.command()
def demo(
    rows: Annotated[int, typer.Option(min=100, max=10**7, help="How many past loans.")] = 5000,
    seed: Annotated[int, typer.Option(min=0, help="Which sample of the population.")] = 0,
) -> None:
    """Fit a PyMC model of past loans, compare four rules from it, and enter a new market."""
    with plain_messages():
        import numpy as np

        import subjfair as sf

        rng = np.random.default_rng(seed)
        past = sf.datasets.make_lending(rows, rng=rng)
        fitted = rows if rows < 2 * _FITTED else _FITTED
        belief = _fit(past.iloc[:fitted], rng)
        _show_checks(belief)
        _compare_rules(belief, past.iloc[fitted:], rng)
        _enter_market(np.random.default_rng(seed))
        _say("", "For your own model, see help(subjfair.from_regression).")


def _fit(past: "pd.DataFrame", rng: "np.random.Generator") -> Any:
    import subjfair as sf

    _heading(f"1. A PyMC model of {len(past):,} past loans")
    _say("The applicants are generated. Each is in one of two groups, which no rule reads.", "")
    # PyMC takes seconds to import, so the reader is given something first.
    from subjfair.mcmc.lending import lending_model

    source = inspect.getsource(lending_model)
    model_block = source[source.index("    with pm.Model") : source.rindex("    return")]
    _say(*textwrap.indent(textwrap.dedent(model_block), "  ").splitlines())
    _say("", "Compiling and sampling...")
    loans = _graded(past)
    return sf.from_regression(
        lending_model(loans),
        data=loans,
        outcome="repaid",
        sensitive_features="group",
        chains=2,
        rng=rng,
        progress=False,
    )


def _show_checks(belief: Any) -> None:
    checks = belief.diagnostics
    r_hat = checks.table["r_hat"].max()
    effective = checks.table[["ess_bulk", "ess_tail"]].min(axis=None)
    _say("")
    _heading("2. ArviZ checks the fit")
    _say(
        f"In {checks.chains} chains of {checks.draws} draws, {checks.divergences} diverged.",
        f"R-hat is at most {r_hat:.3f}, and the effective sample size at least {effective:,.0f}.",
        belief.predictive_check(rng=0).describe(),
    )


def _compare_rules(belief: Any, unfitted: "pd.DataFrame", rng: "np.random.Generator") -> None:
    import pandas as pd

    import subjfair as sf
    from subjfair.presenting import units
    from subjfair.presenting.blocks import Field, Table

    utility = pd.DataFrame({"refuse": [0, 0], "approve": [-_LOSS, _GAIN]})
    check: dict[str, Any] = {}
    if len(unfitted):
        check = {"held_out": _counted(unfitted), "counts": "n"}
    certified = sf.certified_rule(belief, utility, tolerance=_TOLERANCE, rng=rng, **check)
    credible = sf.credible_rule(belief, utility, fairness_weight=0.98, rng=rng)
    rules = {
        "Bayes: the most expected profit": sf.bayes_rule(belief, utility),
        "Thompson: the best under one random draw": sf.thompson_rule(belief, utility, rng=rng),
        "Credible: profit weighed against unfairness": credible,
        f"Certified: a gap of at most {100 * _TOLERANCE:g} points": certified,
    }
    fresh = _counted(sf.datasets.make_lending(_FRESH_ROWS, rng=rng))
    columns: dict[str, Any] = {"y_true": "repaid", "sensitive_features": "group", "counts": "n"}
    truth = {
        name: sf.evaluate(rule, fresh, rng=rng, **columns).summary["mean"]
        for name, rule in rules.items()
    }
    frame = pd.DataFrame(truth).T.rename_axis("rule")
    fields = [
        Field("Rule", "rule", units.TEXT),
        Field("Profit", "utility", units.UTILITY),
        Field("True gap, in points", "equalized_odds", units.POINTS),
    ]
    _say("")
    _heading(f"3. Four rules from that posterior, tried on {_FRESH_ROWS:,} new applicants")
    if len(unfitted):
        _say(f"The other {len(unfitted):,} past loans check the certified rule.")
    _say(
        f"A repaid loan earns {_GAIN}, and a default costs {_LOSS}. Profit is for each applicant.",
        Table("", frame, fields),
        "The gap is between the groups' approval rates, among people who would repay",
        "or among those who would not, whichever is larger (equalized odds).",
        "Only the certified rule makes a promise. It may fail for one sample in twenty.",
    )


def _enter_market(rng: "np.random.Generator") -> None:
    import pandas as pd

    import subjfair as sf
    from subjfair.presenting import units
    from subjfair.presenting.blocks import Table

    problem = sf.online.problems.loans("scaled")
    policy = sf.BayesianCafe(problem, horizon=_HORIZON)
    bands = rng.choice(problem.contexts, _HORIZON)
    explored = 0
    for band in bands.tolist():
        explored += policy.exploring
        loan = policy.decide(band)
        chances = problem.probabilities(loan.value, band, _TRUE_MARKET)
        policy.observe(loan.id, rng.choice(len(chances), p=chances))
    decisions = policy.history()["decision"].to_numpy()
    audit = sf.audit_hindsight(bands, decisions, distance=problem.distance)

    loans = {
        "At first": policy.epsilon,
        "At the end": policy.rule,
        "Best fair loan": sf.lipschitz_rule(problem, _TRUE_MARKET),
    }
    ending = "It is still exploring at the end."
    if not policy.exploring:
        ending = f"After {explored:,} small loans, it settles on {policy.chosen!r}."
    _say("")
    _heading("4. Bayesian CAFE enters a new market")
    _say(
        f"It has {len(problem.hypotheses)} hypotheses about the risk in each band of applicant.",
        f"The true one is {_TRUE_MARKET!r}: the higher the band, the more who default.",
        ending,
        Table.of(
            "Share of the full loan that each band is offered",
            pd.DataFrame(loans).rename_axis("Band"),
            units.SHARE,
        ),
        f"Of {_HORIZON:,} applicants, {len(audit.violations):,} were treated worse than a similar "
        "person before them.",
    )


def _graded(loans: "pd.DataFrame") -> "pd.DataFrame":
    grades = {name: loans[name].map(steps).astype(float) for name, steps in _GRADES.items()}
    return loans.assign(**grades)


def _counted(loans: "pd.DataFrame") -> "pd.DataFrame":
    """Return each kind of applicant once, with their number as ``n``."""
    return _graded(loans.value_counts([*_GRADES, "group", "repaid"]).reset_index(name="n"))


def _heading(text: str) -> None:
    _say(text, bold=True)


def _say(*blocks: Any, bold: bool = False) -> None:
    from subjfair.presenting.text import print_blocks

    print_blocks(*blocks, bold=bold)
