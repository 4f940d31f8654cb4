"""The promise that comes with a certified rule."""

from dataclasses import dataclass, fields, replace

import pandas as pd

from subjfair.base.checks import check_choice, check_numbers, check_share, listing
from subjfair.base.display import Result
from subjfair.base.storage import Document
from subjfair.base.types import Label
from subjfair.base.wording import counted, level
from subjfair.promises.criteria import CERTIFIABLE
from subjfair.promises.rates import FEW_EVENTS

BASES = {
    "cross-fitting": "The cases are a random sample of the people to be decided on, not balanced "
    "or resampled. Each case or cluster is another person, and any weight counts real people.",
    "belief": "The belief is right: the promise is only as good as its model and its prior.",
}
_ALWAYS_ASSUMED = (
    "Outcomes are recorded rightly, and not only for people whom an earlier rule approved.",
    "The population does not drift, or change in answer to the rule.",
    "Decisions are drawn with the rule's probabilities, not rounded to the likeliest action.",
    "The rule was fitted once: no feature, setting or seed was chosen on the same cases.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Result):
    """P(gap ≤ tolerance) ≥ credibility, for the gap in the population, and what that cost.

    Attributes
    ----------
    criterion, tolerance, credibility
        The promise.
    gaps : DataFrame
        The posterior of each criterion's gap, promised or not: its ``mean``, its equal-tailed
        interval from ``lower`` to ``upper``, the one-sided ``bound`` at the same credibility, and
        the ``probability`` that it is within the tolerance.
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
    groups, pooled, left_out : tuple
        The groups compared, those that count as one, and those to whom nothing is promised.
    basis : {"cross-fitting", "belief"}
        Whether held-out cases back the promise, or only the belief.
    caveats : tuple of str
        What is known to put this promise in doubt. `promise` ends with them.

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

    @property
    def bound(self) -> float:
        """The value that the promised gap stays under, with the stated credibility."""
        return float(self.gaps.loc[self.criterion, "bound"])

    @property
    def probability(self) -> float:
        """The posterior probability that the promised gap is within the tolerance."""
        return float(self.gaps.loc[self.criterion, "probability"])

    @property
    def utility_given_up(self) -> float:
        """How much less the rule earns for each person than the unconstrained one."""
        return self.unconstrained_utility - self.utility

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What must be true for the promise to hold."""
        return (BASES[self.basis], *_ALWAYS_ASSUMED)

    @property
    def promise(self) -> str:
        """The promise in words, with any groups that were pooled or left out, and its caveats."""
        parts = [
            f"With {level(self.credibility)} credibility, the {self._name} gap between "
            f"{listing(self.groups, most=12)} is at most {self.tolerance:g} in the population.",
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
        outcome = "" if self.limiting_outcome is None else f" of outcome {self.limiting_outcome!r}"
        fitted = self.limiting_cases or self.basis == "cross-fitting"
        cases = f", with {counted(self.limiting_cases)}{outcome}" if fitted else ""
        return (
            f"Only a nearly constant rule can be certified to keep the {self._name} gap within "
            f"{self.tolerance:g}. The limiting group is {self.limiting_group!r}{cases}. Gather "
            "more cases, loosen the tolerance, or pool or leave out the smallest groups."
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
        parts = [self.promise, cost, self.why_constant(), "It assumes:", *self.assumptions]
        return " ".join(part for part in parts if part)

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps.copy()

    def to_document(self) -> Document:
        """Return the certificate as plain values, for saving."""
        document = {field.name: getattr(self, field.name) for field in fields(self)}
        return document | {"gaps": self.gaps.to_dict("index")}

    @classmethod
    def from_document(cls, document: Document) -> "Certificate":
        """Rebuild a saved certificate."""
        document = {"caveats": (), **document}
        saved = {field.name: document[field.name] for field in fields(cls)}
        gaps = pd.DataFrame.from_dict(saved["gaps"], "index").rename_axis("criterion")
        check_choice("criterion", saved["criterion"], CERTIFIABLE)
        check_choice("basis", saved["basis"], BASES)
        check_numbers("gaps", gaps.loc[saved["criterion"], ["bound", "probability"]])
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
        }
        return cls(**saved)

    def from_first_release(self, n_actions: int) -> "Certificate":
        """Return what a certificate of version 0.1.0 promised, which had one action at a time."""
        narrower = "It holds for each action by itself, and small differences in many can add up."
        return self if n_actions <= FEW_EVENTS else replace(self, caveats=(narrower,))

    @property
    def _name(self) -> str:
        return self.criterion.replace("_", "-")
