"""ArviZ's container, in either generation: InferenceData before 1.0, a DataTree from then on."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

with warnings.catch_warnings():
    # ArviZ 0.23 announces 1.0 on import, once a day. Both work here.
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    import arviz as az

USES_DATATREE = int(az.__version__.split(".")[0]) >= 1


def container(
    groups: Mapping[str, Mapping[str, Any]],
    *,
    coords: Mapping[str, Sequence[Any]],
    dims: Mapping[str, Sequence[str]],
) -> Any:
    """Build a container from arrays, as ``groups[group][variable][chain, draw, ...]``."""
    labels = {
        "coords": {dim: list(values) for dim, values in coords.items()},
        "dims": {variable: list(names) for variable, names in dims.items()},
    }
    return az.from_dict(groups, **labels) if USES_DATATREE else az.from_dict(**groups, **labels)
