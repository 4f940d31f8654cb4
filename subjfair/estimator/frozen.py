"""Models that are not refitted: finding them, and standing in for them."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing

from subjfair.base.types import FloatArray
from subjfair.estimator.inputs import as_table
from subjfair.estimator.learners import fitted
from subjfair.estimator.scoring import probabilities_of

UNSEEN_ROWS = "That holds only if the frozen model was neither trained nor chosen on these rows."

MOST_ROWS = 5_000  # that a stand-in is tried on
_MOST_LEVELS = 30


def is_frozen(part: Any) -> bool:
    """Whether an estimator holds a model, at any depth, that cloning leaves as it is."""
    if isinstance(part, Mapping | list | tuple):
        return any(map(is_frozen, part.values() if isinstance(part, Mapping) else part))
    if isinstance(part, partial) or inspect.isroutine(part):
        return _calls_fitted_model(part)
    if isinstance(part, type) or not hasattr(part, "get_params"):
        return False
    return clone(part) is part or is_frozen(part.get_params(deep=False))


def _calls_fitted_model(function: Any) -> bool:
    """Whether a step's function is a fitted model's method, or names such a model."""
    held = [getattr(function, "__self__", None)]
    if isinstance(function, partial):
        held += [
            getattr(function.func, "__self__", None),
            *function.args,
            *function.keywords.values(),
        ]
    elif inspect.isfunction(function):
        named = inspect.getclosurevars(function)
        held += [*named.nonlocals.values(), *named.globals.values()]
    return any(hasattr(model, "predict") and not inspect.ismodule(model) for model in held)


def stand_in(X: Any, labels: Any, rng: np.random.Generator) -> Any:
    """Return the learner of our own that best predicts `labels` from whatever X holds."""
    rows = rng.permutation(len(labels))[:MOST_ROWS]
    found = []
    for learner in own_learners(X):
        probabilities = held_out_probabilities(learner, X, labels, rows, rng)
        own = probabilities[np.searchsorted(np.unique(labels), labels[rows]), np.arange(len(rows))]
        found.append((np.log(own + 1e-6).sum(), learner))
    return max(found, key=lambda pair: pair[0])[1]


def steady_stand_in(X: Any) -> Any:
    """Return a linear learner for whatever X holds, whose fits to most of the rows agree."""
    return next(own_learners(X))


def n_terms(X: Any) -> int:
    """Return how many terms the linear stand-in has."""
    prepare = steady_stand_in(X)[:-1]
    with warnings.catch_warnings(action="ignore"):
        return int(prepare.fit_transform(_safe_indexing(X, slice(0, MOST_ROWS))).shape[1])


def held_out_probabilities(
    learner: Any, X: Any, labels: Any, rows: Any, rng: np.random.Generator
) -> FloatArray:
    """Return ``probabilities[label, row]``, each from a copy that did not see the row."""
    known = np.unique(labels)
    probabilities = np.full((len(known), len(rows)), 1 / len(known))
    for held in np.array_split(np.arange(len(rows)), 3) if len(rows) >= 3 else ():
        rest = np.delete(rows, held)
        with warnings.catch_warnings(action="ignore"):  # They are not about the user's model.
            model = fitted(learner, _safe_indexing(X, rest), labels[rest], rng)
        probabilities[:, held] = probabilities_of(model, _safe_indexing(X, rows[held]), known)
    return probabilities


def own_learners(X: Any) -> Iterator[Any]:
    """Yield a linear learner and, for a table, a flexible one."""
    linear = LogisticRegression(max_iter=1000)
    first = next(iter(X)) if len(getattr(X, "shape", [0])) == 1 else None
    if sparse.issparse(X):
        yield make_pipeline(MaxAbsScaler(), linear).set_output(transform="default")
    elif isinstance(first, Mapping):
        yield make_pipeline(DictVectorizer(), MaxAbsScaler(), linear).set_output(
            transform="default"
        )
    elif isinstance(first, str):
        yield make_pipeline(TfidfVectorizer(token_pattern=r"\S+"), linear)
    else:
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        labels = OneHotEncoder(
            handle_unknown="ignore", max_categories=_MOST_LEVELS, sparse_output=False
        )
        columns = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")), remainder=labels
        ).set_output(transform="default")
        boosted = HistGradientBoostingClassifier(
            max_iter=60, max_leaf_nodes=12, early_stopping=False
        )
        for last in (linear, boosted):
            yield make_pipeline(FunctionTransformer(numbers_and_text), columns, last)


def numbers_and_text(X: Any) -> pd.DataFrame:
    """Return X as a frame of numbers and text. Saved stand-ins rely on just what this does."""
    table = as_table(X).infer_objects().rename(columns=str).replace([np.inf, -np.inf], np.nan)
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), str))
