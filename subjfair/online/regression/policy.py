"""A policy that decides on feature vectors, and learns a logistic regression as it goes."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from subjfair.base.checks import check_count, check_kind, refusal
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FilePath, FloatArray, Seed
from subjfair.beliefs.belief import Belief
from subjfair.online.labels import by_name
from subjfair.online.ledger.events import Event
from subjfair.online.ledger.identity import Description, sketch
from subjfair.online.models.evidence import check_outcome
from subjfair.online.policies.learner import Learner
from subjfair.online.precedents.distances import MetricSpace
from subjfair.online.precedents.floor import Allowance, Precedents, check_lipschitz, fading
from subjfair.online.regression.casebook import Casebook, Moment
from subjfair.online.regression.cases import KnownFeatures, overlap
from subjfair.online.regression.fits import Fits
from subjfair.online.regression.gaussian import Gaussian, prior_from
from subjfair.online.regression.hierarchical import prior_from_belief
from subjfair.online.regression.proposal import LoanTerms, exploration
from subjfair.online.regression.stakes import check_amount, read_amounts, stakes_of
from subjfair.online.regression.survey import oddities
from subjfair.online.regression.waiting import Waiting
from subjfair.tables.uniforms import key_from, seed_of, uniforms_of

_SHORTEST_MEMORY = 1000  # decisions. Fewer hold too few outcomes to follow a market by.
_WATCHED = 200  # decisions, over which learning is judged to be stuck


class _AlreadyLearnedError(Exception):
    """Ends a transaction with nothing recorded."""


@dataclass(frozen=True)
class LendingDecision:
    """Decision `id`: the `value` for a `context`, and the one `proposed` before precedent.

    In a lottery `approved` is the result of the draw, and otherwise it is None.
    """

    id: int
    context: tuple[float, ...]
    value: float
    proposed: float
    approved: bool | None


class RegressionRatchet(Learner):
    r"""A policy for feature vectors, which is fair in hindsight whatever the outcomes.

    A decision x, from 0 to 1, earns ``gain * x`` on outcome 1 and costs ``loss * x`` on outcome 0.
    The policy learns a Bayesian logistic regression of the outcome, proposes a K-Lipschitz rule
    from a pessimistic bound on its log odds, and lifts that to the floor that precedent sets:

    .. math:: x_t \ge x_s - K\, d(c_t, c_s) - \text{fade} \cdot (t - s) \quad \text{for all } s < t

    Parameters
    ----------
    gain, loss : float
        Those of anyone for whom `decide` or `learn` is given none.
    horizon : int
        T, the number of decisions to plan for. The policy carries on past it, and stays fair.
    distance : {"euclidean", "cityblock", "chebyshev"}
        On the features as they are given, so scale them to say who is similar.
    lipschitz : float
        K: people at distance d may get decisions up to K d apart.
    fade : float
        How much a precedent weakens with each later decision. Above zero the promise is weaker,
        and the model follows a drifting market.
    prior : Belief, InferenceData, DataTree, Dataset, DataFrame or dict of arrays, optional
        Draws of ``intercept``, and of either ``slopes`` or one variable named for each feature, on
        the log odds of outcome 1. Their mean and covariance replace the weak prior. Or a belief
        from `from_regression`, whose log odds are linear in the features within each market.
    market : str or dict, optional
        For such a belief, the column of its groups. ``"branch"`` means a new branch, which may
        differ as the fitted ones do. ``{"branch": "north"}`` means that one. A dict may name
        several columns, and give one of them the level None, for a new one.
    lottery : bool
        Whether a decision is the chance of a whole loan. The policy then draws it, and awaits the
        outcomes of the approved alone.
    rng : int or Generator, optional
        Seeds the lottery's key. An existing ledger keeps its own.
    patience : int, optional
        How many later decisions an outcome is waited for, before learning goes on without it. It
        should cover the slowest kind of outcome. By default it is judged from the delays seen.
    on_misfit : {"warn", "hold"}
        If the outcomes drift from the model, "hold" also stops decisions from rising.
    ledger : path, optional
        A SQLite file in which each decision is committed before it is returned. If it exists,
        the policy resumes from it, under any `patience` and `on_misfit`.

    Examples
    --------
    >>> import subjfair as sf
    >>> policy = sf.RegressionRatchet(gain=0.5, horizon=10_000)
    >>> first = policy.decide({"income": 0.5, "debt": -1.0})
    >>> first.value
    0.08
    >>> policy.observe(first.id, 0)
    >>> policy.decide({"debt": -1.0, "income": 0.5}).value  # The precedent stands.
    0.08
    """

    _oddities: tuple[Moment, dict[str, str]]  # caveats on the features, as of a fit

    def __init__(
        self,
        gain: float,
        loss: float = 1.0,
        *,
        horizon: int,
        distance: str = "euclidean",
        lipschitz: float = 1.0,
        fade: float = 0.0,
        prior: Any = None,
        market: Any = None,
        lottery: bool = False,
        rng: Seed = None,
        patience: int | None = None,
        on_misfit: str = "warn",
        ledger: FilePath | None = None,
    ) -> None:
        super().__init__(horizon, on_misfit)
        check_kind("lottery", lottery, bool | np.bool_, "True or False")
        self._space = MetricSpace(distance)
        amounts = check_amount("gain", gain), check_amount("loss", loss)
        self.terms = LoanTerms(*amounts, distance, check_lipschitz(lipschitz))
        self.allowance = Allowance(lipschitz, fade)
        self._prior, self._prior_names = _read_prior(prior, market)
        self._patience = None if patience is None else check_count("patience", patience, least=0)
        self._key = key_from(seed_of(rng)) if lottery else b""
        self._guarded = True
        self._open(ledger, self._description)

    def decide(
        self,
        context: Any,
        *,
        gain: float | None = None,
        loss: float | None = None,
        applicant: Any = None,
    ) -> LendingDecision:
        """Make the next decision, for a person with these features.

        Features in a Series, a dict or a one-row frame are matched by name, and others go by
        position. In a lottery, one `applicant` id has the same uniform draw every time they apply.

        `gain` and `loss` are this person's own. The proposal uses the stakes that are usual for
        such features, or their own if those are worse. The floor takes no account of stakes.
        """
        if applicant is not None and not self._key:
            raise refusal("applicant", "is for a lottery. Give the policy lottery=True.")
        given = {"gain": gain, "loss": loss}
        amounts = {name: check_amount(name, v) for name, v in given.items() if v is not None}
        event = self._decide(lambda: self._decision(context, amounts, applicant))
        approved = bool(event.outcome) if self._key else None
        return LendingDecision(event.decision, event.context, event.value, event.proposed, approved)

    def observe(self, id: int, outcome: int) -> None:
        """Report that a decision ended well (1) or badly (0), once, in any order and however late.

        The policy learns from it when each earlier outcome is in or overdue. Otherwise outcomes
        that come sooner, as defaults do, would count for more than they should.
        """
        self._report(id, check_outcome(outcome, 2))
        if self._key and not self._made[id - 1].outcome:
            warn(f"Decision {id} was not approved. Its outcome is recorded, but is the id right?")

    def learn(self, X: Any, y: Any, *, gain: Any = None, loss: Any = None) -> None:
        """Learn from past cases, oldest first, which set no precedents. `y` is 1 if they went well.

        A ledger keeps them. The same table a second time draws a warning, and is not counted.
        One that overlaps an earlier one is refused. `gain` and `loss` have a value for each case,
        and teach which stakes are usual.
        """

        def event() -> Event:  # Read under the ledger's lock, since others may name the features.
            rows, good, names = self._known().read(X, y)
            amounts = read_amounts(X, gain=gain, loss=loss)
            cases = {"cases": rows.tolist(), "outcomes": good.tolist()}
            if any(cases.items() <= known.items() for known in self._past):
                raise _AlreadyLearnedError
            self.refuse_learned(rows)
            return Event("outcome", 0, setup=cases | amounts | self._notes(names))

        try:
            self._record(event)
        except _AlreadyLearnedError:
            warn("These past cases have been learned already, and are not counted again.")

    @property
    def posterior(self) -> pd.DataFrame:
        """The ``mean`` and ``sd`` of today's intercept and slopes, given the cases learned from."""
        mean, root = self._belief()
        terms = ["intercept", *self._labels()]
        columns = {"mean": mean, "sd": np.linalg.norm(root, axis=1)}
        return pd.DataFrame(columns, pd.Index(terms, name="term"))

    def history(self) -> pd.DataFrame:
        """Return every decision, by id.

        The columns are ``context``, ``decision``, ``outcome`` (missing until it is known),
        ``pending`` (it is awaited), ``learned``, ``proposed``, ``gain``, ``loss`` and, in a
        lottery, ``approved``.
        """
        with self._lock:
            self._catch_up()
            table = self._history([event.context for event in self._made], self._waiting.complete)
            table["pending"] = table.index.isin(self._waiting.awaited)
            table["proposed"] = np.array([event.proposed for event in self._made], dtype=float)
            stakes = [self._stakes(event.setup or {}) for event in self._made]
            table[["gain", "loss"]] = np.reshape(stakes, (-1, 2))
            if self._key:
                table["approved"] = np.array([event.outcome for event in self._made], dtype=bool)
            return table

    def to_pymc(self) -> Any:
        """Return the PyMC model of ``intercept`` and ``slopes`` that `posterior` approximates."""
        from subjfair.mcmc.coefficients import coefficient_model

        with self._lock:
            moment = self._known_moment()
            parts = *self._book.prior(moment), *self._book.model(moment)
            return coefficient_model(*parts, features=self._labels())

    def to_arviz(self, *, draws: int = 1000, rng: Seed = None) -> Any:
        """Return four chains of draws from `posterior`, which can be another policy's `prior`."""
        from subjfair.mcmc.coefficients import normal_draws

        return normal_draws(*self._belief(), self._labels(), check_count("draws", draws), rng)

    def describe(self) -> str:
        """Say how far the policy has got, and what it promises."""
        with self._lock:
            caveats = self.caveats
            cases = self._moment().cases
            promise = f"Its decisions are fair in hindsight{fading(self.allowance.fade)}."
            promise = promise if self._guarded else "It ignores precedent."
            learned = f"It has learned from {cases:,} cases."
            return " ".join(
                [self._progress(len(self._waiting.awaited)), learned, promise, *caveats]
            )

    def to_pandas(self) -> pd.DataFrame:
        """Return `posterior`, which is empty until the features are known."""
        return self.posterior if self.features.width else pd.DataFrame(columns=["mean", "sd"])

    @property
    def features(self) -> KnownFeatures:
        """What is known of the features so far."""
        self._catch_up()
        return self._known()

    def refuse_learned(self, rows: FloatArray) -> None:
        """Refuse a table that overlaps the past cases."""
        if any(overlap(known["cases"], rows.tolist()) for known in self._past):
            raise InputError("Some of these rows are past cases already. Give only the others.")

    def restarted(self, *, guarded: bool = True, **promise: float) -> Self:
        """Return a copy with past cases but no decisions, under another `lipschitz` or `fade`."""
        twin = copy.deepcopy(self)
        twin._restart_under(guarded, promise)
        return twin

    def _restart_under(self, guarded: bool, promise: dict[str, float]) -> None:
        old = {"lipschitz": self.terms.lipschitz, "fade": self.allowance.fade}
        self.allowance = Allowance(**old | promise)
        self.terms = self.terms._replace(lipschitz=check_lipschitz(self.allowance.lipschitz))
        kept = ("cases", "outcomes", "gain", "loss")
        past = [{name: each[name] for name in kept if name in each} for each in self._past]
        names = {"features": self._names} if self._names else {}
        self._key = b""
        self._guarded = guarded
        self._start_again([Event("outcome", 0, setup=each | names) for each in past])

    def _description(self) -> Description:
        prior = self._prior and [
            *self._prior_names,
            *self._prior.mean.tolist(),
            *sketch(self._prior.root),
        ]
        return {
            "kind": "RegressionRatchet",
            "gain": self.terms.gain,
            "loss": self.terms.loss,
            "horizon": self._horizon,
            **self._space.description,
            "lipschitz": self.terms.lipschitz,
            "fade": self.allowance.fade,
            "prior": prior,
            "lottery": bool(self._key),
            "lottery_key": self._key.hex(),
        }

    def _check_setup(self, stored: Any, present: Description) -> None:
        key = stored.get("lottery_key") if isinstance(stored, dict) else None
        super()._check_setup(stored, present | {"lottery_key": key})
        self._key = bytes.fromhex(str(key))

    def _decision(self, context: Any, amounts: dict[str, float], applicant: Any) -> Event:
        features, names = by_name(context, self._names)
        key = self._space.key(features)
        self._known().check(point := np.array(key), names)
        proposed = self._fits.propose(point, self._stakes(amounts)[0], hold=self._holds)
        value = max(proposed, self._floors.limit(key).value) if self._guarded else proposed
        id = len(self._made) + 1
        approved = None
        if self._key:
            person = pd.Series(
                [f"decision {id}" if applicant is None else applicant], name="applicant"
            )
            approved = int(uniforms_of(person, self._key)[0] < value)
        notes = amounts | self._notes(names)
        return Event("decision", id, key, value, proposed, approved, setup=notes or None)

    def _stakes(self, notes: dict[str, Any], rows: int = 1) -> FloatArray:
        return stakes_of(notes, self.terms.gain, self.terms.loss, rows)

    def _outcome_event(self, id: int, outcome: int | None) -> Event:
        return Event("outcome", id, outcome=outcome, setup=self._notes(None) or None)

    def _notes(self, names: list[str] | None) -> dict[str, Any]:
        """Return what the next event must carry, so that reopening need not work it out again."""
        notes: dict[str, Any] = {"features": names} if names and not self._names else {}
        misfit = self._fits.misfit
        return notes | ({"misfit": [*misfit]} if misfit and not self._misfit_noted else {})

    def _misfit_at(self) -> int | None:
        self._fits.test()
        return self._fits.misfit.made if self._fits.misfit else None

    def _troubles(self) -> dict[str, str]:
        troubles = self._misfit_caveat("The outcomes have drifted from the model")
        waiting = self._waiting
        long = max(_WATCHED, self._horizon // 10)
        if (held_up := waiting.made - waiting.complete) > max(long, waiting.complete):
            troubles["waiting"] = (
                f"Learning has waited {held_up:,} decisions for the outcome of decision "
                f"{waiting.complete + 1:,}. If some outcomes will never come, skip() them or give "
                "patience=."
            )
        elif waiting.complete - self._last_bold >= long and not (self._holds and troubles):
            troubles["stuck"] = (
                f"The policy is unlikely ever to leave exploration. In {long:,} decisions it has "
                "found nobody safe enough for more than a trial loan, and those teach little. "
                "Either the market does not pay at this gain, loss and K, or it needs past cases."
            )
        return troubles | self._odd_features()

    def _odd_features(self) -> dict[str, str]:
        if (at := self._fits.latest).people >= 100 and at != self._oddities[0]:
            found = oddities(self._book.survey(at), self._book.extremes, self._labels())
            self._oddities = at, found
        return self._oddities[1]

    def _known(self) -> KnownFeatures:
        return KnownFeatures(self._book.width, self._names, self._prior)

    def _moment(self) -> Moment:
        return self._book.moment(self._waiting.made, self._waiting.complete)

    def _known_moment(self) -> Moment:
        self._catch_up()
        if not self._book.width:
            raise InputError("There is no model until the policy has seen someone's features.")
        return self._moment()

    def _belief(self) -> Gaussian:
        with self._lock:
            moment = self._known_moment()
            return self._book.posterior(moment)

    def _labels(self) -> list[Any]:
        return self._names or [*range(self._book.width)]

    def _reset(self) -> None:
        super()._reset()
        self._book = Casebook(self._prior, _memory(self.allowance.fade))
        lasts = min(self._horizon, self._book.memory if self._guarded else _SHORTEST_MEMORY)
        self._fits = Fits(self._book, self.terms, self._horizon, lasts)
        self._waiting = Waiting(self._patience)
        self._floors = Precedents(self._space, self.allowance)
        self._names = self._prior_names
        self._past: list[dict[str, Any]] = []
        self._oddities = Moment(), {}
        self._misfit_noted = False
        self._last_bold = 0

    def _absorb(self, event: Event, position: int) -> None:
        if not position:
            return
        notes = event.setup or {}
        book = self._book
        waiting = self._waiting
        self._check_intact(isinstance(notes, dict) and event.kind != "setup", position)
        self._names = notes.get("features", self._names)
        if "misfit" in notes:
            self._fits.misfit = Moment(*notes["misfit"])
            self._misfit_noted = True
        if "cases" in notes:
            self._past.append(notes)
            stakes = self._stakes(notes, len(notes["cases"]))
            for features, outcome, own in zip(
                notes["cases"], notes["outcomes"], stakes, strict=True
            ):
                book.meet(features, own)
                book.add(features, outcome, -np.inf)
        elif event.kind == "decision":
            self._file(event, position, 2)
            book.meet(event.context, self._stakes(notes)[0])
            self._floors.add(event.context, event.value)
            waiting.decided(awaited=bool(event.outcome if self._key else event.value))
            if event.proposed > exploration(self._fits.latest, self._horizon):
                self._last_bold = event.decision
        else:
            self._file(event, position, 2)
            waiting.reported(event.decision, event.outcome)
            if event.decision <= waiting.complete:
                self._learn(event.decision)
        for id in waiting.advance():
            self._learn(id)
        self._fits.move_to(self._moment(), refit="cases" in notes)

    def _learn(self, id: int) -> None:
        if id in self._outcomes and (outcome := self._outcomes[id].outcome) is not None:
            self._book.add(self._made[id - 1].context, outcome, id)


def _memory(fade: float) -> float:
    """Return the number of decisions in which a whole loan's precedent fades."""
    return max(1 / fade, _SHORTEST_MEMORY) if fade else np.inf


def _read_prior(prior: Any, market: Any) -> tuple[Gaussian | None, list[str]]:
    if isinstance(prior, Belief):
        return prior_from_belief(prior, market)
    if market is not None:
        raise refusal("market", "needs a prior that is a belief, which from_regression makes.")
    return prior_from(prior)
