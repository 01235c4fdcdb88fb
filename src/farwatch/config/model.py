"""The config's settings. One model drives validation, the editors' schema and the reference."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from farwatch.config.daemon import Daemon, Sink
from farwatch.config.input import Faults, Input
from farwatch.config.monitors import Monitor
from farwatch.config.scorers import Scorer
from farwatch.config.section import Section, problem
from farwatch.config.sources import Source
from farwatch.config.values import Margin
from farwatch.core.specs import SECOND, MonitorSpec, Span, is_pattern, matches
from farwatch.errors import suggest

NEEDS_MONITOR = "needs at least one monitor, such as `T2: {threshold: 28.9}`"
NEEDS_FAULT_LOG = "needs faults.file, since a label column cannot tell that a fault is coming"


class Costs(Section):
    """What mistakes cost, in any one currency. Detectors are then ranked by their total."""

    missed_fault: Margin = 0.0
    """For each fault window that closed undetected."""
    false_activation: Margin = 0.0
    """For each time that the alarm turned on in normal time."""


class Period(NamedTuple):
    """The part of a log that is reported, as it was asked for."""

    start: object = None
    end: object = None
    by: str | None = None


class Config(Section):
    """A farwatch config."""

    input: Input = Field(default_factory=Input)
    """The log's columns."""
    faults: Faults = Field(default_factory=Faults)
    """Ground truth from a fault log."""
    defaults: Monitor = Field(default_factory=Monitor)
    """Settings for every monitor that does not give its own."""
    scorers: dict[str, Scorer] = Field(default_factory=dict)
    """Ways to make scores from sensors, by name."""
    monitors: dict[str, Monitor] = Field(default_factory=dict)
    """The detectors, by name. A name with `*` or `?` stands for one monitor per matching column."""
    costs: Costs | None = None
    """Ranks detectors by cost, and not by skill."""

    daemon: Daemon = Field(default_factory=Daemon)
    """Where `farwatch run` listens and keeps its state."""
    sources: tuple[Source, ...] = ()
    """Files, brokers and servers that the daemon reads."""
    sinks: tuple[Sink, ...] = ()
    """Where the daemon sends alerts, besides standard output unless a `jsonl` sink is given."""

    _folder: Path = PrivateAttr(default_factory=Path)
    _period: Period = PrivateAttr(default_factory=Period)
    _fault_log: object = PrivateAttr(None)

    @field_validator("monitors")
    @classmethod
    def _names_are_usable(cls, monitors: dict[str, Monitor]) -> dict[str, Monitor]:
        for name, monitor in monitors.items():
            if is_pattern(name) and monitor.score is not None:
                raise problem("a pattern names its own columns. Remove `score`.", name, "score")
        return monitors

    @model_validator(mode="after")
    def _apply_defaults(self, info: ValidationInfo) -> Self:
        self.monitors = {name: m.with_defaults(self.defaults) for name, m in self.monitors.items()}
        if not self.monitors and not self.scorers:
            raise problem(NEEDS_MONITOR, "monitors")
        self._check_scorers()
        self._check_sources()
        is_live = self.faults.settle is not None or "daemon" in self.model_fields_set
        is_given = (info.context or {}).get("is_given_faults")
        if self.lead and self.input.label and not (self.faults.file or is_live or is_given):
            raise problem(NEEDS_FAULT_LOG, "faults", "lead")
        for name, scorer in self.scorers.items():
            scorer._monitors = self._readers_of(name)
        return self

    def _check_sources(self) -> None:
        for at, source in enumerate(self.sources):
            if misfit := source.misfit(self.input):
                raise problem(misfit, "sources", at)
            if source.title in (other.title for other in self.sources[:at]):
                raise problem(
                    f"another is called {source.title!r}. Give it a `name`.", "sources", at
                )

    def _check_scorers(self) -> None:
        files: dict[str, str] = {}
        for name, scorer in self.scorers.items():
            if not re.fullmatch(r"\w[\w -]*", name):
                raise problem("a scorer's name has only letters, digits, - and _", "scorers", name)
            other = files.setdefault(str(self.model_file(name)).casefold(), name)
            if other != name:
                raise problem(f"scorer {other!r} has the same model file", "scorers", name)
            if scorer.type == "river" and self.input.tag and any(map(is_pattern, scorer.columns)):
                raise problem("in the long layout, list river's tags", "scorers", name, "columns")
        outputs = self.scorer_outputs()
        for key, monitor in self.monitors.items():
            column = monitor.score or key
            name = column.partition(".")[0]
            if name in self.scorers and column not in outputs and not is_pattern(column):
                hint = suggest(column, (c for c in outputs if outputs[c] == name))
                raise problem(
                    f"scorer {name!r} has no {column!r}. {hint}", "monitors", key, "score"
                )

    def _readers_of(self, scorer: str) -> tuple[Monitor, ...]:
        own = [column for column, name in self.scorer_outputs().items() if name == scorer]
        return tuple(
            monitor
            for key, monitor in self.monitors.items()
            if (monitor.score or key) in own
            or (is_pattern(key) and any(matches(c, key) for c in own))
        )

    @property
    def period(self) -> Period:
        return self._period

    def within(self, start: object = None, end: object = None, by: str | None = None) -> Self:
        """The same config for a report on `[start, end)`. What is None stays as it is."""
        other, pairs = self.model_copy(), zip((start, end, by), self._period, strict=True)
        other._period = Period._make(old if new is None else new for new, old in pairs)
        return other

    @property
    def lead(self) -> Span | None:
        """Where rows are only numbered, so many rows are also so long a time."""
        if not (lead := self.faults.lead) or not lead.size:
            return None
        return lead if self.input.time else Span(lead.size * SECOND, is_duration=True)

    def spec(self, key: str, name: str, column: str, has_dates: bool) -> MonitorSpec:
        monitor, grid = self.monitors[key], self.input.resample
        # An on-delay of several points is meant to hide what is shorter.
        is_prompt = monitor.on_delay.is_duration or monitor.on_delay.size == 1
        every = grid.every if grid and is_prompt else 0
        return monitor.spec(
            name, column, has_dates, recovery=self.faults.recovery, lead=self.lead, grid=every
        )

    def scorer_outputs(self) -> dict[str, str]:
        """Each column that a scorer makes, and that scorer's name."""
        return {f"{n}.{output}": n for n, s in self.scorers.items() for output in s.outputs}

    def scorers_in_use(self) -> dict[str, Scorer]:
        return {name: scorer for name, scorer in self.scorers.items() if self._readers_of(name)}

    def model_file(self, scorer: str) -> Path:
        return self.path(self.scorers[scorer].model or f"{scorer}.npz")

    def path(self, written: str) -> Path:
        return self._folder / written

    @property
    def fault_file(self) -> Path | None:
        return None if self.faults.file is None else self.path(self.faults.file)

    @property
    def fault_log(self) -> object:
        """The path or the table that a Python call was given, or else `faults.file`."""
        return self.fault_file if self._fault_log is None else self._fault_log

    def with_faults(self, fault_log: object) -> Self:
        other = self.model_copy()
        other._fault_log = fault_log
        return other

    def by_itself(self) -> Self:
        """Without the period and the fault log that a call has added."""
        other = self.with_faults(None)
        other._period = Period()
        return other

    def uses_durations(self) -> bool:
        return (
            self.input.resample is not None
            or any(span and span.is_duration for span in (self.faults.recovery, self.faults.lead))
            or any(monitor.uses_durations() for monitor in self.monitors.values())
        )
