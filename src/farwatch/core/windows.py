"""Fault windows: their counts, their detection delay and the verdict when they close."""

from farwatch.core import alerts, checks, lead, rolling, scopes
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import DELAY, FAULTY, NORMAL
from farwatch.core.specs import Per
from farwatch.core.tables import CLOSED, NONE, Stream, Tables, Window


@compiled
def open_window(t: Tables, stream: Stream, fault: int, start: int, end: int) -> None:
    header = t.header[0]
    index = header.free_open
    if index == NONE:
        index = header.open_used
        header.open_used += 1
    else:
        header.free_open = t.open[index].next
    window = t.open[index]
    normal, faulty = t.tallies[stream.unit, NORMAL], t.tallies[stream.unit, FAULTY]
    window.unit, window.fault, window.start, window.end = stream.unit, fault, start, end
    window.samples_before, window.errors_before = faulty.samples, faulty.errors
    window.bad_scores_before = stream.bad_scores
    window.left_out_before = stream.ignored + stream.unlabelled
    window.stretch_samples = normal.samples - stream.stretch_samples
    window.stretch_errors = normal.errors - stream.stretch_errors
    window.delay_samples = window.delay_ticks = window.next = NONE
    lead.credit(t, stream, window)
    if start == end and window.delay_samples == NONE and _is_on(t, stream):
        window.delay_samples = window.delay_ticks = 0
    stream.waiting += window.delay_samples == NONE

    last = stream.first_open
    if last == NONE:
        stream.first_open = index
    else:
        while t.open[last].next != NONE:
            last = t.open[last].next
        t.open[last].next = index
    scopes.admit(t, stream, index)
    scopes.relink(t, stream)


@inlined
def _is_on(t: Tables, stream: Stream) -> bool:
    return bool(stream.raw_alarm if t.header[0].grid else stream.alarm)


@compiled
def detect(t: Tables, stream: Stream, time: int, samples: int, through: int) -> None:
    """Notes an alarm, after so many faulty samples, for the waiting windows begun by `through`."""
    index = stream.first_open
    while index != NONE:
        window = t.open[index]
        if window.delay_samples == NONE and window.start <= through:
            window.delay_samples = samples - window.samples_before
            window.delay_ticks = max(time - window.start, 0)
            stream.waiting -= 1
        index = window.next


@compiled
def close_window(t: Tables, stream: Stream, fault: int, start: int, end: int, time: int) -> None:
    """Closes the window with this fault and start, if there is one. `time` is that of the row."""
    previous, index = NONE, stream.first_open
    while index != NONE and (t.open[index].fault != fault or t.open[index].start != start):
        previous, index = index, t.open[index].next
    if index == NONE:
        return
    window, header = t.open[index], t.header[0]
    window.end = end
    stream.waiting -= window.delay_samples == NONE
    is_counted = take_counts(t, stream, window)
    if header.grid and stream.raw_alarm and window.delay_samples == NONE and is_counted:
        window.delay_samples = window.samples  # the alarm was on, though at none of its points
        window.delay_ticks = max(stream.raw_on_since - start, 0)
    _give_verdicts(t, stream, index, is_counted, time)
    if is_counted:
        checks.count_window(t, stream, window.delay_samples == NONE, time)
        t.closed[header.closed_used] = window
        t.closed[header.closed_used].next = CLOSED
        header.closed_used += 1

    if previous == NONE:
        stream.first_open = window.next
    else:
        t.open[previous].next = window.next
    window.next, header.free_open = header.free_open, index
    scopes.relink(t, stream)


@inlined
def take_counts(t: Tables, stream: Stream, window: Window) -> bool:
    """Brings the window's counts up to date. False if it has rows, and all were left out."""
    faulty = t.tallies[stream.unit, FAULTY]
    window.samples = faulty.samples - window.samples_before
    window.errors = faulty.errors - window.errors_before
    had_a_chance = window.samples > 0 or stream.bad_scores > window.bad_scores_before
    if had_a_chance or window.could_warn or window.lead_samples != NONE:
        return True
    if window.start == window.end and stream.truth != NORMAL and stream.truth != FAULTY:
        return bool(stream.first_row == window.start)  # an instant goes by the row before it
    return bool(stream.ignored + stream.unlabelled == window.left_out_before)


@inlined
def _give_verdicts(
    t: Tables, stream: Stream, window_index: int, is_counted: bool, time: int
) -> None:
    window = t.open[window_index]
    is_missed = is_counted and window.delay_samples == NONE
    # A miss is reported once, under the first constraint on misses, unless it ends
    # several breaches.
    was_reported, reporter = False, NONE
    index = stream.first_check
    while index != NONE:
        check = t.checks[index]
        rule, index = t.rules[check.rule], check.next
        is_delay = rule.follows == DELAY
        if reporter == NONE and rule.truth == FAULTY and not (rule.is_silent or is_delay):
            reporter = check.rule
        if rule.per != Per.FAULT_WINDOW or check.window != window_index:
            continue
        rolling.catch_up(check, rule, t.tallies[stream.unit, FAULTY])
        errors, samples = check.errors, check.samples
        is_past = samples > 0 and errors / samples > rule.limit
        if is_delay:
            check.delay = 0 if check.delay == NONE and window.delay_ticks == 0 else check.delay
            errors, samples = window.end - window.start, 0
            is_past = is_missed and rule.delay_is_duration and errors > rule.delay
        cause = alerts.CLOSED_PAST_LIMIT if is_past else alerts.CLOSED_WITHIN_LIMIT
        if is_missed and not is_delay:
            cause, errors, samples = alerts.CLOSED_UNDETECTED, window.errors, window.samples
        was_raised = alerts.apply(t, stream, check, cause, time, errors, samples)
        was_reported |= was_raised and cause == alerts.CLOSED_UNDETECTED
        check.window, check.is_active = NONE, False
        check.closed_at = window.end

    if is_missed and not was_reported and reporter != NONE:
        one_off = t.checks[t.header[0].checks_used]  # a spare record, so that no episode is ended
        one_off.rule, one_off.fault = reporter, window.fault
        alerts.apply(
            t, stream, one_off, alerts.UNREPORTED_MISS, time, window.errors, window.samples
        )
