"""A certificate from a posterior's draws is checked on cases, or the user vouches for the model."""

import numpy as np
import pytest
from scipy import stats

import subjfair as sf

N_CELLS = 60
COORDS = {"cell": list(range(N_CELLS)), "outcome": [0, 1], "group": ["f", "m"]}


def population():
    """Return many thin cells, in which one group has the lower scores."""
    score = stats.norm.ppf((np.arange(N_CELLS) + 0.5) / N_CELLS)[:, None, None]
    joint = np.exp(score * np.array([[-1.2, -0.2], [0.2, 1.2]]))
    return joint / joint.sum(axis=0) / 4


JOINT = population()


def true_gap(rule):
    rates = 4 * np.einsum("x,xyz->yz", rule.table[1], JOINT)
    return np.ptp(rates, axis=1).max()


def sample(seed, n=1500):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(n, JOINT.ravel())
    draws = rng.dirichlet(counts + 1, (2, 200))  # the exact posterior under a flat prior
    return counts.reshape(JOINT.shape), draws.reshape(2, 200, *JOINT.shape)


def from_trace(draws, counts, **stats):
    from subjfair.mcmc.containers import container

    groups = {"posterior": {"joint": draws}} | ({"sample_stats": stats} if stats else {})
    fit = container(groups, coords=COORDS, dims={"joint": [*COORDS]})
    return sf.from_pymc(fit, counts=counts)


@pytest.mark.slow
@pytest.mark.pymc
@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")  # The cells are sparse.
def test_a_flat_prior_is_checked_on_its_counts():
    runs = 10
    beliefs = [from_trace(*sample(seed)[::-1]) for seed in range(runs)]
    broken = [true_gap(sf.certified_rule(belief)) > 0.05 for belief in beliefs]
    assert sum(broken) <= stats.binom.isf(1e-4, runs, 0.05)
    trusted = [true_gap(sf.certified_rule(each, trust_model=True)) > 0.05 for each in beliefs]
    assert sum(trusted) > stats.binom.isf(1e-4, runs, 0.05)


def test_draws_alone_need_other_cases_or_the_users_word():
    belief = sf.SampledBelief(sample(0)[1][0])
    with pytest.raises(sf.InputError) as refusal:
        sf.certified_rule(belief)
    assert refusal.value.argument == "held_out"
    assert sf.certified_rule(belief, trust_model=True).certificate.basis == "belief"
    others = np.repeat(np.arange(JOINT.size), sample(1, 6000)[0].ravel())
    rule = sf.certified_rule(
        belief, credibility=0.999, held_out=np.unravel_index(others, JOINT.shape)
    )
    assert rule.certificate.basis != "belief"
    assert true_gap(rule) <= 0.05


@pytest.mark.pymc
@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
@pytest.mark.parametrize("trust_model", [False, True])
def test_chains_that_disagree_are_refused_and_one_divergence_is_not(trust_model):
    counts, draws = sample(0)
    diverging = np.arange(400).reshape(2, 200) == 7
    belief = from_trace(draws, counts, diverging=diverging)
    assert sf.certified_rule(belief, trust_model=trust_model).certificate
    apart = from_trace(np.stack([draws[0], draws[1, :, ::-1]]), counts)
    assert apart.diagnostics.table["r_hat"].max() > 1.5
    with pytest.raises(sf.InputError) as refusal:
        sf.certified_rule(apart, trust_model=trust_model)
    assert refusal.value.code == "chains_converged"
