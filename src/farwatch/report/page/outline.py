"""A stream's course in a bounded number of points, among which every spike survives.

Rows fill buckets, and a bucket keeps the largest value of each *mark* with its time. When the
buckets run out, neighbours are merged in pairs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core import alarm
from farwatch.core.cadence import GAP_INTERVALS
from farwatch.core.compiled import entry_point, frozen, inlined
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.monitor import Monitor
from farwatch.core.specs import SECOND
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine.align import Samples
from farwatch.formats.times import TimeKind

MARKS = 8
HIGH, LOW, FALSE_ALARM, MISS, FAR, MAR, STEP, BAD = range(MARKS)
MOST_BUCKETS = 2048
_ROWS, _WIDTH, _LAST_GOOD = range(3)
_HUGE = 1e300
_FEWEST_FOR_A_RATE = 30

Floats = NDArray[np.float64]


class Outlines:
    """Of one monitor's streams."""

    def __init__(self, monitor: Monitor) -> None:
        self._spec = monitor.spec
        self._buckets = np.empty((0, MOST_BUCKETS, MARKS, 2))
        self._counts = np.empty((0, 3), np.int64)

    def take(self, samples: Samples, trace: NDArray[Any], units: int, buckets: int) -> None:
        """Each of so many units may have so many buckets, a power of two."""
        if units > len(self._counts) or buckets < self._buckets.shape[1]:
            self._resize(max(units * 5 // 4, len(self._counts)), buckets)
        window = self._spec.window
        fewest = 1 if window.is_duration else min(window.size, _FEWEST_FOR_A_RATE)
        times, codes, labels, scores = (frozen(np.asarray(column)) for column in samples)
        sign = alarm.sign(self._spec)
        _take(self._buckets, self._counts, times, codes, labels, scores, trace, sign, fewest)

    def _resize(self, units: int, buckets: int) -> None:
        buckets = min(buckets, self._buckets.shape[1])
        _squeeze(self._buckets, self._counts, buckets)
        old, self._buckets = self._buckets, np.full((units, buckets, MARKS, 2), -np.inf)
        self._buckets[: len(old)] = old[:, :buckets]
        new = np.tile([0, 1, np.iinfo(np.int64).max], (units - len(old), 1))
        self._counts = np.concatenate([self._counts, new])

    def series(
        self, unit: int, time_kind: TimeKind, interval: float | None
    ) -> dict[str, Any] | None:
        """Each line as steps in time and values. Times are milliseconds, or sample numbers."""
        if unit >= len(self._counts) or not self._counts[unit, _ROWS]:
            return None
        sign, per_tick = alarm.sign(self._spec), 1000 if time_kind is TimeKind.DATES else SECOND

        def marks(mark: int, factor: float = 1.0) -> Floats:
            found = self._buckets[unit, :, mark]
            kept: Floats = found[found[:, 0] > -np.inf] * [factor, 1]
            return kept

        score = np.unique(np.concatenate([marks(HIGH), marks(LOW, -1)]), axis=0)
        ordinary = np.append(score[np.abs(score[:, 0]) < _HUGE, 0], self._spec.threshold or 0)
        ordinary = np.clip(ordinary, -_HUGE, _HUGE)
        low, high = ordinary.min(), ordinary.max()
        # Infinity is drawn a little past everything else, and enough digits are kept to see change.
        margin = (high - low) / 10 or 1
        digits = 4 + int(np.log10(max(abs(low), abs(high), 10 * margin) / margin))
        gaps = marks(STEP)
        gaps = gaps[gaps[:, 0] > GAP_INTERVALS * (interval or np.inf) * SECOND]
        breaks = np.column_stack([np.full(len(gaps), np.nan), gaps[:, 1] - gaps[:, 0] / 2])

        def line(points: Floats, digits: int) -> dict[str, list[Any]]:
            values, times = points[np.argsort(points[:, 1], kind="stable")].T
            steps = np.diff(np.round(times / per_tick, 3), prepend=0).round(3).tolist()
            return {
                "steps": [int(step) if step.is_integer() else step for step in steps],
                "values": [float(f"{v:.{digits}g}") if v == v else None for v in values.tolist()],
            }

        def of_scores(points: Floats) -> dict[str, list[Any]]:
            points[:, 0] = np.clip(points[:, 0], low - margin, high + margin)
            return line(points, digits)

        return {
            "score": of_scores(np.concatenate([score, breaks])),
            "false_alarms": of_scores(marks(FALSE_ALARM, sign)),
            "misses": of_scores(marks(MISS, -sign)),
            "bad": line(marks(BAD), 1),
            "far": line(_corners(marks(FAR)), 4),
            "fdr": line(_corners(marks(MAR, -1) + np.array([1, 0])), 4),
            "rows_per_bucket": int(self._counts[unit, _WIDTH]),
        }


def _corners(points: Floats) -> Floats:
    """Without the points inside a level stretch."""
    changes = np.diff(points[:, 0], prepend=np.nan, append=np.nan) != 0
    corners: Floats = points[changes[1:] | changes[:-1]]
    return corners


@inlined
def _note(bucket: Floats, mark: int, value: float, time: float) -> None:
    # Of equal values the highest keeps the first, so that a flat line spans its whole bucket.
    if value > bucket[mark, 0] or (value == bucket[mark, 0] and mark != HIGH):
        bucket[mark, 0], bucket[mark, 1] = value, time


@inlined
def _halve(buckets: Floats, counts: NDArray[np.int64]) -> None:
    for at in range(1, len(buckets)):
        for mark in range(MARKS):
            value, buckets[at, mark, 0] = buckets[at, mark, 0], -np.inf
            _note(buckets[at // 2], mark, value, buckets[at, mark, 1])
    counts[_WIDTH] *= 2


@entry_point
def _squeeze(buckets: Floats, counts: NDArray[np.int64], most: int) -> None:
    for unit in range(len(counts)):
        while counts[unit, _ROWS] > most * counts[unit, _WIDTH]:
            _halve(buckets[unit], counts[unit])


@entry_point
def _take(
    buckets: Floats,
    counts: NDArray[np.int64],
    times: NDArray[np.int64],
    units: NDArray[np.int32],
    labels: NDArray[np.int32],
    scores: Floats,
    trace: NDArray[Any],
    sign: float,
    fewest: int,
) -> None:
    for row in range(len(times)):
        if labels[row] & ONLY_TRUTH:
            continue
        own, time, point = counts[units[row]], float(times[row]), trace[row]
        if own[_ROWS] == buckets.shape[1] * own[_WIDTH]:
            _halve(buckets[units[row]], own)
        bucket = buckets[units[row], own[_ROWS] // own[_WIDTH]]
        own[_ROWS] += 1
        if np.isnan(scores[row]):
            _note(bucket, BAD, 0.0, time)
            continue
        score = min(max(scores[row], -_HUGE), _HUGE)
        _note(bucket, HIGH, score, time)
        _note(bucket, LOW, -score, time)
        _note(bucket, STEP, time - float(own[_LAST_GOOD]), time)
        own[_LAST_GOOD] = times[row]
        if point.truth == NORMAL and point.alarm:
            _note(bucket, FALSE_ALARM, sign * score, time)
        elif point.truth == FAULTY and not point.alarm:
            _note(bucket, MISS, -sign * score, time)
        if point.samples[NORMAL] >= fewest:
            _note(bucket, FAR, point.errors[NORMAL] / point.samples[NORMAL], time)
        if point.samples[FAULTY]:
            _note(bucket, MAR, point.errors[FAULTY] / point.samples[FAULTY], time)
