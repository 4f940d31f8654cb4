"""Every released name, argument, command and flag is still there, and means the same."""

import builtins
import functools

import pytest

import subjfair as sf
from tests.released import calls, second

pytestmark = [
    pytest.mark.fixed_seed,
    pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning"),
]

INTERFACE = calls.recorded("interface.json")
NAMES = [name for name in INTERFACE if name.startswith("sf.")]
SAMPLED = {"Diagnostics", "HierarchicalBelief", "LogisticBelief", "ModelBelief"}


def named(path):
    return functools.reduce(getattr, path.split(".")[1:], sf)


def public_class(name):
    return getattr(sf, name, None) or getattr(sf.online, name, None) or getattr(builtins, name)


def assert_takes(now, then):
    """Every call that was right still is, and gets the same defaults."""
    positional = [each for each in then if "POSITIONAL" in each[1]]
    assert [each[:2] for each in now[: len(positional)]] == [each[:2] for each in positional]
    optional = [[name, kind, None] for name, kind, _ in now]  # A required one may gain a default.
    assert [each for each in then if each not in now + optional] == []
    required = [each for each in now if each[2] is None and not each[1].startswith("VAR")]
    assert [each for each in required if each not in then] == []


@pytest.mark.parametrize("path", NAMES)
def test_a_public_name_takes_the_same_arguments(path):
    module, _, name = path.rpartition(".")
    assert name in named(module).__all__
    if "parameters" in INTERFACE[path]:
        assert_takes(calls.parameters(named(path)), INTERFACE[path]["parameters"])
    for base in INTERFACE[path].get("bases", []):
        assert issubclass(named(path), public_class(base))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.pymc] * (name in SAMPLED))
        for name in INTERFACE
        if name not in NAMES
    ],
)
def test_an_object_has_the_same_members(name):
    instance, then = calls.makers()[name](), INTERFACE[name]
    if f"sf.{name}" in NAMES or f"sf.online.{name}" in NAMES:
        assert isinstance(instance, public_class(name))
    if then["fields"]:  # A named tuple is unpacked, so it cannot grow.
        assert list(instance) == [getattr(instance, field) for field in then["fields"]]
    for member, shape in then["members"].items():
        now = calls.shape_of(getattr(instance, member))
        assert now.keys() >= shape.keys(), member
        if "parameters" in shape:
            assert_takes(now["parameters"], shape["parameters"])
        elif "columns" in shape:
            assert now["index"] == shape["index"], member
            assert set(now["columns"]) >= set(shape["columns"]), member
        elif "dims" in shape:
            assert now == shape, member


def test_all_that_the_second_releases_reference_listed_is_still_listed():
    now = second.reference()
    for name, then in second.recorded("reference.json").items():
        owner, _, member = name.rpartition(".")
        if name not in now:  # A property may have become an attribute.
            assert member in now[owner]["attributes"], name
        # Its second argument may now be groups or ids, which test_shared_draws.py tries.
        if "parameters" in then and name != "CutoffRule.decide":
            assert_takes(now[name]["parameters"], then["parameters"])
        for attribute in then.get("attributes", []):
            assert attribute in now[name]["attributes"] or f"{name}.{attribute}" in now


@pytest.mark.parametrize(
    ("release", "command"),
    [(each, command) for each in (calls, second) for command in each.recorded("commands.json")],
)
def test_a_command_takes_the_same_flags(release, command):
    now = calls.commands()[command]
    then = release.recorded("commands.json")[command]
    for flag, was in then.items():  # A flag may have become optional, or repeatable.
        freer = [was | {"required": False}, was | {"repeats": True}]
        assert now.get(flag) in (was, *freer), flag
    assert [flag for flag in now.keys() - then.keys() if now[flag]["required"]] == []


@pytest.mark.slow
@pytest.mark.parametrize("line", calls.recorded("json-keys.json"))
def test_a_commands_json_has_lost_no_key(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert set(calls.recorded("json-keys.json")[line]) - set(calls.keys_of(line)) == set()
