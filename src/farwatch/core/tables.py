"""The layout of one monitor's state.

All state lives in record arrays, so that compiled code can change it in place and Python can read
it. Records refer to each other by index. Compiled code cannot grow an array: when one runs low it
sets `header.paused`, and `Monitor` makes room before the next row.

The two classes of sample are treated alike. An *error* is an alarm on a normal sample or a quiet
faulty sample, so FAR and MAR are the same rate over different classes.

The fields and codes here are also stored. `storage.streams` says which, and must change with them.
"""

from typing import Annotated, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import inlined
from farwatch.core.records import Byte, Pair, Record, Table
from farwatch.core.specs import ALWAYS, NEVER

NONE = -1
CLOSED = -2
"""In place of the link of a fault window that has closed."""

# What a row is to a stream, besides NORMAL and FAULTY, which index its two tallies.
IGNORED, UNLABELLED, NO_SAMPLE = range(2, 5)

EVENTS = ("breached", "confirmed", "missed", "resolved")
BREACHED, CONFIRMED, MISSED, RESOLVED = range(4)
CLEAR: Final = 3
"""A check's state is BREACHED, CONFIRMED or CLEAR."""

PAGE = 32
STEP_BINS = 64
BATCHES = 64
SCALES = 7
RING_PADDING = 8
"""Keeps rings of a power of two from all falling on the same cache lines."""


class Header(Record):
    # The alarm. Scores are multiplied by `sign`, so that past the threshold is always above it.
    sign: float
    turn_on_at: float
    stay_on_at: float
    on_delay: int
    off_delay: int
    on_wait: int  # delays that are durations
    off_wait: int
    grid: int
    lead: int
    lead_is_duration: bool
    warning_rule: int = NONE
    recovery: int
    recovery_is_duration: bool
    # The rules whose windows give the report's rolling rates.
    rolling_rule: Pair
    # How much of each table is taken.
    checks_used: int
    open_used: int
    closed_used: int
    alerts_used: int
    queue_used: int
    free_open: int = NONE
    free_page: int = NONE
    headroom: int  # the most that one step may take from a table
    paused: bool
    has_durations: bool  # as windows
    limits_activations: bool
    ring_mask: int
    first_confirmed: int
    rise_samples: int  # how long the rise behind a new confirmation has lasted, or 0
    bad_scores: int  # over all units, whether ignored or not


class Rule(Record):
    truth: int  # the class that it judges
    per: int
    is_silent: bool  # keeps a window for the report or another rule, and never alerts
    follows: int  # as in `metrics`
    slot: int
    limit: float
    window: int
    window_is_duration: bool
    grace: int
    grace_is_duration: bool
    delay: int
    delay_is_duration: bool
    fire_after: int
    fire_after_is_duration: bool
    keep_firing: int  # NONE stands for min_samples
    keep_firing_is_duration: bool
    budget: int
    budget_is_duration: bool
    min_samples: int
    sizing_rule: Pair  # whose windows add up to this duration's size, or NONE


class Stream(Record):
    # Read for every row, and so kept together.
    next_change: int = ALWAYS  # when the ground truth next needs a look
    label: int
    truth: Byte
    alarm: bool
    run: int  # samples in a row that speak for switching the alarm
    last_good: int = ALWAYS  # time of the latest good score
    bin_start: int  # the latest times between good scores, as `cadence` bins them
    bin_width: int
    step_count: int
    last_score: float
    last_changed: int
    changes: int  # good scores that differed from the one before
    newest: int = ALWAYS  # time of the latest counted sample
    next_ageing: int = NEVER  # when a firing duration window may have lost its errors
    waiting: int  # open windows that have had no alarm
    # The rest.
    unit: int
    first_row: int = NEVER
    first_good: int = NEVER
    oldest: int = NEVER  # time of the first counted sample
    last_bad: int = ALWAYS
    bad_scores: int
    ignored: int
    unlabelled: int
    activations: int  # times that the alarm turned on at a normal sample
    bin: int
    bin_since: int
    longest_step: int
    longest_step_end: int
    episodes: int
    first_check: int = NONE
    first_open: int = NONE
    fault: int = NONE  # named by the latest labelled row
    edge: int  # the fault log's next edge
    faults_present: int  # whether this monitor should detect them or not
    ignoring: int
    uncovered: int
    latest_onset: int
    label_onset: int
    recovery_left: int = ALWAYS  # rows, or the time at which recovery ends
    stretch_samples: int  # the normal tally when the current normal stretch began
    stretch_errors: int
    run_since: int
    standing: int  # false alarms since the alarm turned on
    longest_standing: int
    is_in_lead: bool
    lead_samples: int  # since the last normal sample
    last_in_lead: int  # the time of the latest, or its row if the lead is rows
    # The alarm as the values between the points of a grid move it.
    raw_alarm: bool
    raw_run_since: int = NEVER
    raw_on_since: int
    raw_truth: Byte
    hidden: int  # times that it was on only between two points
    shortest_alarm: int = NEVER
    alarm_ticks: Pair  # by the class in which it turned on
    alarm_points: Pair


