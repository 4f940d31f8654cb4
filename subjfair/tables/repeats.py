"""People who have several rows that nobody declared, and the clusters that allow for them.

One rule serves every kind of table. A long one is first searched in samples that keep a person's
rows together, and is read whole only if one of those shows something.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.errors import Argument
from subjfair.base.types import IntArray
from subjfair.base.wording import share
from subjfair.tables.assumptions import BASE_RATES, Assumption, allowed_for, refuted
from subjfair.tables.copies import FEWEST_PEOPLE, find_copies
from subjfair.tables.following import followed_samples
from subjfair.tables.hashing import column_hashes, differ_in_first_columns
from subjfair.tables.identifiers import (
    Identifier,
    find_identifier,
    is_named_as_id,
    is_time,
    labels_of,
    may_number_rows,
    n_values,
    numbers_in,
)
from subjfair.tables.sources import FIRST_ROWS, Source
from subjfair.tables.spelling import fold

# What R, readr and pandas call a column of row numbers. It sets copies apart, and means nothing.
ROW_NUMBERS = {"rownames", "row.names", "row_names", "rowname", "...1", "unnamed: 0"}
_NEGLIGIBLE = 1.1  # a design effect, at which a 5% error rate is under 6%
_OVERSAMPLED = 1.3  # times as many copies of one outcome's people as of another's
_PLAINLY = 4  # standard errors
_FEWEST_OTHERS = 50  # rows outside the commonest group, to show that a column keeps to its groups
_SAY_WHOSE = "Say whose row each one is with ", Argument("clusters"), "."


class Labelled(NamedTuple):
    """Each row's group and outcome, with −1 where that is not known."""

    group: IntArray | None
    outcome: IntArray | None


class Repeats(NamedTuple):
    """Each row's cluster, and what the rows showed. With no signs, the copies are negligible."""

    clusters: IntArray
    signs: tuple[Assumption, ...]
    columns: tuple[Any, ...] | None = None  # that show all this, id first, if a few do


