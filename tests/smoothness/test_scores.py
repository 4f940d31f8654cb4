import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from tests.worlds import rule_with

# A calibrated score with two bins, .2 and .8, in groups whose base rates differ.
SCORES = np.array([0.2, 0.8])
BIN_SHARES = np.array([[0.75, 0.25], [0.25, 0.75]]) / 2
WORLD = sf.SampledBelief([np.einsum("xz,yx->xyz", BIN_SHARES, [1 - SCORES, SCORES])])
BINS = rule_with(np.eye(2), WORLD, pd.DataFrame(np.eye(2), columns=["low", "high"]))


def test_a_calibrated_score_is_unbalanced_when_base_rates_differ():
    assert sf.calibration(BINS, WORLD, SCORES).gap["mean"] == pytest.approx(0, abs=1e-12)
    found = sf.balance(BINS, WORLD, {"high": 0.8, "low": 0.2})
    # Among positives, the high bin holds .2 / .35 of group 0 and .6 / .65 of group 1.
    expected = 0.2 + 0.6 * np.array([4 / 7, 12 / 13])
    np.testing.assert_allclose(found.by_group.xs(1, level="outcome")["mean"], expected)
    assert found.marginal_gap == pytest.approx(expected[1] - expected[0])


def test_a_score_can_agree_across_groups_and_still_be_wrong():
    assert sf.calibration(BINS, WORLD).marginal_gap == pytest.approx(0, abs=1e-12)
    assert sf.calibration(BINS, WORLD, [0.2, 0.5]).marginal_gap == pytest.approx(0.3)
    assert sf.calibration(BINS, WORLD, positive=0).by_group.loc[(1, "low"), "mean"] == 0.8


def test_missing_scores_are_asked_for():
    with pytest.raises(sf.InputError, match="Give scores="):
        sf.balance(BINS, WORLD)
    with pytest.raises(sf.InputError, match="one number for each of 'low', 'high'"):
        sf.balance(BINS, WORLD, {"low": 1})
