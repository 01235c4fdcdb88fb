"""A monitor's streams, checks and fault windows, brought up to date as plain Python values.

A report reads every stream. Compiled code does the sums, and they cross to Python all at once.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from farwatch.core import cadence, confidence, rolling, windows
from farwatch.core.compiled import compiled, direct, entry_point
from farwatch.core.loop import Handle
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.records import Record, Table
from farwatch.core.scored import ScoredWindow
from farwatch.core.specs import NEVER
from farwatch.core.tables import NONE, Stream, Tables, Window


class StreamTotals(Record):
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
    interval: float  # the usual ticks between good scores, or 0
    mean_step: float
    normal_variance: float
    normal_freedom: float
    faulty_variance: float
    faulty_freedom: float


class CheckTotals(Record):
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


class Totals:
    """Valid until the monitor takes another row."""

    def __init__(self, tables: Tables, handle: Handle, units: int) -> None:
        self._tables = tables
        streams = StreamTotals.table(units)
        checks = CheckTotals.table(tables.header[0]["checks_used"])
        self._is_counted = np.zeros(len(tables.open), np.bool_)
        direct(add_up)(handle, streams, checks, self._is_counted)
        self.streams, self._checks = StreamTotals.read(streams), CheckTotals.read(checks)

    def checks(self, unit: int) -> Iterator[CheckTotals]:
        index = self.streams[unit].first_check
        while index != NONE:
            yield self._checks[index]
            index = self._checks[index].next

    def windows(self, unit: int) -> list[Window]:
        """The stream's fault windows that count, closed or open, in time order."""
        return sorted([*self._closed[unit], *self._open(unit)], key=lambda w: (w.start, w.end))

    def scored_windows(self, unit: int) -> list[ScoredWindow]:
        return [
            ScoredWindow(
                w.fault, w.start, w.end if is_closed else None, w.samples_before, w.samples
            )
            for is_closed, own in ((True, self._closed[unit]), (False, self._open(unit)))
            for w in own
        ]

    def _open(self, unit: int) -> Iterator[Window]:
        index = self.streams[unit].first_open
        while index != NONE:
            (window,) = Window.read(self._tables.open[index : index + 1])
            if self._is_counted[index]:
                yield window
            index = window.next

    @cached_property
    def _closed(self) -> dict[int, list[Window]]:
        by_unit = defaultdict(list)
        for window in Window.read(self._tables.closed[: self._tables.header[0]["closed_used"]]):
            by_unit[window.unit].append(window)
        return by_unit


@entry_point
def add_up(
    handle: Handle,
    streams: Table[StreamTotals],
    checks: Table[CheckTotals],
    is_counted: NDArray[np.bool_],
) -> None:
    t = handle.tables
    for unit in range(len(streams)):
        _add_up_stream(t, unit, streams[unit])
        if t.streams[unit].first_row != NEVER:
            _add_up_chains(t, t.streams[unit], checks, is_counted)


@compiled
def _add_up_stream(t: Tables, unit: int, out: StreamTotals) -> None:
    s, normal, faulty = t.streams[unit], t.tallies[unit, NORMAL], t.tallies[unit, FAULTY]
    out.first_row, out.first_check, out.first_open = s.first_row, s.first_check, s.first_open
    out.first_good, out.last_good, out.last_changed = s.first_good, s.last_good, s.last_changed
    out.longest_step, out.longest_step_end = s.longest_step, s.longest_step_end
    out.bad_scores, out.unlabelled, out.ignored = s.bad_scores, s.unlabelled, s.ignored
    out.activations = s.activations
    out.false_alarms, out.normal = normal.errors, normal.samples
    out.misses, out.faulty = faulty.errors, faulty.samples
    out.interval, out.mean_step, out.gaps, out.gap_ticks = cadence.summary(t, s)
    out.normal_variance, out.normal_freedom = confidence.spread(t.batches[unit, NORMAL], normal)
    out.faulty_variance, out.faulty_freedom = confidence.spread(t.batches[unit, FAULTY], faulty)


@compiled
def _add_up_chains(
    t: Tables, stream: Stream, checks: Table[CheckTotals], is_counted: NDArray[np.bool_]
) -> None:
    index = stream.first_check
    while index != NONE:
        c, out = t.checks[index], checks[index]
        out.window_samples = rolling.window_samples(t, stream, c)
        out.min_samples = rolling.min_samples(t, stream, t.rules[c.rule])
        out.next, out.rule, out.fault, out.state = c.next, c.rule, c.fault, c.state
        out.window, out.closed_at, out.delay = c.window, c.closed_at, c.delay
        out.errors, out.samples, out.window_errors = c.errors, c.samples, c.window_errors
        index = c.next
    index = stream.first_open
    while index != NONE:
        is_counted[index] = windows.take_counts(t, stream, t.open[index])
        index = t.open[index].next
