"""A regression: its draws, and the way from a row to the distribution of its outcome."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct

from subjfair.base.checks import listing
from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import FloatArray, Label
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.columns import varied
from subjfair.beliefs.regressions.outcomes import Outcome
from subjfair.beliefs.regressions.predictors import Checked, Code, Linear, Slopes
from subjfair.beliefs.regressions.regression import Regression
from subjfair.measures.calculation import Calculation, Step
from subjfair.measures.likelihood import Likelihood
from subjfair.measures.probabilities import with_outcomes
from subjfair.storage.code import Given, SavedCode
from subjfair.storage.designs import SavedPredictor
from subjfair.storage.documents import Numbers
from subjfair.storage.parts import SavedFeatures
from subjfair.tables.column import as_label
from subjfair.tables.stand_ins import are_alike, fingerprint

_Count = Annotated[int, msgspec.Meta(ge=1)]
_AGREEMENT = 1e-6  # between a saved fingerprint and the model that is offered for it


class SavedCalculation(Struct):
    """Values are numbered in turn: the inputs, the `constants`, and then each step's result."""

    n_inputs: int
    constants: list[float | Literal["inf", "-inf", "nan"]]
    steps: list[tuple[str, list[int]]]
    outputs: list[int]

    @classmethod
    def of(cls, calculation: Calculation) -> Self:
        constants: list[Any] = [c if np.isfinite(c) else str(c) for c in calculation.constants]
        steps = [(name, [*arguments]) for name, arguments in calculation.steps]
        return cls(calculation.n_inputs, constants, steps, [*calculation.outputs])

    def opened(self) -> Calculation:
        steps = tuple(Step(name, (*arguments,)) for name, arguments in self.steps)
        return Calculation(self.n_inputs, (*map(float, self.constants),), steps, (*self.outputs,))


class SavedLikelihood(Struct):
    """The attributes of `Likelihood`."""

    log_density: SavedCalculation
    is_discrete: bool
    centre: float
    spread: Annotated[float, msgspec.Meta(gt=0)]
    atoms: tuple[bool, bool]

    @classmethod
    def of(cls, likelihood: Likelihood) -> Self:
        values = dict(vars(likelihood))
        values["log_density"] = SavedCalculation.of(likelihood.log_density)
        return cls(**values)

    def opened(self) -> Likelihood:
        if len(self.log_density.outputs) != 1:
            raise InputError("its log density is not one number.")
        values = msgspec.structs.asdict(self)
        values["log_density"] = self.log_density.opened()
        return Likelihood(**values)


class SavedBambi(Struct):
    """A Bambi model as plain numbers."""

    predictors: Annotated[list[SavedPredictor], msgspec.Meta(min_length=1)]
    shared: list[Numbers]
    columns: list[str]
    link: SavedCalculation | None

    @classmethod
    def of(cls, model: Linear) -> Self:
        link = SavedCalculation.of(model.link) if model.link else None
        predictors = [*map(SavedPredictor.of, model.predictors)]
        return cls(predictors, [*model.shared], [*model.columns], link)

    def opened(self, n_draws: int, likelihood: Likelihood | None) -> Linear:
        predictors = tuple(each.opened() for each in self.predictors)
        link = self.link.opened() if self.link else None
        sizes = [math.prod(each.response_shape) for each in predictors]
        n_entries = sum(sizes) + sum(each[0].size for each in self.shared) + len(self.columns)
        n_taken = likelihood.log_density.n_inputs - 1 if likelihood else link and link.n_inputs
        lengths = {*(each.n_draws for each in predictors), *map(len, self.shared)}
        if n_entries != n_taken or lengths != {n_draws} or (link and likelihood):
            raise InputError("its draws do not match its likelihood.")
        return Linear(predictors, (*self.shared,), (*self.columns,), link)


class SavedReading(Struct, omit_defaults=True):
    """A column that a user's model reads. Only code needs to have the type that it had."""

    name: Label
    levels: list[Label] | None
    categories: list[Label] | None = None
    ordered: bool = False
    is_float: bool = False

    @classmethod
    def of(cls, name: Label, levels: tuple[Label, ...] | None, dtype: Any) -> Self:
        saved = cls(name, None if levels is None else [*levels])
        if isinstance(dtype, pd.CategoricalDtype):
            saved.categories = [*map(as_label, dtype.categories)]
            saved.ordered = bool(dtype.ordered)
        saved.is_float = dtype is not None and dtype.kind == "f"
        return saved

    @property
    def dtype(self) -> Any:
        if self.categories is not None:
            return pd.CategoricalDtype(self.categories, self.ordered)
        return np.dtype(float if self.is_float else object)


