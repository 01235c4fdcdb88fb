"""How slowly a stream's scores wander, for a check that has not yet seen their bursts.

Scores sampled much faster than the plant moves make bursts of hundreds of errors, and the first of
them would pass for a breach. But such scores show their nature at once: they differ far less from
the next sample than from one a hundred later. The mean of the logarithms of those differences is
hardly moved by a real jump.
"""

import math

from farwatch.core.compiled import compiled, inlined
from farwatch.core.tables import Stream, Tables, Tally

LONGEST_BLOCK = 4096
_FAR_LAG = 128
_SLOW = 40
"""Quicker scores than those with this memory, in samples, make bursts that short blocks hold."""


@compiled
def block_needed(t: Tables, stream: Stream, tally: Tally) -> int:
    """The block that the class's recent scores call for, or 0 if they call for none."""
    count = min(tally.samples, t.header[0].ring_mask + 1)
    lag = min(_FAR_LAG, count // 4)
    if lag <= _SLOW:
        return 0
    # For a first-order process this is (1 - correlation ** lag) / (1 - correlation).
    ratio = _mean_log_step(t, stream, tally, count, lag) - _mean_log_step(
        t, stream, tally, count, 1
    )
    memory = math.exp(2 * ratio)
    # A random walk gives `lag`. Much more is a steady trend, which is no burst.
    if not _SLOW < memory < 4 * lag:
        return 0
    return int(min(16 * memory / max(1 - memory / lag, 0.01), LONGEST_BLOCK))


@inlined
def _mean_log_step(t: Tables, stream: Stream, tally: Tally, count: int, lag: int) -> float:
    """NaN if most steps are zero, as with ready-made alarms."""
    ring, mask = t.recent[stream.unit, stream.truth], t.header[0].ring_mask
    total, steps = 0.0, 0
    for at in range(tally.samples - count + lag, tally.samples):
        step = abs(ring[at & mask] - ring[(at - lag) & mask])
        if 0 < step < math.inf:
            total, steps = total + math.log(step), steps + 1
    return total / steps if 2 * steps > count - lag else math.nan
