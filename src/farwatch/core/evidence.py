"""Evidence that an error rate is truly above its limit, when errors come in bursts.

Samples are cut into blocks. On each block we bet that its share of errors will be above the limit:
wealth is multiplied by `1 - stake + stake * share / limit`, which is a fair bet at the limit
however the errors inside the block depend on each other. Each block also adds its length to the
wealth, as a share of the budget, so the wealth is a Shiryaev-Roberts statistic: at the limit it
takes at least one budget, on average, to reach 1.

That holds if one block says nothing about the next, so blocks must outlast the bursts. Their length
is chosen beforehand, from the runs of errors so far and from how alike neighbouring blocks were.

The bets are slow on a gross failure, since a block pays only so much. `bursts` is the quick test
for that, with the other half of the budget. Neither confirms a rise that slow wander explains.
docs/alerts.md has the reasons for the constants, and scripts/study.py measures them.
"""

import math

from farwatch.core import bursts, wander
from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import ACTIVATIONS, MISSES, RATE
from farwatch.core.tables import Check, Rule, Stream, Tables, Tally

SHORTEST_BLOCK = 64
LONGEST_BLOCK = 16_384
MARGIN = 2.0
"""Wealth needed to confirm. It is above 1 because blocks are never quite independent."""

_RISES = (1.5, 3.0, 6.0)
_WEIGHTS = (0.25, 0.25, 0.5)
"""The multiples of the limit that the three bets are made for, and their shares of the wealth."""
_MOST_WEALTH = 1e6
_SHORTEST_BURST = 4
_WANDER, _HABIT = 0.6, 2.0
"""Errors that are explained, for each sample of memory and each error of a habitual burst."""
_LARGE_BUDGET = 1_000_000
"""Samples. A smaller budget can afford the first slow bursts, and gains speed by it."""
_RUNS_TO_A_BLOCK = 40
_RUN_MEMORY = 0.995
_BLOCK_MEMORY = 0.998


@inlined
def update(
    t: Tables, stream: Stream, tally: Tally, check: Check, rule: Rule, error: bool, time: int
) -> bool:
    """Takes the check's newest sample, and says whether it confirms the breach."""
    if rule.limit == 0:  # one error is proof
        return error
    if check.block_size == 0:
        _restart(check, rule, time, check.samples - 1, check.errors - error)
    if error:
        if check.samples > check.run_end + 1:
            _end_run(check)
        check.run_length += 1
        check.run_end = check.samples
        check.block_errors += 1
    if check.samples % wander.STRETCH == 0 and rule.follows == RATE:
        wander.note(t, stream, tally, check)
    is_block_over = check.samples >= check.block_end
    # Further errors can only raise the block's payoff, so a win need not wait for its end.
    may_win = error and check.block_errors > rule.limit * check.block_size
    has_won = (is_block_over or may_win) and _settle(check, rule, time, error, is_block_over)
    may_confirm = has_won or (error and check.burst > _SHORTEST_BURST and check.budget_samples > 0)
    return bool(may_confirm and _is_beyond_chance(t, stream, tally, check, rule, has_won))


@inlined
def next_due(check: Check) -> int:
    """The count of samples at which `update` must be called, if no error comes first."""
    return int(min(check.block_end, (check.samples | (wander.STRETCH - 1)) + 1))


@compiled
def _is_beyond_chance(
    t: Tables, stream: Stream, tally: Tally, check: Check, rule: Rule, has_won: bool
) -> bool:
    # At the limit, a budget holds this many errors. No burst can be larger and come more often.
    whole = rule.limit * check.budget_samples
    is_long = check.burst > min(bursts.plausible(check, rule), 2 * whole)
    if not (has_won or is_long):
        return False
    excess = check.errors - check.rise_errors - rule.limit * (check.samples - check.rise_began)
    if check.samples >= check.wander_until and rule.follows == RATE:
        memory = wander.memory(t, stream, tally, check, check.budget_samples >= _LARGE_BUDGET)
        check.wander = _WANDER * memory * math.log(math.e + whole / max(memory, 1.0))
        check.wander_until = check.samples + wander.STRETCH
    explained = min(max(check.wander, _HABIT * bursts.habit(check, rule)), whole)
    if has_won and excess > explained:
        return True
    if is_long and check.burst > explained:
        check.rise_began = check.burst_began
        return True
    return False


