"""Value labels that only describe the ends of a scale, as "1 poor" and "10 excellent" do."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import pandas as pd

_USUAL_SCALES = {(low, high) for low in (0, 1) for high in (5, 7, 10, 100)}
_NO_ANSWER = re.compile(
    r"refus|(?:n.?t|not) know|unknown|missing|not (?:asked|ascertained|stated)|no (?:answer|resp)"
    r"|(?:not |in)applicable|\b(?:dk|na|n/a|iap|niu)\b",
    re.IGNORECASE,
)


def without_scale_ends(labels: Mapping[Any, str], values: pd.Series) -> Mapping[Any, str]:
    """Drop the labels of a scale's two ends and its middle, so that it is read as numbers.

    Other labels stay, since a code such as 99 for "Refused" is no point on the scale.
    """
    if not labels:
        return labels
    bare = [value for value in values.dropna().unique().tolist() if value not in labels]
    if not bare or not all(isinstance(value, Real) for value in bare):
        return labels
    answers = [
        code
        for code, label in labels.items()
        if isinstance(code, int | float) and not _NO_ANSWER.search(label)
    ]
    low = max((code for code in answers if code < min(bare)), default=None)
    high = min((code for code in answers if code > max(bare)), default=None)
    if low is None or high is None or high - low < 3:
        return labels
    middle = (low + high) / 2
    on_scale = [code for code in answers if low <= code <= high]
    # More labels than that make it a list of categories, of which some lack a name.
    if len(on_scale) > 3 or any(abs(code - middle) > 0.5 for code in {*on_scale} - {low, high}):
        return labels
    reached = min(bare) - low <= 1 and high - max(bare) <= 1
    if not (reached or (low, high) in _USUAL_SCALES):
        return labels
    return {code: label for code, label in labels.items() if code not in on_scale}
