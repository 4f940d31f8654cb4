"""The result of an audit of scores."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.numeric.findings import gap_text
from subjfair.auditing.numeric.result import NumericAudit
from subjfair.auditing.rankings.findings import asked_table, runs_table, with_limits
from subjfair.auditing.rankings.signs import hardly_any_refused
from subjfair.auditing.rankings.verdicts import CutoffJudge
from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.wording import TextTable
from subjfair.measures.choice import FEW_PEOPLE


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoreAudit(NumericAudit):
    """What `audit_scores` found. A figure with no data behind it is NaN.

    Attributes
    ----------
    by_group : DataFrame
        Index (group, metric); columns n, observed, mean, lower and upper. The metrics are auc and
        base_rate, given outcomes, and the scores' quantile_10, quantile_25, median, quantile_75
        and quantile_90.
    gaps : DataFrame
        Index criterion; columns observed, lower, upper and verdict. A promise's row is about its
        worst cut-off: "within" holds at every cut-off, and "exceeds" at some. Unless promises
        were chosen, outcomes add the rows auc and calibration_by_bin.
    cutoffs : DataFrame
        Index (criterion, cutoff); columns share (of everyone, who is selected), observed, lower,
        upper and verdict. It lists every score, or every hundredth of them if they are many. A
        criterion's bounds hold at all cut-offs at once.
    calibration : DataFrame or None
        Index (group, bin); columns n, score (the mean), expected (the rate that probabilities
        claim, or else NaN), and the positive outcome's rate: observed, mean, lower and upper.
    against_reference : DataFrame or None
        Index (group, metric); columns ratio, ratio_lower, ratio_upper, difference,
        difference_lower and difference_upper. What can be negative has no ratio.
    caveats : tuple of str
        What the rows show that puts the verdicts in doubt. The headline ends with them.
    assumptions : Assumptions
        What the verdicts take for granted. Any that rests on a refuted one is undecided.
    tolerance, credibility : float
        As given.
    """

    cutoffs: pd.DataFrame
    calibration: pd.DataFrame | None
    judge: CutoffJudge
    asked: dict[str, pd.DataFrame] = field(default_factory=dict)  # of `at`, by a command

    def at(self, cutoff: Any = None, *, top: Any = None) -> pd.DataFrame:
        """Return the columns of `cutoffs` anywhere. The band holds however often you ask.

        Parameters
        ----------
        cutoff : float or list of float, optional
            Scores at or above it are selected, or at or below it with ``lower_is_better``. As
            in `audit`, one that refuses hardly anyone in these rows has no verdict.
        top : float, int or a list of them, optional
            The share of everyone to select, or as an int how many of these cases. All who tie
            with the last are selected too. The bounds also allow for not knowing which cut-off
            selects that share of the population.
        """
        if (cutoff is None) == (top is None) or not np.size(top if cutoff is None else cutoff):
            raise InputError("Give either a cutoff or a top.")
        if top is not None:
            return self.judge.top([*np.array(top, dtype=object).ravel()])
        judge = self.judge._replace(assumptions=self.assumptions.plus([hardly_any_refused()]))
        return judge.at(check_numbers("cutoff", cutoff, signed=True).ravel())

    def asking(self, cutoffs: list[float], tops: list[float]) -> "ScoreAudit":
        """Return the audit with these in its tables of text."""
        given = {"cutoff": cutoffs, "top": tops}
        asked = {kind: self.at(**{kind: each}) for kind, each in given.items() if each}
        assumptions = self.assumptions
        if cutoffs and asked["cutoff"]["share"].max() >= 1 - FEW_PEOPLE:
            assumptions = assumptions.plus([hardly_any_refused()])
        return replace(self, asked=asked, assumptions=assumptions, caveats=assumptions.caveats)

    def verdict_tables(self) -> list[TextTable]:
        """Return the gaps, the cut-offs that were asked about, and the verdicts at the rest."""
        titles = {"cutoff": "cut-offs", "top": "top shares"}
        title = "The largest gap or the lowest ratio between two groups, at any cut-off"
        return [
            gap_text(title, with_limits(self.gaps, self.judge)),
            *(
                asked_table(table, self.judge, f"At the {titles[kind]} asked about")
                for kind, table in self.asked.items()
            ),
            runs_table(self.cutoffs, self.judge),
        ]
