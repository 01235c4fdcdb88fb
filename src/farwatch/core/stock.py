"""A monitor's streams, checks and fault windows, brought up to date as plain Python values.

A report reads every stream. Compiled code does the sums, and they cross to Python all at once.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core import bursts, cadence, rolling, windows
from farwatch.core.compiled import Record, compiled, direct, entry_point
from farwatch.core.loop import Handle
from farwatch.core.specs import NEVER
from farwatch.core.tables import FAULTY, NONE, NORMAL, WINDOW, Tables

if TYPE_CHECKING:
    from farwatch.core.monitor import Monitor


class StreamStock(NamedTuple):
    first_row: int
    first_check: int
    first_open: int
    first_good: int
    last_good: int
    last_changed: int
    longest_step: int
    longest_step_end: int
    bad_scores: int
    unlabelled: int
    ignored: int
    activations: int
    false_alarms: int
    normal: int
    misses: int
    faulty: int
    gaps: int
    gap_ticks: int
    interval: float
    """The usual ticks between good scores, or 0."""
    mean_step: float
    normal_variance: float
    normal_freedom: float
    faulty_variance: float
    faulty_freedom: float


class CheckStock(NamedTuple):
    next: int
    rule: int
    fault: int
    state: int
    window: int
    closed_at: int
    delay: int
    errors: int
    samples: int
    window_errors: int
    window_samples: int
    min_samples: int


Window = NamedTuple("Window", [(name, int) for name in WINDOW.names or ()])  # type: ignore[misc]
_STREAM_INTEGERS, _STREAM_FLOATS = 18, 6
_CHECK_INTEGERS = len(CheckStock._fields)


class Stock:
    """Valid until the monitor takes another row."""

    def __init__(self, monitor: Monitor, units: int) -> None:
        self._monitor, t = monitor, monitor.tables
        integers, floats = (
            np.empty((units, _STREAM_INTEGERS), np.int64),
            np.empty((units, _STREAM_FLOATS)),
        )
        checks = np.empty((monitor.header["checks_used"], _CHECK_INTEGERS), np.int64)
        self._is_counted = np.zeros(len(t.open), np.bool_)
        direct(take_stock)(monitor.handle, integers, floats, checks, self._is_counted)
        rows = zip(integers.tolist(), floats.tolist(), strict=True)
        self.streams = [StreamStock._make(whole + real) for whole, real in rows]
        self._checks = checks.tolist()

    def checks(self, unit: int) -> Iterator[CheckStock]:
        index = self.streams[unit].first_check
        while index != NONE:
            yield (check := CheckStock._make(self._checks[index]))
            index = check.next

    def windows(self, unit: int) -> list[Any]:
        """The stream's fault windows that count, closed or open, in time order."""
        still_open, index = [], self.streams[unit].first_open
        while index != NONE:
            window: Any = Window._make(self._monitor.tables.open[index].tolist())
            still_open += [window] * bool(self._is_counted[index])
            index = window.next
        return sorted([*self._closed[unit], *still_open], key=lambda w: (w.start, w.end))

    @cached_property
    def _closed(self) -> dict[int, list[Any]]:
        by_unit = defaultdict(list)
        for row in self._monitor.closed_windows.tolist():
            by_unit[row[0]].append(Window._make(row))
        return by_unit


@entry_point
def take_stock(
    handle: Handle,
    integers: NDArray[np.int64],
    floats: NDArray[np.float64],
    checks: NDArray[np.int64],
    is_counted: NDArray[np.bool_],
) -> None:
    _take_stock(handle.tables, integers, floats, checks, is_counted)


@compiled
def _take_stock(
    t: Tables,
    integers: NDArray[np.int64],
    floats: NDArray[np.float64],
    checks: NDArray[np.int64],
    is_counted: NDArray[np.bool_],
) -> None:
    for unit in range(len(integers)):
        s, normal, faulty = t.streams[unit], t.tallies[unit, NORMAL], t.tallies[unit, FAULTY]
        interval, mean_step, gaps, gap_ticks = cadence.summary(t, s)
        _put(
            integers[unit],
            0,
            (s.first_row, s.first_check, s.first_open, s.first_good, s.last_good, s.last_changed),
        )
        _put(
            integers[unit],
            6,
            (
                s.longest_step,
                s.longest_step_end,
                s.bad_scores,
                s.unlabelled,
                s.ignored,
                s.activations,
            ),
        )
        _put(
            integers[unit],
            12,
            (normal.errors, normal.samples, faulty.errors, faulty.samples, gaps, gap_ticks),
        )
        floats[unit, 0], floats[unit, 1] = interval, mean_step
        floats[unit, 2], floats[unit, 3] = bursts.spread(t.batches[unit, NORMAL], normal)
        floats[unit, 4], floats[unit, 5] = bursts.spread(t.batches[unit, FAULTY], faulty)
        if s.first_row != NEVER:
            _take_stock_of_chains(t, s, checks, is_counted)


@compiled
def _take_stock_of_chains(
    t: Tables, stream: Record, checks: NDArray[np.int64], is_counted: NDArray[np.bool_]
) -> None:
    index = stream.first_check
    while index != NONE:
        c = t.checks[index]
        in_window = rolling.window_samples(t, stream, c)
        needed = rolling.min_samples(t, stream, t.rules[c.rule])
        _put(checks[index], 0, (c.next, c.rule, c.fault, np.int64(c.state), c.window, c.closed_at))
        _put(checks[index], 6, (c.delay, c.errors, c.samples, c.window_errors, in_window, needed))
        index = c.next
    index = stream.first_open
    while index != NONE:
        is_counted[index] = windows.take_counts(t, stream, t.open[index])
        index = t.open[index].next


@compiled
def _put(row: NDArray[np.int64], first: int, values: tuple[Any, ...]) -> None:
    for at in range(len(values)):
        row[first + at] = values[at]
