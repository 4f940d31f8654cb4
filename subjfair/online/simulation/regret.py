"""A policy's regret, measured over many runs."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_count, check_kind
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_PAIRED_HYPOTHESES, MAX_SIMULATED_NUMBERS
from subjfair.base.progress import track
from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.online.labels import as_index
from subjfair.online.models.information import log_odds_of
from subjfair.online.models.optimal import best_rule, best_rules
from subjfair.online.policies.policy import Policy
from subjfair.online.simulation.runs import Runs
from subjfair.presenting.result import Result

if TYPE_CHECKING:
    import xarray as xr

_BATCH_NUMBERS = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    """What `simulate` measured, at up to 50 steps from the first to the horizon.

    Attributes
    ----------
    policy : str
        The policy's name.
    regret, standard_error : DataFrame, steps × true hypotheses
        Expected regret so far, and the Monte Carlo error of that estimate.
    mean : DataFrame
        ``regret`` and ``standard_error`` by step, averaged over the problem's prior.
    decisions : DataArray, dims (truth, run, step, context)
        The rule in force.
    log_odds : DataArray, dims (truth, run, step)
        The log posterior odds of the true hypothesis against all the rest; or of the likeliest,
        if the truth is not listed.
    """

    policy: str
    regret: pd.DataFrame
    standard_error: pd.DataFrame
    mean: pd.DataFrame
    decisions: "xr.DataArray"
    log_odds: "xr.DataArray"

    @property
    def horizon(self) -> int:
        """The number of decisions in each run."""
        return int(self.regret.index[-1])

    @property
    def mean_regret(self) -> float:
        """The regret at the horizon, averaged over the problem's prior."""
        return float(self.mean.regret.iloc[-1])

    def describe(self) -> str:
        """Say how much the policy loses."""
        return (
            f"Over {self.horizon:,} decisions, {self.policy} earns {self.mean_regret:,.2f} "
            f"± {self.mean.standard_error.iloc[-1]:,.2f} less on average than the best fair rule "
            f"for the true hypothesis ({self.log_odds.sizes['run']:,} runs under each)."
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return the regret at the horizon and its standard error, by true hypothesis."""
        final = {"regret": self.regret.iloc[-1], "standard_error": self.standard_error.iloc[-1]}
        return pd.DataFrame(final)


def simulate(
    policy: Policy, *, runs: int = 200, truth: Any = None, rng: Seed = None, progress: bool = True
) -> Simulation:
    r"""Measure a policy's expected regret over its horizon, under each hypothesis.

    .. math:: \text{regret}(w) = T\, U_K(w) - \sum_t E_w\, \bar u(x_t, c_t, w),

    where :math:`U_K(w)` is what w's best K-Lipschitz rule earns a step. Each run starts afresh,
    draws contexts by their weights, and sees each outcome at once. The policy and its ledger are
    left as they were.

    Parameters
    ----------
    policy : Policy
    runs : int
        The number of runs under each hypothesis.
    truth : object, optional
        Run under this hypothesis only. It may be parameters that the problem does not list, and
        is required past 64 hypotheses. The estimate is then a plain average, which can miss
        rare and costly mistakes. Otherwise runs are weighted by the posterior, which counts them.
    rng : int or Generator, optional
    progress : bool
        Show a bar in a terminal or a notebook.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> import subjfair as sf
    >>> policy = sf.Cafe(sf.online.problems.coin(), horizon=10_000)
    >>> sf.simulate(policy, runs=2000, rng=0).to_pandas().regret.round().to_dict()
    {'A': 9.0, 'B': 1.0}
    """
    check_kind("policy", policy, Policy, "a policy, such as Cafe(problem, horizon=1000)")
    problem = policy.problem
    strategy = policy.strategy
    steps = _recorded_steps(policy.horizon)
    model = problem.arrays.model
    names = problem.arrays.names
    hypotheses = len(names)
    contexts = len(model.contexts)
    if truth is None and hypotheses > MAX_PAIRED_HYPOTHESES:
        raise InputError(
            f"Running under each of {hypotheses:,} hypotheses is past the limit of "
            f"{MAX_PAIRED_HYPOTHESES}. Pass one as truth=."
        )
    worlds = hypotheses if truth is None else 1
    most = MAX_SIMULATED_NUMBERS // (worlds * len(steps) * (worlds + contexts + 1))
    if check_count("runs", runs, least=2) > most:
        raise InputError(f"runs is {runs:,}, and the limit for this problem is {most:,}.")

    listed: IntArray | None
    if truth is None:
        world = model
        rules = best_rules(problem)
        listed = np.arange(worlds)
    else:
        world = problem.arrays.under(truth)
        position = problem.arrays.position(truth)
        rules = best_rule(problem, world).rule[None]
        names = as_index(["unlisted"], "hypothesis") if position is None else names[[position]]
        listed = None if position is None else np.array([position])

    truths = np.repeat(np.arange(worlds), runs)
    regret = np.empty((len(truths), len(steps), worlds))
    decisions = np.empty((len(truths), len(steps), contexts))
    log_odds = np.empty((len(truths), len(steps)))
    width = contexts * hypotheses * max(min(hypotheses, MAX_PAIRED_HYPOTHESES), model.outcomes)
    size = max(_BATCH_NUMBERS // width, 1)
    batches = [slice(start, start + size) for start in range(0, len(truths), size)]
    generator = np.random.default_rng(rng)
    stages = list(product(batches, enumerate(steps.tolist())))
    for rows, (column, step) in track(stages, "Simulating", show=progress):
        if not column:
            batch = Runs(strategy, model, world, rules, truths[rows], generator)
        batch.advance(step)
        log_weights = strategy.log_prior + batch.state.log_likelihood
        followed = log_weights.argmax(axis=1) if listed is None else listed[truths[rows]]
        regret[rows, column] = batch.regret
        decisions[rows, column] = batch.state.rule
        log_odds[rows, column] = log_odds_of(log_weights, followed)

    import xarray as xr

    index = pd.Index(steps, name="step")
    by_run = regret.reshape(worlds, runs, *regret.shape[1:])
    estimate, error = _total(by_run)
    mean, mean_error = _total(by_run @ world.prior)
    coords = {"truth": names.rename("truth"), "run": np.arange(runs), "step": steps}
    return Simulation(
        policy=type(policy).__name__,
        regret=pd.DataFrame(estimate, index, names),
        standard_error=pd.DataFrame(error, index, names),
        mean=pd.DataFrame({"regret": mean, "standard_error": mean_error}, index),
        decisions=xr.DataArray(
            decisions.reshape(worlds, runs, len(steps), contexts),
            coords | {"context": problem.arrays.space.labels},
            dims=[*coords, "context"],
        ),
        log_odds=xr.DataArray(log_odds.reshape(worlds, runs, -1), coords, dims=list(coords)),
    )


def _recorded_steps(horizon: int) -> IntArray:
    """Return steps that draw a smooth curve on a linear axis or a logarithmic one."""
    steps = np.r_[np.geomspace(1, horizon, 40), np.linspace(0, horizon, 11)[1:]]
    return np.unique(steps.round().clip(1, horizon).astype(int))


def _total(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Sum the means of ``samples[truth, run, ...]`` over truths, with the standard error."""
    variance = samples.var(axis=1, ddof=1).sum(axis=0) / samples.shape[1]
    return samples.mean(axis=1).sum(axis=0), np.sqrt(variance)
