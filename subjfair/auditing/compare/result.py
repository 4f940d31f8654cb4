"""The result of a comparison, in tables and in words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.contrasts import many_unknown, reading_of
from subjfair.auditing.decisions.findings import summary_of
from subjfair.auditing.decisions.hiding import people_by_group
from subjfair.auditing.decisions.result import Audit
from subjfair.base.types import FloatArray, Label
from subjfair.base.wording import NO_DATA, count, counted, joined, level, title, words
from subjfair.presenting import charts, units
from subjfair.presenting.blocks import Block, Detail, Field, Figure, Section, Table
from subjfair.presenting.common import CASES, assumed_of_cases, group_field
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden, Sum, with_complements
from subjfair.presenting.units import Unit
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Parity, Ratio
from subjfair.tables.assumptions import Assumption
from subjfair.tables.cases import Cases
from subjfair.tables.column import MISSING

_ASSUMED = (
    "No model was fitted, tuned or picked on these cases. Every one that was tried is here.",
    "A fairer model need not be fair enough. Its own audit says whether it keeps the limits.",
)
_FAIRER = {Gap: "lower", Ratio: "higher"}
_FIGURES = ["baseline", "observed", "change", "lower", "upper"]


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
    cases: Cases
    labels: Labels

    def findings(self, hide_under: int = 0) -> Findings:
        """Say whether each model is fairer than the baseline, and at what cost."""
        baseline = next(iter(self.audits.values()))
        hidden, hidden_switches = _hidden_in(baseline, hide_under)
        sections = [
            Section("Is it fairer?", partial(_changes, self, hidden), Detail.BRIEF),
            Section("At what cost?", partial(_costs, self, hidden_switches)),
            *(
                Section(f"{model} alone", partial(summary_of, own, hidden))
                for model, own in self.audits.items()
            ),
        ]
        return Findings(
            kind="comparison",
            title="Comparison of models",
            headline=_headline(self, hidden),
            context=_context(self),
            sections=sections,
            caveats=self.caveats,
            assumptions=self.assumptions,
            assumed=[*_ASSUMED, *assumed_of_cases(outcomes=bool(self.labels.outcomes))],
            settings={
                "promises": [*self.promises],
                "credibility": self.credibility,
                "seed": baseline.seed,
            },
            columns=self.columns,
            data=self._data,
            fingerprints=self._fingerprints,
            hidden=hidden,
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `changes`."""
        return self.changes.copy()

    def _data(self) -> dict[str, Any]:
        return {
            "baseline": next(iter(self.audits)),
            "changes": self.changes,
            "costs": self.costs,
            "switches": self.switches,
            "audits": {model: own.findings() for model, own in self.audits.items()},
        }

    def _fingerprints(self) -> dict[str, tuple[Any, FloatArray]]:
        cases = self.cases
        labels = [self.labels.actions, self.labels.outcomes, self.groups.names]
        counts = np.vstack([cases["actions"].T, cases.outcome, cases.group, cases.weight])
        return {"Data": (labels, counts)}


def _headline(result: ModelComparison, hidden: Hidden) -> str:
    """Give each model's verdicts and costs, with what they assume."""
    _, *others = result.audits
    said = [sentence for model in others for sentence in _on_model(result, model, hidden)]
    if (result.changes["verdict"] != "undecided").any():
        needs = ["the rows are a random sample of all who are decided on"]
        needs.append(Assumption("independent_rows").statement)
        needs += ["outcomes are recorded rightly"] * bool(result.labels.outcomes)
        said.append(
            f"This assumes that {joined([*needs, 'no model was fitted or tuned on them'])}."
        )
        said += many_unknown(result.groups, result.groups.sizes)
    return " ".join([*said, *result.groups.scope(), *result.caveats])


