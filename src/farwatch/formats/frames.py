"""Tables that are already in memory: a dict of arrays, pandas, Polars or Arrow."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from farwatch.errors import InputError
from farwatch.formats.chunk import Chunk, Wanted
from farwatch.formats.grid import to_column

Table = Any
"""A dict of arrays or lists, a list of rows, or a pandas, Polars or Arrow table."""


def read(table: Table, wanted: Wanted, name: str = "the table", may_vary: bool = False) -> Chunk:
    """Unless they `may_vary`, each in a list of rows must have every wanted column."""
    header, column_at = _columns(table)
    positions = wanted.select([str(title) for title in header], name)
    if type(table).__name__ == "LazyFrame":  # only the wanted columns are computed
        frame = table.select(list({header[at] for at in positions.values()})).collect()
        column_at = lambda at: pa.chunked_array(frame[header[at]])  # noqa: E731
    if isinstance(table, list) and not may_vary and set(map(len, table)) != {len(header)}:
        for key, at in positions.items():
            for index in (index for index, row in enumerate(table) if header[at] not in row):
                raise InputError(f"{name}, row {index}: there is no column {key!r}")
    columns = {key: plain(_as_arrow(column_at(at), key)) for key, at in positions.items()}
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise InputError(f"{name}: its columns differ in length: {sorted(lengths)}")
    return Chunk(columns, lambda row: f"{name}, row {row}")


def _columns(table: Table) -> tuple[Sequence[object], Callable[[int], Any]]:
    if isinstance(table, list) and all(issubclass(k, Mapping) for k in set(map(type, table))):
        keys = list(dict.fromkeys(chain.from_iterable(table)))
        return keys, lambda at: [row.get(keys[at]) for row in table]
    if isinstance(table, Mapping):
        return list(table), list(table.values()).__getitem__
    if hasattr(table, "iloc"):  # pandas, whose named index often holds the time
        if any(name is not None and name not in table.columns for name in table.index.names):
            table = table.reset_index()
        return list(table.columns), lambda at: table.iloc[:, at]
    if hasattr(table, "collect_schema"):  # Polars, one column at a time so that others cost nothing
        return table.collect_schema().names(), lambda at: pa.chunked_array(table.to_series(at))
    if hasattr(table, "__arrow_c_stream__"):
        arrow = pa.table(table)
        return arrow.column_names, arrow.column
    raise InputError(f"a {type(table).__name__} is not a table. Pass a dict of arrays or a frame.")


def _as_arrow(values: Any, name: str) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise InputError(f"column {name!r} is not a list of values. Use `update` for a single row.")
    if isinstance(values, list | tuple | range):
        return _of_objects(values)
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        # Arrow would search for NaT first. As the least integer, it fails the test of time order.
        return pa.array(values.astype("M8[us]", copy=False).view(np.int64)).view(pa.timestamp("us"))
    if getattr(values, "dtype", None) == np.dtype(object):
        # Arrow would guess one type for mixed objects, and one zone for mixed times.
        try:
            return pa.array(values, pa.string(), from_pandas=True)
        except pa.ArrowException:
            return to_column(list(values))
    try:
        return pa.array(values)
    except pa.ArrowException:
        return to_column(list(values))


def _of_objects(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if kinds == {datetime} and not any(map(attrgetter("tzinfo"), values)):
        return pa.array(values, pa.timestamp("us"))
    if any(issubclass(kind, np.number | np.str_) for kind in kinds):
        values = [v.item() if isinstance(v, np.number | np.str_) else v for v in values]
    return to_column(values)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, with one type for each kind of text."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(column.indices, plain(column.dictionary), safe=False)
    is_text = kind in (pa.large_string(), pa.string_view(), pa.binary(), pa.null())
    return column.cast(pa.string()) if is_text else column
