"""The layout of one monitor's state.

All state lives in record arrays, so that compiled code can change it in place and Python can read
it. Records refer to each other by index. Compiled code cannot grow an array: when one runs low it
sets `header.paused`, and `Monitor` makes room before the next row.

The two classes of sample are treated alike. An *error* is an alarm on a normal sample or a quiet
faulty sample, so FAR and MAR are the same rate over different classes.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import inlined
from farwatch.core.specs import ALWAYS, NEVER

NONE = -1

# What a row is to a stream. The first two are the classes, and index its two tallies.
NORMAL, FAULTY, IGNORED, UNLABELLED, NO_SAMPLE = range(5)

EVENTS = ("breached", "confirmed", "missed", "resolved")
BREACHED, CONFIRMED, MISSED, RESOLVED = range(4)
CLEAR = RESOLVED
"""A check's state is BREACHED, CONFIRMED or CLEAR."""

PAGE = 32
STEP_BINS = 64
BATCHES = 64
RING_PADDING = 8
"""Keeps rings of a power of two from all falling on the same cache lines."""


def _record(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    return np.dtype(list(fields), align=True)


def _span(name: str) -> tuple[tuple[str, str], ...]:
    return (name, "i8"), (f"{name}_is_duration", "?")


HEADER = _record(
    # The alarm. Scores are multiplied by `sign`, so that past the threshold is always above it.
    ("sign", "f8"),
    ("turn_on_at", "f8"),
    ("stay_on_at", "f8"),
    ("on_delay", "i8"),
    ("off_delay", "i8"),
    *_span("recovery"),
    # The rules whose windows give the report's rolling rates.
    ("rolling_rule", "i8", 2),
    # How much of each table is taken.
    ("checks_used", "i8"),
    ("open_used", "i8"),
    ("closed_used", "i8"),
    ("alerts_used", "i8"),
    ("queue_used", "i8"),
    ("free_open", "i8"),
    ("free_page", "i8"),
    ("headroom", "i8"),  # the most that one step may take from a table
    ("paused", "?"),
    ("has_durations", "?"),  # as windows
    ("ring_mask", "i8"),
    ("first_confirmed", "i8"),
    ("rise_samples", "i8"),  # how long the rise behind a new confirmation has lasted, or 0
    ("bad_scores", "i8"),  # over all units, whether ignored or not
)

RULE = _record(
    ("truth", "i8"),  # the class that it judges
    ("per", "i8"),
    ("is_silent", "?"),  # keeps a window for the report or another rule, and never alerts
    ("is_delay", "?"),
    ("limit", "f8"),
    *_span("window"),
    *_span("grace"),
    *_span("delay"),
    *_span("fire_after"),
    *_span("keep_firing"),  # NONE stands for min_samples
    *_span("budget"),
    ("min_samples", "i8"),
    ("sizing_rule", "i8", 2),  # whose windows add up to this duration's size, or NONE
)

STREAM = _record(
    # Read for every row, and so kept together.
    ("next_change", "i8"),  # when the ground truth next needs a look
    ("label", "i8"),
    ("truth", "i1"),
    ("alarm", "?"),
    ("run", "i8"),  # samples in a row that speak for switching the alarm
    ("last_good", "i8"),  # time of the latest good score
    ("bin_start", "i8"),  # the latest times between good scores, as `cadence` bins them
    ("bin_width", "i8"),
    ("step_count", "i8"),
    ("last_score", "f8"),
    ("last_changed", "i8"),
    ("newest", "i8"),  # time of the latest counted sample
    ("next_ageing", "i8"),  # when a firing duration window may have lost its errors
    ("waiting", "i8"),  # open windows that have had no alarm
    # The rest.
    ("unit", "i8"),
    ("first_row", "i8"),
    ("first_good", "i8"),
    ("oldest", "i8"),  # time of the first counted sample
    ("last_bad", "i8"),
    ("bad_scores", "i8"),
    ("ignored", "i8"),
    ("unlabelled", "i8"),
    ("activations", "i8"),  # times that the alarm turned on at a normal sample
    ("bin", "i8"),
    ("bin_since", "i8"),
    ("longest_step", "i8"),
    ("longest_step_end", "i8"),
    ("episodes", "i8"),
    ("first_check", "i8"),
    ("first_open", "i8"),
    ("fault", "i8"),  # named by the latest labelled row
    ("edge", "i8"),  # the fault log's next edge
    ("faults_present", "i8"),  # whether this monitor should detect them or not
    ("ignoring", "i8"),
    ("uncovered", "i8"),
    ("latest_onset", "i8"),
    ("label_onset", "i8"),
    ("recovery_left", "i8"),  # rows, or the time at which recovery ends
    ("stretch_samples", "i8"),  # the normal tally when the current normal stretch began
    ("stretch_errors", "i8"),
)

TALLY = _record(
    ("samples", "i8"),
    ("errors", "i8"),
    ("due", "i8"),  # until `samples` reaches this, only an error can matter
    ("due_time", "i8"),  # or until this time
    ("first_active", "i8"),
    ("batch_size", "i8"),
)

CHECK = _record(
    # One rule applied to one stream, one of its faults or one of its fault windows.
    ("rule", "i8"),
    ("fault", "i8"),
    ("next", "i8"),
    ("next_active", "i8"),
    ("state", "i1"),
    ("is_active", "?"),  # the stream's next sample of the rule's class is its sample too
    ("visited", "i8"),  # the tally's samples at its latest visit
    ("samples", "i8"),
    ("errors", "i8"),
    # Its rolling window.
    ("head", "i8"),
    ("tail", "i8"),
    ("queued", "i8"),
    ("window_errors", "i8"),
    ("last_error", "i8"),
    # The `for` or `keep_firing_for` timer.
    ("timer_samples", "i8"),
    ("timer_time", "i8"),
    # The oldest open fault window in its scope, from which grace and delay are measured.
    ("window", "i8"),
    ("delay", "i8"),  # that window's, once detected, for a delay limit
    ("closed_at", "i8"),
    ("episode_time", "i8"),
    ("episode_serial", "i8"),
    # The evidence: its current block and its bets.
    ("block_size", "i8"),
    ("block_end", "i8"),
    ("block_errors", "i8"),
    ("block_time", "i8"),
    ("block_ticks", "i8"),  # how long the block before lasted
    ("staked_size", "i8"),
    ("stakes", "f8", 3),
    ("wealth", "f8", 3),
    ("budget_samples", "f8"),
    ("rise_began", "i8"),
    ("rise_block", "i8"),  # the size of the blocks then
    # What it has learnt of runs of errors.
    ("run_length", "i8"),
    ("run_end", "i8"),
    ("longest_run", "f8"),
    ("run_sum", "f8"),
    ("run_squares", "f8"),
    # And of how alike its blocks are.
    ("blocks_seen", "i8"),
    ("levels", "f8", 4),
    ("near", "f8"),
    ("far", "f8"),
    ("blocks_with_errors", "f8"),
    ("size_for_likeness", "i8"),
)

WINDOW = _record(
    # Every faulty sample belongs to every open window, so a window's counts are differences
    # between the stream's counts at its two ends.
    ("unit", "i8"),
    ("fault", "i8"),
    ("next", "i8"),
    ("start", "i8"),
    ("end", "i8"),
    ("samples_before", "i8"),
    ("errors_before", "i8"),
    ("bad_scores_before", "i8"),
    ("left_out_before", "i8"),
    ("samples", "i8"),
    ("errors", "i8"),
    ("stretch_samples", "i8"),
    ("stretch_errors", "i8"),
    ("delay_samples", "i8"),
    ("delay_ticks", "i8"),
)

ALERT = _record(
    ("unit", "i8"),
    ("rule", "i8"),
    ("fault", "i8"),
    ("event", "i1"),
    ("is_verdict", "?"),
    ("time", "i8"),
    ("errors", "i8"),  # for a delay limit, the delay so far
    ("samples", "i8"),
    ("episode_time", "i8"),
    ("episode_serial", "i8"),
    ("was_confirmed", "?"),
    # A better threshold and its rates, or NaN.
    ("threshold", "f8"),
    ("far", "f8"),
    ("mar", "f8"),
)

EDGE = _record(("time", "i8"), ("fault", "i8"), ("opens", "?"), ("start", "i8"), ("end", "i8"))

TRACE = _record(("truth", "i1"), ("alarm", "?"), ("samples", "i8", 2), ("errors", "i8", 2))

BLANKS: dict[np.dtype[Any], dict[str, int]] = {
    HEADER: {"free_open": NONE, "free_page": NONE},
    RULE: {"sizing_rule": NONE},
    STREAM: dict.fromkeys(("first_check", "first_open", "fault"), NONE)
    | dict.fromkeys(("next_change", "last_good", "last_bad", "newest", "recovery_left"), ALWAYS)
    | dict.fromkeys(("next_ageing", "first_row", "first_good", "oldest"), NEVER),
    TALLY: {"due_time": ALWAYS, "first_active": NONE, "batch_size": 1},
    CHECK: dict.fromkeys(("next", "window", "head", "timer_samples", "delay"), NONE)
    | {"state": CLEAR},
    TRACE: {"truth": NO_SAMPLE},
}
"""The fields that do not start at zero."""


def blank(shape: int | tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    if not dtype.names:
        return np.zeros(shape, dtype)
    # As bytes, since NumPy is slow to assign records.
    shape = (shape,) if isinstance(shape, int) else shape
    return _blank_bytes(dtype).repeat(math.prod(shape), axis=0).view(dtype).reshape(shape)


@cache
def _blank_bytes(dtype: np.dtype[Any]) -> NDArray[np.uint8]:
    record = np.zeros((1, 1), dtype)
    for name, value in BLANKS.get(dtype, {}).items():
        record[name] = value
    return record.view(np.uint8)


class Tables(NamedTuple):
    header: NDArray[Any]
    rules: NDArray[Any]
    detects: NDArray[np.bool_]  # by fault
    edges: NDArray[Any]
    # By unit.
    streams: NDArray[Any]
    tallies: NDArray[Any]  # [unit, class]
    steps: NDArray[np.int64]  # [unit, bin, count or sum]
    batches: NDArray[np.int64]  # [unit, class, batch]
    recent: NDArray[np.float64]  # [unit, class, ring of scores], for suggesting thresholds
    # Handed out as needed.
    checks: NDArray[Any]
    open: NDArray[Any]
    queue: NDArray[np.int64]
    # History, which only grows.
    closed: NDArray[Any]
    alerts: NDArray[Any]


@inlined
def is_low(t: Tables) -> bool:
    """Whether the next step might run out of room."""
    header = t.header[0]
    spare = min(
        len(t.checks) - header.checks_used,
        len(t.open) - header.open_used,
        len(t.closed) - header.closed_used,
        len(t.alerts) - header.alerts_used,
        (len(t.queue) - header.queue_used) // PAGE,
    )
    return bool(spare < header.headroom)
