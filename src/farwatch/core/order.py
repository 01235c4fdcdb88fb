"""Each unit's rows, numbered or checked for time order."""

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import entry_point
from farwatch.core.specs import ALWAYS, SECOND


@entry_point
def first_out_of_order(
    times: NDArray[np.int64], units: NDArray[np.int32], latest: NDArray[np.int64]
) -> int:
    """The first row that is earlier than its unit's `latest`, which this keeps up, or -1."""
    unit, newest = np.uintp(0), latest[0]
    for row in range(len(units)):
        if np.uintp(units[row]) != unit:
            latest[unit] = newest
            unit = np.uintp(units[row])
            newest = latest[unit]
        if times[row] < newest:
            latest[unit] = newest
            return row
        newest = times[row]
    latest[unit] = newest
    return -1


@entry_point
def number_rows(units: NDArray[np.int32], latest: NDArray[np.int64]) -> NDArray[np.int64]:
    """Times for rows that have none: each unit's rows count up from 0."""
    times = np.empty(len(units), np.int64)
    for row in range(len(units)):
        unit = np.uintp(units[row])
        times[row] = latest[unit] = 0 if latest[unit] == ALWAYS else latest[unit] + SECOND
    return times
