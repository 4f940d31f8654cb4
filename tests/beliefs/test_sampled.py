import numpy as np
import pytest
import xarray as xr

import subjfair as sf
from tests.worlds import coins, random_joint


def test_an_update_is_bayes_rule():
    belief = coins(0.2, 0.5, 1.0, weights=[2, 1, 1]).update([0] * 3, [1, 1, 0], [0] * 3)
    posterior = np.array([2 * 0.2**2 * 0.8, 0.5**3, 0])
    np.testing.assert_allclose(belief.weights, posterior / posterior.sum())


def test_two_updates_equal_one():
    rng = np.random.default_rng(0)
    belief = sf.SampledBelief(random_joint(rng, (3, 2, 2), n=5))
    cases = rng.integers([3, 2, 2], size=(30, 3))
    stepwise = belief.update(*cases[:11].T).update(*cases[11:].T)
    xr.testing.assert_allclose(stepwise.mean(), belief.update(*cases.T).mean())


def test_a_million_cases_do_not_underflow():
    belief = coins(0.5, 0.501).update([0, 0], [0, 1], [0, 0], counts=[500_000, 500_000])
    assert belief.weights[1] / belief.weights[0] == pytest.approx((4 * 0.501 * 0.499) ** 500_000)


def test_draws_follow_the_weights():
    heads = coins(0.0, 1.0, weights=[1, 3]).draws(10_000, rng=0).sel(outcome=1)
    assert float(heads.mean()) == pytest.approx(0.75, abs=4 * np.sqrt(3 / 16 / 10_000))


def test_collapsed_draws_warn_and_so_do_their_rules():
    belief = coins(*np.linspace(0.01, 0.99, 200))
    with pytest.warns(sf.SubjfairWarning, match="effective draws of 200"):
        collapsed = belief.update([0, 0], [0, 1], [0, 0], counts=[3000, 7000])
    with pytest.warns(sf.SubjfairWarning, match="effective draws"):
        sf.bayes_rule(collapsed)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.SampledBelief(np.ones((2, 1, 2, 1))), "draw 0 sums to 2"),
        (lambda: sf.SampledBelief(np.ones((1, 1, 1))), "shaped"),
        (lambda: coins(0.5, 0.6, weights=[1]), "must be 2 numbers"),
        (lambda: coins(0.5, weights=[-1]), "negative"),
        (lambda: coins(1.0).update([0], [0], [0]), "impossible in every draw"),
        (lambda: coins(0.5).update([3], [0], [0]), "holds 3"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(sf.InputError, match=message):
        make()
