"""Signs that what is known of incomplete rows is not the random few that it is taken for."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from subjfair.auditing.groups.layers import ScoreBands
from subjfair.auditing.groups.tally import Tally
from subjfair.base.errors import Argument
from subjfair.base.types import FloatArray
from subjfair.tables.checks import Advice

_BY_CHANCE = 0.001
_BANDS = 10
_ASSUME_LESS: Advice = (
    "Assume less, with ",
    Argument("missing_outcomes", "{}='unknown'", "{} unknown"),
    ".",
)


def find_contradictions(tally: Tally, at_random: bool) -> Iterator[tuple[str, Advice]]:
    """Yield a caveat and advice for each assumption that the rows refute."""
    if not (tally.proxy or at_random):
        return
    table = tally.as_given / tally.design_effect.max()
    if tally.proxy:
        known, unknown = table[:, :, :-1].sum(axis=2), table[:, :, -1]
        for what, cells in (
            ("probabilities", lambda t: t.sum(1)),
            ("outcomes", lambda t: t[:, :-1].sum(2)),
        ):
            if _uneven(cells(known), cells(unknown)):
                yield (
                    f"The rows whose group is known differ from the others in their {what}, so "
                    "they are not a random few.",
                    ("If people chose whether to say, give the probabilities alone.",),
                )
        grouped = table[:, :, :-1].sum(axis=3)
        if at_random and _uneven(grouped[:, :-1].sum(axis=1), grouped[:, -1]):
            yield "Outcomes are missing more often in some groups, so not at random.", _ASSUME_LESS
    elif at_random and isinstance(tally.layers, ScoreBands):
        tenths = np.eye(_BANDS)[np.arange(len(tally.layers)) * _BANDS // len(tally.layers)]
        if _uneven(table[:, :-1].sum(axis=1) @ tenths, table[:, -1] @ tenths):
            yield (
                "Whether an outcome is missing depends on the score, so not on chance.",
                _ASSUME_LESS,
            )


def _uneven(known: FloatArray, unknown: FloatArray) -> bool:
    """Say whether the share that is known varies along the last axis, by Pearson's χ²."""
    cases = known + unknown
    share = known.sum(axis=-1, keepdims=True) / cases.sum(axis=-1, keepdims=True).clip(1e-300)
    full = cases * share * (1 - share) >= 5
    spread = (known - cases * share)[full] ** 2 / (cases * share * (1 - share))[full]
    return bool(full.any() and chdtrc(full.sum(), spread.sum()) < _BY_CHANCE)