class Tally(Record):
    samples: int
    errors: int
    due: int  # until `samples` reaches this, only an error can matter
    due_time: int = ALWAYS  # or until this time
    first_active: int = NONE
    batch_size: int = 1


class Check(Record):
    # One rule applied to one stream, one of its faults or one of its fault windows.
    rule: int
    fault: int
    next: int = NONE
    next_active: int
    state: Byte = CLEAR
    is_active: bool  # the stream's next sample of the rule's class is its sample too
    visited: int  # the tally's samples at its latest visit
    samples: int
    errors: int
    # Its rolling window.
    head: int = NONE
    tail: int
    queued: int
    window_errors: int
    last_error: int
    # The `for` or `keep_firing_for` timer.
    timer_samples: int = NONE
    timer_time: int
    # The oldest open fault window in its scope, from which grace and delay are measured.
    window: int = NONE
    delay: int = NONE  # that window's, once detected, for a delay limit
    closed_at: int
    episode_time: int
    episode_serial: int
    # The evidence: its current block and its bets.
    block_size: int
    block_end: int
    block_errors: int
    block_time: int
    block_ticks: int  # how long the block before lasted
    staked_size: int
    stakes: Annotated[NDArray[np.float64], (np.float64, 3)]
    wealth: Annotated[NDArray[np.float64], (np.float64, 3)]
    budget_samples: float
    rise_began: int
    # What it has learnt of runs of errors.
    run_length: int
    run_end: int
    longest_run: float
    run_sum: float
    run_squares: float
    # And of how alike its blocks are.
    blocks_seen: int
    levels: Annotated[NDArray[np.float64], (np.float64, 4)]
    near: float
    far: float
    blocks_with_errors: float
    size_for_likeness: int
    rise_errors: int  # its errors when the rise began
    # Its queue of errors, and the bursts that it has had.
    burst: float
    burst_peak: float
    burst_began: int
    burst_end: int
    burst_sums: Annotated[NDArray[np.float64], (np.float64, 3)]  # of their sizes' first powers
    paged: Annotated[NDArray[np.float64], (np.float64, 2)]  # the largest sizes
    # How its scores wander.
    scales: Annotated[NDArray[np.float64], (np.float64, (SCALES + 1, 4))]
    wander: float
    wander_until: int  # the count of samples up to which that figure serves
    slots_before: int = NONE  # for activations: the stream's slots when it began
    next_slot: int  # and the tally's samples at which it is due


class Window(Record):
    # Every faulty sample belongs to every open window, so a window's counts are differences
    # between the stream's counts at its two ends.
    unit: int
    fault: int
    next: int
    start: int
    end: int
    samples_before: int
    errors_before: int
    bad_scores_before: int
    left_out_before: int
    samples: int
    errors: int
    stretch_samples: int
    stretch_errors: int
    delay_samples: int
    delay_ticks: int
    lead_samples: int = NONE  # from its first warning
    lead_ticks: int
    could_warn: int  # the samples of its lead


class Alert(Record):
    unit: int
    rule: int
    fault: int
    event: Byte
    is_verdict: bool
    time: int
    errors: int  # for a delay limit, the delay so far
    samples: int
    episode_time: int
    episode_serial: int
    was_confirmed: bool
    # A better threshold and its rates, or NaN.
    threshold: float
    far: float
    mar: float


class Edge(Record):
    time: int
    fault: int
    opens: bool
    start: int
    end: int
    next_onset: int  # the start of the first fault from this edge on


class Trace(Record):
    """What became of one row."""

    truth: Byte = NO_SAMPLE
    alarm: bool
    rank: int  # the stream's samples of its class before it
    # In the rolling windows, by class.
    samples: Pair
    errors: Pair


class Tables(NamedTuple):
    header: Table[Header]
    rules: Table[Rule]
    detects: NDArray[np.bool_]  # by fault
    edges: Table[Edge]
    # By unit.
    streams: Table[Stream]
    tallies: Table[Tally]  # [unit, class]
    steps: NDArray[np.int64]  # [unit, bin, count or sum]
    batches: NDArray[np.int64]  # [unit, class, batch]
    onsets: NDArray[np.int64]  # [unit, batch of normal samples], for activations
    recent: NDArray[np.float64]  # [unit, class, ring of scores], for suggesting thresholds
    # Handed out as needed.
    checks: Table[Check]
    open: Table[Window]
    queue: NDArray[np.int64]
    # History, which only grows.
    closed: Table[Window]
    alerts: Table[Alert]


RECORDS: dict[str, type[Record]] = {
    "streams": Stream,
    "tallies": Tally,
    "checks": Check,
    "open": Window,
    "closed": Window,
    "alerts": Alert,
}
"""The kind of record in each table that grows."""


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
