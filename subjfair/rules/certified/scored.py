"""Rows with a score each, some of which may have no outcome yet."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.base.wording import count
from subjfair.promises.filled_in import filled_in_signs
from subjfair.promises.past_decisions import WITHOUT_OUTCOMES, one_outcome
from subjfair.rules.certified.issuing import Grounds
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.signs import (
    N_BANDS,
    balanced_outcomes,
    blank_groups,
    missing_at_one_end,
)
from subjfair.rules.certified.terms import Terms
from subjfair.tables.assumptions import Assumption, Assumptions
from subjfair.tables.axis import Axis
from subjfair.tables.rows import Rows

_KNOWN_IN_A_BAND = 25  # on average, if outcomes go missing evenly
_TOO_FEW = 0.2  # of that average
_MOST_BANDS = 10
_SMALL_PART = 0.05  # of the people, whose outcomes hardly move the utility
_AT_RANDOM = (
    "Among people of one group with similar scores, those whose outcomes are missing are like "
    "those whose outcomes are known."
)
_BELIEVED = "No outcomes were given, so the utility takes the scores at their word."
_RANKED = "No outcomes were given, so the utility only counts how high the selected people rank."


class ScoredCases(NamedTuple):
    """Arrays with an entry for each row. Higher scores are the more worth selecting."""

    score: FloatArray
    group: IntArray  # its position in the terms' grouping
    outcome: IntArray  # −1 if it is missing
    weight: FloatArray
    people: IntArray | None = None
    stakes: FloatArray | None = None
    chances: FloatArray | None = None  # [row, outcome], which stand in if no outcome is known
    shares: FloatArray | None = None  # [row, group]: P(z | x), by which a cut-off may be adjusted
    #: The rule's own `score` and `shares`, if those come from models fitted without each row.
    final_score: FloatArray | None = None
    final_shares: FloatArray | None = None
    blank: BoolArray | None = None  # whether the row's group is missing, if any is

    def simplified(self) -> "ScoredCases":
        """Forget whose the rows are, if each is a whole person."""
        alone = self.people is not None and len(np.unique(self.people)) == len(self.people)
        return self._replace(people=None) if alone and (self.weight == 1).all() else self

    def in_order(self) -> "ScoredCases":
        """Merge equal rows and sort them, so that no rule depends on how a table was laid out."""
        columns = [self.group, self.score, self.outcome, self.blank, self.people]
        codes = [np.unique(each, return_inverse=True)[1] for each in columns if each is not None]
        kinds = np.ravel_multi_index(codes, [each.max() + 1 for each in codes])
        _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
        kept: list[Any] = [None if each is None else each[first] for each in self]
        return ScoredCases(*kept)._replace(weight=np.bincount(kind, self.weight).astype(float))

    @property
    def design_effect(self) -> float:
        """How much of the weight counts as one draw from the population, by Kish's formula."""
        if self.people is None:
            return 1.0
        sizes = np.bincount(self.people, self.weight)
        return float(sizes @ sizes / sizes.sum())

    def draws(self, among: BoolArray | bool = True) -> FloatArray:
        """Return how many sampled people each row is. One person's rows `among` these add to 1."""
        weight = self.weight * among
        if self.people is None:
            return weight
        return np.asarray(weight / np.bincount(self.people, weight).clip(1e-300)[self.people])

    def weighted(self, weight: FloatArray) -> "ScoredCases":
        """Return the rows with other weights, leaving out any that has none."""
        columns: list[Any] = [*self._replace(weight=weight)]
        kept: list[Any] = [None if each is None else each[weight > 0] for each in columns]
        return ScoredCases(*kept)

    def counts(self, terms: Terms, smooth: bool = False) -> FloatArray:
        """Spread each row's weight over the outcomes, as ``counts[row, outcome]``.

        A row with no outcome takes the shares that are expected at its score in its group's band.
        A known row also carries its departure from them for the rows that it stands for, so that a
        rule's rates are unbiased whatever else its odds depend on. If `smooth`, it does not.
        """
        known, each = self.outcome >= 0, np.eye(len(terms.utility))
        if not known.any():
            return self._believed(terms) * self.weight[:, None]
        counts = each[self.outcome]
        if known.all():
            return np.asarray(counts * self.weight[:, None])
        seen, bands = self.weight * known, [rows for rows, _ in self._bands()]
        offset, stands_for = np.zeros(len(known)), np.zeros(len(known))
        expected = np.tile(seen @ counts / seen.sum(), (len(known), 1))
        draws = self.draws(known)
        for rows in bands:
            if n := seen[rows].sum():
                expected[rows] = seen[rows] @ counts[rows] / n
                offset[rows] = self.score[rows] - seen[rows] @ self.score[rows] / n
                # One fewer, since the band's own shares lie closer to its outcomes than the truth.
                people = draws[rows].sum()
                fewer = n * max(people - 1, 1) / max(people, 1)
                stands_for[rows] = known[rows] * self.weight[rows].sum() / fewer
        if self.chances is not None:  # A model's score, which is bounded, so a line may follow it.
            slope = seen * offset @ counts / (seen @ offset**2 or 1)
            expected += np.outer(offset, slope)
        counts = expected if smooth else expected + stands_for[:, None] * (counts - expected)
        return np.asarray(counts * self.weight[:, None])

    def points(self, terms: Terms, scores: FloatArray, support: BoolArray) -> Points:
        """Return the rows as points."""
        counts, rows = self.counts(terms), np.arange(len(self.score))
        table, products = np.zeros((*counts.shape, len(terms.grouping))), None
        table[rows, :, self.group] = counts
        if (self.outcome < 0).any():
            products = table[:, None] * (counts / self.weight[:, None])[..., None, None]
        stakes = None if self.stakes is None else counts * self.stakes[:, None]
        return Points(scores, table, support, self.people, stakes, products)

    def smoothed(self, points: Points, terms: Terms) -> Points:
        """Return the rows' `points` for tuning, which must not chase single outcomes."""
        if points.products is None:
            return points
        counts, table = self.counts(terms, smooth=True), np.zeros_like(points.counts)
        table[np.arange(len(counts)), :, self.group] = counts
        stakes = None if self.stakes is None else counts * self.stakes[:, None]
        return points._replace(counts=table, stakes=stakes)

    def grounds(
        self, terms: Terms, basis: str, assumptions: Assumptions, aware: bool = False, **more: Any
    ) -> Grounds:
        """Say what a promise on these rows rests on, and refuse one that they cannot support."""
        known, shape = self.outcome >= 0, (len(terms.utility), len(terms.grouping))
        kinds = np.where(known, self.outcome, 0) * shape[1] + self.group
        cases = np.bincount(
            kinds, self.weight * (known | (not terms.needs_outcomes)), np.prod(shape)
        )
        assumptions = assumptions.plus(self._signs(terms, aware))
        grounds = Grounds.of(terms, basis, cases.reshape(shape).astype(float), assumptions, **more)
        if known.all():
            return grounds
        lack, note = "No outcome is known", _RANKED if self.chances is None else _BELIEVED
        if known.any():
            lack, affected = self._too_few_known(terms)
            if not lack:
                return grounds._replace(notes=[*grounds.notes, _AT_RANDOM])
            if affected > _SMALL_PART:  # The rule would be chosen by a guess at its utility.
                raise InputError(f"{lack}. ", *WITHOUT_OUTCOMES, code="outcomes_missing_at_random")
            note = f"{lack}, though the promise needs none."
        if terms.needs_outcomes:
            ratio = Argument("promises", "sf.Ratio()", "--min-ratio 0.8")
            raise InputError(f"{lack}, so only selection rates can be promised, as by ", ratio, ".")
        return grounds._replace(notes=[*grounds.notes, note], has_outcomes=False)

    @property
    def chance(self) -> FloatArray | None:
        """Each row's probability of one outcome, if a model gave it or the score may be one."""
        if self.chances is not None:
            return self.chances[:, 0]
        score = self.score if self.score.max() > 0 else -self.score
        return score if score.min() >= 0 and score.max() <= 1 else None

    def _signs(self, terms: Terms, aware: bool) -> Iterator[Assumption]:
        known = self.outcome >= 0
        table = self._by_band(terms)
        if known.any():
            yield from self.filled_in()
        if known.any() and not known.all():
            yield Assumption("outcomes_missing_at_random")
            yield from missing_at_one_end(table)
        if known.all() and (self.weight % 1 == 0).all() and self.chance is not None:
            yield from balanced_outcomes(table, self.weight @ self.chance / self.weight.sum())
        yield from self.blank_group_signs(terms, aware)

    def blank_group_signs(
        self, terms: Terms, aware: bool, *, scored_by_group: bool = False
    ) -> list[Assumption]:
        """Look for unusual people of unknown group, if a promise to the rest depends on them."""
        # A blind rule that is fair to them too is fair to the groups that they belong to.
        if self.blank is None or not (aware or terms.grouping.hides(self.group[self.blank])):
            return []
        # A score that reads the group sets them apart whoever they are, so only outcomes can tell.
        cases = self._replace(score=1.0 * self.outcome) if scored_by_group else self
        return blank_groups(cases._by_band(terms), terms.needs_outcomes)

    def _by_band(self, terms: Terms) -> FloatArray:
        """Count sampled people in ``[band, outcome, group]``, with those who lack either last."""
        band = np.unique((self.ranks() * N_BANDS).astype(int), return_inverse=True)[1]
        n_groups = len(terms.grouping)
        group = self.group if self.blank is None else np.where(self.blank, n_groups, self.group)
        table = np.zeros((band.max() + 1, len(terms.utility) + 1, n_groups + 1))
        np.add.at(table, (band, self.outcome, group), self.draws())
        return table

    def filled_in(self) -> Iterator[Assumption]:
        """Look for a step along the score, where known outcomes seem to have been filled in."""
        known = self.outcome >= 0
        outcomes = np.unique(self.outcome[known])
        draws = self.draws(known)[known]
        # Leaving a person out lowers their own outcome's score, which parts equal people at a step.
        score = self.score if self.final_score is None else self.final_score
        binary = len(outcomes) == 2
        for outcome in outcomes[1:] if binary else outcomes:
            flag = self.outcome[known] == outcome
            for each in filled_in_signs(
                score[known], flag, draws, self.group[known], binary=binary
            ):
                # The outcomes also choose the rule, so even a promise that needs none is refused.
                yield one_outcome(each.sign) if each.status == "refuted" else each

    def _too_few_known(self, terms: Terms) -> tuple[str, float]:
        """Say where known outcomes cannot stand for missing ones, and for what share of people."""
        names = [*map(repr, terms.grouping.compared), "that is left out"]
        known = self.draws(self.outcome >= 0)
        everyone = self.draws()
        lack = ""
        affected = 0.0
        for rows, is_thin in self._bands():
            group, n, of = self.group[rows[0]], known[rows].sum(), everyone[rows].sum()
            # So few cannot show how much outcomes vary, so the rest would seem to be certain.
            alone = len(rows) == (self.group == group).sum() and group < len(names) - 1
            if is_thin or (alone and n < min(_KNOWN_IN_A_BAND, of / 2)):
                among = f"{count(n)} of {count(of)} known in the group {names[group]}"
                where = "" if alone else " at some scores"
                lack = lack or f"Too few outcomes stand for the rest: {among}{where}"
                affected += self.weight[rows].sum() / self.weight.sum()
        return lack, affected

    def ranks(self) -> FloatArray:
        """Return the share of the weight that scores below each row, with half of any tie."""
        tie = np.unique(self.score, return_inverse=True)[1]
        tied = np.bincount(tie, self.weight)
        return np.asarray(((tied.cumsum() - tied / 2) / tied.sum())[tie])

    def _believed(self, terms: Terms) -> FloatArray:
        if self.chances is not None:
            return self.chances
        # Everyone is worth selecting, and the more so the higher they rank.
        chance = (1 + self.ranks()) / 2
        better = np.eye(2)[np.argsort(np.asarray(terms.advantage))]
        return np.column_stack([1 - chance, chance]) @ better

    def _bands(self) -> Iterator[tuple[IntArray, bool]]:
        """Yield each group's rows in bands of scores, and whether too few of a band's are known."""
        everyone = self.draws()
        with_outcome = self.draws(self.outcome >= 0)
        for group in np.unique(self.group):
            rows = np.flatnonzero(self.group == group)
            tie = np.unique(self.score[rows], return_inverse=True)[1]
            weight = everyone[rows]
            known = with_outcome[rows]
            expected = np.bincount(tie, weight).cumsum() * known.sum() / weight.sum()
            step, ends = max(_KNOWN_IN_A_BAND, known.sum() / _MOST_BANDS), [0.0]
            while (at := np.searchsorted(expected, ends[-1] + step)) < len(expected):
                ends.append(expected[at])
            band = np.searchsorted(ends[1:-1], expected)[tie]  # The last takes what is left over.
            for own in (band == b for b in np.unique(band)):
                usual = min(weight[own].sum() * known.sum() / weight.sum(), _KNOWN_IN_A_BAND)
                yield rows[own], bool(known[own].sum() <= _TOO_FEW * usual)


