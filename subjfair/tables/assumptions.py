"""What a result takes for granted, and the one place that withholds what the rows refute.

Code that looks for a sign in the rows returns `refuted(...)`, and does nothing else about it. An
audit then passes each verdict through `Assumptions.withhold`, and whatever issues a certificate
calls `Assumptions.require`.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from subjfair.base.checks import check_choice
from subjfair.base.errors import Argument, InputError, spell

# Topics say which figures rest on an assumption. The name of a promise is a topic too.
OUTCOMES = "outcomes"  # figures that need people's outcomes
BASE_RATES = "base rates"  # figures that change if one outcome is sampled more often than another

Status = Literal["stated", "refuted", "overruled", "allowed for"]


class Meaning(NamedTuple):
    """What a code stands for."""

    statement: str
    can_overrule: bool = True  # Whether a sign against it can be innocent.
    withholds_exceeds: bool = True  # Whether it can make a gap appear, as well as hide one.


CODES = {
    # The rows
    "independent_rows": Meaning("each row, or each cluster, is a different person"),
    "cluster_sizes_seen": Meaning(
        "no cluster is far larger than those seen", withholds_exceeds=False
    ),
    "natural_base_rates": Meaning("no outcome was oversampled"),
    "survey_weights": Meaning("each row is one sampled person, who stands for their weight"),
    # The decisions and outcomes
    "refused_included": Meaning("the rows include those who were refused"),
    "outcomes_observed": Meaning("every outcome was observed, and none filled in"),
    "withdrawals_at_random": Meaning("those who left before a stage were not refused unrecorded"),
    "outcomes_missing_at_random": Meaning("missing outcomes are like the known ones", False),
    "scores_foretell": Meaning("the score predicts the missing outcomes as it does the known"),
    "scores_oriented": Meaning("the selected scores and the positive outcome are those meant"),
    "selection_favourable": Meaning("the decision that counts as selected is the good one", False),
    "tails_seen": Meaning("the rows show how far the amounts spread", withholds_exceeds=False),
    # The groups and strata
    "proxy_calibrated": Meaning("the probabilities of groups are calibrated", False),
    "proxy_bracket": Meaning(
        "the truth lies between weighting by the probabilities of groups and regressing on them"
    ),
    "groups_alike": Meaning("each small group fares like those that share its traits"),
    "left_out_alike": Meaning("the small groups need not be compared", withholds_exceeds=False),
    "groups_missing_at_random": Meaning("people of unknown group are like those of known group"),
    "strata_missing_at_random": Meaning("people of unknown stratum are like the others"),
    "strata_overlap": Meaning(
        "people with no peers in their stratum need not be compared", withholds_exceeds=False
    ),
    "strata_agree": Meaning("the average gap stands for each stratum's", withholds_exceeds=False),
    "controls_fair": Meaning(
        "the controls are fair grounds for a difference", withholds_exceeds=False
    ),
    "controls_overlap": Meaning(
        "people with nobody like them in the other group need not be compared",
        withholds_exceeds=False,
    ),
    "controls_agree": Meaning(
        "the average gap stands for that at every value of the controls", withholds_exceeds=False
    ),
    "new_labels": Meaning("a batch's new labels are not earlier ones renamed"),
    # The model
    "unseen_rows": Meaning("the model was neither trained nor chosen on these rows"),
    "features_known_in_advance": Meaning("every feature is known before the decision"),
    "chains_converged": Meaning("the draws are from the model's posterior", False),
}


@dataclass(frozen=True)
class Assumption:
    """One thing that a result takes for granted, and what the rows show about it.

    Attributes
    ----------
    code : str
        Its name, as ``assume=`` takes it.
    status : {"stated", "refuted", "overruled", "allowed for"}
        "stated" if nothing speaks against it, and "refuted" if a sign does, so that verdicts are
        withheld. "overruled" if ``assume=`` named it, and "allowed for" if it is false and the
        bounds were widened to hold without it.
    sign, remedy : str
        What the rows show, and what to do about that.
    topics : tuple of str
        The criteria, or kinds of criteria, that rest on it. If empty, all of them do.
    """

    code: str
    status: Status = "stated"
    sign: str = ""
    remedy: str = ""
    topics: tuple[str, ...] = ()

    @property
    def statement(self) -> str:
        """What is assumed."""
        return CODES[self.code].statement

    def describe(self) -> str:
        """Say what the rows show, and what became of that."""
        if self.status == "overruled":
            return f"{self.sign} It is assumed, as asked, that {self.statement}.".lstrip()
        sentences = [self.sign, self.remedy]
        if self.status == "refuted" and CODES[self.code].can_overrule:
            option = Argument("assume", f"{{}}=[{self.code!r}]", f"{{}} {self.code}")
            sentences.append(spell(f"If you know that {self.statement}, give ", option, "."))
        return " ".join(filter(None, sentences))


def refuted(
    code: str, sign: str, *remedy: str | Argument, topics: Iterable[str] = ()
) -> Assumption:
    """Return an assumption against which the rows show a `sign`."""
    return Assumption(code, "refuted", sign, spell(*remedy), tuple(topics))


def allowed_for(code: str, sign: str, *remedy: str | Argument) -> Assumption:
    """Return an assumption that is false, and that the bounds no longer need."""
    return Assumption(code, "allowed for", sign, spell(*remedy))


@dataclass(frozen=True)
class Assumptions:
    """All that a result assumes. Print it, or iterate over it for each `Assumption`."""

    each: tuple[Assumption, ...] = ()

    @classmethod
    def given(cls, assume: Any = None) -> "Assumptions":
        """Start from a user's ``assume=``: one code, or several."""
        if assume is None:
            return cls()
        codes = assume if isinstance(assume, list | tuple | set) else [assume]
        choices = [code for code, meaning in CODES.items() if meaning.can_overrule]
        checked = {check_choice("assume", code, choices) for code in codes}
        return cls(tuple(Assumption(code, "overruled") for code in sorted(checked)))

    def __str__(self) -> str:
        lines = []
        for each in self:
            line = f"{each.code} ({each.status}): {each.statement}. {each.describe()}"
            lines.append(line.rstrip())
        return "\n".join(lines)

    def __iter__(self) -> Iterator[Assumption]:
        return iter(self.each)

    @property
    def refuted(self) -> tuple[str, ...]:
        """The codes of those that the rows refute."""
        return self._codes("refuted")

    @property
    def overruled(self) -> tuple[str, ...]:
        """The codes that ``assume=`` named."""
        return self._codes("overruled")

    @property
    def caveats(self) -> tuple[str, ...]:
        """A description of each that is more than stated."""
        described = (each.describe() for each in self if each.status != "stated")
        return tuple(dict.fromkeys(described))

    def plus(self, found: Iterable[Assumption]) -> "Assumptions":
        """Return these and some more. A sign that the user overruled is kept as that."""
        kept = list(self.each)
        for new in found:
            if new.status == "refuted" and new.code in self.overruled:
                new = replace(new, status="overruled")
            if new in kept or (new.status == "stated" and new.code in _codes_of(kept)):
                continue
            bare = Assumption(new.code), Assumption(new.code, new.status)
            kept = [*(old for old in kept if old not in bare), new]
        return Assumptions(tuple(kept))

    def against(self, topics: Collection[str]) -> list[Assumption]:
        """Return the refuted assumptions on which a figure with these topics rests."""
        return [
            each
            for each in self
            if each.status == "refuted" and (not each.topics or set(each.topics) & set(topics))
        ]

    def withhold(self, verdict: str, topics: Collection[str]) -> str:
        """Return a verdict, or "undecided" if it rests on an assumption that is refuted."""
        against = self.against(topics)
        if verdict == "exceeds":
            against = [each for each in against if CODES[each.code].withholds_exceeds]
        return "undecided" if against else verdict

    def require(self, topics: Collection[str] = ()) -> None:
        """Refuse to go on if a figure with these topics rests on an assumption that is refuted."""
        for each in self.against(topics):
            raise InputError(each.describe(), code=each.code)

    def _codes(self, status: Status) -> tuple[str, ...]:
        return _codes_of(each for each in self if each.status == status)


def _codes_of(assumptions: Iterable[Assumption]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.code for each in assumptions))
