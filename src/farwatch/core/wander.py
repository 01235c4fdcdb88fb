"""How slowly a stream's scores wander, which shows long before their bursts of errors do.

The answer is a *memory*: about how many samples hold as much news as one independent sample. It
comes from the means of the logarithms of differences, which a real jump hardly moves.
"""

import math

import numpy as np

from farwatch.core.compiled import compiled, inlined
from farwatch.core.tables import SCALES, Check, Stream, Tables, Tally

STRETCH = 128
"""Samples in the shortest scale. Each further scale is twice as long."""
LONGEST_MEMORY = 16_000
_QUICK = 40
"""Scores with a shorter memory make bursts that short blocks hold."""
_STRIDE = 4
_SHORT_HISTORY, _LONG_HISTORY = 4096, 40_000
_UNBOUNDED = 32
_LAST, _LOGS, _COUNT, _LARGEST = range(4)
_SPREAD = SCALES
"""The row of `check.scales` for single scores, whose `_LAST` counts the looks at them."""


@compiled
def note(t: Tables, stream: Stream, tally: Tally, check: Check) -> None:
    """Call when the check has had a whole number of stretches."""
    ring, mask = t.recent[stream.unit, stream.truth], t.header[0].ring_mask
    first, total, low, high = tally.samples - STRETCH, 0.0, math.inf, -math.inf
    for at in range(first, tally.samples, _STRIDE):
        score = ring[np.uintp(at & mask)]
        total, low, high = total + score, min(low, score), max(high, score)
    check.scales[_SPREAD, _LAST] += 1
    _add(check, _SPREAD, ring[first & mask] - ring[(first + STRETCH // 2) & mask])
    level, stretches = (total - low - high) / (STRETCH // _STRIDE - 2), check.samples // STRETCH
    for scale in range(SCALES):
        before, check.scales[scale, _LAST] = check.scales[scale, _LAST], level
        _add(check, scale, level - before)
        if (stretches >> scale) & 1:
            break
        level = (level + before) / 2


@inlined
def forget_levels(check: Check) -> None:
    """After samples that it has not seen."""
    for scale in range(SCALES):
        check.scales[scale, _LAST] = math.nan


@inlined
def _add(check: Check, scale: int, step: float) -> None:
    if 0 < abs(step) < math.inf:
        size = math.log(abs(step))
        is_first = check.scales[scale, _COUNT] == 0
        check.scales[scale, _LARGEST] = (
            size if is_first else max(check.scales[scale, _LARGEST], size)
        )
        check.scales[scale, _LOGS] += size
        check.scales[scale, _COUNT] += 1


@compiled
def memory(t: Tables, stream: Stream, tally: Tally, check: Check, is_wary: bool) -> float:
    """In samples, beyond what is quick. If wary, it allows for scores that are too slow to tell."""
    longest = _over_history(check, is_wary)
    if is_wary and check.samples < _SHORT_HISTORY:
        longest = max(longest, _over_recent(t, stream, tally))
    return min(max(longest - _QUICK, 0.0), LONGEST_MEMORY)


@inlined
def _variance(check: Check, scale: int) -> float:
    """Up to a factor that all scales share. The largest step is left out."""
    logs = check.scales[scale, _LOGS] - check.scales[scale, _LARGEST]
    return math.exp(2 * logs / (check.scales[scale, _COUNT] - 1))


@inlined
def _over_history(check: Check, is_wary: bool) -> float:
    """The mean of n independent scores varies n times less than one. A slow part stays."""
    if check.scales[_SPREAD, _COUNT] < max(check.scales[_SPREAD, _LAST] / 2, 4):
        return 0.0  # most steps are zero, as with ready-made alarms
    whole = _variance(check, _SPREAD)
    longest, before = 0.0, math.inf
    for scale in range(SCALES):
        count = check.scales[scale, _COUNT]
        if count >= 4:
            own = _variance(check, scale)
            whole += own / 2
            found = (STRETCH << scale) * own / whole * math.exp(-2 / math.sqrt(count))
            # Where means that are twice as long do not vary half as much, it is slower still.
            is_rising = check.samples < _LONG_HISTORY and 2 * own > before * math.exp(
                4 / math.sqrt(count)
            )
            is_unbounded = is_wary and count < 24 and own > whole / 5
            found *= _UNBOUNDED if is_unbounded else 4 if is_rising else 1
            longest, before = max(longest, found), own
    return longest


@inlined
def _over_recent(t: Tables, stream: Stream, tally: Tally) -> float:
    """Slow scores differ far less from the next one than from one a hundred later."""
    count = min(tally.samples, t.header[0].ring_mask + 1)
    lag = min(STRETCH, count // 4)
    if lag <= _QUICK:
        return 0.0
    # For a first-order process this is (1 - correlation ** lag) / (1 - correlation).
    far, near = (
        _mean_log_step(t, stream, tally, count, lag),
        _mean_log_step(t, stream, tally, count, 1),
    )
    ratio = math.exp(2 * (far - near))
    # A random walk gives `lag`. Much more is a steady trend, which is no burst.
    return _UNBOUNDED * ratio if _QUICK < ratio < 4 * lag else 0.0


@inlined
def _mean_log_step(t: Tables, stream: Stream, tally: Tally, count: int, lag: int) -> float:
    """NaN if most steps are zero."""
    ring, mask = t.recent[stream.unit, stream.truth], t.header[0].ring_mask
    total, steps = 0.0, 0
    for at in range(tally.samples - count + lag, tally.samples):
        step = abs(ring[at & mask] - ring[(at - lag) & mask])
        if 0 < step < math.inf:
            total, steps = total + math.log(step), steps + 1
    return total / steps if 2 * steps > count - lag else math.nan
