"""A monitor's checks and fault windows, brought up to date for Python to read."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core import loop

if TYPE_CHECKING:
    from farwatch.core.monitor import Monitor


class Stock:
    """Valid until the monitor takes another row."""

    def __init__(self, monitor: "Monitor") -> None:
        self._monitor, t = monitor, monitor.tables
        readings = np.zeros((len(t.checks), 2), np.int64)
        self._is_counted = np.zeros(len(t.open), np.bool_)
        loop.take_stock(monitor.handle, readings, self._is_counted)
        self.window_samples, self.min_samples = readings.T
        """By check."""
        closed = monitor.closed_windows
        self._closed = closed[np.argsort(closed["unit"], kind="stable")]
        self._closed_from = np.searchsorted(self._closed["unit"], np.arange(len(t.streams) + 1))

    def windows(self, unit: int) -> NDArray[Any]:
        """The stream's fault windows that count, closed or open, in time order."""
        closed = self._closed[self._closed_from[unit] : self._closed_from[unit + 1]]
        still_open = [i for i in self._monitor.open_windows_of(unit) if self._is_counted[i]]
        records = np.concatenate([closed, self._monitor.tables.open[still_open]])
        ordered: NDArray[Any] = records[np.lexsort((records["end"], records["start"]))]
        return ordered