def relative_weights(rows: Rows) -> FloatArray:
    """Return the rows' weights. Survey weights are scaled to a mean of 1, which is one person."""
    if rows.weighting != "sample_weight":
        return rows.weights
    # Rounded, so that every scale gives the very same numbers, and equal weights are no weights.
    return (rows.weights / rows.weights.mean()).astype(np.float32).astype(float)


def blank_rows(groups: Axis, members: IntArray) -> BoolArray | None:
    """Return whether each row's group is missing, or None if nobody's is."""
    blank = np.asarray(groups.missing[members])
    return blank if blank.any() else None


def split(
    weight: FloatArray,
    people: IntArray | None,
    share: float,
    rng: np.random.Generator,
    columns: Sequence[Any],
) -> FloatArray:
    """Set each person aside with a chance of `share`, and return the weight set aside in each row.

    Without `people`, a row stands for as many of them as its weight. The rows' `columns` go into
    the seed: otherwise one seed would take the same ranks from every sorted table of one length.
    """
    hashes = [crc32(np.asarray(each, "<f8").tobytes()) for each in columns]
    rng = np.random.default_rng([int(rng.integers(2**32)), *hashes])
    if people is not None:
        return np.asarray(weight * (rng.random(people.max() + 1) < share)[people])
    whole = np.floor(weight)
    fraction = (weight - whole) * (rng.random(len(weight)) < share)
    return np.asarray(rng.binomial(whole.astype(np.int64), share) + fraction)
