"""The default learner once it is fitted: a formula that NumPy applies and JSON holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Label
from subjfair.estimator.inputs import check_width
from subjfair.tables.column import Column, as_label
from subjfair.tables.rows import first_row


class ColumnTerm(NamedTuple):
    """What one column adds to the log odds. A column of labels has an entry for each level."""

    average: FloatArray  # [] or [level], in fitting
    weights: FloatArray  # [class] or [level, class], for each class after the first

    def of(self, values: Any) -> FloatArray:
        """Return ``added[class, row]``, beyond what the average person's value adds."""
        if not self.average.ndim:
            return np.asarray(self.weights[:, None] * (values - self.average))
        each = np.vstack([self.weights, 0 * self.weights[0]])  # −1 is a label never seen.
        return np.asarray((each - self.average @ self.weights).T[:, values])


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The log odds of each class against the first: the average person's, plus a term a column."""

    classes_: list[Label]
    intercept: FloatArray
    terms: list[ColumnTerm]

    @classmethod
    def of(cls, model: Any, text: Mapping[int, Column], X: Any, weight: Any) -> "LinearModel":
        """Read a fitted default learner. Without its rows, labels are measured from having none."""
        classes = [as_label(label) for label in model.classes_]
        if len(classes) == 1:
            return cls(classes, np.empty(0), [])
        scaler = model[0]
        logistic = model[-1]
        categories: list[Any] = []
        if hasattr(scaler, "named_transformers_"):
            steps = scaler.named_transformers_
            scaler = steps["standardscaler"]
            categories = steps["remainder"].categories_ if text else []
        weights = np.vstack([logistic.coef_.T, logistic.intercept_]).astype(float)
        weights = weights if len(classes) == 2 else weights[:, 1:] - weights[:, :1]
        rows = iter(weights)
        intercept = weights[-1]
        numbers = [at for at in range(model[0].n_features_in_) if at not in text]
        terms = {
            at: ColumnTerm(np.array(scaler.mean_[i], float), next(rows) / scaler.scale_[i])
            for i, at in enumerate(numbers)
        }
        for (at, column), seen in zip(text.items(), categories, strict=True):
            own = np.zeros((len(column.levels), len(intercept)))
            own[seen], shares = [next(rows) for _ in seen], np.zeros(len(own))
            if X is not None:
                shares = np.bincount(X.iloc[:, at].to_numpy(int), weight, len(own)) / weight.sum()
            terms[at] = ColumnTerm(shares, own)
            intercept = intercept + shares @ own
        return cls(classes, intercept, [terms[at] for at in sorted(terms)])

    def contributions(self, X: Any, of: Label, against: Label) -> FloatArray:
        """Return ``added[row, column]`` to the log odds of one class against another."""
        if not {of, against} <= set(self.classes_) or not self.terms:
            return np.zeros(X.shape)
        signs = np.array([int(label == of) - (label == against) for label in self.classes_[1:]])
        return np.column_stack([signs @ added for added in self._added(X)])

    def helps(self, X: Any, weights: Mapping[Label, float]) -> FloatArray:
        """Return ``gained[row, column]`` in weighted probability, over the average value."""
        if not self.terms:
            return np.zeros(X.shape)
        own = np.array([weights[label] for label in self.classes_])

        def weighted(logits: FloatArray) -> FloatArray:
            return np.asarray(own @ softmax(np.pad(logits, [(1, 0), (0, 0)]), axis=0))

        logits = sum(self._added(X), self.intercept[:, None])
        without = [weighted(logits - added) for added in self._added(X)]
        return np.asarray((weighted(logits) - without).T)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return ``probabilities[row, class]``."""
        # Added column by column: a matrix product rounds by the batch, which could break a tie.
        logits = np.zeros((len(self.classes_), len(X)))
        logits[1:] = sum(self._added(X), self.intercept[:, None])
        return np.asarray(softmax(logits, axis=0).T)

    def _added(self, X: Any) -> Iterator[FloatArray]:
        """Yield each column's ``added[class, row]``, given X as `Inputs.features` returns it."""
        if not self.terms:  # It saw one class.
            return
        check_width(len(self.terms), X)
        columns = pd.DataFrame(X, copy=False).items()
        for term, (name, values) in zip(self.terms, columns, strict=True):
            if term.average.ndim:
                yield term.of(values.to_numpy(int))
            elif values.hasnans:
                faulty = values.isna() | values.isin([np.inf, -np.inf])
                raise InputError(
                    f"Column {name!r} has {faulty.sum():,} missing or infinite values"
                    f"{first_row(values.index, faulty)}."
                )
            else:
                yield term.of(check_numbers(f"Column {name!r}", values, signed=True))
