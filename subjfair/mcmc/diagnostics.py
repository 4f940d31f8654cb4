"""Whether chains can be trusted: R-hat, effective sample size and divergences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Draws
from subjfair.presenting import units
from subjfair.presenting.blocks import Block, Field, Table
from subjfair.presenting.result import Result
from subjfair.presenting.units import Unit

# Vehtari et al. (2021) advise 1.01 and 400 for one estimate. These limits apply to the worst of
# many, which chance alone takes past 1.01 in sound runs of a few thousand draws.
MAX_R_HAT = 1.05
MIN_ESS = 100
MAX_DIVERGED = 0.005  # of the draws. Fewer are pointed out, and do not stop a certificate.

_FEWEST_DRAWS = 4  # in a chain, for ArviZ to split it


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Result):
    """The checks on an MCMC fit.

    Attributes
    ----------
    table : DataFrame
        A row for each quantity, with the worst ``r_hat``, ``ess_bulk`` and ``ess_tail`` among its
        entries. A figure is NaN if the chains are too few or too short to give it.
    chains, draws : int
        The number of chains, and of draws in each.
    divergences : int
        The number of draws in which the sampler recorded a divergence, in any of its steps.
    divergences_recorded : bool
        Whether the fit has such a record. Without one, 0 `divergences` means nothing.
    """

    table: pd.DataFrame
    chains: int
    draws: int
    divergences: int
    divergences_recorded: bool = True

    @property
    def problems(self) -> tuple[str, ...]:
        """A sentence for each check that failed."""
        return self._problems(divergences_allowed=0)

    @property
    def failures(self) -> tuple[str, ...]:
        """Those of the `problems` that stop a promise from resting on the draws."""
        return self._problems(divergences_allowed=MAX_DIVERGED * self.chains * self.draws)

    def blocks(self) -> list[Block]:
        """Return the checks, as part of the findings of whatever was sampled."""
        whole = Unit("draws", "{:,.0f}".format)
        fields = [
            Field("Quantity", "quantity", units.TEXT),
            Field("R-hat", "r_hat", units.RATIO),
            Field("Effective draws", "ess_bulk", whole),
            Field("In the tails", "ess_tail", whole),
        ]
        title = "R-hat near 1 means that independent runs agree; effective draws should be hundreds"
        table = Table(title, self.table.rename_axis("quantity"), fields)
        return [f"The model was fitted by simulation (MCMC): {self.describe()}", table]

    def _problems(self, divergences_allowed: float) -> tuple[str, ...]:
        r_hat = self.table["r_hat"]
        ess = self.table[["ess_bulk", "ess_tail"]].min(axis="columns")
        found = []
        if r_hat.isna().any():
            found.append(
                "The MCMC fit cannot be checked: that takes two or more chains that moved. "
                "Sample again with more chains and draws."
            )
        if (r_hat > MAX_R_HAT).any():
            found.append(
                f"The MCMC chains disagree: R-hat is {r_hat.max():.3g} for {r_hat.idxmax()}, and "
                f"should be at most {MAX_R_HAT}. Sample for longer, or simplify the model."
            )
        if (ess < MIN_ESS).any():
            found.append(
                f"The MCMC fit has an effective sample size of {ess.min():.0f} for "
                f"{ess.idxmin()}, and needs {MIN_ESS}. Ask for more draws."
            )
        if self.divergences > divergences_allowed:
            found.append(
                f"{self.divergences:,} of {self.chains * self.draws:,} MCMC draws diverged, so "
                "part of the posterior may be missing. Raise target_accept."
            )
        return tuple(found)

    def describe(self) -> str:
        """Say whether the fit passed."""
        passed = "R-hat and effective sample sizes pass" + (
            ", and no draw diverged."
            if self.divergences_recorded
            else ". The fit has no record of divergences, so they were not checked."
        )
        return f"{self.chains} chains of {self.draws:,} draws. {' '.join(self.problems) or passed}"

    def to_pandas(self) -> pd.DataFrame:
        """Return `table`."""
        return self.table.copy()


def diagnose(quantities: Draws, divergences: int | None = None) -> Diagnostics:
    """Check ``quantities[name][chain, draw, ...]``, at about two milliseconds for each entry.

    Pass what decisions depend on, such as a rule's utility or a group's rates, not every cell.
    """
    rows = {name: _worst(np.asarray(draws, dtype=float)) for name, draws in quantities.items()}
    table = pd.DataFrame.from_dict(
        {name: row for name, row in rows.items() if row},
        orient="index",
        columns=["r_hat", "ess_bulk", "ess_tail"],
    )
    if table.empty:  # Nothing moved at all: the sampler never left its starting point.
        table = table.reindex(list(rows))
    n_chains, n_draws = next(iter(quantities.values())).shape[:2]
    table = table.astype(float).rename_axis("quantity")
    return Diagnostics(table, n_chains, n_draws, divergences or 0, divergences is not None)


def _worst(draws: FloatArray) -> tuple[float, float, float] | None:
    """Return the largest R-hat and least effective sizes, or None if the model fixes the value."""
    import xarray as xr

    from subjfair.mcmc.containers import az

    entries = draws.reshape(*draws.shape[:2], -1)
    entries = entries[..., np.ptp(entries, axis=(0, 1)) > 1e-12 * np.abs(entries).max(axis=(0, 1))]
    if entries.size == 0:
        return None
    if entries.shape[1] < _FEWEST_DRAWS:
        return np.nan, np.nan, np.nan
    dataset = xr.Dataset({"value": (("chain", "draw", "entry"), entries)})
    with np.errstate(divide="ignore", invalid="ignore"):  # A stuck chain has no variance.
        r_hat = az.rhat(dataset)["value"].max(skipna=False) if len(entries) > 1 else np.nan
        bulk = az.ess(dataset, method="bulk")["value"].min()
        tail = az.ess(dataset, method="tail", prob=(0.05, 0.95))["value"].min()
    return float(r_hat), float(bulk), float(tail)
