"""Every version of every format has a sample, and the newest ones give what they gave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.storage.documents import FORMAT_VERSIONS

SAMPLES = Path(__file__).parents[1] / "samples"


def test_every_version_has_a_sample():
    documents = [json.loads(path.read_bytes()) for path in SAMPLES.glob("*.json")]
    kept = {(document["format"], document["version"]) for document in documents}
    for name, newest in FORMAT_VERSIONS.items():
        assert {(name, version) for version in range(1, newest + 1)} <= kept


@pytest.mark.parametrize(
    ("name", "decisions"),
    [
        ("rule-v3", "011011011011"),
        ("parametric-rule-v3", "111111011111"),
        ("cutoff-rule-v2", "000000111111"),
        ("mixture-rule-v2", "111111011011"),
    ],
)
def test_a_rule_with_a_checksum_decides_as_it_did(name, decisions):
    new = pd.DataFrame(
        {"income": ["low", "middle", "high"] * 4, "score": np.linspace(500, 750, 12)}
    )
    decided = sf.load(SAMPLES / f"{name}.json").decide(new, ids=[f"p{i}" for i in range(12)])
    assert "".join(map(str, decided)) == decisions


def test_a_certificate_keeps_what_was_overruled():
    assert sf.load(SAMPLES / "rule-v3.json").certificate.overruled == ("natural_base_rates",)


def test_a_belief_keeps_the_worth_of_its_weighted_rows():
    assert sf.load(SAMPLES / "belief-v3.json").counts.sum() == pytest.approx(292.9216, abs=1e-4)


@pytest.mark.fixed_seed
def test_a_monitor_still_knows_its_people():
    monitor = sf.load(SAMPLES / "monitor-v2.json")
    assert monitor.gaps["bound"].item() == pytest.approx(0.414394, abs=1e-6)
    cases = sf.datasets.make_lending(300, scored=True, rng=0)[["repaid", "score", "group"]]
    cases["customer_id"] = [f"c{i}" for i in cases.index]
    monitor.update("repaid", "score", sensitive_features="group", data=cases[100:], name=100)
    # Of these 200, the first batch had 100 and the second had 150.
    np.testing.assert_allclose(monitor.batches.returns[-1], 1.25, atol=0.15)
