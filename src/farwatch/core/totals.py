"""A monitor's streams, checks and fault windows, brought up to date as plain Python values.

A report reads every stream. Compiled code does the sums, and they cross to Python all at once.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core import cadence, confidence, rolling, windows
from farwatch.core.compiled import compiled, direct, entry_point
from farwatch.core.loop import Handle
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.records import Record, Table
from farwatch.core.scored import ScoredWindow
from farwatch.core.specs import NEVER
from farwatch.core.tables import CLOSED, NONE, Stream, Tables, Window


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
    activation_variance: float
    activation_freedom: float
    changes: int
    standing: int
    longest_standing: int
    hidden: int
    shortest_alarm: int
    grid_error: float  # the share by which the grid has the time in alarm wrong
    detected: int  # fault windows
    missed: int


_SUMS = ["bad_scores", "unlabelled", "ignored", "activations", "false_alarms", "normal", "misses"]
_SUMS += ["faulty", "gaps", "gap_ticks", "changes", "hidden"]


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
    """Valid until the monitor takes another row.

    `before` holds each unit's totals when a period began, and they are left out. Its `first_good`
    is the period's own, and its `first_row` is the period's start.
    """

    def __init__(
        self, tables: Tables, handle: Handle, units: int, before: NDArray[Any] | None
    ) -> None:
        self._tables, self._before = tables, before
        self.table = StreamTotals.table(units)
        self._check_table = CheckTotals.table(tables.header[0]["checks_used"])
        self._is_counted = np.zeros(len(tables.open), np.bool_)
        direct(add_up)(handle, self.table, self._check_table, self._is_counted)
        if before is not None:
            self._leave_out(before[:units])

    def _leave_out(self, before: NDArray[Any]) -> None:
        table = self.table
        counts = {"normal": "false_alarms", "faulty": "misses", "activation": "activations"}
        for name, errors in counts.items():  # as bursty as the whole
            table[f"{name}_variance"] *= 1 - before[errors] / np.maximum(table[errors], 1)
        for name in _SUMS:
            table[name] = np.maximum(table[name] - before[name], 0)
        table["first_good"] = before["first_good"]
        for name in ("standing", "longest_standing"):
            table[name] = np.minimum(table[name], table["false_alarms"])
        for unit in range(len(table)):
            windows = self.windows(unit)
            table["detected"][unit] = sum(w.delay_samples != NONE for w in windows)
            table["missed"][unit] = sum(
                w.delay_samples == NONE and w.next == CLOSED for w in windows
            )

    @cached_property
    def streams(self) -> list[StreamTotals]:
        return StreamTotals.read(self.table)

    @cached_property
    def _checks(self) -> list[CheckTotals]:
        return CheckTotals.read(self._check_table)

    def first_rank(self, unit: int) -> int:
        """Of its faulty samples."""
        return 0 if self._before is None else int(self._before["faulty"][unit])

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

    def _in_period(self, window: Window) -> Iterator[Window]:
        """The window's part of it, if it has one."""
        if self._before is None:
            yield window
            return
        before = self._before[window.unit]
        if max(window.end - 1, window.start) >= before["first_row"]:
            samples = max(int(before["faulty"]) - window.samples_before, 0)
            errors = max(int(before["misses"]) - window.errors_before, 0)
            yield window._replace(  # type: ignore[attr-defined]
                samples_before=window.samples_before + samples,
                errors_before=window.errors_before + errors,
                samples=max(window.samples - samples, 0),
                errors=max(window.errors - errors, 0),
            )

    def _open(self, unit: int) -> Iterator[Window]:
        index = self.table["first_open"][unit]
        while index != NONE:
            (window,) = Window.read(self._tables.open[index : index + 1])
            if self._is_counted[index]:
                yield from self._in_period(window)
            index = window.next

    @cached_property
    def _closed(self) -> dict[int, list[Window]]:
        by_unit: dict[int, list[Window]] = defaultdict(list)
        for window in Window.read(self._tables.closed[: self._tables.header[0]["closed_used"]]):
            by_unit[window.unit] += self._in_period(window)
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
            _add_up_chains(t, t.streams[unit], streams[unit], checks, is_counted)
    for index in range(t.header[0].closed_used):
        window = t.closed[index]
        streams[window.unit].detected += window.delay_samples != NONE
        streams[window.unit].missed += window.delay_samples == NONE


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
    out.activation_variance, out.activation_freedom = confidence.spread(t.onsets[unit], normal)
    out.changes, out.standing, out.longest_standing = (
        s.changes,
        s.standing * s.alarm,
        s.longest_standing,
    )
    out.hidden, out.shortest_alarm = s.hidden, s.shortest_alarm
    for truth in range(NORMAL, FAULTY + 1):
        exact, by_grid = s.alarm_ticks[truth], s.alarm_points[truth] * t.header[0].grid
        out.grid_error = max(out.grid_error, abs(exact - by_grid) / max(exact, by_grid, 1))


@compiled
def _add_up_chains(
    t: Tables,
    stream: Stream,
    totals: StreamTotals,
    checks: Table[CheckTotals],
    is_counted: NDArray[np.bool_],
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
        totals.detected += is_counted[index] and t.open[index].delay_samples != NONE
        index = t.open[index].next
