"""What is public: the names, the types that they return, and the members of each."""

import inspect
import sys
from functools import cached_property
from types import UnionType

import subjfair as sf
from subjfair.rules.certificate import Certificate
from subjfair.rules.classes import ComparedClass
from subjfair.rules.effects import Effects
from subjfair.rules.kinds.improvement import Improvement
from subjfair.rules.kinds.mixture import MixtureRule

# Types that no annotation names by itself.
RETURNED = [Certificate, ComparedClass, Effects, Improvement, MixtureRule]
ON_EVERY_RESULT = {"describe", "findings", "to_pandas"}
# Members that the layers use among themselves. They are left out, and may change.
INTERNAL = {
    "Belief": "draw_weights joint_tables prior_counts "
    "announced cell_sizes concentration conditionals decided_draws design weighted_draws "
    "failures features joint_concentration mcmc mean_joint n_fixed_draws observed "
    "outcome_concentration over space joint_draws categories doubted_regression "
    "group_posterior left_out outcome_probabilities reads_group regression rows "
    "cases conditionals_at fit held_expectations model numbered_draws outcome_values own_cases "
    "past probe pymc readable_rows reading",
    "DirichletNetwork": "pseudo_counts",
    "SamplerSettings": "posterior_given slopes_model",
    "PredictiveCheck": "of",
    "DecisionRule": "cells criteria features formula levels lottery_key policy_for "
    "known_groups notes data draws_lots fingerprints moved_by_proxy selection "
    "statement by_digest fallback_policy key table_first without_rows "
    "payoffs policy policy_error policy_on positive_outcome powers scores_in steps "
    "explains expression is_monotone regression scores scoring",
    "Certificate": "blocks compared hidden use_of_group utility_between warnings",
    "Audited": "columns groups",
    "Audit": "adjusted_for bracketed columns_alone has_ends incomplete mcmc question ranged "
    "ranged_metrics tally",
    "AmountAudit": "controls on_proxy overall_means promises ranges raw surest_pair",
    "NumericAudit": "assumed is_part people reading scope",
    "ScoreAudit": "asked asking judge",
    "ModelComparison": "cases",
    "Monitor": "batches columns restored state",
    "ClassAudit": "asking parts",
    "StageAudit": "audits left",
    "Promise": "arguments extremes figure_name pairs scope within "
    "allowed bound claim compared distance excess figure figures has_levels "
    "in_fixed_draws inequalities limit name rates restated side spelled stated topics widest",
    "Assumptions": "against given plus require withhold",
    "Drivers": "about classes columns features has_posterior n_clusters seed",
    "Alternatives": "by_end columns figures headline people promised seed target",
    "Improvement": "added_to blocks fewest",
    "Effects": "blocks by_class hidden of warnings",
    "Evaluation": "caveats_without gaps_title hidden",
    "ComparedClass": "among exceptions named scope",
    "Diagnostics": "blocks",
    "Replay": "with_costs",
    "CutoffRule": "groups method positions selected source values",
    "MixtureRule": "constant key models parts rising seed",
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
        [*objects, *RETURNED],
        [*RETURNED],
    )
    for value in known:
        calls = [member for *_, member in members(value)] if inspect.isclass(value) else [value]
        for call in calls:
            function = getattr(call, "fget", None) or getattr(call, "func", call)
            returned = function.__annotations__.get("return")
            if isinstance(returned, str):
                returned = getattr(sys.modules[function.__module__], returned, None)
            is_union = isinstance(returned, UnionType)
            for cls in returned.__args__ if is_union else [returned]:
                ours = inspect.isclass(cls) and cls.__module__.startswith("subjfair")
                if ours and cls not in known:
                    known.append(cls)
                    found.append(cls)
    return found


def is_error(value):
    return inspect.isclass(value) and issubclass(value, Exception)
