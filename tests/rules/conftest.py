import warnings

import pytest

import subjfair as sf


@pytest.fixture(autouse=True)
def _allow_constant_rules():
    """Random problems often have a constant optimum. The warning has tests of its own."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* nearly constant", sf.SubjfairWarning)
        yield
