import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn

import subjfair as sf

SAMPLES = Path(__file__).parents[1] / "samples"
CASES = pd.DataFrame(
    {
        "amount": [1.5, 2.5, 3.5, np.nan, 9.0, 4.0, 7.0, 8.0],
        "town": ["Å", "Å", "007", "007", "Å", "007", "Å", "007"],
        "owner": [True, False, True, True, False, True, False, True],
        "result": ["bad", "bad", "good", "bad", "good", "bad", "good", "good"],
        "sex": ["f", "m"] * 4,
    }
)
PROFIT = pd.DataFrame({"refuse": [0, 0], "approve": [-1, 1]}, index=["bad", "good"])
NEW = pd.DataFrame(
    {
        "town": ["Ely", "007", "Å", "007"] * 6,
        "income": [24_000, 29_000, 27_000, 36_000] * 6,
        "owner": [True, False, True, True] * 6,
        "amount": [0.5, 1, 2, 1.5] * 6,
        "group": ["a", "b", "b", "a"] * 6,
    }
)


def fitted(**network):
    features = ["amount", "town", "owner"]
    return sf.DirichletNetwork(**network).fit(features, "result", "sex", CASES, bins=2)


@pytest.mark.parametrize(
    "choose",
    [
        lambda belief: sf.credible_rule(belief, PROFIT, np.float64(0.9), p=np.int64(2)),
        lambda belief: sf.thompson_rule(belief, PROFIT, k=2, draws=50, rng=0),
        lambda belief: sf.marginal_rule(belief, PROFIT, method="projected", steps=200),
    ],
)
def test_a_rule_opens_whole(choose, tmp_path):
    rule = choose(fitted())
    rule.save(tmp_path / "rule.json")
    opened = sf.load(tmp_path / "rule.json")
    for name in ("table", "fallback", "standard_error", "utility"):
        assert getattr(opened, name).equals(getattr(rule, name))
    assert (opened.bins, opened.settings, opened.method) == (rule.bins, rule.settings, rule.method)
    assert rule.trace is opened.trace is None or opened.trace.equals(rule.trace)
    many = pd.concat([CASES] * 20, ignore_index=True)
    assert opened.decide(many, many.index).equals(rule.decide(many, many.index))


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"structure": "y->x->z", "prior": 3},
        {"prior": np.full((6, 2, 2), 2.0)},
        {"prior": fitted().mean().copy(data=np.arange(1, 25).reshape(6, 2, 2))},
    ],
)
def test_a_dirichlet_belief_opens_whole(network, tmp_path):
    belief = fitted(**network)
    belief.save(tmp_path / "belief.json")
    opened = sf.load(tmp_path / "belief.json")
    assert opened.draws(3, rng=0).equals(belief.draws(3, rng=0))
    again = (["amount", "town", "owner"], "result", "sex", CASES)
    assert opened.update(*again).mean().equals(belief.update(*again).mean())


def test_a_sampled_belief_opens_whole(tmp_path):
    belief = sf.SampledBelief(fitted().draws(4, rng=0), [1, 2, 3, 4])
    belief.save(tmp_path / "belief.json")
    opened = sf.load(tmp_path / "belief.json")
    np.testing.assert_allclose(opened.mean(), belief.mean(), rtol=1e-14)
    assert opened.mean().indexes["cell"].equals(belief.mean().indexes["cell"])


def test_the_version_1_rule_still_gives_the_same_decisions():
    rule = sf.load(SAMPLES / "rule-v1.json")
    assert rule.bins == {"amount": [3.5]}
    assert rule.probabilities(CASES)["approve"].round(3).tolist() == [
        0.143,
        0.143,
        0.857,
        0.143,
        0.946,
        0.5,
        0.946,
        0.5,
    ]
    people, ids = CASES.iloc[[2] * 24], [f"p{i}" for i in range(24)]
    recorded = {None: "aaaaarararaaaaaaaaraaaaa", 5: "aaaaaaaaaaaaaaaaaaaaaaaa"}
    for seed, expected in recorded.items():
        assert "".join(action[0] for action in rule.decide(people, ids, seed)) == expected


