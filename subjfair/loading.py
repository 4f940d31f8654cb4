"""Opening what subjfair has saved."""

from typing import Any

from subjfair.base.storage import Document, read_document
from subjfair.base.types import FilePath
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.dirichlet import DirichletBelief
from subjfair.beliefs.sampled import SampledBelief
from subjfair.rules.rule import Rule


def load(path: FilePath) -> Any:
    """Open a saved rule or belief. The file is plain JSON, so opening it runs no code.

    Raises
    ------
    FormatError
        If the file is cut short, damaged, or from a newer release.

    Examples
    --------
    >>> import subjfair as sf, tempfile
    >>> rule = sf.dominance_rule(sf.SampledBelief([[[[0.7], [0.3]]]]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rule.save(f"{folder}/rule.json")
    ...     sf.load(f"{folder}/rule.json").table.equals(rule.table)
    True
    """
    readers: dict[str, Any] = {"subjfair.rule": Rule.from_document, "subjfair.belief": _belief}
    return read_document(path, readers)


def _belief(document: Document) -> Belief:
    if document["kind"] == "dirichlet":
        return DirichletBelief.from_document(document)
    return SampledBelief.from_document(document)
