"""The settings of a monitor and its constraints, and the specs that they stand for."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from farwatch.config import values
from farwatch.config.section import Section, problem
from farwatch.config.values import (
    Count,
    Delay,
    Duration,
    Length,
    Margin,
    Number,
    Rate,
    Text,
    Texts,
    Wait,
)
from farwatch.core import specs
from farwatch.core.metrics import ACTIVATIONS, METRICS, MISSES, MetricName
from farwatch.core.specs import DAY, MonitorSpec, Per, Span

_FOR_SOME_METRICS = sorted({"max", "min"}.union(*(m.settings for m in METRICS.values())))


def _ceiling(value: object, info: ValidationInfo) -> Fraction | Span:
    kind = METRICS.get(info.data.get("metric", ""))
    if kind and kind.follows == ACTIVATIONS:
        values.span("1d", info)  # which needs a time column
        return values.per_day(value)
    return values.span(value, info) if kind and kind.is_delay else values.rate(value)


Ceiling = Annotated[
    Fraction | Span, PlainValidator(_ceiling), WithJsonSchema({"type": ["number", "string"]})
]


class Constraint(Section):
    """A limit that a detector must keep to."""

    model_config = ConfigDict(frozen=True)

    metric: MetricName
    """What is limited."""
    name: Text | None = None
    """Its name in reports and alerts, unique in the monitor. Default: the metric."""
    max: Ceiling | None = None
    """The highest `far` or `mar`, such as `1%`, the longest `delay`, the most `false_activations`,
    such as `2/day`, or the highest share of `missed_faults`."""
    min: Rate | None = None
    """The lowest `fdr`."""
    window: Length | None = None
    """Samples, or a duration, that the rate is taken over. Default: the monitor's. For
    `missed_faults` 20 fault windows, and for `false_activations` the time for ten at the limit."""
    per: Literal["all", "fault", "fault_window"] = "all"
    """Whether `mar` and `fdr` judge all faults together, each fault name or each fault window."""
    min_samples: Count | None = None
    """Fewer samples cannot show that the limit holds. Default: 3 / the error limit, or 30 for 0."""
    grace: Wait | None = None
    """Samples, or a duration, at the start of each fault window that `mar` or `fdr` leaves out."""
    fire_after: Wait | None = Field(None, alias="for")
    """Samples in a row, or a duration, in breach before `breached` fires. Default: at once."""
    keep_firing_for: Wait | None = None
    """Samples in a row, or a duration, within the limit before the alert resolves. Default: half
    the window for `far`, otherwise `min_samples`."""
    false_alert_every: Length | None = None
    """Mean samples, or duration, between false confirmations for a detector exactly at its limit.
    Default: `365d`, or 100000 where rows have no dates."""

    @field_validator(*_FOR_SOME_METRICS, mode="before")
    @classmethod
    def _suits_the_metric(cls, value: object, info: ValidationInfo) -> object:
        metric, key = info.data.get("metric"), str(info.field_name)
        kind = METRICS.get(metric or "")
        if kind and key not in {"min" if kind.is_floor else "max", *kind.settings}:
            other = {"max": "min", "min": "max"}.get(key)
            hint = f"Did you mean {other!r}?" if other else "Remove it."
            raise ValueError(f"does not apply to {metric}. {hint}")
        return value

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.max is None and self.min is None:
            example = METRICS[self.metric].example
            raise problem(f"{self.metric} needs a limit, such as `{example}`")
        spans = {
            "window": self.window,
            "for": self.fire_after,
            "keep_firing_for": self.keep_firing_for,
        }
        for key, span in spans.items() if METRICS[self.metric].follows == ACTIVATIONS else ():
            if span and span.size and not span.is_duration:
                raise problem(f"must be a duration for {self.metric}, such as 7d", key)
        return self

    def spec(self, window: Span, has_dates: bool) -> specs.Constraint:
        limit = self.min if self.max is None else self.max
        assert limit is not None
        usual_budget = Span(365 * DAY, is_duration=True) if has_dates else Span(100_000)
        kind = METRICS[self.metric]
        if kind.follows == MISSES:
            window = Span(20)
        elif kind.follows == ACTIVATIONS and isinstance(limit, Fraction):
            ticks = math.ceil(10 * DAY / limit) if limit else DAY
            window = Span(min(ticks, values.MAX_DURATION), is_duration=True)
        return specs.Constraint(
            name=self.name or self.metric,
            metric=self.metric,
            limit=limit,
            window=self.window or window,
            per=Per.FAULT_WINDOW if kind.is_delay else Per[self.per.upper()],
            min_samples=self.min_samples,
            grace=self.grace or Span(0),
            fire_after=self.fire_after or Span(0),
            keep_firing_for=self.keep_firing_for,
            false_alert_every=self.false_alert_every or usual_budget,
        )


@lru_cache(maxsize=256)
def _specs(
    constraints: tuple[Constraint, ...], window: Span, has_dates: bool
) -> tuple[specs.Constraint, ...]:
    return tuple(constraint.spec(window, has_dates) for constraint in constraints)


class Monitor(Section):
    """One detector: a score, a threshold and constraints."""

    score: Text | None = None
    """The score's column. Default: the monitor's name."""
    threshold: Number | None = None
    """Without one, the column holds ready-made alarms: 0 and 1, or true and false."""
    alarm_when: Literal["above", "at_least", "below", "at_most"] = "above"
    """How a score that is past the threshold compares with it."""
    on_delay: Delay = Field(default_factory=lambda: Span(1))
    """The alarm turns on at this many samples in a row, or this long, past the threshold."""
    off_delay: Delay = Field(default_factory=lambda: Span(1))
    """The alarm turns off at this many samples in a row, or this long, back from it."""
    deadband: Margin = 0.0
    """While the alarm is on, "back" is judged against the threshold less this margin."""
    detects: Texts = ("*",)
    """Fault names or patterns that it should catch. Other faults' samples are ignored for it."""
    window: Length = Field(default_factory=lambda: Span(1000))
    """Samples of each class, or a duration, that rolling rates are taken over. Default: 1000."""
    constraints: tuple[Constraint, ...] = ()
    """Its limits. A monitor's own list replaces the one in `defaults`."""

    stale_after: Duration | None = None
    """In the daemon, how long a stream may go without a good score. Default: ten of its usual
    intervals, and at least 5 minutes."""
    frozen_after: Duration | None = None
    """How long its score may stay the same. In the daemon, the default is for ever."""

    @field_validator("constraints")
    @classmethod
    def _names_differ(cls, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        names = [constraint.name or constraint.metric for constraint in constraints]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise problem(f"another constraint is called {name!r}. Give each a `name`.", index)
        return constraints

    def with_defaults(self, defaults: Monitor) -> Monitor:
        return defaults.model_copy(update={k: getattr(self, k) for k in self.model_fields_set})

    def spec(self, name: str, column: str, has_dates: bool, **truth: Any) -> MonitorSpec:
        on, off = self.on_delay, self.off_delay
        # A ready-made alarm is read as a score against 0.5, which a deadband would only upset.
        return MonitorSpec(
            name=name,
            score=column,
            threshold=self.threshold,
            alarm_when=self.alarm_when,
            on_delay=1 if on.is_duration else on.size,
            off_delay=1 if off.is_duration else off.size,
            on_wait=on.size * on.is_duration,
            off_wait=off.size * off.is_duration,
            deadband=0.0 if self.threshold is None else self.deadband,
            detects=self.detects,
            window=self.window,
            constraints=_specs(self.constraints, self.window, has_dates),
            **truth,
        )

    def uses_durations(self) -> bool:
        settings = [self.window, self.on_delay, self.off_delay]
        settings += (value for c in self.constraints for _, value in c)
        is_per_day = any(METRICS[c.metric].follows == ACTIVATIONS for c in self.constraints)
        return is_per_day or any(
            isinstance(value, Span) and value.is_duration for value in settings
        )
