"""What a fade means to a user. Its floors meet brute force in test_hindsight and test_floor."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import subjfair as sf


def test_a_guard_follows_a_market_down_at_the_stated_rate_and_only_the_weaker_audit_passes():
    guard = sf.HindsightGuard("euclidean", fade=0.25)
    made = [guard.decide([0], proposed).value for proposed in (1, 0, 0, 0, 0, 0)]
    assert made == [1, 0.75, 0.5, 0.25, 0, 0]

    def audit(fade):
        return sf.audit_hindsight([0] * 6, made, distance="euclidean", fade=fade)

    assert [audit(fade).passed for fade in (0, 0.2499, 0.25)] == [False, False, True]
    for shown in (repr(guard), repr(audit(0.2)), repr(audit(0.25)), audit(0.25)._repr_html_()):
        assert "weaker promise" in shown
    assert "weaker" not in repr(audit(0))


@pytest.mark.parametrize("fade", [-0.1, np.nan, np.inf, "0.1", None, True, [0.1], abs])
def test_a_bad_fade_is_refused(fade):
    with pytest.raises(sf.InputError, match="fade must be a finite number of at least 0"):
        sf.HindsightGuard("euclidean", fade=fade)
    with pytest.raises(sf.InputError, match="fade must be a finite number of at least 0"):
        sf.audit_hindsight([0], [0], distance="euclidean", fade=fade)


@pytest.mark.parametrize(("fade", "other"), [(0, 0.25), (0.25, 0), (0.25, 0.5)])
def test_a_ledger_opens_only_with_its_own_fade(fade, other, tmp_path):
    def opened(fade):
        return sf.HindsightGuard("euclidean", fade=fade, ledger=tmp_path / "guard.db")

    opened(fade).decide([0], 1)
    assert opened(fade).decide([0], 0).value == 1 - fade
    with pytest.raises(sf.InputError, match="they differ in fade"):
        opened(other)
    with closing(sqlite3.connect(tmp_path / "guard.db")) as database:
        (setup,) = database.execute("SELECT setup FROM events WHERE position = 1").fetchone()
    assert ("fade" in json.loads(setup)) == bool(fade)
