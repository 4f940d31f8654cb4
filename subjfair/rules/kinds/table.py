"""A decision rule: a table of action probabilities, ready to apply and to save."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError, warn
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.beliefs.regressions.regression import Regression
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.formulas import Formula, read_formula
from subjfair.rules.kinds.lottery import saved_key
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.luck import key_from
from subjfair.tables.rows import as_frame


@dataclass(frozen=True, eq=False, repr=False)
class Rule(DecisionRule):
    """A rule π(a | x). Functions such as `credible_rule` make one, and `load` opens one.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> rule = sf.bayes_rule(belief)
    >>> rule.decide(["low", "high"], ids=["A17", "B02"]).tolist()
    [0, 1]
    """

    cells: Axis
    payoffs: Utility
    policy: FloatArray  # [cell, action]
    _fallback_policy: FloatArray  # [action], for a combination of values that fitting never saw
    method: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    policy_error: FloatArray | None = None
    steps: Mapping[str, FloatArray] | None = None
    certificate: Certificate | None = None
    _key: bytes | None = None  # from its file
    #: What decides any row, if the cells are only those that a regression was fitted to.
    formula: Formula | None = None
    _table_first: bool = False  # Whether a fitted row keeps its own odds, not the formula's.

    def __post_init__(self) -> None:
        n_actions = len(self.payoffs.actions)
        shapes = {"policy": (len(self.cells), n_actions), "_fallback_policy": (n_actions,)}
        for name, shape in shapes.items():
            values = check_numbers("Probabilities", getattr(self, name))
            if values.shape != shape or np.abs(values.sum(axis=-1) - 1).max() > 1e-9:
                raise InputError(f"Probabilities must have shape {shape}, and rows that sum to 1.")
            object.__setattr__(self, name, values)
        # NumPy's scalars become Python's, which JSON can hold.
        plain = {name: np.asarray(value).tolist() for name, value in self.settings.items()}
        object.__setattr__(self, "settings", plain)

    @property
    def table(self) -> pd.DataFrame:
        """The probability of each action in each cell."""
        return self._by_cell(self.policy)

    @property
    def fallback(self) -> pd.Series:
        """The probabilities for a combination of known values that fitting never saw."""
        return pd.Series(self._fallback_policy, self._actions, name="fallback", copy=True)

    @property
    def standard_error(self) -> pd.DataFrame:
        """The Monte Carlo error of a sampling rule's `table`; zero where nothing was estimated."""
        errors = self.policy_error
        return self._by_cell(np.zeros(self.policy.shape) if errors is None else errors)

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective, utility and dependence at each step, if gradient ascent was used."""
        return None if self.steps is None else pd.DataFrame(self.steps).rename_axis("step")

    @property
    def bins(self) -> dict[Label, list[float]]:
        """The edges of each binned feature, in the form that `DirichletNetwork.fit` takes."""
        return {c.name: list(c.edges) for c in self.cells.columns if c.edges is not None}

    def _document(self) -> tuple[str, Document]:
        return "subjfair.rule", {
            "method": self.method,
            "cells": self.cells.to_document(),
            "probabilities": self.policy.tolist(),
            "fallback": self._fallback_policy.tolist(),
            "standard_error": None if self.policy_error is None else self.policy_error.tolist(),
            "trace": self.steps and {name: row.tolist() for name, row in self.steps.items()},
            "certificate": self.certificate and self.certificate.to_document(),
            "formula": self.formula and self.formula.to_document(),
            "table_first": self._table_first,
        }

    @classmethod
    def from_document(cls, document: Document, offered: Regression | None = None) -> "Rule":
        """Rebuild a saved rule, with the model that is `offered` if it needs one."""
        errors, trace = document["standard_error"], document["trace"]
        payoffs, saved = Utility.from_document(document["utility"]), document["certificate"]
        promise = None if saved is None else Certificate.from_document(saved)
        if promise and document["version"] == 1:
            promise = promise.from_first_release(len(payoffs.actions))
        formula = document.get("formula")
        return cls(
            cells=Axis.from_document(document["cells"]),
            payoffs=payoffs,
            policy=document["probabilities"],
            _fallback_policy=document["fallback"],
            method=document["method"],
            settings=document["settings"],
            policy_error=None if errors is None else check_numbers("standard_error", errors),
            steps=trace and {name: np.array(row, dtype=float) for name, row in trace.items()},
            certificate=promise,
            _key=saved_key(document),
            formula=formula and read_formula(formula, offered, payoffs.values.shape),
            _table_first=bool(document.get("table_first")),
        )

    def describe(self) -> str:
        """Say how the rule was chosen."""
        settings = ", ".join(
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.settings.items()
        )
        name = f"The {self.method} rule{f' ({settings})' if settings else ''}"
        if self.formula:
            source = f"{name} of {self.formula.regression.source}, for any row."
            return " ".join([source, *self.caveats, "The odds of each action for the fitted rows:"])
        promise = "" if self.certificate is None else f"{self.certificate.promise} "
        return f"{name} over {len(self.cells):,} cells. {promise}The probability of each action:"

    @property
    def caveats(self) -> tuple[str, ...]:
        """Reasons to doubt the regression that the rule rests on, if it does."""
        return self.formula.regression.caveats if self.formula else ()

    def to_pandas(self) -> pd.DataFrame:
        """Return `table`."""
        return self.table

    def odds(self, x: Any, sensitive_features: Any) -> FloatArray:
        if self.formula:
            x = self.formula.regression.with_groups(x, sensitive_features)
            odds = self.formula.odds(x, self.payoffs.values)
            if self._table_first:
                entries = self.cells.find(as_frame("x", x))
                odds[entries >= 0] = self.policy[entries[entries >= 0]]
            return odds
        entries = self.cells.locate(as_frame("x", x))
        if unseen := (entries < 0).sum():
            warn(
                f"{unseen:,} of {len(entries):,} rows combine feature values in a way that fitting "
                "never saw. They get the rule's fallback probabilities."
            )
        return self._rows(entries)

    def policy_on(self, cells: Axis, sensitive_features: Any = None) -> FloatArray:
        if self.formula and cells is not self.cells:
            return super().policy_on(cells)
        entries = self.cells.match(cells)
        if unseen := (entries < 0).sum():
            warn(f"{unseen:,} of the belief's cells are new to the rule, and get its fallback.")
        return self._rows(entries)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        if self.formula:
            return dict(self.formula.regression.levels)
        return {c.name: c.levels if c.edges is None else None for c in self.cells.columns}

    @property
    def lottery_key(self) -> bytes:
        return self._key or key_from(self.policy.astype("<f8").tobytes())

    def _rows(self, entries: IntArray) -> FloatArray:
        return np.vstack([self.policy, self._fallback_policy])[entries]  # -1 is the fallback.

    def _by_cell(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, self.cells.index("cell"), self._actions, copy=True)
