"""The names in the pickles of versions 0.1.0 and 0.2.0, which need not be those of today.

Unpickling an instance only fills its ``__dict__``, and the migration reads nothing else. So a class
may gain and lose fields. If it moves or goes, a blank one stands in under its old name.
"""

import importlib
import sys
from types import ModuleType
from typing import Any, Self

from subjfair.estimator.frozen import numbers_and_text
from subjfair.promises.promise import Gap, Ratio, Share


class Released:
    """What a pickle held of an instance."""


class ReleasedTuple(tuple[Any, ...]):
    """What a pickle held of a named tuple."""

    def __new__(cls, *fields: Any) -> Self:
        """Keep the fields in their order."""
        return super().__new__(cls, fields)


#: By module, under ``subjfair``. No class of today may take the place of a named tuple.
RELEASED_NAMES: dict[str, dict[str, Any]] = {
    "estimator.frozen": {"_numbers_and_text": numbers_and_text},
    "estimator.inputs": {"Inputs": Released},
    "estimator.linear": {"LinearModel": Released, "LinearTerm": ReleasedTuple},
    "estimator.models": {"FoldModels": ReleasedTuple},
    "estimator.scoring": {"Scorer": ReleasedTuple},
    "promises.promise": {"Gap": Gap, "Ratio": Ratio, "Share": Share},
    "rules.certificate": {"Certificate": Released},
    "rules.effects": {"Effects": Released},
    "rules.kinds.cutoff": {"CutoffRule": Released, "ModelScore": ReleasedTuple},
    "rules.kinds.mixture": {"MixtureRule": Released},
    "rules.utility": {"Utility": Released},
    "tables.axis": {"Axis": Released},
    "tables.column": {"Column": Released},
}


def keep_released_names() -> None:
    """Put a stand-in under each of those names that no longer exists."""
    for path, names in RELEASED_NAMES.items():
        path = f"subjfair.{path}"
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            module = sys.modules[path] = ModuleType(path)
        for name, stand_in in names.items():
            vars(module).setdefault(name, stand_in)