def _context(result: ModelComparison) -> str:
    """Say what was counted, and how sure the figures are."""
    labels = result.labels
    read = (
        f"Compared {len(result.audits)} models on the same {counted(result.cases.sampled.sum())}, "
        f"in {result.groups.n_compared} groups, with {level(result.credibility)} credibility."
    )
    said = [read, *reading_of(labels, result.groups)]
    if "accuracy" in result.costs.index.get_level_values("figure") and len(labels.actions) == 2:
        pairs = zip(labels.outcomes, labels.right or (), strict=True)
        right = joined(f"{labels.actions[at]!r} for the outcome {y!r}" for y, at in pairs)
        said.append(f"Accuracy takes the right decision to be {right}.")
    return " ".join(said)


def _on_model(result: ModelComparison, model: Label, hidden: Hidden) -> list[str]:
    baseline = next(iter(result.audits))
    changes = _of(result.changes, model)
    on = {
        verdict: joined(
            words(name) if hidden.gaps else f"{words(name)} ({_move(name, row)})"
            for name, row in some.iterrows()
        )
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


def changes_figure(result: ModelComparison, ax: Any = None) -> Any:
    """Draw each model's changes. A utility is left out, since it has units of its own."""
    names = {
        promise.name: f"{promise.spelled.capitalize()}\n({_FAIRER[type(promise)]} is fairer)"
        for promise in result.promises
    }
    names |= {name: title(name) for name in result.costs.index.unique(1) if name != "utility"}
    changes = pd.concat([result.changes, result.costs])
    return charts.draw_changes(changes, names, next(iter(result.audits)), result.credibility, ax)


def _changes(result: ModelComparison, hidden: Hidden) -> Iterator[Block]:
    heading = "The largest gap between two groups, in percentage points (a ratio stays a ratio)"
    fields = [*_fields("criterion"), Field("Verdict", "verdict", units.TEXT)]
    yield hidden.figures(Table(heading, result.changes, fields), _FIGURES)
    if not hidden.gaps:
        caption = (
            "Each change from the baseline. A line that crosses zero leaves its sign undecided."
        )
        yield Figure(partial(changes_figure, result), caption)


def _costs(result: ModelComparison, hidden: Hidden) -> Iterator[Block]:
    heading = "The cost, in percentage points (utility is for each person, in its own units)"
    yield Table(heading, result.costs, _fields("figure"))
    fields = [Field("Model", "model", units.TEXT), group_field(result.groups.columns), CASES]
    fields += [Field(title(name), name, units.COUNT) for name in result.switches.columns[1:]]
    yield hidden.rows(Table("Who gets another decision", result.switches, fields))


def _fields(level: str) -> list[Field]:
    """Return the fields of a table whose index has the model, and the figure's name in `level`."""

    def own(row: Mapping[str, Any]) -> Unit:
        return _units(row[level])[0]

    def change(row: Mapping[str, Any]) -> Unit:
        return _units(row[level])[1]

    return [
        Field("Model", "model", units.TEXT),
        Field(title(level), level, units.NAME),
        Field("Baseline", "baseline", own),
        Field("Its own", "observed", own),
        Field("Change", "change", change),
        Field("At least", "lower", change),
        Field("At most", "upper", change),
    ]


def _units(name: str) -> tuple[Unit, Unit]:
    """Return the unit of a figure, and that of a change in it."""
    if name == "utility":
        return units.NUMBER, units.CHANGE
    if name.endswith("_ratio"):
        return units.RATIO, units.CHANGE_IN_RATIO
    return units.POINTS, units.CHANGE_IN_POINTS


def _hidden_in(audit: Audit, under: int) -> tuple[Hidden, Hidden]:
    """Return what is hidden in a comparison, and in its switches, whose total is shown."""
    sizes = people_by_group(audit.tally)
    hidden = Hidden.among(audit.groups, sizes.values(), under)
    known = [group for group in hidden.groups if group != MISSING]
    more = with_complements(known, sizes, [Sum(None, [*sizes])], under)
    switches = {group: n for group, n in sizes.items() if group in more or group in hidden.groups}
    return hidden, Hidden(switches)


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
    return NO_DATA if np.isnan(value) else _units(name)[bool(sign)].write(value)
