import os
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from hypothesis import settings

plt.switch_backend("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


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
