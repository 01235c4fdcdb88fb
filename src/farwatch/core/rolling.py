"""Rolling windows.

A count window queues only the positions of its errors, since its size follows from the count of
samples. A duration window queues every sample: its time, with the error in the lowest bit.
"""

from farwatch.core import queue
from farwatch.core.compiled import Record, inlined
from farwatch.core.specs import NEVER
from farwatch.core.tables import FAULTY, NONE, NORMAL, Tables


@inlined
def add(t: Tables, check: Record, rule: Record, time: int, error: bool) -> None:
    check.errors += error
    check.window_errors += error
    if error:
        check.last_error = time
    if rule.window_is_duration or error:
        queue.push(t, check, (time if rule.window_is_duration else check.samples) << 1 | error)


@inlined
def slide(t: Tables, check: Record, rule: Record, time: int) -> int:
    """Drops what has left the window, and returns the number of samples in it."""
    edge = (time if rule.window_is_duration else check.samples) - rule.window
    while check.queued and t.queue[check.head] >> 1 <= edge:
        check.window_errors -= t.queue[check.head] & 1
        queue.pop(t, check)
    samples: int = check.queued if rule.window_is_duration else min(check.samples, rule.window)
    return samples


@inlined
def next_slide(t: Tables, check: Record, rule: Record) -> int:
    """The count of samples at which the window next changes, if no error comes first."""
    if rule.window_is_duration:
        return 0
    return (t.queue[check.head] >> 1) + rule.window if check.queued else NEVER


@inlined
def catch_up(check: Record, tally: Record) -> None:
    """Counts the samples since the check's latest visit."""
    if check.is_active:
        check.samples += tally.samples - check.visited
    check.visited = tally.samples


@inlined
def min_samples(t: Tables, stream: Record, rule: Record) -> int:
    """The rule's `min_samples`, but no more than an elapsed duration window holds."""
    needed: int = rule.min_samples
    if rule.sizing_rule[NORMAL] == NONE or stream.newest - stream.oldest < rule.window:
        return needed
    size = 0
    for truth in range(NORMAL, FAULTY + 1):
        sizing = t.checks[stream.first_check + rule.sizing_rule[truth]]
        size += slide(t, sizing, rule, stream.newest)
    return min(needed, size)
