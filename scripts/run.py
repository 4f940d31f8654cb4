"""Run the demo, the tests or the static checks, or build the site, each in its own environment.

    python3 scripts/run.py demo
    python3 scripts/run.py test [pytest arguments]
    python3 scripts/run.py slow [pytest arguments]
    python3 scripts/run.py check
    python3 scripts/run.py site
    python3.11 scripts/run.py lowest [pytest arguments]
    python3 scripts/run.py unpinned

`test` leaves the tests that are marked slow to `slow`.

The first run installs the pinned versions into .venv-X.Y, beside the source. `lowest` tests in
.venv-lowest, where each dependency is at the lowest version that pyproject.toml allows. `unpinned`
installs as a user does, afresh and with no pins, and samples from a PyMC model.

pip installs uv, which installs the rest. Behind a mirror, one setting serves both: pip's index-url,
PIP_INDEX_URL or UV_DEFAULT_INDEX.
"""

import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOWEST = sys.argv[1:2] == ["lowest"]
UNPINNED = sys.argv[1:2] == ["unpinned"]
NAME = sys.argv[1] if LOWEST or UNPINNED else "{}.{}".format(*sys.version_info)
ENVIRONMENT = ROOT / f".venv-{NAME}"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
# The lowest versions skip the slowest tests. Of those that use PyMC, they run a few quick files.
BROAD = (
    "not (notebook or test_ledger or test_regret)"
    " and (not pymc or test_arviz or test_from_pymc or test_divergences)"
)

QUICK = {
    # The tests already run side by side, and threads within each would only contend.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # On models this small, optimising PyTensor's C code takes longer than running it.
    "PYTENSOR_FLAGS": "gcc__cxxflags=-g0 -O1 -std=c++11,traceback__limit=0",
}

# For each task: what it installs, then its commands. Further arguments go to the last.
TASKS = {
    "demo": (".", [["subjfair", "demo"]]),
    "test": (".[test]", [[*PYTEST, "-m", "not slow"]]),
    "slow": (".[test]", [[*PYTEST, "-m", "slow"]]),
    "check": (
        ".[dev]",
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports", "--no-logo"]],
    ),
    "site": (".[dev]", [["sphinx-build", "-qEW", "--keep-going", "-c", "docs", ".", "site"]]),
    # Old libraries use what their newer neighbours deprecate.
    "lowest": (".[test]", [[*PYTEST, "-W", "ignore::DeprecationWarning", "-k", BROAD]]),
    "unpinned": (".", [["python", "-I", "scripts/sample.py"]]),
}


def run(program, *arguments, **variables):
    # Nothing is compiled on installing, so each module must keep its bytecode once it is imported.
    settings = {**QUICK, **os.environ, **variables, "PYTHONDONTWRITEBYTECODE": ""}
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT, env=settings):
        sys.exit(status)


def lowest_pins():
    """Return constraints.txt, with each direct dependency moved to its declared floor."""
    import tomllib  # Not at the top, so that an older Python reaches the message below.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    floors = {}
    for dependency in project["dependencies"]:
        if not (found := re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", dependency)):
            sys.exit(f"Give {dependency!r} a lowest version in pyproject.toml, as name>=version.")
        floors[found[1]] = found[2]
    pinned = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    # Each numba needs an llvmlite of its own.
    others = [line for line in pinned if line.partition("==")[0] not in (*floors, "llvmlite")]
    return "\n".join([*others, *(f"{name}=={floor}" for name, floor in floors.items())])


def mirror(python):
    """Return the variables that tell pip or uv of a mirror which only the other was given."""
    listed = subprocess.check_output([python, "-m", "pip", "config", "list"], text=True)
    indexes = dict(re.findall(r"^(\S+)\.index-url='(.*)'$", listed, re.MULTILINE))
    for_pip = indexes.get(":env:") or indexes.get("install") or indexes.get("global")
    for_uv = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    if for_uv and not for_pip:
        return {"PIP_INDEX_URL": re.sub(r"^[\w-]+=", "", for_uv)}  # uv allows name=address.
    if for_pip and not for_uv:
        return {"UV_DEFAULT_INDEX": for_pip}
    return {}


def install_with_uv(pinned, *wanted):
    print(f"Installing into {ENVIRONMENT.name}.", flush=True)
    index = mirror(PROGRAMS / "python")
    pip = ["-m", "pip", "install", "-qq", "--disable-pip-version-check"]
    into = ["--python", ENVIRONMENT, "--link-mode=copy", "--system-certs"]
    try:
        run("python", *pip, *pinned, "uv", **index)
        run("uv", "pip", "install", "-q", *into, *pinned, *wanted, **index)
    except SystemExit:
        sys.exit("Installing failed. If you are behind a mirror, set PIP_INDEX_URL to its address.")


def install(task):
    if UNPINNED:
        venv.create(ENVIRONMENT, with_pip=True, clear=True)
        install_with_uv([], TASKS[task][0])
        return
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = hashlib.sha256(recipe).hexdigest()[:16]
    # Each task needs all that the one before it does, so a later one's installation will do.
    first_alike = {"slow": "test", "site": "check"}.get(task, task)
    enough = list(TASKS)[list(TASKS).index(first_alike) :]
    if any((ENVIRONMENT / f"installed-{name}-{stamp}").exists() for name in enough):
        return
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    pinned = ["--constraint", "constraints.txt"]
    if LOWEST:
        (ENVIRONMENT / "pins.txt").write_text(lowest_pins(), encoding="utf-8")
        pinned = ["--constraint", ENVIRONMENT / "pins.txt"]
    install_with_uv(pinned, "--editable", TASKS[task][0])
    (ENVIRONMENT / f"installed-{task}-{stamp}").touch()


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("subjfair needs Python 3.11 or later.")
    if LOWEST and sys.version_info[:2] != (3, 11):
        sys.exit("The lowest versions are those for Python 3.11, so run this with python3.11.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    install(sys.argv[1])
    _, commands = TASKS[sys.argv[1]]
    for command in commands[:-1]:
        run(*command)
    run(*commands[-1], *sys.argv[2:])


if __name__ == "__main__":
    main()