class RepeatSearch(NamedTuple):
    """What a table's columns are to the call that reads it."""

    arguments: Collection[Any]  # the columns that are groups, outcomes, decisions or scores
    features: Collection[Any]  # and those that are a model's features
    scores: Collection[Any]  # and the arguments that may be scores or amounts
    ignored: Collection[Any]
    labels: Callable[[pd.DataFrame], Labelled]

    def in_table(self, table: pd.DataFrame) -> Repeats | None:
        """Find a column that identifies people, or else exact copies."""
        labelled = self.labels(table)
        others = self._others(table)
        identifier = self._identifier(table, labelled.group)
        if identifier and is_named_as_id(identifier.name):
            return self.identified(self._with_blanks_copies(identifier, table), table)
        # A panel's rows may be copies in all but their dates.
        timeless = _timeless(table, others)
        copies = self._copies(table, timeless, labelled)
        is_panel = copies is not None and self._varying(table, copies) is not None
        if copies is None and timeless != others:
            copies = self._copies(table, others, labelled)
        # A varied column of copied rows looks like an id too, and then adds nothing.
        if identifier and (
            copies is None or _NEGLIGIBLE * identifier.clusters.max() < copies.max()
        ):
            return self.identified(identifier, table)
        if copies is None:
            return None
        if _are_negligible(copies, labelled):
            return Repeats(copies, ())
        extra = share(1 - (copies.max() + 1) / len(copies))
        sign = f"{extra} of the rows are exact copies{' but for their dates' * is_panel}"
        found = _one_draw(f"{sign}, so each set of them")
        oversampled = () if is_panel else _oversampling(copies, labelled)
        return Repeats(copies, (found, *oversampled))

    def identified(self, identifier: Identifier, table: pd.DataFrame) -> Repeats:
        """Take a column's values as the clusters."""
        name, clusters, _ = identifier
        labelled = self.labels(table)
        found = _one_draw(f"Column {str(name)!r} seems to identify people, so each of its values")
        signs = found, *_unidentified(identifier, labelled.group)
        varying = self._varying(table, clusters)
        if varying is None:  # They are copies, and not a record of months or of loans.
            return Repeats(clusters, (*signs, *_oversampling(clusters, labelled)))
        return Repeats(clusters, signs, (name, varying) if is_named_as_id(name) else None)

    def in_samples(self, source: Source, n_rows: int, may_be_stacked: bool) -> Repeats | None:
        """Return what the first sample that shows repeats does, if any."""
        spread = cache(lambda: source.spread(n_rows // FIRST_ROWS))
        for sample in filter(len, self._samples(source, n_rows, may_be_stacked)):
            if (found := self.in_table(sample)) and found.signs:
                return found
            if len(sample) < n_rows and (found := self._beside_other_groups(sample, spread)):
                return found
        return None

    def _samples(self, source: Source, n_rows: int, may_be_stacked: bool) -> Iterator[pd.DataFrame]:
        first = source.first_rows()
        yield first
        if len(first) < n_rows:
            unread = self._unread(first)
            first = first[[*(_timeless(first, unread) or unread), *self.arguments]]
            yield from followed_samples(source, first, n_rows, may_be_stacked)

    def _beside_other_groups(
        self, sample: pd.DataFrame, spread: Callable[[], pd.DataFrame]
    ) -> Repeats | None:
        """Seek an id in a sample of one group, as a table that is sorted by group begins.

        Only other groups' rows can tell an id from a category, so those are added.
        """
        group = self.labels(sample).group
        if group is None or (only := _nearly_only(group)) is None:
            return None
        rows = pd.concat([sample, spread()])
        joint = self.labels(rows).group
        assert joint is not None
        only = joint[np.argmax(group == only)]  # The joined rows number their groups anew.
        kept = joint != only
        kept[: len(sample)] = True
        rows = rows[kept]
        # If the other groups are still too few, a column's name must do.
        is_mixed = _nearly_only(joint[kept]) is None
        identifier = self._identifier(rows, joint[kept] if is_mixed else None)
        return identifier and self.identified(identifier, rows)

    def _identifier(self, table: pd.DataFrame, group: IntArray | None) -> Identifier | None:
        unread = self._unread(table)
        candidates = [name for name in unread if name not in self.features or is_named_as_id(name)]
        return find_identifier(table[candidates], group)

    def _with_blanks_copies(self, identifier: Identifier, table: pd.DataFrame) -> Identifier:
        """Join the rows that have no id, where they are copies of each other."""
        name, clusters, is_blank = identifier
        if not is_blank.any():
            return identifier
        rows = table[is_blank].drop(columns=[name])
        copies = self._copies(rows, _timeless(rows, self._others(rows)), self.labels(rows))
        if copies is None:
            return identifier
        joined = clusters.copy()
        joined[is_blank] = -1 - copies
        return Identifier(name, pd.factorize(joined)[0], is_blank)

    def _copies(
        self, table: pd.DataFrame, others: list[Any], labelled: Labelled
    ) -> IntArray | None:
        # Labels alone make a table's cells. It takes features or a score to tell people apart.
        if not others and not any(_is_score(table[name]) for name in self.scores):
            return None
        rows = table[[*others, *self.arguments]]
        if differ_in_first_columns(rows):
            return None
        columns = column_hashes(rows)
        labels = [label for label in labelled if label is not None]
        return find_copies(columns, labels, has_features=bool(others))

    def _varying(self, table: pd.DataFrame, clusters: IntArray) -> Any:
        """Name a column in which one cluster's rows differ, if there is any."""
        first = np.unique(clusters, return_index=True)[1][clusters]
        for name in [*self._others(table), *self.arguments]:
            labels = labels_of(table[name])
            if (labels != labels[first]).any():
                return name
        return None

    def _others(self, table: pd.DataFrame) -> list[Any]:
        """List the further columns in which a row's copies would agree with it."""
        return [name for name in self._unread(table) if not _numbers_rows(name)]

    def _unread(self, table: pd.DataFrame) -> list[Any]:
        taken = {*self.arguments, *self.ignored}
        return [name for name in table if name not in taken and not is_row_number(name)]


def is_row_number(name: Any) -> bool:
    """Whether a column has no name, or one that R or pandas gives to row numbers."""
    return fold(str(name)) in {*ROW_NUMBERS, ""}


def _numbers_rows(name: Any) -> bool:
    """Whether `reset_index` or a database may have added a column after the copies were made."""
    return may_number_rows(name) or fold(str(name)) == "id"


def _nearly_only(group: IntArray) -> int | None:
    """Return the group that nearly all the rows are in, if there is one."""
    sizes = np.bincount(group + 1)
    commonest = int(sizes.argmax()) - 1
    n_others = np.count_nonzero((group != commonest) & (group >= 0))
    return commonest if n_others < _FEWEST_OTHERS else None


def _timeless(table: pd.DataFrame, names: list[Any]) -> list[Any]:
    return [name for name in names if not is_time(table[name])]


def _is_score(values: pd.Series) -> bool:
    return n_values(values) >= FEWEST_PEOPLE and numbers_in(values.iloc[:100]) is not None


def _one_draw(what: str) -> Assumption:
    return allowed_for("independent_rows", f"{what} counts as one draw.", *_SAY_WHOSE)


def _are_negligible(clusters: IntArray, labelled: Labelled) -> bool:
    """Whether copies are too few to matter, in every group and for every outcome."""
    sizes = np.bincount(clusters)[clusters]
    labels = [label for label in labelled if label is not None]
    effects = [sizes[label == value].mean() for label in labels for value in np.unique(label)]
    return bool(max(effects, default=sizes.mean()) < _NEGLIGIBLE)


def _unidentified(identifier: Identifier, group: IntArray | None) -> Iterator[Assumption]:
    """Look for so many rows with no id that it matters whether their people recur as others do."""
    name, clusters, is_blank = identifier
    sizes = np.bincount(clusters)[clusters]
    is_alone = is_blank & (sizes == 1)
    if_alike = np.where(is_alone, sizes[~is_blank].mean(), sizes)
    if group is None:
        group = np.zeros_like(clusters)
    for rows in (group == value for value in np.unique(group[is_alone])):
        # Kish's design effect is the mean size of a row's cluster.
        understated = if_alike[rows].mean() / sizes[rows].mean()
        if is_alone[rows].sum() >= FEWEST_PEOPLE and understated >= _NEGLIGIBLE:
            sign = (
                f"Column {str(name)!r} is blank in {share(is_blank.mean())} of the rows, "
                "whose people may have several rows too."
            )
            yield refuted("independent_rows", sign, *_SAY_WHOSE)
            return


def _oversampling(clusters: IntArray, labelled: Labelled) -> Iterator[Assumption]:
    """Look for one outcome, or one group, whose rows were copied more than the others'."""
    sizes = np.bincount(clusters)
    first = np.unique(clusters, return_index=True)[1]
    for kind, label, topic in (
        ("outcome", labelled.outcome, BASE_RATES),
        ("group", labelled.group, "share_selected"),
    ):
        if label is not None and _is_oversampled(sizes, label[first]):
            yield refuted(
                "natural_base_rates",
                f"One {kind}'s rows are copied far more often than another's, as oversampling "
                "does, which changes how many are selected.",
                "Give the rows as they were before.",
                topics=[topic],
            )


def _is_oversampled(sizes: IntArray, label: IntArray) -> bool:
    """Whether one label's people plainly have more copies than another's."""
    known = label >= 0
    by_label = pd.Series(sizes[known]).groupby(label[known]).agg(["mean", "var", "size"])
    by_label = by_label[by_label["size"] >= FEWEST_PEOPLE / 2].sort_values("mean")
    if len(by_label) < 2:
        return False
    ends = by_label.iloc[[0, -1]]
    least, most = ends["mean"]
    error = np.sqrt((ends["var"] / ends["size"]).sum())
    return bool(most >= _OVERSAMPLED * least and most - least > _PLAINLY * error)