@compiled
def _settle(check: Check, rule: Rule, time: int, error: bool, is_block_over: bool) -> bool:
    size, limit = check.block_size, rule.limit
    # One long burst is one event: a block pays no more for being fuller than this.
    overrun = max(check.samples - check.block_end, 0)  # slots can come several at a time
    share = min(check.block_errors / (size + overrun), max(0.15, 8 * limit))
    added = _budget_share(check, rule, time)
    total = 0.0
    for bet in range(len(_RISES)):
        if check.staked_size != size:
            rise = _RISES[bet]
            check.stakes[bet] = min(-math.expm1(-size * limit * (rise - 1)), 1 - 0.3 / rise)
        stake = check.stakes[bet]
        wealth = (check.wealth[bet] + added) * (1 - stake + stake * share / limit)
        total += _WEIGHTS[bet] * wealth
        if is_block_over:
            check.wealth[bet] = min(wealth, _MOST_WEALTH)
    check.staked_size, check.budget_samples = size, size / added
    is_confirmed = error and share > limit and total >= MARGIN
    if is_block_over:
        if share <= limit and total < 20 * added:
            check.rise_began, check.rise_errors = check.samples, check.errors
        bursts.age(check, added)
        check.block_ticks = time - check.block_time
        _learn_from_block(check)
        _start_block(check, time, check.samples, min(_wanted_size(check, rule), 2 * size))
    return bool(is_confirmed)


@inlined
def _budget_share(check: Check, rule: Rule, time: int) -> float:
    if rule.follows == ACTIVATIONS:
        return float(check.block_size / check.budget_samples)
    if not rule.budget_is_duration:
        return float(check.block_size / rule.budget)
    if rule.follows == MISSES:
        return float(min(max(time - check.block_time, 1) / rule.budget, check.block_size / 100))
    # A gap in the samples must not pass for evidence, and rarely spoils two blocks in a row.
    counted = check.block_size - (check.block_end - check.samples)
    ticks = (time - check.block_time) * check.block_size / counted
    if check.block_ticks:
        ticks = min(ticks, 2.0 * check.block_ticks)
    return float(min(max(ticks, 1.0) / rule.budget, check.block_size / 10_000))


@compiled
def _restart(check: Check, rule: Rule, time: int, samples: int, errors: int) -> None:
    """Starts afresh after the given sample, keeping what is known of the bursts."""
    wander.forget_levels(check)
    check.rise_errors = errors
    check.wealth[0] = check.wealth[1] = check.wealth[2] = 0.0
    check.rise_began, check.blocks_seen = samples, 0
    _end_run(check)
    _start_block(check, time, samples, _wanted_size(check, rule))


@inlined
def _start_block(check: Check, time: int, samples: int, size: int) -> None:
    check.block_size, check.block_end = size, samples + size
    check.block_errors, check.block_time = 0, time


@inlined
def _wanted_size(check: Check, rule: Rule) -> int:
    run = check.run_squares / check.run_sum if check.run_sum else 0.0
    if rule.follows == MISSES:  # faults are too few for long blocks, and mostly independent
        return int(min(max(run * run, check.size_for_likeness, 1), LONGEST_BLOCK))
    # Long runs are whole bursts, while short ones come several to a burst.
    for_runs = int(min(_RUNS_TO_A_BLOCK * run, 1024 + 4 * run))
    size: int = min(max(SHORTEST_BLOCK, check.size_for_likeness, for_runs), LONGEST_BLOCK)
    return size


@inlined
def _end_run(check: Check) -> None:
    """Keeps the mean length of the run that an error is in. The longest run is left out, since it
    may have been a real breach."""
    if check.run_length:
        length = min(float(check.run_length), check.longest_run)
        check.longest_run = max(float(check.run_length), check.longest_run) * _RUN_MEMORY
        check.run_sum = check.run_sum * _RUN_MEMORY + length
        check.run_squares = check.run_squares * _RUN_MEMORY + length * length
        check.run_length = 0


@inlined
def _learn_from_block(check: Check) -> None:
    """Lengthens blocks if neighbours are more alike than blocks four apart, or else shortens them.

    Differences, unlike deviations from a mean, do not take a lasting rise for a burst.
    """
    if check.run_end != check.samples:
        _end_run(check)
    level, seen = math.sqrt(check.block_errors / check.block_size), check.blocks_seen
    if seen >= 4:
        check.near = check.near * _BLOCK_MEMORY + (level - check.levels[(seen - 1) & 3]) ** 2
        check.far = check.far * _BLOCK_MEMORY + (level - check.levels[seen & 3]) ** 2
        check.blocks_with_errors = check.blocks_with_errors * _BLOCK_MEMORY + (level > 0)
    check.levels[seen & 3] = level
    check.blocks_seen += 1
    if check.blocks_with_errors <= 4 or check.far == 0:
        return
    likeness = 1 - check.near / check.far
    if likeness > 0.1 + 0.7 / math.sqrt(check.blocks_with_errors):
        check.size_for_likeness = check.block_size * (2 if likeness < 0.5 else 4)
    elif (
        likeness < 0.03
        and check.blocks_with_errors > 40
        and check.size_for_likeness > SHORTEST_BLOCK
    ):
        check.size_for_likeness //= 2
    else:
        return
    check.blocks_seen, check.near, check.far, check.blocks_with_errors = 0, 0.0, 0.0, 0.0
