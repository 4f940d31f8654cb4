"""The findings of several audits of the same people, such as one for each class, as one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from subjfair.base.types import FloatArray
from subjfair.presenting import units
from subjfair.presenting.blocks import Block, Detail, Facts, Field, Section, Table
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden, sentences_of


def joined_findings(
    parts: Mapping[str, Findings], noun: str, data: Callable[[], Mapping[str, Any]]
) -> Findings:
    """Put the verdicts of all `parts` first, and then each one's sections under its name.

    The `noun` says what a part is, and heads the column of their names.
    """
    first = next(iter(parts.values()))
    sections = [Section("The verdicts", partial(_verdicts, parts, noun), Detail.BRIEF)]
    for name, part in parts.items():
        for section in part.sections:
            if section.detail > Detail.BRIEF:
                sections.append(section._replace(heading=f"{name}: {_lower(section.heading)}"))
    assumptions = first.assumptions.plus(
        chain.from_iterable(part.assumptions for part in parts.values())
    )
    return replace(
        first,
        headline=_headline(parts),
        context=_paragraph({name: part.hidden.text(part.context) for name, part in parts.items()}),
        warnings=_once(part.warnings for part in parts.values()),
        sections=sections,
        caveats=_once(part.caveats for part in parts.values()),
        assumptions=assumptions,
        assumed=_once(part.assumed for part in parts.values()),
        columns={
            role: _once(part.columns.get(role, ()) for part in parts.values())
            for role in first.columns
        },
        data=data,
        fingerprints=partial(_fingerprints, parts),
        hidden=_hidden([part.hidden for part in parts.values()]),
    )


def _once(lists: Any) -> list[str]:
    return [*dict.fromkeys(chain.from_iterable(lists))]


def _lower(heading: str) -> str:
    return heading[:1].lower() + heading[1:]


def _headline(parts: Mapping[str, Findings]) -> str:
    """Join the headlines, and end with their provisos, once each."""
    texts = {}
    provisos = []
    for name, part in parts.items():
        text = part.hidden.text(part.headline)
        if part.proviso and part.proviso in text:
            text = text.replace(f" {part.proviso}", "")
            provisos.append(part.proviso)
        texts[name] = text
    return " ".join([_paragraph(texts), *dict.fromkeys(provisos)])


def _paragraph(texts: Mapping[str, str]) -> str:
    """Give each part's own sentences after its name, and those that all share once, at the end."""
    each = {name: sentences_of(text) for name, text in texts.items()}
    first, *others = each.values()
    shared = [sentence for sentence in first if all(sentence in other for other in others)]
    said = []
    for name, sentences in each.items():
        if own := [sentence for sentence in sentences if sentence not in shared]:
            said += [f"{name}:", *own]
    if said and any(shared):
        said.append("Throughout:")
    return " ".join([*said, *shared])


def _verdicts(parts: Mapping[str, Findings], noun: str) -> Iterator[Block]:
    """Yield the parts' brief forms, with their like tables stacked."""
    brief = [
        (name, block)
        for name, part in parts.items()
        for _, blocks in part.shown(Detail.BRIEF)
        for block in blocks
    ]
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    for name, block in brief:
        if isinstance(block, Table):
            alike = tables.setdefault((block.title, *block.header), [])
            alike += [[name, *row] for row in block.rows]
    for (title, *header), rows in tables.items():
        fields = [Field(heading, at, units.TEXT) for at, heading in enumerate([noun, *header])]
        name_their_parts = all(_lower(name) in first for name, first, *_ in rows)
        yield Table(title, pd.DataFrame(rows), fields[name_their_parts:])
    for name, block in brief:
        if isinstance(block, Facts):
            pairs = [(_of_part(name, figure), said) for figure, said in block.pairs]
            yield block._replace(pairs=pairs)
        elif not isinstance(block, Table):
            yield f"{name}: {block}" if isinstance(block, str) else block


def _of_part(name: str, figure: str) -> str:
    return figure if _lower(name) in figure else f"{name}, {_lower(figure)}"


def _fingerprints(parts: Mapping[str, Findings]) -> dict[str, tuple[Any, FloatArray]]:
    return {
        f"{name}: {_lower(kind)}": numbers
        for name, part in parts.items()
        for kind, numbers in part.fingerprints().items()
    }


def _hidden(each: list[Hidden]) -> Hidden:
    # Where parts differ on a group's size, the first one's is shown.
    return Hidden(
        groups={group: size for own in each[::-1] for group, size in own.groups.items()},
        parts={part: size for own in each[::-1] for part, size in own.parts.items()},
        gaps=any(own.gaps for own in each),
        verbatim=_once(own.verbatim for own in each),
    )
