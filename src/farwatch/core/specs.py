"""What the core is asked to do, in its own terms."""

from dataclasses import dataclass, field
from enum import IntEnum
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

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
    metric: Literal["far", "mar", "fdr", "delay"]
    limit: Fraction | Span
    """As the user wrote it: a floor for `fdr`, a ceiling otherwise."""
    window: Span
    per: Per = Per.ALL
    min_samples: int | None = None
    grace: Span = field(default=Span(0))
    fire_after: Span = field(default=Span(0))
    keep_firing_for: Span | None = None
    false_alert_every: Span = field(default=Span(100_000))

    @cached_property
    def shown_limit(self) -> float:
        """In the constraint's own metric. A delay is in samples or in seconds."""
        if isinstance(self.limit, Span):
            return self.limit.size / SECOND if self.limit.is_duration else self.limit.size
        return float(self.limit)

    @cached_property
    def error_limit(self) -> Fraction:
        """The largest share of errors allowed. Exact, so that 1 - 0.9 is 0.1."""
        assert isinstance(self.limit, Fraction), "a delay is not a rate"
        return 1 - self.limit if self.metric == "fdr" else self.limit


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
