"""A monitor's file of version 1, put in the terms of today's."""

import numpy as np

from subjfair.base.storage import Document
from subjfair.measures.tables import is_whole
from subjfair.tables.assumptions import Assumptions, refuted

_LOTTERY = "The decisions were read as the odds of a lottery, not as scores to be cut."


def upgrade(document: Document) -> Document:
    """Return a saved monitor as the newest version holds it, with the meaning that it had."""
    if document["version"] > 1:
        return document
    # Decisions between 0 and 1 were probabilities without asking, and weights counted people.
    settings = document["settings"] | {"randomized": _LOTTERY in document["caveats"], "assume": []}
    batches = [_upgraded_batch(batch) for batch in document["batches"]]
    columns = dict(document["columns"])
    if "sample_weight" in columns and all(_is_of_people(batch) for batch in batches):
        columns["counts"] = columns.pop("sample_weight")
    return document | {"columns": columns, "settings": settings, "batches": batches, "key": None}


def _upgraded_batch(batch: Document) -> Document:
    assumptions = Assumptions()
    if batch["unit"] == "weight" and not _is_of_people(batch):
        sign = "An earlier release counted some batches' survey weights as people."
        found = refuted("independent_rows", sign, "Give those batches to a new monitor.")
        assumptions = assumptions.plus([found])
    return batch | {
        "n": float(np.sum(batch["counts"])),
        "unit": "count" if batch["unit"] == "weight" else batch["unit"],
        "design_effect": batch["rows_per_draw"],
        "returns": [0.0] * len(batch["rows_per_draw"]),
        "sketches": [],
        "assumptions": assumptions.to_document(),
    }


def _is_of_people(batch: Document) -> bool:
    """Whether the weights can have been counts. A lottery splits people between the decisions."""
    return is_whole(np.sum(batch["counts"], axis=0).round(6))
