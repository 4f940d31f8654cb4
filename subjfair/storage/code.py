"""What a file cannot hold, and how it knows that the code that it is given is the same."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct

from subjfair.base.checks import listing
from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import FloatArray, Label
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.columns import ColumnSource, Constant, Matched
from subjfair.beliefs.regressions.forms import (
    BAMBI,
    PYMC,
    Predictions,
    bambi_code,
    pymc_code,
    source_of,
)
from subjfair.beliefs.regressions.predictors import Checked, Code
from subjfair.beliefs.regressions.regression import Regression
from subjfair.mcmc.chains import Chains
from subjfair.rules.utility_function import UtilityFunction
from subjfair.storage.documents import Numbers
from subjfair.tables.column import MISSING, as_label
from subjfair.tables.stand_ins import are_alike, fingerprint


class Given(NamedTuple):
    """The code that `load` was given."""

    model: Any = None
    features: Callable[..., Any] | None = None
    utility: Callable[..., Any] | None = None
    belief: RegressionBelief | None = None


class SavedRows(Struct):
    """Made-up rows, as ``values[column][row]``."""

    columns: list[Label]
    values: list[list[Label | None]]
    n_rows: int

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        labels = [[*map(as_label, own)] for _, own in rows.items()]
        values = [[None if each == MISSING else each for each in own] for own in labels]
        return cls([*rows], values, len(rows))

    def opened(self) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(self.columns, self.values, strict=True)), range(self.n_rows))


class SavedFunction(Struct):
    """What a utility function reads, and its fingerprint on made-up rows and outcomes."""

    kinds: list[Literal["number", "whole number", "number or gap", "truth", "label"]]
    stand_ins: SavedRows
    outcomes: Annotated[list[Label], msgspec.Meta(min_length=1)]
    fingerprint: Numbers

    @classmethod
    def of(cls, function: UtilityFunction) -> Self:
        kinds: list[Any] = [*function.columns.values()]
        return cls(kinds, SavedRows.of(function.stand_ins), function.outcomes, function.fingerprint)

    def opened(self, actions: list[Label], code: Callable[..., Any] | None) -> UtilityFunction:
        """Return the function, with any `code` that proves to be the same."""
        function = UtilityFunction(
            code=code,
            actions=tuple(actions),
            columns=dict(zip(self.stand_ins.columns, self.kinds, strict=True)),
            stand_ins=self.stand_ins.opened(),
            outcomes=self.outcomes,
            fingerprint=self.fingerprint,
        )
        if code is not None:
            _check_same("utility", function.measured, self.fingerprint)
        return function


class SavedSource(Struct, omit_defaults=True):
    """One column of a ``pm.Data``: a `column` of the rows, perhaps coded, or a `constant`."""

    column: Label | None = None
    codes: list[tuple[Label, float]] | None = None
    constant: float | None = None

    @classmethod
    def of(cls, source: ColumnSource | Constant) -> Self:
        if isinstance(source, Constant):
            return cls(constant=float(source.value))
        codes = source.codes and [(as_label(k), float(code)) for k, code in source.codes.items()]
        return cls(source.column, codes or None)

    def opened(self) -> ColumnSource | Constant:
        if self.column is None:
            return Constant(float(self.constant))  # type: ignore[arg-type]
        if self.codes is None:
            return ColumnSource(self.column, None)
        return ColumnSource(self.column, {np.nan if k == MISSING else k: v for k, v in self.codes})


class SavedPosterior(Struct):
    """Each variable's ``[chain][draw]…``, with the labels of any named dimensions."""

    posterior: dict[str, Numbers]
    dims: dict[str, list[str]]
    coords: dict[str, list[Label]]


