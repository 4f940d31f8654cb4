"""What a pooled audit does before and after it samples."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import subjfair as sf
from subjfair.auditing.decisions.draws import _names
from subjfair.auditing.decisions.pooled import traits_of
from subjfair.mcmc.pointwise import LooPoints
from tests.audit.rows import audit_of, totals_of

TABLE = totals_of(**dict.fromkeys(["ax", "ay", "bx", "by", "cx"], (14, 6, 4, 16)))
TABLE = TABLE.assign(first=TABLE.z.str[0], second=TABLE.z.str[1])
COLUMNS = ["first", "second"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("prior_scale", value) for value in (0, -1, np.nan, np.inf, 1e-300, "1", None)),
        ("target_accept", 1),
        ("draws", 0),
        ("chains", 2.5),
        ("init", "best"),
        ("nuts_sampler", "stan"),
        ("progressbar", "no"),
        ("target_acept", 0.9),
        ("random_seed", 1),
        ("var_names", ["rate"]),
        ("discard_tuned_samples", False),
    ],
)
def test_a_setting_that_is_unknown_or_unusable_is_refused(name, value):
    with pytest.raises(sf.InputError, match=name):
        sf.Pooling(**{name: value})


@pytest.mark.parametrize("pooling", [{"target_accept": 0.99}, sf.Pooling, 0.5, "yes"])
def test_pooling_is_a_flag_or_its_settings(pooling):
    with pytest.raises(sf.InputError, match="pooling"):
        audit_of(TABLE, pooling=pooling)


@pytest.mark.parametrize("pooling", [True, sf.Pooling()])
def test_what_the_model_cannot_do_is_refused(pooling):
    with pytest.raises(sf.InputError, match=r"at most 0\.999"):
        audit_of(TABLE, pooling=pooling, credibility=0.9999)
    with pytest.raises(sf.InputError, match="strata"):
        audit_of(TABLE, "first", pooling=pooling, strata="second")


def test_a_setting_of_pymcs_own_sampler_chooses_that_sampler():
    pooling = sf.Pooling(max_treedepth=12)
    assert pooling.sampler == {"target_accept": 0.95, "max_treedepth": 12, "nuts_sampler": "pymc"}
    assert pickle.loads(pickle.dumps(pooling)) == pooling != sf.Pooling()


def test_a_pool_keeps_the_traits_on_which_its_members_agree():
    groups = audit_of(TABLE, COLUMNS, pool=["b / x", "c / x"]).groups
    traits = traits_of(groups).values()
    found = {
        group: [trait.levels[trait.level[at]] for trait in traits]
        for at, group in enumerate(groups.compared)
    }
    assert sorted(found.values()) == [["a", "x"], ["a", "y"], ["b", "y"], ["b + c", "x"]]
    assert found["b / y"] == ["b", "y"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["group"], ["group"]),
        (["draw"], ["draw_column"]),
        (["group", "metric"], ["group_column", "metric_column"]),
        (["group", "group_column"], ["group_column_column", "group_column"]),
        (["age", "age_effect"], ["age", "age_effect_column"]),
        (["race/ethnicity", "rate"], ["race_ethnicity", "rate_column"]),
    ],
)
def test_a_column_keeps_its_name_unless_that_is_taken(columns, expected):
    table = pd.DataFrame(dict(zip(columns, [TABLE["first"], TABLE["second"]], strict=False)))
    groups = audit_of(table.join(TABLE[["y", "d", "w"]]), columns).groups
    traits = traits_of(groups)
    names = _names(groups, traits)
    assert [names[dim] for dim in traits] == expected


@pytest.mark.parametrize("scale", [1, 0.37, 1e4, 1e10])
def test_the_points_share_out_the_likelihood_that_was_fitted(scale):
    hits = scale * np.array([30.0, 0, 2, 0])
    misses = scale * np.array([20.0, 0, 8, 1])
    log_odds = np.array([0.3, 5, -1, -2])
    points = LooPoints.of(hits, misses, n_draws=1000)
    rate = special.expit(log_odds)
    expected = hits * stats.bernoulli.logpmf(1, rate) + misses * stats.bernoulli.logpmf(0, rate)
    np.testing.assert_allclose(np.bincount(points.group, points.log_likelihood(log_odds)), expected)
    assert len(points.group) <= 10_000
    assert (points.hits + points.misses > 0).all()
