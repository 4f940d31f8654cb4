"""A regression, and the scores and formulas by which a rule decides with one."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
from msgspec import Struct

from subjfair.base.checks import listing
from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import FloatArray, Label
from subjfair.beliefs.regressions.groups import GroupModel
from subjfair.beliefs.regressions.regression import Regression, Slopes
from subjfair.rules.kinds.formulas import Formula, FromDraws, FromScores
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.utility import Utility
from subjfair.storage.documents import Document, Numbers, as_schema
from subjfair.storage.parts import SavedAxis, SavedFeatures

_Count = Annotated[int, msgspec.Meta(ge=1)]
_AGREEMENT = 1e-6  # between a saved fingerprint and the model that is offered for it


class SavedRegression(Struct, omit_defaults=True):
    """Logistic slopes or, of a user's model, only what tells it from any other."""

    outcomes: list[Label]
    caveats: tuple[str, ...]
    group_columns: tuple[Label, ...]
    features: SavedFeatures | None = None
    slopes: Numbers | None = None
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
            saved.needs = regression.source
            saved.columns = [*regression.levels]
            saved.fingerprint = np.array(regression.fingerprint)
        return saved

    def opened(self, offered: Regression | None) -> Regression:
        """Rebuild the slopes, or check that the `offered` model is the one that was saved."""
        if self.features is None or self.slopes is None:
            regression = self._matching(offered)
        else:
            features = self.features.opened()
            if self.slopes.shape[1:] != (len(features.terms), len(self.outcomes)):
                raise InputError("its slopes do not match its terms and outcomes.")
            regression = Regression.logistic(Slopes(features, self.slopes), self.outcomes)
        return replace(regression, caveats=self.caveats, group_columns=self.group_columns)

    def _matching(self, offered: Regression | None) -> Regression:
        if self.columns is None or self.fingerprint is None:
            raise InputError("its regression has neither slopes nor a fingerprint.")
        needs = f"decides by {self.needs} of {listing(self.columns, most=20)}"
        if offered is None:
            raise FormatError(
                f"{needs}, which a file cannot hold. In Python, call from_regression with the same "
                "model, fit and data, and give that belief to load as belief=."
            )
        is_alike = (
            [*offered.levels] == self.columns
            and offered.outcomes == self.outcomes
            and len(offered.fingerprint) == len(self.fingerprint)
        )
        if not is_alike or np.abs(self.fingerprint - offered.fingerprint).max() > _AGREEMENT:
            raise FormatError(
                f"{needs}, and this belief is another. It takes the same model, the same draws and "
                "the same data. A new fit needs a new rule."
            )
        return offered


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

    @classmethod
    def of(cls, scores: RegressionScores, parameters: FloatArray | None = None) -> Self:
        model = scores.group_model
        return cls(
            regression=SavedRegression.of(scores.regression),
            groups=SavedAxis.of(scores.groups),
            positions=scores.positions.tolist(),
            group_aware=scores.group_aware,
            group_model=model and SavedGroupModel(SavedFeatures.of(model.features), model.slopes),
            n_folds=scores.n_folds,
            parameters=parameters,
        )

    def opened(self, offered: Regression | None) -> RegressionScores:
        regression = self.regression.opened(offered)
        groups = self.groups.opened()
        if len(self.positions) != len(groups):
            raise InputError("its models do not match its groups.")
        model = None
        if self.group_model is not None:
            model = GroupModel(self.group_model.features.opened(), self.group_model.slopes)
            shape = len(model.features.terms), len(regression.outcomes), len(groups)
            if model.slopes.shape != shape:
                raise InputError("its slopes do not match its terms and groups.")
        positions = np.array(self.positions)
        return RegressionScores(
            regression, groups, positions, self.group_aware, model, self.n_folds
        )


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
        return SavedScores.of(formula.scores, formula.parameters)
    values = formula._asdict()
    values["regression"] = SavedRegression.of(formula.regression)
    return SavedDraws(**values)


def opened_formula(document: Document, offered: Regression | None, payoffs: Utility) -> Formula:
    """Rebuild the formula of a rule with these `payoffs`."""
    n_outcomes, n_actions = payoffs.values.shape
    formula: Formula
    if "parameters" in document:
        saved = as_schema(document, SavedScores)
        scores = saved.opened(offered)
        formula = FromScores(scores, np.asarray(saved.parameters))
        if formula.parameters.shape != (n_actions, np.prod(scores.shape[1:])):
            raise InputError("its threshold does not match its models.")
    else:
        drawn = as_schema(document, SavedDraws)
        regression = drawn.regression.opened(offered)
        formula = FromDraws(regression, drawn.method, drawn.k, drawn.draws, drawn.seed)
    if len(formula.regression.outcomes) != n_outcomes:
        raise InputError("its regression does not match its outcomes.")
    return formula
