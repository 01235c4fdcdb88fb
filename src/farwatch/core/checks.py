"""Judging a constraint: when its alert fires and when it resolves.

A constraint is judged at every sample of its class, but most samples cannot change the outcome.
So each visit works out when the next one is due: when an error leaves a window that is in breach,
or a timer runs out. A duration window that holds is due when too few of its samples would be left.
Until then only an error calls for a visit, and the samples between are counted in one step.
"""

import math

from farwatch.core import alerts, bursts, cadence, evidence, rolling
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import ACTIVATIONS, DELAY, MISSES, NORMAL, RATE
from farwatch.core.specs import ALWAYS, NEVER, Per
from farwatch.core.tables import (
    CLEAR,
    CONFIRMED,
    NONE,
    Check,
    Rule,
    Stream,
    Tables,
    Tally,
    Window,
    is_low,
)

_MOST_SLOTS = 10
"""Between two visits, so that a report is never far behind."""


@inlined
def visit(t: Tables, stream: Stream, tally: Tally, check: Check, error: bool) -> int:
    """Gives the check the stream's newest sample. Returns how many more it can wait for."""
    rule = t.rules[check.rule]
    if rule.follows == ACTIVATIONS:
        if tally.samples >= check.next_slot:
            _judge_slot(t, stream, check, False, stream.newest)
        return int(check.next_slot - tally.samples)
    rolling.catch_up(check, rule, tally)
    if rule.follows == DELAY:
        return _judge_delay(t, stream, check, rule)
    if rule.grace and _is_in_grace(stream, tally, t.open[check.window], rule):
        check.samples -= 1
        return 0
    due = _judge_sample(t, stream, tally, check, rule, error, stream.newest)
    if rule.window_is_duration and not rule.is_silent:
        until = rolling.holds_until(t, check, rule) if _is_calm(check) else ALWAYS
        tally.due_time = min(tally.due_time, until)
    wait: int = max(due - check.samples, 0)
    return wait


@inlined
def _judge_sample(
    t: Tables, stream: Stream, tally: Tally, check: Check, rule: Rule, error: bool, time: int
) -> int:
    """Returns the check's count of samples at which it must be judged again."""
    rolling.add(t, check, rule, time, error)
    samples = rolling.slide(t, check, rule, time)
    due = NEVER
    if not rule.is_silent:
        due = _judge_rate(t, stream, check, rule, samples, time)
        # A single fault window's rate is a fact, and is judged as one when the window closes.
        if error and rule.per != Per.FAULT_WINDOW:
            bursts.add_error(check, rule, check.state == CONFIRMED)
        if check.state != CONFIRMED and rule.per != Per.FAULT_WINDOW:
            if evidence.update(t, stream, tally, check, rule, error, time):
                _switch(t, stream, check, alerts.STRONG_EVIDENCE, samples, time)
                due = 0
            elif rule.limit:
                due = min(due, evidence.next_due(check))
    if rule.window_is_duration or not _is_calm(check):
        due = min(due, rolling.next_slide(t, check, rule))
    return due


@inlined
def _is_calm(check: Check) -> bool:
    return bool(check.state == CLEAR and check.timer_samples == NONE)


@compiled
def _judge_event(t: Tables, stream: Stream, check: Check, error: bool, time: int) -> int:
    """Events are rare, so they share one copy of the code that samples have inlined."""
    rule = t.rules[check.rule]
    due = _judge_sample(t, stream, t.tallies[stream.unit, rule.truth], check, rule, error, time)
    t.header[0].paused |= is_low(t)
    return due


@inlined
def activate(t: Tables, stream: Stream, time: int) -> None:
    """The alarm has turned on in normal time."""
    stream.activations += 1
    for rule in range(len(t.rules) * t.header[0].limits_activations):
        if t.rules[rule].follows == ACTIVATIONS:
            _judge_slot(t, stream, t.checks[stream.first_check + rule], True, time)
            t.tallies[stream.unit, NORMAL].due = 0


@compiled
def _judge_slot(t: Tables, stream: Stream, check: Check, error: bool, time: int) -> None:
    """Activations are judged as errors among equal slots of the time that normal samples span."""
    rule, samples = t.rules[check.rule], t.tallies[stream.unit, NORMAL].samples
    per_sample = cadence.summary(t, stream)[1] / rule.slot
    slots = int(samples * per_sample + 1e-9)
    if check.slots_before == NONE:
        check.slots_before = slots
    check.samples = max(check.samples, slots - check.slots_before + 1)
    budget = rule.budget / rule.slot if rule.budget_is_duration else rule.budget * per_sample
    check.budget_samples = max(budget, rule.window)
    wait = min(max(_judge_event(t, stream, check, error, time) - check.samples, 1), _MOST_SLOTS)
    # Early on, the usual interval may yet turn out to be another.
    later = math.ceil(min(wait / per_sample, samples)) if per_sample else 1
    check.next_slot = samples + max(later, 1)


