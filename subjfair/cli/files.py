"""The options that say how to read a file, which every command has."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from subjfair.base.errors import InputError
from subjfair.cli.bundles import Bundle
from subjfair.cli.options import about_file, refuse_repeats


@dataclass(frozen=True)
class FileOptions(Bundle):
    """What a file cannot say of itself."""

    encoding: Annotated[
        str | None,
        about_file(
            metavar="NAME",
            help="Encoding of a CSV or TSV file that is not UTF-8, such as windows-1252 or utf-16.",
        ),
    ] = None
    decimal: Annotated[
        str | None,
        about_file(
            metavar="MARK",
            help="The file's decimal mark, '.' or ','. The other then separates thousands.",
        ),
    ] = None
    sheet: Annotated[
        str | None,
        about_file(metavar="NAME", help="The sheet of an xlsx file that holds the cases."),
    ] = None

    def read(self, path: Path, **wanted: Any) -> Any:
        """Return the table that `read_table` finds."""
        from subjfair.tables.files.reading import read_table

        return read_table(path, **wanted, **asdict(self))

    def read_audited(
        self,
        path: Path,
        sensitive: Sequence[str] | None,
        others: Sequence[str | None],
        clusters: str | None = None,
        *,
        needs_groups: bool = True,
    ) -> tuple[Any, list[str]]:
        """Return an audit's ``data``, and its sensitive columns. A None names no column."""
        from subjfair.base.progress import working

        groups = list(sensitive or ())
        if needs_groups and not groups:
            raise InputError("Give --sensitive, the column of each person's group.")
        refuse_repeats("sensitive", groups)
        columns = [name for name in (*others, *groups) if name is not None]
        ids = [clusters] if clusters and clusters not in columns else []
        with working("Reading"):
            return self.read(path, columns=columns, rest=True, text=ids), groups
