"""Early warnings: alarms on the samples shortly before a fault.

They wait in a queue, each as its time and its row, since one can warn of several windows.
"""

from farwatch.core import queue
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.tables import NONE, Check, Stream, Tables, Window, is_low


@inlined
def note(t: Tables, stream: Stream, time: int) -> None:
    """For each good sample in a lead, before it is counted as ignored."""
    stream.lead_samples += 1
    stream.last_in_lead = time if t.header[0].lead_is_duration else _rows(t, stream)
    if stream.alarm:
        warn(t, stream, time)


@compiled
def warn(t: Tables, stream: Stream, time: int) -> None:
    row = _rows(t, stream)
    warnings = _since(t, stream, time, row)
    queue.push(t, warnings, time)
    queue.push(t, warnings, row)
    t.header[0].paused |= is_low(t)


@compiled
def credit(t: Tables, stream: Stream, window: Window) -> None:
    """Gives a window that is opening the first warning in its lead."""
    header = t.header[0]
    window.could_warn, window.lead_samples = 0, NONE
    if header.lead:
        row = _rows(t, stream) - (stream.last_good == window.start == window.end)
        first = (window.start if header.lead_is_duration else row) - header.lead
        window.could_warn = stream.lead_samples * (stream.last_in_lead >= first)
        warnings = _since(t, stream, window.start, row)
        if warnings.queued:
            window.lead_ticks = window.start - queue.item(t, warnings, 0)
            window.lead_samples = row - queue.item(t, warnings, 1)
            window.delay_samples = window.delay_ticks = 0


@inlined
def _since(t: Tables, stream: Stream, time: int, row: int) -> Check:
    """The warnings, without those that are more than the lead before this time or row."""
    header = t.header[0]
    warnings = t.checks[stream.first_check + header.warning_rule]
    place, first = (0, time) if header.lead_is_duration else (1, row)
    while warnings.queued and queue.item(t, warnings, place) < first - header.lead:
        queue.pop(t, warnings)
        queue.pop(t, warnings)
    return warnings


@inlined
def _rows(t: Tables, stream: Stream) -> int:
    counted = t.tallies[stream.unit, NORMAL].samples + t.tallies[stream.unit, FAULTY].samples
    return int(counted + stream.ignored + stream.unlabelled + stream.bad_scores)
