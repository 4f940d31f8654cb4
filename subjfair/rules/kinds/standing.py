"""Where each person stands under a credible or marginal rule."""

from typing import TYPE_CHECKING, Any

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.choice import level_gains, with_first
from subjfair.measures.thresholds import soft_policy
from subjfair.rules.kinds.explaining import Standing, at_level, standing_by_gains
from subjfair.rules.kinds.formulas import Formula, FromScores
from subjfair.rules.kinds.selection_curve import Mixing, SoftLogits
from subjfair.rules.selecting import refuse_unless_in_order
from subjfair.tables.rows import as_frame

if TYPE_CHECKING:
    from subjfair.rules.kinds.table import Rule


def standing_in(rule: "Rule", x: Any, policy: FloatArray) -> dict[str, Any]:
    """Return the columns of `Rule.explain`, given the rows' ``policy[row, action]``."""
    actions = rule.payoffs.actions.labels
    if rule.payoffs.function:  # Otherwise a refusal would be explained as a selection.
        refuse_unless_in_order(rule.payoffs, rule.payoffs.labels())
    if len(actions) == 2 and rule.selection() == 0:
        policy = policy[:, ::-1]
    reached = policy[:, ::-1].cumsum(axis=1).T[::-1][1:]  # [level, row]
    scores, cutoffs = _in_formula(rule, rule.formula, x) if rule.formula else _in_table(rule, x)
    # A logistic network's fitted rows keep their own probabilities, which its formula may not give.
    cutoffs = np.where((scores >= cutoffs) == (reached >= 0.5), cutoffs, np.nan)
    columns: dict[str, Any] = {}
    for level, (score, cutoff, own) in enumerate(zip(scores, cutoffs, reached, strict=True), 1):
        found = {"score": score, "cutoff": cutoff, "margin": score - cutoff, "probability": own}
        columns |= at_level(found, actions, level)
    return columns


def _in_table(rule: "Rule", x: Any) -> tuple[FloatArray, FloatArray]:
    """Return ``[level, row]`` twice. A cut-off is the lowest score of a cell that reaches half."""
    assert rule.scores is not None
    policy = rule.policy[:, ::-1] if len(rule.scores) == 1 and not rule.selection() else rule.policy
    reaches = policy[:, ::-1].cumsum(axis=1).T[::-1][1:] >= 0.5
    read = np.isin(np.array(rule.cells.names, object), rule.settings.get("monotone_within", []))
    block = np.unique(rule.cells.codes * read, axis=0, return_inverse=True)[1].ravel()
    cutoffs = np.full(rule.scores.shape, np.nan)
    for cells in (block == each for each in np.unique(block)):
        scores = rule.scores[:, cells]
        lowest = np.where(reaches[:, cells], scores, np.inf).min(axis=1)
        highest_refused = np.where(reaches[:, cells], -np.inf, scores).max(axis=1)
        is_cutoff = (highest_refused < lowest) & np.isfinite(lowest)
        cutoffs[:, cells] = np.where(is_cutoff, lowest, np.nan)[:, None]
    entries = rule.cells.locate(as_frame("x", x))
    unseen = [(0, 0), (0, 1)]  # The entry −1 has neither.
    scores, cutoffs = (np.pad(a, unseen, constant_values=np.nan) for a in (rule.scores, cutoffs))
    return scores[:, entries], cutoffs[:, entries]


def _in_formula(rule: "Rule", formula: Formula, x: Any) -> tuple[FloatArray, FloatArray]:
    payoffs = rule.payoffs
    n_gains = len(payoffs.actions) - 1
    sign = -1 if n_gains == 1 and rule.selection() == 0 else 1
    rows = formula.regression.read(x)
    if not isinstance(formula, FromScores):  # With no weight on fairness, it is the Bayes rule.
        gains = formula.regression.mean_of(payoffs.gains_on(rows), rows, n_gains)
        return sign * level_gains(with_first(gains)), np.zeros(gains.shape)
    if formula.scores.utility is None:
        return _by_probabilities(formula, rows, sign * np.diff(payoffs.values)[:, 0], sign)

    base, gains = np.split(formula.scores_for(rows), [-n_gains])

    def policy(moved: FloatArray) -> FloatArray:
        return soft_policy(formula.parameters, np.vstack([base, sign * moved]))[::sign]

    columns = standing_by_gains(policy, sign * gains, formula.scores.unit, payoffs.actions.labels)
    scores, cutoffs, _, _ = np.array([*columns.values()]).reshape(n_gains, 4, -1).swapaxes(0, 1)
    return scores, cutoffs


def _by_probabilities(
    formula: FromScores, rows: Any, advantage: FloatArray, sign: int
) -> tuple[FloatArray, FloatArray]:
    given = formula.scores.given_outcome(rows)  # [row, outcome, group]
    probabilities = formula.regression.mean(rows)
    joint = (probabilities[..., None] * given).reshape(len(rows), formula.parameters.shape[1])
    own = soft_policy(formula.parameters, joint.T)[::sign][1]
    log_divisor, numerator = formula.parameters.reshape(2, len(advantage), -1)
    soft = SoftLogits(
        numerators=sign * (given * numerator).sum(axis=2).T[:, None],
        divisors=(given * np.exp(log_divisor)).sum(axis=2).T[:, None],
        weights=np.ones(1),
    )
    standing = Standing(own, probabilities.T[None], advantage, soft, Mixing())
    columns = standing.columns(rising=False)
    return columns["score"][None], columns["cutoff"][None]
