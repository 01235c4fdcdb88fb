"""What the core is asked to do, in its own terms."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

from farwatch.core.metrics import ACTIVATIONS, METRICS, Metric, MetricName
from farwatch.core.rates import share

SECOND = 1_000_000
"""Times are integer ticks: microseconds, or millionths of a sample number."""
DAY = 86_400 * SECOND
NEVER = 2**62
ALWAYS = -NEVER
"""Later and earlier than every time, with room to add a duration without overflow."""


class Span(NamedTuple):
    """A number of samples, or a duration in ticks."""

    size: int
    is_duration: bool = False


class Per(IntEnum):
    """Which faulty samples a constraint judges together."""

    ALL = 0
    FAULT = 1
    FAULT_WINDOW = 2


@dataclass(frozen=True)
class Constraint:
    name: str
    metric: MetricName
    limit: Fraction | Span
    """As the user wrote it: a floor for `fdr`, a ceiling otherwise. Activations are per day."""
    window: Span
    per: Per = Per.ALL
    min_samples: int | None = None
    grace: Span = field(default=Span(0))
    fire_after: Span = field(default=Span(0))
    keep_firing_for: Span | None = None
    false_alert_every: Span = field(default=Span(100_000))

    @cached_property
    def kind(self) -> Metric:
        return METRICS[self.metric]

    @cached_property
    def shown_limit(self) -> float:
        """In the constraint's own metric, as `measure` gives values."""
        return (
            float(self.limit) if isinstance(self.limit, Fraction) else self._lasting(self.span.size)
        )

    @property
    def is_on_events(self) -> bool:
        return not (self.kind.is_rate or self.kind.is_delay)

    @property
    def span(self) -> Span:
        """The limit of a delay."""
        assert isinstance(self.limit, Span), "a rate is not a span"
        return self.limit

    def measure(self, errors: int, samples: int) -> float | None:
        """The constraint's own metric. For a delay, `errors` holds it."""
        if self.kind.is_delay:
            return self._lasting(errors)
        if self.kind.follows == ACTIVATIONS:
            return share(errors * DAY, samples * self.slot)
        return share(samples - errors if self.kind.is_floor else errors, samples)

    @cached_property
    def slot(self) -> int:
        """For activations, the ticks of normal time that count as one sample.

        At the limit, about one slot in a hundred has an activation. The window is whole slots.
        """
        slots = max(round(100 * self.error_limit * self.window.size / DAY), 1000)
        return max(self.window.size // slots, 1)

    def _lasting(self, size: int) -> float:
        """Seconds or samples, as the limit is."""
        return size / SECOND if self.span.is_duration else size

    @cached_property
    def error_limit(self) -> Fraction:
        """The largest share of errors allowed. Exact, so that 1 - 0.9 is 0.1."""
        assert isinstance(self.limit, Fraction), "a delay is not a rate"
        return 1 - self.limit if self.kind.is_floor else self.limit

    @cached_property
    def error_share(self) -> float:
        return float(self.error_limit)


@dataclass(frozen=True)
class MonitorSpec:
    name: str
    score: str
    threshold: float | None
    """None for a column of ready-made alarms."""
    alarm_when: Literal["above", "at_least", "below", "at_most"] = "above"
    on_delay: int = 1
    off_delay: int = 1
    deadband: float = 0.0
    detects: tuple[str, ...] = ("*",)
    window: Span = field(default=Span(1000))
    constraints: tuple[Constraint, ...] = ()
    recovery: Span | None = None
    lead: Span | None = None
    on_wait: int = 0
    off_wait: int = 0
    """Delays that are durations, in ticks."""
    grid: int = 0
    """The step of `input.resample`, if alarms between its points are followed."""

    def limits_on(self, truth: int) -> list[Constraint]:
        """The constraints on one class's samples: its rates, tightest first, and then delays."""
        own = (c for c in self.constraints if c.kind.truth == truth and not c.is_on_events)
        return sorted(own, key=lambda c: c.error_limit if c.kind.is_rate else math.inf)

    def tightest(self, truth: int) -> Constraint | None:
        """The class's rate constraint that allows the fewest errors."""
        return next((c for c in self.limits_on(truth) if c.kind.is_rate), None)

    def should_detect(self, fault: str) -> bool:
        return any(matches(fault, pattern) for pattern in self.detects)


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def matches(name: str, pattern: str) -> bool:
    """In any letter case. Only * and ? are special, since tag names often hold brackets.

    >>> matches("FIC-1 [kg/h]", "FIC-* [kg/h]")
    True
    """
    return fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]"))
