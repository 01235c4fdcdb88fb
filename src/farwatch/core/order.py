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


@entry_point
def by_unit(
    times: NDArray[np.int64],
    units: NDArray[np.int32],
    labels: NDArray[np.int32],
    scores: NDArray[np.float64],
    unit_count: int,
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]:
    """The same rows with each unit's together, in their order."""
    places, rows = np.zeros(unit_count + 1, np.uintp), len(units)
    for row in range(rows):
        places[np.uintp(units[row] + 1)] += 1
    for unit in range(unit_count):
        places[unit + 1] += places[unit]
    order = np.empty(rows, np.uint32)
    for row in range(rows):
        order[places[np.uintp(units[row])]] = row
        places[np.uintp(units[row])] += 1
    out = (
        np.empty(rows, np.int64),
        np.empty(rows, np.int32),
        np.empty(rows, np.int32),
        np.empty(rows),
    )
    for row in range(rows):
        at = order[row]
        out[0][row], out[1][row], out[2][row], out[3][row] = (
            times[at],
            units[at],
            labels[at],
            scores[at],
        )
    return out
