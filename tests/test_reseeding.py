"""`--reseed` reaches every seed that it should, and no other."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROBE = '''
"""
>>> as_written(np.random.default_rng(7))
True
"""
import numpy as np
import pytest
from hypothesis import core, settings

def as_written(rng, seed=7):
    return rng.random() == np.random.Generator(np.random.PCG64(seed)).random()

AT_COLLECTION = np.random.default_rng(7)

@pytest.fixture(scope="module")
def shared():
    return np.random.default_rng(7)

@pytest.mark.fixed_seed
def test_fixed(shared):
    assert as_written(np.random.default_rng(7))
    assert not as_written(shared)

def test_mixed():
    assert not as_written(AT_COLLECTION)
    assert not as_written(np.random.default_rng(np.int64(7)))
    assert not as_written(np.random.default_rng([7, 1]), [7, 1])
    assert np.random.default_rng(7).random() == np.random.default_rng(7).random()
    assert np.random.default_rng(AT_COLLECTION) is AT_COLLECTION
    assert (core.global_force_seed, settings().derandomize) == (3, False)
'''


@pytest.mark.slow
def test_reseeding_spares_only_doctests_and_marked_tests(tmp_path):
    (tmp_path / "conftest.py").write_bytes((ROOT / "conftest.py").read_bytes())
    (tmp_path / "test_probe.py").write_text(PROBE)
    command = [sys.executable, "-m", "pytest", "--doctest-modules", "--reseed=3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "3 passed" in done.stdout, done.stdout
