"""Classifiers that were pickled by the first release.

Their pickles name `Scorer`, `Utility`, `Axis`, `Column` and `Certificate`, so those classes must
stay in their modules and keep their fields.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.estimator.frozen import UNSEEN_ROWS, is_frozen
from subjfair.estimator.inputs import Inputs
from subjfair.estimator.models import FoldModels
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.tables.axis import Axis
from subjfair.tables.column import Column

_LATER_PARAMETERS = {
    **dict.fromkeys(["promises", "exact", "missing_outcomes", "stakes", "selected"]),
    "randomized": True,
    "monotone": False,
    "prefit": False,
}


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Return a classifier's state, with a rule in place of the pieces that once stood for it."""
    state = _LATER_PARAMETERS | state
    if "certificate_" not in state or "rule_" in state:
        return state
    state["_distinct"] = False
    text, payoffs, mixture = (state.pop(name) for name in ("_labels", "_payoffs", "_mixture"))
    sensitive = Axis.empty(map(Column, state.pop("_sensitive") or [0]))
    groups, positions = state.pop("_groups") or (sensitive, None)
    names = list(state.get("feature_names_in_", ()))
    inputs = Inputs(names, text if state["estimator"] is None else None, groups, positions)
    soft, hard, constant = mixture or ([], 1.0, np.zeros(len(payoffs.actions)))
    if certificate := state["certificate_"]:
        certificate = certificate.from_first_release(len(payoffs.actions))
        if is_frozen(state["estimator"]):
            certificate = replace(certificate, caveats=(*certificate.caveats, UNSEEN_ROWS))
        state["certificate_"] = certificate
    promised = ("criterion", "tolerance", "credibility") if certificate else ()
    settings = {name: getattr(certificate, name) for name in promised}
    settings |= {} if state["positive"] is None else {"positive": state["positive"]}
    state["rule_"] = MixtureRule(
        FoldModels(inputs, state.pop("_scorers")),
        payoffs,
        [part for part in [(hard, ()), *soft] if part[0]],
        constant,
        state.pop("_key"),
        "certified" if certificate else "bayes",
        settings,
        certificate,
    )
    return state
