"""What a policy would have earned on past cases, and what other promises would have cost."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from subjfair.auditing.decisions.audit import audit
from subjfair.auditing.decisions.findings import summary_of
from subjfair.auditing.decisions.result import Audit
from subjfair.auditing.hindsight.audit import HindsightAudit
from subjfair.base.checks import check_count, check_kind, check_numbers, refusal
from subjfair.base.errors import InputError, SubjfairWarning
from subjfair.base.limits import MAX_REPLAYED_ROWS
from subjfair.base.types import FloatArray, Seed
from subjfair.online.policies.learner import Learner
from subjfair.online.policies.policy import Policy
from subjfair.online.regression.policy import RegressionRatchet
from subjfair.presenting import charts
from subjfair.presenting.blocks import Detail, Figure, Section, Table
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.presenting.result import DetailedResult
from subjfair.replaying.markets import FeatureMarket, ListedMarket, Market
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.rows import aligned_frames, columns_of

if TYPE_CHECKING:
    import matplotlib.figure

ASSUMPTION = (
    "It assumes that the table holds everyone who applied, and not only those once approved, and "
    "that their outcomes would have been the same under any decision. It is one run: another seed "
    "or order of rows gives another."
)
_PAIRS = 10_000  # of applicants, on which a promise's reach is measured


@dataclass(frozen=True, eq=False, repr=False)
class Replay(DetailedResult):
    """What `replay` found.

    Attributes
    ----------
    summary : DataFrame
        For the "policy", the "reference" and the "unguarded" learner: ``profit``, ``regret``
        against the reference, ``regret_share`` of its profit, ``mean_decision``, and the
        ``violations`` of the policy's promise.
    decisions : DataFrame
        What each of the three decided for each row, and whether the policy had ``seen`` it end.
    profits : DataFrame
        What each of those decisions earned.
    hindsight : HindsightAudit
        Of the policy's decisions.
    audit : Audit or None
        Of its approvals by group, drawn with those decisions as their probabilities.
    caveats : tuple of str
        The policy's, at the end.
    """

    summary: pd.DataFrame
    decisions: pd.DataFrame
    profits: pd.DataFrame
    hindsight: HindsightAudit
    audit: Audit | None
    caveats: tuple[str, ...]
    _market: Market
    _delay: int
    _costs: pd.DataFrame | None = None  # that a command asked for

    def costs(
        self, *, lipschitz: Sequence[float] | None = None, fade: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """Replay a `RegressionRatchet` under each K with each fade, by default its own.

        The lender's side is ``profit``. The applicants' is ``mean_decision``; ``pairs_protected``,
        the share of pairs close enough for the promise to bind; and, against precedents that never
        fade, ``share_below`` them and the ``largest_shortfall``.
        """
        if not isinstance(market := self._market, FeatureMarket):
            raise InputError("Only a RegressionRatchet has costs. Replay a problem with another K.")
        own = market.policy
        rows = {}
        values = _values("lipschitz", lipschitz, own.terms.lipschitz)
        pairs = market.rows[np.random.default_rng(0).integers(len(market.rows), size=(2, _PAIRS))]
        norm = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}[own.terms.metric]
        distances = np.linalg.norm(pairs[0] - pairs[1], norm, axis=1)
        for k, rate in product(values, _values("fade", fade, own.allowance.fade)):
            made = _quietly(market, own.restarted(lipschitz=k, fade=rate), self._delay)
            short = market.audit(made, lipschitz=k, fade=0.0).violations["shortfall"].to_numpy()
            rows[k, rate] = {
                "profit": market.profits(made).sum(),
                "mean_decision": made.mean(),
                "pairs_protected": (k * distances < 1).mean(),
                "share_below": len(short) / len(made),
                "largest_shortfall": short.max(initial=0),
            }
        return pd.DataFrame(rows).T.rename_axis(["lipschitz", "fade"])

    def plot(self) -> "matplotlib.figure.Figure":
        """Plot profit so far and recent decisions, for the policy and the other two."""
        return charts.draw_replay(self.profits, self.decisions[self.profits.columns])

    def with_costs(self, **promises: Sequence[float]) -> "Replay":
        """Return the replay with some `costs` among its findings."""
        return replace(self, _costs=self.costs(**promises))

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the profits, the verdict in hindsight, and any audit of the approvals."""
        own, reference, unguarded = self.summary["profit"]
        broken = self.summary["violations"]["unguarded"] / len(self.decisions)
        profits = (
            f"The policy would have earned {own:,.4g}, against {reference:,.4g} for a fair lender "
            f"who knew the whole table. A learner that ignores precedent earns {unguarded:,.4g}, "
            f"and {broken:.1%} of its decisions break the promise."
        )
        in_hindsight = self.hindsight.findings(hide_under).headline
        summary = self.summary.rename_axis("lender")
        sections = [
            Section("The three lenders", lambda: [Table.of("", summary)], Detail.BRIEF),
            Section(
                "Over time", lambda: [Figure(self.plot, "Profit so far, and recent decisions.")]
            ),
        ]
        if (costs := self._costs) is not None:
            sections.append(Section("What each promise costs", lambda: [Table.of("", costs)]))
        hidden = Hidden()
        if audit := self.audit:
            hidden = audit.findings(hide_under).hidden
            sections.append(Section("The approvals by group", partial(summary_of, audit, hidden)))
        return Findings(
            kind="replay",
            title="Replay of an online policy",
            headline=" ".join([profits, in_hindsight, *self.caveats]),
            context=ASSUMPTION,
            sections=sections,
            caveats=self.caveats,
            assumptions=audit.assumptions if audit else Assumptions(),
            settings={"fade": self.hindsight.fade, "delay": self._delay},
            data=lambda: {
                "n": self.hindsight.n,
                "summary": summary,
                "passed": self.hindsight.passed,
                "criteria": audit.gaps if audit else None,
                "costs": costs,
            },
            hidden=hidden,
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `summary`."""
        return self.summary.copy()


def replay(
    policy: Policy | RegressionRatchet,
    X: Any,
    y: Any,
    *,
    gain: Any = None,
    loss: Any = None,
    sensitive_features: Any = None,
    data: pd.DataFrame | None = None,
    delay: int = 0,
    rng: Seed = None,
) -> Replay:
    """Run a policy over past cases, hiding the outcomes that it would not have seen.

    A copy starts afresh, with the policy's prior and past cases but none of its decisions. The
    policy and its ledger are left alone. A `RegressionRatchet` sees an outcome with the probability
    that it decided, and a policy over hypotheses sees it after any decision above zero.

    Parameters
    ----------
    policy : RegressionRatchet or Policy
    X : DataFrame or array
        Each person's features, or listed context, oldest first. At most 200,000 rows.
    y : Series or array
        Their outcomes, as `observe` takes them.
    gain, loss : Series or array, optional
        Each person's stakes, for a `RegressionRatchet`. By default they are the policy's.
    sensitive_features : Series, DataFrame or array, optional
        Their groups, for an audit. The policy does not see them.
    data : DataFrame, optional
        If given, `X`, `y`, `gain`, `loss` and `sensitive_features` name its columns.
    delay : int
        How many decisions later each outcome comes.
    rng : int or Generator, optional

    Returns
    -------
    Replay

    Examples
    --------
    >>> import numpy as np, subjfair as sf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> policy = sf.RegressionRatchet(gain=1, horizon=500)
    >>> sf.replay(policy, X, rng.logistic(2 * X[:, 0]) > 0, rng=rng).hindsight.passed
    True
    """
    check_kind("policy", policy, Policy | RegressionRatchet, "an online policy")
    delay = check_count("delay", delay, least=0)
    generator = np.random.default_rng(rng)
    optional = {"gain": gain, "loss": loss, "sensitive_features": sensitive_features}
    given = {"X": X, "y": y} | {name: v for name, v in optional.items() if v is not None}
    if data is not None:
        check_kind("data", data, pd.DataFrame, "a pandas DataFrame")
        given = {name: columns_of(value, data) for name, value in given.items()}
    frames = aligned_frames(given)
    X = frames["X"]
    if len(X) > MAX_REPLAYED_ROWS:
        raise InputError(f"There are {len(X):,} rows, and the limit is {MAX_REPLAYED_ROWS:,}.")
    y = frames["y"].set_axis(X.index)
    stakes = {name: frames[name].set_axis(X.index) for name in ("gain", "loss") if name in frames}
    fresh = policy.restarted()
    market: Market
    if isinstance(fresh, RegressionRatchet):
        market = FeatureMarket(fresh, X, y, generator, **stakes)
    elif stakes:
        raise InputError(
            "gain and loss are for a RegressionRatchet. A problem has its own payoffs."
        )
    else:
        market = ListedMarket(fresh, X, y)

    own = fresh.restarted()
    made = {"policy": market.run(own, delay), "reference": market.reference()}
    made["unguarded"] = _quietly(market, market.unguarded(), delay)
    audits = {name: market.audit(values) for name, values in made.items()}
    profits = pd.DataFrame({name: market.profits(values) for name, values in made.items()}, X.index)
    decisions = pd.DataFrame(made, X.index)
    best = profits["reference"].sum()
    summary = {
        "profit": profits.sum(),
        "regret": best - profits.sum(),
        "regret_share": 1 - profits.sum() / (best if best > 0 else np.nan),
        "mean_decision": decisions.mean(),
        "violations": pd.Series({name: len(each.violations) for name, each in audits.items()}),
    }
    decisions["seen"] = market.seen(made["policy"])
    by_group: Any = None
    if sensitive_features is not None:
        drawn = market.uniforms if isinstance(market, FeatureMarket) else generator.random(len(X))
        approved = 1 * (drawn < made["policy"])
        whose = frames["sensitive_features"].reset_index(drop=True)
        by_group = audit(
            market.outcomes, approved, sensitive_features=whose, selected=1, rng=generator
        )
    found = pd.DataFrame(summary), decisions, profits, audits["policy"], by_group
    return Replay(*found, own.caveats, market, delay)


def _quietly(market: Market, policy: Learner, delay: int) -> FloatArray:
    with warnings.catch_warnings(action="ignore", category=SubjfairWarning):
        return market.run(policy, delay)


def _values(name: str, given: Sequence[float] | None, own: float) -> list[float]:
    values = np.unique(check_numbers(name, own if given is None else given))
    if not values.size:
        raise refusal(name, "is empty.")
    return [*values.tolist()]
