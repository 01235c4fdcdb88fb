"""How often good scores arrive, and where they stop.

The times between good scores go into a histogram with one bin for each power of two. That gives
the usual interval and the gaps in fixed memory, wherever in the log the gaps fall.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import Record, inlined
from farwatch.core.specs import ALWAYS
from farwatch.core.tables import Tables

GAP_INTERVALS = 10
"""A pause of more than this many usual intervals is a gap."""


@inlined
def note(t: Tables, stream: Record, time: int, score: float) -> None:
    if not is_usual(time - stream.last_good, stream.bin_start, stream.bin_width):
        _change_bin(t, stream, time)
    stream.step_count += 1
    stream.last_good = time
    if score != stream.last_score:
        stream.last_score, stream.last_changed = score, time


@inlined
def note_usual(
    stream: Record, times: NDArray[np.int64], scores: NDArray[np.float64], first: int, end: int
) -> None:
    """Notes scores that came at usual steps. The row before `first` was the stream's too."""
    stream.step_count += end - first
    stream.last_good, stream.last_score = times[end - 1], scores[end - 1]
    for row in range(end - 1, first - 1, -1):
        if scores[row] != scores[row - 1]:
            stream.last_changed = times[row]
            break


@inlined
def is_usual(step: int, bin_start: int, bin_width: int) -> bool:
    """Whether the step is in the same bin as the one before, and no longer than any so far."""
    return bool(np.uint64(step - bin_start) < np.uint64(bin_width))


@inlined
def _change_bin(t: Tables, stream: Record, time: int) -> None:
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


class Cadence(NamedTuple):
    interval: float | None
    """The usual ticks between good scores."""
    mean_step: float
    """The ticks that one sample stands for: the mean over all steps but gaps."""
    gaps: int
    gap_ticks: int


def cadence(t: Tables, unit: int) -> Cadence:
    stream, steps = t.streams[unit], t.steps[unit].copy()
    if stream["step_count"]:
        steps[stream["bin"]] += stream["step_count"], stream["last_good"] - stream["bin_since"]
    counts, sums = steps[1:][steps[1:, 0] > 0].T  # bin 0 holds repeated times
    if not len(counts):
        return Cadence(None, 0.0, 0, 0)
    means = sums / counts
    interval = float(means[np.searchsorted(counts.cumsum(), counts.sum() / 2)])
    is_gap = means > GAP_INTERVALS * interval
    mean_step = float(sums[~is_gap].sum() / (counts[~is_gap].sum() + steps[0, 0]))
    return Cadence(interval, mean_step, int(counts[is_gap].sum()), int(sums[is_gap].sum()))
