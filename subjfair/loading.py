"""Opening what subjfair has saved."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from subjfair.auditing.monitoring.monitor import Monitor
from subjfair.base.checks import check_choice, check_kind, refusal
from subjfair.base.storage import Document, read_document
from subjfair.base.types import FilePath
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.dirichlet import DirichletBelief
from subjfair.beliefs.hierarchical import HierarchicalBelief
from subjfair.beliefs.logistic import LogisticBelief
from subjfair.beliefs.pymc_model import ModelBelief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.sampled import SampledBelief
from subjfair.estimator.models import FoldModels
from subjfair.rules.kinds.cutoff import CutoffRule
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.models import ScoreModels
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.kinds.softmax import ParametricRule
from subjfair.rules.kinds.table import Rule

_BELIEFS: dict[str, Callable[[Document], Belief]] = {
    "dirichlet": DirichletBelief.from_document,
    "sampled": SampledBelief.from_document,
    "hierarchical": HierarchicalBelief.from_document,
    "logistic": LogisticBelief.from_document,
    "pymc": ModelBelief.from_document,
}


def load(path: FilePath, *, trusted: Collection[str] = (), belief: Any = None) -> Any:
    """Open a saved rule, belief or monitor. It is JSON with no pickle, so opening runs no code.

    Parameters
    ----------
    path : str or Path
        The file.
    trusted : list of str
        The full names of any classes and functions that a saved learner may hold, beyond the usual
        ones of scikit-learn. The file can call them, so name only those that you have checked.
    belief : Belief, optional
        For a rule that rests on your own regression, which no file holds: the same belief, from
        `from_regression`.

    Raises
    ------
    FormatError
        If the file is cut short, damaged, or from a newer release. Or if its learner is of another
        version of scikit-learn, or holds a type that is not trusted. Or if it needs a `belief`, and
        gets none or another.

    Examples
    --------
    >>> import subjfair as sf, tempfile
    >>> rule = sf.dominance_rule(sf.SampledBelief([[[[0.7], [0.3]]]]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rule.save(f"{folder}/rule.json")
    ...     sf.load(f"{folder}/rule.json").table.equals(rule.table)
    True
    """
    listed = isinstance(trusted, Collection) and not isinstance(trusted, str)
    if not listed or not all(isinstance(name, str) for name in trusted):
        raise refusal(
            "trusted", f"must be a list of names such as 'module.Class', not {trusted!r}."
        )
    if belief is not None:
        check_kind("belief", belief, RegressionBelief, "a belief from from_regression")
    offered = None if belief is None else belief.regression

    def models(document: Document) -> ScoreModels:
        if "regression" in document:
            return RegressionScores.from_document(document, offered)
        return FoldModels.from_document(document, trusted)

    readers: dict[str, Any] = {
        "subjfair.rule": partial(Rule.from_document, offered=offered),
        "subjfair.parametric_rule": ParametricRule.from_document,
        "subjfair.cutoff_rule": partial(CutoffRule.from_document, read_models=models),
        "subjfair.mixture_rule": partial(MixtureRule.from_document, read_models=models),
        "subjfair.belief": _belief,
        "subjfair.monitor": Monitor.from_document,
    }
    return read_document(path, readers)


def _belief(document: Document) -> Belief:
    return _BELIEFS[check_choice("its kind", document["kind"], _BELIEFS)](document)
