"""A saved rule or belief opens only if it is whole, and holds nobody's row."""

import json

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from tests.released import second
from tests.released.calls import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

KINDS = [
    "rule-v2",
    "parametric-rule-v2",
    "cutoff-rule-v1",
    "mixture-rule-v1",
    "belief-dirichlet-v1",
    "belief-sampled-v1",
    pytest.param("belief-logistic-v1", marks=pytest.mark.pymc),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_a_file_with_one_flipped_bit_is_refused(name, tmp_path):
    sf.load(SAMPLES / f"{name}.json").save(path := tmp_path / "saved.json")
    whole = path.read_bytes()
    ends = [*range(whole.index(b'"version"') + 14), *range(len(whole) - 84, len(whole))]
    middle = np.random.default_rng(0).integers(8 * len(whole), size=200)
    for bit in [*(8 * at + each for at in ends for each in range(8)), *middle]:
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with pytest.raises(sf.FormatError):
            sf.load(path)


def test_a_file_that_was_only_laid_out_anew_opens(tmp_path):
    rule = sf.load(SAMPLES / "cutoff-rule-v1.json")
    rule.save(path := tmp_path / "rule.json")
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding="utf-8", newline="\r\n")
    assert sf.load(path).cutoffs.equals(rule.cutoffs)


ROWS = second.scored(300, 0).assign(merit=np.random.RandomState(0).uniform(0, 3, 300).round(6))


def users_belief():
    def chances(rows):
        return 1 / (1 + np.exp(1.5 - np.outer(np.linspace(0.8, 1.2, 9), rows["merit"])))

    return sf.from_regression(chances, data=ROWS, outcome="repaid", sensitive_features="sex")


@pytest.mark.parametrize(
    "choose",
    [
        sf.thompson_rule,
        lambda belief: sf.thompson_rule(belief, k=2, draws=50),
        sf.bayes_rule,
        sf.dominance_rule,
        sf.credible_rule,
        sf.marginal_rule,
        sf.parametric_rule,
        lambda belief: sf.certified_rule(belief, held_out=second.scored(500, 1), tolerance=0.3),
    ],
)
def test_a_rule_from_a_users_regression_holds_no_rows(choose, tmp_path):
    belief = users_belief()
    rule = choose(belief)
    rule.save(path := tmp_path / "rule.json")
    text = path.read_text()
    assert [merit for merit in ROWS["merit"] if str(merit) in text] == []
    opened = sf.load(path, belief=belief)
    assert opened.decide(ROWS, ids=ROWS.index).equals(rule.decide(ROWS, ids=ROWS.index))
    assert str(opened)


@pytest.mark.pymc
@pytest.mark.parametrize("choose", [sf.thompson_rule, sf.credible_rule])
def test_a_rule_from_a_logistic_network_holds_no_rows_and_decides_alike(choose, tmp_path):
    belief = sf.load(SAMPLES / "belief-logistic-v1.json")
    rule = choose(belief, rng=0)
    rows = pd.concat([rule.table.index.to_frame(), second.LOGISTIC_ROWS], ignore_index=True)
    opened = rule
    for name in ("first.json", "second.json"):
        opened.save(tmp_path / name)
        opened = sf.load(tmp_path / name)
        assert "50.5" not in json.dumps(json.loads((tmp_path / name).read_text())["cells"])
        assert opened.table.empty
        pd.testing.assert_frame_equal(opened.probabilities(rows), rule.probabilities(rows))
        np.testing.assert_array_equal(
            opened.probabilities(rows.to_numpy()), rule.probabilities(rows)
        )
