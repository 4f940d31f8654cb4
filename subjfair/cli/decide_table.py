"""The table that `subjfair decide` writes, a batch of rows at a time."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from subjfair.base.errors import InputError, SubjfairWarning, warn
from subjfair.base.types import FloatArray, Label
from subjfair.cli.decide_draws import (
    Assessed,
    drawn_as_a_whole,
    refuse_missing_ids,
    with_ids_checked,
)
from subjfair.cli.decide_input import spelt_as_fitted
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.explaining import REASONS
from subjfair.rules.kinds.learned import without_costly_reasons
from subjfair.rules.kinds.lottery import actions_at, key_of
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.table import Rule, warn_of_fallback
from subjfair.tables.files.request import TEXT
from subjfair.tables.files.values import respell
from subjfair.tables.uniforms import uniforms_of

_REASONS = (*REASONS, "cutoff_reason")


class Decisions:
    """Applies a rule to batches of cases, and counts who has got each action."""

    def __init__(
        self,
        rule: DecisionRule,
        id_column: str | None,
        seed: int | None,
        *,
        reasons: bool,
        missing: Sequence[str],
    ) -> None:
        self.counts: Counter[Label] = Counter()
        self._rule = rule if reasons else without_costly_reasons(rule)
        self._id_column = id_column
        self._seed = seed
        self._missing = missing
        self._unwanted = ["decision", "probability", *(() if reasons else _REASONS)]
        self._spellings: dict[Label, dict[Label, None]] = {
            name: {} for name, levels in rule.levels.items() if levels
        }
        self._explains = _ranks_for_a_known_decision(rule)
        if seed is not None and not rule.lottery_key:
            warn("This rule draws no lots, so --seed changes nothing.")

    def of(self, cases: Iterator[pd.DataFrame], folder: Path) -> Iterator[pd.DataFrame]:
        """Yield each row's id, decision and probabilities, and whatever explains them.

        Some refusals come only after the last batch. Temporary files go in the `folder`.
        """
        batches = self._assessed(cases)
        if self._rule.lottery_key and self._id_column:
            batches = with_ids_checked(batches, self._id_column, folder)
        elif self._rule.lottery_key:
            batches = drawn_as_a_whole(batches, self._rule, self._seed or 0, folder)
        for ids, probabilities, explained, uniforms in batches:
            # Every batch's decisions then have one type, even if the actions mix numbers and text.
            actions = pd.CategoricalDtype(probabilities.columns)
            decisions = actions_at(probabilities, uniforms).astype(actions)
            parts = [ids, decisions, probabilities.add_prefix("probability_"), explained]
            written = pd.concat(parts, axis="columns")
            if written.columns.has_duplicates:
                raise InputError(f"The output needs the name {ids.name!r}. Rename the id column.")
            self.counts.update(decisions.value_counts().to_dict())
            yield written

    def _assessed(self, cases: Iterator[pd.DataFrame]) -> Iterator[Assessed]:
        n_rows = 0
        n_unseen = 0
        for table in cases:
            try:
                batch = self._assess(table)
            except InputError as error:
                if n_rows == 0 and next(cases, None) is None:
                    raise
                # The message counts the rows of this batch alone.
                among = f"Among cases {n_rows + 1:,} to {n_rows + len(table):,}: "
                raise error.after(among) from None
            n_rows += len(table)
            n_unseen += np.sum(batch.explained.get("fallback", 0))
            yield batch
        for name, seen in self._spellings.items():  # only for its note
            respell(pd.Series([*seen], name=name), self._rule.levels[name] or ())
        warn_of_fallback(n_unseen, n_rows)

    def _assess(self, table: pd.DataFrame) -> Assessed:
        rule = self._rule
        numbers = table.index + 1
        # A message names a case by its index, unless that counts from 0.
        table = self._respelt(table.set_axis(numbers) if table.index[0] else table)
        if isinstance(rule, Rule) and not rule.formula and not rule.cells.is_complete:
            # One note covers the fallbacks of the whole file.
            with warnings.catch_warnings(action="ignore", category=SubjfairWarning):
                probabilities, explained = self._explained(table)
            explained.insert(0, "fallback", (rule.cells.locate(table) < 0).astype(int))
        else:
            probabilities, explained = self._explained(table)
        ids = pd.Series(numbers, table.index, name="row")
        uniforms: FloatArray = np.zeros(len(table))
        if self._id_column:
            ids = table[self._id_column].astype(TEXT)
            if rule.lottery_key:
                uniforms = uniforms_of(ids, key_of(rule, self._seed))
                refuse_missing_ids(ids, self._missing)
        return Assessed(ids, probabilities, explained, uniforms)

    def _respelt(self, table: pd.DataFrame) -> pd.DataFrame:
        """Spell labels as in fitting, and keep the other spellings for one note on the file."""
        with warnings.catch_warnings(record=True, action="always") as notes:
            respelt = spelt_as_fitted(table, self._rule.levels)
        if notes:
            for name, seen in self._spellings.items():
                seen.update(dict.fromkeys(table[name].unique()))
        return respelt

    def _explained(self, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the probabilities, and any scores, cut-offs and reasons."""
        rule = self._rule
        if not self._explains:
            return rule.probabilities(table), table[[]]
        if isinstance(rule, MixtureRule):
            probabilities, explained = rule.probabilities_explained(table)
        else:
            probabilities = rule.probabilities(table)
            explained = rule.explain(table)  # type: ignore[union-attr]
        explained = explained.drop(columns=self._unwanted, errors="ignore")
        reasons = explained.columns.intersection(_REASONS)
        return probabilities, explained.astype(dict.fromkeys(reasons, TEXT))


def _ranks_for_a_known_decision(rule: DecisionRule) -> bool:
    """Whether one score ranks people, and it is known which decision they hope for."""
    if not rule.explains:
        return False
    labels = rule.payoffs.selecting(rule.positive_outcome(), rule.settings.get("selected"))
    if labels.selected is None and len(labels.actions) == 2:
        warn("The rule was fitted with no --positive, so nothing says what counts against anyone.")
        return False
    return True
