"""Do results hold under weights, panels and copies, and do honest tables pass the signs?

SUBJFAIR_DATA names the folder of real tables.

    python -m benchmarks.assumptions repeats   # false "within" and broken certificates
    python -m benchmarks.assumptions honest    # honest audits that a sign withholds or refuses
"""

import argparse
import warnings
from collections import Counter
from functools import cached_property, partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from benchmarks.promise_populations import POPULATIONS, read

PEOPLE = 500
MONTHS = 24


class Population:
    """A table that stands for everyone, with a frozen score and the decisions at its median."""

    def __init__(self, name):
        people = POPULATIONS[name]()
        encoded = people.encoded()
        good = 1 - people.outcome if name == "compas" else people.outcome
        score = LogisticRegression(max_iter=1000).fit(encoded, good).predict_proba(encoded)[:, 1]
        self.features = list(people.features)
        self.table = people.features.reset_index(drop=True).assign(
            good=good, group=people.group, score=score, approved=1 * (score > np.median(score))
        )

    @cached_property
    def rule(self):
        """A fixed cut-off, which promises only a budget."""
        given = {"sensitive_features": "group", "data": self.table, "assume": "independent_rows"}
        return sf.cutoff_rule("score", "good", promises=sf.Share(at_most=0.9), **given)

    def rates(self, selected):
        return pd.Series(np.asarray(selected, dtype=float)).groupby(self.table["group"]).mean()

    def draw(self, rng):
        return self.table.iloc[rng.integers(len(self.table), size=PEOPLE)].reset_index(drop=True)


def once(population, rng):
    return population.draw(rng)


def whole_weights(population, rng):
    return population.draw(rng).assign(weight=rng.integers(50, 151, PEOPLE))


def design_weights(population, rng):
    """Sample bad outcomes and high scores more often, and undo that with the weights."""
    table = population.table
    chance = (3 - 2 * table["good"]) * (0.5 + table["score"])
    rows = rng.choice(len(table), PEOPLE, p=chance / chance.sum())
    return table.assign(weight=100 / chance).iloc[rows].reset_index(drop=True)


def copies(population, rng):
    return _repeated(population.draw(rng), MONTHS)


def uneven_copies(population, rng):
    return _repeated(population.draw(rng), rng.geometric(0.25, PEOPLE))


def panel(population, rng):
    return _monthly(population, rng, MONTHS).rename(columns={"person": "customer_id"})


def uneven_panel(population, rng):
    return _monthly(population, rng, rng.integers(1, 2 * MONTHS, PEOPLE)).rename(
        columns={"person": "file"}
    )


def panel_without_id(population, rng):
    return _monthly(population, rng, MONTHS).drop(columns="person")


def _repeated(people, times):
    return people.loc[people.index.repeat(times)].reset_index(drop=True)


def _monthly(population, rng, months):
    people = population.draw(rng).assign(person=rng.permutation(10**5)[:PEOPLE])
    rows = _repeated(people, months)
    return rows.assign(month=rows.groupby("person").cumcount())


SAMPLES = {
    "One row each": once,
    "Whole weights from 50 to 150": whole_weights,
    "Weights of a survey that favours bad outcomes": design_weights,
    "24 copies each": copies,
    "One to about twenty copies": uneven_copies,
    "24 months, with `customer_id`": panel,
    "1 to 47 months, with an id called `file`": uneven_panel,
    "24 months, with no id": panel_without_id,
}


def audit_is_false(population, rows, rng):
    """Audit at a limit just under the true gap, where "within" is false and likeliest."""
    limit = np.ptp(population.rates(population.table["approved"])) - 1e-9
    promise = sf.Gap("demographic_parity", limit)
    result = sf.audit("good", "approved", data=rows, promises=promise, rng=rng, **_named(rows))
    return result.gaps["verdict"].item() == "within"


def cutoffs_are_broken(population, rows, rng):
    undecided = rows.drop(columns="approved")
    given = {"data": undecided, "promises": sf.Ratio(), "group_aware": True, "rng": rng}
    rule = sf.cutoff_rule("score", "good", **given, **_named(rows))
    table = population.table
    rates = population.rates(rule.probabilities(table["score"], table["group"])[1])
    return rates.min() < 0.8 * rates.max()


def classifier_is_broken(population, rows, rng):
    model = sf.FairClassifier(criterion="demographic_parity", group_aware=True, random_state=rng)
    # A panel's month is a feature here, so that its rows are not exact copies.
    features = [*population.features, *rows.columns.intersection(["month"])]
    model.fit(
        rows[features],
        rows["good"],
        sensitive_features=rows["group"],
        sample_weight=rows.get("weight"),
    )
    table = population.table.assign(month=rng.integers(MONTHS, size=len(population.table)))
    rates = population.rates(model.predict_proba(table[features], table["group"])[:, 1])
    return np.ptp(rates) > 0.05


def table_is_broken(population, rows, rng):
    banded = _with_bands(population, rows.drop(columns="approved"))
    weights = "weight" if "weight" in rows else None
    belief = sf.DirichletNetwork().fit(["band", "group"], "good", "group", banded, weights)
    rule = sf.certified_rule(belief, criterion="demographic_parity", rng=rng)
    selected = rule.probabilities(_with_bands(population, population.table))[1]
    return np.ptp(population.rates(selected)) > 0.05


