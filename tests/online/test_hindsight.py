"""The audit and the guard, against a comparison of all pairs."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import subjfair as sf
from subjfair.auditing.hindsight import scan
from tests.online.helpers import random_metric

RATES = {
    "constant": lambda s: 0.7,
    "zero": lambda s: 0.0,
    "fading": lambda s: 0.1 * s,
    "hardening": lambda s: 2 / s,
    "lapsing": lambda s: 0.5 if s < 5 else np.inf,
}
SETTINGS = {
    "seed": st.integers(0, 2**32),
    "space": st.sampled_from(["table", "named", "function"]),
    "rate": st.sampled_from(list(RATES)),
    "fade": st.sampled_from([0, 0.001, 0.1]),
    "sign": st.sampled_from([1, -1]),
}


def random_log(seed, space, rate, fade, count=45):
    """Return contexts, values, the library's arguments, and the plain distance and slack."""
    rng = np.random.default_rng(seed)
    codes, values = rng.integers(0, 8, count), rng.normal(np.linspace(0, 3, count)).round(1)
    if space == "table":
        contexts, distance = codes, random_metric(rng, 8)
        table = distance
    else:
        points = rng.integers(0, 4, (8, 2)) / 4
        contexts, table = points[codes], np.abs(points[:, None] - points).sum(axis=2)
        distance = "cityblock" if space == "named" else lambda a, b: np.abs(a - b).sum()
    lipschitz = RATES[rate](1) if rate in ("constant", "zero") else RATES[rate]

    def slack(lag, a, b):
        return RATES[rate](lag) * table[a, b] if table[a, b] else 0

    options = {"distance": distance, "lipschitz": lipschitz, "fade": fade}
    return contexts, values, options, codes, table, slack


@given(
    **SETTINGS,
    criterion=st.sampled_from(["hindsight", "across_time"]),
    block=st.sampled_from([1, 50, 10**5]),
)
def test_the_audit_agrees_with_all_pairs(seed, space, rate, fade, sign, criterion, block):
    contexts, values, options, codes, table, slack = random_log(seed, space, rate, fade)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "_BLOCK_NUMBERS", block)
        result = sf.audit_hindsight(
            contexts, values, higher_is_better=sign > 0, criterion=criterion, **options
        )

    def gap(s, t):
        worse = sign * (values[s] - values[t])
        return worse if criterion == "hindsight" else abs(worse)

    def shortfall(s, t):
        return gap(s, t) - slack(t - s, codes[s], codes[t]) - fade * (t - s)

    worst = {t: max(shortfall(s, t) for s in range(t)) for t in range(1, len(values))}
    assert result.violations.shortfall.to_dict() == pytest.approx(
        {t: amount for t, amount in worst.items() if amount > 1e-9}
    )
    for row in result.violations.itertuples():
        t = row.Index
        assert shortfall(row.precedent, t) == pytest.approx(row.shortfall)
        assert abs(row.limit - row.decision) == pytest.approx(row.shortfall)
        assert row.distance == table[codes[t], codes[row.precedent]]


@given(**SETTINGS)
def test_the_guard_makes_the_least_change_that_is_fair(seed, space, rate, fade, sign):
    contexts, proposals, options, codes, _, slack = random_log(seed, space, rate, fade)
    guard = sf.HindsightGuard(higher_is_better=sign > 0, **options)
    made = [guard.decide(*pair) for pair in zip(contexts, proposals, strict=True)]
    values = [sign * decision.value for decision in made]

    def floor(s, t):
        return values[s] - slack(t - s, codes[t], codes[s]) - fade * (t - s)

    for t, decision in enumerate(made):
        assert all(values[t] >= floor(s, t) for s in range(t))
        if decision.precedent is None:
            assert decision.value == proposals[t]
        else:
            assert sign * proposals[t] < values[t] == floor(decision.precedent - 1, t)
    decisions = guard.history().decision
    assert sf.audit_hindsight(contexts, decisions, higher_is_better=sign > 0, **options).passed


@given(seed=SETTINGS["seed"], space=SETTINGS["space"], fade=SETTINGS["fade"])
@example(seed=375502, space="table", fade=0)  # The floor passes the ceiling by 1e-18.
def test_the_guard_can_keep_decisions_fair_across_time(seed, space, fade):
    contexts, proposals, options, codes, table, _ = random_log(seed, space, "constant", fade)
    guard = sf.HindsightGuard(criterion="across_time", **options)
    values = np.array([guard.decide(*pair).value for pair in zip(contexts, proposals, strict=True)])
    allowed = 0.7 * table[codes][:, codes] + fade * np.abs(np.subtract(*np.indices((45, 45))))
    assert (np.abs(values[:, None] - values) <= allowed + 1e-14).all()
    assert sf.audit_hindsight(contexts, values, criterion="across_time", **options).passed


