"""The promise that comes with a certified rule."""

from collections.abc import Iterable
from dataclasses import MISSING, dataclass, fields, replace

import pandas as pd

from subjfair.base.checks import check_choice, check_numbers, check_share, listing
from subjfair.base.display import Result
from subjfair.base.storage import Document
from subjfair.base.types import Label
from subjfair.base.wording import counted, level
from subjfair.measures.choice import FEW_PEOPLE
from subjfair.promises.criteria import CERTIFIABLE
from subjfair.promises.promise import Gap, Promise, Share
from subjfair.promises.rates import FEW_EVENTS
from subjfair.rules.effects import Effects
from subjfair.tables.assumptions import Assumptions

_SAMPLE = (
    "The cases are a random sample of the people to be decided on, not balanced or resampled. "
    "Each case or cluster is another person, and any count is of real people."
)
BASES = {
    "theorem": _SAMPLE,
    "posterior": _SAMPLE,
    "cross-fitting": _SAMPLE,
    "belief": "The belief is right: the promise is only as good as its model and its prior.",
}
_OUTCOMES = "Outcomes are recorded rightly, and not only for people whom an earlier rule approved."
_NO_DRIFT = "The population does not drift, or change in answer to the rule."
_DRAWN = "Decisions are drawn with the rule's probabilities, not rounded to the likeliest action."
_PROVED = "Its credibility is read as confidence: how seldom a sample leads to a broken promise."
_REUSED = "The cases are enough both to choose the cut-offs and to check them, which is not proved."
_ONCE = "The rule was fitted once: no feature, setting or seed was chosen on the same cases."
_NONE_RECORDED = Assumptions()


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Result):
    """Promises about the population that hold together with a `credibility`, and their cost.

    Attributes
    ----------
    promises : tuple of Gap, Ratio or Share
        What is promised.
    credibility : float
        The probability with which all of them hold.
    criterion, tolerance
        The first promise's criterion and limit.
    gaps : DataFrame
        The posterior of each promised figure, and of the usual gaps: its ``mean``, its
        equal-tailed interval from ``lower`` to ``upper``, the one-sided ``bound`` at the same
        credibility, and the ``probability`` that it is within its limit. Under a theorem, a
        promised figure's last two are the limit and the credibility, which is what was proved.
    effects : Effects or None
        Who is selected before and after, if the rule has two actions and one of them selects.
    utility, unconstrained_utility, constant_utility : float
        The expected utility for each person of this rule, of the best rule that promises nothing,
        and of the best single action.
    constrained : bool
        False if the unconstrained rule keeps the promise as it stands.
    near_constant : bool
        Whether the rule treats nearly everyone alike.
    limiting_group, limiting_outcome, limiting_cases
        The group whose rate is least certain, the outcome that the rate is conditional on (None for
        demographic parity), and the cases behind it. More of those would help most.
    group_sizes : tuple of float
        The cases of each of the `groups`. An early release's certificate has none.
    groups, pooled, left_out : tuple
        The groups compared, those that count as one, and those to whom nothing is promised.
    basis : {"theorem", "posterior", "cross-fitting", "belief"}
        What backs the promise: a finite-sample theorem, the posterior of a cut-off's rates among
        the cases that chose it, that of a lottery's among held-out cases, or only the belief.
    randomized : bool
        Whether the rule may draw lots.
    notes : tuple of str
        Any further assumptions, with which `assumptions` ends.
    caveats : tuple of str
        The conditions of this promise, and what the rows showed. `promise` ends with them.
    rests_on : Assumptions
        Each assumption that rows can speak to, with its ``code`` and ``status``. A file lists them
        as ``"assumptions"``. Those that ``assume=`` vouched for are `overruled`.
    selected : tuple
        The actions that a ratio or a budget counts, if there are three or more to choose from.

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
    caveats: tuple[str, ...] = ()
    _promises: tuple[Promise, ...] = ()  # The first release's certificates have none.
    _probability: float | None = None
    effects: Effects | None = None
    randomized: bool = True
    notes: tuple[str, ...] = ()
    rests_on: Assumptions = _NONE_RECORDED
    selected: tuple[Label, ...] = ()
    group_sizes: tuple[float, ...] = ()

    @property
    def overruled(self) -> tuple[str, ...]:
        """The codes of the assumptions that ``assume=`` vouched for."""
        return self.rests_on.overruled

    @property
    def promises(self) -> tuple[Promise, ...]:
        """What is promised."""
        return self._promises or (Gap(self.criterion, self.tolerance),)

    @property
    def bound(self) -> float:
        """What the first promised figure credibly stays under or, like a ratio, above."""
        return float(self.gaps.loc[self.promises[0].name, "bound"])

    @property
    def probability(self) -> float:
        """The probability that all of the promises hold, or a little less."""
        own = self.gaps.loc[self.promises[0].name, "probability"]
        return float(own if self._probability is None else self._probability)

    @property
    def utility_given_up(self) -> float:
        """How much less the rule earns for each person than the unconstrained one."""
        return self.unconstrained_utility - self.utility

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What must be true for the promise to hold."""
        method = _DRAWN if self.randomized else _PROVED if self.basis == "theorem" else _REUSED
        return (BASES[self.basis], _OUTCOMES, _NO_DRIFT, method, _ONCE, *self.notes)

    @property
    def promise(self) -> str:
        """The promise in words, with any groups that were pooled or left out, and its caveats."""
        claims = ", and ".join(each.claim(listing(self.groups, most=12)) for each in self.promises)
        parts = [
            f"With {level(self.credibility)} credibility, {claims} in the population.",
            *([meaning_of_selected(self.selected)] if self.selected else []),
            *(f"{listing(members, most=50)} count as one group." for members in self.pooled),
        ]
        if self.left_out:
            parts.append(f"Nothing is promised to {listing(self.left_out, most=50)}.")
        if self.basis == "belief":
            parts.append("That holds only if the belief's model is right: no cases checked it.")
        return " ".join([*parts, *self.caveats])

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
        kept, limit = "these promises" if self.promises[1:] else "this promise", "limit"
        if self.promises == (Gap(self.criterion, self.tolerance),):
            kept = f"the {self.criterion.replace('_', '-')} gap within {self.tolerance:g}"
            limit = "tolerance"
        others = "" if self.randomized else " A lottery may also do better than cut-offs."
        return (
            f"Only a nearly constant rule can be certified to keep {kept}. The limiting group is "
            f"{self.limiting_group!r}{cases}. Gather more cases, loosen the {limit}, or pool or "
            f"leave out the smallest groups.{others}"
        )

    def describe(self) -> str:
        """State the promise, its cost and its assumptions."""
        cost = (
            f"The rule's utility is {self.utility:.4g} a person, against "
            f"{self.unconstrained_utility:.4g} with no promise and {self.constant_utility:.4g} "
            "for the best single action."
            if self.constrained
            else f"The best rule, of utility {self.utility:.4g} a person, keeps it at no cost."
        )
        effects = self.effects.describe() if self.effects else ""
        parts = [self.promise, cost, self.why_constant(), effects, "It assumes:", *self.assumptions]
        return " ".join(part for part in parts if part)

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps.copy()

    def to_document(self) -> Document:
        """Return the certificate as plain values, for saving."""
        names = [field.name.lstrip("_") for field in fields(self)]
        names.remove("rests_on")
        return {name: getattr(self, name) for name in names} | {
            "gaps": self.gaps.to_dict("index"),
            "promises": [promise.to_document() for promise in self.promises],
            "effects": self.effects and self.effects.to_document(),
            "assumptions": self.rests_on.to_document(),
        }

    @classmethod
    def from_document(cls, document: Document) -> "Certificate":
        """Rebuild a saved certificate."""
        saved = {}
        for field in fields(cls):  # A field with a default is one that an early release lacked.
            defaults = {} if field.default is MISSING else {field.name.lstrip("_"): field.default}
            saved[field.name] = (defaults | document)[field.name.lstrip("_")]
        gaps = pd.DataFrame.from_dict(saved["gaps"], "index").rename_axis("criterion")
        check_choice("criterion", saved["criterion"], CERTIFIABLE)
        check_choice("basis", saved["basis"], BASES)
        promises = tuple(map(Promise.from_document, saved["_promises"]))
        promised = [promise.name for promise in promises] or saved["criterion"]
        check_numbers("gaps", gaps.loc[promised, ["bound", "probability"]])
        for name in ("tolerance", "credibility"):
            check_share(name, saved[name])
        for name in ("utility", "unconstrained_utility", "constant_utility", "limiting_cases"):
            saved[name] = float(saved[name])
        saved |= {
            "gaps": gaps,
            "groups": tuple(saved["groups"]),
            "pooled": tuple(map(tuple, saved["pooled"])),
            "left_out": tuple(saved["left_out"]),
            "caveats": tuple(map(str, saved["caveats"])),
            "notes": tuple(map(str, saved["notes"])),
            "rests_on": Assumptions.from_document(document.get("assumptions", ())),
            "selected": tuple(saved["selected"]),
            "group_sizes": tuple(map(float, saved["group_sizes"])),
            "_promises": promises,
            "effects": saved["effects"] and Effects.from_document(saved["effects"]),
        }
        return cls(**saved)

    def from_first_release(self, n_actions: int) -> "Certificate":
        """Return what a certificate of version 0.1.0 promised, which had one action at a time."""
        narrower = "It holds for each action by itself, and small differences in many can add up."
        return self if n_actions <= FEW_EVENTS else replace(self, caveats=(narrower,))


def meaning_of_selected(actions: Iterable[Label]) -> str:
    """Say which decisions a ratio or a budget counts."""
    return f"To be selected is to get the decision {' or '.join(map(repr, actions))}."
