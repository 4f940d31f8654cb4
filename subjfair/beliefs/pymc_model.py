"""A user's own PyMC model, as a belief."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from subjfair.base.checks import check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Label, Seed
from subjfair.beliefs.chained import ChainedBelief, check_shapes
from subjfair.beliefs.sampled import SampledBelief
from subjfair.mcmc.chains import Chains, Coords
from subjfair.tables.axis import Axis
from subjfair.tables.counts import Counts
from subjfair.tables.space import DIMS, Space

Names = str | Sequence[str]


def from_pymc(
    model: Any,
    *,
    joint: str = "joint",
    x: Names = "cell",
    y: Names = "outcome",
    z: Names = "group",
    counts: Any = None,
    rng: Seed = None,
    progress: bool = True,
    **sampling: Any,
) -> "ModelBelief":
    """Return the belief that a PyMC model holds, and warn if its fit fails the checks.

    The model needs one variable, usually a ``pm.Deterministic``, that is the whole table
    P(x, y, z) and has named dimensions. Their coords become the belief's labels.

    Parameters
    ----------
    model : pm.Model, InferenceData or DataTree
        A model to sample, or what ``pm.sample`` returned.
    joint : str
        The name of the variable.
    x, y, z : str or list of str
        Its dimensions that are the features, the outcome and the group. Several are crossed, and
        a rule reads the features from columns of the same names.
    counts : array or DataArray, optional
        The people whom the model saw, shaped like the variable. `certified_rule` checks its promise
        on them, and without them needs ``held_out=`` or ``trust_model=True``.
    rng : int or Generator, optional
        The sampler's seed.
    progress : bool
        Whether to show a bar in a terminal or a notebook.
    **sampling
        Passed to ``pm.sample``. The default is 4 chains of 500 draws, after 500 steps of tuning.

    Examples
    --------
    >>> import pymc as pm, subjfair as sf
    >>> coords = {"cell": ["low", "high"], "outcome": [0, 1], "group": ["f", "m"]}
    >>> with pm.Model(coords=coords) as model:
    ...     p = pm.Dirichlet("p", [1] * 8)
    ...     seen = pm.Multinomial("seen", 100, p, observed=[20, 15, 5, 10, 5, 10, 20, 15])
    ...     joint = pm.Deterministic("joint", p.reshape((2, 2, 2)), dims=list(coords))
    >>> sf.bayes_rule(sf.from_pymc(model, rng=0)).decide(["high"]).tolist()  # doctest: +SKIP
    [1]
    """
    from subjfair.mcmc.sampling import is_model, sample, variable_dims

    roles = [[names] if isinstance(names, str) else list(names) for names in (x, y, z)]
    if is_model(model):
        _check_dims(variable_dims(model), joint, roles)  # Before the wait, not after it.
        if "random_seed" in sampling:
            raise InputError("Give the seed as rng=, not random_seed=.")
        chains = sample(model, rng=rng, progress=progress, **sampling)
    elif sampling:
        raise InputError(f"{listing(sampling)} cannot apply to draws that are already sampled.")
    else:
        chains = Chains.of(model)
        model = None
    _check_dims(chains.dims, joint, roles)

    dims = tuple(chains.dims[joint])
    order = [dim for role in roles for dim in role]
    space = Space(*(_crossed(role, chains.coords) for role in roles))
    draws = xr.DataArray(chains.posterior[joint], dims=("chain", "draw", *dims))
    joint_draws = (
        draws.transpose("chain", "draw", *order).to_numpy().reshape(*chains.shape, *space.shape)
    )
    if counts is None:
        table: FloatArray = np.zeros(space.shape)
    else:
        table = _labelled(counts, dims, chains.coords).transpose(*order).to_numpy()
    cases = Counts(space, table.reshape(space.shape))
    return ModelBelief(cases, _with_joint(chains, joint, joint_draws, space), model).announced()


class ModelBelief(ChainedBelief, SampledBelief):
    """The draws of a user's model.

    `update` reweights them, and gives a `SampledBelief`. `save` keeps them, without the model.
    """

    _title = "Posterior of a PyMC model"
    joint_draws = SampledBelief.joint_draws

    def __init__(self, cases: Counts, chains: Chains, model: Any = None) -> None:
        check_shapes(chains, joint=cases.space.shape)
        self._hold(check_numbers("The joint table", chains.pooled("joint")), None, cases)
        self.mcmc = chains
        self._model = model

    def to_pymc(self) -> Any:
        """Return the model that was sampled or, without it, one that picks a draw."""
        return super().to_pymc() if self._model is None else self._model

    def _joint_at(self, chains: Chains, at: Any, rng: np.random.Generator) -> FloatArray:
        """Return the tables of the draws `at`."""
        joint = np.asarray(chains.pooled("joint")[at], dtype=float)
        return np.asarray(joint / joint.sum(axis=(1, 2, 3), keepdims=True))


def _check_dims(dims: Any, joint: str, roles: list[list[str]]) -> None:
    if joint not in dims:
        raise InputError(
            f"There is no variable {joint!r}, only {listing(dims, most=20)}. Add P(x, y, z) to the "
            "model as a pm.Deterministic, or give its name as joint=."
        )
    wanted = [dim for role in roles for dim in role]
    if not all(roles) or sorted(wanted) != sorted(map(str, dims[joint])):
        has = f"has dims {listing(dims[joint], most=20)}" if dims[joint] else "has no dims"
        raise InputError(
            f"{joint!r} {has}, but x, y and z name {listing(wanted, most=20)}. Each of its dims "
            "must be named once, as x=, y= or z=."
        )


def _crossed(dims: list[str], coords: Coords) -> Axis:
    """Return every combination of the dimensions' labels. A plain "cell" names no column."""
    names: Sequence[Label] = [0] if dims == ["cell"] else dims
    columns = [
        Axis.from_labels(coords[dim], name).columns[0]
        for dim, name in zip(dims, names, strict=True)
    ]
    codes = np.indices([len(column.levels) for column in columns]).reshape(len(dims), -1).T
    return Axis(tuple(columns), codes)


