"""Expectations under a model's own likelihood, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import subjfair as sf
from subjfair.measures.calculation import Calculation, Step
from subjfair.measures.likelihood import Likelihood

RNG = np.random.default_rng(0)
ETA = RNG.normal(0.5, 0.6, 6) + RNG.normal(0, 0.15, (300, 1))  # [draw, row]
SCALE = np.exp(RNG.normal(0, 0.08, (300, 1)))
STEP = 1.3


def mean_and_tail(y, rows):
    return np.array([y, y > STEP])


def expect(likelihood, parameters, function=mean_and_tail):
    n_rows = max(each.shape[1] for each in parameters)
    return likelihood.expect(function, parameters, np.arange(n_rows), len(parameters[0]))


def normal():
    """Write the normal log density out by hand, in (y, mu, sigma)."""
    steps = [
        ("subtract", 0, 1),
        ("divide", 5, 2),
        ("square", 6),
        ("multiply", 7, 3),
        ("log", 2),
        ("subtract", 8, 9),
        ("subtract", 10, 4),
    ]
    steps = tuple(Step(name, tuple(arguments)) for name, *arguments in steps)
    return Likelihood(Calculation(3, (-0.5, np.log(2 * np.pi) / 2), steps, (11,)), False, 0.0, 1.0)


@pytest.mark.parametrize(("shift", "noise"), [(0, 1), (0, 0.03), (1e6, 1), (0, 500)])
def test_a_step_and_a_corner_are_integrated_wherever_the_mass_is(shift, noise):
    mu, sigma = ETA + shift, SCALE * noise
    bar = shift + np.linspace(0, 1, 6)

    def utility(y, rows):
        return np.array([y - shift, y > bar[rows], np.maximum(y - bar[rows], 0)])

    z = (mu - bar) / sigma
    mean, tail, excess = expect(normal(), [mu, sigma], utility)
    np.testing.assert_allclose(mean, ETA, atol=1e-5 * max(noise, 1))
    np.testing.assert_allclose(tail, stats.norm.cdf(z), atol=1e-3)
    closed = sigma * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    np.testing.assert_allclose(excess, closed, atol=1e-3 * noise)


def test_a_narrow_window_and_a_rare_large_loss_count_in_full():
    def utility(y, rows):
        return np.array([50 * ((y > 0) & (y <= 0.05)), 1e6 * (y > 4.5), np.exp(3 * y)])

    window, loss, growth = expect(normal(), [ETA, SCALE], utility)
    outcome = stats.norm(ETA, SCALE)
    np.testing.assert_allclose(window, 50 * (outcome.cdf(0.05) - outcome.cdf(0)), atol=1e-3)
    np.testing.assert_allclose(loss, 1e6 * outcome.sf(4.5), rtol=0.01, atol=0.3)
    np.testing.assert_allclose(growth, np.exp(3 * ETA + 4.5 * SCALE**2), rtol=0.005)


@pytest.mark.parametrize(("side", "closed"), [(1, stats.norm.logsf), (-1, stats.norm.logcdf)])
def test_a_censored_outcome_has_its_likelihood_however_far_out(side, closed):
    limits = np.linspace(-8, 8, 6)
    found = normal().log_beyond(limits, side, [ETA, SCALE])
    np.testing.assert_allclose(found, closed(limits, ETA, SCALE), atol=2e-3)


def test_a_row_gets_the_same_alone_as_in_a_batch():
    together = expect(normal(), [ETA, SCALE])
    for row in range(ETA.shape[1]):
        alone = expect(normal(), [ETA[:, [row]], SCALE])
        np.testing.assert_allclose(alone[..., 0], together[..., row], atol=1e-12)


def test_what_has_no_expectation_is_refused():
    with pytest.raises(sf.InputError, match="undefined or infinite"), np.errstate(all="ignore"):
        expect(normal(), [ETA, SCALE], lambda y, rows: np.log(y)[None])
    with pytest.raises(sf.InputError, match="do not add up to 1"):
        expect(normal(), [ETA[:20], np.where(np.arange(20)[:, None] == 7, -1.0, 1.0)])


@pytest.mark.parametrize("step", [Step("eval", (0,)), Step("exp", (0, 0)), Step("exp", (1,))])
def test_a_calculation_can_only_do_arithmetic(step):
    with pytest.raises(sf.InputError):
        Calculation(1, (), (step,), (1,))


def plain(distribution):
    return distribution.mean(), distribution.sf(STEP)


def hurdle(psi, rest, zero=0):
    return tuple(psi * each / (1 - zero) for each in plain(rest))


def clipped_normal(mu, sigma, low, high):
    inside = stats.truncnorm((low - mu) / sigma, (high - mu) / sigma, mu, sigma)
    below, above = stats.norm.cdf(low, mu, sigma), stats.norm.sf(high, mu, sigma)
    mean = low * below + high * above + (1 - below - above) * inside.mean()
    return mean, stats.norm.sf(STEP, mu, sigma)


MU = np.exp(ETA)
# Each is PyMC's distribution of (eta, scale), and the mean and the tail by SciPy.
FAMILIES = {
    "student": (
        lambda pm, a, b: pm.StudentT.dist(3 * b, a, sigma=1),
        lambda: plain(stats.t(3 * SCALE, ETA)),
    ),
    "laplace": (lambda pm, a, b: pm.Laplace.dist(a, b), lambda: plain(stats.laplace(ETA, SCALE))),
    "lognormal": (
        lambda pm, a, b: pm.LogNormal.dist(a, b),
        lambda: plain(stats.lognorm(SCALE, scale=MU)),
    ),
    "weibull": (
        lambda pm, a, b: pm.Weibull.dist(b, np.exp(a)),
        lambda: plain(stats.weibull_min(SCALE, scale=MU)),
    ),
    "beta": (lambda pm, a, b: pm.Beta.dist(np.exp(a), b), lambda: plain(stats.beta(MU, SCALE))),
    "poisson": (lambda pm, a, b: pm.Poisson.dist(np.exp(a)), lambda: plain(stats.poisson(MU))),
    "large counts": (
        lambda pm, a, b: pm.NegativeBinomial.dist(mu=3000 * np.exp(a), alpha=5 * b),
        lambda: plain(stats.nbinom(5 * SCALE, 5 * SCALE / (5 * SCALE + 3000 * MU))),
    ),
    "binomial": (
        lambda pm, a, b: pm.Binomial.dist(9, logit_p=a),
        lambda: plain(stats.binom(9, MU / (1 + MU))),
    ),
    "zero-inflated": (
        lambda pm, a, b: pm.ZeroInflatedPoisson.dist(b / 2, np.exp(a)),
        lambda: hurdle(SCALE / 2, stats.poisson(MU)),
    ),
    "hurdle count": (
        lambda pm, a, b: pm.HurdlePoisson.dist(b / 2, np.exp(a)),
        lambda: hurdle(SCALE / 2, stats.poisson(MU), np.exp(-MU)),
    ),
    "hurdle gamma": (
        lambda pm, a, b: pm.HurdleGamma.dist(b / 2, alpha=0.7, beta=np.exp(-a)),
        lambda: hurdle(SCALE / 2, stats.gamma(0.7, scale=MU)),
    ),
    "censored": (
        lambda pm, a, b: pm.Censored.dist(pm.Normal.dist(a, b), 0, 2),
        lambda: clipped_normal(ETA, SCALE, 0, 2),
    ),
    "truncated": (
        lambda pm, a, b: pm.TruncatedNormal.dist(a, b, lower=0),
        lambda: plain(stats.truncnorm(-ETA / SCALE, np.inf, ETA, SCALE)),
    ),
    "custom": (
        lambda pm, a, b: pm.CustomDist.dist(
            a, b, dist=lambda a, b, size: 1 - pm.Exponential.dist(b * np.exp(a), size=size)
        ),
        lambda: (1 - 1 / (SCALE * MU), 0 * MU),
    ),
}


def traced(make):
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.graph import ancestors

    from subjfair.mcmc.likelihoods import log_density

    eta, scale = pt.vector(), pt.scalar()
    variable = make(pm, eta, scale)
    used = [each for each in (eta, scale) if each in set(ancestors([variable]))]
    density = log_density(variable, {v: (6,) if v is eta else () for v in used}, [eta], 6, {})
    parameters = [ETA if each is eta else SCALE for each in used]
    likelihood = Likelihood(density, variable.dtype.startswith("int"), 0.5, 1.0)
    return likelihood.with_atoms(parameters), parameters


@pytest.mark.slow
@pytest.mark.pymc
@pytest.mark.filterwarnings("ignore:Scan return signature")  # It is about PyMC 5's own code.
@pytest.mark.parametrize("family", FAMILIES)
def test_any_distribution_of_pymc_gives_scipys_mean_and_tail(family):
    make, closed = FAMILIES[family]
    mean, tail = expect(*traced(make))
    np.testing.assert_allclose(mean, closed()[0], rtol=2e-3, atol=1e-3)
    np.testing.assert_allclose(tail, closed()[1], atol=1e-3)


@pytest.mark.slow
@pytest.mark.pymc
def test_a_cauchy_outcome_has_probabilities_and_no_mean():
    cauchy = traced(lambda pm, a, b: pm.Cauchy.dist(a, b))
    (tail,) = expect(*cauchy, lambda y, rows: (y > STEP)[None])
    np.testing.assert_allclose(tail, stats.cauchy.sf(STEP, ETA, SCALE), atol=1e-3)
    with pytest.raises(sf.InputError, match="no expectation"):
        expect(*cauchy)


@pytest.mark.slow
@pytest.mark.pymc
def test_a_heavy_tail_and_one_count_among_thousands_count_in_full():
    student = traced(lambda pm, a, b: pm.StudentT.dist(1.5, 0 * a, sigma=b))
    (size,) = expect(*student, lambda y, rows: np.abs(y)[None])
    np.testing.assert_allclose(size / SCALE, 2 * stats.t(1.5).expect(lb=0), rtol=2e-3)
    counts = traced(lambda pm, a, b: pm.NegativeBinomial.dist(mu=150 * np.exp(a), alpha=0.5))
    (fifty,) = expect(*counts, lambda y, rows: (y == 50)[None])
    np.testing.assert_allclose(fifty, stats.nbinom.pmf(50, 0.5, 1 / (1 + 300 * MU)), rtol=2e-3)
