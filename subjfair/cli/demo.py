"""`subjfair demo`: the main job on generated loans, where the truth can be checked."""

from typing import Annotated

import typer

from subjfair.cli.app import app, plain_messages
from subjfair.cli.fit_options import DEFAULT_FAIRNESS_WEIGHT

_FEATURES = ["income", "history", "district"]
_RATES = {
    "selection_rate": "approved",
    "true_positive_rate": "good borrowers approved",
    "false_positive_rate": "defaulters approved",
}


@app.command()
def demo(
    rows: Annotated[int, typer.Option(min=100, max=10**7, help="How many past loans.")] = 5000,
    seed: Annotated[int, typer.Option(min=0, help="Which sample of the population.")] = 0,
) -> None:
    """Fit rules to generated loans, and show what was predicted beside what is true."""
    with plain_messages():
        from subjfair.base.progress import working
        from subjfair.base.wording import TextTable, interval, share
        from subjfair.beliefs.dirichlet import DirichletNetwork
        from subjfair.cli.printing import say, show
        from subjfair.datasets.lending import lending_population, make_lending
        from subjfair.rules.balanced.credible import credible_rule
        from subjfair.rules.certified.from_belief import certified_rule
        from subjfair.rules.evaluating.evaluation import evaluate
        from subjfair.rules.sampling.bayes import bayes_rule

        with working("Fitting"):
            cases, truth = make_lending(rows, rng=seed), lending_population(_FEATURES)
            belief = DirichletNetwork().fit(_FEATURES, "repaid", "group", data=cases)
            rules = {
                "Certified rule: the most accurate that can make the promise": certified_rule(
                    belief, rng=seed
                ),
                "Unconstrained rule: accuracy alone": bayes_rule(belief),
                "Credible rule: trades accuracy for fairness, with no promise": credible_rule(
                    belief, fairness_weight=DEFAULT_FAIRNESS_WEIGHT
                ),
            }
            found = {
                name: (evaluate(rule, belief, rng=seed), evaluate(rule, truth))
                for name, rule in rules.items()
            }

        certified, plain, _ = (true for _, true in found.values())
        gap, plain_gap = (each.gaps.loc["equalized_odds", "mean"] for each in (certified, plain))
        certificate = next(iter(rules.values())).certificate
        assert certificate is not None
        say(
            f"A lender has {rows:,} past loans, and decides from income, credit history and "
            "district, never from the applicant's group. The loans are generated, so the truth "
            "about all future applicants is known, though not to the rules."
        )
        say("\nThe promise", bold=True)
        say(
            f"{certificate.promise} That gap is the larger of two differences between the groups: "
            "in how often good borrowers are approved, and in how often defaulters are."
        )
        say(
            f"\nThe promise was {'kept' if gap <= certificate.tolerance else 'broken'}: the true "
            f"gap is {gap:.1%}, against {plain_gap:.1%} for the unconstrained rule. Accuracy is "
            f"{certified.utility:.1%} against {plain.utility:.1%}.",
            bold=True,
        )
        for name, (predicted, true) in found.items():
            pairs = {
                "Accuracy": [each.summary.loc["utility"] for each in (predicted, true)],
                "Gap": [each.summary.loc["equalized_odds"] for each in (predicted, true)],
            }
            for metric, words in _RATES.items():
                for group in belief.space.groups.labels:
                    rates = [each.by_group.loc[(group, metric)] for each in (predicted, true)]
                    pairs[f"{words.capitalize()}, {group}"] = rates
            lines = [[row, interval(p), share(t["mean"])] for row, (p, t) in pairs.items()]
            show(TextTable(name, ["", "Predicted (95% interval)", "True"], lines))
        say(
            "\nAbout one interval in twenty misses the truth, and they tend to miss together, "
            "since they rest on one sample; --seed draws another. The promise limits the gap from "
            "above only, so the gap's two-sided interval may end a little past it."
        )
        say("\nFor your own table, see: subjfair fit --help")
