"""The models that are fitted in each fold: one of the outcome, and one of the group."""

from contextlib import suppress
from copy import copy
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from subjfair.base.checks import refusal
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.tables.cases import Cases
from subjfair.tables.checks import looks_like_identifier


class Learners(NamedTuple):
    """What to fit to the outcomes and, unless the rule reads them, to the groups."""

    outcome: Any
    group: Any
    prefit: bool | str

    @classmethod
    def of(cls, estimator: Any, prefit: bool | str, X: Any) -> "Learners":
        """Check a user's estimator, or choose the default one."""
        if prefit not in (False, True, "unseen"):
            raise refusal("prefit", f"must be True, False or 'unseen', not {prefit!r}.")
        if estimator is None and prefit:
            raise refusal("prefit", "needs an estimator that is already fitted.")
        if estimator is not None and not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"estimator needs predict_proba, which {estimator!r} lacks. "
                "CalibratedClassifierCV can supply it."
            )
        return cls(default_learner(X) if estimator is None else estimator, None, prefit)

    def of_outcomes(self, cases: Cases, classes: Any, rng: np.random.Generator) -> Any:
        """Return a model of the outcomes."""
        if self.prefit or (not (cases.outcome >= 0).any() and hasattr(self.outcome, "classes_")):
            return self.outcome
        if (cases.outcome < 0).any():
            cases = cases.weighted(cases.weight * (cases.outcome >= 0))
        if not len(cases):
            raise InputError("There are too few rows with an outcome to hold some of them out.")
        return fitted(self.outcome, cases["features"], classes[cases.outcome], rng, cases.weight)

    def of_groups(self, cases: Cases, rng: np.random.Generator) -> Any:
        """Return a model of the groups, if the rule needs one."""
        if self.group is None:
            return None
        # Weights on the outcome's classes mean nothing for the groups.
        weights = dict.fromkeys(_parameters(self.group, "class_weight"))
        learner = clone(self.group).set_params(**weights)
        n_groups = len(np.unique(cases.group))
        given = cases["features"], cases.group, rng, cases.weight
        if n_groups <= 2:
            return fitted(learner, *given)
        # A learner of two classes may not say so in its tags, and refuses more in its own way.
        with suppress(Exception):
            model = fitted(learner, *given)
            if model.predict_proba(_safe_indexing(cases["features"], [0])).shape[1] == n_groups:
                return model
        # It takes no weights, and a rough model of the groups costs only utility.
        return fitted(OneVsRestClassifier(learner), *given[:3])


def default_learner(X: Any) -> Any:
    """Return logistic regression on standardised numbers and one-hot text."""
    prepare = StandardScaler()
    if isinstance(X, pd.DataFrame):
        for name, values in X.select_dtypes(exclude="number").items():
            if looks_like_identifier(values.nunique(), len(values)):
                raise InputError(
                    f"Column {name!r} has {values.nunique():,} different values in {len(X):,} "
                    "rows. Leave out an id, and turn a date or a number held as text into a number."
                )
        prepare = make_column_transformer(
            (prepare, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore"),
        )
    # Whatever output the user has configured, the one-hot columns may be sparse.
    return make_pipeline(prepare, LogisticRegression(max_iter=1000)).set_output(transform="default")


def fitted(
    learner: Any, X: Any, labels: Any, rng: np.random.Generator, weights: FloatArray | None = None
) -> Any:
    """Fit a copy of `learner`, seeding whatever in it has no seed."""
    if len(np.unique(labels)) == 1:  # A rare label can fall wholly in the fold held out.
        return DummyClassifier().fit(X, labels)
    unseeded = [n for n, value in _parameters(learner, "random_state").items() if value is None]
    seeds: dict[str, Any] = {name: int(rng.integers(2**31)) for name in unseeded}
    for name, splitter in _parameters(learner, "cv").items():
        if (
            getattr(splitter, "random_state", 0) is None
        ):  # It is no estimator, so has no set_params.
            seeds[name] = copy(splitter)
            seeds[name].random_state = int(rng.integers(2**31))
    model = clone(learner)
    model.set_params(**seeds)  # A frozen model does not return itself from this.
    classes, codes = np.unique(labels, return_inverse=True)
    try:
        return _fit(model, X, labels, weights)
    except ValueError:
        # XGBoost takes only 0, 1, 2, …. Labels go first, since class_weight and others name them.
        if not np.array_equal(classes, np.arange(len(classes))):
            with suppress(ValueError):
                return Relabelled(_fit(model, X, codes, weights), classes)
        raise


class Relabelled(BaseEstimator):
    """A model that was fitted to the positions of the classes."""

    def __init__(self, model: Any, classes: Any) -> None:
        self.model = model
        self.classes = classes

    @property
    def classes_(self) -> Any:
        """The label of each column of `predict_proba`."""
        return self.classes[self.model.classes_]

    def predict_proba(self, X: Any) -> Any:
        """Return the model's probabilities."""
        return self.model.predict_proba(X)


def _fit(model: Any, X: Any, labels: Any, weights: FloatArray | None) -> Any:
    if weights is None or (weights == 1).all():
        return model.fit(X, labels)
    with config_context(enable_metadata_routing=False):
        return model.fit(X, labels, **dict.fromkeys(_weighted_steps(model), weights))


def _weighted_steps(model: Any) -> list[str]:
    """Return the arguments by which weights reach any steps that take them, and last a learner."""
    if isinstance(model, Pipeline):
        *earlier, (last, learner) = model.steps
        steps = [name for name, step in earlier if has_fit_parameter(step, "sample_weight")]
        inner = [f"{last}__{argument}" for argument in _weighted_steps(learner)]
        return [*(f"{name}__sample_weight" for name in steps), *inner]
    takes = signature(model.fit).parameters
    if "sample_weight" in takes:
        return ["sample_weight"]
    if not any(each.kind == each.VAR_KEYWORD for each in takes.values()):
        raise refusal("sample_weight", f"needs a learner that takes it, and {model!r} does not.")
    if isinstance(model, FrozenEstimator) or not hasattr(model, "estimator"):
        return ["sample_weight"]
    # A search passes its arguments on. It may swap the earlier steps for ones that take no weights.
    return _weighted_steps(model.estimator)[-1:]


def _parameters(learner: Any, name: str) -> dict[str, Any]:
    """Return the parameters called `name`, at any depth of a pipeline."""
    return {key: v for key, v in learner.get_params().items() if key.split("__")[-1] == name}
