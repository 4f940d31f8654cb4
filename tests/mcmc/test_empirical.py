import numpy as np
import pytest
from scipy.optimize import approx_fprime

import subjfair as sf
from subjfair.measures.empirical import EmpiricalDependence
from subjfair.rules.balanced.solvers import softmax_search
from subjfair.rules.balanced.solvers.softmax_search import SoftmaxObjective, search
from tests.worlds import example


def by_definition(policy, joint):
    """P(a, z | y) − P(a | y) P(z | y), as [outcome, group, action]."""
    given = np.einsum("xa,xyz->yza", policy, joint) / joint.sum(axis=(0, 2))[:, None, None]
    return given - given.sum(axis=1, keepdims=True) * given.sum(axis=2, keepdims=True)


def estimator(joint, sizes):
    seen = sizes > 0
    conditionals = joint / joint.sum(axis=(1, 2), keepdims=True)
    return EmpiricalDependence.of(conditionals[None, seen], sizes[seen].astype(float))


@pytest.fixture
def joint():
    return example(0).dirichlet(np.full(36, 2)).reshape(6, 2, 3)


@pytest.fixture
def objective():
    rng = np.random.default_rng(1)
    conditionals = rng.dirichlet(np.ones(6), size=(5, 30)).reshape(5, 30, 3, 2)
    dependence = EmpiricalDependence.of(conditionals, rng.integers(1, 4, 30).astype(float))
    design, gains = rng.normal(size=(30, 4)), rng.random((30, 3)) / 30
    return SoftmaxObjective(design, gains, dependence, weight=0.95, ridge=1e-5)


def test_equation_22_needs_one_over_n(joint):
    rng, n = np.random.default_rng(0), 500
    policy = rng.dirichlet(np.ones(2), size=6)
    sizes = rng.multinomial(n, joint.sum(axis=(1, 2)))
    sample = joint / joint.sum(axis=(1, 2), keepdims=True) * sizes[:, None, None] / n
    p_x, p_xy, p_yz = sample.sum(axis=(1, 2)), sample.sum(axis=2), sample.sum(axis=0)
    as_printed = sum(
        (sample[x] / p_xy[x, :, None] - p_yz / p_yz.sum(axis=1, keepdims=True))[..., None]
        * (p_xy[x] / p_x[x] / p_yz.sum(axis=1))[:, None, None]
        * policy[x]
        for x in np.repeat(np.arange(6), sizes)
    )
    assert np.allclose(as_printed, n * by_definition(policy, sample))
    assert np.allclose(estimator(joint, sizes).imbalance(policy), as_printed.reshape(6, 2) / n)


@pytest.mark.slow
@pytest.mark.parametrize("balanced", [True, False])
def test_the_square_is_biased_upwards_until_it_is_corrected(joint, balanced):
    world, rng = sf.SampledBelief(joint[None]), np.random.default_rng(0)
    policy = sf.marginal_rule(world, fairness_weight=1 if balanced else 0.95).table.to_numpy()
    truth, plain, corrected = (by_definition(policy, joint) ** 2).sum(), [], []
    for sizes in rng.multinomial(150, joint.sum(axis=(1, 2)), size=3000):
        estimate = estimator(joint, sizes)
        plain.append((estimate.imbalance(policy[sizes > 0]) ** 2).sum())
        corrected.append(estimate(policy[sizes > 0])[0])
    error = np.std(corrected) / np.sqrt(3000)
    assert np.mean(plain) - truth > 8 * error
    # What is left shrinks with the dependence itself, as a sample covariance's bias does.
    assert abs(np.mean(corrected) - truth) < 5 * error + 3 * truth / 150


def test_a_constant_rule_has_no_dependence_and_needs_no_correction(objective):
    assert objective.dependence(np.tile([0.2, 0.3, 0.5], (30, 1)))[0] == pytest.approx(0, abs=1e-15)


def test_gradients_match_finite_differences(objective):
    rng = np.random.default_rng(2)
    for function, point in [
        (objective, rng.normal(size=(4, 3))),
        (objective.dependence, rng.dirichlet(np.ones(3), size=30)),
    ]:
        numeric = approx_fprime(point.ravel(), lambda v, f=function: f(v.reshape(-1, 3))[0], 1e-7)
        assert np.allclose(function(point)[1].ravel(), numeric, rtol=1e-4, atol=1e-8)


def test_the_search_ends_where_no_nearby_point_is_better(objective):
    rng = np.random.default_rng(3)
    found = search(objective, rng.normal(size=(4, 4, 3)), scale=0.05)
    nearby = found.slopes + 0.05 * rng.normal(size=(200, 4, 3))
    assert found.objective == pytest.approx(objective(found.slopes)[0])
    assert max(objective(slopes)[0] for slopes in nearby) < found.objective


def test_a_search_that_does_not_settle_is_an_error(objective, monkeypatch):
    monkeypatch.setattr(softmax_search, "_MOST_STEPS", 2)
    with pytest.raises(sf.SolverError, match="None of 1 searches settled"):
        search(objective, np.zeros((1, 4, 3)), scale=0.05)
