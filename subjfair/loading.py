"""Opening what subjfair has saved."""

from collections.abc import Callable
from typing import Any

from subjfair.base.checks import check_choice
from subjfair.base.storage import Document, read_document
from subjfair.base.types import FilePath
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.dirichlet import DirichletBelief
from subjfair.beliefs.hierarchical import HierarchicalBelief
from subjfair.beliefs.logistic import LogisticBelief
from subjfair.beliefs.pymc_model import ModelBelief
from subjfair.beliefs.sampled import SampledBelief
from subjfair.rules.formula import ParametricRule
from subjfair.rules.rule import Rule

_BELIEFS: dict[str, Callable[[Document], Belief]] = {
    "dirichlet": DirichletBelief._from_document,
    "sampled": SampledBelief._from_document,
    "hierarchical": HierarchicalBelief._from_document,
    "logistic": LogisticBelief._from_document,
    "pymc": ModelBelief._from_document,
}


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
    readers: dict[str, Any] = {
        "subjfair.rule": Rule._from_document,
        "subjfair.parametric_rule": ParametricRule._from_document,
        "subjfair.belief": _belief,
    }
    return read_document(path, readers)


def _belief(document: Document) -> Belief:
    return _BELIEFS[check_choice("its kind", document["kind"], _BELIEFS)](document)
