"""The alarm between the points of a grid, so that `resample` hides no activation or detection.

The points alone are counted. Beside their alarm runs a *raw* one, which every logged value moves.
"""

import math

from farwatch.core import checks, lead, windows
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.tables import Stream, Tables


@compiled
def take(t: Tables, stream: Stream, time: int, score: float) -> None:
    """For each logged value, and for each point before it is counted."""
    header = t.header[0]
    _switch_if_due(t, stream, time)
    _detect(t, stream, time - 1)
    level = header.stay_on_at if stream.raw_alarm else header.turn_on_at
    if math.isnan(score) or (header.sign * score >= level) == stream.raw_alarm:
        stream.raw_run_since = NEVER
    else:
        stream.raw_run_since = min(stream.raw_run_since, time)
        _switch_if_due(t, stream, time)
    if not math.isnan(score):
        _detect(t, stream, time)
        if stream.raw_alarm and stream.is_in_lead:
            lead.warn(t, stream, time)


@inlined
def _detect(t: Tables, stream: Stream, through: int) -> None:
    if stream.raw_alarm and stream.waiting and stream.truth == FAULTY:
        samples = t.tallies[stream.unit, FAULTY].samples
        windows.detect(t, stream, stream.raw_on_since, samples, through)


@inlined
def _switch_if_due(t: Tables, stream: Stream, now: int) -> None:
    header = t.header[0]
    off_wait = header.off_wait + (header.off_delay - 1) * header.grid
    time = stream.raw_run_since + (off_wait if stream.raw_alarm else header.on_wait)
    if time > now:
        return
    stream.raw_alarm, stream.raw_run_since = not stream.raw_alarm, NEVER
    if stream.raw_alarm:
        stream.raw_on_since, stream.raw_truth = time, stream.truth
        if stream.truth == NORMAL:
            checks.activate(t, stream, time)
    elif stream.raw_truth <= FAULTY:
        _compare_with_grid(stream, time, header.grid)


@inlined
def _compare_with_grid(stream: Stream, end: int, grid: int) -> None:
    """How long the alarm that has ended was on, and at how many points."""
    points, lasted = 0, end - stream.raw_on_since
    if stream.last_good != ALWAYS:
        anchor = stream.last_good + 1
        points = (end - anchor) // grid - (stream.raw_on_since - anchor) // grid
    stream.hidden += points == 0
    stream.shortest_alarm = min(stream.shortest_alarm, lasted)
    stream.alarm_ticks[stream.raw_truth] += lasted
    stream.alarm_points[stream.raw_truth] += points
