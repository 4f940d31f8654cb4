"""The sections that every report has: what was read, hidden and assumed, and how to repeat it."""

import hashlib
import json
import platform
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any

import pandas as pd

from subjfair import __version__
from subjfair.base import wording
from subjfair.base.errors import Argument, spell
from subjfair.base.types import FilePath, FloatArray
from subjfair.base.wording import joined, title, words
from subjfair.presenting import units
from subjfair.presenting.blocks import HIDDEN, Block, Bullets, Facts, Field, Section, Table
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.tables.assumptions import Assumptions

_ROLES = {"y_true": "Outcomes", "sensitive_features": "Groups", "sample_weight": "Weights"}
_STATUS = {
    "stated": "Assumed",
    "refuted": "Refuted by the rows",
    "overruled": "Assumed, as asked",
    "allowed for": "False, and allowed for",
}


def for_report(findings: Findings, source: FilePath | None, hide_under: int) -> Findings:
    """Add those sections, and take a hidden group's figures out of the opening."""
    hidden = findings.hidden
    sections = [
        *findings.sections[:1],
        Section("What was read", partial(_read, findings.columns, source)),
        Section("Small groups", partial(_small_groups, hidden, hide_under)),
        *findings.sections[1:],
        Section("What this assumes", partial(_assumed, findings)),
        Section("Repeating this report", partial(_repeating, findings)),
    ]
    return replace(
        findings,
        headline=hidden.text(findings.headline),
        context=hidden.text(findings.context),
        warnings=[*dict.fromkeys(map(hidden.text, findings.warnings))],
        sections=sections,
    )


def listed_assumptions(assumptions: Assumptions, hidden: Hidden) -> Facts:
    """Return each assumption with its code, and what the rows show about it."""
    pairs = []
    for each in assumptions:
        text = f"That {each.statement} ({each.code}). {each.sign} {each.remedy}"
        pairs.append((_STATUS[each.status], hidden.text(" ".join(text.split()))))
    return Facts(pairs)


def fingerprint(labels: Any, table: FloatArray) -> str:
    """Hash labelled numbers. Ten figures ignore the order in which weights were summed."""
    digest = hashlib.sha256(json.dumps(labels).encode())
    digest.update(" ".join(f"{number:.10g}" for number in table.ravel().tolist()).encode())
    return digest.hexdigest()[:32]


def _read(columns: Mapping[str, list[str]], source: FilePath | None) -> Iterator[Block]:
    facts = [] if source is None else [("File", str(source))]
    facts += [(_ROLES.get(role, title(role)), joined(names)) for role, names in columns.items()]
    yield Facts(facts)


def _small_groups(hidden: Hidden, under: int) -> Iterator[Block]:
    if not hidden:
        return
    yield (
        f"The rates of under {under} people would show what became of each, so they are hidden. "
        "So are any others from which they could be found by subtraction. Such a row gives only "
        "the number of people in it, and plots leave it out."
    )
    sizes = ["few" if size is None else wording.count(size) for size in hidden.groups.values()]
    frame = pd.DataFrame({"group": pd.Series([*hidden.groups], dtype=object), "people": sizes})
    fields = [Field("Group", "group", units.TEXT), Field("People", "people", units.TEXT)]
    yield Table("Groups whose rates are hidden", frame, fields)
    if hidden.gaps:
        yield (
            "The verdicts still cover every group that was compared. The gaps behind them would "
            "give hidden rates away, and are shown once the small groups are pooled or left out."
        )
    show = Argument("hide_under", "{}=0", "{} 0")
    yield spell("Whoever holds the data can show everything with ", show, ".")


def _assumed(findings: Findings) -> Iterator[Block]:
    yield listed_assumptions(findings.assumptions, findings.hidden)
    yield Bullets([*map(findings.hidden.text, findings.assumed)])


def _repeating(findings: Findings) -> Iterator[Block]:
    yield "The same data, settings, seed and versions give the same figures."
    facts = []
    for name, value in findings.settings.items():
        if value not in (None, [], {}):
            facts.append((title(name), _setting(value)))
    fingerprints = findings.fingerprints()
    if fingerprints:
        yield (
            "A fingerprint is a hash of labelled counts or figures, so it does not depend on the "
            "order of the rows or the format of the file."
        )
    for name, numbers in fingerprints.items():
        # A hash of the counts would confirm a guess at the few that are hidden.
        is_hidden = findings.hidden and name != "Rule"
        facts.append((f"{name} fingerprint", HIDDEN if is_hidden else fingerprint(*numbers)))
    used = ["numpy", "scipy", "pandas", *(["pymc", "arviz"] if findings.sampled else [])]
    versions = [f"subjfair {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in used]
    yield Facts([*facts, ("Versions", ", ".join(versions))])


def _setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{words(name)} {_setting(each)}" for name, each in value.items())
    if isinstance(value, list):
        return joined(value) if value else "none"
    return f"{value:g}" if isinstance(value, float) else str(value)
