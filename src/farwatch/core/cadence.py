"""How often good scores arrive, and where they stop.

The times between good scores go into a histogram with one bin for each power of two. That gives
the usual interval and the gaps in fixed memory, wherever in the log the gaps fall.
"""

import math
from typing import NamedTuple

import numpy as np

from farwatch.core.compiled import Record, inlined
from farwatch.core.specs import ALWAYS
from farwatch.core.tables import Tables

GAP_INTERVALS = 10
"""A pause of more than this many usual intervals is a gap."""


@inlined
def note(t: Tables, stream: Record, time: int, score: float) -> None:
    step = time - stream.last_good
    if step == stream.step:
        stream.step_count += 1
    elif stream.last_good == ALWAYS:
        stream.first_good = stream.last_changed = time
    else:
        steps = t.steps[stream.unit, _bin(stream.step)]
        steps[0] += stream.step_count
        steps[1] += stream.step_count * stream.step
        stream.step, stream.step_count = step, 1
        if step > stream.longest_step:
            stream.longest_step, stream.longest_step_end = step, time
    stream.last_good = time
    if score != stream.last_score:
        stream.last_score, stream.last_changed = score, time


@inlined
def _bin(step: int) -> int:
    return math.frexp(float(step))[1]


class Cadence(NamedTuple):
    interval: float | None
    """The usual ticks between good scores."""
    mean_step: float
    """The ticks that one sample stands for: the mean over all steps but gaps."""
    gaps: int
    gap_ticks: int


def cadence(t: Tables, unit: int) -> Cadence:
    step, count = int(t.streams["step"][unit]), int(t.streams["step_count"][unit])
    steps = t.steps[unit].copy()
    steps[step.bit_length()] += count, count * step
    counts, sums = steps[1:][steps[1:, 0] > 0].T  # bin 0 holds repeated times
    if not len(counts):
        return Cadence(None, 0.0, 0, 0)
    means = sums / counts
    interval = float(means[np.searchsorted(counts.cumsum(), counts.sum() / 2)])
    is_gap = means > GAP_INTERVALS * interval
    mean_step = float(sums[~is_gap].sum() / (counts[~is_gap].sum() + steps[0, 0]))
    return Cadence(interval, mean_step, int(counts[is_gap].sum()), int(sums[is_gap].sum()))
