"""The result of a comparison, in tables and in words."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.classes import ClassAudit
from subjfair.auditing.compare.hiding import HiddenInClass, hidden_by_class
from subjfair.auditing.compare.tables import count_switches
from subjfair.auditing.contrasts import many_unknown
from subjfair.auditing.decisions.findings import summary_of
from subjfair.auditing.decisions.result import Audit
from subjfair.auditing.scopes import axis_label, by_columns, counted_groups, unknown_in
from subjfair.base.types import FloatArray, Label
from subjfair.base.wording import NO_DATA, count, counted, is_ratio, joined, level, title, words
from subjfair.presenting import charts, units
from subjfair.presenting.blocks import Block, Detail, Field, Figure, Section, Table
from subjfair.presenting.common import CASES, assumed_of_cases, group_field
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.presenting.units import Unit
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Parity, Ratio
from subjfair.tables.assumptions import Assumption
from subjfair.tables.cases import Cases
from subjfair.tables.scope import Scope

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
        decision selects, also gained and lost. With several classes, it has the groups of each.
    audits : dict
        Each model's own `Audit`, the baseline's first. With several classes it is a `ClassAudit`.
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
    audits: Mapping[Label, Audit | ClassAudit]
    promises: Sequence[Parity]
    cases: Mapping[Scope, Cases]
    labels: Labels

    def findings(self, hide_under: int = 0) -> Findings:
        """Say whether each model is fairer than the baseline, and at what cost."""
        baseline = _by_class(next(iter(self.audits.values())))
        hidden = hidden_by_class(baseline, hide_under)
        secret = {each.name for each in self.promises if hidden[each.scope].rates.gaps}
        sections = [
            Section("Is it fairer?", partial(_changes, self, secret), Detail.BRIEF),
            Section("At what cost?", partial(_costs, self, hidden)),
        ]
        for model, audit in self.audits.items():
            for scope, own in _by_class(audit).items():
                heading = f"{model} alone, {scope.name}".removesuffix(", ")
                sections.append(Section(heading, partial(summary_of, own, hidden[scope].rates)))
        small = {group: n for own in hidden.values() for group, n in own.small.groups.items()}
        return Findings(
            kind="comparison",
            title="Comparison of models",
            headline=_headline(self, secret),
            context=_context(self),
            sections=sections,
            caveats=self.caveats,
            assumptions=self.assumptions,
            assumed=[*_ASSUMED, *assumed_of_cases(outcomes=bool(self.labels.outcomes))],
            settings={
                "promises": [*self.promises],
                "credibility": self.credibility,
                "seed": next(iter(baseline.values())).seed,
            },
            columns=self.columns,
            data=self._data,
            fingerprints=self._fingerprints,
            hidden=Hidden(small, gaps=bool(secret), verbatim=_uncovered(self)),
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
        found = {}
        for scope, cases in self.cases.items():
            labels = [self.labels.actions, self.labels.outcomes, cases.groups.names]
            counts = np.vstack([cases["actions"].T, cases.outcome, cases.group, cases.weight])
            found[f"Data {scope.name}".rstrip()] = labels, counts
        return found


def _headline(result: ModelComparison, secret: Collection[str]) -> str:
    """Give each model's verdicts and costs, with what they assume, but no `secret` figure."""
    _, *others = result.audits
    said = [sentence for model in others for sentence in _on_model(result, model, secret)]
    if (result.changes["verdict"] != "undecided").any():
        needs = ["the rows are a random sample of all who are decided on"]
        needs.append(Assumption("independent_rows").statement)
        needs += ["outcomes are recorded correctly"] * bool(result.labels.outcomes)
        said.append(
            f"This assumes that {joined([*needs, 'no model was fitted or tuned on them'])}."
        )
        least_known = max((own.groups for own in result.cases.values()), key=attrgetter("unknown"))
        said += many_unknown(least_known, least_known.sizes)
    return " ".join([*said, *_uncovered(result), *result.caveats])


def _uncovered(result: ModelComparison) -> list[str]:
    """Say who is pooled or left out, in any class."""
    return [*dict.fromkeys(said for own in result.cases.values() for said in own.groups.scope())]


