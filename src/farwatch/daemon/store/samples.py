"""Stored samples: chunks of one unit's rows, and the names that their codes stand for."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.truth import LABEL_SHIFT
from farwatch.daemon.store.database import Database
from farwatch.daemon.store.settings import Settings
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine.align import groups
from farwatch.formats.decode import Decoder
from farwatch.formats.names import Codebook
from farwatch.formats.rows import SCORES, Rows
from farwatch.formats.times import TimeKind
from farwatch.storage.checking import checked, damaged

CHUNK_BYTES = 1 << 20
LOOSE_CHUNKS = 256
"""Small chunks that a unit may gather before they are joined."""
_CHUNK = "a stored chunk of rows"
_STORED = np.dtype("<i8")
_layout_of = lru_cache(maxsize=16)(json.dumps)


class SampleStore:
    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._settings = database, Settings(database)
        self.decoder = Decoder(config, is_live=True)
        self.labels = Codebook("labels", 200_000)
        self.columns = Codebook("columns", 200_000)
        """That monitors and scorers have read, in the order met."""
        self._layouts = Codebook("sets of columns", 200_000)
        self._books = {
            "faults": self.decoder.faults,
            "tags": self.decoder.tags,
            "spellings": self.decoder.spellings,
            "labels": self.labels,
            "columns": self.columns,
            "layouts": self._layouts,
        }
        self._saved = {}
        for kind, book in self._books.items():
            for code, name in database.run(
                "select code, name from names where kind = ? order by code", kind
            ):
                if book.code(name) != code:
                    raise damaged(
                        f"the stored names of {kind}", str(code), "one before it is missing"
                    )
            self._saved[kind] = database.value("select count(*) from names where kind = ?", kind)
        for column in self.columns.names:
            self.decoder.columns.watches(column)
        self.decoder.columns.truth_tags = set(self._settings.get("truth_tags", ()))
        stored = self._settings.get("clock")
        if stored is None and database.value("select 1 from units"):
            raise damaged("the stored setting 'clock'", "", "it is missing")
        self.time_kind = TimeKind.from_stored(stored) if stored else None

    @property
    def rows_per_reading(self) -> int:
        """About how many rows it takes to give every column once."""
        return len(self.decoder.tags.names) if self.decoder.columns.is_long else 1

    def set_time_kind(self, time_kind: TimeKind) -> None:
        if self.time_kind is None:
            self.time_kind = time_kind
            self._settings.set("clock", time_kind.stored)

    def save_names(self) -> None:
        columns = self.decoder.columns
        for column in (*(reader.column for reader in columns.readers), *columns.numeric()):
            self.columns.code(column)
        for kind, book in self._books.items():
            if len(book.names) > self._saved[kind]:
                for code in range(self._saved[kind], len(book.names)):
                    self._database.run(
                        "insert into names values (?, ?, ?)", kind, code, book.names[code]
                    )
                self._settings.set("truth_tags", sorted(self.decoder.columns.truth_tags))
                self._saved[kind] = len(book.names)

    def by_column(self, rows: Rows) -> Iterator[tuple[str, NDArray[np.int64], NDArray[np.float64]]]:
        """Each score column's, or tag's, times and values."""
        if rows.tags is None:
            yield from ((column, rows.times, scores) for column, scores in rows.scores.items())
        elif len(rows):
            (scores,), tags = rows.scores.values(), self.decoder.tags.names
            yield from ((tags[tag], rows.times[own], scores[own]) for tag, own in groups(rows.tags))

    def count_by_column(self, rows: Rows) -> Counter[str]:
        return Counter({column: len(times) for column, times, _ in self.by_column(rows)})

    def add(self, unit: int, rows: Rows, now: float) -> None:
        """Rows in time order."""
        matrix, layout = rows.to_matrix(), self._layouts.code(_layout_of(tuple(rows.scores)))
        step = max(1, CHUNK_BYTES // matrix[0].nbytes)
        for start in range(0, len(matrix), step):
            part = matrix[start : start + step]
            data = part.astype(_STORED, copy=False).tobytes()
            self._database.run(
                "insert into chunks values (null, ?, ?, ?, ?, ?, 1, ?)",
                *(unit, int(part[0, 0]), int(part[-1, 0]), now, layout, data),
            )

    def read(self, unit: int, after: int, through: int, reach: int = NEVER) -> list[Rows]:
        """The rows in `(after, through]`, by time and then arrival, in runs with the same columns.

        No chunk that holds any of them ends after `reach`.
        """
        found = self._database.run(
            "select layout, data from chunks indexed by chunks_by_time"
            " where unit = ? and last > ? and last <= ? and first <= ? order by id",
            *(unit, after, min(reach, NEVER), through),
        )
        parts = [
            self._rows(layout, [data for _, data in chunks])
            for layout, chunks in groupby(found, itemgetter(0))
        ]
        if not parts:
            return []
        times = np.concatenate([part.times for part in parts])
        wanted = np.flatnonzero((times > after) & (times <= through))
        order = wanted[np.argsort(times[wanted], kind="stable")]
        starts = np.cumsum([0, *map(len, parts)])
        owners = np.searchsorted(starts, order, side="right") - 1
        cuts = [*np.flatnonzero(np.diff(owners, prepend=-1)), len(order)]
        return [parts[owners[a]][order[a:b] - starts[owners[a]]] for a, b in pairwise(cuts)]

    def read_near(self, unit: UnitRecord, after: int, through: int) -> list[Rows]:
        """The same, without looking at the chunks that are far later."""
        return self.read(unit.id, after, through, max(through + unit.widest_chunk, unit.settled))

    def next_slice(self, unit: int, after: int, through: int) -> int:
        """A time up to which there are a few chunks' worth of rows."""
        size, last = 0, through
        query = (
            "select last, length(data) from chunks where unit = ? and last > ?"
            " order by last limit 4096"
        )
        for last, length in self._database.run(query, unit, after).fetchall():  # noqa: B007
            if (size := size + length) >= 2 * CHUNK_BYTES:
                break
        return min(last, through)

    def before_last(self, unit: int, rows: int, through: int) -> int:
        """A time after which there are at least so many rows up to `through`, or else all."""
        query = (
            "select first, layout, length(data) from chunks where unit = ? and last <= ?"
            " order by last desc"
        )
        for first, layout, length in self._database.run(query, unit, through):
            width = SCORES + len(self._columns_of(layout))
            if (rows := rows - length // (width * _STORED.itemsize)) <= 0:
                return int(first) - 1
        return ALWAYS

    def slices(self, unit: int, after: int, through: int) -> Iterator[Rows]:
        while after < through:
            before, after = after, self.next_slice(unit, after, through)
            yield from self.read(unit, before, after)

    def newest_arrived_by(self, unit: int, after: int, moment: float) -> int | None:
        query = "select max(last) from chunks where unit = ? and last > ? and arrived <= ?"
        newest: int | None = self._database.value(query, unit, after, moment)
        return newest

    def first_arrived_after(self, unit: int, after: int, moment: float) -> tuple[int, float] | None:
        """Of the later chunks that came after a moment, the first time and the first arrival."""
        query = (
            "select min(first), min(arrived) from chunks"
            " where unit = ? and last > ? and arrived > ?"
        )
        first, arrived = self._database.run(query, unit, after, moment).fetchone()
        return None if first is None else (first, arrived)

    def drop(self, unit: int, through: int) -> None:
        self._database.run("delete from chunks where unit = ? and last <= ?", unit, through)

    def join_loose(self, unit: int, through: int, longest: int) -> None:
        """Joins small chunks that have been counted, in their order of arrival.

        A chunk is dropped whole, so one is not made to last longer than `longest`.
        """
        query = (
            "select id, last, layout, length(data) from chunks where unit = ? and is_loose"
            " order by id"
        )
        group: list[int] = []
        size, layout, start = 0, None, 0
        for chunk, last, own_layout, length in self._database.run(query, unit).fetchall():
            if last > through:
                break
            if own_layout != layout or size + length > CHUNK_BYTES or last - start > longest:
                self._join(unit, group)
                group, size, layout, start = [], 0, own_layout, last
            group.append(chunk)
            size += length
        self._join(unit, group)

    def _join(self, unit: int, group: list[int]) -> None:
        if not group:
            return
        where = "where unit = ? and is_loose and id between ? and ?"
        bounds = unit, group[0], group[-1]
        query = f"select first, last, arrived, layout, data from chunks {where} order by id"
        firsts, lasts, arrivals, layouts, blobs = zip(
            *self._database.run(query, *bounds), strict=True
        )
        self._database.run(f"delete from chunks {where}", *bounds)
        self._database.run(
            "insert into chunks values (?, ?, ?, ?, ?, ?, 0, ?)",
            *(group[0], unit, min(firsts), max(lasts), max(arrivals), layouts[0], b"".join(blobs)),
        )

    def _columns_of(self, layout: int) -> list[str]:
        if layout not in range(len(self._layouts.names)):
            raise damaged(_CHUNK, "layout", "it is not among the stored names")
        return checked(list[str], self._layouts.names[layout], f"the stored layout {layout}")

    def _rows(self, layout: int, chunks: list[bytes]) -> Rows:
        assert self.time_kind is not None, "it is stored with the first row"
        columns, decoder = self._columns_of(layout), self.decoder
        width = SCORES + len(columns)
        if any(not data or len(data) % (width * _STORED.itemsize) for data in chunks):
            raise damaged(_CHUNK, "data", "it does not hold whole rows")
        matrix = np.frombuffer(b"".join(chunks), _STORED).reshape(-1, width)
        rows = Rows.from_matrix(matrix, self.time_kind, columns, decoder.columns.is_long)
        is_named = rows.labels.max() >> LABEL_SHIFT < len(decoder.faults.names)
        if not is_named or (rows.tags is not None and rows.tags.max() >= len(decoder.tags.names)):
            raise damaged(_CHUNK, "data", "a label or a tag is not among the stored names")
        return rows
