"""The options that say how to read a file, which every command has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from subjfair.base.errors import InputError
from subjfair.cli.bundles import Bundle
from subjfair.cli.options import about_file, refuse_repeats, split_names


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
        about_file(metavar="NAME", help="The sheet of a workbook that holds the cases."),
    ] = None
    columns: Annotated[
        str | None,
        about_file(metavar="A,B,C", help="The names of all the columns, if there is no header."),
    ] = None
    missing: Annotated[
        list[str] | None,
        about_file(metavar="VALUE", help="What stands for missing, such as Exempt. Repeatable."),
    ] = None
    not_missing: Annotated[
        list[str] | None,
        about_file(metavar="LABEL", help="A label that only looks missing, as NA may. Repeatable."),
    ] = None

    def read(self, path: Path, **wanted: Any) -> Any:
        """Return the table in a file, a folder or a pattern. See `Request` for what is `wanted`."""
        from subjfair.tables.files.finding import find_files
        from subjfair.tables.files.reading import read_table

        return read_table(path, find_files(path), **wanted, **self._how())

    def stream(self, path: Path, **wanted: Any) -> Iterator[Any]:
        """Yield the table of `read` in batches of rows, once all of it has been checked."""
        from subjfair.tables.files.finding import find_files
        from subjfair.tables.files.reading import stream_table

        return stream_table(path, find_files(path), **wanted, **self._how())

    def read_audited(
        self,
        path: Path,
        sensitive: Sequence[str] | None,
        others: Sequence[str | None],
        clusters: str | None = None,
        *,
        needs_groups: bool = True,
        cut: tuple[str | None, Any] = (None, None),
    ) -> tuple[Any, list[str]]:
        """Return an audit's ``data``, and its sensitive columns. A None names no column.

        A large table comes counted, so pass it on as ``data`` and do not look inside. `cut` is
        a column of scores and its cut-off, if nothing else is asked of them.
        """
        from subjfair.tables.files.finding import find_files
        from subjfair.tables.files.reading import count_table
        from subjfair.tables.sources import CountedRows

        lists = list(sensitive or ())
        if needs_groups and not lists:
            raise InputError("Give --sensitive, the column of each person's group.")
        refuse_repeats("sensitive", lists)
        columns = [name for name in others if name is not None]
        ids = (
            [clusters]
            if clusters and clusters not in [*columns, *(split_names(lists) or ())]
            else []
        )
        wanted: dict[str, Any] = {"columns": columns, "lists": lists, "compared": columns}
        wanted["text"] = ids
        if isinstance(cut[1], float) and [*others, clusters].count(cut[0]) == 1 and cut[0]:
            wanted["cut"] = cut
        data = count_table(path, find_files(path), rest=True, **wanted, **self._how())
        return data, sensitive_columns(lists, data.table if isinstance(data, CountedRows) else data)

    def _how(self) -> dict[str, Any]:
        return {
            "header": None if self.columns is None else self.columns.split(","),
            "encoding": self.encoding,
            "decimal": self.decimal,
            "sheet": self.sheet,
            "missing": self.missing or (),
            "not_missing": self.not_missing or (),
        }


def sensitive_columns(typed: Sequence[str], table: Any) -> list[str]:
    """Return the columns that --sensitive names, in a table that was read with it as `lists`."""
    from subjfair.tables.files.request import split_lists

    names = split_lists(typed, table.columns)
    refuse_repeats("sensitive", names)
    return names
