"""What a command gave."""

import json
from pathlib import Path


def summary(result):
    assert result.exit_code == 0, result.stderr
    found = json.loads(result.stdout)
    return found | {"notes": []}


def assert_refused(run, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
