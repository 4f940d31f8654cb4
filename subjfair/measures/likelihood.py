"""Expectations over a numeric outcome, from nothing but its log density.

Counts are summed. Anything else is integrated, with any mass that sits at an end of its range, as a
hurdle's or a censored outcome's does. The probabilities must add up to 1 at every point where they
are used, or the nodes are made finer, so a likelihood that cannot be integrated is refused.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.measures.calculation import Calculation
from subjfair.measures.interpolation import Values, at_draws, of_rows
from subjfair.measures.quadrature import Grid, LogDensity, OfOutcome, Support
from subjfair.measures.tables import normalised

Parameters = Sequence[FloatArray]  # each ``[draw or 1, row or 1]``

_COUNTS = (16, 64, 256, 1024)  # that are summed one by one
_FIRST_COUNTS = 256  # that still are, where the rest are integrated
_LARGE_COUNT = 200  # Past it, the density between two counts stands for them more smoothly.
# How far x reaches, and in how many nodes. The furthest is ten billion times a row's scale.
_FURTHEST = 24
_GRIDS = ((3, 48), (6, 96), (9, 288), (_FURTHEST, 384), (_FURTHEST, 2400), (_FURTHEST, 9600))
# What a unit of x may add at a grid's end, as a share of the whole: if it is to serve, and at all.
_SETTLED = 1e-5
_UNSETTLED = 2e-3
_MISSED_COUNTS = 1e-7  # of the probability
_MISSED = 1e-3
_NOISELESS = 1e-4
_COARSE = 0.15  # of the probability, at one node
_NEGLIGIBLE = 1e-12
_PILOT_DRAWS = 4
_AT_ONCE = 50_000  # numbers, which then stay in the processor's cache


class Nodes(NamedTuple):
    """Outcomes at which to take the density, and the width of each. A point mass has width 1."""

    outcomes: FloatArray  # [row, node]
    widths: FloatArray
    grid: Grid | None  # of the first nodes, unless they are consecutive counts


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The distribution of a numeric outcome, given its parameters."""

    log_density: Calculation  # of the outcome, and then the parameters
    is_discrete: bool
    centre: float  # of the outcomes in fitting, from which a row's own are sought
    spread: float
    atoms: tuple[bool, bool] = (False, False)  # whether the least and the greatest hold mass

    def with_atoms(self, parameters: Parameters) -> "Likelihood":
        """Find at which ends the density is a mass, by which makes some rows' total 1."""
        if self.is_discrete:
            return replace(self, atoms=(True, True))
        few = _pilot(parameters)

        def error(atoms: tuple[bool, bool]) -> float:
            own = replace(self, atoms=atoms)
            nodes = own._on_grid(few, own._support(few), *_GRIDS[4])
            total = own._mass(nodes.outcomes, nodes.widths, [each.T for each in few]).sum(axis=2)
            return float(np.abs(total - 1).clip(None, 1).mean())

        return replace(self, atoms=min(product((False, True), (False, True)), key=error))

    def log_likelihood(self, outcomes: FloatArray, parameters: Parameters) -> FloatArray:
        """Return the log density of ``outcomes[row]``, as ``[draw, row]``."""
        return self._density(outcomes[None], parameters)

    def log_beyond(self, limits: FloatArray, side: int, parameters: Parameters) -> FloatArray:
        """Return ``[draw, row]``: the log probability of a limit or beyond, on the `side` −1 or 1.

        The nodes start at the limit, so that a far tail has as many digits as a near one.
        """
        few = _pilot(parameters)
        few[0] = np.broadcast_to(few[0], (len(few[0]), len(limits)))
        low, high, _ = self._support(few)
        if side > 0:
            support = Support(limits, high, np.minimum(limits + self.spread, (limits + high) / 2))
        else:
            support = Support(low, limits, np.maximum(limits - self.spread, (limits + low) / 2))
        own = replace(self, atoms=(self.atoms[0] and side < 0, self.atoms[1] and side > 0))
        nodes = own._on_grid(few, support, *_GRIDS[1])
        found = []
        for row in np.arange(len(limits))[:, None]:
            draws = [of_rows(each, row).T for each in parameters]
            found.append(self._mass(nodes.outcomes[row], nodes.widths[row], draws).sum(axis=2)[0])
        return np.log(found).T

    def expect(
        self, function: OfOutcome, parameters: Parameters, rows: IntArray, n_draws: int
    ) -> FloatArray:
        """Return ``[output, draw, row]``: the expectation of a function, which knows the `rows`.

        With `n_draws` of 1 it is the mean over the draws, which is quicker.
        """
        function = partial(_among, function, rows)
        anywhere = np.array([round(self.centre) if self.is_discrete else self.centre])
        out = np.empty((len(function(anywhere, np.arange(1))), n_draws, len(rows)))
        # The corners of a row's box may be parameters that no draw has, and that are not valid.
        for row in self._fill(out, function, parameters, interpolate=True):
            alone = np.array([row])
            draws = [of_rows(each, alone) for each in parameters]
            own = partial(_among, function, alone)
            if len(self._fill(out[..., row : row + 1], own, draws, interpolate=False)):
                raise InputError(
                    "For some rows the model's probabilities of the outcomes do not add up to 1. "
                    "Its parameters may be impossible there, as a negative rate is. Or its "
                    "likelihood has a point mass inside its range, or a range that varies by draw."
                )
        return out

    def _fill(
        self, out: FloatArray, function: OfOutcome, parameters: Parameters, *, interpolate: bool
    ) -> IntArray:
        """Fill in the expectations, and return the rows for which no nodes were fine enough."""
        rows = np.arange(out.shape[2])
        few = _pilot(parameters)
        few[0] = np.broadcast_to(few[0], (len(few[0]), len(rows)))
        support = self._support(few)
        for place in self._placings():
            nodes = place([of_rows(each, rows) for each in few], support.take(rows))
            values = self._values(partial(_among, function, rows), nodes)
            integrate = partial(self._integrate, nodes, values)
            found = out if len(rows) == out.shape[2] else np.empty((*out.shape[:2], len(rows)))
            draws = [of_rows(each, rows) for each in parameters]
            is_sound = at_draws(integrate, draws, found, interpolate=interpolate)
            if found is not out:
                out[..., rows] = found
            rows = rows[~is_sound]
            if not len(rows):
                break
        return rows

    def _placings(self) -> Iterator["partial[Nodes]"]:
        """Yield ever finer ways to place the nodes."""
        if self.is_discrete:
            yield from (partial(self._on_counts, n=n) for n in _COUNTS)
        yield from (partial(self._on_grid, reach=reach, n=n) for reach, n in _GRIDS)

    def _on_counts(self, _: Parameters, support: Support, n: int) -> Nodes:
        first = np.where(np.isfinite(support.low), support.low, support.inside.round() - n // 2)
        outcomes = first[:, None] + np.arange(n)
        is_possible = outcomes <= support.high[:, None]
        return Nodes(np.minimum(outcomes, support.high[:, None]), 1.0 * is_possible, None)

    def _on_grid(self, few: Parameters, support: Support, reach: float, n: int) -> Nodes:
        points = np.column_stack(support[:2])
        has_mass = np.isfinite(points) & self.atoms
        if self.is_discrete:  # A count stands for the numbers that round to it.
            first = support.low[:, None] + np.arange(_FIRST_COUNTS)
            points = np.column_stack([first, support.high])
            has_mass = np.isfinite(points)
            has_mass[:, :-1] &= first < support.high[:, None]
            support = support._replace(low=first[:, -1] + 0.5, high=support.high - 0.5)
        grid = Grid.of(self._in_draws(few), support, self.spread, np.linspace(-reach, reach, n))
        outcomes, widths = grid.nodes()
        outcomes = np.hstack([outcomes, np.where(has_mass, points, support.inside[:, None])])
        return Nodes(outcomes, np.hstack([widths, has_mass]), grid)

    def _support(self, few: Parameters) -> Support:
        density = self._in_draws([each[:1] for each in few])
        low, high, inside = Support.of(density, self.centre, self.spread)
        if self.is_discrete:
            return Support(low.round(), high.round(), inside.round())
        return Support(low, high, inside)

    def _in_draws(self, few: Parameters) -> LogDensity:
        return partial(self._density, parameters=[each.T[..., None] for each in few])

    def _density(self, outcomes: FloatArray, parameters: Parameters) -> FloatArray:
        if self.is_discrete:
            outcomes = np.where(np.abs(outcomes) < _LARGE_COUNT, outcomes.round(), outcomes)
        inputs = [outcomes, *parameters]
        (found,) = self.log_density(inputs)
        return np.broadcast_to(found, np.broadcast_shapes(*(each.shape for each in inputs)))

    def _mass(self, outcomes: FloatArray, widths: FloatArray, points: Parameters) -> FloatArray:
        """Return ``mass[row, point, node]``, given each parameter's ``[row or 1, point or 1]``."""
        logs = self._density(outcomes[:, None], [each[..., None] for each in points])
        with np.errstate(all="ignore"):
            logs = logs + np.log(widths[:, None])
            # Subnormal numbers are many times slower, and far too small to matter.
            np.fmax(logs, -200, out=logs)
            return np.asarray(np.exp(logs, out=logs))

    def _values(self, function: OfOutcome, nodes: Nodes) -> FloatArray:
        """Return ``values[row, node, output]``."""

        def at(outcomes: FloatArray, rows: IntArray) -> FloatArray:
            if self.is_discrete:
                outcomes = outcomes.round().clip(-(2**62), 2**62).astype(np.int64)
            return function(outcomes, rows)

        n_nodes = len(nodes.grid.x) if nodes.grid else 0
        rows = np.arange(len(nodes.outcomes))
        values = [at(nodes.outcomes.T[n_nodes:], rows)]
        if nodes.grid:
            size = _AT_ONCE // (2 * n_nodes) + 1
            parts = [rows[start : start + size] for start in range(0, len(rows), size)]
            with np.errstate(all="ignore"):
                found = [nodes.grid.take(own).values(partial(_among, at, own)) for own in parts]
            values.insert(0, np.concatenate(found, axis=2))
        return np.ascontiguousarray(np.concatenate(values, axis=1, dtype=float).T)

    def _integrate(
        self, nodes: Nodes, values: FloatArray, rows: IntArray, points: list[FloatArray]
    ) -> Values:
        """Return the expectations of some rows' `values`, at some points for each."""
        n_points = max(each.shape[1] for each in points)
        size = _AT_ONCE // (n_points * values.shape[1]) + 1
        parts = []
        for start in range(0, len(rows), size):
            own = rows[start : start + size]
            some = [each if len(each) == 1 else each[start : start + size] for each in points]
            mass = self._mass(nodes.outcomes[own], nodes.widths[own], some)
            parts.append(_weighed(mass, values[own], nodes.grid))
        return Values(*map(np.concatenate, zip(*parts, strict=True)))


def _weighed(mass: FloatArray, values: FloatArray, grid: Grid | None) -> Values:
    """Average ``values[row, node, output]`` by ``mass[row, point, node]``, and check the masses."""
    with np.errstate(all="ignore"):
        total = mass.sum(axis=2)
        most = mass.max(axis=1)
        error = np.abs(total - 1).max(axis=1)
        is_sound = error < (_MISSED if grid else _MISSED_COUNTS)
        if grid:
            is_sound &= most[:, : len(grid.x)].max(axis=1) < _COARSE
        is_defined = np.isfinite(values)
        if not is_defined.all():
            matters = (most > _NEGLIGIBLE) & is_sound[:, None]
            if (matters[..., None] & ~is_defined).any():
                raise InputError(
                    "The utility is undefined or infinite at outcomes that the model allows, as a "
                    "logarithm is below 0."
                )
        # So far out, the floor under the masses could outweigh them.
        values = np.where(is_defined & (most[..., None] > 1e-60), values, 0)
        weights = normalised(most, axis=1)[:, None]
        size = (weights @ np.abs(values))[:, 0]
        # A probability needs no more digits for being small.
        size = np.where(np.abs(values).max(axis=1) < 1.5, np.maximum(size, 0.01), size)
        is_sound &= _has_settled(mass, values, size, grid, is_sound)
        means = mass @ values / total[..., None]
        spread = np.sqrt(weights @ (values - means[:, :1]) ** 2)[:, 0]
        scale = np.clip(spread, 1e-3 * size, 3 * size)
        # A density with a corner leaves noise in the means, which no polynomial should chase.
        scale *= np.maximum(error / _NOISELESS, 1)[:, None]
    return Values(np.nan_to_num(means), np.nan_to_num(scale), is_sound)


def _has_settled(
    mass: FloatArray, values: FloatArray, size: FloatArray, grid: Grid | None, is_sound: BoolArray
) -> BoolArray:
    """Whether the outermost nodes add next to nothing, beside the ``size[row, output]`` of all."""
    ends = [0, len(grid.x) - 1] if grid else [-1]
    spacing = grid.x[1] - grid.x[0] if grid else 1
    added = mass[:, :, ends] @ np.abs(values[:, ends]) / spacing  # [row, point, output]
    if grid is None or grid.x[-1] < _FURTHEST:
        return np.asarray((added <= _SETTLED * size[:, None]).all(axis=(1, 2)))
    # The heaviest tails among a row's points may be those of hardly any draw.
    usual = np.median(added / (mass @ np.abs(values)).clip(1e-9 * size[:, None]), axis=1)
    if (usual[is_sound] > _UNSETTLED).any():
        raise InputError(
            "The utility has no expectation that can be found, since the model's tails are too "
            "heavy for it. Bound the utility, as by np.clip."
        )
    return is_sound


def _among(function: OfOutcome, rows: IntArray, outcomes: FloatArray, at: IntArray) -> FloatArray:
    return function(outcomes, rows[at])


def _pilot(parameters: Parameters) -> list[FloatArray]:
    """Return a few of the draws, from which to place each row's nodes."""
    return [each[:: -(-len(each) // _PILOT_DRAWS)] for each in parameters]


def entries(draws: FloatArray, by_row: bool) -> list[FloatArray]:
    """Split a parameter's ``[draw, (row,) ...]`` into a ``[draw, row or 1]`` for each entry."""
    draws = draws if by_row else draws[:, None]
    flat = draws.reshape(*draws.shape[:2], math.prod(draws.shape[2:]))
    return [*np.moveaxis(flat, -1, 0)]
