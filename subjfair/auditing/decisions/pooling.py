"""The prior and the sampler of a pooled audit, as the user sets them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from numbers import Real
from typing import Any

import numpy as np

from subjfair.base.checks import (
    check_choice,
    check_count,
    check_kind,
    check_share,
    listing,
    refusal,
)

# Past these nothing more changes, and the variances begin to lose their digits.
_LEAST_SCALE = 1e-9
_MOST_SCALE = 1000
_SAMPLERS = ("pymc", "nutpie", "numpyro", "blackjax")
_INITS = ("auto", "adapt_diag", "jitter+adapt_diag", "jitter+adapt_diag_grad")


def _check_flag(name: str, value: Any) -> bool:
    check_kind(name, value, bool | np.bool_, "True or False")
    return bool(value)


def _check_installed(name: str, value: Any) -> str:
    sampler = check_choice(name, value, _SAMPLERS)
    if find_spec(sampler) is None:
        raise refusal(name, f"is {sampler!r}, which is not installed.")
    return sampler


# PyMC passes over some keywords in silence, so only those that are known to act are taken.
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "draws": check_count,
    "tune": partial(check_count, least=0),
    "chains": check_count,
    "nuts_sampler": _check_installed,
    "progressbar": _check_flag,
    "cores": check_count,
    "init": partial(check_choice, choices=_INITS),
    "max_treedepth": check_count,
}
_ONLY_PYMC = ("cores", "init", "max_treedepth")


@dataclass(frozen=True, init=False, repr=False)
class Pooling:
    """The prior and the sampler of a pooled audit. Neither can change a verdict.

    Parameters
    ----------
    prior_scale : float
        The scale of the half-normal prior on the spread of each set of effects, in log odds. At 1,
        most groups are within a factor of three in odds of what their traits predict, and some may
        be far further. A smaller scale draws the groups closer together. From 1e-9 to 1,000.
    target_accept : float
        The acceptance rate that NUTS tunes for. Raise it if draws diverge.
    **sampler
        For ``pm.sample``: ``draws``, ``tune``, ``chains``, ``nuts_sampler``, ``progressbar`` and,
        with PyMC's own sampler, ``cores``, ``init`` and ``max_treedepth``. Any other is refused. By
        default two chains tune for 300 steps and give 1,000 draws in all, or more at a credibility
        over 0.98. The seed is the audit's ``rng``.

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.Pooling(prior_scale=0.5, chains=4)
    Pooling(prior_scale=0.5, target_accept=0.95, chains=4)
    """

    prior_scale: float
    target_accept: float
    _sampler: tuple[tuple[str, Any], ...]

    def __init__(
        self, prior_scale: float = 1.0, target_accept: float = 0.95, **sampler: Any
    ) -> None:
        if not isinstance(prior_scale, Real) or not _LEAST_SCALE <= prior_scale <= _MOST_SCALE:
            limits = f"from {_LEAST_SCALE:g} to {_MOST_SCALE:,}"
            raise refusal("prior_scale", f"must be a number {limits}, not {prior_scale!r}.")
        target_accept = check_share("target_accept", target_accept, ends=False)
        object.__setattr__(self, "prior_scale", float(prior_scale))
        object.__setattr__(self, "target_accept", target_accept)
        object.__setattr__(self, "_sampler", tuple(sorted(_read_sampler(sampler).items())))

    @property
    def sampler(self) -> dict[str, Any]:
        """The keywords that go to the sampler."""
        return {"target_accept": self.target_accept, **dict(self._sampler)}

    def __repr__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.sampler.items())
        return f"Pooling(prior_scale={self.prior_scale!r}, {keywords})"


def _read_sampler(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check the sampler's keywords, and choose the sampler on which they all act."""
    for name in given:
        if name in ("random_seed", "rng"):
            raise refusal(name, "is not a setting of Pooling. Give the seed to audit, as rng.")
        if name not in _CHECKS:
            known = listing(["prior_scale", "target_accept", *_CHECKS], most=20)
            raise refusal(name, f"is not a setting of Pooling, which takes {known}.")
    options = {name: _CHECKS[name](name, value) for name, value in given.items()}
    for name in _ONLY_PYMC:
        if name in options and options.setdefault("nuts_sampler", "pymc") != "pymc":
            raise refusal(name, f"is for PyMC's own sampler, not {options['nuts_sampler']!r}.")
    return options


def read_pooling(pooling: Any) -> Pooling | None:
    """Read an audit's ``pooling=``, where True stands for the defaults."""
    if isinstance(pooling, Pooling):
        return pooling
    check_kind("pooling", pooling, bool | np.bool_, "True, False or a Pooling")
    return Pooling() if pooling else None
