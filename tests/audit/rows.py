"""Small tables with known counts, and a way to run the command on them."""

import json

import pandas as pd
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app

GAPS = ["demographic_parity", "equal_opportunity", "equalized_odds"]


def rows_of(**groups):
    """Each group is (true positives, false negatives, false positives, true negatives)."""
    cells = [(1, 1), (1, 0), (0, 1), (0, 0)]
    rows = [
        (y, d, name)
        for name, counts in groups.items()
        for (y, d), n in zip(cells, counts, strict=True)
        for _ in range(n)
    ]
    return pd.DataFrame(rows, columns=["y", "d", "z"])


def totals_of(**groups):
    """The same, as one row for each count."""
    table = rows_of(**dict.fromkeys(groups, (1, 1, 1, 1)))
    return table.assign(w=[n for counts in groups.values() for n in counts])


def audit_of(table, groups="z", **options):
    counts = "w" if "w" in table else None
    options = {"counts": counts, "rng": 0, **options}
    return sf.audit("y", "d", sensitive_features=groups, data=table, **options)


def run(path, *options, groups=("z",)):
    named = [part for group in groups for part in ("--sensitive", group)]
    command = ["audit", str(path), "--outcome", "y", "--decision", "d", *named, *map(str, options)]
    return CliRunner().invoke(app, command, env={"COLUMNS": "200"})


def run_json(path, *options, **named):
    done = run(path, "--json", *options, **named)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def assert_same(first, second):
    for table in ("by_group", "gaps", "reasons", "selection"):
        pd.testing.assert_frame_equal(getattr(first, table), getattr(second, table))
