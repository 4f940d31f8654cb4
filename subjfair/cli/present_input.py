"""The models of `subjfair search-alternatives`, and the cases as those read them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype

from subjfair.alternatives.present import is_rule
from subjfair.base.checks import refusal
from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import Label
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.cli.code import named_code
from subjfair.cli.decide_input import read_as_fitted
from subjfair.cli.files import FileOptions
from subjfair.cli.fit_input import Past, Roles, read_past
from subjfair.cli.options import refuse_repeats, split_names
from subjfair.cli.present import PresentOptions
from subjfair.rules.evaluating.evaluation import rule_of
from subjfair.rules.kinds.cutoff import read_scores
from subjfair.storage.loading import load

_PICKLES = (".pkl", ".pickle", ".joblib")


def read_present(
    path: Path, present: PresentOptions, roles: Roles, file: FileOptions
) -> tuple[Past, dict[str, Any]]:
    """Return the cases, and the library's `model`, `candidates` and `cutoff`."""
    points = split_names(present.points) or []
    _check_kind(present, points)
    model = None if present.model is None else _opened("model", present.model, present.trusted)
    if is_rule(model) and (present.cutoff is not None or present.lower_is_better):
        raise InputError("A rule has its own cut-off, so give no --cutoff or --lower-is-better.")
    candidates = {
        name: _opened("candidates", name, present.trusted) for name in present.candidates or ()
    }

    models = [model, *candidates.values()]
    levels = {name: own for each in models for name, own in _levels(each).items()}
    named = [name for each in models for name in getattr(each, "feature_names_in_", ())]
    features = [*dict.fromkeys([*points, *(roles.features or ()), *levels, *named])]
    if not features:
        raise InputError("The model does not name its columns. Give them in order, as --features.")
    labels = [name for name, own in levels.items() if own is not None]
    roles = roles._replace(features=features, categorical=[*roles.categorical, *labels])
    past = read_past(path, roles, file)
    table = past.table.assign(**past.for_learner)
    if levels:
        table = table.assign(**read_as_fitted(path, levels, file))
    for name in table.columns[table.dtypes.map(is_object_dtype)]:
        # pandas 2 holds blank text as None here, and as NaN in what a model was fitted to.
        table[name] = np.where(table[name].isna(), np.nan, table[name])
    past = replace(past, table=table)

    if points:
        model = _sum_of(points, table)
    elif model is None:
        model = _default_learner(past)
    keywords = {"model": model, "candidates": candidates or None}
    return past, keywords | ({} if present.cutoff is None else {"cutoff": present.cutoff})


def _check_kind(present: PresentOptions, points: Sequence[str]) -> None:
    refuse_repeats("points", points)
    if points and present.model is not None:
        raise InputError("Give --points or --model, not both.")
    if points and present.cutoff is None:
        raise InputError("Give --cutoff, the total of the --points that is selected today.")
    if not points and present.model is None and not present.features:
        raise InputError("Give the present model, as --points, --model or --features.")


def _opened(option: str, typed: str, trusted: Collection[str]) -> Any:
    """Open a model by its file's name. Nothing runs code unless the user has said that it may."""
    if ".py:" in typed or typed.endswith(".py"):
        return named_code(**{option: typed})[option]
    path = Path(typed)
    if not path.is_file():
        raise refusal(option, f"names {typed}, which is not a file.")
    if path.suffix.lower() in _PICKLES:
        return _unpickled(path, trusted)
    if path.suffix.lower() == ".skops":
        from subjfair.storage.packing import read_skops  # It imports scikit-learn.

        return read_skops(path, trusted)
    return load(path, trusted=trusted)


def _unpickled(path: Path, trusted: Collection[str]) -> Any:
    if "pickle" not in trusted:
        raise InputError(
            f"{path} is a pickle, which could run any code. If you trust whoever made it, give "
            "--trust pickle."
        )
    import joblib

    try:
        return joblib.load(path)
    except Exception as error:  # Whatever the objects in it may raise.
        raise FormatError(f"{path} cannot be unpickled: {error!r}") from None


def _levels(model: Any) -> Mapping[Any, tuple[Label, ...] | None]:
    """Return the columns that a rule or a belief reads, with their labels."""
    levels: Mapping[Any, Any] = {}
    if is_rule(model):
        levels = rule_of(model).levels
    elif isinstance(model, RegressionBelief):
        levels = model.regression.levels
    if not all(isinstance(name, str) for name in levels):
        raise InputError(
            "The model was fitted to arrays. Fit it on a frame's columns to use it here."
        )
    return levels


def _sum_of(points: list[str], table: pd.DataFrame) -> Callable[[pd.DataFrame], Any]:
    """Return a scorecard as a function of the rows, all of whose points must be there."""
    for name in points:
        read_scores(table[[name]])
    # Rounded, so that points such as 0.7 and 0.1 reach a cut-off of 0.8.
    return lambda rows: np.round(rows[points].to_numpy(float).sum(axis=1), 10)


def _default_learner(past: Past) -> Any:
    from subjfair.estimator.learners import default_learner  # scikit-learn is slow to import.

    past.require_numbers()
    return default_learner(past.for_learner)
