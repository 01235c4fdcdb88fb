"""The life of an alert, as one table.

A check is CLEAR, BREACHED or CONFIRMED. The rules only say what has happened to it. The table says
which event that raises in each state, and which state follows.
"""

import math

import numpy as np

from farwatch.core.compiled import compiled
from farwatch.core.tables import (
    BREACHED,
    CLEAR,
    CONFIRMED,
    EVENTS,
    MISSED,
    NONE,
    RESOLVED,
    Check,
    Stream,
    Tables,
)

# What can happen to a check.
PAST_LIMIT = 0  # its rolling rate has been past the limit for `for`
WITHIN_LIMIT = 1  # or within it for `keep_firing_for`
STRONG_EVIDENCE = 2
TOO_LATE = 3  # its fault window has gone undetected for longer than a delay limit
# Its fault window has closed.
CLOSED_PAST_LIMIT = 4
CLOSED_WITHIN_LIMIT = 5
CLOSED_UNDETECTED = 6
# A window has closed undetected, and no check that was firing has said so.
UNREPORTED_MISS = 7

_TRANSITIONS = {
    # (cause, state): (event, next state). Other pairs change nothing.
    (PAST_LIMIT, CLEAR): (BREACHED, BREACHED),
    (WITHIN_LIMIT, BREACHED): (RESOLVED, CLEAR),
    (WITHIN_LIMIT, CONFIRMED): (RESOLVED, CLEAR),
    (STRONG_EVIDENCE, CLEAR): (CONFIRMED, CONFIRMED),
    (STRONG_EVIDENCE, BREACHED): (CONFIRMED, CONFIRMED),
    # The events from here on are verdicts on one fault window.
    (TOO_LATE, CLEAR): (CONFIRMED, CONFIRMED),
    (CLOSED_PAST_LIMIT, CLEAR): (CONFIRMED, CLEAR),
    (CLOSED_PAST_LIMIT, BREACHED): (CONFIRMED, CLEAR),
    (CLOSED_PAST_LIMIT, CONFIRMED): (NONE, CLEAR),
    (CLOSED_WITHIN_LIMIT, BREACHED): (RESOLVED, CLEAR),
    (CLOSED_WITHIN_LIMIT, CONFIRMED): (NONE, CLEAR),
    (CLOSED_UNDETECTED, BREACHED): (MISSED, CLEAR),
    (UNREPORTED_MISS, CLEAR): (MISSED, CLEAR),
}
_FIRST_VERDICT = TOO_LATE
_AS_ARRAY = np.array(
    [
        [_TRANSITIONS.get((cause, state), (NONE, state)) for state in range(len(EVENTS))]
        for cause in range(UNREPORTED_MISS + 1)
    ]
)


@compiled
def apply(
    t: Tables, stream: Stream, check: Check, cause: int, time: int, errors: int, samples: int
) -> bool:
    """Moves the check on, and says whether that raised an event."""
    before = check.state
    event, check.state = _AS_ARRAY[cause, before, 0], _AS_ARRAY[cause, before, 1]
    if event == NONE:
        return False
    if before == CLEAR:
        stream.episodes += 1
        check.episode_time, check.episode_serial = time, stream.episodes
    header = t.header[0]
    alert = t.alerts[header.alerts_used]
    header.alerts_used += 1
    alert.unit, alert.rule, alert.fault = stream.unit, check.rule, check.fault
    alert.event, alert.is_verdict, alert.time = event, cause >= _FIRST_VERDICT, time
    alert.errors, alert.samples = errors, samples
    alert.episode_time, alert.episode_serial = check.episode_time, check.episode_serial
    alert.was_confirmed = before == CONFIRMED
    alert.threshold = alert.far = alert.mar = math.nan
    return True
