"""People who have several rows that nobody declared, and the clusters that allow for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.errors import Argument
from subjfair.base.types import IntArray
from subjfair.base.wording import share
from subjfair.tables.assumptions import Assumption, allowed_for
from subjfair.tables.copies import column_hashes, find_copies


class Repeats(NamedTuple):
    """Each row's cluster, and what the rows showed."""

    clusters: IntArray
    signs: tuple[Assumption, ...]


def find_repeats(
    table: pd.DataFrame, used: Sequence[Any], group: IntArray, outcome: IntArray
) -> Repeats | None:
    """Find a column that identifies people, or else exact copies."""
    if not (copies := find_copies(column_hashes(table), [outcome, group])):
        return None
    extra = 1 - (copies.people.max() + 1) / len(table)
    sign = f"{share(extra)} of the rows are exact copies, so each set counts as one person."
    remedy = "Say whose row each one is with ", Argument("clusters"), "."
    return Repeats(np.asarray(copies.people), (allowed_for("independent_rows", sign, *remedy),))
