"""Every rule takes any belief."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import subjfair as sf

SAMPLES = Path(__file__).parents[1] / "samples"
RULES = [
    sf.bayes_rule,
    sf.dominance_rule,
    sf.thompson_rule,
    sf.credible_rule,
    sf.marginal_rule,
    partial(sf.parametric_rule, rng=0),
]


def belief_of(kind):
    """Return a belief, and what certifying from it needs."""
    cases, later = (sf.datasets.make_lending(1000, scored=True, rng=seed) for seed in (0, 1))
    if kind == "sampled":
        return sf.datasets.lending_population("income"), {"trust_model": True}
    if kind != "regression":
        return sf.load(SAMPLES / f"belief-{kind}-v1.json"), {}

    def draws(frame):
        return 1 / (1 + np.exp(np.outer([0.02, 0.025, 0.03], 650 - frame["score"])))

    roles = {"outcome": "repaid", "sensitive_features": "group", "features": ["score"]}
    return sf.from_regression(draws, data=cases, **roles), {"held_out": later}


# The stored chains are far too short, and say so.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
@pytest.mark.parametrize(
    "kind", ["dirichlet", "sampled", "hierarchical", "logistic", "pymc", "regression"]
)
def test_no_rule_earns_more_than_the_bayes_rule(kind):
    belief, needed = belief_of(kind)
    rules = [choose(belief) for choose in RULES]
    if not belief.failures:
        rules.append(sf.certified_rule(belief, **needed))
    joint = belief.mean().sum("group").to_numpy()
    best, *others = (sf.evaluate(rule, belief, draws=200, rng=0).utility for rule in rules)
    assert best == pytest.approx(joint.max(axis=1).sum(), abs=0.02)
    assert all(0.3 < other <= best + 0.02 for other in others)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_the_report_of_a_regressions_rule_shows_nobodys_features(tmp_path):
    belief, _ = belief_of("regression")
    rule = sf.thompson_rule(belief)
    sf.write_report(rule, tmp_path / "rule.html", belief=belief, rng=0)
    page = (tmp_path / "rule.html").read_text(encoding="utf-8")
    assert "works out each person" in page
    assert not any(f'"row">{score}<' in page for score in rule.table.index)
