import matplotlib.pyplot as plt
import numpy as np
import pytest

import subjfair as sf
from subjfair.online import problems
from tests.online.helpers import feed


@pytest.fixture(scope="module")
def result():
    return sf.simulate(sf.BayesianCafe(problems.loans(), 300), runs=10, rng=0)


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_regret_is_drawn_on_the_given_axes(result):
    _, ax = plt.subplots()
    assert sf.plots.plot_regret({"ours": result}, ax=ax, truth="safe") is ax
    assert ax.lines[0].get_ydata().tolist() == result.regret["safe"].tolist()
    assert legend(ax) == ["ours"]
    assert sf.plots.plot_regret(result).lines[0].get_ydata()[-1] == result.mean_regret
    with pytest.raises(sf.InputError, match="not 'calm'"):
        sf.plots.plot_regret(result, truth="calm")


def test_a_simulations_decisions_and_odds(result):
    ax = sf.plots.plot_decisions(result, truth="falling")
    expected = result.decisions.sel(truth="falling", context=4).mean("run")
    assert ax.lines[4].get_ydata() == pytest.approx(expected.to_numpy())
    ax = sf.plots.plot_odds(result, truth="falling")
    assert legend(ax) == ["One run", "Median", "Threshold, log T"]
    assert ax.lines[-1].get_ydata()[0] == np.log(300)


def test_a_live_policys_decisions_and_odds():
    policy = sf.Cafe(problems.coin(), 100)
    assert not sf.plots.plot_decisions(policy).lines
    feed(policy, [0] * 6)
    assert sf.plots.plot_decisions(policy).lines[0].get_ydata().tolist() == [0.01] * 5 + [1]
    assert sf.plots.plot_odds(policy).lines[0].get_ydata() == pytest.approx(
        np.arange(7) * np.log(3)
    )


def test_labels_stay_text():
    labels = ["$5 to $\\x", "_other", (2, 3)]
    guard = sf.HindsightGuard(1 - np.eye(3), labels=labels)
    for label in labels:
        guard.decide(label, 3)
    assert legend(sf.plots.plot_decisions(guard)) == ["\\$5 to \\$\\x", "_other", "(2, 3)"]


def test_regret_under_one_truth_is_not_called_a_mean():
    policy = sf.Cafe(problems.coin(), 100)
    result = sf.simulate(policy, runs=2, truth="B", rng=0)
    assert sf.plots.plot_regret(result).get_title() == "True hypothesis: B"
    with pytest.raises(sf.InputError, match="a result of simulate, not Cafe"):
        sf.plots.plot_regret(policy)
