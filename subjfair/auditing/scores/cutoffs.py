"""An audit of scores along its cut-offs: in words, in tables and in figures."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Literal

import pandas as pd

from subjfair.auditing.contrasts import verdict_field
from subjfair.auditing.scores.verdicts import CutoffJudge
from subjfair.base.wording import share
from subjfair.presenting import charts, units
from subjfair.presenting.blocks import Field, Table
from subjfair.presenting.common import CRITERION
from subjfair.presenting.units import Unit
from subjfair.promises.promise import Parity, Ratio
from subjfair.tables.groups import Groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ASKED = {"cutoff": "cut-offs", "top": "top shares"}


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


def runs_table(cutoffs: pd.DataFrame, judge: CutoffJudge) -> Table:
    """Return the stretches of listed cut-offs that share a verdict."""
    rows = []
    listed = cutoffs.reset_index().itertuples()
    for (name, verdict), run in groupby(listed, lambda row: (row.criterion, row.verdict)):
        stretch = [*run]
        ends = [stretch[0], stretch[-1]][: len(stretch)]
        scores = " to ".join(judge.spelled(end.cutoff) for end in ends)
        shares = " to ".join(share(end.share) for end in ends)
        rows.append([name, scores, shares, verdict])
    frame = pd.DataFrame(rows, columns=["criterion", "cutoffs", "shares", "verdict"])
    fields = [
        CRITERION,
        Field("Cut-offs", "cutoffs", units.TEXT),
        Field("Selected", "shares", units.TEXT),
        verdict_field(judge.promises),
    ]
    return Table("The listed cut-offs, whose verdicts hold all at once", frame, fields)


def asked_table(asked: pd.DataFrame, judge: CutoffJudge, kind: str) -> Table:
    """Return the figures at some cut-offs or top shares."""
    fields = [
        CRITERION,
        Field("Cut-off", "cutoff", Unit("score", judge.spelled)),
        Field("Selected", "share", units.SHARE),
        Field("Observed (band)", ["observed", "lower", "upper"]),
        verdict_field(judge.promises),
    ]
    return Table(f"At the {_ASKED[kind]} asked about", asked, fields)


def band_figure(
    cutoffs: pd.DataFrame, judge: CutoffJudge, promise: Parity, ax: "Axes | None" = None
) -> "Axes":
    """Draw a promise's band across the cut-offs."""
    table = cutoffs.xs(promise.name)
    step: Literal["pre", "post"] | None = None
    if len(table) == len(judge.band.distinct):  # Nothing changes between two scores.
        step = "pre" if judge.sign > 0 else "post"
    return charts.draw_band(
        table,
        name=promise.spelled,
        limit=promise.stated,
        verdicts=verdict_words(promise),
        credibility=judge.band.credibility,
        step=step,
        ax=ax,
    )


def calibration_figure(
    calibration: pd.DataFrame, groups: Groups, judge: CutoffJudge, ax: "Axes | None" = None
) -> "Axes":
    """Draw what a score means in each compared group."""
    credibility = judge.band.credibility
    return charts.draw_calibration(
        calibration, groups.compared, sign=judge.sign, credibility=credibility, ax=ax
    )
