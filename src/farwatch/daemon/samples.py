"""Stored samples: chunks of one unit's rows, and the names that their codes stand for."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.daemon.store import Store
from farwatch.formats.decode import Decoder
from farwatch.formats.names import Codebook
from farwatch.formats.rows import SCORES, Rows
from farwatch.formats.times import Clock

CHUNK_BYTES = 1 << 20
LOOSE_CHUNKS = 256
"""Small chunks that a unit may gather before they are joined."""
_STORED = np.dtype("<i8")
_layout_of = lru_cache(maxsize=16)(json.dumps)


class Samples:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self.decoder = Decoder(config)
        self.decoder.columns.may_vary = True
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
            self._saved[kind] = len(names := store.names(kind))
            for name in names:
                book.code(name)
        for column in self.columns.names:
            self.decoder.columns.watches(column)
        self.decoder.columns.truth_tags = set(store.get("truth_tags", ()))
        clock = store.get("clock")
        self.clock: Clock | None = clock and Clock[clock]

    @property
    def rows_per_reading(self) -> int:
        """About how many rows it takes to give every column once."""
        return len(self.decoder.tags.names) if self.decoder.columns.is_long else 1

    def set_clock(self, clock: Clock) -> None:
        if self.clock is None:
            self.clock = clock
            self._store.set("clock", clock.name)

    def save_names(self) -> None:
        columns = self.decoder.columns
        for column in (*(reader.column for reader in columns.readers), *columns.numeric()):
            self.columns.code(column)
        for kind, book in self._books.items():
            if len(book.names) > self._saved[kind]:
                self._store.add_names(kind, self._saved[kind], book.names[self._saved[kind] :])
                self._store.set("truth_tags", sorted(self.decoder.columns.truth_tags))
                self._saved[kind] = len(book.names)

    def add(self, unit: int, rows: Rows, now: float) -> None:
        """Rows in time order."""
        matrix, layout = rows.to_matrix(), self._layouts.code(_layout_of(tuple(rows.scores)))
        step = max(1, CHUNK_BYTES // matrix[0].nbytes)
        for start in range(0, len(matrix), step):
            part = matrix[start : start + step]
            data = part.astype(_STORED, copy=False).tobytes()
            self._store.run(
                "insert into chunks values (null, ?, ?, ?, ?, ?, 1, ?)",
                *(unit, int(part[0, 0]), int(part[-1, 0]), now, layout, data),
            )

    def read(self, unit: int, after: int, through: int, reach: int = NEVER) -> list[Rows]:
        """The rows in `(after, through]`, by time and then arrival, in runs with the same columns.

        No chunk that holds any of them ends after `reach`.
        """
        found = self._store.run(
            "select layout, data from chunks indexed by chunks_by_time"
            " where unit = ? and last > ? and last <= ? and first <= ? order by id",
            *(unit, after, min(reach, NEVER), through),
        )
        parts = [
            self._rows(layout, b"".join(data for _, data in chunks))
            for layout, chunks in groupby(found, itemgetter(0))
        ]
        if not parts:
            return []
        times = np.concatenate([part.times for part in parts if part.times is not None])
        wanted = np.flatnonzero((times > after) & (times <= through))
        order = wanted[np.argsort(times[wanted], kind="stable")]
        starts = np.cumsum([0, *map(len, parts)])
        owners = np.searchsorted(starts, order, side="right") - 1
        cuts = [*np.flatnonzero(np.diff(owners, prepend=-1)), len(order)]
        return [parts[owners[a]][order[a:b] - starts[owners[a]]] for a, b in pairwise(cuts)]

    def next_slice(self, unit: int, after: int, through: int) -> int:
        """A time up to which there are a few chunks' worth of rows."""
        size, last = 0, through
        query = (
            "select last, length(data) from chunks where unit = ? and last > ?"
            " order by last limit 4096"
        )
        for last, length in self._store.run(query, unit, after).fetchall():  # noqa: B007
            if (size := size + length) >= 2 * CHUNK_BYTES:
                break
        return min(last, through)

    def before_last(self, unit: int, rows: int, through: int) -> int:
        """A time after which there are at least so many rows up to `through`, or else all."""
        query = (
            "select first, layout, length(data) from chunks where unit = ? and last <= ?"
            " order by last desc"
        )
        for first, layout, length in self._store.run(query, unit, through):
            width = SCORES + len(json.loads(self._layouts.names[layout]))
            if (rows := rows - length // (width * _STORED.itemsize)) <= 0:
                return int(first) - 1
        return ALWAYS

    def slices(self, unit: int, after: int, through: int) -> Iterator[Rows]:
        while after < through:
            before, after = after, self.next_slice(unit, after, through)
            yield from self.read(unit, before, after)

    def newest_arrived_by(self, unit: int, after: int, moment: float) -> int | None:
        query = "select max(last) from chunks where unit = ? and last > ? and arrived <= ?"
        newest: int | None = self._store.value(query, unit, after, moment)
        return newest

    def first_arrival(self, unit: int, after: int) -> float | None:
        query = "select min(arrived) from chunks where unit = ? and last > ?"
        moment: float | None = self._store.value(query, unit, after)
        return moment

    def drop(self, unit: int, through: int) -> None:
        self._store.run("delete from chunks where unit = ? and last <= ?", unit, through)

    def join_loose(self, unit: int, through: int) -> None:
        """Joins small chunks that have been counted, in their order of arrival."""
        query = (
            "select id, last, layout, length(data) from chunks where unit = ? and is_loose"
            " order by id"
        )
        group: list[int] = []
        size, layout = 0, None
        for chunk, last, own_layout, length in self._store.run(query, unit).fetchall():
            if last > through:
                break
            if own_layout != layout or size + length > CHUNK_BYTES:
                self._join(unit, group)
                group, size, layout = [], 0, own_layout
            group.append(chunk)
            size += length
        self._join(unit, group)

    def _join(self, unit: int, group: list[int]) -> None:
        if not group:
            return
        where = "where unit = ? and is_loose and id between ? and ?"
        bounds = unit, group[0], group[-1]
        query = f"select first, last, arrived, layout, data from chunks {where} order by id"
        firsts, lasts, arrivals, layouts, blobs = zip(*self._store.run(query, *bounds), strict=True)
        self._store.run(f"delete from chunks {where}", *bounds)
        self._store.run(
            "insert into chunks values (?, ?, ?, ?, ?, ?, 0, ?)",
            *(group[0], unit, min(firsts), max(lasts), max(arrivals), layouts[0], b"".join(blobs)),
        )

    def _rows(self, layout: int, data: bytes) -> Rows:
        assert self.clock is not None
        columns = json.loads(self._layouts.names[layout])
        matrix = np.frombuffer(data, _STORED).reshape(-1, SCORES + len(columns))
        return Rows.from_matrix(matrix, self.clock, columns, self.decoder.columns.is_long)
