import gc
import os
from contextlib import contextmanager
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

gc.set_threshold(100_000)
plt.switch_backend("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


class Reseeding:
    """Mix a number into each seed that reaches `default_rng`, and so into the samplers' seeds.

    Equal seeds still give equal draws, within one process.
    """

    def __init__(self, number):
        self.number, self.active, self.original = number, True, np.random.default_rng

    def default_rng(self, seed=None):
        if self.active and isinstance(seed, int | np.integer | list | tuple):
            seed = np.random.SeedSequence(seed, spawn_key=(self.number,))
        return self.original(seed)

    @contextmanager
    def within(self, node):
        before = self.active
        self.active = not (
            isinstance(node, pytest.DoctestItem) or node.get_closest_marker("fixed_seed")
        )
        try:
            yield
        finally:
            self.active = before

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        with self.within(item):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request):
        # A shared fixture follows its own scope, not whichever test asks for it first.
        with self.within(request.node):
            return (yield)

    def pytest_report_header(self):
        return f"reseed: {self.number}"


def pytest_addoption(parser):
    parser.addoption(
        "--reseed",
        type=int,
        default=0,
        metavar="N",
        help="mix N into every seed, except in doctests and tests marked fixed_seed",
    )


@pytest.hookimpl(tryfirst=True)  # before Hypothesis reads its seed
def pytest_configure(config):
    number = config.getoption("reseed")
    if number < 0:
        raise pytest.UsageError("--reseed takes a positive number, or 0 for the seeds as written.")
    if number:
        reseeding, patch = Reseeding(number), pytest.MonkeyPatch()
        patch.setattr(np.random, "default_rng", reseeding.default_rng)
        config.add_cleanup(patch.undo)
        config.pluginmanager.register(reseeding)
        config.option.hypothesis_seed = str(number)
        settings.register_profile("reseeded", settings.get_profile("seeded"), derandomize=False)
        settings.load_profile("reseeded")


def pytest_collection_finish():
    # Every library is loaded by now, and the collector need not walk them all again and again.
    gc.freeze()


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("SUBJFAIR_DATA")
    if not folder:
        pytest.skip("SUBJFAIR_DATA does not name the folder of real tables")
    return Path(folder)


@pytest.fixture
def compas(data_folder):
    return pd.read_csv(data_folder / "compas.csv")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
