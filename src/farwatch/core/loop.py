"""The one loop that every sample takes, and the few calls that Python makes into compiled code."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref
from numpy.typing import NDArray

from farwatch.core import alarm, between, cadence, checks, confidence, lead, rolling, truth, windows
from farwatch.core.compiled import brief_entry_point, compiled, entry_point, inlined
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.specs import NEVER
from farwatch.core.tables import (
    IGNORED,
    NO_SAMPLE,
    NONE,
    PAGE,
    UNLABELLED,
    Stream,
    Tables,
    Tally,
    Trace,
    is_low,
)
from farwatch.core.truth import ONLY_TRUTH

TAKEN, NOT_TAKEN, OUTCOME_SHIFT = 1, 2, 2
_MOST_QUEUED = 3 * (PAGE - 1)
"""Rows in one step of a duration window, which must fit in the queue's headroom."""


@compiled
def _run(
    t: Tables,
    times: NDArray[np.int64],
    units: NDArray[np.int32],
    labels: NDArray[np.int32],
    scores: NDArray[np.float64],
    trace: NDArray[Any],
    first: int,
) -> int:
    header, row, count = t.header[0], first, len(scores)
    while row < count:
        at = np.uintp(row)  # unsigned, to spare the test for a negative index
        stream = t.streams[np.uintp(units[at])]
        if not _look_up_truth(t, stream, times[at], labels[at] + 0):
            break
        row += 1
        was_counted = _take(t, stream, times[at], scores[at])
        if was_counted and len(trace):
            _trace(t, stream, trace[at])
        if header.paused:
            break
        if was_counted and row < count and units[np.uintp(row)] == units[at] and not len(trace):
            row = _fast_forward(t, stream, times, units, labels, scores, row)
            if header.paused:
                break
    return row


@inlined
def _fast_forward(
    t: Tables,
    stream: Stream,
    times: NDArray[np.int64],
    units: NDArray[np.int32],
    labels: NDArray[np.int32],
    scores: NDArray[np.float64],
    first: int,
) -> int:
    """Passes over rows at which nothing happens but counting, and returns the next row.

    Those are rows like the one before: the same stream and label, at the usual interval, with the
    alarm staying rightly on or off and nothing due. Most rows are, and here the state stays in
    registers.
    """
    header, kind, is_on = t.header[0], np.uintp(stream.truth), stream.alarm
    tally = t.tallies[np.uintp(stream.unit), kind]
    if stream.run or is_on != (kind == FAULTY) or stream.raw_run_since != NEVER:
        return first
    ring = t.recent[np.uintp(stream.unit), kind]
    slot = tally.samples & header.ring_mask
    most = min(len(scores) - first, tally.due - tally.samples - 1, header.ring_mask + 1 - slot)
    if header.has_durations:
        most = min(most, _MOST_QUEUED)
    until, level = (
        min(stream.next_change, stream.next_ageing, tally.due_time),
        alarm.level(header, stream),
    )
    unit, label, sign, time = units[first - 1], labels[first - 1], header.sign, stream.last_good
    bin_start, bin_width = stream.bin_start, stream.bin_width
    count = 0
    while count < most:
        at = np.uintp(first + count)
        signed = sign * scores[at]
        if not (signed >= level if is_on else signed < level) or times[at] >= until:
            break
        if (units[at] ^ unit) | (labels[at] ^ label):
            break
        if not cadence.is_usual(times[at] - time, bin_start, bin_width):
            break
        ring[np.uintp(slot + count)], time, count = scores[at], times[at], count + 1

    row = first + count
    tally.samples += count
    stream.newest = time
    cadence.note_usual(stream, times, scores, first, row)
    if header.has_durations:
        rolling.queue_times(t, tally, times, first, row)
    return row


@inlined
def _look_up_truth(t: Tables, stream: Stream, time: int, label: int) -> bool:
    """False if the tables need room before the row can be taken."""
    if time < stream.next_change and label == stream.label:
        return True
    is_done = truth.follow(t, stream, time, label)
    t.header[0].paused = is_low(t)
    return is_done


