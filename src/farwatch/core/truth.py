"""Following the ground truth, from a row's label or from the edges of the fault log.

This runs only when a label changes or an edge is passed. It leaves in `stream.truth` what the rows
from there on are to the stream.
"""

from farwatch.core import scopes
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.tables import (
    IGNORED,
    NO_SAMPLE,
    NONE,
    UNLABELLED,
    Header,
    Stream,
    Tables,
    is_low,
)
from farwatch.core.windows import close_window, open_window

# Fault codes are indices into the list of fault names. These stand for no fault.
NO_FAULT, NO_LABEL, IGNORE = NONE, -2, -3

# A row's label is its fault code, shifted to make room for two flags.
LABEL_SHIFT = 2
IGNORE_ROW = 1
ONLY_TRUTH = 2
"""The row holds another monitor's score, and is passed on for its change of label."""

# The engine adds these to some labels on their way to the loop. They are never stored.
BETWEEN = 1 << 24
"""With ONLY_TRUTH: the row holds a value between two points of the grid."""
IN_LEAD = 2 << 24
"""A fault starts within `lead` rows."""
_MARKS, _LOWEST_LABEL = BETWEEN | IN_LEAD, IGNORE << LABEL_SHIFT


@inlined
def marks(label: int) -> int:
    return (label - _LOWEST_LABEL) & _MARKS


@compiled
def follow(t: Tables, stream: Stream, time: int, label: int) -> bool:
    """Brings the truth up to this row. False if the tables need room first: then call again."""
    if stream.first_row == NEVER:
        if label & ONLY_TRUTH and not marks(label) & BETWEEN:
            stream.truth = NO_SAMPLE
            return True
        stream.first_row = time
        scopes.start(t, stream)

    while t.edges[stream.edge].time <= time:
        if is_low(t):
            return False
        edge = t.edges[stream.edge]
        _cross(t, stream, edge.fault, edge.opens, edge.start, edge.end, time)
        if edge.start == edge.end:
            _cross(t, stream, edge.fault, False, edge.start, edge.end, time - (time == edge.time))
        stream.edge += 1

    fault = (label - marks(label)) >> LABEL_SHIFT
    if fault not in (NO_LABEL, stream.fault):
        if is_low(t):
            return False
        _cross(t, stream, stream.fault, False, stream.label_onset, time, time)
        _cross(t, stream, fault, True, time, NEVER, time)
        stream.fault, stream.label_onset = fault, time

    stream.label, stream.next_change = label, t.edges[stream.edge].time
    if label & ONLY_TRUTH and not marks(label) & BETWEEN:
        stream.truth = NO_SAMPLE
        return True
    is_recovering = _is_recovering(t.header[0], stream, time, not label & ONLY_TRUTH)
    stream.truth = _classify(stream, label - marks(label), is_recovering)
    if t.header[0].lead:
        _enter_lead(t, stream, time, label)
    return True


@inlined
def _enter_lead(t: Tables, stream: Stream, time: int, label: int) -> None:
    """Normal samples shortly before a fault are ignored, and their alarms warn of it."""
    header, onset = t.header[0], t.edges[stream.edge].next_onset
    is_near = bool(marks(label) & IN_LEAD)
    if header.lead_is_duration:
        is_near = onset - header.lead <= time < onset
        if time < onset - header.lead:
            stream.next_change = min(stream.next_change, onset - header.lead)
        elif time < onset:
            stream.next_change = min(stream.next_change, onset)
    stream.is_in_lead = is_near and stream.truth == NORMAL
    if stream.is_in_lead:
        stream.truth = IGNORED
    elif stream.truth == NORMAL and not label & ONLY_TRUTH:
        stream.lead_samples = 0


@compiled
def _cross(
    t: Tables, stream: Stream, fault: int, opens: bool, start: int, end: int, time: int
) -> None:
    """Enters or leaves one interval of the ground truth."""
    change = 1 if opens else -1
    if fault == IGNORE:
        stream.ignoring += change
    elif fault == NO_LABEL:
        stream.uncovered += change
    elif fault != NO_FAULT:
        if not opens or (stream.faults_present and start > stream.latest_onset):
            normal = t.tallies[stream.unit, NORMAL]
            stream.stretch_samples, stream.stretch_errors = normal.samples, normal.errors
        stream.faults_present += change
        # A logged window that was over before the stream began says nothing about it.
        is_judged = t.detects[fault] and (
            end > stream.first_row or start == end == stream.first_row
        )
        if opens:
            stream.latest_onset = start
            if is_judged:
                open_window(t, stream, fault, start, end)
        else:
            header = t.header[0]
            if header.recovery_is_duration:
                stream.recovery_left = end + header.recovery
            elif is_judged or end > stream.first_row:
                stream.recovery_left = header.recovery
            close_window(t, stream, fault, start, end, time)


@inlined
def _is_recovering(header: Header, stream: Stream, time: int, is_sample: bool) -> bool:
    if header.recovery_is_duration:
        if time >= stream.recovery_left:
            return False
        stream.next_change = min(stream.next_change, stream.recovery_left)
        return True
    if stream.recovery_left <= 0:
        return False
    stream.recovery_left -= is_sample
    stream.next_change = ALWAYS
    return True


@inlined
def _classify(stream: Stream, label: int, is_recovering: bool) -> int:
    if label & IGNORE_ROW:
        return IGNORED
    if label >> LABEL_SHIFT == NO_LABEL or stream.uncovered:
        return UNLABELLED
    if stream.ignoring:
        return IGNORED
    if stream.first_open != NONE:
        return FAULTY
    return IGNORED if stream.faults_present or is_recovering else NORMAL
