"""Columns of times, as ticks."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from farwatch.core.specs import DAY, SECOND
from farwatch.errors import InputError
from farwatch.formats import datetext, timespellings, zones
from farwatch.formats.chunk import Cell, Chunk
from farwatch.formats.inference import ColumnFormat, FormatInference
from farwatch.formats.zones import RepeatedHour, Ticks
from farwatch.storage import streams

EPOCH = datetime(1970, 1, 1)
TICK = timedelta(microseconds=1)
_EARLIEST, _LATEST = (datetime.min - EPOCH) // TICK, (datetime.max - EPOCH) // TICK + DAY

NUMBER_FORMATS: dict[str, tuple[float, float, float]] = {
    # Ticks in one, and the range of values that it is recognised by.
    "epoch_s": (SECOND, 1e8, 1e11),
    "epoch_ms": (1000, 1e11, 1e14),
    "epoch_us": (1, 1e14, 1e17),
    "epoch_ns": (0.001, 1e17, 1e19),
    "number": (SECOND, -1e12, 1e12),
    "excel": (DAY, 32_874, 73_051),  # 1990 to 2100
}
_EXCEL_1970 = 25_569
_COMPACT = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)([0-2]\d[0-5]\d(?:[0-5]\d)?)$"
_FOREIGN_MARKS = {"年": "-", "月": "-", "日": " "}

Flags = NDArray[np.bool_]
Locate = Callable[[int], Cell]


class TimeKind(Enum):
    DATES = "dates"
    NUMBERS = "plain numbers"

    @property
    def stored(self) -> streams.TimeKind:
        return "DATES" if self is TimeKind.DATES else "NUMBERS"

    @staticmethod
    def from_stored(stored: streams.TimeKind) -> TimeKind:
        return TimeKind.DATES if stored == "DATES" else TimeKind.NUMBERS

    def show(self, ticks: Ticks) -> list[Any]:
        """Times as the report gives them: UTC text, or numbers."""
        return list(map(self.show_one, ticks.tolist()))

    def show_one(self, ticks: int) -> Any:
        if self is TimeKind.NUMBERS:
            return ticks / SECOND if ticks % SECOND else ticks // SECOND
        return _utc_text(ticks)


@lru_cache(maxsize=65_536)
def _utc_text(ticks: int) -> str:
    moment = EPOCH + min(max(ticks, _EARLIEST), _LATEST) * TICK
    return f"{moment.isoformat(timespec='microseconds').rstrip('0').rstrip('.')}Z"


def show_second(moment: float) -> str:
    """A reading of the wall clock, as the report gives times."""
    return _utc_text(int(moment) * SECOND)


def day_order_inference(setting: str) -> FormatInference:
    advice = f'Set {setting}, such as "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M".'
    return FormatInference("day first", advice)


class TimeReader:
    """Reads the times of one file. Their kind is fixed by the first of them."""

    def __init__(
        self,
        time_format: str | None,
        zone: str,
        day_order: ColumnFormat,
        setting: str,
        is_file: bool,
    ) -> None:
        self.format = time_format
        self.zone = zone
        self.time_kind: TimeKind | None = None
        self.repeated_hour = RepeatedHour()
        self.day_order = day_order
        self._setting = setting
        self._is_file = is_file
        self.is_given = time_format is not None

    def read(
        self, chunk: Chunk, names: Sequence[str], series: Callable[[int], Hashable] | None
    ) -> Ticks:
        """`series` says which rows share a clock. Without it, the repeated hour is an error."""
        column = _joined([chunk.columns[name] for name in names])
        shown = Chunk({names[0]: column}, chunk.place)

        def cell(row: int) -> Cell:
            return Cell(names[0], shown, row)

        try:
            if column.null_count:
                raise self._unreadable(cell(pc.index(column.is_null(), True).as_py()))
            ticks, is_wall = self._parse(column, cell)
        except InputError as error:
            if self._is_file or not pa.types.is_string(column.type):
                raise
            raise chunk.refusal(str(error), self._are_no_times(column.fill_null(""))) from None
        if self.zone == "UTC" or not np.any(is_wall):
            return ticks
        rows = np.flatnonzero(np.broadcast_to(is_wall, len(ticks)))
        earlier, later = zones.readings(ticks[rows], self.zone, lambda i: cell(int(rows[i])))
        for index in np.flatnonzero(earlier != later):
            row = int(rows[index])
            if series is None:
                problem = f"happens twice in {self.zone}, as clocks go back. Add its UTC offset."
                raise InputError(f"{cell(row)} {problem}")
            if self.repeated_hour.is_second_pass(series(row), int(ticks[row]), cell(row)):
                earlier[index] = later[index]
        ticks = ticks.copy()
        ticks[rows] = earlier
        return ticks

    def _are_no_times(self, text: pa.Array) -> Flags:
        """Whatever the other rows show."""
        is_bad = ~np.asarray(pc.match_substring_regex(text, r"\d"))
        if "%" not in (self.format or ""):
            is_number = np.asarray(pc.match_substring_regex(text, r"^\s*-?[\d.,]+([eE].*)?\s*$"))
            spellings = text, timespellings.rewritten(text)[0]
            first, second = (_scan(each, True)[1] & datetext.UNREADABLE > 0 for each in spellings)
            is_bad |= first & second & ~is_number
        return is_bad

    def _unreadable(self, cell: Cell) -> InputError:
        if self.is_given:
            return InputError(f"{cell} is not a time in the format {self.format!r}")
        return InputError(f"{cell} is not a time. If it is spelt unusually, set {self._setting}.")

    def _keep_to(self, time_kind: TimeKind, cell: Locate) -> None:
        if self.time_kind not in (None, time_kind):
            raise InputError(
                f"{cell(0)} is not like the earlier times, which are not {time_kind.value}"
            )
        self.time_kind = time_kind

    def _parse(self, column: pa.Array, cell: Locate) -> tuple[Ticks, bool | Flags]:
        """Ticks, and which of them are on the wall clock."""
        kind = column.type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            self._keep_to(TimeKind.DATES, cell)
            zone = getattr(kind, "tz", None)
            ticks = _ticks(column.cast(pa.timestamp("us", zone), safe=False))
            # Rows that must be in order anyway are in range if their ends are.
            is_in_order = not self._is_file and self.zone == "UTC"
            for row in (
                (0, len(ticks) - 1) if is_in_order else (int(ticks.argmin()), int(ticks.argmax()))
            ):
                if not _EARLIEST <= ticks[row] <= _LATEST:
                    raise InputError(
                        f"{cell(row).chunk.place(row)}: no time from the years 1 to 9999"
                    )
            return ticks, zone is None
        if pa.types.is_duration(kind):
            self._keep_to(TimeKind.NUMBERS, cell)
            return _ticks(column.cast(pa.duration("us"), safe=False)), False
        if pa.types.is_nested(kind) or pa.types.is_boolean(kind):
            raise self._unreadable(cell(0))

        is_pattern = self.format is not None and "%" in self.format
        first = column[:1].cast(pa.string())[0].as_py().strip()
        if not is_pattern and re.match(r"^-?\d+([.,]\d*)?([eE].*)?$", first):
            if self.format or not re.match(_COMPACT, first):
                return self._parse_numbers(self._as_numbers(column), cell)
            column = pc.replace_substring_regex(column.cast(pa.string()), _COMPACT, r"\1T\2")
        elif self.is_given and not is_pattern:
            raise self._unreadable(cell(0))
        self._keep_to(TimeKind.DATES, cell)
        text = column.cast(pa.string())
        return self._parse_pattern(text, cell) if is_pattern else self._parse_text(text, cell)

    def _as_numbers(self, column: pa.Array) -> NDArray[Any]:
        if not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
            text = column.cast(pa.string())
            with suppress(pa.ArrowInvalid):
                return np.asarray(text[:1].cast(pa.int64()) and text.cast(pa.int64()))
            text = pc.replace_substring(pc.utf8_trim_whitespace(text), ",", ".")
            is_number = pc.match_substring_regex(text, r"^-?\d+\.?\d*([eE][+-]?\d+)?$")
            column = pc.if_else(is_number, text, "nan").cast(pa.float64())
        return np.asarray(column)

    def _parse_numbers(self, values: NDArray[Any], cell: Locate) -> tuple[Ticks, bool]:
        if self.format is None:
            fitting = [f for f, (_, low, high) in NUMBER_FORMATS.items() if low <= values[0] < high]
            if not fitting:
                raise self._unreadable(cell(0))
            # A sample number is never fractional, but only a file shows enough rows to tell.
            _, low, high = NUMBER_FORMATS["excel"]
            is_excel = self._is_file and low <= values.min() and values.max() < high
            self.format = "excel" if is_excel and (values % 1).any() else fitting[0]
        self._keep_to(TimeKind.NUMBERS if self.format == "number" else TimeKind.DATES, cell)
        size, low, high = NUMBER_FORMATS[self.format]
        if self.is_given and self.format != "number":
            low, high = _EARLIEST / size, _LATEST / size
        if not (low <= values.min() and values.max() < high):
            raise self._unreadable(cell(int(np.argmin((low <= values) & (values < high)))))
        if self.format == "excel":
            days = values.astype(np.float64) - _EXCEL_1970
            return np.round(days * (DAY // 1000)).astype(np.int64) * 1000, True
        if values.dtype.kind == "f":
            return np.round(values.astype(np.float64) * size).astype(np.int64), False
        whole = values.astype(np.int64, copy=False)
        return whole // 1000 if size < 1 else whole * int(size), False

    def _parse_text(self, text: pa.Array, cell: Locate) -> tuple[Ticks, bool | Flags]:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                text[:1].cast(iso := pa.timestamp("us", zone))
                return _ticks(text.cast(iso)), zone is None
        question = self.day_order
        reading = question.reading
        ticks, flags = self._scan(text, reading == "day first", cell)
        if (unreadable := flags & datetext.UNREADABLE).any():
            raise self._unreadable(cell(int(unreadable.argmax())))
        present = np.bitwise_or.reduce(flags)
        if present & datetext.SHORT_YEAR:
            self._refuse_year_first(ticks, cell)
        proofs = {datetext.DAY_FIRST_ONLY: "day first", datetext.MONTH_FIRST_ONLY: "month first"}
        for flag, answer in proofs.items():
            if present & flag:
                question.settle(answer, cell(int((flags & flag).argmax())))
        if present & datetext.EITHER_ORDER:
            question.assume(cell(int((flags & datetext.EITHER_ORDER).argmax())))
            if question.reading != reading:
                ticks, flags = self._scan(text, question.reading == "day first", cell)
        return ticks, flags & datetext.HAS_OFFSET == 0

    def _scan(
        self, text: pa.Array, day_first: bool, cell: Locate
    ) -> tuple[Ticks, NDArray[np.int8]]:
        ticks, flags = _scan(text, day_first)
        if len(rows := np.flatnonzero(flags & datetext.UNREADABLE)):
            times, letters = timespellings.rewritten(text.take(rows))
            ticks[rows], flags[rows] = _scan(times, day_first)
            is_lettered = np.asarray(letters.is_valid()) & (flags[rows] & datetext.UNREADABLE == 0)
            if len(rows := rows[is_lettered]):
                ticks[rows] -= timespellings.offsets(
                    letters.filter(is_lettered),
                    ticks[rows],
                    self.zone,
                    lambda i: cell(int(rows[i])),
                )
                flags[rows] |= datetext.HAS_OFFSET
        return ticks, flags

    def _refuse_year_first(self, ticks: Ticks, cell: Locate) -> None:
        """Dates such as 24/05/21 and 24/05/22, read with the year last, leap by a whole year."""
        days = np.abs(np.diff(ticks // DAY))
        if (leaps := (days == 365) | (days == 366)).any():
            where = cell(int(leaps.argmax()) + 1)
            raise InputError(f"{where} may start or end with its year. Set {self._setting}.")

    def _parse_pattern(self, text: pa.Array, cell: Locate) -> tuple[Ticks, bool | Flags]:
        pattern = str(self.format)
        text = pc.utf8_trim_whitespace(text)

        def by_pattern(value: str) -> int | None:
            with suppress(ValueError, re.error):
                moment = datetime.strptime(value, pattern)
                return (moment - EPOCH.replace(tzinfo=moment.tzinfo and UTC)) // TICK
            return None

        # Mostly a pattern only says whether the day comes first. The compiled reader can then do
        # the work, and also take rows that leave out the seconds, or the time at midnight.
        day_first = pattern.find("%d") < pattern.find("%m")
        probe = datetime(2031, 4, 5, 16, 7, 8, 9000, UTC).strftime(pattern)
        probed, probe_flags = _scan(pa.array([probe]), day_first)
        if not probe_flags[0] & datetext.UNREADABLE and probed[0] == by_pattern(probe):
            ticks, flags = self._scan(text, day_first, cell)
            wrong_order = datetext.MONTH_FIRST_ONLY if day_first else datetext.DAY_FIRST_ONLY
            if (unreadable := flags & (datetext.UNREADABLE | wrong_order) != 0).any():
                raise self._unreadable(cell(int(unreadable.argmax())))
            return ticks, flags & datetext.HAS_OFFSET == 0
        encoded = text.dictionary_encode()
        values = [by_pattern(value) for value in encoded.dictionary.to_pylist()]
        if None in values:
            raise self._unreadable(cell(pc.index(encoded.indices, values.index(None)).as_py()))
        return np.array(values, np.int64)[encoded.indices], "%z" not in pattern


def _ticks(times: pa.Array) -> Ticks:
    ticks: Ticks = times.view(pa.int64()).to_numpy()
    return ticks


def _scan(text: pa.Array, day_first: bool) -> tuple[Ticks, NDArray[np.int8]]:
    _, offsets, data = text.buffers()
    characters = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
    if characters.max(initial=0) > 127:
        text = pc.utf8_normalize(text, "NFKC")
        for mark, plain in _FOREIGN_MARKS.items():
            text = pc.replace_substring(text, mark, plain)
        _, offsets, data = text.buffers()
        characters = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
    bounds = np.frombuffer(
        memoryview(offsets).toreadonly(), np.int32, len(text) + 1, 4 * text.offset
    )
    result: tuple[Ticks, NDArray[np.int8]] = datetext.parse(characters, bounds, day_first)
    return result


def _joined(columns: list[pa.Array]) -> pa.Array:
    """One column from a date and a time column."""
    columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
    if len(columns) == 1:
        return columns[0]
    date, time = (pc.utf8_trim_whitespace(column.cast(pa.string())) for column in columns)
    if len(date) and ":" in (date[0].as_py() or ""):  # a spreadsheet's dates are midnights
        date = pc.replace_substring_regex(date, r"[ T]0?0:00(:00(\.0+)?)?$", "")
    return pc.binary_join_element_wise(date, time, " ")


def ticks_of(shown: str | float) -> int:
    """The reverse of `TimeKind.show`."""
    if isinstance(shown, str):
        return (datetime.fromisoformat(shown).replace(tzinfo=None) - EPOCH) // TICK
    return round(shown * SECOND)
