"""Build docs/api.md from the docstrings. A test checks that it is current."""

import inspect
import re
import sys
from functools import cached_property
from pathlib import Path

import subjfair as sf
from subjfair.rules.certificate import Certificate
from subjfair.rules.effects import Effects
from subjfair.rules.kinds.mixture import MixtureRule

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """# API reference

Built from the docstrings by `scripts/api_reference.py`. What is listed here is public, and keeps
working in later releases. Every result also has `describe()`, a plain sentence, and `to_pandas()`.
"""
ON_EVERY_RESULT = {"describe", "to_pandas"}
# Members that the layers use among themselves. They are left out, and may change.
INTERNAL = {
    "Belief": "announced cell_sizes concentration conditionals decided_worlds design drawn_worlds "
    "features from_document joint_concentration mcmc mean_joint n_worlds observed "
    "outcome_concentration over space worlds categories doubted_regression "
    "group_posterior left_out outcome_chances reads_group regression rows",
    "DirichletNetwork": "pseudo_counts",
    "SamplerSettings": "posterior_given slopes_model",
    "PredictiveCheck": "of",
    "DecisionRule": "cells criteria features formula from_document levels lottery_key odds "
    "payoffs policy policy_error policy_on positive_outcome powers scores_in steps",
    "Certificate": "from_document from_first_release to_document",
    "Audited": "columns groups",
    "Audit": "columns_alone contradicted incomplete mcmc question ranged tally",
    "ModelComparison": "rows",
    "Monitor": "batches columns findings from_document open",
    "Promise": "allowed claim compared distance excess figure figures from_document in_worlds "
    "inequalities limit name rates restated side spelled stated to_document verdict widest",
    "Effects": "from_document of to_document",
    "CutoffRule": "groups method positions selected source values",
    "MixtureRule": "seed",
    "Policy": "strategy",
    "Learner": "restarted",
    "RegressionRatchet": "allowance features refuse_learned restarted terms",
    "UtilityModel": "arrays",
    "_Message": "after spelled",
}
SECTION = re.compile(r"^(\w[\w ]+)\n-{3,}\n", re.M)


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


def signature(name, value):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def markdown(docstring):
    summary, *sections = SECTION.split(docstring)
    parts = [summary.strip()]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(re.sub(r"(?ms)^(>>> .*?)(?=\n\n|\Z)", r"```pycon\n\1\n```", text.strip()))
        elif title in ("Parameters", "Attributes", "Returns", "Raises"):
            entries = re.findall(r"(?m)^(\S.*)\n?((?:    .*\n?)*)", text)
            lines = [f"- `{head}` {' '.join(body.split())}".rstrip() for head, body in entries]
            parts.append("\n".join([f"**{title}**\n", *lines]))
        else:
            parts.append(f"**{title}**\n\n{text.strip()}")
    return "\n\n".join(parts)


def entry(name, value, listed, *, built_by_users=True):
    parts = [f"### {name}"]
    if built_by_users and not inspect.isabstract(value) and not is_error(value):
        parts.append(f"`{signature(name, value)}`")
    parts.append(markdown(inspect.getdoc(value)))
    if inspect.isclass(value):
        if bases := [base.__name__ for base in value.__mro__[1:] if base in listed]:
            parts.append(f"It also has the members of `{bases[0]}`.")
        for member, owner, attribute in members(value):
            if owner is value or owner not in listed:
                call = signature(member, attribute) if callable(attribute) else member
                parts += [f"#### `{value.__name__}.{call}`", markdown(inspect.getdoc(attribute))]
    return "\n\n".join(parts)


def is_error(value):
    return inspect.isclass(value) and issubclass(value, Exception)


def build():
    names = list(public_names())
    public = [value for *_, value in names]
    results = result_types(public)
    listed, parts = [*public, *results], [INTRODUCTION.strip()]
    for prefix in dict.fromkeys(prefix for prefix, *_ in names):
        parts.append(f"## `{prefix}`")
        parts += [
            entry(name, value, listed, built_by_users=value is not sf.Rule)
            for under, name, value in names
            if under == prefix
        ]
    parts.append("## What the calls return")
    parts += [entry(cls.__name__, cls, listed, built_by_users=False) for cls in results]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
