import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import subjfair as sf
from subjfair.promises.criteria import CRITERIA
from tests.monitoring.batches import PARITY, add, drawn, totals

EVEN = {0: 20000, 1: 20000}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_an_alarm_is_not_said_to_lack_data(rng):
    monitor = add(sf.Monitor(PARITY), drawn(rng, 3000, a=0.2, b=0.8))
    assert monitor.verdict == "exceeds"
    assert "no data" not in str(monitor)


def test_an_alarm_names_its_batch_rate_and_groups_and_stands(rng):
    monitor = sf.Monitor(sf.Ratio("equalized_odds"), 0.9999)
    for month in range(4):
        table = drawn(rng, 3000, a=0.5, b=0.5, c=0.5)
        if month == 2:
            table.loc[(table.z == "b") & (table.y == 0), "d"] = 0
            table.loc[(table.z == "c") & (table.y == 0) & (table.index % 3 > 0), "d"] = 1
        add(monitor, table, name=f"month {month}")
    alarm = monitor.gaps.iloc[0]
    assert [*alarm[["last_batch", "metric", "group", "higher_group"]]] == [
        *(3, "false_positive_rate", "b", "c")
    ]
    assert monitor.verdict == "exceeds"
    assert "batch 3 (month 2): the equalized odds ratio is below 0.8" in monitor.describe()
    assert "exceeds" not in monitor.describe()


def test_within_names_its_period_and_assumptions():
    monitor = sf.Monitor(PARITY)
    for extra in range(5):
        add(monitor, totals(a={0: 700, 1: 700}, b={0: 700, 1: 700 + extra}))
    assert monitor.history["verdict"].iloc[0] == "undecided"
    assert "In batches 4 to 5, taken together, the demographic parity gap is within" in str(monitor)
    assert "This assumes that each batch is a random sample" in monitor.findings().headline


@pytest.mark.parametrize("kind", [sf.Gap, sf.Ratio])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_batchs_own_figure_is_its_audits(kind, criterion, rng):
    table = drawn(rng, a=0.3, b=0.5, c=0.6)
    audit = sf.audit("y", "d", sensitive_features="z", data=table, promises=kind(criterion))
    found = add(sf.Monitor(kind(criterion)), table).history["observed"].item()
    assert found == pytest.approx(audit.gaps["observed"].item())


def test_small_shifts_across_many_decisions_add_up():
    a, b = ({d: 250_000 + sign * 10_000 * (-1) ** d for d in range(4)} for sign in (1, -1))
    monitor = add(sf.Monitor(sf.Gap("demographic_parity", 0.03)), totals(a=a, b=b))
    assert monitor.gaps["observed"].item() == pytest.approx(0.04)
    assert (monitor.verdict, monitor.gaps["metric"].item()) == ("exceeds", "P(decision=0 or 2)")


def test_a_group_may_come_late_or_stay_away():
    monitor = add(sf.Monitor(PARITY), totals(m=EVEN))
    assert monitor.verdict == "undecided"
    assert add(monitor, totals(m=EVEN, x=EVEN)).verdict == "within"
    assert add(monitor, totals(a={1: 1}, x=EVEN)).verdict == "undecided"
    assert "selection rate of group 'a'" in monitor.describe()
    add(monitor, totals(a={0: 900, 1: 100}, m=EVEN))
    assert [*monitor.gaps.iloc[0][["verdict", "group", "higher_group"]]] == ["exceeds", "a", "m"]


def test_a_rate_with_no_cases_is_never_within():
    table = totals(a=EVEN, b=EVEN).assign(y=[1, 1, 0, 0])
    assert add(sf.Monitor(sf.Gap("equal_opportunity", 1)), table).verdict == "undecided"


def test_rows_with_one_decision_are_never_within():
    monitor = add(sf.Monitor(PARITY), totals(a={1: 9000}, b={1: 9000}))
    assert monitor.verdict == "undecided"
    assert "Every decision is the same" in monitor.describe()


def test_a_label_that_the_first_batch_lacks_is_taken_up():
    monitor = sf.Monitor(sf.Ratio(), selected=["offer", "waitlist"])
    with pytest.warns(sf.SubjfairWarning, match="nobody counts as selected"):
        add(monitor, totals(a={"reject": 5}, b={"reject": 7}))
    add(
        monitor,
        totals(a={"offer": 10, "waitlist": 10, "reject": 20}, b={"offer": 12, "reject": 28}),
    )
    assert monitor.history["observed"].iloc[1] == pytest.approx(0.6)


