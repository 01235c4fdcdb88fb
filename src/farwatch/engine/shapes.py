"""The shape of the report. It is plain data, the same in Python and in JSON."""

from typing import Literal, NotRequired, TypedDict

Time = str | float
"""UTC, as `2024-01-01T08:00:00Z`, or a row or sample number."""
Interval = list[float] | None
"""The low and the high end of a 95% confidence interval."""

State = Literal["unknown", "ok", "pending", "breached", "confirmed"]
Result = Literal[
    "stale",
    "dead",
    "confirmed",
    "missed",
    "standing",
    "silent",
    "chance",
    "breached",
    "pending",
    "frozen",
    "patchy",
    "unknown",
    "ok",
    "no limits",
]


class Graded(TypedDict):
    result: Result
    reason: str
    findings: list[Result]
    """Every result that applies but `ok`, the worst first."""


class Total(TypedDict):
    tp: int
    fp: int
    fn: int
    tn: int
    far: float | None
    fdr: float | None
    mar: float | None
    specificity: float | None
    precision: float | None
    accuracy: float | None
    f1: float | None


class Rolling(TypedDict):
    far: float | None
    fdr: float | None
    mar: float | None


class Intervals(TypedDict):
    far: Interval
    fdr: Interval
    mar: Interval


class Skipped(TypedDict):
    bad_score: int
    unlabelled: int
    ignored: int
    repeated: int


class Fault(TypedDict):
    fault: str
    tp: int
    fn: int
    fdr: float | None
    mar: float | None
    windows: int
    detected: int


class Driver(TypedDict):
    sensor: str
    share: float
    """Of the window's alarms, those in which this sensor added most to the score."""


class FaultWindow(TypedDict):
    fault: str
    start: Time
    end: Time | None
    tp: int
    fn: int
    fdr: float | None
    mar: float | None
    far_before: float | None
    delay_samples: int | None
    delay_seconds: float | None
    lead_samples: int | None
    lead_seconds: float | None
    drivers: NotRequired[list[Driver]]


class Detection(TypedDict):
    windows: int
    detected: int
    detected_share: float | None
    mean_delay_samples: float | None
    mean_delay_seconds: float | None
    false_activations: int
    false_activations_per_day: float | None
    false_activations_interval: Interval
    missed: int
    detected_by_chance: float
    beats_chance: bool | None
    warned: int
    warned_by_chance: float
    mean_lead_seconds: float | None
    lead_beats_chance: bool | None


class PooledDetection(Detection):
    detected_alone: int


class Events(TypedDict):
    false_activations: int
    detected: int
    missed: int
    is_standing: bool
    was_standing: bool


class ConstraintState(TypedDict):
    name: str
    metric: str
    fault: str | None
    state: State
    value: float | None
    limit: float


class Feed(TypedDict):
    first: Time | None
    last: Time | None
    bad_share: float | None
    interval: float | None
    gaps: int
    gap_share: float | None
    longest_gap: list[Time] | None
    silent_since: Time | None
    frozen_since: Time | None
    shared_gap_share: float
    hidden_alarms: int
    is_misled_by_grid: bool
    grid_that_would_do: float | None


class Provisional(TypedDict):
    """As it would be if the ground truth so far were complete."""

    total: Total
    rolling: Rolling


class StreamSummary(TypedDict):
    """How a stream stands."""

    monitor: str
    unit: str | None
    total: Total
    rolling: Rolling
    skipped: Skipped
    pending: int
    provisional: Provisional | None
    stale: bool
    retired: bool
    feed: Feed
    events: Events
    constraints: list[ConstraintState]


class Stream(StreamSummary, Graded):
    intervals: Intervals
    rolling_intervals: Intervals
    detection: Detection
    faults: list[Fault]
    fault_windows: list[FaultWindow]


class Monitor(Graded):
    monitor: str
    total: Total
    intervals: Intervals
    detection: PooledDetection
    rank: int | None
    skill: float | None
    cost: float | None
    faults: list[Fault]
    macro_fdr: float | None
    bad_scores: dict[str, int]


class Period(TypedDict):
    monitor: str
    start: Time
    end: Time
    total: Total
    detection: Detection


class Suggestion(TypedDict):
    threshold: float
    far: float | None
    mar: float | None


class Alert(TypedDict):
    id: str
    episode: str
    event: Literal["breached", "confirmed", "missed", "resolved", "retracted", "stale", "unhealthy"]
    severity: Literal["warning", "critical"]
    time: Time
    since: Time
    monitor: str
    unit: str | None
    constraint: str | None
    metric: str
    fault: str | None
    value: float | None
    limit: float
    errors: int | None
    samples: int | None
    is_verdict: bool
    suggestion: Suggestion | None
    message: NotRequired[str]
    """What has happened, where the figures do not say it."""
    subject: NotRequired[str]
    """Only in the daemon's alerts on its own health: the source, sink or window, or else ""."""


class Paging(TypedDict):
    """The daemon's note that it has left out older alerts."""

    alerts: int
    next: str


class Report(TypedDict):
    streams: list[Stream]
    monitors: list[Monitor]
    alerts: list[Alert]
    notes: list[str]
    periods: NotRequired[list[Period]]
    paging: NotRequired[Paging]