@compiled
def count_window(t: Tables, stream: Stream, is_missed: bool, time: int) -> None:
    """A fault window that has closed is one sample for a limit on missed faults."""
    for rule in range(len(t.rules)):
        if t.rules[rule].follows == MISSES:
            check = t.checks[stream.first_check + rule]
            check.samples += 1
            _judge_event(t, stream, check, is_missed, time)


@inlined
def _is_in_grace(stream: Stream, tally: Tally, window: Window, rule: Rule) -> bool:
    if rule.grace_is_duration:
        return bool(stream.newest - window.start < rule.grace)
    return bool(tally.samples - window.samples_before <= rule.grace)


@inlined
def _judge_rate(
    t: Tables, stream: Stream, check: Check, rule: Rule, samples: int, time: int
) -> int:
    needed = rule.min_samples
    if samples < needed or rule.keep_firing == NONE:
        needed = rolling.min_samples(t, stream, rule)
    in_breach = check.window_errors / max(samples, needed) > rule.limit
    # More samples dilute the errors of a window that is not yet full.
    due = 0 if in_breach and samples < rule.window else NEVER
    if in_breach == (check.state != CLEAR):
        check.timer_samples = NONE
        return due
    if in_breach:
        wait, is_duration = rule.fire_after, rule.fire_after_is_duration
    else:
        wait = needed if rule.keep_firing == NONE else rule.keep_firing
        is_duration = rule.keep_firing_is_duration
    if not _has_lasted(check, time, wait, is_duration):
        return min(due, 0 if is_duration else check.timer_samples + wait - 1)
    _switch(
        t, stream, check, alerts.PAST_LIMIT if in_breach else alerts.WITHIN_LIMIT, samples, time
    )
    return due


@inlined
def _has_lasted(check: Check, time: int, wait: int, is_duration: bool) -> bool:
    """Starts the check's timer if it is not running, and says whether it has run out."""
    if check.timer_samples == NONE:
        check.timer_samples, check.timer_time = check.samples, time
    lasted = time - check.timer_time if is_duration else check.samples - check.timer_samples + 1
    return bool(lasted >= wait)


@compiled
def _switch(t: Tables, stream: Stream, check: Check, cause: int, samples: int, time: int) -> None:
    header = t.header[0]
    if cause == alerts.STRONG_EVIDENCE and t.rules[check.rule].follows == RATE:
        if not header.rise_samples:
            header.first_confirmed = header.alerts_used
        header.rise_samples = max(header.rise_samples, check.samples - check.rise_began)
        header.paused = True
    elif check.state == CONFIRMED:
        check.block_size = 0  # the evidence starts afresh
        bursts.set_apart(check)
    alerts.apply(t, stream, check, cause, time, check.window_errors, samples)
    check.timer_samples = NONE
    stream.next_ageing = ALWAYS


@compiled
def _judge_delay(t: Tables, stream: Stream, check: Check, rule: Rule) -> int:
    window = t.open[check.window]
    is_detected = window.delay_samples != NONE
    if rule.delay_is_duration:
        delay = window.delay_ticks if is_detected else stream.newest - window.start
    else:
        delay = window.delay_samples if is_detected else check.samples
    if delay > rule.delay:
        alerts.apply(t, stream, check, alerts.TOO_LATE, stream.newest, delay, 0)
    check.delay = delay if is_detected else NONE
    return NEVER if is_detected else 0


@compiled
def age(t: Tables, stream: Stream) -> None:
    """Resolves alerts whose errors left a duration window while other samples kept coming."""
    next_ageing, index = NEVER, stream.first_check
    while index != NONE:
        check = t.checks[index]
        rule, index = t.rules[check.rule], check.next
        if check.state == CLEAR or not rule.window_is_duration:
            continue
        aged_at = check.last_error + rule.window
        was_judged = check.is_active and rule.truth == stream.truth
        if aged_at <= stream.newest and not was_judged:
            wait = rule.keep_firing if rule.keep_firing_is_duration else 0
            if _has_lasted(check, stream.newest, wait, rule.keep_firing_is_duration):
                samples = rolling.slide(t, check, rule, stream.newest)
                _switch(t, stream, check, alerts.WITHIN_LIMIT, samples, stream.newest)
                continue
        next_ageing = min(next_ageing, aged_at)
    stream.next_ageing = next_ageing
