"""Run the examples of a page, and compare what they print with what the page shows.

    python -m docs.examples docs/audit.md README.md

rewrites the outputs that differ, and draws the pictures again. CONTRIBUTING.md gives the layout.
"""

import contextlib
import io
import os
import re
import shlex
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from typer.testing import CliRunner

from subjfair.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WIDTH = 100

BLOCK = re.compile(
    r"(?:^<!-- within (?P<tolerance>[\d.]+) -->\n+)?"
    r"^```(?P<kind>python|console)\n(?P<body>.*?)^```\n"
    r"(?P<output>\n```text\n(?P<shown>.*?)^```\n)?"
    r"(?:\n!\[[^\]]*\]\((?P<picture>[^)]*)\))?",
    re.M | re.S,
)
COMMAND = re.compile(r"^\$ subjfair (?P<code>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.M)
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?%?")
TOKEN = re.compile(rf"{NUMBER.pattern}|[^\W\d]+|\S")
OMITTED = re.compile(r"^ *\.\.\.\n", re.M)


@dataclass
class Example:
    kind: str  # "python", or "console" for a command
    code: str
    shown: str
    span: tuple[int, int]  # where in the page its output is, or would go
    tolerance: float
    picture: str | None = None


def examples(page):
    """Return a page's Python blocks and its `subjfair` commands, in order."""
    text = page.read_text("utf-8")
    found = []
    for block in BLOCK.finditer(text):
        tolerance = float(block["tolerance"] or 0)
        if block["kind"] == "python":
            closed = block.end("body") + len("```\n")
            span = (closed, max(closed, block.end("output")))
            shown = block["shown"] or ""
            found.append(Example("python", block["body"], shown, span, tolerance, block["picture"]))
            continue
        for command in COMMAND.finditer(text, *block.span("body")):
            code = command["code"].replace("\\\n", "")
            span = command.span("shown")
            found.append(Example("console", code, command["shown"], span, tolerance))
    return found


def run(page):
    """Run a page in the working folder. Yield each example, its output, and a command's notes."""
    namespace = {"__name__": "__main__"}
    with mock.patch.dict(os.environ, COLUMNS=str(WIDTH)):
        for example in examples(page):
            plt.close("all")
            if example.kind == "python":
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    exec(compile(example.code, page.name, "exec"), namespace)
                yield example, printed.getvalue(), ""
            else:
                result = CliRunner().invoke(app, shlex.split(example.code), catch_exceptions=False)
                assert result.exit_code == 0, result.output
                yield example, result.stdout, result.stderr


def shows(shown, printed, tolerance=0.0):
    """Whether the page shows what was printed. A line of three dots stands for any lines."""
    tokens = TOKEN.findall(printed)
    first, *later = [TOKEN.findall(part) for part in OMITTED.split(shown)]

    def is_at(part, start):
        found = tokens[start : start + len(part)]
        pairs = zip(part, found, strict=False)
        return len(found) == len(part) and all(agree(*pair, tolerance) for pair in pairs)

    if not is_at(first, 0):
        return False
    ends = {len(first)}
    for part in later:
        starts = range(min(ends), len(tokens) + 1)
        ends = {start + len(part) for start in starts if is_at(part, start)}
        if not ends:
            return False
    return len(tokens) in ends


def agree(shown, printed, tolerance):
    """Whether two words are equal, or two numbers are as close as rounding or sampling allows."""
    if not (NUMBER.fullmatch(shown) and NUMBER.fullmatch(printed)):
        return shown == printed
    decimals = len(shown.rstrip("%").partition(".")[2])
    # Another machine can round the last decimal the other way.
    rounding = 1.5 * 10**-decimals if decimals else 0
    value = float(shown.rstrip("%").replace(",", ""))
    difference = abs(value - float(printed.rstrip("%").replace(",", "")))
    scale = 100 if shown.endswith("%") else max(1, abs(value))
    return difference <= max(rounding, tolerance * scale)


def wrapped(line):
    """Wrap a sentence as a terminal would, and leave a row of a table whole."""
    line = line.rstrip()
    return line if "  " in line else textwrap.fill(line, WIDTH, break_on_hyphens=False)


def refresh(page):
    """Rewrite the outputs that differ, and save each picture."""
    outputs = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example, printed, _ in run(page):
            if example.picture:
                plt.savefig(page.parent / example.picture, dpi=90, bbox_inches="tight")
            if shows(example.shown, printed, example.tolerance):
                continue
            if OMITTED.search(example.shown):
                print(f"{page.name}: choose the lines to show from this output.\n{printed}")
            else:
                outputs.append((example, printed))

    text = page.read_text("utf-8")
    for example, printed in reversed(outputs):
        output = "".join(f"{wrapped(line)}\n" for line in printed.strip("\n").splitlines())
        if example.kind == "python" and output:
            output = f"\n```text\n{output}```\n"
        start, end = example.span
        text = text[:start] + output + text[end:]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
