"""The result of a comparison, in tables and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.comparing.joint import JointRows
from subjfair.auditing.comparing.tables import right_decisions
from subjfair.auditing.contrasts import many_unknown, reading_of
from subjfair.auditing.groups.result import Audit
from subjfair.base.types import Label
from subjfair.base.wording import NO_DATA, TextTable, count, counted, joined, level, title, words
from subjfair.promises.promise import Parity
from subjfair.tables.assumptions import Assumption


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(Audited):
    """What `compare` found. Every change is a model's figure minus the baseline's.

    Attributes
    ----------
    changes : DataFrame
        Index (model, criterion); columns baseline, observed, change, lower, upper and verdict.
        The verdict is "fairer", "less fair" or "undecided". A fairer model has a lower gap, or a
        higher ratio. The bounds on the fairer side hold jointly, and so do those on the other.
    costs : DataFrame
        Index (model, figure); columns baseline, observed, change, lower and upper. The figures
        are accuracy or utility, and share_selected, where the labels allow them. A change that
        rests on a refuted assumption is NaN.
    switches : DataFrame
        Index (model, group); columns n and changed, the people who get another decision. If one
        decision selects, also gained and lost.
    audits : dict
        Each model's own `Audit`, the baseline's first.
    promises : list
        What was compared.
    caveats : tuple of str
        What the rows show that puts the verdicts in doubt. The headline ends with them.
    assumptions : Assumptions
        What the verdicts take for granted. Any that rests on a refuted one is undecided.
    credibility : float
        As given.
    """

    changes: pd.DataFrame
    costs: pd.DataFrame
    switches: pd.DataFrame
    audits: Mapping[Label, Audit]
    promises: Sequence[Parity]
    rows: JointRows

    def describe(self) -> str:
        """Say whether each model is fairer than the baseline, and at what cost."""
        return f"{comparison_headline(self)}\n{comparison_context(self)}"

    def to_pandas(self) -> pd.DataFrame:
        """Return `changes`."""
        return self.changes.copy()


def comparison_headline(result: ModelComparison) -> str:
    """Give each model's verdicts and costs, with what they assume."""
    baseline, *others = result.audits
    said = [sentence for model in others for sentence in _on_model(result, model, baseline)]
    if (result.changes["verdict"] != "undecided").any():
        needs = ["the rows are a random sample of all who are decided on"]
        needs.append(Assumption("independent_rows").statement)
        needs += ["outcomes are recorded rightly"] * bool(result.rows.labels.outcomes)
        said.append(
            f"This assumes that {joined([*needs, 'no model was fitted or tuned on them'])}."
        )
        said += many_unknown(result.groups, result.groups.sizes)
    return " ".join([*said, *result.groups.scope(), *result.caveats])


def comparison_context(result: ModelComparison) -> str:
    """Say what was counted, and how sure the figures are."""
    read = (
        f"Compared {len(result.audits)} models on the same {counted(result.rows.sampled.sum())}, "
        f"in {result.groups.n_compared} groups, with {level(result.credibility)} credibility."
    )
    said = [read, *reading_of(labels := result.rows.labels, result.groups)]
    if "accuracy" in result.costs.index.get_level_values("figure") and len(labels.actions) == 2:
        pairs = zip(labels.outcomes, right_decisions(labels) or (), strict=True)
        right = joined(f"{labels.actions[at]!r} for the outcome {y!r}" for y, at in pairs)
        said.append(f"Accuracy takes the right decision to be {right}.")
    return " ".join(said)


def _on_model(result: ModelComparison, model: Label, baseline: Label) -> list[str]:
    changes = _of(result.changes, model)
    on = {
        verdict: joined(f"{words(name)} ({_move(name, row)})" for name, row in some.iterrows())
        for verdict, some in changes.groupby("verdict")
    }
    clauses = [f"{v} than {baseline!r} on {on[v]}" for v in ("fairer", "less fair") if v in on]
    said = [f"Model {model!r} is {', and '.join(clauses)}."] if clauses else []
    if "undecided" in on:
        whether = "it is fairer" if clauses else f"model {model!r} is fairer than {baseline!r}"
        said.append(f"It is undecided whether {whether} on {on['undecided']}.")
    own = result.audits[model].gaps["verdict"]
    fairer = changes.index[changes["verdict"] == "fairer"]
    for verdict, still in (("exceeds", "still breaks"), ("undecided", "is not shown to keep")):
        if names := [words(name) for name in fairer if own.get(name) == verdict]:
            said.append(f"It {still} the limit on {joined(names)}.")
    costs = [
        f"its {words(name)} changes by {_text(name, row.change, '+')}{_unit(name)} "
        f"({_text(name, row.lower, '+')} to {_text(name, row.upper, '+')})"
        for name, row in _of(result.costs, model).dropna().iterrows()
    ]
    n, changed = _of(result.switches, model)[["n", "changed"]].sum()
    costs.append(f"{count(changed)} of {counted(n)} get another decision")
    return [*said, f"{joined(costs)[0].upper()}{joined(costs)[1:]}."]


def comparison_tables(result: ModelComparison) -> list[TextTable]:
    """Return the changes, the costs and who gets another decision, as text."""
    figures = ["Baseline", "Its own", "Change", "At least", "At most"]

    def written(table: pd.DataFrame) -> list[list[str]]:
        return [
            [
                str(model),
                title(name),
                *(_text(name, value) for value in row.iloc[:2]),
                *(_text(name, value, "+") for value in row.iloc[2:5]),
                *row.iloc[5:],
            ]
            for (model, name), row in table.iterrows()
        ]

    switches = [[*map(str, key), *map(count, row)] for key, row in result.switches.iterrows()]
    kinds = ["Cases", *map(title, result.switches.columns[1:])]
    tables = [
        TextTable(
            "The largest gap between two groups, in percentage points (a ratio stays a ratio)",
            ["Model", "Criterion", *figures, "Verdict"],
            written(result.changes),
        ),
        TextTable(
            "The cost, in percentage points (utility is for each person, in its own units)",
            ["Model", "Figure", *figures],
            written(result.costs),
        ),
        TextTable("Who gets another decision", ["Model", "Group", *kinds], switches),
    ]
    return [table for table in tables if table.rows]


def _of(table: pd.DataFrame, model: Label) -> pd.DataFrame:
    return table[table.index.get_level_values("model") == model].droplevel("model")


def _move(name: str, row: Any) -> str:
    if np.isnan(row.change):
        return NO_DATA
    kind = "" if name.endswith("_ratio") else "gap "
    return f"{kind}from {_text(name, row.baseline)} to {_text(name, row.observed)}{_unit(name)}"


def _unit(name: str) -> str:
    return "" if name == "utility" or name.endswith("_ratio") else " points"


def _text(name: str, value: float, sign: str = "") -> str:
    if np.isnan(value):
        return NO_DATA
    if name == "utility":
        return f"{value:{sign}.4g}"
    return f"{100 * value:{sign}.1f}" if _unit(name) else f"{value:{sign}.3f}"
