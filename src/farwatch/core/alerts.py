"""Recording alert events."""

import math

from farwatch.core.compiled import Record, compiled
from farwatch.core.tables import CLEAR, CONFIRMED, Tables


@compiled
def emit(
    t: Tables, stream: Record, check: Record, event: int, time: int, errors: int, samples: int
) -> Record:
    """Records an event, and makes it the check's state. A clear check starts a new episode."""
    if check.state == CLEAR:
        stream.episodes += 1
        check.episode_time, check.episode_serial = time, stream.episodes
    header = t.header[0]
    alert = t.alerts[header.alerts_used]
    header.alerts_used += 1
    alert.unit, alert.rule, alert.fault = stream.unit, check.rule, check.fault
    alert.event, alert.is_verdict, alert.time = event, False, time
    alert.errors, alert.samples = errors, samples
    alert.episode_time, alert.episode_serial = check.episode_time, check.episode_serial
    alert.was_confirmed, check.state = check.state == CONFIRMED, event
    alert.threshold = alert.far = alert.mar = math.nan
    return alert
