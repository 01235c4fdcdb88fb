"""Rows that come one at a time. A table of one row costs a hundred times as much as the row.

Nothing is decided here. A row must have the same keys as one that `Decoder` has taken, and a label
that it has given a code to. Its time and scores must be literals, which have only one reading. Any
other row goes to `Decoder`.
"""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

import numpy as np

from farwatch.formats import numbers, zones
from farwatch.formats.decode import Decoder
from farwatch.formats.names import name_of, unit_name
from farwatch.formats.rows import Rows
from farwatch.formats.times import EPOCH, NUMBER_FORMATS, TICK, TimeKind, TimeReader

Row = Mapping[str, Any]

_REMEMBERED = 1 << 20
_UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
_is_literal_time = re.compile(
    r"\d{4}-\d\d-\d\d[T ](?!24)\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-][01]\d:[0-5]\d)?", re.ASCII
).fullmatch


class KnownRows:
    def __init__(
        self, decoder: Decoder, reader: TimeReader, on_new_unit: Callable[[], None]
    ) -> None:
        self._decoder, self._reader, self._on_new_unit = decoder, reader, on_new_unit
        given = decoder.input
        self._time, self._label = next(iter(given.time), None), given.label
        self._unit_of = itemgetter(*given.unit) if given.unit else None
        self._has_one_unit_column = len(given.unit) == 1
        self._width, self._unread = 0, list[str]()
        # A value's type is kept with its code, since True equals 1 as a key but is another name.
        self._units: dict[Any, tuple[Any, int]] = {}
        self._labels: dict[Any, tuple[type, int]] = {}
        self._to_ticks: dict[type, Callable[[Any], int | None]] = {}
        self._scores: list[str] = []
        self._ready_made: set[str] = set()

    def learn(self, row: Row, decoded: Rows) -> None:
        """From a row that the decoder has just taken."""
        given, scores = self._decoder.input, list(decoded.scores)
        is_reshaped = given.tag or given.resample or given.alarm_words or len(given.time) > 1
        is_qualified = given.quality or given.missing or given.ignore_when or given.fault_after
        names = [*given.time, *given.unit, *filter(None, [self._label]), *scores]
        if is_reshaped or is_qualified or not all(name in row for name in names):
            return
        self._width, self._unread = len(row), [key for key in row if key not in names]
        self._to_ticks = _literal_times(self._reader)
        self._scores, self._ready_made = scores, self._decoder.ready_made()
        label = None if self._label is None else row[self._label]
        if isinstance(label, str | int | float | np.number | np.bool_ | None) and label == label:
            self._labels[label] = type(label), decoded.labels.item(0)

    def decode(self, row: Row) -> tuple[int | None, int, int, Row] | None:
        """The row's time if it has one, its unit, its label and its scores, or None."""
        try:
            label = None if self._label is None else row[self._label]
            kind, code = self._labels[label]
            if type(label) is not kind or len(row) != self._width:
                return None
            for key in self._unread:  # the other keys are all looked up below
                if key not in row:
                    return None
            scores, time = row, None
            for column in self._scores:
                if type(score := row[column]) is not float or score != score or self._ready_made:
                    scores = {column: self._score(column, row[column]) for column in self._scores}
                    break
            if self._time is not None:
                written = row[self._time]
                if (time := self._to_ticks[type(written)](written)) is None:
                    return None
            if self._unit_of is None:
                return time, 0, code, scores
            value = self._unit_of(row)
            kinds = type(value) if self._has_one_unit_column else tuple(map(type, value))
            known = self._units.get(value)
            if known is None or known[0] != kinds:
                known = self._units[value] = kinds, self._unit(row)
        except KeyError, TypeError, ValueError, OverflowError, AttributeError:
            return None
        return time, known[1], code, scores

    def _score(self, column: str, cell: object) -> float:
        has_point = type(cell) is str and self._decoder.has_decimal_point(column)
        score = numbers.read_literal(cell, has_point, self._decoder.spellings)
        if score is None or (column in self._ready_made and score not in (0, 1) and score == score):
            raise ValueError
        return score

    def _unit(self, row: Row) -> int:
        values = [row[column] for column in self._decoder.input.unit]
        names = [name_of(v) if isinstance(v, str | int | np.integer) else "" for v in values]
        if not all(names) or len(self._units) >= _REMEMBERED:
            raise ValueError
        with self._decoder.attempt(self._reader):
            unit = self._decoder.units.code(unit_name(names))
            self._on_new_unit()
        return unit


def _literal_times(reader: TimeReader) -> dict[type, Callable[[Any], int | None]]:
    """By the type of a time, what gives its ticks, or None if it is no literal."""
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
    if reader.format is not None or reader.time_kind is not TimeKind.DATES:
        return {}

    def of_datetime(moment: datetime) -> int | None:
        if moment.tzinfo is not None:
            return (moment - _UTC_EPOCH) // TICK
        wall = (moment - EPOCH) // TICK
        return wall if reader.zone == "UTC" else zones.only_reading(wall, reader.zone)

    def of_text(text: str) -> int | None:
        return of_datetime(datetime.fromisoformat(text)) if _is_literal_time(text) else None

    return {datetime: of_datetime, str: of_text}