class SavedCode(Struct, omit_defaults=True):
    """All of a model but its code: the draws, how it reads rows, and its fingerprint."""

    columns: list[Label]
    stand_ins: SavedRows
    fingerprint: Numbers
    options: dict[str, Any]
    draws: SavedPosterior | None = None
    #: The sources of each ``pm.Data``, and the shape of a row of it, unless a function gives them.
    data: dict[str, tuple[list[SavedSource], list[int]]] | None = None

    @classmethod
    def of(cls, code: Code, regression: Regression) -> Self:
        rows = _that_it_predicts(regression)
        saved = cls(code.columns, SavedRows.of(rows), _measured(regression, rows), {**code.options})
        if draws := code.draws:
            dims = {name: [*own] for name, own in draws.dims.items()}
            coords = {dim: [*labels] for dim, labels in draws.coords.items()}
            saved.draws = SavedPosterior({**draws.posterior}, dims, coords)
        if isinstance(read := code.read, Matched):
            saved.data = {
                name: ([*map(SavedSource.of, sources)], [*read.shapes[name]])
                for name, sources in read.sources.items()
            }
        return saved

    def opened(self, unready: Regression, order: Any, given: Given) -> Regression:
        """Put the given code into a regression that lacks only that, if it is the same."""
        rows = self.stand_ins.opened()
        found: list[Regression] = []

        def measured() -> FloatArray:
            fitted = self._fitted(unready.source, given)
            outcome = unready.outcome
            if outcome.likelihood and fitted.log_density:  # PyMC's own may differ by release.
                likelihood = replace(outcome.likelihood, log_density=fitted.log_density)
                outcome = replace(outcome, likelihood=likelihood)
            predict = Checked(fitted.model, order)
            found.append(replace(unready, predict=predict, outcome=outcome, stand_ins=rows))
            return _measured(found[0], rows)

        by_function = unready.source == PYMC and self.data is None
        name = "model or function of features" if by_function else "model"
        _check_same(name, measured, self.fingerprint)
        return found[0]

    def lacking(self, source: str, given: Given) -> dict[str, str]:
        """Return each keyword of `load` that is needed and was not given, with what it is for."""
        lacking: dict[str, str] = {}
        if given.belief is not None and given.model is None:
            return lacking
        if source_of(given.model) != source:
            held = "" if self.draws is None else " (whose draws it holds, so no fit is needed)"
            lacking["model"] = f"{source} of {listing(self.columns, most=20)}{held}"
        if source == PYMC and self.data is None and given.features is None:
            lacking["features"] = "a function of features"
        return lacking

    def _fitted(self, source: str, given: Given) -> Predictions:
        if given.belief is not None and given.model is None:
            regression = given.belief.regression
            likelihood = regression.outcome.likelihood
            model = getattr(regression.predict, "model", regression.predict)
            return Predictions(model, likelihood.log_density if likelihood else None, None)  # type: ignore[arg-type]
        if self.draws is None:
            return Predictions(Code(given.model, self.columns), None, None)
        draws = Chains(self.draws.posterior, {}, self.draws.dims, self.draws.coords)
        if source == BAMBI:
            return bambi_code(given.model, draws, self.columns, self.options["sample_new_groups"])

        from subjfair.mcmc.data_model import DataModel

        read: Any = given.features
        if self.data is not None:
            sources = {name: [s.opened() for s in own] for name, (own, _) in self.data.items()}
            read = Matched(sources, {name: (*shape,) for name, (_, shape) in self.data.items()})
        graph = DataModel(given.model, self.options["observed"])
        return pymc_code(graph, draws, self.columns, read)


def _check_same(name: str, measure: Callable[[], FloatArray], saved: FloatArray) -> None:
    other = f"was made with another {name} than the one that was given"
    try:
        is_same = are_alike(measure(), saved)
    except (InputError, ValueError, TypeError, IndexError, KeyError) as error:
        raise FormatError(f"{other}, which fails on its rows: {error}") from error
    if not is_same:
        raise FormatError(f"{other}. A new {name} needs a new rule.")


def _measured(regression: Regression, rows: pd.DataFrame) -> FloatArray:
    """Return the fingerprint of what a regression says of some rows' outcomes."""
    draws = regression.predict(regression.read(rows))
    if (likelihood := regression.outcome.likelihood) is None:
        return fingerprint(draws)
    outcomes = likelihood.centre + likelihood.spread * np.array([-1, -0.3, 0, 1])
    outcomes = [*(outcomes.round() if likelihood.is_discrete else outcomes), 0]
    return fingerprint(
        np.array([likelihood.log_likelihood(np.full(len(rows), y), draws) for y in outcomes])
    )


def _that_it_predicts(regression: Regression) -> pd.DataFrame:
    """Return the made-up rows, without any that mix values in a way that the model refuses."""
    assert regression.stand_ins is not None
    rows = regression.stand_ins

    def works(some: pd.DataFrame) -> bool:
        try:
            regression.predict(regression.read(some))
        except InputError:
            return False
        return True

    if not works(rows):
        rows = rows[[works(rows.iloc[[at]]) for at in range(len(rows))]]
    if not len(rows):
        raise InputError(
            "The model refuses every made-up row, so a file could not know it again. If it reads "
            "a column of numbers as labels, make that column categorical."
        )
    return rows
