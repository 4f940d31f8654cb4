"""The package as a user gets it: from a wheel, away from the checkout."""

import inspect
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import subjfair as sf
from docs import interface
from scripts import run

ROOT = Path(__file__).parents[1]


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    name = python(
        "import sys, hatchling.build as b; print(b.build_wheel(sys.argv[1]))", folder, cwd=ROOT
    )
    with zipfile.ZipFile(folder / name.strip()) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_only_the_typed_package(unpacked):
    names = {path.name for path in unpacked.iterdir()}
    assert names == {"subjfair", f"subjfair-{sf.__version__}.dist-info"}
    assert (unpacked / "subjfair" / "py.typed").exists()


@pytest.mark.slow
def test_the_main_job_runs_from_the_wheel(unpacked, tmp_path):
    sf.datasets.make_lending(500, rng=0).to_csv(tmp_path / "cases.csv", index=False)
    code = f"import subjfair.cli as c; assert c.__file__.startswith({str(unpacked)!r}); c.main()"
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(unpacked)}}
    fit = "fit cases.csv --outcome repaid --sensitive group --out rule.json --report report.html"
    python(code, *fit.split(), **options)
    assert "Wrote 500" in python(code, "decide", "rule.json", "cases.csv", "--out=d.csv", **options)
    assert "minority" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "unneeded"),
    [
        ("import subjfair.cli", {"pandas", "scipy", "xarray"}),
        (
            "import subjfair as sf; sf.credible_rule(sf.datasets.lending_population())",
            {"arviz", "cvxpy", "matplotlib", "pymc", "sklearn"},
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unneeded):
    assert not unneeded & set(python(f"{code}; import sys; print(*sys.modules)").split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "derived"),
    [
        ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"),
        ("UV_DEFAULT_INDEX", "PIP_INDEX_URL"),
        ("pip.conf", "UV_DEFAULT_INDEX"),
    ],
)
def test_one_setting_names_a_mirror_to_both_installers(given, derived, tmp_path, monkeypatch):
    address = tmp_path.as_uri()
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    if given == "pip.conf":
        (tmp_path / given).write_text(f"[install]\nindex-url = {address}\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / given))
    else:
        monkeypatch.setenv(given, address)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert run.mirror(sys.executable) == {derived: address}


def test_every_attribute_without_an_underscore_is_documented_or_declared_internal():
    """What the reference lists must last for ever, so nothing gets in or out by accident."""
    public = [value for *_, value in interface.public_names()]
    for cls in filter(inspect.isclass, [*public, *interface.result_types(public)]):
        ours = [base for base in cls.__mro__ if base.__module__.startswith("subjfair")]
        names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
        names -= {name for name, *_ in interface.members(cls)} | interface.ON_EVERY_RESULT
        names -= interface.internal(cls)
        words = set(re.findall(r"\w+", " ".join(base.__doc__ for base in ours)))
        unlisted = {name for name in names - words if not name.startswith(("_", "set_"))}
        assert not unlisted, cls
