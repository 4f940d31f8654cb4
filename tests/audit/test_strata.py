"""Gaps among comparable people."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import subjfair as sf
from subjfair.evidence.stratified import standardise
from tests.audit.rows import run_json

PARITY = sf.Gap("demographic_parity", 1)
BERKELEY = {
    "men": [(512, 825), (353, 560), (120, 325), (138, 417), (53, 191), (22, 373)],
    "women": [(89, 108), (17, 25), (202, 593), (131, 375), (94, 393), (24, 341)],
}


def table_of(groups):
    """Each group lists (selected, cases) by stratum."""
    rows = [
        (z, s, d, k if d else n - k)
        for z, strata in groups.items()
        for s, (k, n) in enumerate(strata)
        for d in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["z", "s", "d", "w"])


def audit_within(table, **options):
    given = {"sensitive_features": "z", "strata": "s", "counts": "w", "rng": 0}
    return sf.audit(None, "d", data=table, **given | options)


def test_berkeleys_admissions():
    result = audit_within(table_of(BERKELEY), reference="men")
    women = ("women", "selection_rate")
    assert round(result.overall.against_reference.loc[women, "difference"], 3) == -0.142
    assert round(result.against_reference.loc[women, "difference"], 3) == 0.018
    assert round(result.by_stratum.loc[(0, *women), "difference"], 3) == 0.203
    assert result.gaps.loc["demographic_parity", "observed"] == pytest.approx(0.018, abs=5e-4)
    # The average is inside the limit, and the first department is surely past it.
    gap = result.gaps.loc["demographic_parity"]
    assert (gap["upper"] < 0.05, gap["verdict"]) == (True, "undecided")
    assert result.assumptions.refuted == ("strata_agree",)
    labels = [text.get_text() for text in sf.plots.plot_gaps(result).get_yticklabels()]
    assert labels[:3] == ["women, overall", "women, within strata", "women in 0"]


def test_the_ratio_and_its_interval_are_mantel_haenszels_and_greenland_and_robins():
    (a, n), (c, m) = (
        np.array([[300, 90, 20], [1000, 200, 400]]),
        np.array([[90, 500, 50], [250, 900, 700]]),
    )
    table = table_of({"a": zip(a, n, strict=True), "b": zip(c, m, strict=True)})
    table["w"] *= 10
    a, n, c, m = 10 * a, 10 * n, 10 * c, 10 * m
    found = audit_within(table, reference="b").against_reference.iloc[0]
    top, bottom = (a * m / (n + m)).sum(), (c * n / (n + m)).sum()
    error = np.sqrt(((n * m * (a + c) - a * c * (n + m)) / (n + m) ** 2).sum() / top / bottom)
    assert found["ratio"] == pytest.approx(top / bottom)
    assert np.log(found["ratio_upper"] / found["ratio_lower"]) == pytest.approx(
        3.92 * error, rel=0.03
    )


@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_a_thin_stratums_variance_is_never_too_small_on_average(n):
    hits = np.arange(n + 1.0)[:, None, None].repeat(2, axis=1)
    variance = standardise(hits, np.full_like(hits, n), np.ones((2, 1)), False).variance[:, 0, 1]
    ratios = [
        stats.binom.pmf(range(n + 1), n, p) @ variance * n / p / (1 - p) for p in (0.5, 0.3, 0.05)
    ]
    assert ratios[0] == pytest.approx(1)
    assert min(ratios[1:]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(("strata", "n"), [(300, 1), (4, 100)])
def test_the_bounds_miss_as_often_as_they_say(strata, n):
    """At 70% each bound misses in 30%, so few samples tell if it is made too sure."""
    rng, runs = np.random.default_rng(0), 150
    rates, missed = np.linspace(0.5, 0.7, strata), np.zeros(2)
    for _ in range(runs):
        groups = {
            z: [(k, n) for k in rng.binomial(n, rates - gap)] for z, gap in enumerate([0, 0.2])
        }
        gaps = audit_within(table_of(groups), promises=PARITY, credibility=0.7).gaps.iloc[0]
        missed += [gaps["upper"] < 0.2, gaps["lower"] > 0.2]
    assert (missed <= stats.binom.ppf(1 - 1e-4, runs, [0.3, 0.15])).all()
    assert missed[0] >= stats.binom.ppf(1e-4, runs, 0.25)


def test_one_stratum_gives_the_plain_intervals_even_where_nobody_in_a_group_is_selected():
    result = audit_within(table_of({"a": [(0, 30)], "b": [(20, 2000)]}))
    found, plain = (r.against_reference.iloc[0] for r in (result, result.overall))
    assert plain["difference_upper"] <= found["difference_upper"] < 1.05 * plain["difference_upper"]


def test_strata_that_agree_draw_no_warning_and_more_rows_would_settle_them():
    groups = {"a": [(30, 100), (60, 100)], "b": [(31, 100), (61, 100)]}
    result = audit_within(table_of(groups), promises=sf.Gap("demographic_parity"))
    assert result.caveats == ()
    times = 1 + result.reasons["more_rows"].item() / 400
    for scale, verdict in ((0.7 * times, "undecided"), (times, "within")):
        larger = table_of(groups).assign(w=lambda t, scale=scale: (t.w * scale).round())
        assert audit_within(larger).gaps.loc["demographic_parity", "verdict"] == verdict


def test_cases_with_nobody_to_compare_are_counted_and_clear_nothing():
    groups = {"a": [(900, 3000), (50, 500)], "b": [(900, 3000), (0, 0)]}
    table = pd.concat([table_of(groups), table_of({"a": [(9, 9)], "b": [(0, 9)]}).assign(s=np.nan)])
    result = audit_within(table)
    assert result.gaps.loc["demographic_parity", "observed"] == 0
    assert "Of a, 14.5% have nobody of another group" in result.describe()
    assert "in their stratum: 518 cases." in result.describe()
    apart = audit_within(table_of({"a": [(30, 100), (0, 0)], "b": [(0, 0), (30, 100)]}))
    assert set(apart.gaps["verdict"]) == {"undecided"}
    assert "shares no stratum" in apart.describe()


def test_copies_of_one_person_add_nothing_within_strata():
    table = table_of({"a": [(30, 100), (60, 100)], "b": [(35, 100), (66, 100)]})
    people = table.loc[table.index.repeat(table.w)].reset_index(drop=True).reset_index()
    once = audit_within(people, counts=None)
    copied = audit_within(pd.concat([people] * 3), counts=None, clusters="index")
    pd.testing.assert_frame_equal(once.gaps, copied.gaps)


def test_the_command_takes_strata_that_are_cut_and_reports_them(tmp_path):
    table = table_of(BERKELEY).assign(y=1, s=lambda t: 10 * t.s + 5)
    table.to_csv(tmp_path / "cases.csv", index=False)
    options = ["--strata", "s", "--cut-at", "s=10,20,30,40,50", "--counts", "w"]
    options += ["--criterion", "demographic_parity", "--report", tmp_path / "audit.html"]
    found = run_json(tmp_path / "cases.csv", *options)
    assert found["overall"]["gaps"]["demographic_parity"]["verdict"] == "exceeds"
    first = found["by_stratum"][1]
    assert (first["stratum"], first["difference"]) == ("under 10", pytest.approx(0.2035, abs=1e-4))
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Each stratum", "Without the strata", "strata disagree"))


def test_a_ratios_interval_allows_for_the_chance_weights_of_unlike_strata():
    """Both strata have the same gap, so only a ratio feels how much each weighs."""
    rng, rates = np.random.default_rng(0), np.array([[0.15, 1.0], [0.002, 0.85]])
    shares, ratios = np.outer([0.1, 0.9], [0.9, 0.1]), []
    for _ in range(2000):
        n = rng.multinomial(20_000, shares.ravel()).reshape(2, 2)
        high, low = rng.binomial(n, rates) / n @ (n.prod(axis=0) / n.sum(axis=0))
        ratios.append(low / high)
    n = 20_000 * shares
    groups = {z: zip((n * rates)[z].round(), n[z].round(), strict=True) for z in (0, 1)}
    found = audit_within(table_of(groups), reference=0).against_reference.iloc[1]
    assert found["ratio_upper"] - found["ratio_lower"] == pytest.approx(
        3.92 * np.std(ratios), rel=0.1
    )


def test_large_clusters_in_the_one_shared_stratum_count_once_each():
    shared = pd.DataFrame({"z": np.repeat(["a", "b"], 40), "d": [0, 1] * 40, "s": 0, "w": 30})
    apart = pd.DataFrame({"z": np.repeat(["a", "b"], 3000), "d": [0, 1] * 3000, "w": 1})
    table = pd.concat([shared, apart.assign(s=apart.z)], ignore_index=True).reset_index()
    found = audit_within(table, clusters="index", promises=PARITY).gaps["upper"].item()
    once = audit_within(shared.assign(w=1), promises=PARITY).gaps["upper"].item()
    assert found == pytest.approx(once)


def test_thin_strata_with_gaps_of_opposite_sign_are_noticed():
    groups = {"a": [(2, 2), (0, 2)] * 100, "b": [(0, 2), (2, 2)] * 100}
    result = audit_within(table_of(groups), promises=sf.Gap("demographic_parity", 0.2))
    assert result.gaps["observed"].item() == pytest.approx(0)
    assert result.gaps["verdict"].item() == "undecided"
    assert result.assumptions.refuted == ("strata_agree",)


def test_the_group_that_shares_no_stratum_is_the_one_named():
    groups = {"a": [(30, 100), (0, 0)], "b": [(30, 100), (0, 0)], "c": [(0, 0), (3, 10)]}
    assert set(audit_within(table_of(groups)).reasons["group"]) == {"c"}


def test_many_rows_get_the_normal_bounds():
    groups = {"a": [(3000, 10_000), (18_000, 30_000)], "b": [(8000, 20_000), (7000, 10_000)]}
    weights = np.array([20_000 / 3, 7500]) / (20_000 / 3 + 7500)
    error = np.sqrt(weights**2 @ [0.21 / 10_000 + 0.24 / 20_000, 0.24 / 30_000 + 0.21 / 10_000])
    gap = audit_within(table_of(groups)).gaps.loc["demographic_parity"]
    assert [0.1 - gap["lower"], gap["upper"] - 0.1] == pytest.approx(
        [1.96 * error, 1.645 * error], rel=0.03
    )


def test_gaps_that_cancel_are_not_cleared_unless_the_user_asks_for_the_average():
    table = table_of({"a": [(2100, 3000), (900, 3000)], "b": [(900, 3000), (2100, 3000)]})
    assert set(audit_within(table).gaps["verdict"]) == {"undecided"}
    assert set(audit_within(table.assign(w=table.w // 30)).gaps["verdict"]) == {"undecided"}
    averaged = audit_within(table, assume="strata_agree")
    assert set(averaged.gaps["verdict"]) == {"within"}
    assert averaged.assumptions.overruled == ("strata_agree",)


def applicants(rates, n=20_000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"z": rng.integers(2, size=n), "s": rng.choice([*"pqr"], n)})
    return table.assign(d=1 * (rng.random(n) < np.take(rates, table.z))), rng.random(n)


@pytest.mark.parametrize("blank", [None, "Unknown"])
def test_a_stratum_that_is_blank_for_most_of_the_refused_gives_no_verdict(blank):
    table, uniform = applicants([0.65, 0.42])
    table["s"] = table.s.mask((table.d == 0) & (uniform < 0.9), blank)
    result = audit_within(table, counts=None)
    assert result.gaps.loc["impact_ratio", "lower"] > 0.8
    assert set(result.gaps["verdict"]) == {"undecided"}
    assert "strata_missing_at_random" in result.assumptions.refuted


def test_a_stratum_that_is_blank_at_random_is_cleared():
    table, uniform = applicants([0.5, 0.5])
    result = audit_within(table.assign(s=table.s.mask(uniform < 0.3)), counts=None)
    assert set(result.gaps["verdict"]) == {"within"}


def test_a_reversal_is_reported_only_if_it_is_sure():
    def reversals(result):
        return [caveat for caveat in result.caveats if "reverse" in caveat]

    simpson = {"a": [(700, 1000), (20, 200)], "b": [(170, 200), (250, 1000)]}
    assert reversals(audit_within(table_of(simpson)))
    # A plain gap overall, and one shared stratum in which chance points the other way.
    noise = {"a": [(700, 1000), (0, 0), (4, 10)], "b": [(0, 0), (300, 1000), (6, 10)]}
    result = audit_within(table_of(noise))
    assert not reversals(result)
    assert any("cut_at" in caveat for caveat in result.caveats)


def audit_of_cells(cells, promise):
    rows = [(z, s, d, n) for z, s, *counts in cells for d, n in enumerate(counts) if n]
    table = pd.DataFrame(rows, columns=["z", "s", "d", "n"])
    given = {"sensitive_features": "z", "strata": "s", "counts": "n", "promises": promise}
    return sf.audit(None, "d", data=table, rng=0, **given)


def test_a_stratum_of_refusals_does_not_excuse_blank_refusals():
    a = [("a", 0, 5000, 0), ("a", 1, 1000, 1500), ("a", 2, 375, 2125)]
    b = [("b", 0, 3000, 0), ("b", 1, 840, 1100), ("b", 2, 405, 1825), ("b", None, 2830, 0)]
    result = audit_of_cells(a + b, sf.Gap("demographic_parity"))
    assert result.gaps["verdict"].item() == "undecided"
    assert "strata_missing_at_random" in result.assumptions.refuted


def test_blanks_move_a_ratio_by_their_share_of_the_rates_within_strata():
    a = [("a", 0, 18_900, 770), ("a", None, 0, 330), ("a", 1, 12_000, 48_000)]
    b = [("b", 0, 19_240, 760), ("b", 1, 20, 80)]
    result = audit_of_cells(a + b, sf.Ratio())
    assert result.gaps["verdict"].item() == "undecided"
    assert result.assumptions.refuted == ("strata_missing_at_random",)