def _context(result: ModelComparison) -> str:
    """Say what was counted, and how sure the figures are."""
    labels = result.labels
    groups = {scope: own.groups for scope, own in result.cases.items()}
    read = (
        f"Compared {len(result.audits)} models on the same {counted(result.groups.sizes.sum())}, "
        f"in {counted_groups(groups)}, with {level(result.credibility)} credibility."
    )
    said = [read, *labels.reading, *unknown_in(groups)]
    if "accuracy" in result.costs.index.get_level_values("figure") and len(labels.actions) == 2:
        pairs = zip(labels.outcomes, labels.right or (), strict=True)
        right = joined(f"{labels.actions[at]!r} for the outcome {y!r}" for y, at in pairs)
        said.append(f"Accuracy takes the right decision to be {right}.")
    return " ".join(said)


def _on_model(result: ModelComparison, model: Label, secret: Collection[str]) -> list[str]:
    baseline = next(iter(result.audits))
    changes = _of(result.changes, model)
    on = {
        verdict: joined(
            words(name) if name in secret else f"{words(name)} ({_move(name, row)})"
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
    in_first_class = _of(result.switches, model).iloc[: len(result.groups)]
    n, changed = in_first_class[["n", "changed"]].sum()
    costs.append(f"{count(changed)} of {counted(n)} get another decision")
    return [*said, f"{joined(costs)[0].upper()}{joined(costs)[1:]}."]


def changes_figure(result: ModelComparison, ax: Any = None) -> Any:
    """Draw each model's changes. A utility is left out, since it has units of its own."""
    names = {
        promise.name: f"{axis_label(promise)}\n({_FAIRER[type(promise)]} is fairer)"
        for promise in result.promises
    }
    names |= {name: title(name) for name in result.costs.index.unique(1) if name != "utility"}
    changes = pd.concat([result.changes, result.costs])
    return charts.draw_changes(changes, names, next(iter(result.audits)), result.credibility, ax)


def _changes(result: ModelComparison, secret: Collection[str]) -> Iterator[Block]:
    heading = "The largest gap between two groups, in percentage points (a ratio stays a ratio)"
    fields = [*_fields("criterion"), Field("Verdict", "verdict", units.TEXT)]
    is_secret = result.changes.index.isin(secret, level="criterion")
    table = Table(heading, result.changes, fields)
    yield Hidden(gaps=bool(secret)).figures(table, _FIGURES, is_secret)
    if not secret:
        caption = (
            "Each change from the baseline. A line that crosses zero leaves its sign undecided."
        )
        yield Figure(partial(changes_figure, result), caption)


def _costs(result: ModelComparison, hidden: Mapping[Scope, HiddenInClass]) -> Iterator[Block]:
    heading = "The cost, in percentage points (utility is for each person, in its own units)"
    yield Table(heading, result.costs, _fields("figure"))
    for scope, cases in result.cases.items():
        switches = count_switches(cases, result.labels, [*result.audits])
        fields = [Field("Model", "model", units.TEXT), group_field(cases.groups.columns), CASES]
        fields += [Field(title(name), name, units.COUNT) for name in switches.columns[1:]]
        table = Table(f"Who gets another decision{by_columns(scope)}", switches, fields)
        yield hidden[scope].switches.rows(table)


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
    if is_ratio(name):
        return units.RATIO, units.CHANGE_IN_RATIO
    return units.POINTS, units.CHANGE_IN_POINTS


def _by_class(audit: Audit | ClassAudit) -> Mapping[Scope, Audit]:
    return audit.parts if isinstance(audit, ClassAudit) else {audit.question.scope: audit}


def _of(table: pd.DataFrame, model: Label) -> pd.DataFrame:
    return table[table.index.get_level_values("model") == model].droplevel("model")


def _move(name: str, row: Any) -> str:
    if np.isnan(row.change):
        return NO_DATA
    kind = "" if is_ratio(name) else "gap "
    return f"{kind}from {_text(name, row.baseline)} to {_text(name, row.observed)}{_unit(name)}"


def _unit(name: str) -> str:
    return "" if name == "utility" or is_ratio(name) else " points"


def _text(name: str, value: float, sign: str = "") -> str:
    return NO_DATA if np.isnan(value) else _units(name)[bool(sign)].write(value)
