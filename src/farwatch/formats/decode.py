"""From a chunk as it was written to typed rows, as the config's `input` block directs."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from farwatch.config import Config
from farwatch.core.specs import SECOND
from farwatch.core.truth import IGNORE_ROW, LABEL_SHIFT, NO_FAULT, NO_LABEL
from farwatch.errors import FarwatchError, InputError
from farwatch.formats import names, numbers
from farwatch.formats.chunk import Cell, Chunk, Remarks
from farwatch.formats.columns import LogColumns
from farwatch.formats.inference import FormatInference, ReadAgain
from farwatch.formats.names import Codebook, Distinct, FaultNames
from farwatch.formats.rows import Rows
from farwatch.formats.suffixes import Suffixes
from farwatch.formats.times import TimeKind, TimeReader, day_order_inference
from farwatch.formats.words import AlarmWords

MAX_UNITS = 200_000
MAX_TAGS = 100_000

Spelling = tuple[FormatInference, dict[str, FormatInference]]


class Decoder:
    """Holds what is learnt about one log as it is read: its names, columns and spellings."""

    def __init__(self, config: Config, is_live: bool = False) -> None:
        self.config, self.input, self.is_live = config, config.input, is_live
        self.columns = LogColumns(config)
        self.columns.may_vary = is_live
        self.units = Codebook("units", MAX_UNITS)
        self.faults = FaultNames(self.input.normal, self.input.unlabelled)
        self.tags = Codebook("tags", MAX_TAGS)
        self.spellings = numbers.Spellings()
        self.remarks = Remarks()
        self._suffixes = Suffixes(self.spellings, self.remarks)
        self._alarm_words = AlarmWords(self.input)
        self.day_order = day_order_inference("input.time_format")
        self._decimals: dict[str, FormatInference] = {}
        if not self.input.unit:
            self.units.code("")

    def time_reader(self, file: str | None, day_order: FormatInference | None = None) -> TimeReader:
        given, order = self.input, (day_order or self.day_order).of(file)
        return TimeReader(
            given.time_format, given.timezone, order, "input.time_format", file is not None
        )

    def for_unit(self, name: str) -> Decoder:
        """A decoder that shares all but its units with this one, and knows just this unit."""
        own = copy.copy(self)
        own.units = Codebook("units", 1)
        own.units.code(name)
        return own

    @contextmanager
    def attempt(self, time_reader: TimeReader) -> Iterator[None]:
        """Forgets the names, columns and times met in a block that refuses its rows."""
        books = [(book, len(book.names)) for book in (self.units, self.faults, self.tags)]
        columns, hours = self.columns.mark(), time_reader.repeated_hour.mark()
        kind = time_reader.format, time_reader.time_kind
        try:
            yield
        except FarwatchError:
            for book, size in books:
                book.truncate(size)
            self.columns.undo(columns)
            time_reader.repeated_hour.undo(hours)
            time_reader.format, time_reader.time_kind = kind
            for inference in (time_reader.day_order.family, *self._decimals.values()):
                inference.forget_guesses()
            raise

    def decode_whole(self, chunks: Sequence[Chunk], time_reader: TimeReader) -> Rows | None:
        """For chunks that must be understood now, with no later row to settle a doubt."""
        hours = time_reader.repeated_hour.mark()
        while True:
            try:
                parts = [rows for c in chunks if (rows := self.decode(c, time_reader)) is not None]
                for inference in (time_reader.day_order.family, *self._decimals.values()):
                    inference.close()
            except ReadAgain:
                time_reader.repeated_hour.undo(hours)
            else:
                return Rows.join(parts) if len(parts) > 1 else parts[0] if parts else None

    def close_inference(self) -> None:
        """Raises if the rows so far could be read in two ways."""
        for question in (self.day_order, *self._decimals.values()):
            question.close()

    def spelling(self) -> Spelling:
        """What has been learnt, or only guessed, of how the files are written."""
        return self.day_order, self._decimals

    def settle_from(self, others: Sequence[Spelling]) -> None:
        """Closes the questions that other decoders met in their shares of the rows."""
        must_read_again = self.day_order.merge([day_order for day_order, _ in others])
        for delimiter in {delimiter for _, decimals in others for delimiter in decimals}:
            met = [decimals[delimiter] for _, decimals in others if delimiter in decimals]
            must_read_again |= self.decimal_mark(delimiter).merge(met)
        self.close_inference()
        if must_read_again:
            raise ReadAgain

    def decimal_mark(self, delimiter: str) -> FormatInference:
        if delimiter not in self._decimals:
            self._decimals[delimiter] = numbers.decimal_inference(self.input.decimal)
        return self._decimals[delimiter]

    def decimal_marks(self) -> dict[str, str]:
        """Those that are known, by delimiter."""
        return {key: mark for key, asked in self._decimals.items() if (mark := asked.agreed)}

    def has_decimal_point(self, column: str) -> bool:
        """Whether tables in memory are known to write this column's numbers with a point."""
        return self.decimal_mark("").of(("", column)).answer == "."

    def units_of(self, chunk: Chunk) -> tuple[Chunk, NDArray[np.int32]]:
        """The rows that `decode` would take, and their units."""
        if self.input.tag is not None:
            chunk, _ = self._watched_tags(chunk, self.input.tag)
        return chunk, self._units(chunk) if len(chunk) else np.empty(0, np.int32)

    def decode(self, chunk: Chunk, time_reader: TimeReader) -> Rows | None:
        """None if the chunk has only tags that nothing reads."""
        tags = None
        if self.input.tag is not None:
            chunk, tags = self._watched_tags(chunk, self.input.tag)
        if not len(chunk):
            return None
        units = self._units(chunk)
        times = np.zeros(len(chunk), np.int64)
        if self.input.time:

            def series(row: int) -> tuple[str, str]:
                tag = "" if tags is None else self.tags.names[tags[row]]
                return self.units.names[units[row]], tag

            times = time_reader.read(chunk, self.input.time, series)
        time_kind = time_reader.time_kind or TimeKind.NUMBERS
        is_good = None
        if quality := self.input.quality:
            is_good = names.is_one_of(chunk.columns[quality.column], quality.good)
        labels, label_values = self._labels(chunk, tags, is_good)
        if self.input.fault_after is not None:
            if time_kind is not TimeKind.NUMBERS:
                raise InputError("input.fault_after needs input.time to be the sample number")
            early = times <= self.input.fault_after * SECOND
            labels[early] = labels[early] & IGNORE_ROW | NO_FAULT << LABEL_SHIFT
        scores = self._scores(chunk, tags, is_good)
        return Rows(
            time_kind, times, units, labels, scores, tags, label_values, not self.input.time
        )

    def _watched_tags(self, chunk: Chunk, column: str) -> tuple[Chunk, NDArray[np.int32]]:
        found = Distinct(chunk.columns[column])
        is_used = [self.columns.watches(t) or t in self.columns.truth_tags for t in found.names]
        tags = found.by_row([self.tags.code(tag) for tag in found.names])
        if all(is_used):
            return chunk, tags
        rows = np.flatnonzero(found.by_row(is_used, np.bool_))
        return chunk.take(rows), tags[rows]

    def _units(self, chunk: Chunk) -> NDArray[np.int32]:
        if not self.input.unit:
            return np.zeros(len(chunk), np.int32)
        if self.input.unit[0] not in chunk.columns:
            raise InputError("input.unit_from needs files. For tables and rows, use input.unit.")
        columns = [Distinct(chunk.columns[column]) for column in self.input.unit]
        for column, found in zip(self.input.unit, columns, strict=True):
            if "" in found.names:
                is_bad = found.by_row([not name for name in found.names], np.bool_)
                cell = Cell(column, chunk, int(is_bad.argmax()))
                raise chunk.refusal(f"{cell} leaves the row without a unit", is_bad)
        found = columns[0]
        parts: list[tuple[str, ...]] = [(name,) for name in found.names]
        for other in columns[1:]:
            size = len(other.names)
            pairs = found.by_row(range(len(parts)), np.int64) * size + other.by_row(range(size))
            found = Distinct(pa.array(pairs))
            parts = [
                (*parts[int(pair) // size], other.names[int(pair) % size]) for pair in found.names
            ]
        return found.by_row([self.units.code(names.unit_name(unit)) for unit in parts])

    def _rows_of(
        self, name: str, chunk: Chunk, tags: NDArray[np.int32] | None
    ) -> tuple[pa.Array, slice | NDArray[np.intp]]:
        """The values of a column or of a tag, and the rows that they are in."""
        if name not in self.columns.truth_tags:
            return chunk.columns[name], slice(None)
        rows = np.flatnonzero(tags == self.tags.code(name))
        return chunk.columns[str(self.input.value)].take(rows), rows

    def _labels(
        self, chunk: Chunk, tags: NDArray[np.int32] | None, is_good: NDArray[np.bool_] | None
    ) -> tuple[NDArray[np.int32], frozenset[str]]:
        found: list[str] = []
        if self.input.label is None:
            labels = np.full(len(chunk), NO_FAULT << LABEL_SHIFT, np.int32)
        else:
            column, rows = self._rows_of(self.input.label, chunk, tags)
            distinct = Distinct(column)
            found = distinct.names
            labels = distinct.by_row(
                [self.faults.of_label(label) << LABEL_SHIFT for label in found]
            )
            if not isinstance(rows, slice):
                own, labels = labels, np.full(len(chunk), NO_LABEL << LABEL_SHIFT, np.int32)
                labels[rows] = (
                    own if is_good is None else np.where(is_good[rows], own, labels[rows])
                )
        if ignore := self.input.ignore_when:
            column, rows = self._rows_of(ignore.column, chunk, tags)
            labels[rows] |= names.is_one_of(column, ignore.values) * np.int32(IGNORE_ROW)
        return labels, frozenset(found)

    def ready_made(self) -> set[str]:
        """The columns that must hold 0 or 1."""
        monitors = self.config.monitors
        return {r.column for r in self.columns.readers if monitors[r.key].threshold is None}

    def _scores(
        self, chunk: Chunk, tags: NDArray[np.int32] | None, is_good: NDArray[np.bool_] | None
    ) -> dict[str, NDArray[np.float64]]:
        ready_made = self.ready_made()
        if tags is None:
            columns = self.columns.numeric()
            return {c: self._column(chunk, c, is_good, c in ready_made) for c in columns}
        value = str(self.input.value)
        if truth_codes := [self.tags.code(tag) for tag in self.columns.truth_tags]:
            # A label's text is no score, and says nothing about the decimal mark.
            is_score = pa.array(~np.isin(tags, truth_codes))
            only_scores = pc.if_else(is_score, chunk.columns[value], None)
            chunk = replace(chunk, columns={value: only_scores})
        is_ready_made = np.isin(tags, [self.tags.codes.get(tag, -1) for tag in ready_made])
        return {value: self._column(chunk, value, is_good, is_ready_made, tags)}

    def _column(
        self,
        chunk: Chunk,
        column: str,
        is_good: NDArray[np.bool_] | None,
        is_ready_made: bool | NDArray[np.bool_],
        tags: NDArray[np.int32] | None = None,
    ) -> NDArray[np.float64]:
        if column not in chunk.columns:
            return numbers.empty(len(chunk))
        decimal = self.decimal_mark(chunk.delimiter).of((chunk.source, column))
        scores = numbers.read_scores(chunk, column, decimal, self.spellings)
        name_of = (lambda _: column) if tags is None else self.tags.names.__getitem__
        scores = self._suffixes.read(chunk, column, scores, decimal, tags, name_of)
        for missing in self.input.missing:
            # The marker may have been stored in single precision.
            is_missing = np.isclose(scores, missing, rtol=1e-7 if abs(missing) > 1e7 else 0, atol=0)
            if pa.types.is_float32(chunk.columns[column].type):
                is_missing |= scores == float(np.float32(missing))
            scores = np.where(is_missing, self.spellings.bad_score(f"{missing:g}"), scores)
        if is_ready_made is not False:
            scores = np.where(is_ready_made, self._alarm_words.read(scores, self.spellings), scores)
        if is_good is not None:
            scores = np.where(is_good, scores, self.spellings.bad_score("(bad quality)"))
        if is_ready_made is not False:
            is_odd = is_ready_made & (scores != 0) & (scores != 1) & ~np.isnan(scores)
            if is_odd.any():
                cell = Cell(column, chunk, int(is_odd.argmax()))
                raise chunk.refusal(
                    f"{cell} is not 0 or 1. Give its monitor a `threshold`.", is_odd
                )
        return scores
