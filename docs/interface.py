"""What is public: the names, the types that they return, and the members of each."""

import inspect
import sys
from functools import cached_property

import subjfair as sf
from subjfair.rules.certificate import Certificate
from subjfair.rules.effects import Effects
from subjfair.rules.kinds.mixture import MixtureRule

ON_EVERY_RESULT = {"describe", "to_pandas"}
# Members that the layers use among themselves. They are left out, and may change.
INTERNAL = {
    "Belief": "announced cell_sizes concentration conditionals decided_worlds design drawn_worlds "
    "failures features from_document joint_concentration mcmc mean_joint n_worlds observed "
    "outcome_concentration over space worlds categories doubted_regression "
    "group_posterior left_out outcome_chances reads_group regression rows",
    "DirichletNetwork": "pseudo_counts",
    "SamplerSettings": "posterior_given slopes_model",
    "PredictiveCheck": "of",
    "DecisionRule": "cells criteria features formula from_document levels lottery_key odds "
    "known_groups notes "
    "payoffs policy policy_error policy_on positive_outcome powers scores_in steps",
    "Certificate": "from_document from_first_release to_document",
    "Audited": "columns groups",
    "Audit": "columns_alone incomplete mcmc question ranged tally",
    "NumericAudit": "assumed findings headline people reading verdict_tables",
    "ScoreAudit": "asked asking judge",
    "ModelComparison": "rows",
    "Monitor": "batches columns findings from_document open",
    "Promise": "allowed claim compared distance excess figure figures from_document in_worlds "
    "inequalities limit name rates restated side spelled stated to_document topics verdict widest",
    "Assumptions": "against from_document given plus require to_document verdict",
    "Effects": "from_document of to_document",
    "CutoffRule": "groups method positions selected source values",
    "MixtureRule": "seed",
    "Policy": "strategy",
    "Learner": "restarted",
    "RegressionRatchet": "allowance features refuse_learned restarted terms",
    "UtilityModel": "arrays",
    "_Message": "after",
}


def public_names():
    """Yield each public object once, under its shortest name."""
    seen, modules = set(), [("sf", sf)]
    for prefix, module in modules:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                modules.append((f"{prefix}.{name}", value))
            elif value not in seen:
                seen.add(value)
                yield prefix, name, value


def internal(cls):
    return {name for base in cls.__mro__ for name in INTERNAL.get(base.__name__, "").split()}


def members(cls):
    for name in sorted(set(dir(cls)) - internal(cls)):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        ours = owner.__module__.startswith("subjfair")
        if ours and not name.startswith("_") and name not in ON_EVERY_RESULT:
            value = vars(owner)[name]
            if inspect.isfunction(value) or isinstance(
                value, property | cached_property | classmethod
            ):
                yield name, owner, getattr(cls, name)


def result_types(objects):
    """Return the classes that public calls return but users never build."""
    known, found = (
        [*objects, Certificate, Effects, MixtureRule],
        [Certificate, Effects, MixtureRule],
    )
    for value in known:
        calls = [member for *_, member in members(value)] if inspect.isclass(value) else [value]
        for call in calls:
            function = getattr(call, "fget", None) or getattr(call, "func", call)
            returned = function.__annotations__.get("return")
            if isinstance(returned, str):
                returned = getattr(sys.modules[function.__module__], returned, None)
            ours = inspect.isclass(returned) and returned.__module__.startswith("subjfair")
            if ours and returned not in known:
                known.append(returned)
                found.append(returned)
    return found


def is_error(value):
    return inspect.isclass(value) and issubclass(value, Exception)
