"""Where a rule counts as nearly constant, and how many draws stand behind a bound."""

import numpy as np
import pytest

import subjfair as sf
from subjfair.measures.intervals import draws_for


def probabilities_apart(step):
    """Two equally common cells, whose probabilities lie `step` either side of even."""
    joint = np.array([[0.5 + step, 0.5 - step], [0.5 - step, 0.5 + step]]) / 2
    return sf.dominance_rule(sf.SampledBelief(joint[None, ..., None]))


def test_probabilities_within_two_points_of_the_average_are_nearly_constant():
    with pytest.warns(sf.SubjfairWarning, match="about the same probabilities"):
        probabilities_apart(0.019)
    assert probabilities_apart(0.021).table[1].tolist() == pytest.approx([0.479, 0.521])


@pytest.mark.parametrize(("credibility", "draws"), [(0.95, 4000), (0.999, 20_000)])
def test_twenty_draws_or_more_lie_beyond_a_bound(credibility, draws):
    assert draws_for(credibility, least=4000) == draws
