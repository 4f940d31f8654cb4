"""Many runs of a strategy at once, skipping the steps at which nothing can change. Arrays only.

One outcome moves a log-likelihood ratio by at most some stride. So a strategy with margin m keeps
its rule for m / stride more steps whatever happens, and only the counts of their outcomes matter.
Those are one multinomial draw. Nothing is approximated.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from subjfair.base.types import FloatArray, IntArray
from subjfair.online.models.outcomes import OutcomeModel
from subjfair.online.policies.strategy import Strategy

_ROUNDING = 1e-6


class Runs:
    """A batch of runs, and the regret that each has counted.

    If the world's hypotheses are the learner's, a run counts each step's regret under every one
    of them, weighted by its posterior under an even prior. Summed over one run from each
    hypothesis, that is unbiased for each one's regret. Unlike a plain count, it sees the mistakes
    that have probability 1 / T and cost T.
    """

    def __init__(
        self,
        strategy: Strategy,
        model: OutcomeModel,
        world: OutcomeModel,  # the hypotheses that runs are drawn from
        rules: FloatArray,  # [truth, context]: the best under each of those
        truths: IntArray,
        rng: np.random.Generator,
    ) -> None:
        self._strategy = strategy
        self._model = model
        self._rng = rng
        self._world = world
        self._rules = rules
        self._truths = truths
        runs = len(truths)
        worlds, contexts = rules.shape
        self.state = strategy.start(runs)
        self.regret = np.zeros((runs, worlds))
        self._made = np.zeros(runs, dtype=int)
        self._weights = np.full((runs, worlds), 1 / worlds)
        self._best = np.array(
            [
                [world.at(x, context).utility[w] for w, x in enumerate(column.tolist())]
                for context, column in enumerate(rules.T)
            ]
        )

        # What follows from each run's present rule, by context.
        self._played = np.full((runs, contexts), np.nan)
        self._probabilities = np.zeros((runs, contexts, model.outcomes))
        self._evidence = np.zeros((runs, contexts, model.outcomes, len(model.hypotheses)))
        self._stride = np.zeros((runs, contexts))
        self._mendable = np.zeros((runs, contexts, worlds))
        self._lasting = np.zeros((runs, contexts, worlds))
        self._weighted_lasting = np.zeros((runs, worlds))

    def advance(self, stop: int) -> None:
        """Carry every run on until it has made `stop` decisions."""
        while (runs := np.flatnonzero(self._made < stop)).size:
            state = self.state[runs]
            made = self._made[runs]
            state.rule = self._strategy.rule(state, made)
            self._adopt(runs, state.rule)

            margin = self._strategy.margin(state, made)
            stride = self._stride[runs].max(axis=1) + self._strategy.drift
            safe = np.maximum(margin - _ROUNDING, 0) / np.maximum(stride, 1e-100)
            steps = np.minimum(1 + safe, stop - made).astype(int)

            mendable = self._weights[runs] * self._mendable[runs].sum(axis=1)
            self.regret[runs] += steps[:, None] * (mendable + self._weighted_lasting[runs])

            counts = self._rng.multinomial(steps, self._probabilities[runs].reshape(len(runs), -1))
            state.log_likelihood += self._log_likelihood(runs, counts)
            self._strategy.weigh(state)
            self.state[runs] = state
            self._made[runs] = made + steps

            if self._world is self._model:
                # A final rule keeps the weights that it was chosen on. Later ones have the same
                # mean, but only through runs too rare to be drawn.
                learning = np.isfinite(margin)
                self._weights[runs[learning]] = softmax(state.log_likelihood[learning], axis=-1)

    def _log_likelihood(self, runs: IntArray, counts: IntArray) -> FloatArray:
        """Weigh ``counts[run, context × outcome]``, reading only the cells that occurred."""
        rows, cells = np.nonzero(counts)
        evidence = self._evidence.reshape(-1, self._evidence.shape[-1])
        starts = rows.searchsorted(np.arange(len(runs) + 1))
        entries = counts[rows, cells], runs[rows] * counts.shape[1] + cells, starts
        return sparse.csr_array(entries, shape=(len(runs), len(evidence))) @ evidence

    def _adopt(self, runs: IntArray, rules: FloatArray) -> None:
        """Look up what follows from each decision that has changed."""
        rows, contexts = np.nonzero(rules != self._played[runs])
        if not rows.size:
            return
        changed = runs[rows]
        values = rules[rows, contexts]
        where = changed, contexts
        # Many runs make the same few decisions. A complex number sorts as a pair.
        distinct, which = np.unique(values + 1j * contexts, return_inverse=True)
        points = [(point.real, int(point.imag)) for point in distinct.tolist()]
        believed = np.array([self._model.at(*point).log_probabilities.T for point in points])
        responses = [self._world.at(*point) for point in points]
        probabilities = np.array([response.probabilities for response in responses])
        utility = np.array([response.utility for response in responses])

        shares = self._model.weights[contexts, None]
        self._played[where] = values
        self._probabilities[where] = shares * probabilities[which, self._truths[changed]]
        self._evidence[where] = believed[which]
        self._stride[where] = np.ptp(believed, axis=2).max(axis=1)[which]

        # A decision that is too high stays so. Its regret is weighted once, when it is made.
        regret = shares * (self._best[contexts] - utility[which])
        too_high = (values[:, None] > self._rules.T[contexts]) & self._strategy.only_rises
        lasting = np.where(too_high, regret, 0)
        added = self._weights[changed] * (lasting - self._lasting[where])
        np.add.at(self._weighted_lasting, changed, added)
        self._lasting[where] = lasting
        self._mendable[where] = regret - lasting
