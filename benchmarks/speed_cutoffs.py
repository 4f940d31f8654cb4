"""Time cutoff_rule beside fairlearn's ThresholdOptimizer, and at ten times the rows.

Both get the same frozen scores, already computed, and set a cut-off for each of two groups.
"""

from functools import partial

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

import subjfair as sf
from benchmarks.timing import seconds

ROWS = 100_000


class GivenScores(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


def people(n):
    rng = np.random.default_rng(0)
    group = (rng.random(n) < 0.4).astype(int)
    score = expit(rng.normal(-0.8 * group, 1.5))
    return score, (rng.random(n) < score).astype(int), group


def ours(score, y, z):
    return partial(sf.cutoff_rule, score, y, sensitive_features=z, group_aware=True)


def main():
    score, y, z = people(ROWS)
    model = GivenScores().fit(score, y)
    peer = ThresholdOptimizer(estimator=model, prefit=True, predict_method="predict_proba")
    theirs = seconds(partial(peer.fit, score[:, None], y, sensitive_features=z))
    small, large = seconds(ours(score, y, z), 9), seconds(ours(*people(10 * ROWS)))
    print(f"{small:.3f} s, and ThresholdOptimizer {theirs:.3f} s: {theirs / small:.1f}× faster")
    print(f"Ten times the rows take {large:.2f} s: {large / small:.1f}× the time")


if __name__ == "__main__":
    main()
