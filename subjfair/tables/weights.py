"""Signs that a ``sample_weight`` is not a survey weight."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from subjfair.base.errors import Argument
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.base.wording import counted
from subjfair.measures.tables import is_whole
from subjfair.tables.assumptions import BASE_RATES, Assumption, refuted
from subjfair.tables.hashing import column_hashes, row_hashes
from subjfair.tables.rows import Rows

_SMALL_TABLE = 100  # rows. So few sampled people could hardly settle anything.
_EXACTLY = 1e-6
_ROUNDING = 0.01  # how far from 1 one person's published probabilities may add up


def weight_signs(rows: Rows, labelled: list[str], group: IntArray) -> Iterator[Assumption]:
    """Look for a table of counts, probabilities of groups or class weights, given as weights.

    `labelled` names the arguments that hold labels, and `group` is each row's.
    """
    weights = rows.weights
    if is_whole(weights) and weights.max() > 1 and _is_table(rows, labelled):
        yield refuted(
            "survey_weights",
            f"The weights look like counts, yet as weights they make {counted(len(weights), 'row')}"
            " count as that few people.",
            "If a row is that many real people, give ",
            Argument("counts"),
            " in place of the weights.",
        )
    elif _are_probabilities(rows, labelled, group):
        yield refuted(
            "survey_weights",
            "The weights look like each person's probability of being in each group, and weighting "
            "by those hides gaps.",
            "Give one row for each person, with ",
            Argument("group_probabilities"),
            ".",
        )
    elif _balance_outcomes(rows, labelled, group):
        yield refuted(
            "natural_base_rates",
            "The weights make the outcomes, or the groups' shares of them, exactly equal, as class "
            "weights do. That changes how many are selected.",
            "Leave the weights out, and say what each mistake costs with a utility.",
            topics=[BASE_RATES],
        )


def _balance_outcomes(rows: Rows, labelled: list[str], group: IntArray) -> bool:
    """Whether the weights even out outcomes that the rows do not have evenly."""
    if not (named := [name for name in labelled if name in ("y", "y_true")]):
        return False

    def is_even(weights: FloatArray) -> BoolArray:
        table = pd.Series(weights).groupby([_cells(rows, named), group]).sum().unstack(fill_value=0)
        shares = (table / table.sum()).to_numpy()
        overall = table.sum(axis="columns") / weights.sum()
        return np.array([np.ptp(overall), np.ptp(shares, axis=1).max()]) < _EXACTLY

    return bool((is_even(rows.weights) & ~is_even(np.ones(len(group)))).any())


def _is_table(rows: Rows, labelled: list[str]) -> bool:
    """Whether the rows are few, or are each another combination of a few labels."""
    if len(rows.weights) < _SMALL_TABLE:
        return True
    cells = _cells(rows, [*rows.frames])
    if cells.max() + 1 < len(cells):
        return False
    # Scores or amounts set sampled people apart too, unless each value comes in several rows.
    numbers = [name for name in rows.frames if name not in labelled]
    return not numbers or bool(2 * (_cells(rows, numbers).max() + 1) <= len(cells))


def _are_probabilities(rows: Rows, labelled: list[str], group: IntArray) -> bool:
    """Whether each person seems to have a row in every group, with weights that add up to 1."""
    weights = rows.weights
    if weights.max() > 1 or not np.ptp(weights):
        return False
    others = [name for name in labelled if name not in ("z", "sensitive_features")]
    cells = _cells(rows, others) if others else np.zeros(len(weights), dtype=int)
    totals = np.bincount(cells, weights)
    people = np.bincount(cells) / (group.max() + 1)
    in_every_group = np.ptp(np.bincount(group)) == 0 and np.allclose(totals, people, rtol=_ROUNDING)
    # Rows of probability zero may have been left out, and the totals are then still whole.
    whole_totals = len(totals) > 1 and np.abs(totals - totals.round()).max() < 1e-6
    own_totals = np.bincount(cells * (group.max() + 1) + group, weights).astype(float)
    finely_given = not np.allclose(100 * weights, (100 * weights).round()) or len(totals) > 2
    return bool(in_every_group or (whole_totals and finely_given and not is_whole(own_totals)))


def _cells(rows: Rows, names: list[str]) -> IntArray:
    columns = [hashes for name in names for hashes in column_hashes(rows.frames[name])]
    return np.asarray(pd.factorize(row_hashes(columns))[0])