@pytest.mark.parametrize("n_earlier", [0, 1])
def test_a_misspelt_selected_label_is_refused_when_its_people_come(n_earlier):
    monitor = sf.Monitor(sf.Ratio(), selected=["offer", "hierd"])
    for _ in range(n_earlier):
        add(monitor, totals(a={"offer": 40, "reject": 60}, b={"offer": 41, "reject": 59}))
    batch = totals(a={"offer": 400, "hired": 400, "reject": 200}, b={"offer": 400, "reject": 600})
    with pytest.raises(sf.InputError) as caught:
        add(monitor, batch)
    assert caught.value.code == "new_labels"
    add(monitor, batch, assume="new_labels")
    assert monitor.history["observed"].iloc[-1] == pytest.approx(1)


def test_a_misspelt_selected_label_is_refused_where_nobody_else_is_refused():
    monitor = sf.Monitor(sf.Ratio(), selected=["offer", "hierd"])
    with pytest.raises(sf.InputError) as caught:
        add(monitor, totals(a={"offer": 40, "hired": 60}, b={"offer": 41, "hired": 59}))
    assert caught.value.code == "new_labels"


def test_labels_are_spelled_as_in_earlier_batches():
    monitor = sf.Monitor(PARITY, selected="Hired")
    add(monitor, totals(Men={"Hired": 5, "No": 5}, Women={"Hired": 4, "No": 6}))
    with pytest.warns(sf.SubjfairWarning, match="taken to be"):
        add(monitor, totals(men={"hired": 9, "No": 1}, Women={"hired": 1, "No": 9}))
    assert monitor.history["observed"].tolist() == pytest.approx([0.1, 0.8])
    assert "2 groups" in monitor.describe()


def test_outcomes_may_be_lacking_where_no_promise_needs_them(rng):
    monitor, tables = sf.Monitor(PARITY), [drawn(rng, n, a=0.3, b=0.6) for n in (50, 60, 70)]
    for table, kept in zip(tables, (["d", "z"], ["y", "d", "z"], ["d", "z"]), strict=True):
        add(monitor, table[kept])
    gaps = [np.ptp(table.groupby("z")["d"].mean()) for table in tables]
    assert monitor.history["observed"].tolist() == pytest.approx(gaps)


def test_groups_are_cut_pooled_and_left_out_as_fixed_in_advance():
    ages = pd.DataFrame({"z": [20, 20, 45, 45, 70, 70, 90], "d": [0.1, 0.7] * 3 + [0.9]})
    settings = {"cut_at": [40, 62, 80], "leave_out": "80 and over", "cutoff": 0.7}
    monitor = sf.Monitor(PARITY, pool=["40 to under 62", "62 to under 80"], **settings)
    add(monitor, ages.assign(n=[9000, 9000, 1000, 8000, 8000, 1000, 500]))
    assert (monitor.verdict, monitor.gaps["observed"].item()) == ("within", 0)
    assert "Left out of the comparison: 80 and over" in monitor.describe()


def test_copies_of_a_person_count_once_with_clusters(rng):
    table = drawn(rng, a=0.45, b=0.5)
    once = add(sf.Monitor(PARITY), table).gaps[["bound", "evidence"]]
    copies = table.loc[table.index.repeat(7)].reset_index()
    found = add(sf.Monitor(PARITY), copies, clusters="index").gaps[["bound", "evidence"]]
    pd.testing.assert_frame_equal(found, once)


@pytest.mark.parametrize("engine", [pl.from_pandas, lambda t: pl.from_pandas(t).lazy(), duckdb.df])
def test_an_engine_gives_the_same_verdict(engine, rng):
    table = drawn(rng, a=0.3, b=0.6)
    found = sf.Monitor(sf.Gap()).update("y", "d", sensitive_features="z", data=engine(table))
    pd.testing.assert_frame_equal(found.gaps, add(sf.Monitor(sf.Gap()), table).gaps)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"promises": sf.Share(at_most=0.5)}, "cannot watch a Share"),
        ({"strata": "job"}, "Monitor has no valid method with strata="),
        ({"missing_outcomes": "unknown"}, "Monitor has no valid method with missing_outcomes="),
        ({"cutoff": "median"}, "fixed before"),
        ({"pool": 0.02}, "pool must name groups"),
        ({"credibility": 0.05}, "credibility must be"),
    ],
)
def test_a_setting_with_no_valid_method_is_refused(settings, message):
    with pytest.raises(sf.InputError, match=message):
        sf.Monitor(**{"promises": PARITY} | settings)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="y"), {}, "needs each person's outcome"),
        (lambda t: t.assign(d=t.d.map({0: "out", 1: "in"})), {}, "Label them alike"),
        (lambda t: t.assign(d=t.d.where(t.index > 0)), {}, "missing in 1 of"),
        (lambda t: t[:0], {}, "no rows"),
        (lambda t: t[1:], {"name": "first"}, "so is that of batch 1"),
        (lambda t: t[1:], {"positive": 0}, "was started with None"),
        (lambda t: t[1:], {"selected": 0}, r"Monitor\(\.\.\., selected="),
        (lambda t: t[1:], {"group_probabilities": "p"}, "takes no group_prob"),
    ],
)
def test_a_refused_batch_changes_nothing(change, options, message, rng, tmp_path):
    table = drawn(rng, a=0.5, b=0.5)
    monitor = add(sf.Monitor(sf.Gap()), table, name="first")
    monitor.save(tmp_path / "before.json")
    with pytest.raises(sf.InputError, match=message):
        add(monitor, change(table), **options)
    monitor.save(tmp_path / "after.json")
    assert (tmp_path / "before.json").read_bytes() == (tmp_path / "after.json").read_bytes()


