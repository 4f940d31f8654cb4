import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import subjfair as sf
from subjfair.storage.certificates import SavedCertificate
from tests.certified.populations import population, sample, true_gap

JOINT = population(groups=4, shares=[0.5, 0.001, 0.1, 0.4])
SAMPLE = Path(__file__).parents[1] / "samples" / "certified-rule-v1.json"


@pytest.fixture(scope="module")
def belief():
    coords = {"group": ["north", "isle", "west", "south"]}
    counts = xr.DataArray(sample(JOINT, 5000), coords, ("cell", "outcome", "group"))
    return sf.DirichletNetwork().fit_counts(counts)


@pytest.fixture(scope="module")
def pooled(belief):
    return sf.certified_rule(belief, pool=["west", "isle"])


def test_a_tiny_group_is_named(belief):
    with pytest.warns(sf.SubjfairWarning, match="limiting group is 'isle'"):
        certificate = sf.certified_rule(belief, tolerance=0.02).certificate
    assert certificate.why_constant() in repr(certificate)


def test_a_pool_is_the_same_as_merged_counts(belief, pooled):
    counts = belief.counts.to_numpy()
    merged = np.stack([counts[..., 0], counts[..., 3], counts[..., 1] + counts[..., 2]], axis=-1)
    same = sf.certified_rule(sf.DirichletNetwork().fit_counts(merged))
    np.testing.assert_allclose(pooled.table.to_numpy(), same.table.to_numpy(), atol=0.01)
    assert pooled.certificate.groups == ("north", "south", "isle + west")
    assert "'isle', 'west' count as one group" in repr(pooled)


def test_a_group_left_out_is_named_and_the_rest_are_covered(belief):
    rule = sf.certified_rule(belief, leave_out="isle")
    assert "Nothing is promised to 'isle'" in rule.certificate.promise
    assert not rule.certificate.near_constant
    others = belief.draws(4000, rng=0).drop_sel(group="isle").to_numpy()
    assert (true_gap(rule.table.to_numpy(), others) <= 0.05).mean() > 0.94


def test_it_reports_every_gap_and_the_cost(belief, pooled):
    certificate = pooled.certificate
    gaps = certificate.to_pandas()
    assert gaps.index.tolist() == ["demographic_parity", "equal_opportunity", "equalized_odds"]
    assert gaps.eval("lower < mean < bound < upper").all()
    free, own = (sf.evaluate(r, belief, draws=1).utility for r in (sf.bayes_rule(belief), pooled))
    assert certificate.utility_given_up == pytest.approx(free - own)
    assert certificate.findings().assumed == certificate.assumptions


def test_it_is_saved_with_the_rule(pooled, tmp_path):
    pooled.save(tmp_path / "rule.json")
    loaded = sf.load(tmp_path / "rule.json")
    assert SavedCertificate.of(loaded.certificate) == SavedCertificate.of(pooled.certificate)
    pd.testing.assert_frame_equal(loaded.certificate.gaps, pooled.certificate.gaps)


def test_the_first_format_still_opens():
    certificate = sf.load(SAMPLE).certificate
    assert certificate.pooled == (("isle", "west"),)
    assert certificate.bound <= certificate.tolerance == 0.05


@pytest.mark.parametrize(
    "damage", [{"tolerance": "low"}, {"gaps": {}}, {"basis": "faith"}, {"utility": None}]
)
def test_a_damaged_certificate_is_refused(damage, tmp_path):
    document = json.loads(SAMPLE.read_text())
    document["certificate"] |= damage
    (tmp_path / "rule.json").write_text(json.dumps(document))
    with pytest.raises(sf.FormatError, match="damaged"):
        sf.load(tmp_path / "rule.json")


def test_one_unlucky_draw_does_not_deny_a_promise(belief, pooled):
    # About one draw in 25 is past the limit, as the certificate allows.
    assert not any(sf.evaluate(pooled, belief, draws=1, rng=seed).caveats for seed in range(100))


@pytest.mark.parametrize("options", [{"draws": 1}, {"credibility": 0.9999}])
def test_a_plain_breach_is_denied_however_few_the_draws(belief, pooled, options):
    # One group moves to the cell that is selected least, and the others to that selected most.
    p_action, counts = pooled.table[1].to_numpy(), 0 * belief.counts
    counts[p_action.argmin(), :, 0] = counts[p_action.argmax(), :, 1:] = 5000
    with pytest.warns(sf.SubjfairWarning, match="do not support the promise"):
        sf.evaluate(pooled, sf.DirichletNetwork().fit_counts(counts), rng=0, **options)


def test_a_cost_below_zero_is_not_printed_as_a_figure(pooled):
    free = pooled.certificate.unconstrained_utility
    dearer = replace(pooled.certificate, constrained=True, utility=free - 0.0026)
    cheaper = replace(dearer, utility=free + 0.0026)
    assert cheaper.utility_given_up == pytest.approx(-0.0026)
    assert "0.0026" in str(dearer)
    assert "0.0026" not in str(cheaper)
