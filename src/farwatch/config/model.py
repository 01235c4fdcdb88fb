"""The config's settings. One model drives validation, the editors' schema and the reference."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from farwatch.config.daemon import Daemon, Sink
from farwatch.config.monitors import Monitor
from farwatch.config.scorers import Scorer
from farwatch.config.section import Section, problem
from farwatch.config.sources import Source
from farwatch.config.values import (
    Count,
    Delimiter,
    Duration,
    Encoding,
    Numbers,
    Pause,
    Text,
    Texts,
    TimeFormat,
    Wait,
    Zone,
)
from farwatch.core.specs import is_pattern, matches
from farwatch.errors import suggest

NEEDS_MONITOR = "needs at least one monitor, such as `T2: {threshold: 28.9}`"


class Quality(Section):
    """A column that says whether the row's scores can be trusted."""

    column: Text
    """Its name."""
    good: Texts
    """The values that mean good. Any other makes a bad score."""


class Resample(Section):
    """Holds each value onto a regular grid, for logs that store only changes."""

    every: Duration
    """The grid's step, from each unit's first row to its last."""
    max_hold: Duration | None = None
    """A score older than this is a bad score. Default: no limit."""


class IgnoreWhen(Section):
    """Takes rows out of every count."""

    column: Text
    """The column, or tag, to look at."""
    values: Texts = Field(alias="in")
    """The values that mean "ignore", in any letter case."""


class Spelling(Section):
    """How a file is written, where that cannot be seen from the file."""

    time_format: TimeFormat | None = None
    """A `strptime` pattern, or `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, `excel`, `number`."""
    timezone: Zone = "UTC"
    """The zone of times that have no offset."""
    encoding: Encoding | None = None
    """Such as `utf-8`, `cp1252` or `gbk`."""
    delimiter: Delimiter | None = None
    """One character, `tab` or `spaces`."""
    sheet: Text | None = None
    """The sheet of a workbook."""


class Input(Spelling):
    """The log's columns, and how to read them."""

    time: Texts = ()
    """The time column, or a date and a time column. Without it, rows are numbered from 0."""
    unit: Texts = ()
    """The column, or columns, that name the unit. Without it, there is one unit."""
    label: Text | None = None
    """The column with the ground truth."""
    normal: Texts | None = None
    """The labels that mean normal. Default: `0`, `false`, `no`, `normal` and `ok`."""
    unlabelled: Texts = ()
    """Labels that mean "not known", besides blanks and historians' status phrases."""
    fault_after: Count | None = None
    """For labels that name a whole run: its rows are normal up to and including this sample."""
    repeats: Literal["drop", "keep"] = "drop"
    """What to do with a row that repeats one from another file."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the numbers do not show it."""
    tag: Text | None = None
    """In the long layout, the column that names the tag. Each tag then acts as a column."""
    value: Text | None = None
    """In the long layout, the column with the tag's value."""
    quality: Quality | None = None
    """Marks scores as bad, whatever their value."""
    missing: Numbers = ()
    """Numbers that mean "no value"."""
    resample: Resample | None = None
    """For logs that store only changes."""
    ignore_when: IgnoreWhen | None = None
    """For shutdowns and start-ups that a column shows."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if len(self.time) > 2:
            raise problem("takes one column, or a date and a time column", "time")
        needs = {
            "tag": ("value", "time"),
            "value": ("tag",),
            "resample": ("time",),
            "time_format": ("time",),
            "normal": ("label",),
            "fault_after": ("label", "time"),
        }
        for key, others in needs.items():
            for other in others:
                if getattr(self, key) is not None and getattr(self, other) in (None, ()):
                    raise problem(f"needs input.{other} as well", key)
        return self


class Faults(Spelling):
    """Ground truth from a fault log. Its `timezone` and `time_format` default to the input's."""

    file: Text | None = None
    """A table of `start,end,fault[,unit]`, instead of a label column."""
    covers: tuple[Text | None, Text | None] | None = None
    """`[start, end]` of the time that the fault log covers. Time outside it is unlabelled."""
    recovery: Wait | None = None
    """Time, or samples, after each fault window that is ignored."""
    settle: Pause | None = None
    """How long the daemon waits for ground truth. It needs this where there is no label column."""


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

    daemon: Daemon = Field(default_factory=Daemon)
    """Where `farwatch run` listens and keeps its state."""
    sources: tuple[Source, ...] = ()
    """Files, brokers and servers that the daemon reads."""
    sinks: tuple[Sink, ...] = ()
    """Where the daemon sends alerts, besides standard output unless a `jsonl` sink is given."""

    _folder: Path = PrivateAttr(default_factory=Path)

    @field_validator("monitors")
    @classmethod
    def _names_are_usable(cls, monitors: dict[str, Monitor]) -> dict[str, Monitor]:
        for name, monitor in monitors.items():
            if is_pattern(name) and monitor.score is not None:
                raise problem("a pattern names its own columns. Remove `score`.", name, "score")
        return monitors

    @model_validator(mode="after")
    def _apply_defaults(self) -> Self:
        self.monitors = {name: m.with_defaults(self.defaults) for name, m in self.monitors.items()}
        if not self.monitors and not self.scorers:
            raise problem(NEEDS_MONITOR, "monitors")
        self._check_scorers()
        self._check_sources()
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

    def uses_durations(self) -> bool:
        return (
            self.input.resample is not None
            or (self.faults.recovery is not None and self.faults.recovery.is_duration)
            or any(monitor.uses_durations() for monitor in self.monitors.values())
        )
