"""Promises by class and against a reference, with significance and shortfall."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from subjfair.measures.significance import fisher_p_value

RATES = {"Asian": 0.9, "Black": 0.56, "White": 0.6}
CLASSES = {"race": "White", "sex": "m"}


def totals(rates, n=10_000):
    """Return a table in which each group has exactly its rate."""
    rows = [(g, d, round(n * (r if d else 1 - r))) for g, r in rates.items() for d in (0, 1)]
    return pd.DataFrame(rows, columns=["race", "approved", "n"])


def judged(rates, promise, n=10_000, **options):
    data = totals(rates, n).assign(job="a", repaid=np.nan)
    given = {"sensitive_features": "race", "counts": "n", "data": data, "rng": 0}
    return sf.audit(None, "approved", promises=promise, **given, **options)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    race = rng.choice([*RATES], 3000)
    sex = rng.choice(["f", "m"], 3000)
    probability = pd.Series(race).map(RATES) * np.where(sex == "f", 0.7, 1)
    frame = pd.DataFrame({"race": race, "sex": sex, "score": rng.random(3000).round(2)})
    frame["approved"] = (rng.random(3000) < probability).astype(int)
    frame["repaid"] = rng.integers(2, size=3000)
    frame["job"] = rng.choice(["a", "b"], 3000)
    frame["household"] = np.arange(3000) // 2
    frame["weight"] = rng.uniform(1, 3, 3000)
    return frame.assign(race=frame["race"].mask(rng.random(3000) < 0.2))


def by_class(data, outcome=None, **options):
    options = {"reference": CLASSES, "sensitive_features": [*CLASSES], "rng": 0} | options
    return sf.audit(outcome, "approved", data=data, **options)


@pytest.mark.parametrize("options", [{}, {"strata": "job"}])
@pytest.mark.parametrize(
    ("promise", "figure", "verdict"),
    [
        (sf.Ratio(), 0.56 / 0.9, "exceeds"),
        (sf.Ratio(reference="White"), 0.56 / 0.6, "within"),
        (sf.Ratio(reference="Black"), 1, "within"),
        (sf.Ratio(by="race", reference="Asian"), 0.56 / 0.9, "exceeds"),
        (sf.Gap("demographic_parity", 0.32), 0.34, "exceeds"),
        (sf.Gap("demographic_parity", 0.32, reference="White"), 0.3, "within"),
        (sf.Gap("demographic_parity", 0.2, reference="White"), 0.3, "exceeds"),
    ],
)
def test_only_the_reference_is_compared_with(promise, figure, verdict, options):
    found = judged(RATES, promise, n=40_000, **options).gaps.iloc[0]
    assert found["observed"] == pytest.approx(figure)
    assert found["verdict"] == verdict
    assert figure - 0.02 < found["lower"] <= figure <= found["upper"] + 1e-9 < figure + 0.02


def test_the_reason_names_the_reference():
    rates = {"Asian": 0.9, "Black": 0.3, "White": 0.6}
    reason = judged(rates, sf.Ratio(reference="White")).reasons.iloc[0]
    assert (reason["group"], reason["higher_group"]) == ("Black", "White")


def test_many_decisions_add_up_against_the_reference_only():
    shares = {"a": [40, 30, 20, 10], "r": [25, 25, 25, 25], "b": [10, 20, 30, 40]}
    rows = [(g, f"d{d}", 100 * n) for g, each in shares.items() for d, n in enumerate(each)]
    group, decision, n = zip(*rows, strict=True)
    promise = sf.Gap("demographic_parity", 0.3, reference="r")
    found = sf.audit(None, decision, sensitive_features=group, counts=n, promises=promise).gaps
    assert found.iloc[0][["observed", "verdict"]].tolist() == [pytest.approx(0.2), "within"]


def test_missing_outcomes_are_bounded_against_the_reference():
    cells = [(1, 1, 1), (1, 0, 1), (0, 1, 0), (0, 0, 0), (0, None, 0)]
    rows = [
        (group, decision, outcome, 20 if outcome is None else 9000 * (rate if hit else 1 - rate))
        for group, rate in RATES.items()
        for decision, outcome, hit in cells
    ]
    data = pd.DataFrame(rows, columns=["race", "approved", "repaid", "n"]).round()
    promises = [sf.Ratio("equal_opportunity"), sf.Ratio("equal_opportunity", reference="White")]
    given = {"sensitive_features": "race", "counts": "n", "missing_outcomes": "unknown"}
    result = sf.audit("repaid", "approved", data=data, promises=promises, rng=0, **given)
    assert result.gaps["verdict"].tolist() == ["exceeds", "within"]


@pytest.mark.parametrize(
    "options", [{}, {"strata": "job"}, {"clusters": "household"}, {"sample_weight": "weight"}]
)
def test_each_class_is_audited_as_its_column_alone(people, options):
    result = by_class(people, promises=sf.Ratio(), **options)
    for column, reference in CLASSES.items():
        promise = sf.Ratio(by=column, reference=reference)
        alone = by_class(
            people, sensitive_features=column, reference=None, promises=promise, **options
        )
        pd.testing.assert_frame_equal(result.gaps.loc[[promise.name]], alone.gaps)
        pd.testing.assert_frame_equal(result.by_class[column].by_group, alone.by_group)


def test_a_blank_or_a_group_left_out_of_one_class_stays_in_the_others(people):
    result = by_class(people, leave_out="Asian")
    rates = people.groupby("sex")["approved"].agg(["size", "mean"])
    assert result.selection.loc[["f", "m"], "n"].tolist() == rates["size"].tolist()
    ratio = result.against_reference.loc[("f", "selection_rate"), "ratio"]
    assert ratio == pytest.approx(rates.loc["f", "mean"] / rates.loc["m", "mean"])
    assert result.by_class["race"].groups.compared == ["White", "Black"]
    assert result.gaps.loc["impact_ratio by sex against m", "verdict"] == "exceeds"


def test_an_engine_gives_the_same_classes(people):
    counted = by_class(duckdb.from_df(people), "repaid")
    pd.testing.assert_frame_equal(counted.gaps, by_class(people, "repaid").gaps)


def test_labels_that_two_classes_share_stay_apart(people):
    data = people.assign(race=(people["race"] == "White") * 1, sex=(people["sex"] == "m") * 1)
    result = by_class(data, reference={"race": 1, "sex": 1}, promises=[sf.Ratio(), sf.Share(0.1)])
    assert result.selection.index.tolist() == [1, 0, "1 (sex)", "0 (sex)"]
    assert result.gaps.index.is_unique
    assert result.gaps.loc["share_selected", "observed"] == pytest.approx(data["approved"].mean())


@pytest.mark.parametrize(
    ("options", "argument"),
    [
        ({"reference": {"age": "young"}}, "by"),
        ({"reference": {"race": "Green"}}, "reference"),
        ({"reference": {}}, "reference"),
        ({"leave_out": "Green"}, "leave_out"),
        ({"leave_out": "White"}, "reference"),
        ({"promises": sf.Gap("mean", 100)}, "promises"),
    ],
)
def test_a_name_that_is_in_no_class_is_refused(people, options, argument):
    with pytest.raises(sf.InputError, match=f"^{argument} "):
        by_class(people, **options)


def test_a_hundred_groups_are_compared_within_strata():
    rates = {f"state {at}": 0.6 for at in range(99)} | {"last": 0.3}
    reason = judged(rates, sf.Ratio(reference="state 0"), n=500, strata="job").reasons.iloc[0]
    assert reason["group"] == "last"


@pytest.mark.slow
@pytest.mark.parametrize("strata", [None, "job"])
def test_verdicts_on_the_limit_are_wrong_no_more_often_than_stated(strata):
    rng = np.random.default_rng(0)
    n_samples = 300
    verdicts = {"one": [], "all": []}
    for _ in range(n_samples):
        for on_limit, others in {"one": 0.7, "all": 0.48}.items():
            true = {"White": 0.6, "a": 0.48, "b": others, "c": others, "d": others}
            rates = {group: rng.binomial(800, rate) / 800 for group, rate in true.items()}
            result = judged(rates, sf.Ratio(reference="White"), n=800, strata=strata)
            verdicts[on_limit].append(result.gaps["verdict"].item())
    most = stats.binom.ppf(0.9999, n_samples, 0.05)
    assert verdicts["one"].count("within") <= most
    assert verdicts["all"].count("exceeds") <= most


def test_the_bounds_against_a_reference_are_no_narrower_than_the_normal_ones():
    rates = {"White": 0.6, "a": 0.5, "b": 0.8, "c": 0.8}
    found = judged(rates, sf.Ratio(reference="White"), n=4000).gaps.iloc[0]
    error = np.sqrt((0.4 / 0.6 + 0.5 / 0.5) / 4000)  # of the logarithm
    # Each of three groups could prove a low ratio by chance, and only the lowest can hide one.
    assert np.log(found["upper"] / found["observed"]) / error == pytest.approx(2.128, abs=0.1)
    assert np.log(found["observed"] / found["lower"]) / error == pytest.approx(1.645, abs=0.17)


# Significance and shortfall


def test_the_textbook_significance_and_shortfall():
    hired = [1] * 12 + [0] * 28 + [1] * 48 + [0] * 32
    result = sf.audit(None, hired, sensitive_features=["f"] * 40 + ["m"] * 80)
    found = result.against_reference.xs("selection_rate", level="metric")
    assert found["p_value"].round(4).tolist() == [0.0034, 1]
    assert found["shortfall"].tolist() == pytest.approx([12, 0])


def test_fishers_p_is_scipys():
    rng = np.random.default_rng(0)
    tables = [*rng.integers(8, size=(60, 4)), *rng.poisson(1e5, (5, 4)), [900, 100, 500, 500]]
    for a, b, c, d in (map(int, table) for table in tables):
        if a + b and c + d:
            expected = stats.fisher_exact([[a, b], [c, d]]).pvalue
            assert fisher_p_value(a, b, c, d) == pytest.approx(expected, rel=1e-6, abs=0)


def test_significance_within_strata_is_that_of_berkeleys_admissions():
    men = [(512, 313), (353, 207), (120, 205), (138, 279), (53, 138), (22, 351)]
    women = [(89, 19), (17, 8), (202, 391), (131, 244), (94, 299), (24, 317)]
    rows = [
        (sex, department, admitted, each[1 - admitted])
        for sex, table in {"m": men, "f": women}.items()
        for department, each in enumerate(table)
        for admitted in (0, 1)
    ]
    sex, department, admitted, n = zip(*rows, strict=True)
    result = sf.audit(None, admitted, sensitive_features=sex, strata=department, counts=n)
    found = result.against_reference.loc[("f", "selection_rate")]
    assert found["p_value"] == pytest.approx(0.2323, abs=1e-4)  # R's mantelhaen.test
    expected = sum(sum(f) * m[0] / sum(m) - f[0] for m, f in zip(men, women, strict=True))
    assert found["shortfall"] == pytest.approx(expected)


def test_copies_of_a_person_add_no_significance():
    hired = np.repeat([1] * 12 + [0] * 28 + [1] * 48 + [0] * 32, 5)
    sex = np.repeat(["f"] * 40 + ["m"] * 80, 5)
    result = sf.audit(None, hired, sensitive_features=sex, clusters=np.arange(600) // 5)
    p_value = result.against_reference.loc[("f", "selection_rate"), "p_value"]
    assert p_value == pytest.approx(0.0034, rel=0.3)


# A cut-off for each group


@pytest.mark.parametrize("engine", [lambda frame: frame, duckdb.from_df])
def test_each_group_has_its_own_cutoff(people, engine):
    cutoffs = {"f": 0.3, "m": 0.55}
    given = {"sensitive_features": ["race", "sex"], "rng": 0}
    decided = people.assign(approved=(people["score"] >= people["sex"].map(cutoffs)) * 1)
    found = sf.audit(None, "score", cutoff=cutoffs, data=engine(people), **given)
    expected = sf.audit(None, "approved", data=decided, **given)
    pd.testing.assert_frame_equal(found.by_group, expected.by_group)


@pytest.mark.parametrize(
    "cutoff", [{"f": 0.3}, {"f": 0.3, "m": 0.4, "White": 0.5}, {"x": 1}, {"f": "median"}, {}]
)
def test_everyone_needs_exactly_one_cutoff(people, cutoff):
    with pytest.raises(sf.InputError, match=r"^cutoff "):
        sf.audit(None, "score", cutoff=cutoff, sensitive_features=["race", "sex"], data=people)


# The report and the command


def test_one_class_does_not_give_away_a_small_group_of_another(people):
    data = people.assign(race=people["race"].fillna("White"))
    data.loc[:2, "race"] = "Few"
    hidden = by_class(data).findings(hide_under=5).hidden
    assert "Few" in hidden.groups
    assert len(hidden.groups) == 2  # The sexes add up to everyone.


def test_crossed_groups_are_all_hidden_beside_a_class_if_one_is_small(people):
    data = people.dropna().reset_index()
    data.loc[:2, "race"] = "Few"
    result = by_class(data, reference=None, promises=[sf.Ratio(), sf.Ratio(by="sex")])
    crossed = result.by_class["race / sex"].groups.names
    assert result.findings(hide_under=5).hidden.groups.keys() >= set(crossed)


def drawn_intervals(ax):
    return sorted(tuple(segment[:, 0]) for segment in ax.collections[0].get_segments())


@pytest.mark.parametrize("plot", ["plot_audit", "plot_gaps"])
@pytest.mark.parametrize("options", [{}, {"strata": "job"}, {"controls": "job"}])
def test_a_plot_draws_what_it_draws_for_each_class_alone(people, plot, options):
    draw = getattr(sf.plots, plot)
    result = by_class(people, **options)
    alone = [row for part in result.by_class.values() for row in drawn_intervals(draw(part))]
    assert drawn_intervals(draw(result)) == sorted(alone)


def test_a_plot_of_gaps_names_each_class_and_leaves_out_those_without_the_metric(people):
    promises = [sf.Ratio(by="race", reference="White"), sf.Gap("accuracy_parity", by="sex")]
    result = by_class(people, "repaid", reference=None, promises=promises)
    race = result.by_class["race"].against_reference.xs("selection_rate", level="metric")
    ax = sf.plots.plot_gaps(result)
    assert ax.get_yticklabels()[0].get_text() == "race: Asian (vs White)"
    assert ax.collections[1].get_offsets()[0, 0] == 100 * race.loc["Asian", "difference"]
    assert len(drawn_intervals(sf.plots.plot_gaps(result, "accuracy"))) == 1


def test_the_plots_of_decisions_refuse_the_classes_of_another_audit(people):
    result = sf.audit_amounts(
        None, "score", sensitive_features=[*CLASSES], reference=CLASSES, data=people
    )
    with pytest.raises(sf.InputError, match="AmountAudit"):
        sf.plots.plot_gaps(result)


def run(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments)])


@pytest.mark.slow
def test_one_option_sets_each_class_against_its_reference(people, tmp_path):
    path = tmp_path / "people.csv"
    people[["race", "sex", "score"]].to_csv(path, index=False)
    options = "--decision score --sensitive race,sex --reference race=white --reference sex=m"
    options += " --cutoff f=0.3 --cutoff m=0.55 --assume independent_rows --json"
    note = "Too few <b>applicants</b>."
    found = run(path, *options.split(), "--report", tmp_path / "a.html", "--notes", note)
    printed = json.loads(found.stdout)
    expected = sf.audit(
        None,
        "score",
        cutoff={"f": 0.3, "m": 0.55},
        sensitive_features=[*CLASSES],
        reference=CLASSES,
        data=people,
    )
    observed = [each["observed"] for each in printed["gaps"].values()]
    assert observed == pytest.approx(expected.gaps["observed"].tolist())
    assert printed["by_class"]["race"]["reference"] == "White"
    assert "Too few &lt;b&gt;applicants" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "options",
    ["--reference f --reference m", "--reference age=young --reference sex=m", "--notes lost"],
)
def test_options_that_would_be_lost_are_refused(people, tmp_path, options):
    people.to_csv(tmp_path / "people.csv", index=False)
    given = f"--decision approved --sensitive sex {options}"
    found = run(tmp_path / "people.csv", *given.split())
    assert found.exit_code != 0
    assert options.split()[0] in found.output
