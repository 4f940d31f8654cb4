"""The promise that comes with a certified rule."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import pandas as pd

from subjfair.base.types import Label
from subjfair.base.wording import counted, joined, level, share, title, words
from subjfair.measures.choice import FEW_PEOPLE
from subjfair.presenting import units
from subjfair.presenting.blocks import Block, Detail, Facts, Field, Section, Table
from subjfair.presenting.common import CRITERION, ESTIMATE
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.presenting.result import DetailedResult
from subjfair.presenting.units import Unit
from subjfair.promises.criteria import CRITERIA
from subjfair.promises.promise import Gap, Promise, Ratio, Share
from subjfair.rules.classes import ComparedClass, figure_of, to_hide
from subjfair.rules.effects import Effects
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.scope import CROSSED, Scope, distinct_names

_SAMPLE = (
    "The cases are a random sample of the people to be decided on, not balanced or resampled. "
    "Each case or cluster is another person, and any count is of real people."
)
BASES = {
    "theorem": _SAMPLE,
    "posterior": _SAMPLE,
    "cross-fitting": _SAMPLE,
    "audit": _SAMPLE,
    "belief": "The belief is right: the promise is only as good as its model and its prior.",
}
_OUTCOMES = "Outcomes are recorded rightly, and not only for people whom an earlier rule approved."
_KNOWN_OUTCOMES = "The outcomes that are known are recorded rightly."
_NO_DRIFT = "The population does not drift, or change in answer to the rule."
_DRAWN = "Decisions are drawn with the rule's probabilities, not rounded to the likeliest action."
_PROVED = "Its credibility is read as confidence: how seldom a sample leads to a broken promise."
_REUSED = "The cases are enough both to choose the cut-offs and to check them, which is not proved."
_ONCE = "The rule was fitted once: no feature, setting or seed was chosen on the same cases."
_NONE_RECORDED = Assumptions()

_IN_SHORT = {
    "theorem": "a finite-sample theorem",
    "posterior": "the posterior of the cases that also chose the cut-offs",
    "cross-fitting": "cases that played no part in choosing the rule",
    "audit": "an audit of cases that played no part in planning the cut-offs",
    "belief": "the belief's model alone",
}
_BACKING = {
    "theorem": "A theorem backs this, whatever the number of cases. Of all the random samples "
    "that could have been drawn, at most {alpha} lead to a rule that breaks the promise.",
    "posterior": "This rests on a statistical estimate from the same cases that chose the "
    "cut-offs, which leaves an error rate of about {alpha}. No theorem backs it.",
    "cross-fitting": "This rests on testing the rule on cases that played no part in choosing it, "
    "which leaves an error rate of about {alpha}. So it can look worse than a plain estimate.",
    "audit": "This rests on an audit of cases that played no part in planning the cut-offs, which "
    "leaves an error rate of about {alpha}.",
    "belief": "This rests on a model of the population, under which the error rate is at most "
    "{alpha}. No cases checked it.",
}
_WITHIN_STRATA = "It is within strata, so the groups' overall rates may differ by more."
_TESTED = ("theorem", "audit")  # These show that a limit is kept, and no tighter bound.
_SUREST = 0.999  # Draws cannot show certainty.


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(DetailedResult):
    """Promises about the population that hold together with a `credibility`, and their cost.

    Attributes
    ----------
    promises : tuple of Gap, Ratio or Share
        What is promised.
    credibility : float
        The probability with which all of them were asked to hold.
    probability : float
        The probability that all of them hold, or a little less.
    criterion, tolerance
        The first promise's criterion and limit.
    gaps : DataFrame
        The posterior of each promised figure, and of the usual gaps: its ``mean``, its
        equal-tailed interval from ``lower`` to ``upper``, the one-sided ``bound`` at the same
        credibility, and the ``probability`` that it is within its limit. Under a theorem, a
        promised figure's last two are the limit and the credibility, which is what was proved.
        The ``mean`` is NaN where incomplete data leave the figure a range.
    bracket : DataFrame or None
        Under ``proxy_assumption="bracket"``, each promised figure at the two ends between which the
        truth is assumed to lie: ``weighted`` by the probabilities, and ``regressed`` on them.
    effects : Effects or None
        Who is selected before and after, if the rule has two actions and one of them selects.
    utility, unconstrained_utility, constant_utility : float
        The expected utility for each person of this rule, of the best rule that promises nothing,
        and of the best single action.
    utility_range : tuple of float, or None
        Where outcomes are extrapolated: the least and the most that the utility credibly is,
        allowing for `gamma` and for sampling error.
    gamma : float or None
        The Γ of `Extrapolated`, on which that range rests, and any promise about outcomes.
    constrained : bool
        False if the unconstrained rule keeps the promise as it stands.
    near_constant : bool
        Whether the rule treats nearly everyone alike.
    limiting_group, limiting_outcome, limiting_cases
        The group whose rate is least certain, the outcome that the rate is conditional on (None for
        demographic parity), and the cases behind it. More of those would help most.
    group_sizes : tuple of float
        The sampled people in each of the `groups`. An early release's certificate has none.
    groups, pooled, left_out : tuple
        The groups compared, those that count as one, and those to whom nothing is promised. With
        `classes`, they are those of each class in turn.
    classes : tuple of ComparedClass
        Whom the promises compare in each class, if any of them names a class or a reference.
    grouped_by : tuple of str
        The columns that gave the groups, if they had names.
    strata : tuple of str
        The columns within whose strata the groups are compared, if any. `gaps` is then within them.
    basis : {"theorem", "posterior", "cross-fitting", "audit", "belief"}
        What backs the promise: a finite-sample theorem, the posterior of a cut-off's rates among
        the cases that chose it, that of a lottery's among held-out cases, an audit of
        held-out cases (within strata, or of incomplete data), or only the belief.
    randomized : bool
        Whether the rule may draw lots.
    reads_group, infers_groups : bool
        Whether the rule reads each person's group, and whether it holds a model of the groups or
        moves decisions by one.
    notes : tuple of str
        Any further assumptions, with which `assumptions` ends.
    caveats : tuple of str
        The conditions of this promise, and what the rows showed. `promise` ends with them.
    rests_on : Assumptions
        Each assumption that rows can speak to, with its ``code`` and ``status``. A file lists them
        as ``"assumptions"``. Those that ``assume=`` vouched for are `overruled`.
    selected : tuple
        The actions that a ratio or a budget counts, if there are three or more to choose from, or
        if a code such as 1 was taken to select.
    levels : tuple
        Where three or more actions are in order: the gaps and ratios are of getting each of these,
        or a better one, and hold for all of them together.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(5000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> certificate = sf.certified_rule(belief).certificate
    >>> certificate.bound <= 0.05 and certificate.probability >= 0.95
    True
    """

    criterion: str
    tolerance: float
    credibility: float
    gaps: pd.DataFrame
    utility: float
    unconstrained_utility: float
    constant_utility: float
    constrained: bool
    near_constant: bool
    limiting_group: Label
    limiting_outcome: Label | None
    limiting_cases: float
    groups: tuple[Label, ...]
    pooled: tuple[tuple[Label, ...], ...]
    left_out: tuple[Label, ...]
    basis: str
    promises: tuple[Promise, ...]
    probability: float
    caveats: tuple[str, ...] = ()
    effects: Effects | None = None
    randomized: bool = True
    notes: tuple[str, ...] = ()
    rests_on: Assumptions = _NONE_RECORDED
    selected: tuple[Label, ...] = ()
    group_sizes: tuple[float, ...] = ()
    grouped_by: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()
    levels: tuple[Label, ...] = ()
    classes: tuple[ComparedClass, ...] = ()
    utility_range: tuple[float, float] | None = None
    gamma: float | None = None
    bracket: pd.DataFrame | None = None
    # The rule fills these in.
    reads_group: bool = False
    infers_groups: bool = False
    use_of_group: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.effects:  # They may be reported by themselves.
            effects = replace(self.effects, _sizes=self._group_sizes(), _classes=self._names())
            object.__setattr__(self, "effects", effects)

    def compared(self, scope: Scope) -> ComparedClass:
        """Return whom the promises of one `scope` compare. A budget goes with the first class."""
        if self.classes:
            return next((own for own in self.classes if own.scope == scope), self.classes[0])
        alone = self.groups[: len(self.groups) - len(self.pooled)]
        members = (*((group,) for group in alone), *self.pooled)
        return ComparedClass((), None, self.groups, members, self.left_out)

    @property
    def overruled(self) -> tuple[str, ...]:
        """The codes of the assumptions that ``assume=`` vouched for."""
        return self.rests_on.overruled

    @property
    def bound(self) -> float:
        """What the first promised figure credibly stays under or, like a ratio, above."""
        return float(self.gaps.loc[self.promises[0].name, "bound"])

    @property
    def utility_given_up(self) -> float:
        """How much less the rule earns for each person than the unconstrained one.

        Both utilities are estimates, so a cost near zero can come out negative.
        """
        return self.unconstrained_utility - self.utility

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What must be true for the promise to hold."""
        method = _PROVED if self.basis in _TESTED else _REUSED
        if self.randomized:
            method = _DRAWN
        outcomes = _OUTCOMES if self.gamma is None else _KNOWN_OUTCOMES
        return (BASES[self.basis], outcomes, _NO_DRIFT, method, _ONCE, *self.notes)

    @property
    def promise(self) -> str:
        """The promise in words, with any groups that were pooled or left out, and its caveats."""
        claims = ", and ".join(map(self._claim, self.promises))
        classes = self.classes or [self.compared(CROSSED)]
        parts = [
            f"With {level(self.credibility)} credibility, {claims} in the population.",
            *self._what_is_counted(),
            *dict.fromkeys(sentence for own in classes for sentence in own.exceptions()),
        ]
        if self.basis == "belief":
            parts.append("That holds only if the belief's model is right: no cases checked it.")
        return " ".join([*parts, *self.caveats])

    def _claim(self, promise: Promise) -> str:
        groups = self.compared(promise.scope).named(self.grouped_by)
        if self.strata:
            groups += f", on average within {joined(self.strata)},"
        return promise.claim(groups)

    def _what_is_counted(self) -> Iterator[str]:
        if self.levels:
            each = ", and ".join(f"{level!r} or better" for level in self.levels)
            yield f"Groups are compared at each level: {each}."
        if self.selected and self.levels:
            yield f"The budget counts the decision {' or '.join(map(repr, self.selected))}."
        elif self.selected:
            yield meaning_of_selected(self.selected)

    def utility_between(self) -> str:
        """Give the `utility_range` in words, with what it allows for."""
        assert self.utility_range is not None
        least, most = self.utility_range
        surely = f"with {level(self.credibility)} credibility"
        return f"from {least:.3g} to {most:.3g}, {surely}, at Γ = {self.gamma:g}"

    def why_constant(self) -> str:
        """Say why the rule is nearly constant, or nothing if it is not."""
        if not self.near_constant:
            return ""
        if not self.constrained:
            return "The rule is nearly constant, as the best rule is even with no promise to keep."
        budgets = [promise.allowed for promise in self.promises if isinstance(promise, Share)]
        if any(most <= FEW_PEOPLE or least >= 1 - FEW_PEOPLE for least, most in budgets):
            return "The rule is nearly constant, as its budget requires."
        outcome = "" if self.limiting_outcome is None else f" of outcome {self.limiting_outcome!r}"
        fitted = self.limiting_cases or self.basis != "belief"
        cases = f", with {counted(self.limiting_cases)}{outcome}" if fitted else ""
        kept = "these promises" if self.promises[1:] else "this promise"
        limit = "limit"
        if self.promises == (Gap(self.criterion, self.tolerance),):
            kept = f"the {self.criterion.replace('_', '-')} gap within {self.tolerance:g}"
            limit = "tolerance"
        others = "" if self.randomized else " A lottery may also do better than cut-offs."
        if self.basis == "audit":
            others = " The range that incomplete data leave rules cut-offs out too."
        if self.strata:
            others = (
                " Strata that disagree, are blank or lack a group also rule cut-offs out, whatever "
                "the number of cases. An audit within them says if that is so."
            )
        return (
            f"Only a nearly constant rule can be certified to keep {kept}. The limiting group is "
            f"{self.limiting_group!r}{cases}. Gather more cases, loosen the {limit}, or pool or "
            f"leave out the smallest groups.{others}"
        )

    @property
    def warnings(self) -> list[str]:
        """What should give a reader pause before anything else."""
        of_effects = self.effects.warnings if self.effects else []
        return [*filter(None, [self.why_constant()]), *of_effects, *self.use_of_group]

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the promise, what backs it and what it costs, and then the figures."""
        hidden = self.hidden(hide_under)
        sections = [
            Section("In short", lambda: [self._in_short(hidden)], Detail.BRIEF),
            Section("The certificate", partial(self.blocks, hidden)),
        ]
        if self.effects:
            selected = partial(self.effects.blocks, hidden, self.grouped_by)
            sections.append(Section("Who is selected", selected))
        return Findings(
            kind="certificate",
            title="The certificate of a rule",
            headline=self.promise,
            warnings=self.warnings,
            sections=sections,
            caveats=self.caveats,
            assumptions=self.rests_on,
            assumed=self.assumptions,
            data=self._data,
            hidden=hidden,
        )

    def hidden(self, under: int) -> Hidden:
        """Return the groups that a report hides, as having fewer cases than `under`."""
        found = Hidden(to_hide(self._group_sizes(), self._names(), under))
        if self.effects:  # They also know how many people no group lists.
            found = self.effects.hidden(under)
        groups = dict(found.groups)
        if not self.group_sizes and self.basis != "belief" and self.limiting_cases < under:
            groups[self.limiting_group] = None  # Version 0.1.0 kept no other size.
        return Hidden(groups, gaps=bool(groups), verbatim=[self.promise], totals=found.totals)

    def blocks(self, hidden: Hidden) -> Iterator[Block]:
        """Yield each promised figure as it was certified, what backs it, and the other gaps."""
        estimate = Field(
            f"Estimate ({level(self.credibility)} interval)", ESTIMATE, units.of_figure
        )
        yield hidden.figures(self._promised(estimate), [*ESTIMATE, "bound", "probability"])
        if self.bracket is not None:
            yield hidden.figures(_ends_of(self.bracket), [*self.bracket])
        yield " ".join(dict.fromkeys(map(_meaning, self.promises)))
        backing = _BACKING[self.basis].format(alpha=level(1 - self.credibility))
        yield f"{backing} {_WITHIN_STRATA}" if self.strata else backing
        others = self.gaps.drop([each.name for each in self.promises])
        table = Table("Gaps between groups that are not promised", others, [CRITERION, estimate])
        yield hidden.figures(table, ESTIMATE)
        yield " ".join(f"{_asks(name)}." for name in dict.fromkeys(map(figure_of, others.index)))

    def _promised(self, estimate: Field) -> Table:
        frame = self.gaps.loc[[each.name for each in self.promises]]
        sides = {each.name: words(each.side) for each in self.promises}

        def bound(row: Mapping[str, Any]) -> Unit:
            unit = units.of_figure(row)
            return unit._replace(write=lambda at: f"{sides[row['criterion']]} {unit.write(at)}")

        def kept(probability: float) -> str:
            is_floor = self.basis in _TESTED or probability > _SUREST
            return ("at least " if is_floor else "") + share(min(probability, _SUREST))

        fields = [
            Field("Promised", "criterion", units.NAME),
            estimate,
            Field("Certified", "bound", bound),
            Field("Probability that it is kept", "probability", Unit("probability", kept)),
        ]
        return Table("What is promised, as certified", frame, fields)

    def _in_short(self, hidden: Hidden) -> Facts:
        cost = "nothing, since the best rule keeps the promise as it stands"
        if self.constrained:
            lost = self.utility_given_up
            price = f"{lost:.4g} a person" if lost > 0 else "none that these cases show"
            cost = f"{price}, since the utility is {self.unconstrained_utility:.4g} with no promise"
        constant = f"{self.constant_utility:.4g} for the best single action"
        facts = [
            ("Backed by", _IN_SHORT[self.basis]),
            ("Utility", f"{self.utility:.4g} a person, against {constant}"),
            ("Cost", cost),
        ]
        if self.utility_range:
            facts.insert(2, ("Range of the utility", self.utility_between()))
        if self.bracket is not None and not hidden.gaps:
            facts.insert(1, ("Ends of the bracket", _in_words(self.bracket)))
        if self.effects:
            by_chance = self.effects.by_chance
            facts.append(("Decided by chance", share(by_chance) if by_chance else "nobody"))
        basis = "that the belief is right" if self.basis == "belief" else "a random sample"
        facts.append(("Assumes", f"{basis}, true outcomes, no drift, and a single fit"))
        notes = [("Note", note) for note in self.notes if note not in self.promise]
        return Facts([*facts, *notes])

    def _data(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        del values["rests_on"]  # They are the findings' own assumptions.
        values["classes"] = [*map(vars, self.classes)]
        if self.effects:
            by_group = self.effects.by_group.reset_index().to_dict("list")
            figures = ("by_chance", "largest_inversion", "passed_over", "overall", "bad_outcomes")
            values["effects"] = {name: getattr(self.effects, name) for name in figures}
            values["effects"]["by_group"] = by_group
        return values

    def _names(self) -> Mapping[Scope, list[Label]]:
        return distinct_names({own.scope: own.groups for own in self.classes})

    def _group_sizes(self) -> Mapping[Label, float]:
        return dict(zip(self.groups, self.group_sizes, strict=False))

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps.copy()


def meaning_of_selected(actions: Iterable[Label]) -> str:
    """Say which decisions a ratio or a budget counts."""
    return f"To be selected is to get the decision {' or '.join(map(repr, actions))}."


def _ends_of(bracket: pd.DataFrame) -> Table:
    fields = [
        Field("Promised", "criterion", units.NAME),
        Field("Weighted by the proxy", "weighted", units.of_figure),
        Field("Regressed on the proxy", "regressed", units.of_figure),
    ]
    return Table("The ends of the bracket, neither of which is the true figure", bracket, fields)


def _in_words(bracket: pd.DataFrame) -> str:
    said = []
    for name, ends in bracket.iterrows():
        weighted, regressed = map(units.of_figure({"criterion": name}).write, ends)
        said.append(f"{words(name)} {weighted} weighted by the proxy, {regressed} regressed on it")
    return "; ".join(said)


def _meaning(promise: Promise) -> str:
    if isinstance(promise, Share):
        return f"The budget is that {promise.claim('')}."
    has_reference = promise.scope.reference is not None
    if promise.figure_name == Ratio().name:
        other = "reference" if has_reference else "highest"
        return (
            f"The impact ratio is the lowest group's rate of selection over the {other} group's, "
            f"and is to be at least {promise.stated:g}."
        )
    other = "the reference group's" if has_reference else "another's"
    within = f"with no group's rate under {promise.stated:g} of {other}"
    if isinstance(promise, Gap):
        within = f"to within {100 * promise.at_most:g} percentage points"
        within += f" of {other}" if has_reference else ""
    return f"{_asks(promise.criterion)}, {within}."


def _asks(criterion: str) -> str:
    return f"{title(criterion)} asks that {CRITERIA[criterion].meaning}"
