"""Look-ups in small tables, compiled for long columns.

Labels and units are mostly small integers, which need no hashing. NumPy would first widen them to
64 bits, and take several times as long as the engine does to judge the rows.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from farwatch.core.compiled import entry_point

LONG_COLUMN = 300_000
_SMALL = 1 << 16


def small_integers(column: pa.Array) -> NDArray[Any] | None:
    """The column as keys into a table, if it is long and holds nothing but small integers."""
    if len(column) < LONG_COLUMN or column.null_count:
        return None
    if pa.types.is_boolean(column.type):
        return np.asarray(column).view(np.uint8)
    if not pa.types.is_integer(column.type):
        return None
    keys: NDArray[Any] = column.to_numpy().view(f"u{column.type.byte_width}")
    return keys if keys.max() < min(_SMALL, 1 << column.type.bit_width - 1) else None


def used_keys(keys: NDArray[Any]) -> NDArray[np.intp]:
    if keys.itemsize == 1 and keys.max() <= 1:
        return np.unique([keys.min(), keys.max()]).astype(np.intp)
    return np.flatnonzero(_mark(keys))


def take(table: NDArray[Any], keys: NDArray[Any]) -> NDArray[Any]:
    if len(keys) < LONG_COLUMN:
        return table.take(keys)
    result = np.empty(len(keys), table.dtype)
    _take(table, keys, result)
    return result


@entry_point
def _mark(keys: NDArray[Any]) -> NDArray[np.bool_]:
    is_used = np.zeros(_SMALL, np.bool_)
    for key in keys:
        is_used[key] = True
    return is_used


@entry_point
def _take(table: NDArray[Any], keys: NDArray[Any], result: NDArray[Any]) -> None:
    for row in range(len(keys)):
        result[row] = table[np.uintp(keys[row])]
