"""How often good scores arrive, and where they stop.

The times between good scores go into a histogram with one bin for each power of two. That gives
the usual interval and the gaps in fixed memory, wherever in the log the gaps fall.
"""

import math

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import compiled, inlined
from farwatch.core.specs import ALWAYS
from farwatch.core.tables import STEP_BINS, Stream, Tables

GAP_INTERVALS = 10
"""A pause of more than this many usual intervals is a gap."""


@inlined
def note(t: Tables, stream: Stream, time: int, score: float) -> None:
    if not is_usual(time - stream.last_good, stream.bin_start, stream.bin_width):
        _change_bin(t, stream, time)
    stream.step_count += 1
    stream.last_good = time
    if score != stream.last_score:
        stream.last_score, stream.last_changed = score, time
        stream.changes += 1


@inlined
def note_usual(
    stream: Stream, times: NDArray[np.int64], scores: NDArray[np.float64], first: int, end: int
) -> None:
    """Notes scores that came at usual steps. The row before `first` was the stream's too."""
    stream.step_count += end - first
    stream.last_good, stream.last_score = times[end - 1], scores[end - 1]
    changes = 0
    for at in range(np.uintp(first), np.uintp(end)):
        changes += scores[at] != scores[at - np.uintp(1)]
    stream.changes += changes
    for row in range(end - 1, first - 1 if changes else end, -1):
        if scores[row] != scores[row - 1]:
            stream.last_changed = times[row]
            break


@inlined
def is_usual(step: int, bin_start: int, bin_width: int) -> bool:
    """Whether the step is in the same bin as the one before, and no longer than any so far."""
    return bool(np.uint64(step - bin_start) < np.uint64(bin_width))


@inlined
def _change_bin(t: Tables, stream: Stream, time: int) -> None:
    if stream.last_good == ALWAYS:
        stream.first_good = stream.last_changed = stream.bin_since = time
        stream.step_count = -1  # the first score ends no step
        return
    steps = t.steps[stream.unit, stream.bin]
    steps[0] += stream.step_count
    steps[1] += stream.last_good - stream.bin_since
    step = time - stream.last_good
    if step > stream.longest_step:
        stream.longest_step, stream.longest_step_end = step, time
    stream.bin, stream.step_count, stream.bin_since = (
        math.frexp(float(step))[1],
        0,
        stream.last_good,
    )
    stream.bin_start = (1 << stream.bin) >> 1
    stream.bin_width = min(1 << stream.bin, stream.longest_step + 1) - stream.bin_start


@compiled
def summary(t: Tables, stream: Stream) -> tuple[float, float, int, int]:
    """The usual step, or 0; the mean of all steps but gaps; the gaps; and their ticks."""
    steps = seen = kept = kept_ticks = gaps = gap_ticks = 0
    interval = 0.0
    for index in range(1, STEP_BINS):  # bin 0 holds repeated times
        steps += _bin(t, stream, index)[0]
    for index in range(1, STEP_BINS):
        count, ticks = _bin(t, stream, index)
        seen += count
        if count and not interval and 2 * seen >= steps:
            interval = ticks / count
        if count and interval and ticks / count > GAP_INTERVALS * interval:
            gaps, gap_ticks = gaps + count, gap_ticks + ticks
        else:
            kept, kept_ticks = kept + count, kept_ticks + ticks
    mean_step = kept_ticks / (kept + _bin(t, stream, 0)[0]) if steps else 0.0
    return interval, mean_step, gaps, gap_ticks


@compiled
def _bin(t: Tables, stream: Stream, index: int) -> tuple[int, int]:
    """Its steps and their ticks, with those that the stream has yet to hand over."""
    count, ticks = t.steps[stream.unit, index, 0], t.steps[stream.unit, index, 1]
    if index == stream.bin and stream.step_count:
        return count + stream.step_count, ticks + stream.last_good - stream.bin_since
    return count, ticks
