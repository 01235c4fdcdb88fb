"""Rolling windows.

A count window queues only the positions of its errors, since its size follows from the count of
samples. A duration window queues every sample: its time, with the error in the lowest bit.
"""

from typing import Any

import numpy as np

from farwatch.core import queue
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import ACTIVATIONS, FAULTY, NORMAL, RATE, WARNINGS
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.tables import NONE, Check, Rule, Stream, Tables, Tally, is_low

_FARTHEST_LOOK = 250


@inlined
def add(t: Tables, check: Check, rule: Rule, time: int, error: bool) -> None:
    check.errors += error
    check.window_errors += error
    if error:
        check.last_error = time
    if rule.window_is_duration or error:
        queue.push(t, check, (time if rule.window_is_duration else check.samples) << 1 | error)


@inlined
def slide(t: Tables, check: Check, rule: Rule, time: int) -> int:
    """Drops what has left the window, and returns the number of samples in it."""
    edge = (time if rule.window_is_duration else check.samples) - rule.window
    check.window_errors -= queue.drop_through(t, check, edge << 1 | 1)
    samples: int = check.queued if rule.window_is_duration else min(check.samples, rule.window)
    return samples


@compiled
def window_samples(t: Tables, stream: Stream, check: Check) -> int:
    """Brings a check that has not been visited up to date."""
    rule = t.rules[check.rule]
    if rule.follows == WARNINGS:
        return 0
    catch_up(check, rule, t.tallies[stream.unit, rule.truth])
    return slide(t, check, rule, stream.newest)


@compiled
def queue_times(t: Tables, tally: Tally, times: Any, first: int, end: int) -> None:
    """Puts samples that are no errors, and call for no visit, into the duration windows."""
    header, index = t.header[0], tally.first_active
    used = header.queue_used
    while index != NONE:
        check = t.checks[np.uintp(index)]
        rule, index = t.rules[np.uintp(check.rule)], check.next_active
        if rule.window_is_duration and rule.follows == RATE:
            queue.push_doubled(t, check, times, first, end)
    if header.queue_used != used:
        header.paused |= is_low(t)


@compiled
def holds_until(t: Tables, check: Check, rule: Rule) -> int:
    """A time before which a duration window keeps enough samples to dilute its errors."""
    if not check.window_errors:
        return NEVER
    spare = check.queued - 1 - check.window_errors / rule.limit
    if not spare >= 0:
        return ALWAYS
    time: int = (queue.item(t, check, min(int(spare), _FARTHEST_LOOK)) >> 1) + rule.window
    return time


@inlined
def next_slide(t: Tables, check: Check, rule: Rule) -> int:
    """The count of samples at which the window must next be slid, if no error comes first."""
    if rule.window_is_duration:
        return int(check.samples + _FARTHEST_LOOK)  # only so that it stays short
    return (t.queue[check.head] >> 1) + rule.window if check.queued else NEVER


@inlined
def catch_up(check: Check, rule: Rule, tally: Tally) -> None:
    """Counts the samples since the check's latest visit."""
    if check.is_active and rule.follows != ACTIVATIONS:
        check.samples += tally.samples - check.visited
    check.visited = tally.samples


@compiled
def min_samples(t: Tables, stream: Stream, rule: Rule) -> int:
    """The rule's `min_samples`, but no more than an elapsed duration window holds."""
    needed: int = rule.min_samples
    if rule.sizing_rule[NORMAL] == NONE or stream.newest - stream.oldest < rule.window:
        return needed
    size = 0
    for truth in range(NORMAL, FAULTY + 1):
        sizing = t.checks[stream.first_check + rule.sizing_rule[truth]]
        size += slide(t, sizing, rule, stream.newest)
    return min(needed, size)
