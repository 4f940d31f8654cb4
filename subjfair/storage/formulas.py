"""The scores and formulas by which a rule decides with a regression."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
from msgspec import Struct

from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import FloatArray
from subjfair.base.wording import joined
from subjfair.beliefs.regressions.groups import GroupModel
from subjfair.beliefs.regressions.regression import Regression
from subjfair.rules.kinds.formulas import Formula, FromDraws, FromScores
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.utility import Utility
from subjfair.storage.code import Given
from subjfair.storage.documents import Document, Numbers, as_schema
from subjfair.storage.parts import SavedAxis, SavedFeatures
from subjfair.storage.regressions import SavedRegression

_Count = Annotated[int, msgspec.Meta(ge=1)]


class SavedGroupModel(Struct):
    """A softmax over the groups, with ``slopes[term][outcome][group]``."""

    features: SavedFeatures
    slopes: Numbers


class SavedScores(Struct, omit_defaults=True):
    """A regression's scores, with the `parameters` of any soft threshold on them."""

    regression: SavedRegression
    groups: SavedAxis
    positions: list[Annotated[int, msgspec.Meta(ge=0)]]
    group_aware: bool
    group_model: SavedGroupModel | None
    n_folds: _Count
    parameters: Numbers | None = None
    rising: bool = False
    #: The unit of the gains, if the rule goes by those.
    unit: Annotated[float, msgspec.Meta(gt=0)] | None = None

    @classmethod
    def of(
        cls, scores: RegressionScores, parameters: FloatArray | None = None, rising: bool = False
    ) -> Self:
        model = scores.group_model
        return cls(
            regression=SavedRegression.of(scores.regression),
            groups=SavedAxis.of(scores.groups),
            positions=scores.positions.tolist(),
            group_aware=scores.group_aware,
            group_model=model and SavedGroupModel(SavedFeatures.of(model.features), model.slopes),
            n_folds=scores.n_folds,
            parameters=parameters,
            rising=rising,
            unit=scores.unit if scores.utility else None,
        )

    def opened(self, given: Given, payoffs: Utility) -> RegressionScores:
        regression = _opened_regression(self.regression, given, payoffs)
        groups = self.groups.opened()
        if len(self.positions) != len(groups) or max(self.positions) >= len(groups):
            raise InputError("its models do not match its groups.")
        model = None
        if self.group_model is not None:
            model = GroupModel(self.group_model.features.opened(), self.group_model.slopes)
            shape = len(model.features.terms), len(regression.outcomes), len(groups)
            if model.slopes.shape != shape:
                raise InputError("its slopes do not match its terms and groups.")
        positions = np.array(self.positions)
        scores = RegressionScores(
            regression, groups, positions, self.group_aware, model, self.n_folds
        )
        return scores if self.unit is None else scores._replace(utility=payoffs, unit=self.unit)


class SavedDraws(Struct):
    """The Bayes, dominance or Thompson rule of a regression."""

    regression: SavedRegression
    method: Literal["bayes", "dominance", "thompson"]
    k: _Count
    draws: _Count
    seed: Annotated[int, msgspec.Meta(ge=0)]


def saved_formula(formula: Formula) -> SavedScores | SavedDraws:
    """Return a formula as it is saved."""
    if isinstance(formula, FromScores):
        return SavedScores.of(formula.scores, formula.parameters, formula.rising)
    values = formula._asdict()
    values["regression"] = SavedRegression.of(formula.regression)
    return SavedDraws(**values)


def opened_formula(document: Document, given: Given, payoffs: Utility) -> Formula:
    """Rebuild the formula of a rule with these `payoffs`."""
    formula: Formula
    if "parameters" in document:
        saved = as_schema(document, SavedScores)
        scores = saved.opened(given, payoffs)
        formula = FromScores(scores, np.asarray(saved.parameters), saved.rising)
        _, n_outcomes, n_shares = scores.shape
        n_scores = n_shares * (1 if saved.rising else n_outcomes)
        if formula.parameters.shape != (len(payoffs.actions), n_scores):
            raise InputError("its threshold does not match its models.")
    else:
        drawn = as_schema(document, SavedDraws)
        regression = _opened_regression(drawn.regression, given, payoffs)
        formula = FromDraws(regression, drawn.method, drawn.k, drawn.draws, drawn.seed)
    if len(formula.regression.outcomes) != len(payoffs.outcomes):
        raise InputError("its regression does not match its outcomes.")
    return formula


def _opened_regression(saved: SavedRegression, given: Given, payoffs: Utility) -> Regression:
    """Open a regression, or name all of the code that its rule lacks."""
    model = saved.model
    lacking = model.code.lacking(model.source, given) if model and model.code else {}
    require_code(payoffs, lacking)
    return saved.opened(given)


def require_code(payoffs: Utility, of_model: Mapping[str, str] | None = None) -> None:
    """Refuse to open a rule without its utility function, or without other code that it lacks."""
    lacking = dict(of_model or {})
    if payoffs.function and payoffs.function.code is None:
        read = joined(["the outcome", *map(repr, payoffs.columns)])
        lacking["utility"] = f"a utility function of {read}"
    if lacking:
        keywords = joined([f"{name}=" for name in lacking])
        options = joined([f"--{name}" for name in lacking])
        raise FormatError(
            f"decides by code, which a file cannot hold: {'; '.join(lacking.values())}. Give that "
            f"to load as {keywords}, or to subjfair decide as {options}."
        )
