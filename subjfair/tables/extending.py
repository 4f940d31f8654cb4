"""Adding a column of labels to a table, in the engine that holds it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.types import IntArray
from subjfair.tables.engines import to_pandas

_ROWS_AT_ONCE = 100_000  # in pandas


class EngineColumn(NamedTuple):
    """A column of an engine's table, as an expression can read it."""

    values: nw.Expr
    dtype: Any


EngineColumns = Mapping[str, EngineColumn]


@dataclass(frozen=True)
class NewColumn:
    """A column that gives each row one of the `labels`, from the columns that it `reads`."""

    name: str
    labels: Sequence[Any]  # of one type
    reads: Sequence[str]
    #: Returns each row's position among the labels, or refuses the rows.
    choose: Callable[[pd.DataFrame], IntArray]
    #: Returns the same as an expression, if there is one, with −1 for a row to refuse.
    express: Callable[[EngineColumns], nw.Expr | None]
    refusal: str  # of such a row, where the engine cannot raise Python's errors

    def added_to(self, data: Any) -> Any:
        """Return the table with this column last. A lazy table stays lazy."""
        engine = nw.from_native(data).implementation
        if engine.is_duckdb():
            return self._in_duckdb(data)
        if engine.is_polars():
            return self._in_polars(data)
        if engine.is_dask():
            from dask.dataframe.utils import make_meta

            return data.map_partitions(self._in_memory, meta=self._in_memory(make_meta(data)))
        return self._in_memory(data)

    def _in_memory(self, data: Any) -> Any:
        frame = nw.from_native(data, eager_only=True)
        rows = frame.select(nw.col(name).alias(f"c{at}") for at, name in enumerate(self.reads))
        expression = self._expression(rows.schema)
        chosen = None if expression is None else rows.select(at=expression)["at"].to_numpy()
        if chosen is None or (chosen < 0).any():  # pandas says what is wrong with a row.
            chosen = self._by_pandas(rows.to_native())
        labels = nw.new_series(self.name, self.labels, backend=frame.implementation)
        return frame.with_columns(labels[chosen]).to_native()

    def _in_polars(self, data: Any) -> Any:
        import polars as pl

        names = data.collect_schema().names()
        prefix = nw.generate_temporary_column_name(8, names)
        # By position, since Polars reads some names as patterns.
        read = {f"{prefix}{at}": pl.nth(names.index(name)) for at, name in enumerate(self.reads)}
        table = nw.from_native(data.lazy().with_columns(**read))
        schema = table.collect_schema()
        added = [*read]
        if (expression := self._expression({each: schema[each] for each in read})) is not None:
            table = table.with_columns(expression.alias(prefix))
            added.append(prefix)
        labels = pl.Series(self.labels)

        def labelled(batch: Any) -> Any:
            rows = batch.struct.unnest()
            chosen = None if expression is None else rows.drop_in_place(prefix).to_numpy()
            if chosen is None or (chosen < 0).any():
                chosen = self._by_pandas(rows)
            return labels.gather(chosen)

        column = pl.struct(added).map_batches(labelled, labels.dtype, is_elementwise=True)
        extended = table.to_native().with_columns(column.alias(self.name)).drop(added)
        return extended if isinstance(data, pl.LazyFrame) else extended.collect(engine="streaming")

    def _in_duckdb(self, data: Any) -> Any:
        import duckdb

        # Users' names are put back last, so no query is built on them.
        plain = data.project(", ".join(f"#{at + 1} AS c{at}" for at in range(len(data.columns))))
        table = nw.from_native(plain)
        schema = table.collect_schema()
        read = [f"c{data.columns.index(name)}" for name in self.reads]
        if (expression := self._expression({each: schema[each] for each in read})) is None:
            decided = _mapped(plain, read, self._by_pandas)
        else:
            decided = table.with_columns(chosen=expression).to_native()
        chosen = duckdb.ColumnExpression("chosen")
        label = duckdb.FunctionExpression("error", duckdb.ConstantExpression(self.refusal))
        for at, each in enumerate(self.labels):
            case = duckdb.CaseExpression(chosen == at, duckdb.ConstantExpression(each))
            label = case.otherwise(label)
        own = [duckdb.ColumnExpression(f"c{i}").alias(name) for i, name in enumerate(data.columns)]
        return decided.project(*own, label.alias(self.name))

    def _expression(self, schema: Mapping[str, Any]) -> nw.Expr | None:
        """Return the expression, given the alias and the type of each column that is read."""
        columns = [EngineColumn(nw.col(alias), dtype) for alias, dtype in schema.items()]
        return self.express(dict(zip(self.reads, columns, strict=True)))

    def _by_pandas(self, table: Any) -> IntArray:
        """Apply `choose` to a table of the columns that it reads, a part at a time."""
        rows = nw.from_native(table, eager_only=True)
        positions = np.empty(len(rows), dtype=np.intp)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            positions[part] = self.choose(to_pandas(rows[part]).set_axis(self.reads, axis=1))
        return positions


def _mapped(table: Any, read: Sequence[str], choose: Callable[..., IntArray]) -> Any:
    """Add the column ``chosen`` to a DuckDB relation with plain names, a batch at a time.

    A relation reaches Python only through pandas, which rounds decimals and confuses NaN with null.
    So each row passes through as text, and its hash shows that it came back as it was.
    """
    import duckdb
    from duckdb.sqltypes import BIGINT, UBIGINT, VARCHAR

    def with_chosen(batch: pd.DataFrame) -> pd.DataFrame:
        return batch[["packed", "digest"]].assign(chosen=choose(batch[read]))

    row = f"struct_pack({', '.join(table.columns)})"
    schema = nw.from_native(table).collect_schema()
    values = [f"{each}::BIGINT AS {each}" if _is_long(schema[each]) else each for each in read]
    packed = table.project(", ".join([f"{row}::VARCHAR AS packed, hash({row}) AS digest", *values]))
    mapped = packed.map(
        with_chosen, schema={"packed": VARCHAR, "digest": UBIGINT, "chosen": BIGINT}
    )
    row_type = duckdb.struct_type(dict(zip(table.columns, table.types, strict=True)))
    own = duckdb.ColumnExpression("packed").cast(row_type).alias("own")
    changed = "A column changes when it is cast to text and back. Leave it out, and join it later."
    checked = f"CASE WHEN hash(own) = digest THEN own ELSE error('{changed}') END AS own, chosen"
    return mapped.project(own, "digest", "chosen").project(checked).project("own.*, chosen")


def _is_long(dtype: Any) -> bool:
    """Whether DuckDB would give pandas a type of whole numbers as floats."""
    return dtype in (nw.Int128, nw.UInt128) or (dtype == nw.Decimal and dtype.scale == 0)
