"""Stretches of a training log that are not normal running: stuck sensors, and shutdowns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.scorers.base import Flags, Floats

_FAR = 6.0
"""In standard deviations, as the middle of the readings would have them."""
_SHORTEST_STOP, _SHORTEST_STICK = 5, 24
_HABIT = 3
"""A sensor that stands still so often does so by its nature, or a historian's."""
_MOST = 0.4
"""Of the rows. More than that is one of the plant's modes."""


class Oddity(NamedTuple):
    rows: slice
    sensors: list[int]
    is_stuck: bool


def find(values: Floats) -> list[Oddity]:
    """For sensors by rows. They are in order, and hold no more than `_MOST` of the rows."""
    found, is_odd = [], np.zeros(values.shape[1], np.bool_)
    for oddity in (*_stops(values), *_sticks(values)):
        more = np.count_nonzero(~is_odd[oddity.rows])
        if more and np.count_nonzero(is_odd) + more <= _MOST * len(is_odd):
            is_odd[oddity.rows] = True
            found.append(oddity)
    return sorted(found, key=lambda oddity: oddity.rows.start)


def _runs(flags: Flags) -> NDArray[np.intp]:
    """The start and the end of each."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _stops(values: Floats) -> Iterator[Oddity]:
    is_far = np.zeros(values.shape, np.bool_)
    for line, own in zip(values, is_far, strict=True):
        distances = np.abs(line - np.median(line))
        if spread := 1.48 * np.median(distances):
            own[:] = distances > _FAR * spread
    for start, end in _runs(is_far.sum(axis=0) >= max(2, len(values) // 4)).tolist():
        if end - start >= _SHORTEST_STOP:
            sensors = np.flatnonzero(is_far[:, start:end].mean(axis=1) > 0.25).tolist()
            yield Oddity(slice(start, end), sensors, is_stuck=False)


def _sticks(values: Floats) -> Iterator[Oddity]:
    """Far longer without a change than the sensor nearly ever goes."""
    is_frozen = (np.diff(values, prepend=np.nan) == 0).mean(axis=0) > 0.8
    for sensor, line in enumerate(values):
        starts = np.flatnonzero(np.diff(line, prepend=np.nan))
        lengths = np.diff(starts, append=len(line))
        is_long = lengths >= max(_SHORTEST_STICK, 10 * np.quantile(lengths, 0.95))
        runs = list(
            map(slice, starts[is_long].tolist(), (starts + lengths)[is_long].tolist(), strict=True)
        )
        # Where nearly every sensor stands still, it is the logger that has stopped.
        outages = [rows for rows in runs if is_frozen[rows].mean() > 0.5]
        if len(starts) >= 100:
            for rows in runs if len(runs) - len(outages) < _HABIT else outages:
                yield Oddity(rows, [sensor], is_stuck=True)
