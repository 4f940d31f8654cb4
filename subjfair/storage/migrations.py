"""Documents of earlier versions, put in the terms of the newest, with the meaning that they had.

A key that was only added has a default in its schema, and needs nothing here.
"""

import numpy as np

from subjfair.measures.tables import is_whole
from subjfair.storage.documents import Document
from subjfair.storage.parts import opened_promise
from subjfair.tables.assumptions import refuted

_LOTTERY = "The decisions were read as the odds of a lottery, not as scores to be cut."
_EACH_ACTION = "It holds for each action by itself, and small differences in many can add up."
_FEW_ACTIONS = 3  # Among so few, a bound on each action is one on every set of them.


def upgraded_rule(document: Document) -> Document:
    """Return a rule of any kind as its newest version holds it."""
    if document["format"] != "subjfair.rule" or document["version"] >= 3:
        return document
    certificate = document["certificate"]
    if certificate is not None and document["version"] == 1:
        certificate = first_certificate(certificate, len(document["utility"]["actions"]))
    later = {"formula": None, "table_first": False, "by_digest": None}
    return later | document | {"certificate": certificate and with_promises(certificate)}


def first_certificate(certificate: Document, n_actions: int) -> Document:
    """Say what a certificate of version 0.1.0 promised, which bounded one action at a time."""
    return certificate | {"caveats": [] if n_actions <= _FEW_ACTIONS else [_EACH_ACTION]}


def with_promises(certificate: Document) -> Document:
    """Fill in the promises and their probability, which a single promise once left to the rest."""
    gap = {
        "kind": "Gap",
        "criterion": certificate["criterion"],
        "at_most": certificate["tolerance"],
    }
    promises = certificate.get("promises") or [gap]
    probability = certificate.get("probability")
    if probability is None:
        probability = certificate["gaps"][opened_promise(promises[0]).name]["probability"]
    return certificate | {"promises": promises, "probability": probability}


def upgraded_belief(document: Document) -> Document:
    """Return a belief as its newest version holds it."""
    if document["version"] >= 3:
        return document
    assumptions = []
    if document.get("case_caveats"):
        sign = "An earlier release counted this belief's weights or copies as so many people."
        assumptions = [_not_independent(sign, "Fit it again.")]
    later: Document = {"assumptions": assumptions, "sample": None, "design": {}}
    if document["kind"] == "sampled":
        later["failures"] = document["caveats"]
    return later | document


def upgraded_monitor(document: Document) -> Document:
    """Return a monitor as its newest version holds it."""
    if document["version"] >= 2:
        return document
    # Decisions between 0 and 1 were probabilities without asking, and weights counted people.
    settings = document["settings"] | {"randomized": _LOTTERY in document["caveats"], "assume": []}
    batches = [_upgraded_batch(batch) for batch in document["batches"]]
    columns = dict(document["columns"])
    if "sample_weight" in columns and all(_is_of_people(batch) for batch in batches):
        columns["counts"] = columns.pop("sample_weight")
    changed = {"columns": columns, "settings": settings, "batches": batches}
    return document | changed | {"key": None, "assumptions": []}


def _upgraded_batch(batch: Document) -> Document:
    assumptions = []
    if batch["unit"] == "weight" and not _is_of_people(batch):
        sign = "An earlier release counted some batches' survey weights as people."
        assumptions = [_not_independent(sign, "Give those batches to a new monitor.")]
    return batch | {
        "n": float(np.sum(batch["counts"])),
        "unit": "count" if batch["unit"] == "weight" else batch["unit"],
        "design_effect": batch["rows_per_draw"],
        "returns": [0.0] * len(batch["rows_per_draw"]),
        "sketches": [],
        "assumptions": assumptions,
    }


def _is_of_people(batch: Document) -> bool:
    """Whether the weights can have been counts. A lottery splits people between the decisions."""
    return is_whole(np.sum(batch["counts"], axis=0).round(6))


def _not_independent(sign: str, remedy: str) -> Document:
    return vars(refuted("independent_rows", sign, remedy))