@pytest.mark.parametrize("criterion", ["hindsight", "across_time"])
@pytest.mark.parametrize("count", [30, 1100])  # Past 1,000 contexts, a tree is searched.
def test_the_smallest_k_passes_and_nothing_smaller_does(criterion, count):
    rng = np.random.default_rng(0)
    points, values = rng.random((count, 3)), 1e4 * rng.random(count)

    def audit(lipschitz):
        options = {"distance": "euclidean", "lipschitz": lipschitz, "criterion": criterion}
        return sf.audit_hindsight(points, values, **options)

    smallest = audit(1).smallest_lipschitz
    assert audit(smallest).passed
    assert audit(float(audit(1).describe().split()[-1].rstrip("."))).passed
    assert len(audit(smallest * (1 - 1e-8)).violations) == 1


def test_no_k_excuses_a_fall_within_one_context():
    result = sf.audit_hindsight([1, 2, 1, 3], [5, 9, 4, 0], distance="euclidean", lipschitz=100)
    assert result.smallest_lipschitz == np.inf
    assert "1 of 4 decisions" in repr(result)
    assert "No K would pass" in repr(result)


def test_rounding_is_overlooked_and_a_cent_in_a_million_is_not():
    def passes(values, **options):
        return sf.audit_hindsight([0.2, 0.3], values, distance="cityblock", **options).passed

    assert passes([0.8, 0.7])
    assert passes([0.1, 0.0])
    assert not passes([1e-15, 0.0], lipschitz=0)
    assert not passes([1e6, 1e6 - 0.11])
    assert passes([1e6, 1e6 - 0.11], tolerance=0.01)


PRICES = pd.DataFrame(
    {
        "order": ["007", "008", "009"],
        "day": ["2024-03-01", "2024-01-15", "2024-02-01"],
        "town": ["Ayr", "Ayr", "Troon"],
        "price": [130, 100, 115],
    }
)
MILES = pd.DataFrame([[0, 8], [8, 0]], ["Ayr", "Troon"], ["Ayr", "Troon"])


def audit_prices(data=PRICES, **changes):
    options = {"distance": MILES, "higher_is_better": False, "times": "day", "ids": "order"}
    return sf.audit_hindsight("town", "price", data=data, **options | changes)


def test_prices_in_their_own_units_ordered_by_date():
    found = audit_prices().violations
    assert found[["precedent", "limit", "shortfall"]].to_dict("index") == {
        "009": {"precedent": "008", "limit": 108, "shortfall": 7},
        "007": {"precedent": "008", "limit": 100, "shortfall": 30},
    }
    for day in (pd.to_datetime(PRICES.day), pd.to_datetime(PRICES.day).dt.date, [3, 1, 2]):
        assert audit_prices(PRICES.assign(day=day)).violations.equals(found)
    assert audit_prices(PRICES.astype({"town": "category"})).violations.equals(found)
    assert audit_prices(criterion="across_time").violations.direction.tolist() == ["worse"] * 2
    assert audit_prices(times=None, ids=None).violations.index.tolist() == [2]


def test_other_kinds_of_frame_give_the_same_audit():
    polars = pytest.importorskip("polars")
    assert audit_prices(polars.from_pandas(PRICES)).violations.equals(audit_prices().violations)


def test_a_policys_history_passes():
    problem = sf.online.problems.loans()
    policy = sf.Ratchet(problem, 100)
    for step in range(80):
        policy.observe(policy.decide(step % 5).id, 0)
    options = {"data": policy.history(), "distance": problem.distance}
    assert "All 80 decisions are fair" in repr(sf.audit_hindsight("context", "decision", **options))
    assert not sf.audit_hindsight("context", "decision", criterion="across_time", **options).passed


def test_shared_times_are_reported():
    with pytest.warns(sf.SubjfairWarning, match="3 of 3 decisions share their time"):
        audit_prices(PRICES.assign(day="2024-01-01"))


