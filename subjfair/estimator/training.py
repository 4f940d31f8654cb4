"""The rows that a classifier is fitted to, and how they are dealt out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from subjfair.base.checks import check_numbers, listing, refusal
from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.estimator.inputs import as_table
from subjfair.promises.past_decisions import past_decision_signs
from subjfair.rules.certified.families.counted import deal
from subjfair.rules.certified.families.soft import N_FOLDS
from subjfair.rules.certified.scored import blank_rows, relative_weights
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases, read_cases
from subjfair.tables.checks import USE_THE_REST
from subjfair.tables.column import as_label, positions_in
from subjfair.tables.rows import as_frame, check_same_rows


class Training(NamedTuple):
    """The learner's features, and arrays with an entry for each of their rows."""

    X: Any
    outcome: IntArray  # its position among the classes, or −1 if it is missing
    group: IntArray
    weight: FloatArray
    people: IntArray | None
    stakes: FloatArray | None
    blank: BoolArray | None = None  # whether the row's group is missing, if any is

    def take(self, rows: IntArray, weight: FloatArray | None = None) -> "Training":
        """Return some rows, perhaps with other weights."""
        taken: list[Any] = [None if each is None else each[rows] for each in self[1:]]
        some = Training(_safe_indexing(self.X, rows), *taken)
        return some if weight is None else some._replace(weight=weight)

    def weighted(self, weight: FloatArray) -> "Training":
        """Return the rows with other weights, leaving out any that has none."""
        rows = np.flatnonzero(weight)
        return self.take(rows, weight[rows])

    def known(self) -> "Training":
        """Return the rows that have an outcome."""
        return (
            self if (self.outcome >= 0).all() else self.weighted(self.weight * (self.outcome >= 0))
        )

    def dealt(self, rng: np.random.Generator) -> tuple["Training", IntArray]:
        """Return the rows with each one's fold. One person's rows stay together."""
        if self.people is None and (self.weight > 1).any():  # A row is several people.
            parts = deal(self.weight, rng)
            fold, rows = np.nonzero(parts)
            return self.take(rows, parts[fold, rows]), fold
        kinds = self.outcome * (self.group.max() + 1) + self.group
        whose = np.arange(len(kinds)) if self.people is None else self.people
        _, first, person = np.unique(whose, True, True)
        return self, np.lexsort([rng.random(len(first)), kinds[first]]).argsort()[person] % N_FOLDS


class Given(NamedTuple):
    """What `fit` was given beside X, as checked cases. Rows of weight zero are left out."""

    cases: Cases
    classes: Any  # the outcomes, sorted, as the learner takes them
    outcome: IntArray
    kept: IntArray | None  # the rows of X, if some are left out

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        others: dict[str, Any],
        *,
        missing_outcomes: Any,
        classes: Any = None,
    ) -> "Given":
        """Read the arguments. A frozen model's `classes` stand in if there are no outcomes."""
        groups = others["sensitive_features"]
        if y is None and (classes is None or groups is None):
            raise InputError("FairClassifier requires y to be passed, but the target y is None.")
        arguments = {} if groups is None else {"sensitive_features": groups}
        if y is not None:
            values = column_or_1d(y, warn=True)
            if not pd.isna(values).any():  # A missing outcome is dealt with below.
                assert_all_finite(values, input_name="y")
                check_classification_targets(values)
            # NumPy turns a NaN in a list of text into "nan", so a list is read as it came.
            column = y if isinstance(y, list) and np.ndim(y) == 1 else values
            arguments = {"y": {getattr(y, "name", None) or 0: column}, **arguments}
        table = None if groups is None else _features(X, groups)
        weights = {name: _read_weights(name, others[name]) for name in ("sample_weight", "counts")}
        cases = read_cases(
            arguments,
            weights=weights["sample_weight"],
            counts=weights["counts"],
            clusters=others["clusters"],
            assume=others["assume"],
            features=table,
            missing_outcomes=missing_outcomes,
            if_missing=USE_THE_REST,
        )
        if table is not None:
            outcomes = None if y is None else np.asarray(values, dtype=object)
            signs = past_decision_signs(table.reset_index(drop=True), outcomes, weights["counts"])
            cases = replace(cases, assumptions=cases.assumptions.plus(signs))
            cases.assumptions.require()
        kept = cases.rows.positions
        coded = cases.coded.get("outcomes")
        if coded is None or not len(coded.axis):
            if classes is None:
                raise InputError("Every outcome is missing, so there is nothing to learn from.")
            return cls(cases, np.unique(classes), np.full(len(cases.rows.weights), -1), kept)
        values = values if kept is None else values[kept]
        classes = np.unique(values if (coded.entries >= 0).all() else coded.axis.labels)
        if len(classes) < 2:
            raise InputError(f"y needs two classes or more, but has one class: {listing(classes)}.")
        at = positions_in(map(as_label, classes), coded.axis.labels)
        return cls(cases, classes, np.append(at, -1)[coded.entries], kept)

    @property
    def outcomes(self) -> Axis:
        """The classes, under the name of their column."""
        coded = self.cases.coded.get("outcomes")
        return Axis.from_labels(self.classes, coded.axis.names[0] if coded else 0)

    def training(self, X: Any, stakes: FloatArray | None) -> Training:
        """Return the rows, each in the group that the user gave it."""
        if self.kept is not None:
            X, stakes = _safe_indexing(X, self.kept), None if stakes is None else stakes[self.kept]
        check_consistent_length(X, self.outcome)
        groups = self.cases.coded.get("groups")
        if groups is None:  # Nothing is promised, so the learner takes weights in its own way.
            return Training(
                X, self.outcome, 0 * self.outcome, self.cases.rows.weights, None, stakes
            )
        weight = relative_weights(self.cases.rows)
        blank = blank_rows(groups.axis, groups.entries)
        return Training(X, self.outcome, groups.entries, weight, self.cases.people, stakes, blank)


def _read_weights(name: str, given: Any) -> FloatArray | None:
    if given is None:
        return None
    weights = check_numbers(name, given)
    if weights.ndim != 1 or not weights.any():
        raise refusal(name, "must be one weight for each row, not all zero.")
    return weights


def _features(X: Any, groups: Any) -> pd.DataFrame:
    """Return X as a table, in which repeated people can be sought."""
    table = as_table(X)
    given = as_frame("sensitive_features", groups)
    check_same_rows({"X": table.index, "sensitive_features": given.index})
    return table
