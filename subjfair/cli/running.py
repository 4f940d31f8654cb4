"""The one runner of every command that gives a result: it guards files, reports and prints."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from subjfair.base.errors import InputError
from subjfair.base.limits import HIDE_UNDER
from subjfair.cli.app import plain_messages, refuse_overwriting
from subjfair.cli.bundles import Bundle
from subjfair.cli.options import about_output

if TYPE_CHECKING:
    from subjfair.presenting.result import Result


@dataclass(frozen=True)
class OutputOptions(Bundle):
    """Where a command's findings go."""

    report: Annotated[
        Path | None, about_output(metavar="HTML", help="Also write a report to hand on.")
    ] = None
    notes: Annotated[
        list[str] | None,
        about_output(
            metavar="TEXT", help="A remark for the report, such as a justification. Repeatable."
        ),
    ] = None
    hide_under: Annotated[
        int,
        about_output(
            min=0, metavar="N", help="The report hides the rates of groups under N people."
        ),
    ] = HIDE_UNDER
    as_json: Annotated[
        bool, about_output("--json", help="Print the result as JSON, for programs.")
    ] = False


@dataclass
class Run:
    """A command at work."""

    output: OutputOptions
    source: Path
    notes: list[str]  # the warnings so far
    result: "Result | None" = None
    last_words: list[str] = field(default_factory=list)  # for a reader, after the findings

    def deliver(self, result: "Result") -> None:
        """Take the result, and write any report now, so that a failure can undo the command."""
        self.result = result
        if (path := self.output.report) is None:
            return
        from subjfair.base.progress import working
        from subjfair.report import write_report

        with working("Writing the report"):
            write_report(
                result,
                path,
                title=f"{result.findings().title}: {self.source.name}",
                source=self.source.name,
                notes=[*(self.output.notes or ()), *self.notes],
                hide_under=self.output.hide_under,
            )
        self.last_words.append(f"Wrote the report to {path}.")


@contextmanager
def running(
    output: OutputOptions, source: Path, *also_read: Path | None, **written: Path | None
) -> Iterator[Run]:
    """Run a command that reads `source`, and print what it delivers.

    The other files that it writes come under the names of their kinds, such as ``table``.
    """
    with plain_messages() as notes, _undone_without_memory(*written.values(), output.report):
        if output.report or any(written.values()):
            refuse_overwriting([source, *also_read], **written, report=output.report)
        if output.notes and output.report is None:
            raise InputError("--notes go into a report, so give --report too.")
        run = Run(output, source, notes)
        yield run

        from subjfair.presenting.json import as_json
        from subjfair.presenting.text import print_blocks, print_findings

        assert run.result is not None
        findings = run.result.findings()
        if output.as_json:
            typer.echo(as_json(findings, notes))
            return
        print_findings(findings)
        if run.last_words:
            print_blocks("", *run.last_words)


@contextmanager
def _undone_without_memory(*outputs: Path | None) -> Iterator[None]:
    """Remove the new files of a command that runs out of memory after it has written some."""
    new = [path for path in outputs if path and not path.exists()]
    try:
        yield
    except MemoryError:
        for path in new:
            path.unlink(missing_ok=True)
        raise
