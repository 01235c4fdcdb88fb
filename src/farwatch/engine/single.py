"""A short cut for `Engine.update`, since making a table of one row costs a hundred times the row.

It remembers the codes that the full path gave each unit and label. A row that is like earlier ones,
with a plainly written time and scores, goes straight to the same compiled loop. Any other takes the
full path.
"""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from farwatch.config import Input
from farwatch.core import loop
from farwatch.core.compiled import specialised
from farwatch.core.monitor import Monitor
from farwatch.core.specs import ALWAYS, SECOND
from farwatch.engine import alerts
from farwatch.engine.shapes import Alert
from farwatch.formats import zones
from farwatch.formats.names import name_of, unit_name
from farwatch.formats.times import EPOCH, NUMBER_FORMATS, TICK, TimeReader

if TYPE_CHECKING:
    from farwatch.engine.engine import Engine

_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_PLAIN_TEXT = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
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
        self._ready_made: set[str] = set()
        self._to_ticks: dict[type, Callable[[Any], Any]] = {}
        self._monitors: list[tuple[Monitor, str]] = []
        self._width = 0
        self._run_one: Callable[..., int]

    def __reduce__(self) -> tuple[Any, ...]:
        """What it remembers is not worth copying."""
        return QuickRow, (self._input, self._is_usable)

    def learn(self, engine: Engine, row: Mapping[str, Any]) -> None:
        """Call after the full path has taken the row."""
        given, monitors = self._input, list(engine.monitors.values())
        keys = [*given.time, *given.unit, *(monitor.spec.score for monitor in monitors)]
        if not self._is_usable or not all(key in row for key in [*keys, self._label or keys[0]]):
            return
        self._width, self._to_ticks = len(row), _converters(engine.time_reader)
        self._monitors = [(monitor, monitor.spec.score) for monitor in monitors]
        self._ready_made = {m.spec.score for m in monitors if m.spec.threshold is None}
        self._run_one = specialised(loop.run_one, monitors[0].handle, 0, 0, 0, 0.0)
        label = None if self._label is None else row[self._label]
        if isinstance(label, str | int | float | np.number | np.bool_ | None) and label == label:
            self._labels[label] = type(label), engine.decoder.label_code(name_of(label))
        if self._label is None:
            self._labels[None] = type(None), loop.NORMAL_LABEL

    def take(self, engine: Engine, row: Mapping[str, Any]) -> list[Alert] | None:
        """The row's alerts, or None if it must take the full path."""
        try:
            label = None if self._label is None else row[self._label]
            kind, code = self._labels[label]
            if type(label) is not kind or len(row) != self._width:
                return None
            scores = row
            for _, column in self._monitors:
                if type(score := row[column]) is not float or score != score or self._ready_made:
                    scores = self._as_floats(engine, row)
                    break
            if self._time is not None:
                written = row[self._time]
                if (time := self._to_ticks[type(written)](written)) is None:
                    return None
            unit = 0 if self._unit is None else self._units.get(self._unit(row))
            if unit is None:
                unit = self._meet_unit(engine, row)
            latest = engine.latest.item(unit)
            if self._time is None:
                time = 0 if latest == ALWAYS else latest + SECOND
            elif time < latest:
                return None
        except KeyError, TypeError, ValueError, OverflowError:
            return None

        engine.latest[unit] = time
        raised: dict[str, int] = {}
        for monitor, column in self._monitors:
            if outcome := self._run_one(monitor.handle, time, unit, code, scores[column]):
                before = monitor.finish_row(outcome, time, unit, code, scores[column])
                raised[monitor.spec.name] = before
        if scores is not row:
            for column, score in scores.items():
                if score != score:
                    engine.count_bad_scores(column, np.array([score]))
        return alerts.describe(engine, raised) if raised else []

    def _as_floats(self, engine: Engine, row: Mapping[str, Any]) -> dict[str, float]:
        """Raises `ValueError` for a score that takes a closer look."""
        scores = {}
        for _, column in self._monitors:
            score = row[column]
            if type(score) is str and (plain := _PLAIN_TEXT.fullmatch(score)):
                if plain[1] and not engine.decoder.has_decimal_point(column):
                    raise ValueError
            elif score is None or (type(score) is str and not score):
                score = engine.decoder.spellings.empty
            elif type(score) not in _PLAIN_NUMBERS:
                raise ValueError
            scores[column] = score = float(score)
            if column in self._ready_made and score not in (0, 1) and score == score:
                raise ValueError
        return scores

    def _meet_unit(self, engine: Engine, row: Mapping[str, Any]) -> int:
        """Raises `ValueError` for a unit that takes a closer look."""
        values = [row[column] for column in self._input.unit]
        names = list(map(name_of, values))
        # True equals 1 as a key, but is another name.
        is_plain = all(
            isinstance(v, str | int | np.integer) and type(v) is not bool for v in values
        )
        if not (is_plain and all(names) and self._unit and len(self._units) < _REMEMBERED):
            raise ValueError
        with engine.decoder.attempt(engine.time_reader):
            unit = engine.decoder.units.code(unit_name(names))
            engine.prepare()
        self._units[self._unit(row)] = unit
        return unit


def _converters(reader: TimeReader) -> dict[type, Callable[[Any], int | None]]:
    """By the type of a time, what gives its ticks, or None for one that takes a closer look."""
    if reader.format in NUMBER_FORMATS:
        size, low, high = NUMBER_FORMATS[reader.format]
        if reader.format in ("excel", "epoch_ns"):
            return {}

        def of_number(value: float) -> int | None:
            is_usual = low <= value < high or (reader.is_given and 0 <= value < low)
            return round(value * size) if is_usual else None

        def of_digits(text: str) -> int | None:
            return of_number(int(text)) if text.isascii() and text.isdigit() else None

        return {int: of_number, float: of_number, np.float64: of_number, str: of_digits}
    if reader.format is not None:
        return {}

    def of_datetime(moment: datetime) -> int | None:
        if moment.tzinfo is not None:
            return (moment - _UTC_EPOCH) // TICK
        wall = (moment - EPOCH) // TICK
        return wall if reader.zone == "UTC" else zones.only_reading(wall, reader.zone)

    def of_text(text: str) -> int | None:
        is_plain_iso = text[4:5] == text[7:8] == "-" and text[10:11] in " T" and text[13:14] == ":"
        return of_datetime(datetime.fromisoformat(text)) if is_plain_iso else None

    return {datetime: of_datetime, str: of_text}
