"""The parts of a report, and how they become HTML."""

import base64
import datetime
import hashlib
import io
import json
import platform
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib import metadata, resources
from typing import Any, NamedTuple

import jinja2
import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from subjfair import __version__
from subjfair.base.display import printable
from subjfair.base.types import FilePath, FloatArray
from subjfair.base.wording import TextTable, joined, title, words
from subjfair.mcmc.diagnostics import Diagnostics

# Past these, a picture no longer fits a page or the page drowns in them. The tables stay whole.
MOST_PLOTTED_GROUPS = 30
MOST_PLOTS = 6

_ROLES = {"y_true": "Outcomes", "sensitive_features": "Groups", "sample_weight": "Weights"}

# Text is left to the browser, which has fonts for scripts that matplotlib's lacks.
_SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "subjfair", "text.usetex": False}


class Picture(NamedTuple):
    """A plot, as an address that holds the whole image."""

    source: str
    description: str


class Bullets(NamedTuple):
    """A list of points."""

    points: Sequence[str]


class Facts(NamedTuple):
    """Names and their values."""

    pairs: Sequence[tuple[str, str]]


Block = str | TextTable | Picture | Bullets | Facts


class Section(NamedTuple):
    """A heading and what stands under it."""

    heading: str
    blocks: Sequence[Block]


class Page(NamedTuple):
    """A whole report."""

    title: str
    verdict: str
    context: str
    warnings: Sequence[str]
    sections: Sequence[Section]
    without_hidden: Callable[[str], str] = str  # takes small groups' figures out of a remark


def render(page: Page, title: str | None, notes: Sequence[str]) -> str:
    """Return the page as HTML, in which every value is escaped."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(str(value)),
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    template = resources.files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        page=page,
        title=title or page.title,
        notes=list(dict.fromkeys(map(page.without_hidden, [*page.warnings, *notes]))),
        version=__version__,
        date=datetime.date.today().isoformat(),
    )


def with_source(page: Page, source: FilePath | None, columns: Mapping[str, list[str]]) -> Page:
    """Name the file and the columns that an audit read, after its first section."""
    facts = [] if source is None else [("File", str(source))]
    facts += [(_ROLES.get(role, title(role)), joined(names)) for role, names in columns.items()]
    named = [Section("What was audited", [Facts(facts)])] if facts else []
    return page._replace(sections=[page.sections[0], *named, *page.sections[1:]])


def picture(draw: Callable[[], Axes], description: str) -> Picture:
    """Draw a plot as SVG, and leave no figure open."""
    image = io.BytesIO()
    with plt.ioff(), plt.style.context(["default", _SVG_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        figure: Any = draw().figure
        try:
            figure.savefig(image, format="svg", metadata={"Date": None})
        finally:
            plt.close(figure)
    encoded = base64.b64encode(image.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", description)


def rate_blocks(
    tables: dict[str, TextTable], draw: Callable[[str], Axes] | None
) -> list[TextTable | Picture]:
    """Return each metric's table, followed by its plot where there is room."""
    blocks: list[TextTable | Picture] = []
    for i, (metric, table) in enumerate(tables.items()):
        blocks.append(table)
        if draw and i < MOST_PLOTS and len(table.rows) <= MOST_PLOTTED_GROUPS:
            caption = f"The {words(metric)} in each group. A longer line is a less certain figure."
            blocks.append(picture(partial(draw, metric), caption))
    return blocks


def mcmc_blocks(checks: Diagnostics) -> list[Block]:
    """Return the checks on an MCMC fit."""
    rows = [
        [words(str(name)), f"{r_hat:.3f}", f"{bulk:,.0f}", f"{tail:,.0f}"]
        for name, r_hat, bulk, tail in checks.table[["r_hat", "ess_bulk", "ess_tail"]].itertuples()
    ]
    return [
        f"The model was fitted by simulation (MCMC): {checks.describe()}",
        TextTable(
            "R-hat near 1 means that independent runs agree; effective draws should be hundreds",
            ["Quantity", "R-hat", "Effective draws", "In the tails"],
            rows,
        ),
    ]


def fingerprint(labels: Any, table: FloatArray) -> str:
    """Hash labelled numbers. Ten figures ignore the order in which weights were summed."""
    digest = hashlib.sha256(json.dumps(labels).encode())
    digest.update(" ".join(f"{number:.10g}" for number in table.ravel().tolist()).encode())
    return digest.hexdigest()[:32]


def repeat_section(facts: Iterable[tuple[str, str]], *, mcmc: bool, data: bool = True) -> Section:
    """Return what repeating the work takes."""
    used = ["numpy", "scipy", "pandas", *(["pymc", "arviz"] if mcmc else [])]
    versions = [f"subjfair {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in used]
    text = (
        "The same data, settings, seed and versions give the same figures. The data's "
        "fingerprint is a hash of its labelled counts, so it does not depend on the "
        "order of the rows or the format of the file."
        if data
        else "The rule's file holds every figure here, except any from further cases."
    )
    versioned = Facts([*facts, ("Versions", ", ".join(versions))])
    return Section("Repeating this report", [text, versioned])