class SavedModel(Struct, omit_defaults=True):
    """A user's model: `linear` if it is plain numbers, and otherwise all but its `code`."""

    source: Literal["a Bambi model", "a PyMC model", "a function"]
    inputs: list[SavedReading]
    n_draws: _Count
    labels: list[Label]
    order: list[int] | None
    likelihood: SavedLikelihood | None = None
    edges: list[float] | None = None
    censored_by: str | None = None
    linear: SavedBambi | None = None
    code: SavedCode | None = None

    @classmethod
    def of(cls, regression: Regression, checked: Checked) -> Self:
        outcome = regression.outcome
        model = checked.model
        dtypes = regression.dtypes if isinstance(model, Code) else {}
        return cls(
            source=regression.source,  # type: ignore[arg-type]
            inputs=[SavedReading.of(n, own, dtypes.get(n)) for n, own in regression.levels.items()],
            n_draws=regression.n_draws,
            labels=[*outcome.own_labels],
            order=None if checked.order is None else checked.order.tolist(),
            likelihood=SavedLikelihood.of(outcome.likelihood) if outcome.likelihood else None,
            edges=None if outcome.edges is None else [*outcome.edges],
            censored_by=outcome.censored_by,
            linear=SavedBambi.of(model) if isinstance(model, Linear) else None,
            code=SavedCode.of(model, regression) if isinstance(model, Code) else None,
        )

    def opened(self, given: Given) -> Regression:
        likelihood = self.likelihood.opened() if self.likelihood else None
        edges = None if self.edges is None else (*self.edges,)
        order = None if self.order is None else np.array(self.order)
        has_each_label = sorted(self.order or ()) == [*range(len(self.labels))]
        if not has_each_label or (likelihood is None) == (order is None):
            raise InputError("its labels do not match its likelihood.")
        if (np.diff(self.edges or ()) <= 0).any():
            raise InputError("the edges of its bands are out of order.")
        model: Any = self.linear and self.linear.opened(self.n_draws, likelihood)
        regression = Regression(
            predict=Checked(model, order),
            levels={
                each.name: None if each.levels is None else (*each.levels,) for each in self.inputs
            },
            n_draws=self.n_draws,
            outcome=Outcome(self.labels, likelihood, edges, self.censored_by),
            source=self.source,
            dtypes={each.name: each.dtype for each in self.inputs},
        )
        if self.code is not None:
            return self.code.opened(regression, order, given)
        if model is None:
            raise InputError("its regression has neither numbers nor code.")
        if given.belief is not None and not _has_draws_of(model, given.belief):
            raise FormatError("was made with another belief. It needs none, so leave that out.")
        return regression


class SavedRegression(Struct, omit_defaults=True):
    """Logistic slopes, or a user's `model`. An earlier release kept only its `fingerprint`."""

    outcomes: list[Label]
    caveats: tuple[str, ...]
    group_columns: tuple[Label, ...]
    features: SavedFeatures | None = None
    slopes: Numbers | None = None
    model: SavedModel | None = None
    needs: str | None = None
    columns: list[Label] | None = None
    fingerprint: Numbers | None = None

    @classmethod
    def of(cls, regression: Regression) -> Self:
        saved = cls(regression.outcomes, regression.caveats, regression.group_columns)
        if isinstance(model := regression.predict, Slopes):
            saved.features = SavedFeatures.of(model.features)
            saved.slopes = model.slopes
        else:
            assert isinstance(model, Checked)
            saved.model = SavedModel.of(regression, model)
        return saved

    def opened(self, given: Given) -> Regression:
        if self.model is not None:
            regression = self.model.opened(given)
        elif self.features is not None and self.slopes is not None:
            features = self.features.opened()
            if self.slopes.shape[1:] != (len(features.terms), len(self.outcomes)):
                raise InputError("its slopes do not match its terms and outcomes.")
            regression = Regression.logistic(Slopes(features, self.slopes), self.outcomes)
        else:
            regression = self._of_the_same(given.belief)
        return replace(regression, caveats=self.caveats, group_columns=self.group_columns)

    def _of_the_same(self, belief: RegressionBelief | None) -> Regression:
        """Return the regression of a belief, if it is the one of which the file has no draws."""
        if self.columns is None or self.fingerprint is None:
            raise InputError("its regression has neither slopes nor a fingerprint.")
        needs = f"decides by {self.needs} of {listing(self.columns, most=20)}"
        if belief is None:
            raise FormatError(
                f"{needs}, whose draws an earlier release did not save. In Python, call "
                "from_regression with the same model, fit and data, and give that belief to load "
                "as belief=. Then save the rule again."
            )
        offered = belief.regression
        is_alike = [*offered.levels] == self.columns and offered.outcomes == self.outcomes
        if not is_alike or not np.allclose(_moments(belief), self.fingerprint, 0, _AGREEMENT):
            raise FormatError(
                f"{needs}, and this belief is another. It takes the same model, the same draws and "
                "the same data. A new fit needs a new rule."
            )
        return offered


def _has_draws_of(model: Linear, belief: RegressionBelief) -> bool:
    offered = getattr(belief.regression.predict, "model", None)
    return isinstance(offered, Linear) and are_alike(_in_brief(model), _in_brief(offered))


def _in_brief(model: Linear) -> FloatArray:
    draws = [term.coefficients for each in model.predictors for term in each.terms]
    return fingerprint(np.concatenate([each.ravel() for each in (*draws, *model.shared)]))


def _moments(belief: RegressionBelief) -> FloatArray:
    """Return an earlier release's fingerprint, which is of the fitted rows."""
    draws = with_outcomes(np.hstack([*belief.regression.batches(varied(belief.rows))]))
    by_draw, by_row = (np.cos(np.arange(n) ** 2) / n**0.5 for n in draws.shape[:2])
    mean = draws.mean(axis=0)
    return np.hstack([len(draws), mean.mean(axis=0), by_row @ mean, by_draw @ (by_row @ draws)])
