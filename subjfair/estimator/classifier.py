"""A scikit-learn classifier whose decisions come with a certificate."""

import traceback
import warnings
from copy import copy
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_consistent_length, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.types import FilePath, FloatArray
from subjfair.estimator.drawing import repeatable_actions, tells_people_apart
from subjfair.estimator.fitting import fit_rule
from subjfair.estimator.inputs import Inputs, check_indexes, has_names, read_stakes
from subjfair.estimator.models import inputs_of, values_on
from subjfair.estimator.training import read_training
from subjfair.evidence.outcomes import Extrapolated
from subjfair.rules.kinds.ids import check_ids
from subjfair.rules.kinds.lottery import draw_actions
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.storage.pickles import pickled_state, unpickled_state
from subjfair.storage.released_names import keep_released_names
from subjfair.tables.column import Column, positions_in
from subjfair.tables.combinations import refuse_options

_ROUTED = {"sensitive_features": True}

keep_released_names()  # A pickle names this module before any other of ours.


class FairClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that credibly keeps promises about its decisions in the population.

    The rows are split into five folds. For each, copies of `estimator` and a soft threshold on
    their scores are fitted to the other four, and checked on the fifth. Decisions follow the
    average of the five rules, diluted with a constant one as far as the promise requires.
    With ``randomized=False`` the rule is a cut-off on one model's score, as from `cutoff_rule`.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
        By default, logistic regression on standardised numbers and one-hot text. A group-blind rule
        also fits a copy of it to the groups.
    criterion, tolerance, credibility
        The promise, as in `certified_rule`.
    utility : array, DataFrame or function, optional
        ``utility[outcome, action]``; by default 1 for naming the outcome. A square array's rows and
        columns are both the sorted classes, so classes that are words need a frame. A frame's
        columns name the actions. A function is as in `bayes_rule`, of the class and the columns
        of X. It may read the group's column only if the rule is `group_aware`.
    group_aware : bool
        Whether decisions read `sensitive_features`. That gains utility, and is often unlawful.
    random_state : int or Generator, optional
        The source of the folds, of the decisions, and of any seed that `estimator` lacks.
    positive, pool, leave_out
        As in `certified_rule`.
    prefit : bool or "unseen"
        Use `estimator` as it is, already fitted. `fit` must then get rows that it never saw. The
        same goes for a ``FrozenEstimator`` anywhere inside it. A model that seems to have
        memorised the rows is refused, unless "unseen" vouches that it has not.
    promises, selected
        As in `certified_rule`.
    cut_at : optional
        As in `audit`.
    randomized : bool
        Whether decisions may be drawn by lot. If not, a learner that is not frozen is fitted to
        two fifths of the rows, and the others certify its cut-offs. A group-blind rule then moves
        each person's cut-off by what their features say of their group.
    monotone : bool
        Whether the probability of selection must follow the score alone, and never fall as it
        rises. A learner that is not frozen is then fitted once, as above. With this or with
        cut-offs, three or more actions are in order, and the promises hold at each level, as in
        `certified_rule`.
    exact : bool, optional
        As in `cutoff_rule`. Cut-offs that move with the features have the theorem only if asked.
    missing_outcomes : {None, "at_random"} or Extrapolated
        As in `cutoff_rule`. Outcomes are extrapolated from the model's own score, unless
        `Extrapolated` names a column of X.
    stakes : label, optional
        A column of X, such as the amount lent, that multiplies each row's table of utilities.
    proxy_assumption : {None, "bracket", "calibrated"}
        As in `audit`: what to assume of the `group_probabilities` that `fit` is given.
    reweighted : bool
        Whether the rule is one cut-off on a scorecard: the learner's main effects, reweighted as in
        `search_alternatives`. It draws no lots, reads no group and holds no model of the groups.
        Two fifths of the rows make the scorecard, and the others certify its cut-off.

    Attributes
    ----------
    rule_ : MixtureRule or CutoffRule
        The rule that decides, which `evaluate` and `write_report` take.
    certificate_ : Certificate or None
        The promise, its assumptions and its cost. None if `fit` was given no groups.
    classes_ : array
        The actions, in the order of `predict_proba`'s columns: normally the sorted outcomes.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(5000, rng=0)
    >>> X, y, z = cases[["income"]], cases["repaid"], cases["group"]
    >>> model = sf.FairClassifier(tolerance=0.1, random_state=0).fit(X, y, sensitive_features=z)
    >>> model.certificate_.bound <= 0.1
    True
    >>> model.predict_proba(X).shape
    (5000, 2)
    """

    # With metadata routing on, the groups reach every method without being asked for.
    __metadata_request__fit: ClassVar = _ROUTED | dict.fromkeys(
        ["clusters", "counts", "assume", "strata", "group_probabilities"], True
    )
    __metadata_request__predict: ClassVar = _ROUTED | {"ids": True}
    __metadata_request__predict_proba: ClassVar = _ROUTED
    __metadata_request__score: ClassVar = _ROUTED

    def __init__(
        self,
        estimator: Any = None,
        criterion: str = "equalized_odds",
        tolerance: float = 0.05,
        credibility: float = 0.95,
        utility: Any = None,
        group_aware: bool = False,
        random_state: Any = None,
        *,
        positive: Any = None,
        pool: Any = None,
        leave_out: Any = None,
        prefit: bool | str = False,
        promises: Any = None,
        randomized: bool = True,
        monotone: bool = False,
        exact: bool | None = None,
        missing_outcomes: Extrapolated | str | None = None,
        stakes: Any = None,
        selected: Any = None,
        cut_at: Any = None,
        proxy_assumption: str | None = None,
        reweighted: bool = False,
    ) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.tolerance = tolerance
        self.credibility = credibility
        self.utility = utility
        self.group_aware = group_aware
        self.random_state = random_state
        self.positive = positive
        self.pool = pool
        self.leave_out = leave_out
        self.prefit = prefit
        self.promises = promises
        self.randomized = randomized
        self.monotone = monotone
        self.exact = exact
        self.missing_outcomes = missing_outcomes
        self.stakes = stakes
        self.selected = selected
        self.cut_at = cut_at
        self.proxy_assumption = proxy_assumption
        self.reweighted = reweighted

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
        strata: Any = None,
        group_probabilities: Any = None,
        **refused: Any,
    ) -> Self:
        """Fit and certify the rule.

        `sensitive_features` holds each row's group; several columns are crossed, and a missing
        value is a group of its own. Without it there is a warning, and no promise. `clusters`
        says whose row it is: one person's rows stay in one fold, and count as one draw.
        `sample_weight` is the survey weight of a row's one sampled person, and `counts` says that a
        row is that many real people. `assume` lists the codes of assumptions that hold, whatever
        sign the rows show. With a frozen model and promises about selection rates alone, `y` may be
        None. `strata` is as in `cutoff_rule`, and needs ``randomized=False``.

        `group_probabilities` has a column for each group, where those are known by proxy, or also
        for a random few. The rule is then one cut-off, which draws no lots and reads no proxy.
        """
        # Set last, so that a fit that fails leaves nothing to decide with.
        self.__dict__.pop("certificate_", None)
        refuse_options("FairClassifier", refused)
        others = {
            "sensitive_features": sensitive_features,
            "sample_weight": sample_weight,
            "counts": counts,
            "clusters": clusters,
            "assume": assume,
            "strata": strata,
            "group_probabilities": group_probabilities,
        }
        check_indexes({"X": X, "y": y, **others})
        self._check_columns(X, reset=True)
        names = X.columns if isinstance(X, pd.DataFrame) else getattr(self, "feature_names_in_", ())
        inputs = Inputs.of(X, names, default=self.estimator is None)
        frozen = self.prefit or isinstance(self.estimator, FrozenEstimator)
        classes = getattr(self.estimator, "classes_", None) if frozen else None
        cases, classes = read_training(
            X,
            y,
            sensitive_features,
            missing_outcomes=self.missing_outcomes,
            classes=classes,
            sample_weight=sample_weight,
            counts=counts,
            clusters=clusters,
            assume=assume,
            strata=strata,
            cut_at=self.cut_at,
            group_probabilities=group_probabilities,
            proxy_assumption=self.proxy_assumption,
            promises=self.promises,
        )
        rule = fit_rule(self.get_params(deep=False), inputs, X, cases, classes)
        self.rule_ = rule
        payoffs = rule.payoffs
        if payoffs.predicts:  # The classes keep their type.
            self.classes_ = classes[positions_in(payoffs.outcomes.labels, payoffs.actions.labels)]
        else:
            self.classes_ = payoffs.actions.index("action").to_numpy()
        self._distinct = rule.certificate is not None and tells_people_apart(X)
        self._by_order = True  # False for an earlier release's: see `repeatable_actions`
        self.certificate_ = rule.certificate
        return self

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> FloatArray:
        """Return the probability of each decision, as ``probabilities[row, class]``.

        These are what `predict` draws with, not estimates of the outcome.
        `sensitive_features` is read only by a group-aware rule.
        """
        check_is_fitted(self, "certificate_")
        self._check_columns(X, reset=False)
        try:
            return self.rule_.policy_for(X, sensitive_features)
        except InputError:
            _stop_any_search()
            raise

    def predict(self, X: Any, *, sensitive_features: Any = None, ids: Any = None) -> Any:
        """Draw a decision for each row.

        With `ids`, a person's decision is the same in any batch and any order. Without, a
        `random_state` repeats the decisions for the same batch, unless it is so small that another
        batch could look the same. Give ids when deciding on a few people at a time.
        """
        probabilities = pd.DataFrame(self.predict_proba(X, sensitive_features))
        rule = self.rule_
        if ids is None and self.random_state is not None and isinstance(rule, MixtureRule):
            drawn = repeatable_actions(
                X, probabilities, rule, distinct=self._distinct, by_order=self._by_order
            )
        else:
            drawn = draw_actions(probabilities, check_ids(X, ids, len(probabilities)), None, rule)
        return self.classes_[drawn.to_numpy()]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the mean utility, by default accuracy, averaged over the rule's randomness."""
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
        if sample_weight is not None:
            sample_weight = check_numbers("sample_weight", sample_weight)
        probabilities = self.predict_proba(X, sensitive_features)
        check_consistent_length(probabilities, y, sample_weight)
        outcomes = Column("y", tuple(self.rule_.payoffs.outcomes.labels))
        seen = outcomes.encode(pd.Series(column_or_1d(y), name=getattr(y, "name", None)))
        values = values_on(self.rule_.payoffs, inputs_of(self.rule_), X)
        earned = probabilities * np.take_along_axis(values, seen[None, None], axis=1)[:, 0].T
        if self.stakes is not None:
            earned *= read_stakes(X, self.stakes)[:, None]
        return float(np.average(earned.sum(axis=1), weights=sample_weight))

    def explain(self, X: Any, sensitive_features: Any = None) -> pd.DataFrame:
        """Return where each person stands, under a rule with two actions or with ordered ones.

        ``score`` is the chance of the outcome that favours selection. With more than two outcomes,
        or cut-offs with stakes, it is the expected gain from selecting. ``margin`` is the score
        less the person's ``cutoff``. Cut-offs give a ``decision``. A lottery gives the
        ``probability`` of selection, and its cut-off is the score at which that would reach one
        half, or NaN if it never does.

        Under a utility function or ordered actions, the score is the expected gain, and there are
        no reasons. Each level has its own columns, such as ``score_from_large``.

        ``reason_1`` to ``reason_3`` name the columns that lower the person's score most, against
        the average person in fitting. They are missing where nothing more counts against them.
        They concern the score only: where features also move a blind cut-off, ``cutoff_reason``
        names the one that raises it most. Texts and sparse matrices have no reasons.
        """
        check_is_fitted(self, "certificate_")
        self._check_columns(X, reset=False)
        return self.rule_.explain(X, sensitive_features)

    def save(self, path: FilePath) -> None:
        """Write `rule_` as versioned JSON. `load` returns the rule, which decides as this does."""
        check_is_fitted(self, "certificate_")
        self.rule_.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def __sklearn_clone__(self) -> Self:
        if not self.prefit:
            return super().__sklearn_clone__()
        twin = copy(self).set_params(estimator=None, prefit=False)  # Cloning would unfit it.
        return clone(twin).set_params(estimator=self.estimator, prefit=self.prefit)

    def __getstate__(self) -> dict[str, Any]:
        return pickled_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpickled_state(state))

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Record or check the columns. A user's own estimator is left to judge their values."""
        unchecked = self.estimator is not None or nw.dependencies.is_into_dataframe(X)
        named = reset or hasattr(self, "feature_names_in_")
        if named and isinstance(X, pd.DataFrame) and has_names(X.columns):
            X = X.rename(columns=str)  # Only names that are text would be checked.
        elif nw.dependencies.is_polars_dataframe(X):  # scikit-learn 1.8 misses its names.
            X = pd.DataFrame(columns=X.columns)
        if self.estimator is None or getattr(X, "ndim", None) != 1:
            validate_data(self, X, reset=reset, skip_check_array=unchecked)


def _stop_any_search() -> None:
    """Keep a search from turning an error into a warning and a score of NaN, and picking blindly.

    scikit-learn restores the warning filters after each of its jobs, so only there is one added.
    """
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    if "sklearn.utils.parallel" in callers:
        warnings.filterwarnings("error", r"(?s)Scoring failed.*subjfair\.base\.errors")
