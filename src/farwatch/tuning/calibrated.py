"""What `calibrate` gives."""

from typing import NotRequired, TypedDict

from farwatch.engine.shapes import Time


class Choice(TypedDict):
    held: str | None
    """The metric that the threshold was chosen for."""
    limit: float | None
    threshold: float | None
    far: float | None
    mar: float | None
    """Both as measured on the log."""


class Rates(TypedDict):
    far: float | None
    mar: float | None
    false_activations_per_day: float | None


class Performance(Rates):
    """As a replay has it."""

    false_activations: int
    fdr: float | None
    windows: int
    detected: int
    mean_delay_samples: float | None
    mean_delay_seconds: float | None


class Period(TypedDict):
    start: Time
    end: Time
    value: float


class Episode(TypedDict):
    unit: str | None
    start: Time
    end: Time
    threshold_without: float
    fault_log_line: str
    """For a fault log of `start,end,fault,unit`."""


class Calibrated(Choice):
    monitor: str
    on_delay: int | str
    off_delay: int | str
    deadband: float
    feasible: bool
    breaks: list[str]
    """The constraints that the threshold breaks."""
    alternative: Choice | None
    """Where FAR and MAR limits cannot both be met, the threshold that meets the other one."""
    confidence: float | None
    more_samples: int
    more_days: float | None
    """How much more log the confidence that was asked for would take."""
    held_out: Rates | None
    drifts: bool
    drift: str | None
    drift_periods: list[Period]
    episode: Episode | None
    problem: str | None
    has_answer: bool
    false_activations_per_day: float | None
    slope: float | None
    windows: int
    detected: int
    mean_delay_samples: float | None
    mean_delay_seconds: float | None
    samples: int
    effective_samples: int
    before: NotRequired[Performance]
    after: NotRequired[Performance]
    """Both only with `tune`."""


class Written(TypedDict):
    diff: str
    left_alone: dict[str, str]
    """By monitor, the reason."""


class Calibration(TypedDict):
    monitors: list[Calibrated]
    confidence: float
    notes: list[str]
    written: NotRequired[Written]
