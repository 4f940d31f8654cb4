"""The trade-off between utility and balance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_choice, check_share
from subjfair.base.errors import InputError
from subjfair.base.progress import track
from subjfair.base.types import Label, Seed
from subjfair.beliefs.belief import Belief
from subjfair.presenting.blocks import Detail, Section, Table
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.presenting.result import Result
from subjfair.promises.promise import Promise
from subjfair.rules.balanced.program import Program
from subjfair.rules.building import read_problem
from subjfair.rules.evaluating.evaluation import evaluate
from subjfair.rules.kinds.table import Rule

# Dependence is small beside utility, so the steps crowd towards 1.
WEIGHTS = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999, 1)
_WITHHELD = "Some groups are too small for the gaps along the frontier to be shown."


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Result):
    """The balanced rule at each fairness weight, and what the belief expects of it.

    It prints the posterior means, and `subjfair.plots.plot_frontier` draws it.

    Attributes
    ----------
    table : DataFrame
        One row for each weight. The columns pair a quantity of `Evaluation.summary` with mean,
        lower or upper.
    rules : mapping
        The rule at each weight.
    credibility : float
        The probability that each interval holds.
    """

    table: pd.DataFrame
    rules: Mapping[float, Rule]
    credibility: float
    _sizes: Mapping[Label, float]  # of the belief's groups

    def describe(self) -> str:
        """Say what the ends of the trade-off are."""
        first = self._means.iloc[0]
        last = self._means.iloc[-1]
        return (
            f"From fairness weight {first.name:g} to {last.name:g}, expected utility goes from "
            f"{first['utility']:.3g} to {last['utility']:.3g}, and dependence from "
            f"{first['dependence']:.2g} to {last['dependence']:.2g}."
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `table`."""
        return self.table.copy()

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the means, and for a report the intervals. Gaps that expose a group are hidden."""
        hidden = Hidden.with_gaps(self._sizes, hide_under)

        def section(title: str, frame: pd.DataFrame, detail: Detail) -> Section:
            table = Table.of("", frame)
            gaps = table.frame.columns[frame.columns.get_level_values(0) != "utility"]
            return Section(title, lambda: [hidden.figures(table, gaps)], detail)

        sections = [
            section("", self._means, Detail.BRIEF),
            section("With credible intervals", self.table, Detail.REPORT),
        ]
        found = replace(super().findings(), sections=sections, hidden=hidden)
        return replace(found, headline=_WITHHELD) if hidden else found

    @property
    def _means(self) -> pd.DataFrame:
        return pd.DataFrame(self.table.xs("mean", axis="columns", level=1))


def frontier(
    belief: Belief,
    utility: Any = None,
    fairness_weights: Sequence[float] | None = None,
    p: float = 2,
    q: float = 2,
    *,
    kind: str = "credible",
    monotone: bool = False,
    positive: Any = None,
    selected: Any = None,
    groups: Sequence[Any] | None = None,
    criteria: str | Promise | Sequence[str | Promise] = (),
    credibility: float = 0.95,
    draws: int = 1000,
    rng: Seed = None,
) -> Frontier:
    """Return the optimal balanced rule at each fairness weight λ, with its evaluation.

    Parameters
    ----------
    belief, utility, p, q, monotone
        As in `credible_rule`.
    fairness_weights : list of float, optional
        The values of λ; by default 13 from 0 to 1, crowded towards 1.
    kind : {"credible", "marginal"}
        Which balanced rule to trace.
    positive, selected, groups, criteria, credibility, draws, rng
        As in `evaluate`. Each rule is judged on draws that played no part in choosing it.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit(["income", "district"], "repaid", "group", data=cases)
    >>> trade_off = sf.frontier(belief, fairness_weights=[0, 0.9, 0.99], rng=0)
    >>> trade_off.table["dependence", "mean"].is_monotonic_decreasing
    True
    """
    given = WEIGHTS if fairness_weights is None else np.ravel(fairness_weights).tolist()
    weights = sorted({check_share("Each fairness weight", weight) for weight in given})
    if not weights:
        raise InputError("fairness_weights is empty.")
    marginal = check_choice("kind", kind, ("credible", "marginal")) == "marginal"
    fit_seed, judge_seed = np.random.default_rng(rng).integers(2**63, size=2).tolist()
    belief, payoffs = read_problem(belief, utility)
    program = Program(belief, payoffs, p, q, monotone=monotone, marginal=marginal, rng=fit_seed)

    rules: dict[float, Rule] = {}
    rows = []
    start = None
    for weight in track(weights, "Tracing the trade-off"):
        rules[weight] = program.best_rule(weight, start)
        start = rules[weight].policy
        evaluation = evaluate(
            rules[weight],
            belief,
            positive=positive,
            selected=selected,
            groups=groups,
            criteria=criteria,
            credibility=credibility,
            draws=draws,
            rng=judge_seed,
        )
        # Without future_stack, pandas 2 drops the gaps that are undefined.
        rows.append(evaluation.summary.stack(future_stack=True))
    table = pd.DataFrame(rows, pd.Index(weights, name="fairness_weight"))
    return Frontier(table, rules, credibility, belief.observed.group_sizes)
