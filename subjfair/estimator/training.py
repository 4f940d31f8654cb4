"""The cases that a classifier is fitted to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from subjfair.base.checks import check_numbers, listing, refusal
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.estimator.inputs import as_table
from subjfair.evidence.proxy_options import check_proxy
from subjfair.evidence.signs.past_decisions import past_decision_signs
from subjfair.promises.promise import is_by_class
from subjfair.rules.certified.extrapolation import gamma_of, with_other_scores
from subjfair.rules.certified.proxies import by_proxy
from subjfair.rules.certified.scored import for_certifying
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.checks import USE_THE_REST
from subjfair.tables.column import Column, as_label, positions_in
from subjfair.tables.combinations import refuse_options
from subjfair.tables.reading import given_among, read_cases
from subjfair.tables.rows import as_frame, check_same_rows, columns_of


def read_training(
    X: Any,
    y: Any,
    sensitive_features: Any,
    *,
    missing_outcomes: Any,
    classes: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    strata: Any = None,
    group_probabilities: Any = None,
    proxy_assumption: str | None = None,
    promises: Any = None,
    **options: Any,
) -> tuple[Cases, Any]:
    """Read what `fit` was given beside X. Also return the classes, which the outcomes index.

    A frozen model's `classes` stand in if there are no outcomes. Rows of weight zero are left out.
    """
    check_proxy(group_probabilities, proxy_assumption, None)
    has_proxy = group_probabilities is not None
    refuse_options("FairClassifier", {}, group_probabilities=has_proxy, cut_at=options["cut_at"])
    groups = given_among(
        {"sensitive_features": sensitive_features, "group_probabilities": group_probabilities}
    )
    extrapolated = gamma_of(missing_outcomes) is not None
    if y is None and (classes is None or not groups):
        raise InputError("FairClassifier requires y to be passed, but the target y is None.")
    arguments = groups | given_among({"strata": strata})
    values = None
    if y is not None:
        values = column_or_1d(y, warn=True)
        if not pd.isna(values).any():  # A missing outcome is dealt with below.
            assert_all_finite(values, input_name="y")
            check_classification_targets(values)
        # NumPy turns a NaN in a list of text into "nan", so a list is read as it came.
        column = y if isinstance(y, list) and np.ndim(y) == 1 else values
        arguments = {"y": {getattr(y, "name", None) or 0: column}, **arguments}
    if (scores := getattr(missing_outcomes, "scores", None)) is not None:
        arguments["missing_outcomes"] = columns_of(scores, as_table(X))
    table = _features(X, groups) if groups else None
    counts = _read_weights("counts", counts)
    cases = read_cases(
        arguments,
        sample_weight=_read_weights("sample_weight", sample_weight),
        counts=counts,
        features=table,
        missing_outcomes="at_random" if missing_outcomes else None,
        if_missing=USE_THE_REST,
        audited=has_proxy or is_by_class(promises),
        **options,
    )
    if table is not None:
        outcomes = None if values is None else np.asarray(values, dtype=object)
        table = table.reset_index(drop=True)
        past = past_decision_signs(table, outcomes, counts, extrapolated=extrapolated)
        cases = cases.assuming(past)
        cases.assumptions.require()
        if has_proxy:
            given = as_frame("group_probabilities", group_probabilities).reset_index(drop=True)
            both = given.join(table.drop(columns=given.columns, errors="ignore"))
            cases = by_proxy(cases, both, promises, proxy_assumption)
    return _under_classes(with_other_scores(cases), values, classes)


def with_features(cases: Cases, X: Any, stakes: FloatArray | None) -> Cases:
    """Give the cases the values "features" and "stakes", from all of the rows that were given."""
    if (kept := cases.rows.positions) is not None:
        X = _safe_indexing(X, kept)
        stakes = None if stakes is None else stakes[kept]
    check_consistent_length(X, cases.outcome)
    cases = cases.assign(features=X, stakes=stakes)
    if "groups" not in cases.coded:  # Nothing is promised, so the learner takes weights its way.
        return replace(cases, cluster=None)
    return for_certifying(cases)


def _under_classes(cases: Cases, values: Any, classes: Any) -> tuple[Cases, Any]:
    """Label the outcomes by the sorted classes, as a learner takes them."""
    seen = cases.labels("outcomes")
    if seen:
        kept = values if cases.rows.positions is None else values[cases.rows.positions]
        classes = np.unique(kept if (cases.outcome >= 0).all() else seen)
        if len(classes) < 2:
            raise InputError(f"y needs two classes or more, but has one class: {listing(classes)}.")
        places = positions_in(map(as_label, classes), seen)
        outcome = np.append(places, -1)[cases.outcome]
    elif classes is None:
        raise InputError("Every outcome is missing, so there is nothing to learn from.")
    else:
        classes = np.unique(classes)
        outcome = np.full(len(cases), -1)
    read = cases.coded["outcomes"].axis.columns[0] if "outcomes" in cases.coded else Column(0)
    # The order of a categorical counts only if sorting has kept it.
    is_ordered = read.is_ordered and seen == [*map(as_label, classes)]
    axis = Axis.from_labels(classes, read.name, is_ordered=is_ordered)
    return cases.labelled("outcomes", axis, outcome), classes


def _read_weights(name: str, given: Any) -> FloatArray | None:
    if given is None:
        return None
    weights = check_numbers(name, given)
    if weights.ndim != 1 or not weights.any():
        raise refusal(name, "must be one weight for each row, not all zero.")
    return weights


def _features(X: Any, groups: Mapping[str, Any]) -> pd.DataFrame:
    """Return X as a table, in which repeated people can be sought."""
    table = as_table(X)
    given = {name: as_frame(name, each).index for name, each in groups.items()}
    check_same_rows({"X": table.index, **given})
    return table