def _labelled(counts: Any, dims: tuple[str, ...], coords: Coords) -> xr.DataArray:
    """Line counts up with the model's table: by label if they have any, or else by position."""
    labels = {dim: list(coords[dim]) for dim in dims}
    if isinstance(counts, xr.DataArray):
        if set(counts.dims) != set(dims):
            raise InputError(f"counts must have dims {listing(dims)}, not {listing(counts.dims)}.")
        for dim, index in counts.indexes.items():
            if set(index) != set(labels[dim]):
                raise InputError(f"counts must label {dim!r} with {listing(labels[dim])}.")
        counts = counts.sel({dim: labels[dim] for dim in counts.indexes}).transpose(*dims)
    table = check_numbers("counts", counts)
    shape = tuple(map(len, labels.values()))
    if table.shape != shape:
        raise InputError(f"counts has shape {table.shape}, but the joint table has {shape}.")
    return xr.DataArray(table, dims=dims)


def _with_joint(chains: Chains, joint: str, joint_draws: FloatArray, space: Space) -> Chains:
    """Put the table under its standard name, and move aside any dimension whose name it takes."""
    names = {
        dim: f"model_{dim}" if space.coords.get(dim, labels) != labels else dim
        for dim, labels in chains.coords.items()
    }
    others = [name for name in chains.posterior if name != joint]
    return replace(
        chains,
        posterior={**{name: chains.posterior[name] for name in others}, "joint": joint_draws},
        dims={
            **{name: [names[dim] for dim in chains.dims[name]] for name in others},
            "joint": DIMS,
        },
        coords={**{names[dim]: labels for dim, labels in chains.coords.items()}, **space.coords},
    )