def shuffled(table):
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("size", "columns", "again", "name"),
    [
        (100, "dz", lambda t: t, "renamed"),
        (100, "ydz", lambda t: t.drop(columns="y"), None),
        (100, "ydz", shuffled, None),
        (503, "dz", shuffled, None),
        (8, "dzi", lambda t: shuffled(t).astype({"i": str, "d": bool}), None),
        (503, "dzi", shuffled, "renamed"),
    ],
)
def test_a_batch_given_twice_counts_once(size, columns, again, name, rng):
    table = drawn(rng, size, a=0.5, b=0.5).assign(i=1000 + np.arange(2 * size))[[*columns]]
    monitor = add(add(sf.Monitor(PARITY), table), drawn(rng, 7, a=0.5, b=0.5))
    with pytest.warns(sf.SubjfairWarning, match="repeats batch 1"):
        add(monitor, again(table), name=name)
    assert len(monitor.history) == 2


def test_honest_batches_with_equal_counts_are_all_counted(rng):
    small, large = drawn(rng, 10, a=0.5, b=0.5), totals(a=EVEN, b=EVEN)
    monitor = add(sf.Monitor(PARITY), small.assign(i=range(100, 120), row=range(20)))
    add(monitor, small.assign(i=range(120, 140), row=range(20)))
    add(monitor, shuffled(small))
    add(monitor, large, name="May")
    add(monitor, large, name="June", assume="independent_rows")
    with pytest.warns(sf.SubjfairWarning, match="already 'May'"):
        add(monitor, large, name="May")
    assert len(monitor.history) == 5


def test_a_named_batch_is_not_lost_for_using_the_same_seats():
    table = pd.DataFrame({"z": [*"ab"] * 10, "d": [0, 0, 1, 1] * 5, "seat": range(101, 121)})
    monitor = add(sf.Monitor(PARITY), table, name="May")
    add(monitor, shuffled(table), name="June")
    assert len(monitor.history) == 2


def test_within_says_when_a_group_has_stopped_coming():
    monitor = add(add(sf.Monitor(PARITY), totals(a=EVEN, b=EVEN)), totals(a={0: 50, 1: 50}))
    assert monitor.verdict == "within"
    assert "Group 'b' has no case after batch 1" in monitor.findings().headline


@pytest.mark.parametrize(("first", "then"), [([1], ["in", "out"]), ([0, 1], ["in"])])
def test_words_are_not_counted_beside_numbers_as_unselected(first, then):
    monitor = add(sf.Monitor(sf.Ratio(), selected=1), totals(a=dict.fromkeys(first, 5)))
    with pytest.raises(sf.InputError, match="Label them alike"):
        add(monitor, totals(a=dict.fromkeys(then, 5), b=dict.fromkeys(then, 9)))


def test_numbers_that_select_may_be_several():
    monitor = sf.Monitor(sf.Ratio(), selected=[2, 3])
    add(monitor, totals(a={0: 5, 2: 5}, b={0: 5, 3: 5}))
    add(monitor, totals(a={1: 6, 2: 4}, b={0: 2, 3: 8}))
    assert monitor.history["observed"].tolist() == pytest.approx([1, 0.5])


def test_the_plot_and_the_report_show_the_history(rng, tmp_path):
    monitor = sf.Monitor([PARITY, sf.Ratio()])
    assert not monitor.findings().sections
    for size in (20, 900):
        add(monitor, drawn(rng, size, **{"<b>": 0.2, "c": 0.7}))
    dots = sf.plots.plot_monitor(monitor, "impact_ratio").lines[1].get_ydata()
    assert [*dots] == [*monitor.history.xs("impact_ratio", level=1)["observed"]]
    sf.write_report(monitor, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "below 0.8" in page
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
