"""`subjfair monitor`: add a batch of decisions to a saved monitor, or show it."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from subjfair.base.errors import Argument, InputError
from subjfair.cli import options
from subjfair.cli.app import app
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.group_options import NamedGroupOptions, about_groups, read_reference
from subjfair.cli.options import Positive, about_cases, split_names
from subjfair.cli.promise_options import ParityOptions
from subjfair.cli.proxy_columns import ProxyColumns, about_incomplete, columns_by_group
from subjfair.cli.row_options import RowOptions
from subjfair.cli.running import OutputOptions, running
from subjfair.cli.sections import Sectioned

_PROXY = "group_probabilities"


@app.command(cls=Sectioned)
@with_bundles
def monitor(
    state: Annotated[
        Path, typer.Argument(metavar="STATE", help="The monitor's file. The first batch makes it.")
    ],
    batch: Annotated[
        Path | None, typer.Argument(metavar="[BATCH]", help="A table of new decisions.")
    ] = None,
    name: Annotated[
        str | None, about_cases(metavar="TEXT", help="The batch's own name, such as 2027-03.")
    ] = None,
    decision: Annotated[str | None, about_cases(metavar="COL", help="What was decided.")] = None,
    outcome: Annotated[str | None, about_cases(metavar="COL", help="What happened.")] = None,
    positive: Positive = None,
    selected: options.Selected = None,
    cutoff: Annotated[
        float | None, about_cases(help="The decisions are scores, selected from this one up.")
    ] = None,
    randomized: options.Randomized = False,
    *,
    rows: RowOptions,
    groups: NamedGroupOptions,
    reference: Annotated[
        list[str] | None,
        about_groups(
            metavar="COL=GROUP",
            help="As race=White, repeated for each class, it watches each class against its "
            "reference, and crosses nothing.",
        ),
    ] = None,
    group_probabilities: ProxyColumns = None,
    proxy_assumption: Annotated[
        str | None,
        about_incomplete(
            metavar="HOW", help="Give bracket to watch groups by their probabilities."
        ),
    ] = None,
    parity: ParityOptions,
    credibility: Annotated[
        float | None, typer.Option(help="How sure a verdict must be.  [default: 0.95]")
    ] = None,
    output: OutputOptions,
    file: FileOptions,
) -> None:
    """Add a batch, and give a verdict that stays valid however often it is read.

    The first batch fixes the settings and the columns, so later ones need no options. With no
    batch, it shows the monitor as it stands.
    """
    with running(output, state, batch) as run:
        from subjfair.auditing.monitor.monitor import Monitor
        from subjfair.promises.promise import Gap
        from subjfair.storage.monitors import open_monitor, writing_lock

        if batch is None and name is not None:
            raise InputError("--name names a batch, but none is given.")
        settings: dict[str, Any] = {"credibility": credibility, **groups.keywords()}
        settings |= {"cutoff": cutoff, "positive": positive, "selected": selected}
        settings["randomized"] = randomized or None
        settings["proxy_assumption"] = proxy_assumption
        settings = {key: value for key, value in settings.items() if value not in (None, [])}
        named = {"y_true": outcome, "decisions": decision}
        named |= {"counts": rows.counts, "sample_weight": rows.weights, "clusters": rows.clusters}
        columns = {role: [column] for role, column in named.items() if column is not None}
        columns |= {"sensitive_features": groups.sensitive} if groups.sensitive else {}
        with nullcontext() if batch is None else writing_lock(state):
            watched = open_monitor(state) if state.exists() else None
            proxy = _proxy_columns(group_probabilities, watched)
            if reference:
                known = watched.batches.columns if watched else {}
                if proxy:  # Its class is no column, and so can have any name.
                    sensitive = [each.partition("=")[0] for each in reference]
                else:
                    sensitive = (known | columns).get("sensitive_features") or groups.columns()
                settings["reference"] = read_reference(reference, split_names(sensitive) or ())
            if watched:
                saved = watched.batches.settings
                saved.refuse_changes(settings | {"promises": parity.promises(saved.promises)})
            elif batch is None:
                raise InputError(f"There is no monitor at {state}. Give a batch to start one.")
            else:
                watched = Monitor(parity.promises() or Gap("demographic_parity"), **settings)
            columns = _with_saved_columns(columns, watched.batches)
            if batch is not None:
                remembered = outcome is None and "y_true" in columns
                _add(
                    watched,
                    batch,
                    name,
                    columns,
                    proxy,
                    rows.assume,
                    file,
                    may_lack_outcomes=remembered,
                )
            run.deliver(watched)  # First, so that a command that fails has added nothing.
            if batch is not None:
                watched.save(state)


def _proxy_columns(typed: list[str] | None, watched: Any) -> dict[Any, str]:
    """Return the column of each group's probability, as it was saved or else as it is typed."""
    given = columns_by_group(typed)
    if not watched or _PROXY not in watched.batches.columns:
        return given
    saved = dict(zip(watched.batches.groups.labels, watched.batches.columns[_PROXY], strict=True))
    if given and given != {str(group): column for group, column in saved.items()}:
        reads = ",".join(f"{group}={column}" for group, column in saved.items())
        fault = f" differs from {reads}, which this monitor reads."
        raise InputError(Argument(_PROXY), fault, " To change it, start a new monitor.")
    return saved


def _with_saved_columns(given: dict[str, list[str]], batches: Any) -> dict[str, list[str]]:
    saved = dict(batches.columns)
    for role in given.keys() & saved.keys():
        if sorted(split_names(given[role]) or ()) != sorted(split_names(saved[role]) or ()):
            option = Argument("decision" if role == "decisions" else role)
            fault = (
                f" is {', '.join(given[role])}, but this monitor reads {', '.join(saved[role])}."
            )
            raise InputError(option, fault, " To change it, start a new monitor.")
    if given.keys() & {"counts", "sample_weight"}:  # One takes the place of the other.
        saved.pop("counts", None)
        saved.pop("sample_weight", None)
    if not batches.settings.needs_outcomes:
        saved.pop("y_true", None)
    return saved | given


def _add(
    watched: Any,
    batch: Path,
    name: str | None,
    columns: dict[str, list[str]],
    proxy: dict[Any, str],
    assume: list[str] | None,
    file: FileOptions,
    *,
    may_lack_outcomes: bool,
) -> None:
    column = {role: names[0] for role, names in columns.items()}
    outcome = column.get("y_true")
    decision = column.get("decisions")
    rows = RowOptions(
        counts=column.get("counts"),
        weights=column.get("sample_weight"),
        clusters=column.get("clusters"),
        assume=assume,
    )
    if decision is None:
        raise InputError("Give --decision, the column of what was decided.")
    sensitive = columns.get("sensitive_features")
    watched.batches.settings.check_groups(proxy or None)
    others = [decision, *rows.columns, *proxy.values()]
    read = partial(file.read_audited, batch, clusters=rows.clusters, needs_groups=not proxy)
    try:
        table, sensitive = read(sensitive, [outcome, *others])
    except InputError:
        if not may_lack_outcomes:
            raise
        table, sensitive = read(sensitive, others)
        if _has_column(table, outcome):
            raise
        outcome = None
    watched.update(
        outcome,
        decision,
        sensitive_features=sensitive or None,
        group_probabilities=proxy or None,
        data=table,
        name=name,
        **rows.keywords(),
    )


def _has_column(table: Any, name: str | None) -> bool:
    from subjfair.tables.sources import CountedRows
    from subjfair.tables.spelling import fold

    first = table.source.first_rows() if isinstance(table, CountedRows) else table
    return fold(str(name)) in {fold(str(column)) for column in first}
