"""A queue of errors, and how long the stream's own history lets it grow by chance.

Each error joins the queue, and it drains at three times the limit. A *burst* lasts until it is
empty again, and its size is its greatest length. The sizes are taken to have an exponential tail.
"""

import math

from farwatch.core.compiled import compiled, inlined
from farwatch.core.tables import Check, Rule

_DRAIN = 3.0
_SAFETY = 0.75
"""A third would be exact for an exponential tail, of which `size` is three times the mean."""
_ENOUGH_HISTORY = 5.0
"""Bursts. With as many, one that was paged is an exception, and not yet a habit."""


@inlined
def add_error(check: Check, rule: Rule, is_paged: bool) -> None:
    drain = min(_DRAIN * rule.limit, (1 + rule.limit) / 2)
    check.burst -= drain * (check.samples - check.burst_end)
    if check.burst <= -drain:
        if not is_paged:
            _learn(check)
        check.burst, check.burst_began = -drain, check.samples - 1
    check.burst, check.burst_end = check.burst + 1, check.samples
    check.burst_peak = max(check.burst_peak, check.burst)


@inlined
def _learn(check: Check) -> None:
    peak, check.burst_peak = check.burst_peak, 0.0
    check.burst_sums[0] += peak
    check.burst_sums[1] += peak * peak
    check.burst_sums[2] += peak * peak * peak


@inlined
def set_apart(check: Check) -> None:
    """Ends a burst that was paged. It may have been a real breach, so it is kept apart."""
    peak, largest = check.burst_peak, check.paged[0]
    check.paged[0], check.paged[1] = max(peak, largest), max(min(peak, largest), check.paged[1])
    check.burst = check.burst_peak = 0.0


@compiled
def age(check: Check, share: float) -> None:
    """Forgets a little, as this share of the budget has passed."""
    kept = 1 / (1 + share)
    for power in range(3):
        check.burst_sums[power] *= kept
    check.paged[0] *= kept
    check.paged[1] *= kept


@inlined
def _seen(check: Check) -> float:
    """How many bursts of the sizes that matter there have been."""
    sums = check.burst_sums
    return float(sums[1] / sums[2] * sums[1] / sums[2] * sums[1]) if sums[2] else 0.0


@inlined
def plausible(check: Check, rule: Rule) -> float:
    """The size that bursts like the stream's own would pass once in two budgets, at the limit."""
    seen = _seen(check)
    if seen < 1:
        return math.inf
    size = check.burst_sums[2] / check.burst_sums[1]
    rarity = math.log(math.e + 2 * check.budget_samples * rule.limit / size)
    # The fewer there have been, the larger the next may be. With many, this is `size * rarity`.
    return float(_SAFETY * size * seen * math.expm1(rarity / seen))


@inlined
def habit(check: Check, rule: Rule) -> float:
    """The size of the paged bursts that a stream within its limit could have had."""
    for rank in range(_seen(check) >= _ENOUGH_HISTORY, 2):
        if check.paged[rank] <= 2 * rule.limit * check.samples:
            return float(check.paged[rank])
    return 0.0
