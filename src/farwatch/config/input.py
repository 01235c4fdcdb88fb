"""The settings that say how to read the scores and the ground truth."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, Field, PlainValidator, WithJsonSchema, model_validator

from farwatch.config import values
from farwatch.config.section import Section, problem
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
from farwatch.core.specs import DAY

FILE_COLUMN = "(file)"
"""With `unit_from`, the column that holds each file's name."""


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


class AlarmWords(Section):
    """How ready-made alarms are spelt, in any letter case."""

    on: Texts = Field(validation_alias=AliasChoices("on", "True"))
    """The words for an alarm that is on."""
    off: Texts = Field(validation_alias=AliasChoices("off", "False"))
    """The words for one that is off."""


class When(Section):
    """Picks the rows that have one of some values."""

    column: Text
    """The column, or tag, to look at."""
    values: Texts = Field(alias="in")
    """The values that pick a row, in any letter case."""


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
    unit_from: Literal["file"] | None = None
    """Makes each file a unit, named as the file without its extensions."""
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
    ignore_when: When | None = None
    """Takes rows out of every count, for shutdowns and start-ups that a column shows."""
    alarm_words: AlarmWords | None = None
    """Replaces the usual words: on and off, ALM and RTN, active and inactive."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if len(self.time) > 2:
            raise problem("takes one column, or a date and a time column", "time")
        if self.unit_from and FILE_COLUMN not in self.unit:
            self.unit = (FILE_COLUMN, *self.unit)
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


class FaultColumns(Section):
    """The fault log's own names for its columns."""

    start: Text = "start"
    """When each row begins."""
    end: Text | None = None
    """When it ends. Default: `end`, if there is one."""
    fault: Text | None = None
    """Its name. Default: `fault`, if there is one."""
    unit: Texts = ()
    """Its unit. Default: `unit`, or the columns of `input.unit`."""


def _lasts(value: object) -> str | int:
    if (written := values.text(value)) in ("instant", "until_next", "day"):
        return written
    try:
        return values.duration(written)
    except ValueError:
        raise ValueError(f"{written!r} is not instant, until_next, day or a duration") from None


class Faults(Spelling):
    """Ground truth from a fault log. Its `timezone` and `time_format` default to the input's."""

    file: Text | None = None
    """A table of `start,end,fault[,unit]`. With a label column too, both count."""
    columns: FaultColumns = Field(default_factory=FaultColumns)
    """Its own names for those columns."""
    only_when: When | None = None
    """Its other rows are no faults."""
    ignore_when: When | None = None
    """These rows take their time out of every count."""
    lasts: (
        Annotated[str | int, PlainValidator(_lasts), WithJsonSchema({"type": "string"})] | None
    ) = None
    """With no end column: `instant`, `until_next`, `day` or a duration."""
    merge_within: Pause = 0
    """Windows of one name and unit that are this close are one incident."""
    lead: Wait | None = None
    """Time, or rows, before each fault window in which an alarm is an early warning."""
    covers: tuple[Text | None, Text | None] | None = None
    """`[start, end]` of the time that the fault log covers. Time outside it is unlabelled."""
    recovery: Wait | None = None
    """Time, or samples, after each fault window that is ignored."""
    settle: Pause | None = None
    """How long the daemon waits for ground truth. It needs this where there is no label column."""
    remind_after: Duration = 7 * DAY
    """How long a fault window may stay open before the daemon reports it. Default: `7d`."""
