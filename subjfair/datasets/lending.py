"""A generated population of loan applicants, whose truth is known exactly."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from subjfair.base.checks import check_count
from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.beliefs.sampled import SampledBelief
from subjfair.tables.counts import Counts
from subjfair.tables.reading import read_cases

_FEATURES = {
    "income": ["low", "middle", "high"],
    "history": ["defaults", "late", "short", "clean"],
    "district": ["east", "centre", "west"],
}
_GROUP_SHARES = {"majority": 0.7, "minority": 0.3}


def make_lending(n: int = 2000, *, scored: bool = False, rng: Seed = None) -> pd.DataFrame:
    """Draw past loans from `lending_population`.

    The columns are the features ``income``, ``history`` and ``district``, the applicant's
    ``group``, and ``repaid`` (1 or 0). The data is generated and describes no real people.
    With `scored`, there is also a credit ``score``, made from income and history.

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.datasets.make_lending(100, rng=0).columns.tolist()
    ['income', 'history', 'district', 'group', 'repaid']
    """
    kinds, shares = _population()
    rng = np.random.default_rng(rng)
    rows = rng.choice(len(kinds), size=check_count("n", n), p=shares)
    cases = kinds.iloc[rows].reset_index(drop=True)
    if scored:
        income, history = (
            pd.Index(_FEATURES[c]).get_indexer(cases[c]) for c in ("income", "history")
        )
        cases["score"] = rng.normal(650 + 40 * _log_odds(income, history), 15).round().astype(int)
    return cases


def lending_population(features: str | list[str] | None = None) -> SampledBelief:
    """Return the true draw behind `make_lending`, as a belief that is certain of it.

    Income and credit history decide who repays. The minority has lower incomes and shorter
    histories, so the most accurate rule turns down more of its good borrowers. District says
    nothing more about repayment, but much about the group.

    Parameters
    ----------
    features : str or list of str, optional
        The columns that make the cells; by default all three. Add "group" for a rule that reads it.

    Examples
    --------
    >>> import subjfair as sf
    >>> truth = sf.datasets.lending_population()
    >>> round(sf.evaluate(sf.bayes_rule(truth), truth).utility, 2)
    0.74
    """
    kinds, shares = _population()
    x = list(_FEATURES) if features is None else features
    cases = read_cases(
        {"x": x, "y": "repaid", "z": "group"}, data=kinds, counts=np.ones(len(kinds))
    )
    joint_draw = cases.count("cells", "outcomes", "groups", share=shares)
    return SampledBelief.over(Counts.of(cases).emptied(), joint_draw[None])


def _population() -> tuple[pd.DataFrame, FloatArray]:
    """Return every kind of applicant, and its share of the population."""
    columns: dict[str, list[Any]] = {**_FEATURES, "group": list(_GROUP_SHARES), "repaid": [0, 1]}
    kinds = pd.DataFrame(itertools.product(*columns.values()), columns=list(columns))
    income, history, district, minority, repaid = np.indices([len(v) for v in columns.values()])
    lean = np.where(minority, -1.0, 1.0)
    shares = (
        np.array(list(_GROUP_SHARES.values()))[minority]
        * softmax(0.35 * lean * income, axis=0)
        * softmax((0.15 + 0.15 * lean) * history, axis=1)
        * softmax(1.1 * lean * district, axis=2)
        * expit((2 * repaid - 1) * _log_odds(income, history))
    )
    return kinds, shares.ravel()


def _log_odds(income: IntArray, history: IntArray) -> FloatArray:
    return np.asarray(1.1 * income + 0.95 * history - 2.55)
