"""A monitor's file of version 1, put in the terms of today's."""

from subjfair.base.storage import Document

_LOTTERY = "The decisions were read as the odds of a lottery, not as scores to be cut."


def upgrade(document: Document) -> Document:
    """Return a saved monitor as the newest version holds it, with the meaning that it had."""
    if document["version"] > 1:
        return document
    # Weights counted people, and decisions between 0 and 1 were probabilities without asking.
    columns = {
        "counts" if role == "sample_weight" else role: names
        for role, names in document["columns"].items()
    }
    settings = document["settings"] | {"randomized": _LOTTERY in document["caveats"]}
    return document | {"columns": columns, "settings": settings}