@pytest.mark.parametrize(
    ("data", "changes", "message"),
    [
        (PRICES.assign(price=[1, None, 3]), {}, "'price' has no value in 1 of 3 rows"),
        (PRICES.assign(town=["Ayr", None, None]), {}, "'town' has no value in 2 of 3"),
        (PRICES.assign(price=["1", "high", "3"]), {}, "'price' must hold numbers"),
        (PRICES.assign(town="Oban"), {}, "'Oban' is not one of"),
        (PRICES.assign(day="01/02/2024"), {}, "year first"),
        (PRICES.iloc[:0], {}, "no decisions"),
        (PRICES, {"times": "days"}, "Did you mean 'day'"),
        (PRICES, {"distance": "euclidean"}, "'town' must hold numbers"),
        (PRICES, {"distance": "cosine"}, "one of 'euclidean'"),
        (PRICES, {"distance": lambda a, b: -1}, "negative"),
        (PRICES, {"lipschitz": lambda s: np.nan}, r"lipschitz\(1\)"),
        (PRICES, {"criterion": "ever"}, "criterion"),
        (PRICES, {"higher_is_better": "no"}, "True or False"),
        (PRICES, {"distance": lambda a, b: float(a == b)}, "1 from itself"),
        (
            PRICES.assign(town=[(1, 2), (1,), (3, 4)]),
            {"distance": "euclidean"},
            "rows of one length",
        ),
        (PRICES, {"tolerance": -1}, "tolerance"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(data, changes, message):
    with pytest.raises(sf.InputError, match=message):
        audit_prices(data, **changes)


def test_series_are_never_matched_by_position():
    with pytest.raises(sf.InputError, match="different indexes"):
        sf.audit_hindsight(PRICES.town, PRICES.price[::-1], distance=MILES)


@pytest.mark.parametrize(
    ("count", "repeats", "options", "message"),
    [
        (1_000_001, 1, {}, "distinct contexts, the limit is 1,000,000"),
        (1_000_001, 1000, {}, "distinct contexts, the limit is 1,000,000"),
        (50_001, 10_000, {"lipschitz": lambda s: s}, "varies with time, the limit is 50,000"),
        (5001, 1, {"distance": lambda a, b: 1 / 0}, "distinct contexts, the limit is 5,000"),
    ],
)
def test_too_long_a_log_is_refused(count, repeats, options, message):
    rows = np.arange(count)
    with pytest.raises(sf.InputError, match=message):
        sf.audit_hindsight(rows // repeats, rows, **{"distance": "euclidean"} | options)


def test_the_guard_refuses_bad_input_and_records_nothing():
    guard = sf.HindsightGuard("euclidean")
    assert guard.floor([0, 0]) == -np.inf
    guard.decide([0, 0], 10)
    for context, proposed, message in [
        ([0, 0], np.nan, "finite number"),
        ([0, 0], "5", "finite number"),
        ([0, np.nan], 5, "missing"),
        ([0, 0, 0], 5, "3 features, and earlier ones had 2"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            guard.decide(context, proposed)
    assert guard.floor([3, 4]) == 5
    assert "changed 0 of 1" in repr(guard)


def test_the_guard_matches_named_features_by_name_even_after_reopening(tmp_path):
    def reopened():
        return sf.HindsightGuard("euclidean", ledger=tmp_path / "guard.db")

    reopened().decide(pd.Series({"age": 30, "income": 2}), 10)
    swapped = {"income": 6, "age": 33}
    for context in (swapped, pd.Series(swapped), pd.DataFrame([swapped]), [33, 6]):
        assert reopened().floor(context) == reopened().decide(context, 0).value == 5
    with pytest.raises(sf.InputError, match="'wage', and needs one each of 'age', 'income'"):
        reopened().decide({"age": 30, "wage": 2}, 0)


def test_the_guard_takes_amounts_of_money():
    assert sf.HindsightGuard("euclidean").decide([1], Decimal("12.50")).value == 12.5


@pytest.mark.parametrize(
    "labels", [[("a",), ("b",)], [("a",), ("a", 1)], [("a", 1), "b"], [("a", None), ("a", 1)]]
)
def test_a_tuple_is_one_label_of_a_table(labels):
    result = sf.audit_hindsight(labels, [3, 1], distance=[[0, 1], [1, 0]], labels=labels)
    assert result.violations.loc[1, ["precedent_context", "shortfall"]].tolist() == [labels[0], 1]


@pytest.mark.parametrize("dtype", [object, "category"])
def test_numeric_times_are_numbers_whatever_holds_them(dtype):
    times = pd.Series([2, 1, 10], dtype=dtype)
    assert sf.audit_hindsight([0] * 3, [2, 1, 3], distance="euclidean", times=times).passed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": ["2024-01-01 10:00", "2024-01-01 11:00+05:00"]}, "Some times have a time zone"),
        ({"times": ["2024-01-01", "2024-01-01T01:00Z"]}, "Some times have a time zone"),
        ({"times": ["today", "2024-01-01"]}, "not 'today'"),
        ({"decisions": {2, 1}}, "one entry a decision"),
    ],
)
def test_a_log_whose_order_is_unknown_is_refused(changes, message):
    with pytest.raises(sf.InputError, match=message):
        sf.audit_hindsight([0, 0], **{"decisions": [2, 1]} | changes, distance="euclidean")


def test_a_distance_written_for_tuples_is_told_what_it_got():
    with pytest.raises(ValueError, match="reaches distance as a NumPy array"):
        sf.HindsightGuard(lambda a, b: 0 if a == b else 1).decide((1, 2), 0)
