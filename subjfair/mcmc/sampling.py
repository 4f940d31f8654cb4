"""Running NUTS, alike on both generations of PyMC."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
from rich.console import Console

from subjfair.base.checks import check_count
from subjfair.base.types import Seed
from subjfair.mcmc.chains import Chains


def sample(
    model: Any,
    *,
    draws: int = 500,
    tune: int = 500,
    chains: int = 4,
    rng: Seed = None,
    progress: bool = True,
    **options: Any,
) -> Chains:
    """Sample a model, and leave the checks to `diagnose`, which knows what decisions depend on.

    `options` go to ``pm.sample``: ``target_accept`` and ``var_names`` are the usual ones.
    """
    console = Console()
    shown = progress and (console.is_terminal or console.is_jupyter)
    defaults = {"progressbar": shown, "quiet": not shown, "compute_convergence_checks": False}
    if _suits_nutpie(model) and "step" not in options:
        options.setdefault("nuts_sampler", "nutpie")
    if options.setdefault("nuts_sampler", "pymc") == "pymc":
        # Its chains would be processes, which a script without a __main__ guard cannot start.
        options.setdefault("cores", 1)
    with without_noise():
        container = pm.sample(
            model=model,
            draws=check_count("draws", draws),
            tune=check_count("tune", tune, least=0),
            chains=check_count("chains", chains),
            random_seed=int(np.random.default_rng(rng).integers(2**30)),
            **{**defaults, **options},
        )
    result = Chains.of(container)
    if result.shape != (chains, draws):  # PyMC answers an interrupt with the draws so far.
        raise KeyboardInterrupt
    return result


def is_model(candidate: Any) -> bool:
    """Say whether this is a ``pm.Model``."""
    return isinstance(candidate, pm.Model)


def variable_dims(model: Any) -> dict[str, tuple[str, ...]]:
    """Return the named dimensions of each variable that sampling would record."""
    dims = model.named_vars_to_dims
    return {v.name: tuple(dims.get(v.name, ())) for v in (*model.free_RVs, *model.deterministics)}


def _suits_nutpie(model: Any) -> bool:
    return find_spec("nutpie") is not None and not model.discrete_value_vars


@contextmanager
def without_noise() -> Iterator[None]:
    """Silence PyMC's narration, advice on BLAS, and the overflows that tuning meets and rejects."""
    loggers = [logging.getLogger(name) for name in ("pymc", "pytensor.tensor.blas")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), np.errstate(over="ignore", invalid="ignore"):
            warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
