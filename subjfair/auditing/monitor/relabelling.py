"""A batch's labels, matched to those of earlier batches, and refused if they look renamed."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.contrasts import absent_among
from subjfair.base.checks import listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.evidence.signs.counts import BY_CHANCE
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Coded
from subjfair.tables.checks import check_spellings
from subjfair.tables.column import positions_in
from subjfair.tables.naming import means_unknown
from subjfair.tables.spelling import fold, match_spellings

_IN_THEIR_PLACE = 0.2  # of the cases that the absent labels would have had
_ABBREVIATION = 3  # letters, at most


def with_labels(
    role: str, known: list[Label], found: list[Label], merged: Any = None
) -> tuple[list[Label], IntArray]:
    """Add a batch's decisions or outcomes to the `known` ones, and find them there.

    `merged` is the name of several decisions that select, which is text even if they are numbers.
    """
    found = _respelled(found, known)
    new = [*dict.fromkeys(label for label in found if label not in known)]
    if known and new and len(known) + len(new) > 2:
        mixed = len({isinstance(label, str) for label in [*known, *new] if label != merged}) > 1
        if mixed or (len(known) > 1 and len(new) == len(found) > 1):
            raise InputError(
                f"This batch has the {role} {listing(new)}, and earlier ones had "
                f"{listing(known)}. Label them alike."
            )
    return [*known, *new], positions_in([*known, *new], found)


def with_groups(known: Axis, coded: Coded) -> tuple[Axis, IntArray, IntArray]:
    """Add a batch's groups. Also return where the `known` ones went, and each row's."""
    found, entries = coded
    if not len(known):
        return found, entries[:0], entries
    if len(found.columns) != len(known.columns) or (
        found.is_named and known.is_named and set(found.names) != set(known.names)
    ):
        own, new = (
            listing(axis.names) if axis.is_named else f"{len(axis.columns)} unnamed column(s)"
            for axis in (known, found)
        )
        raise InputError(f"This monitor's groups are by {own}, but this batch's are by {new}.")
    frame = known.select(pd.DataFrame(found.codes, columns=found.names)).copy()
    for name, column in zip(frame.columns, known.columns, strict=True):
        levels = _respelled([*found.columns[found.names.index(name)].levels], [*column.levels])
        frame[name] = np.array(levels, dtype=object)[frame[name]]
    groups, earlier, positions = known.learn(frame)
    if len(groups) > len(known):
        check_spellings("sensitive_features", groups)
    return groups, earlier, positions[entries]


def renaming_signs(
    role: str, draws: Mapping[Label, FloatArray], foreseen: Collection[Label] = ()
) -> Iterator[Assumption]:
    """Look for new labels in the place of earlier ones, given each label's draws in each batch.

    Labels that the monitor's settings name are `foreseen`.
    """
    before = {label: n[:-1].sum() for label, n in draws.items() if n[:-1].any()}
    now = {label: n[-1] for label, n in draws.items() if n[-1]}
    named = match_spellings([*now], [*foreseen])
    new = [label for label in now if label not in before and label not in named]
    if role == "groups":
        before = {label: n for label, n in before.items() if not means_unknown(label)}
        new = [label for label in new if not means_unknown(label)]
    absent = [label for label in before if label not in now]
    replaced = [
        old for old in before if any(_abbreviates(label, old, old in absent) for label in new)
    ]
    if new and absent and len(before) > 1:
        share = sum(before[label] for label in absent) / sum(before.values())
        size = sum(now.values())
        missed = (1 - share) ** size < BY_CHANCE
        if missed and sum(now[label] for label in new) >= _IN_THEIR_PLACE * share * size:
            replaced = absent
    if replaced:
        sign = (
            f"This batch has the new {role} {listing(new)}, which seem to be the earlier batches' "
            f"{listing(replaced)} under other names."
        )
        yield refuted("new_labels", sign, "Label them alike.")


def misspelling_signs(
    selected: list[Label], found: list[Label], earlier: list[Label], refusing: list[Label]
) -> Iterator[Assumption]:
    """Look for a selected label that a batch lacks, when it adds to the `refusing` ones.

    A label may simply not have come yet. But if it is misspelt, its people count as refused.
    """
    new = [label for label in refusing if label not in earlier]
    absent = absent_among(found, selected)
    # A single kind of refusal is expected, unless it looks like the absent label.
    is_alike = any(get_close_matches(str(label), map(str, new), cutoff=0.8) for label in absent)
    if new and absent and (len(refusing) > 1 or is_alike):
        sign = (
            f"This batch has nobody with the selected {listing(absent)}, and its new decisions "
            f"{listing(new)} would count as refusals."
        )
        yield refuted("new_labels", sign, "Spell the selected labels as the batches do.")


def _abbreviates(one: Label, other: Label, one_is_absent: bool) -> bool:
    """Whether either is the start of the other, as F is of Female."""
    short, long = sorted((fold(str(one)), fold(str(other))), key=len)
    is_start = short.isalpha() and long.startswith(short) and len(long) > _ABBREVIATION - 1
    return is_start and (one_is_absent or len(short) <= _ABBREVIATION)


def _respelled(found: list[Label], known: list[Label]) -> list[Label]:
    """Spell a batch's labels as earlier batches did, which the batch alone cannot show."""
    spellings = match_spellings([label for label in found if label not in known], known)
    spellings = {new: old for new, old in spellings.items() if old not in found}
    for new, old in spellings.items():
        warn(f"This batch's {new!r} is taken to be the earlier batches' {old!r}.")
    return [spellings.get(label, label) for label in found]
