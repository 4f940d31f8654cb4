import pytest


@pytest.fixture(scope="module")
def interpreted():
    """Run PyTensor's graphs in Python: on tables this small, compiling outlasts sampling."""
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield
