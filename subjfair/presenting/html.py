"""Findings as HTML: a fragment in a notebook, and a report that stands alone."""

import base64
import datetime
import io
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from subjfair import __version__
from subjfair.base.display import printable
from subjfair.presenting.blocks import Detail, Figure
from subjfair.presenting.findings import Findings

# Text is left to the browser, which has fonts for scripts that matplotlib's lacks.
_SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "subjfair", "text.usetex": False}


def as_fragment(findings: Findings) -> str:
    """Return the brief form."""
    blocks = [block for _, blocks in findings.shown(Detail.BRIEF) for block in blocks]
    return _templates().get_template("fragment.html.jinja").render(findings=findings, blocks=blocks)


def as_report(each: Sequence[Findings], title: str, notes: Sequence[str]) -> str:
    """Return one document, in which every value is escaped. Several findings get contents."""
    for findings in each:  # A note may be about any of them.
        notes = [findings.hidden.text(note) for note in notes]
    chapters = [(findings, [*findings.shown(Detail.REPORT)]) for findings in each]
    if len(each) == 1:
        notes = [note for note in notes if note not in each[0].warnings]
    return (
        _templates()
        .get_template("page.html.jinja")
        .render(
            chapters=chapters,
            title=title,
            notes=[*dict.fromkeys(notes)],
            version=__version__,
            date=datetime.date.today().isoformat(),
        )
    )


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("subjfair.presenting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["address"] = _address
    return environment


def _address(figure: Figure) -> str:
    """Draw a figure as SVG, in an address that holds the whole image, and leave none open."""
    import matplotlib.pyplot as plt

    image = io.BytesIO()
    with plt.ioff(), plt.style.context(["default", _SVG_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        drawn = figure.draw().figure
        try:
            drawn.savefig(image, format="svg", metadata={"Date": None})
        finally:
            plt.close(drawn)
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
