"""Run the demo, the tests or the static checks, in an environment made for the purpose.

    python3 scripts/run.py demo
    python3 scripts/run.py test [pytest arguments]
    python3 scripts/run.py check

The first run installs the pinned versions into .venv-X.Y, beside the source.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv-{}.{}".format(*sys.version_info)
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# For each task: what it installs, then its commands. Further arguments go to the last.
TASKS = {
    "demo": (".", [["subjfair", "demo"]]),
    "test": (".[test]", [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]]),
    "check": (
        ".[dev]",
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports", "--no-logo"]],
    ),
}


def run(program, *arguments):
    # The tests already run side by side, and threads within each would only contend.
    settings = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ}
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT, env=settings):
        sys.exit(status)


def install(task):
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = hashlib.sha256(recipe).hexdigest()[:16]
    # Each task needs all that the one before it does, so a later one's installation will do.
    enough = list(TASKS)[list(TASKS).index(task) :]
    if any((ENVIRONMENT / f"installed-{name}-{stamp}").exists() for name in enough):
        return
    print(f"Installing into {ENVIRONMENT.name}. The first time takes a few minutes.", flush=True)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    pinned = ["--constraint", "constraints.txt", "--editable", TASKS[task][0]]
    run("python", "-m", "pip", "install", "-qq", "--disable-pip-version-check", *pinned)
    (ENVIRONMENT / f"installed-{task}-{stamp}").touch()


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("subjfair needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    install(sys.argv[1])
    _, commands = TASKS[sys.argv[1]]
    for command in commands[:-1]:
        run(*command)
    run(*commands[-1], *sys.argv[2:])


if __name__ == "__main__":
    main()
