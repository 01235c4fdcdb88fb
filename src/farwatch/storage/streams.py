"""A saved stream, as `Engine.save_stream` gives it and the daemon's snapshots hold it.

The records' fields mean what those of the same names in `core.tables` do. One with a default is
newer than format 1.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import Field

from farwatch.storage.checking import Int

FORMAT = 1

TimeKind = Literal["DATES", "NUMBERS"]
Fault = str | Literal[-1, -2, -3]
"""A name, or the code for no fault, for no label or for ignored time."""
Count = Annotated[Int, Field(default=0)]
Amount = Annotated[float, Field(default=0.0)]
Flag = Annotated[bool, Field(default=False)]
Counts = Annotated[tuple[Int, Int], Field(default=(0, 0))]
NoneYet = Annotated[Int, Field(default=-1)]
NeverYet = Annotated[Int, Field(default=2**62)]
Scales = Annotated[Sequence[tuple[float, float, float, float]], Field(min_length=8, max_length=8)]


class Stream(TypedDict):
    truth: Literal[0, 1, 2, 3, 4]
    alarm: bool
    run: Int
    last_good: Int
    bin_start: Int
    bin_width: Int
    step_count: Int
    last_score: float
    last_changed: Int
    newest: Int
    next_ageing: Int
    waiting: Int
    first_row: Int
    first_good: Int
    oldest: Int
    last_bad: Int
    bad_scores: Int
    ignored: Int
    unlabelled: Int
    activations: Int
    bin: Int
    bin_since: Int
    longest_step: Int
    longest_step_end: Int
    episodes: Int
    fault: Fault
    faults_present: Int
    ignoring: Int
    uncovered: Int
    latest_onset: Int
    label_onset: Int
    recovery_left: Int
    stretch_samples: Int
    stretch_errors: Int
    changes: Count
    run_since: Count
    standing: Count
    longest_standing: Count
    is_in_lead: Flag
    lead_samples: Count
    last_in_lead: Count
    raw_alarm: Flag
    raw_run_since: NeverYet
    raw_on_since: Count
    raw_truth: Count
    hidden: Count
    shortest_alarm: NeverYet
    alarm_ticks: Counts
    alarm_points: Counts


class Tally(TypedDict):
    samples: Int
    errors: Int
    due: Int
    due_time: Int
    batch_size: Int


class Check(TypedDict):
    rule: Int
    fault: Fault
    state: Literal[0, 1, 3]
    is_active: bool
    visited: Int
    samples: Int
    errors: Int
    window_errors: Int
    last_error: Int
    timer_samples: Int
    timer_time: Int
    window: Int
    delay: Int
    closed_at: Int
    episode_time: Int
    episode_serial: Int
    block_size: Int
    block_end: Int
    block_errors: Int
    block_time: Int
    block_ticks: Int
    staked_size: Int
    stakes: tuple[float, float, float]
    wealth: tuple[float, float, float]
    budget_samples: float
    rise_began: Int
    rise_block: NotRequired[Int]
    """Only in format 1."""
    run_length: Int
    run_end: Int
    longest_run: float
    run_sum: float
    run_squares: float
    blocks_seen: Int
    levels: tuple[float, float, float, float]
    near: float
    far: float
    blocks_with_errors: float
    size_for_likeness: Int
    rise_errors: Count
    burst: Amount
    burst_peak: Amount
    burst_began: Count
    burst_end: Count
    burst_sums: Annotated[tuple[float, float, float], Field(default=(0.0,) * 3)]
    paged: Annotated[tuple[float, float], Field(default=(0.0,) * 2)]
    scales: Annotated[Scales, Field(default=((0.0,) * 4,) * 8)]
    wander: Amount
    wander_until: Count
    slots_before: NoneYet
    next_slot: Count
    queue: list[Int]
    """Its rolling window: twice each time or position, plus one for an error."""


class Window(TypedDict):
    fault: Fault
    start: Int
    end: Int
    samples_before: Int
    errors_before: Int
    bad_scores_before: Int
    left_out_before: Int
    samples: Int
    errors: Int
    stretch_samples: Int
    stretch_errors: Int
    delay_samples: Int
    delay_ticks: Int
    lead_samples: NoneYet
    lead_ticks: Count
    could_warn: Count


class Alert(TypedDict):
    rule: Int
    fault: Fault
    event: Literal[0, 1, 2, 3]
    is_verdict: bool
    time: Int
    errors: Int
    samples: Int
    episode_time: Int
    episode_serial: Int
    was_confirmed: bool
    threshold: float
    far: float
    mar: float


class Tables(TypedDict):
    stream: Stream
    tallies: tuple[Tally, Tally]
    """Normal, then faulty."""
    checks: list[Check]
    open: list[Window]
    closed: list[Window]
    alerts: list[Alert]
    # Little-endian arrays of 8-byte numbers, in Base64.
    steps: str
    batches: str
    onsets: Annotated[str, Field(default="")]
    recent: str


class SavedStream(TypedDict):
    format: Literal[1]
    monitor: str
    unit: str | None
    settings: str
    """`settings.digest`, a space, and the score's column."""
    clock: TimeKind
    latest: Int
    """The time of the unit's newest row."""
    newest: Int
    """The time of the stream's newest score, or of a later fault edge that it has passed."""
    truth_so_far: str
    """A digest of the fault log up to `newest`. The daemon leaves it empty."""
    label_values: list[str]
    state: Tables
    drivers: list[tuple[str, Int, Int, dict[str, int]]]
    """A window's fault, start and `samples_before`, and its alarms by the sensor behind them."""
