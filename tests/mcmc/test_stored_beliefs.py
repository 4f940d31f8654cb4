import json
from pathlib import Path

import pytest

import subjfair as sf

SAMPLES = Path(__file__).parents[1] / "samples"
MEANS = {"hierarchical": 0.118815, "logistic": 0.136217, "pymc": 0.077547}


@pytest.mark.pymc
@pytest.mark.parametrize(("kind", "mean"), MEANS.items())
def test_a_stored_belief_keeps_its_meaning_and_its_caveats(kind, mean):
    belief = sf.load(SAMPLES / f"belief-{kind}-v1.json")
    assert belief.mean().sel(outcome="good", group="f")[-1] == pytest.approx(mean, abs=1e-6)
    assert any("effective sample size" in caveat for caveat in belief.caveats)  # ten draws


@pytest.mark.parametrize("kind", MEANS)
def test_chains_of_the_wrong_shape_are_refused(kind, tmp_path):
    document = json.loads((SAMPLES / f"belief-{kind}-v1.json").read_bytes())
    document["chains"]["coords"]["group"].pop()
    (tmp_path / "belief.json").write_text(json.dumps(document))
    with pytest.raises(sf.FormatError, match="do not match their labels"):
        sf.load(tmp_path / "belief.json")
