"""A user's learners without subjfair's own wrappers, so that nothing saved names one."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from subjfair.estimator.frozen import numbers_and_text
from subjfair.estimator.learners import Relabelled
from subjfair.storage.documents import Document
from subjfair.tables.column import as_label


def unwrapped(models: list[Any]) -> tuple[list[Any], list[Document]]:
    """Return the bare models, and what must be put around each again."""
    bare = []
    wrappers = []
    for model in models:
        classes = None
        if isinstance(model, Relabelled):
            classes = [*map(as_label, model.classes)]
            model = model.model
        is_stand_in = _first_function(model) is numbers_and_text
        bare.append(_with_first_function(model, None) if is_stand_in else model)
        wrappers.append({"classes": classes, "stand_in": is_stand_in})
    return bare, wrappers


def wrapped(bare: list[Any], wrappers: list[Document]) -> list[Any]:
    """Undo `unwrapped`. Files of version 0.2.0 have no wrappers."""
    models = [*bare]
    for at, wrapper in enumerate(wrappers):
        if wrapper["stand_in"]:
            models[at] = _with_first_function(models[at], numbers_and_text)
        if wrapper["classes"] is not None:
            models[at] = Relabelled(models[at], np.array(wrapper["classes"], dtype=object))
    return models


def _first_function(model: Any) -> Any:
    return getattr(model.steps[0][1], "func", None) if type(model) is Pipeline else None


def _with_first_function(model: Pipeline, function: Any) -> Pipeline:
    (name, first), *others = model.steps
    changed = copy(model)
    changed.steps = [(name, copy(first).set_params(func=function)), *others]
    return changed
