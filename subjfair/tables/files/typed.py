"""The table in a Parquet, Stata, SPSS or SAS file, written out as a text file would hold it."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.errors import InputError
from subjfair.tables.column import EXACT_BELOW, check_exact_ids
from subjfair.tables.files.finding import find_catalog
from subjfair.tables.files.parts import Part
from subjfair.tables.files.request import TEXT, RawTable, Request, count_named
from subjfair.tables.files.scales import without_scale_ends
from subjfair.tables.files.values import map_distinct, value_text

_BATCH = 2**17  # rows
_XPT_RECORD = 80  # bytes
_UNNAMED_INDEX = "__index_level_0__"


def open_parquet(path: Path, request: Request) -> RawTable:
    """Read the schema. An index that pandas gave no name is there if it is asked for as index."""
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            schema = pq.read_schema(file)
            n_rows = pq.read_metadata(file).num_rows
        levels = (schema.pandas_metadata or {}).get("index_columns")
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _damaged(error) from None
    stored = [name for name in schema.names if name != _UNNAMED_INDEX]
    header = [*stored]
    index = None
    counting = None
    match levels:
        case [str(name)] if name != _UNNAMED_INDEX:
            index = name
        case [level]:
            # Of evenly spaced ids, pandas stores only the first and the step.
            counting = level if isinstance(level, dict) else None
            name = str((counting or {}).get("name") or "index")
            intact = not counting or len(_span(counting)) == n_rows
            if intact and count_named([name], request.sought) > count_named([name], stored):
                header.append(name)
                stored.append(_UNNAMED_INDEX)

    def parts(positions: Sequence[int], n_whole: int) -> Iterator[Part]:
        used = [stored[at] for at in positions]
        done = 0
        try:
            with path.open("rb") as file:
                for whole in (True, False):
                    reader = pq.ParquetFile(file, pre_buffer=False)
                    end = 0
                    for batch in reader.iter_batches(_BATCH, columns=None if whole else used):
                        end += len(batch)
                        if whole and done >= n_whole:
                            break
                        if end > done:
                            yield convert(batch.slice(len(batch) - end + done), done, positions)
                            done = end
                    if done == n_rows:
                        return
        except (pa.ArrowException, OSError) as error:
            raise _damaged(error) from None

    def convert(batch: pa.RecordBatch, done: int, positions: Sequence[int]) -> Part:
        columns = {}
        for at, name in enumerate(stored):
            if counting and name == _UNNAMED_INDEX:
                values = pa.array(_span(counting)[done : done + len(batch)])
            elif found := batch.schema.get_all_field_indices(name):
                values = batch.column(found[stored[:at].count(name)])
            else:
                continue
            if at in positions:
                columns[at] = _as_text(header[at], values, request)
            elif pa.types.is_temporal(values.type):  # pandas cannot hold every date and time.
                columns[at] = values.view(f"int{values.type.bit_width}").to_pandas().array
            elif not pa.types.is_nested(values.type):
                columns[at] = values.to_pandas().array
        return Part(done + 1 + np.arange(len(batch)), columns)

    return RawTable(header, parts, n_rows // _BATCH + 1, tells_by="types", index=index)


def open_statistical(path: Path, request: Request) -> RawTable:
    """Read a Stata, SPSS or SAS file, with each value's label in its place."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError("Stata, SPSS and SAS files need: pip install 'subjfair[stats]'") from None

    if _is_cut_short(path):
        raise InputError(f"It is cut short, or not a {path.suffix} file.")
    options: dict[str, Any] = {"encoding": request.encoding}
    catalog = find_catalog(path)
    try:
        match path.suffix.lower():
            case ".dta":
                table, about = pyreadstat.read_dta(str(path), **options)
            case ".sav" | ".zsav":
                table, about = pyreadstat.read_sav(str(path), **options)
            case ".xpt":
                table, about = pyreadstat.read_xport(str(path), **options)
            case _:
                table, about = pyreadstat.read_sas7bdat(str(path), **options)
        labelling = pyreadstat.read_sas7bcat(str(catalog), **options)[1] if catalog else about
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        UnicodeError,
        OverflowError,
    ) as error:
        which = "It or its catalog" if catalog else "It"
        raise InputError(
            f"{which} is damaged, not a {path.suffix} file, or in need of --encoding: {error}."
        ) from None
    header = list(table.columns)

    def text(name: str) -> pa.Array:
        labels = labelling.value_labels.get(about.variable_to_label.get(name), {})
        labels = without_scale_ends(labels, table[name])
        if labels or table[name].dtype.kind not in "fi":
            cells = map_distinct(
                table[name], lambda value: value_text(labels.get(value, value), request.decimal)
            )
            return pa.array(cells.astype(TEXT).fillna("").tolist(), pa.large_string())
        single = about.readstat_variable_types[name] == "float"
        return _as_text(
            name, pa.array(table[name].astype(np.float32) if single else table[name]), request
        )

    def parts(positions: Sequence[int], _: int) -> Iterator[Part]:
        columns = {
            at: text(n) if at in positions else table[n].array for at, n in enumerate(header)
        }
        yield Part(1 + np.arange(len(table)), columns)

    return RawTable(header, parts, tells_by="types")


def _is_cut_short(path: Path) -> bool:
    """Spot what ReadStat lets pass: a .xpt without its last rows, or a .dta without its labels."""
    size = path.stat().st_size
    with path.open("rb") as file:
        tagged = file.read(11) == b"<stata_dta>"
        file.seek(max(0, size - _XPT_RECORD))
        if tagged and b"</stata_dta>" not in file.read():
            return True
    return path.suffix.lower() == ".xpt" and size % _XPT_RECORD > 0


def _span(counting: dict[str, Any]) -> range:
    return range(counting["start"], counting["stop"], counting["step"])


def _damaged(error: Exception) -> InputError:
    return InputError(f"It is damaged or not a Parquet file: {error}")


def _as_text(name: str, values: pa.Array, request: Request) -> pa.Array:
    """Write values in their shortest digits, so that a 32-bit 0.1 is the 0.1 of any other file."""
    kind = values.type
    exact = count_named([name], [*request.text, *request.labels])
    fractional = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    try:
        if getattr(kind, "storage_type", kind) == pa.binary(16):
            cells = getattr(values, "storage", values).to_pylist()
            text = pa.array([cell and str(UUID(bytes=cell)) for cell in cells], pa.string())
        elif exact and pa.types.is_decimal(kind):
            text = pa.array(map(_decimal_text, values.to_pylist()), pa.string())
        elif exact and fractional:
            check_exact_ids(values.to_pandas().rename(name))
            numbers = values.cast(pa.string()).cast(pa.float64()).to_pylist()
            text = pa.array((value_text(number, None) for number in numbers), pa.string())
        elif fractional:
            # Whole decimals lose their zeros, and inf stays a number, to be refused as one.
            text = pc.replace_substring_regex(
                values.cast(pa.string()), r"\.0+$|^(0)E-\d+$|^nan$", r"\1"
            )
            text = pc.replace_substring(text, "inf", "1e999")
            text = pc.replace_substring(text, ".", request.decimal or ".")
        else:
            text = values.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"Column {name!r} holds {kind}, not plain values.") from None
    return text.fill_null("").cast(pa.large_string())


def _decimal_text(number: Decimal | None) -> str:
    """Write a decimal as a float is written, or in full if that would round it."""
    if number is None:
        return ""
    if abs(number) < EXACT_BELOW and Decimal(short := value_text(float(number), None)) == number:
        return short
    whole, _, fraction = f"{number:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")