@pytest.mark.parametrize(
    ("name", "p_action", "decisions"),
    [
        ("rule-v2", [0, 1, 1, 0.24522], "011101110110011001100110"),
        ("cutoff-rule-v1", [0, 1, 1, 1], "0111" * 6),
        ("cutoff-rule-v1-linear", [0, 0, 1, 1], "0011" * 6),
        ("mixture-rule-v1", [0.000371, 0.305399, 0.306702, 0.294923], "010000010000000001000010"),
        (
            "mixture-rule-v1-skops",
            [0.000184, 0.944249, 0.625169, 0.592001],
            "011101010110000001000111",
        ),
    ],
)
def test_a_sample_rule_still_gives_the_same_decisions(name, p_action, decisions):
    if "skops" in name and not sklearn.__version__.startswith("1.9."):
        with pytest.raises(sf.FormatError, match=r"Install scikit-learn==1\.9\.1"):
            sf.load(SAMPLES / f"{name}.json")
        return
    rule = sf.load(SAMPLES / f"{name}.json")
    assert rule.probabilities(NEW)[1].tolist() == pytest.approx(p_action * 6, abs=1e-6)
    assert "".join(map(str, rule.decide(NEW, ids=NEW.index))) == decisions
    assert rule.certificate.probability >= 0.95


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("rule-v2", "probabilities"),
        ("parametric-rule-v2", "coefficients"),
        ("mixture-rule-v1", "constant"),
    ],
)
def test_luck_comes_from_the_files_key_whatever_its_last_digits(name, numbers, tmp_path):
    document = json.loads((SAMPLES / f"{name}.json").read_text())
    document[numbers] = (np.array(document[numbers]) + 1e-12).tolist()
    (tmp_path / "rule.json").write_text(json.dumps(document))
    rule, key = sf.load(tmp_path / "rule.json"), bytes.fromhex(document["lottery_key"])
    people = NEW.iloc[[3] * 200].assign(income=40) if "parametric" in name else NEW.iloc[[3] * 200]
    hashes = [hashlib.blake2b(b"%d" % i, key=key, digest_size=8).digest() for i in range(200)]
    luck = [(int.from_bytes(each, "little") >> 11) / 2**53 for each in hashes]
    p_action = rule.probabilities(people)
    expected = p_action.columns[(luck >= p_action.iloc[:, 0]).astype(int)]
    assert rule.decide(people, range(200)).tolist() == expected.tolist()
    assert expected.nunique() == 2


def test_the_version_1_beliefs_still_open():
    assert sf.load(SAMPLES / "belief-dirichlet-v1.json").mean().equals(fitted(prior=4).mean())
    sampled = sf.load(SAMPLES / "belief-sampled-v1.json")
    assert sampled.mean().values.ravel() == pytest.approx([0.225, 0.775])


def test_every_truncation_gets_a_clear_error(tmp_path):
    whole, path = (SAMPLES / "rule-v1.json").read_bytes().rstrip(), tmp_path / "rule.json"
    for length in range(0, len(whole), 17):
        path.write_bytes(whole[:length])
        with pytest.raises(sf.FormatError, match="cut short"):
            sf.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade subjfair"),
        ({"version": "1"}, "no format version"),
        ({"format": "other"}, "not a rule or belief"),
        ({"probabilities": [[0.5, 0.5]]}, "damaged"),
        ({"fallback": [0.5, 0.6]}, "sum to 1"),
        ({"cells": {}}, "missing required field `columns`"),
        ({"utility": 3}, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(change, message, tmp_path):
    document = json.loads((SAMPLES / "rule-v1.json").read_text()) | change
    (tmp_path / "rule.json").write_text(json.dumps(document))
    with pytest.raises(sf.FormatError, match=message):
        sf.load(tmp_path / "rule.json")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "rule.json"
    sf.bayes_rule(fitted()).save(path)
    old = path.read_text()

    def disk_fills(self, text, **_):
        self.write_bytes(text[:10].encode())
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", disk_fills)
    with pytest.raises(OSError, match="No space"):
        sf.bayes_rule(fitted()).save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("rule.json", old)]