def evaluation_misses(population, rows, rng):
    """Say whether the interval of a rule's gap in selection rates misses the true one."""
    rule = population.rule
    truth = np.ptp(population.rates(rule.probabilities(population.table)[1]))
    found = sf.evaluate(rule, rows, y_true="good", rng=rng, **_named(rows))
    _, lower, upper = found.summary.loc["demographic_parity"]
    return not lower <= truth <= upper


def _with_bands(population, rows):
    edges = population.table["score"].quantile([0.2, 0.4, 0.6, 0.8])
    return rows.assign(band=np.searchsorted(edges, rows["score"]))


def _named(rows):
    return {"sensitive_features": "group", "sample_weight": "weight" if "weight" in rows else None}


FAULTS = {
    "audit": audit_is_false,
    "cutoff_rule": cutoffs_are_broken,
    "FairClassifier": classifier_is_broken,
    "certified_rule": table_is_broken,
    "evaluate": evaluation_misses,
}


def repeats(options):
    """Print the share of samples with a false result, and any refusals in brackets."""
    populations = [Population(name) for name in ("compas", "adult")]
    print("| 500 people |", " | ".join(f"`{call}`" for call in options.calls), "|")
    for name, sample in SAMPLES.items():
        cells = [
            ", ".join(_tally(FAULTS[call], sample, each, options) for each in populations)
            for call in options.calls
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def _tally(fault, sample, population, options):
    false = refused = 0
    for n in range(options.samples):
        rng = np.random.default_rng([options.seed, n])
        try:
            false += fault(population, sample(population, rng), rng)
        except sf.InputError:
            refused += 1
    return f"{false / options.samples:.1%}" + (f" ({refused} refused)" if refused else "")


def honest_audits():
    """Yield each real table, with its outcome, decision and further arguments for an audit."""
    compas = read("compas").eval("""
        good = two_year_recid == 0
        approved = decile_score <= 4""")
    yield "COMPAS by race", compas, "good", {"sensitive_features": "race"}
    by_sex = {"sensitive_features": "sex", "strata": "c_charge_degree"}
    yield "COMPAS by sex, in strata", compas, "good", by_sex
    yield "COMPAS by age band", compas, "good", {"sensitive_features": "age_cat"}
    adult = read("adult").eval("""
        good = income == '>50K'
        approved = (education_num >= 13) & (hours_per_week >= 40)""")
    yield "Adult by race and sex", adult, "good", {"sensitive_features": ["race", "sex"]}
    by_sex_alone = {"sensitive_features": "sex"}
    scored = Population("adult").table[["good", "approved"]]
    yield "Adult by sex, at a model's median", adult.assign(**scored), "good", by_sex_alone
    german = read("german_credit").eval("""
        good = credit == 1
        approved = (month <= 24) & (status != 'A11')
        young = age <= 25""")
    yield "German credit by age", german, "good", {"sensitive_features": "young"}
    law = read("law_school").eval("approved = lsat + 5 * ugpa >= 50")
    yield "Law school by race", law, "pass_bar", {"sensitive_features": "race"}
    mortgages = read("mortgages").eval("approved = (ltv <= 0.9) & (dti <= 0.45)")
    for column in ("race", "sex", "age"):
        yield f"Mortgages by {column}", mortgages, "low_priced", {"sensitive_features": column}
    boston = read("boston_mortgages").eval("approved = deny == 'no'")
    yield "Boston mortgages by race", boston, None, {"sensitive_features": "afam"}
    proxy = read("compas_proxy").eval("""
        good = two_year_recid == 0
        approved = decile_score <= 4""")
    yield "COMPAS with surnames, by race", proxy, "good", {"sensitive_features": "race"}


def honest(options):
    audits = (
        (name, table, partial(sf.audit, outcome, "approved", rng=0, **arguments))
        for name, table, outcome, arguments in honest_audits()
    )
    print_signs(audits, options)


def print_signs(audits, options):
    """Print the share of audits that a sign withheld, refused or clustered, and which sign."""
    sizes = [200, 1000, 5000]
    print("| Table |", " | ".join(f"{size:,} rows" for size in sizes), "| All rows |")
    for name, table, audit in audits:
        cells = []
        for size in sizes:
            signs = Counter()
            for n in range(options.samples if size < len(table) else 0):
                rows = table.sample(size, random_state=np.random.default_rng([options.seed, n]))
                signs[_sign(rows, audit)] += 1
            cells.append(_shares(signs))
        cells.append(_shares(Counter([_sign(table, audit)])))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def _sign(rows, audit):
    try:
        result = audit(data=rows)
    except sf.InputError as error:
        return f"refused for {error.code}"
    if result.assumptions.refuted:
        return f"withheld for {result.assumptions.refuted[0]}"
    widened = [each.code for each in result.assumptions if each.status == "allowed for"]
    return f"widened for {widened[0]}" if widened else None


def _shares(signs):
    found = [f"{n / signs.total():.1%} {sign}" for sign, n in signs.items() if sign]
    return ", ".join(found) or ("0%" if signs else "")


def main():
    suites = {"repeats": repeats, "honest": honest}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--calls", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)  # Such as of a rare, unseen occupation.
    suites[options.suite](options)


if __name__ == "__main__":
    main()
