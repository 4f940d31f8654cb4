"""A rule that is a formula in the features, so that it applies to rows never seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_count, check_numbers, check_share
from subjfair.base.display import Result
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_ENTRIES
from subjfair.base.storage import Document, write_document
from subjfair.base.types import FilePath, FloatArray, Seed
from subjfair.beliefs.logistic import LogisticBelief
from subjfair.measures.choice import relative_to_best
from subjfair.measures.empirical import EmpiricalDependence
from subjfair.measures.tables import action_gains
from subjfair.rules.building import build_rule, read_problem, warn_if_constant
from subjfair.rules.lottery import check_ids, draw_actions
from subjfair.rules.rule import Rule
from subjfair.rules.solvers.softmax_search import SoftmaxObjective, search
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.features import Features, rows_of
from subjfair.tables.rows import as_frame
from subjfair.tables.space import Space

_DRAWS = 100
_NEVER = -1e12  # the intercept of an action that is never taken
_HEAVIEST = 0.9999  # At λ = 1 every balanced rule would tie, and a coin toss would do.


def parametric_rule(
    belief: LogisticBelief,
    utility: Any = None,
    fairness_weight: float = 0.5,
    *,
    smoothing: float = 1e-6,
    starts: int = 4,
    draws: int | None = None,
    rng: Seed = None,
) -> "ParametricRule":
    """Return a useful and balanced rule π(a | x) = softmax(φ(x) W), for continuous features.

    It maximises (1 − λ) E_β[U] − λ E_β[C] at p = q = 2, as `credible_rule` does, with C estimated
    from the belief's rows. The imbalance is the mean over rows of
    π(a | x) [P(z | y, x) − P(z | y)] P(y | x) / P(y), and its square is corrected for its variance.

    The problem is not convex in W. The result is the best of a few points where the gradient
    vanishes, and a better one may exist. ``settings["spread"]`` is how far apart their objectives
    were.

    Parameters
    ----------
    belief : LogisticBelief
        What `LogisticNetwork.fit` returns. The rule has the same terms φ.
    utility : array or DataFrame, optional
        ``utility[outcome, action]``, as in `bayes_rule`.
    fairness_weight : float
        λ. Most of the trade-off lies above 0.9. It is capped at 0.9999, so that utility still
        chooses among the balanced rules.
    smoothing : float
        A penalty of this times ‖W‖² / 2, in units of the utility's range. Without one the best W is
        infinite. A larger one gives gentler probabilities.
    starts : int
        The number of searches. The first starts from even odds, and the others at random.
    draws : int, optional
        Take E_β[C] over this many posterior draws; by default 100, or as many as fit in memory.
    rng : int or Generator, optional
        The source of the draws and of the starting points.

    Raises
    ------
    SolverError
        If no search reaches a point where the gradient vanishes.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(500, rng=0)
    >>> belief = sf.LogisticNetwork().fit("income", "repaid", "group", cases)  # doctest: +SKIP
    >>> sf.parametric_rule(belief).decide(["low", "high"], rng=0).tolist()  # doctest: +SKIP
    [0, 1]
    """
    if not isinstance(belief, LogisticBelief):
        raise InputError(
            f"belief must come from LogisticNetwork().fit(x, y, z), not be a "
            f"{type(belief).__name__}. For a table of cells, use credible_rule."
        )
    weight = min(check_share("fairness_weight", fairness_weight), _HEAVIEST)
    smoothing = check_share("smoothing", smoothing, ends=False)
    starts, rng = check_count("starts", starts), np.random.default_rng(rng)
    payoffs = read_problem(belief, utility)

    # A softmax can never rule an action out, so one that is worse whatever happens is left out.
    values = payoffs.values
    useful = np.array([not (column < values.T).all(axis=1).any() for column in values.T])
    losses = relative_to_best(values[:, useful])
    scale = (1 - weight) * (float(np.ptp(losses)) or 1.0)
    gains = action_gains(belief.mean_joint(), losses)
    dependence = _dependence(belief, draws, rng)
    objective = SoftmaxObjective(belief.design, gains, dependence, weight, smoothing * scale)
    points = rng.normal(size=(starts, len(belief.terms), useful.sum()))
    points[0] = 0
    found = search(objective, points, scale)
    slopes = np.zeros((len(belief.terms), len(useful)))
    slopes[0], slopes[:, useful] = _NEVER, found.slopes
    best_possible = belief.mean_joint().sum(axis=(0, 2)) @ values.max(axis=1)

    settings = {
        "fairness_weight": weight,
        "smoothing": smoothing,
        "objective": found.objective + float((1 - weight) * best_possible),
        "spread": found.spread,
    }
    policy = softmax(belief.design @ slopes, axis=1)
    warn_if_constant(build_rule(belief, payoffs, policy, "parametric"), belief)
    return ParametricRule(belief.features, payoffs, slopes, settings)


def _dependence(
    belief: LogisticBelief, draws: int | None, rng: np.random.Generator
) -> EmpiricalDependence:
    if belief.sizes.sum() <= 1:
        raise InputError("The weights count cases, and they must add up to more than one.")
    room = max(1, MAX_ENTRIES // belief.space.size)
    if draws is not None and check_count("draws", draws) > room:
        raise InputError(f"draws must be at most {room:,} for {belief.space}, not {draws:,}.")
    at = rng.permutation(belief.chains.size)[: draws or min(_DRAWS, room)]
    return EmpiricalDependence.of(belief.conditionals(belief.chains, at), belief.sizes)


@dataclass(frozen=True, eq=False, repr=False)
class ParametricRule(Result):
    """A rule π(a | x) = softmax(φ(x) W). `parametric_rule` makes one, and `load` opens one.

    Attributes
    ----------
    settings : mapping
        The arguments that it was chosen with, and what its search reported.
    """

    features: Features
    payoffs: Utility
    slopes: FloatArray  # [term, action]
    settings: Mapping[str, Any]

    method = "parametric"
    powers = (2, 2)

    def __post_init__(self) -> None:
        slopes = check_numbers("The coefficients", self.slopes, signed=True)
        if slopes.shape != (shape := (len(self.features.terms), len(self.payoffs.actions))):
            raise InputError(f"The coefficients must have shape {shape}, not {slopes.shape}.")
        object.__setattr__(self, "slopes", slopes)

    @property
    def coefficients(self) -> pd.DataFrame:
        """W, terms by actions. A number's term is one standard deviation of it."""
        terms = pd.Index(self.features.terms, name="term")
        return pd.DataFrame(self.slopes, terms, self.payoffs.actions.index("action"), copy=True)

    @property
    def utility(self) -> pd.DataFrame:
        """The utility table that the rule was chosen by, outcomes by actions."""
        return self.payoffs.to_pandas()

    def probabilities(self, x: Any) -> pd.DataFrame:
        """Return the probability of each action for each row of `x`.

        A frame's columns are found by name, and its others are ignored. Any finite number is
        accepted. A label that fitting never saw is refused, and so is a gap in a column that had
        none.
        """
        frame = as_frame("x", x)
        policy = softmax(self.features.design(frame) @ self.slopes, axis=1)
        return pd.DataFrame(policy, frame.index, self.payoffs.actions.index("action"))

    def decide(self, x: Any, ids: Any = None, rng: Seed = None) -> pd.Series:
        """Draw an action for each row of `x`, repeatably if given `ids`, as `Rule.decide` does."""
        key = self.slopes.astype("<f8").tobytes()
        return draw_actions(self.probabilities(x), check_ids(x, ids), rng, key)

    def save(self, path: FilePath) -> None:
        """Write the rule as versioned JSON, whole or not at all. `load` opens it."""
        body = {
            "settings": dict(self.settings),
            "features": self.features.to_document(),
            "utility": self.payoffs.to_document(),
            "coefficients": self.slopes.tolist(),
        }
        write_document(path, "subjfair.parametric_rule", body)

    @classmethod
    def from_document(cls, document: Document) -> "ParametricRule":
        """Rebuild a saved rule."""
        features = Features.from_document(document["features"])
        payoffs = Utility.from_document(document["utility"])
        return cls(features, payoffs, document["coefficients"], dict(document["settings"]))

    def describe(self) -> str:
        """Say how the rule was chosen."""
        return (
            f"The parametric rule (fairness_weight={self.settings['fairness_weight']:.3g}), a "
            "local optimum. Each term's push towards each action, in log odds:"
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `coefficients`."""
        return self.coefficients

    def tabulated(self, cells: Axis) -> Rule:
        """Return the rule as a table over a belief's cells."""
        if binned := [column.name for column in cells.columns if column.edges is not None]:
            raise InputError(
                f"The belief has binned {binned[0]!r}, and a parametric rule reads exact values. "
                "Use a belief from LogisticNetwork."
            )
        policy = self.probabilities(rows_of(cells)).to_numpy()
        return Rule(cells, self.payoffs, policy, policy.mean(axis=0), self.method, self.settings)

    def scores(self, space: Space, joint: FloatArray) -> dict[str, FloatArray]:
        """Return the rule's utility, dependence and gaps in each world."""
        return self.tabulated(space.cells).scores(space, joint)