@inlined
def _take(t: Tables, stream: Stream, time: int, score: float) -> bool:
    """Takes one score through the alarm, the counts and the constraints, unless it is skipped."""
    kind = stream.truth
    if kind == NO_SAMPLE:
        return False
    header = t.header[0]
    if header.grid:
        between.take(t, stream, time, score)
    if stream.label & ONLY_TRUTH:
        return False
    if math.isnan(score):
        # A detector is not blamed for being off during a shutdown.
        stream.ignored += kind == IGNORED
        stream.bad_scores += kind != IGNORED
        stream.last_bad = time
        header.bad_scores += 1
        return False
    cadence.note(t, stream, time, score)
    turned_on = alarm.step(header, stream, score, time)
    if turned_on:
        stream.standing = 0
    if kind > FAULTY:
        if stream.is_in_lead:
            lead.note(t, stream, time)
        stream.ignored += kind == IGNORED
        stream.unlabelled += kind == UNLABELLED
        return False

    tally = t.tallies[np.uintp(stream.unit), np.uintp(kind)]
    error = stream.alarm != (kind == FAULTY)
    t.recent[
        np.uintp(stream.unit), np.uintp(kind), np.uintp(tally.samples & t.header[0].ring_mask)
    ] = score
    tally.samples += 1
    stream.newest = time
    if stream.waiting and stream.alarm:
        windows.detect(t, stream, time, tally.samples - 1, time)
    if error or tally.samples >= tally.due or time >= tally.due_time:
        tally.errors += error
        if error and kind == NORMAL:
            stream.standing += 1
            stream.longest_standing = max(stream.longest_standing, stream.standing)
            if turned_on and not header.grid:
                checks.activate(t, stream, time)
        stream.oldest = min(stream.oldest, time)
        _judge(t, stream, tally, error)
    elif t.header[0].has_durations:
        rolling.queue_times(t, tally, (time,), 0, 1)
    if time >= stream.next_ageing:
        checks.age(t, stream)
        t.header[0].paused |= is_low(t)
    return True


@inlined
def _judge(t: Tables, stream: Stream, tally: Tally, error: bool) -> None:
    header = t.header[0]
    used = header.alerts_used + header.queue_used
    wait, index = confidence.note(t, stream, tally), tally.first_active
    tally.due_time = NEVER
    while index != NONE:
        check = t.checks[np.uintp(index)]
        wait, index = min(wait, checks.visit(t, stream, tally, check, error)), check.next_active
    tally.due = tally.samples + wait
    if header.alerts_used + header.queue_used != used:
        header.paused |= is_low(t)


@compiled
def _trace(t: Tables, stream: Stream, point: Trace) -> None:
    point.truth, point.alarm = stream.truth, stream.alarm
    point.rank = t.tallies[stream.unit, stream.truth].samples - 1
    for kind in range(NORMAL, FAULTY + 1):
        check = t.checks[stream.first_check + t.header[0].rolling_rule[kind]]
        point.samples[kind] = rolling.window_samples(t, stream, check)
        point.errors[kind] = check.window_errors


@structref.register
class _HandleType(types.StructRef):  # type: ignore[misc]
    pass


class Handle(structref.StructRefProxy):  # type: ignore[misc]
    """The tables, already in compiled form. Converting them takes longer than many rows do."""

    tables: Tables


structref.define_proxy(Handle, _HandleType, ["tables"])


@entry_point
def handle_for(t: Tables) -> Handle:
    return Handle(t)


@entry_point
def run(
    handle: Handle,
    times: NDArray[np.int64],
    units: NDArray[np.int32],
    labels: NDArray[np.int32],
    scores: NDArray[np.float64],
    trace: NDArray[Any],
    first: int,
) -> int:
    """Takes the rows from `first` on, until done or paused. Returns the next row to take."""
    return _run(handle.tables, times, units, labels, scores, trace, first)


@brief_entry_point
def run_one(handle: Handle, time: int, unit: int, label: int, score: float) -> int:
    """0 if Python need not look. Otherwise flags, above which stand the alerts before the row."""
    return _run_one(handle.tables, time, unit, label, score)


@compiled
def _run_one(t: Tables, time: int, unit: int, label: int, score: float) -> int:
    header, stream = t.header[0], t.streams[unit]
    before: int = header.alerts_used
    if not _look_up_truth(t, stream, time, label):
        return before << OUTCOME_SHIFT | NOT_TAKEN
    _take(t, stream, time, score)
    return before << OUTCOME_SHIFT | TAKEN if header.paused or header.alerts_used > before else 0
