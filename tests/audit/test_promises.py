"""An audit of the promises that its user chooses."""

import numpy as np
import pytest
from scipy import stats

import subjfair as sf
from tests.audit.rows import audit_of, rows_of, totals_of

TABLE = totals_of(a=(600, 400, 200, 800), b=(570, 430, 100, 900))


def test_each_promise_is_judged_by_its_own_limit():
    promises = [
        sf.Gap("equal_opportunity", at_most=0.1),
        sf.Gap("false_positive_rate", at_most=0.05),
        sf.Ratio("equal_opportunity", at_least=0.85),
        sf.Ratio(at_least=0.95),
        sf.Share(at_least=0.3, at_most=0.4),
    ]
    result = audit_of(TABLE, promises=promises)
    assert result.gaps["observed"].tolist() == pytest.approx([0.03, 0.1, 0.95, 67 / 80, 0.3675])
    assert result.gaps["verdict"].to_dict() == {
        "equal_opportunity": "within",
        "false_positive_rate": "exceeds",
        "equal_opportunity_ratio": "within",
        "impact_ratio": "exceeds",
        "share_selected": "within",
    }
    said = result.describe()
    assert "The impact ratio for the decision 1 is below 0.95." in said
    assert "The share selected is from 30% to 40%." in said
    assert "equalized" not in said


def test_a_share_has_clopper_and_pearsons_bounds_and_counts_unknown_groups():
    table = rows_of(a=(5, 5, 2, 8), b=(1, 9, 1, 9), gone=(5, 0, 0, 5))
    table["z"] = table["z"].mask(table["z"] == "gone")
    found = audit_of(table, promises=sf.Share(at_most=0.15)).gaps.loc["share_selected"]
    exact = stats.binomtest(14, 50).proportion_ci(0.9)
    assert found[["lower", "upper"]].tolist() == pytest.approx(list(exact))
    assert found["verdict"] == "exceeds"


def test_with_many_outcomes_a_false_positive_is_any_that_is_not_positive():
    y, z = np.tile([0, 1, 2, 2], 200), np.repeat([0, 1], 400)
    decisions = ((y == 2) & (z == 1)).astype(int)
    promise = sf.Gap("false_positive_rate")
    gaps = sf.audit(y, decisions, sensitive_features=z, positive=1, promises=promise).gaps
    assert gaps["observed"].item() == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.Gap("parity"), "criterion must be one of"),
        (lambda: sf.Gap(at_most=5), "at_most must be between"),
        (lambda: sf.Ratio(at_least=80), "at_least must be between"),
        (lambda: sf.Share(0.5, 0.2), "No share is"),
        (lambda: audit_of(TABLE, promises=["equalized_odds"]), "must be a Gap"),
        (lambda: audit_of(TABLE, promises=[]), "one or more"),
        (lambda: audit_of(TABLE, promises=[sf.Gap(), sf.Gap(at_most=0.1)]), "once each"),
        (lambda: audit_of(TABLE, promises=sf.Gap(), tolerance=0.2), "its own limit"),
        (lambda: sf.audit(None, [0, 1], sensitive_features=[0, 1], promises=sf.Gap()), "outcome"),
        (
            lambda: sf.audit(None, [0, 1, 2], sensitive_features=[0, 1, 1], promises=sf.Share()),
            "selected=",
        ),
    ],
)
def test_a_promise_that_cannot_be_judged_is_refused(make, message):
    with pytest.raises(sf.InputError, match=message):
        make()
