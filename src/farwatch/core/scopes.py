"""Which checks a stream has, and which of them its next sample concerns.

A rule over all samples has one check to a stream. A rule per fault has one for each fault name
that the stream has met, and a rule per fault window has one for each window that is open.
"""

import numpy as np

from farwatch.core import queue, rolling
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import FAULTY, MISSES, NORMAL
from farwatch.core.specs import Per
from farwatch.core.tables import NONE, Check, Stream, Tables


@compiled
def start(t: Tables, stream: Stream) -> None:
    """Gives a new stream one check for each rule, in the rules' order."""
    stream.first_check = t.header[0].checks_used
    last = NONE
    for rule in range(len(t.rules)):
        last = _append(t, last, rule)
    relink(t, stream)


@compiled
def admit(t: Tables, stream: Stream, window_index: int) -> None:
    """Provides the checks that a new fault window needs."""
    fault = t.open[window_index].fault
    for rule in range(len(t.rules)):
        per = t.rules[rule].per
        if per == Per.ALL:
            continue
        last, index = NONE, stream.first_check
        while index != NONE and not _is_available(t.checks[index], rule, per, fault):
            last, index = index, t.checks[index].next
        check = t.checks[_append(t, last, rule) if index == NONE else index]
        check.fault = fault
        if per == Per.FAULT_WINDOW:
            queue.drop_through(t, check, np.iinfo(np.int64).max)
            check.samples = check.errors = check.window_errors = 0
            check.timer_samples = check.delay = NONE
            check.window = window_index


@inlined
def _is_available(check: Check, rule: int, per: int, fault: int) -> bool:
    if per == Per.FAULT:
        return bool(check.rule == rule and check.fault in (fault, NONE))
    return bool(check.rule == rule and check.window == NONE)


@inlined
def _append(t: Tables, last: int, rule: int) -> int:
    header = t.header[0]
    index: int = header.checks_used
    header.checks_used += 1
    t.checks[index].rule, t.checks[index].fault = rule, NONE
    if last != NONE:
        t.checks[last].next = index
    return index


@compiled
def relink(t: Tables, stream: Stream) -> None:
    """Rebuilds the lists of active checks, after a fault window has opened or closed."""
    last_active, count = (NONE, NONE), 0
    for truth in range(NORMAL, FAULTY + 1):
        t.tallies[stream.unit, truth].first_active = NONE
        t.tallies[stream.unit, truth].due = 0
    index = stream.first_check
    while index != NONE:
        check = t.checks[index]
        rule = t.rules[check.rule]
        tally = t.tallies[stream.unit, rule.truth]
        rolling.catch_up(check, rule, tally)
        if rule.truth == FAULTY and rule.per != Per.FAULT_WINDOW:
            check.window = _oldest_open(t, stream, rule.per == Per.ALL, check.fault)
        check.is_active = rule.follows < MISSES and (rule.truth == NORMAL or check.window != NONE)
        if check.is_active:
            last, check.next_active = last_active[rule.truth], NONE
            if last == NONE:
                tally.first_active = index
            else:
                t.checks[last].next_active = index
            last_active = (last_active[0], index) if rule.truth else (index, last_active[1])
        index, count = check.next, count + 1
    # In one step each check may take a page and raise two alerts, and each rule may add a check.
    t.header[0].headroom = max(t.header[0].headroom, 4 * (count + len(t.rules)))


@inlined
def _oldest_open(t: Tables, stream: Stream, any_fault: bool, fault: int) -> int:
    index: int = stream.first_open
    while index != NONE and not (any_fault or t.open[index].fault == fault):
        index = t.open[index].next
    return index
