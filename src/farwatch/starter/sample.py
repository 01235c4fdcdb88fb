"""The start of a file that no config describes yet, and what its columns hold."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from farwatch.config import Input
from farwatch.errors import InputError
from farwatch.formats import files, names, numbers
from farwatch.formats.chunk import Chunk, Remarks
from farwatch.formats.files import Log
from farwatch.formats.inference import ReadAgain
from farwatch.formats.suffixes import without_units
from farwatch.formats.times import TimeKind, TimeReader, day_order_inference
from farwatch.formats.zones import Ticks

MOST_CELLS = 10_000_000
_FOOTER_ROWS = 8
_ENOUGH_ROWS = 2000
"""To tell what a column holds. Failing on every row of a large log takes long."""


class _EveryColumn:
    def __init__(self, clock: str | None) -> None:
        self.clock = clock

    def count(self, header: Sequence[str]) -> int:
        return int("X_Value" in header)  # LabVIEW, whose settings look like a table too

    def are_in(self, header: Sequence[str]) -> bool:
        return False

    def select(self, header: Sequence[str], place: str) -> dict[str, int]:
        if all(re.fullmatch(r"[-+\d.,eE:/ T]*", title) for title in header):
            raise InputError(
                f"{place}: the log has no header. Add a first row that names its columns."
            )
        return {title: header.index(title) for title in header}


class Sample:
    def __init__(self, log: Log) -> None:
        self.log, self.remarks = log, Remarks()
        self._read(clock=None)
        self.free = list(self._chunk.columns)
        """The columns that have no role yet."""

    def __len__(self) -> int:
        return len(self._chunk)

    def _read(self, clock: str | None) -> None:
        parts: list[Chunk] = []
        with closing(files.read(self.log, Input(), _EveryColumn(clock), self.remarks)) as chunks:
            for chunk in chunks:
                if not parts or chunk.columns.keys() >= parts[0].columns.keys():
                    parts.append(chunk)
                if sum(map(len, parts)) * len(chunk.columns) > MOST_CELLS:
                    break
        if not parts:
            raise InputError(f"{self.log.name}: the log is empty: it has a header and no rows")
        columns = {c: _joined([part.columns[c] for part in parts]) for c in parts[0].columns}
        self._chunk = Chunk(columns, lambda _: self.log.name, parts[0].delimiter)
        self.numbers = cache(self._numbers)

    def drop_footer(self, clock: str) -> None:
        if self._chunk.delimiter or len(self) < MOST_CELLS // 100:
            self._read(clock)

    @property
    def encoding(self) -> str | None:
        return self.remarks.encodings.get(self.log.name)

    def named(self, *patterns: str) -> list[str]:
        """The free columns whose names fit, in the order of the patterns."""
        return list(dict.fromkeys(c for p in patterns for c in self.free if fits(c, p)))

    def take(self, *columns: str) -> None:
        self.free = [column for column in self.free if column not in columns]

    def values(self, column: str) -> tuple[list[str], NDArray[np.int32]]:
        """Its distinct values, and which one each row has."""
        found = names.Distinct(self._chunk.columns[column])
        codes = {name: code for code, name in enumerate(dict.fromkeys(found.names))}
        return list(codes), found.by_row([codes[name] for name in found.names])

    def counts(self, column: str, rows: NDArray[np.bool_] | None = None) -> Counter[str]:
        values, codes = self.values(column)
        counts = np.bincount(codes if rows is None else codes[rows], minlength=len(values))
        return +Counter(dict(zip(values, counts.tolist(), strict=True)))

    def _numbers(self, column: str, step: int = 1) -> NDArray[np.float64]:
        chunk = Chunk(
            {column: self._chunk.columns[column]}, self._chunk.place, self._chunk.delimiter
        )
        chunk = chunk if step == 1 else chunk.take(np.arange(0, len(self), step))
        question, spellings = numbers.decimal_inference(None).of(None), numbers.Spellings()
        for _ in range(2):
            with suppress(InputError, ReadAgain):
                found = numbers.read_scores(chunk, column, question, spellings)
                if numbers.WITH_UNIT in spellings.codes:
                    bare = without_units(chunk, column)
                    with_units = numbers.read_scores(bare, column, question, spellings)
                    found = np.where(np.isnan(found), with_units, found)
                return found
        return np.full(len(chunk), np.nan)

    def is_text(self, column: str) -> bool:
        return bool(np.isnan(self.numbers(column, len(self) // _ENOUGH_ROWS | 1)).mean() > 0.9)

    def times(self, columns: Sequence[str], has_blanks: bool = False) -> Times | None:
        """None unless the columns hold times, apart from a footer."""
        rows = np.arange(max(len(self) - _FOOTER_ROWS, len(self) // 2, 1))
        if has_blanks:
            values, codes = self.values(columns[0])
            rows = np.flatnonzero(np.array([any(map(str.isdigit, v)) for v in values])[codes])
        if self._times(columns, rows[:_ENOUGH_ROWS]) is None:
            return None
        whole = None if has_blanks else self._times(columns, np.arange(len(self)))
        return whole or self._times(columns, rows)

    def _times(self, columns: Sequence[str], rows: NDArray[np.intp]) -> Times | None:
        question = day_order_inference("").of(None)
        reader = TimeReader(None, "UTC", question, "", is_file=True)
        chunk = Chunk(
            {column: self._chunk.columns[column] for column in columns}, self._chunk.place
        )
        with suppress(InputError):
            if len(rows) and len(ticks := reader.read(chunk.take(rows), columns, None)):
                is_doubtful = question.answer is None and question.doubt is not None
                return Times(reader.time_kind is TimeKind.DATES, ticks, is_doubtful)
        return None


class Times(NamedTuple):
    are_dates: bool
    ticks: Ticks
    is_doubtful: bool
    """Whether either the day or the month could come first."""


def fits(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, names.folded(name)) is not None


def _joined(parts: list[pa.Array]) -> pa.Array:
    is_alike = len({part.type for part in parts}) == 1
    return pa.concat_arrays(parts if is_alike else [part.cast(pa.string()) for part in parts])
