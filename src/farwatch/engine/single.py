"""A short cut for `Engine.update`, since making a table of one row costs a hundred times the row.

It remembers the codes that the full path gave each unit and label. A row that holds nothing new,
and only plain numbers, goes straight to the same compiled loop. Any other takes the full path.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from farwatch.config import Input
from farwatch.core import loop
from farwatch.core.monitor import Monitor
from farwatch.core.specs import SECOND
from farwatch.engine import alerts
from farwatch.engine.shapes import Alert
from farwatch.formats.names import name_of, unit_name
from farwatch.formats.times import EPOCH, NUMBER_FORMATS, TICK, TimeReader

if TYPE_CHECKING:
    from farwatch.engine.engine import Engine

_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.int64, np.bool_})
_UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
_REMEMBERED = 1 << 20


class QuickRow:
    def __init__(self, given: Input, is_wanted: bool) -> None:
        self._input = given
        self._is_usable = len(given.time) < 2 and not any(
            (given.tag, given.quality, given.missing, given.resample)
        )
        self._is_usable &= is_wanted and not (given.ignore_when or given.fault_after)
        self._time = given.time[0] if given.time else None
        self._label = given.label
        self._unit = itemgetter(*given.unit) if given.unit else None
        self._units: dict[Any, int] = {}
        self._labels: dict[Any, tuple[type, int]] = {}
        self._columns: list[tuple[str, bool]] = []
        self._to_ticks: dict[type, Callable[[Any], Any]] = {}
        self._monitors: list[tuple[Monitor, str]] = []
        self._width = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """What it remembers is not worth copying."""
        return QuickRow, (self._input, self._is_usable)

    def learn(self, engine: "Engine", row: Mapping[str, Any]) -> None:
        """Call after the full path has taken the row."""
        given = self._input
        self._columns = [(m.spec.score, m.spec.threshold is None) for m in engine.monitors.values()]
        keys = [*given.time, *given.unit, *(column for column, _ in self._columns)]
        if not self._is_usable or not all(key in row for key in [*keys, self._label or keys[0]]):
            return
        self._width = len(row)
        self._monitors = [(m, m.spec.score) for m in engine.monitors.values()]
        self._to_ticks = _converters(engine.time_reader)
        label = None if self._label is None else row[self._label]
        units = [row[column] for column in given.unit]
        # True equals 1 as a key, but is another name.
        is_plain = all(isinstance(u, str | int | np.integer) and type(u) is not bool for u in units)
        if is_plain and self._unit is not None and len(self._units) < _REMEMBERED:
            name = unit_name([name_of(unit) for unit in units])
            self._units[self._unit(row)] = engine.decoder.units.codes[name]
        if isinstance(label, str | int | float | np.number | np.bool_ | None) and label == label:
            self._labels[label] = type(label), engine.decoder.label_code(name_of(label))
        if self._label is None:
            self._labels[None] = type(None), loop.NORMAL_LABEL

    def take(self, engine: "Engine", row: Mapping[str, Any]) -> list[Alert] | None:
        """The row's alerts, or None if it must take the full path."""
        try:
            label = None if self._label is None else row[self._label]
            kind, code = self._labels[label]
            unit = 0 if self._unit is None else self._units[self._unit(row)]
            latest = engine.latest.item(unit)
            if self._time is None:
                time = latest + SECOND
            else:
                written = row[self._time]
                time = self._to_ticks[type(written)](written)
            if type(label) is not kind or time < latest or len(row) != self._width:
                return None
            for column, is_ready_made in self._columns:
                score = row[column]
                if type(score) is not float and (
                    type(score) not in _PLAIN_NUMBERS or abs(score) > 1e300
                ):
                    return None
                if score != score or (is_ready_made and score not in (0, 1)):
                    return None
        except (KeyError, TypeError, ValueError, OverflowError):
            return None

        engine.latest[unit] = time
        raised = None
        for monitor, column in self._monitors:
            before = monitor.run_one(time, unit, code, float(row[column]))
            if before is not None:
                raised = {**(raised or {}), monitor.spec.name: before}
        return alerts.describe(engine, raised) if raised else []


def _converters(reader: TimeReader) -> dict[type, Callable[[Any], int | None]]:
    """For the types of time that need no zone look-up. None declines a value."""
    if reader.format in NUMBER_FORMATS:
        size, low, high = NUMBER_FORMATS[reader.format]
        if reader.format in ("excel", "epoch_ns"):
            return {}

        def of_number(value: float) -> int | None:
            is_usual = low <= value < high or (reader.is_given and 0 <= value < low)
            return round(value * size) if is_usual else None

        return {int: of_number, float: of_number, np.float64: of_number}
    if reader.format is not None:
        return {}

    def of_datetime(moment: datetime) -> int | None:
        if moment.tzinfo is not None:
            return (moment - _UTC_EPOCH) // TICK
        return (moment - EPOCH) // TICK if reader.zone == "UTC" else None

    def of_text(text: str) -> int | None:
        is_plain_iso = text[4:5] == text[7:8] == "-" and text[10:11] in " T" and text[13:14] == ":"
        return of_datetime(datetime.fromisoformat(text)) if is_plain_iso else None

    return {datetime: of_datetime, str: of_text}
