"""What an audit of scores found, in words and in tables of text."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from subjfair.auditing.numeric.findings import number, ranged, spelled
from subjfair.auditing.rankings.quality import ScoreBins
from subjfair.auditing.rankings.verdicts import CutoffJudge
from subjfair.base.types import Label
from subjfair.base.wording import TextTable, count, interval, level, share, some
from subjfair.promises.promise import Parity, Ratio


def verdict_words(promise: Parity) -> dict[str, str]:
    """Say what each verdict means for a promise. A ratio is below its limit, not over it."""
    limit = f"{promise.stated:g}"
    if isinstance(promise, Ratio):
        return {"exceeds": f"below {limit}", "within": f"at least {limit}"}
    return {"exceeds": f"over {limit}", "within": f"within {limit}"}


def on_cutoffs(promises: Sequence[Parity], gaps: pd.DataFrame) -> Iterator[str]:
    """Say of each promise whether some cut-off breaks it, or all keep it."""
    for promise in promises:
        said = verdict_words(promise)
        yield {
            "exceeds": f"The {promise.spelled} is {said['exceeds']} at some cut-offs.",
            "within": f"The {promise.spelled} is {said['within']} at every cut-off.",
            "undecided": f"It is undecided whether the {promise.spelled} is {said['within']} at "
            "every cut-off.",
        }[gaps.loc[promise.name, "verdict"]]


def on_diagonal(bins: ScoreBins, groups: list[Label], credibility: float) -> list[str]:
    """Say for which of the first `groups` probabilities are off by more than chance."""
    if bins.expected is None:
        return ["The scores are not probabilities, so calibration is only compared between groups."]
    risk = (1 - credibility) / (2 * len(bins.hits) * len(groups))
    least, most = bins.figure(bins.expected).limits(risk)
    missed = ((least > 0) | (most < 0))[:, : len(groups)]
    off = [groups[at] for at in np.flatnonzero(missed.any(axis=0))]
    found = f"They miss the outcome rate in some bin for {some(off)}." if off else ""
    return [
        "The scores lie from 0 to 1, and were read as probabilities.",
        found or "No bin misses its outcome rate by more than chance explains.",
    ]


def with_limits(table: pd.DataFrame, judge: CutoffJudge) -> pd.DataFrame:
    """Word the verdicts of a table whose index starts with the criterion."""
    said = {promise.name: verdict_words(promise) for promise in judge.promises}
    pairs = zip(table.index.get_level_values("criterion"), table["verdict"], strict=True)
    return table.assign(verdict=[said.get(name, {}).get(v, v) for name, v in pairs])


def runs_table(cutoffs: pd.DataFrame, judge: CutoffJudge) -> TextTable:
    """Return the stretches of listed cut-offs that share a verdict."""
    rows = []
    listed = with_limits(cutoffs, judge).reset_index().itertuples()
    for (name, verdict), run in groupby(listed, lambda row: (row.criterion, row.verdict)):
        stretch = [*run]
        ends = [stretch[0], stretch[-1]][: len(stretch)]
        scores = " to ".join(judge.spelled(end.cutoff) for end in ends)
        shares = " to ".join(share(end.share) for end in ends)
        rows.append([spelled(name, opening=True), scores, shares, verdict])
    header = ["Criterion", "Cut-offs", "Selected", "Verdict"]
    return TextTable("The listed cut-offs, whose verdicts hold all at once", header, rows)


def asked_table(asked: pd.DataFrame, judge: CutoffJudge, title: str) -> TextTable:
    """Return the figures at some cut-offs."""
    rows = [
        [spelled(name, opening=True), judge.spelled(cutoff), share(part), ranged(*figures), verdict]
        for (name, cutoff), part, *figures, verdict in with_limits(asked, judge).itertuples()
    ]
    return TextTable(
        title, ["Criterion", "Cut-off", "Selected", "Observed (band)", "Verdict"], rows
    )


def calibration_table(calibration: pd.DataFrame, credibility: float) -> TextTable:
    """Return each group's bins that hold cases."""
    rows = [
        [str(group), str(at), count(row["n"]), number(row["score"]), interval(row)]
        for (group, at), row in calibration[calibration["n"] > 0].iterrows()
    ]
    header = ["Group", "Bin", "Cases", "Mean score", f"Positive ({level(credibility)} interval)"]
    return TextTable("Calibration: the share with the positive outcome, by score", header, rows)
