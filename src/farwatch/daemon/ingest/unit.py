"""One unit: its stored rows, how far they are settled, and the engine that has counted those."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, SECOND
from farwatch.daemon.alerting.history import History
from farwatch.daemon.alerting.liveness import Liveness
from farwatch.daemon.ingest.engines import new_engine
from farwatch.daemon.ingest.faults import FaultStore
from farwatch.daemon.ingest.scoring import LiveScoring
from farwatch.daemon.ingest.snapshots import Snapshots
from farwatch.daemon.store import Store
from farwatch.daemon.store.samples import LOOSE_CHUNKS, SampleStore
from farwatch.daemon.store.snapshots import Packed
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import Alert, Engine
from farwatch.engine.reading import Stored
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.repeats import find_repeats
from farwatch.formats.rows import TIME, Rows
from farwatch.formats.times import TimeKind
from farwatch.scorers.base import Scorer

SNAPSHOT_ROWS = 20_000
FEWEST_SNAPSHOT_ROWS = 5000
_MOST_HELD_SNAPSHOTS = 32
_WITNESSES = 10
"""Rows that must reach a time before older ones are dropped for it, so that a stray one cannot."""


@dataclass(frozen=True)
class Shared:
    """What every unit is given."""

    config: Config
    store: Store
    samples: SampleStore
    faults: FaultStore
    history: History
    liveness: Liveness
    scorers: Mapping[str, Scorer]
    now: Callable[[], float]
    on_recount: Callable[[Unit], None]


class Unit:
    def __init__(self, shared: Shared, record: UnitRecord) -> None:
        self.id, self.name, self.record = record.id, record.name, record
        self._shared, self._config, self._samples = shared, shared.config, shared.samples
        self._settle = shared.config.faults.settle or 0
        self._snapshots = Snapshots(shared.store.snapshots, record)
        self._scoring = LiveScoring(
            shared.scorers, shared.samples, shared.store.settings, record.id
        )
        self._fed = ALWAYS
        """The engine has had every stored row up to this time."""
        self._rows = self._snapshot_rows = 0
        self._snapshot_time = ALWAYS
        self._recount: Iterator[None] | None = None
        self._changed: set[str] = set()
        self._uncounted: Counter[str] | None = None
        self.next_settling = 0.0

    @cached_property
    def engine(self) -> Engine:
        """A unit that is loaded gets its engine from a recount instead."""
        return self._new_engine()

    @property
    def key(self) -> str | None:
        return self.name if self._config.input.unit else None

    @property
    def newest(self) -> int:
        return self.record.newest

    @property
    def is_recounting(self) -> bool:
        return self._recount is not None

    def save(self) -> None:
        self._shared.store.units.save(self.record)
        self._scoring.save()

    def oldest_changeable(self, for_rows: bool) -> int:
        """The earliest time that can still be recounted."""
        if self._samples.time_kind is not TimeKind.DATES or not self.record.newest_times:
            return self.record.base + 1
        newest = min(self.record.newest_times) if for_rows else self.newest
        return max(self.record.base + 1, newest - self._config.daemon.retention)

    def can_take_truth(self, log: FaultLog) -> bool:
        base = self._snapshots.base()
        return base is None or self._new_engine(log).agrees_with(base)

    def take(self, rows: Rows, source: str | None, now: float) -> int:
        """Stores rows that are in time order, and returns how many were no repeats."""
        record = self.record
        if self._config.input.time and self._config.input.repeats == "drop":
            rows = self._without_repeats(
                rows, is_same_source=source is not None and source == record.last_source
            )
        record.last_source = source
        for scored in self._scoring.extend(rows, self.newest) if len(rows) else ():
            self._store(scored, now)
            self._shared.liveness.note(self.record, scored, now)
        return len(rows)

    @property
    def stored(self) -> Stored:
        return Stored(self.record.intervals, self.record.repeats)

    def finished(self) -> Engine:
        """The engine as it would be if the settled rows ended the log."""
        engine = self.engine
        if not self.is_recounting and self._fed >= self.newest:
            for rows in self._scoring.at_newest_time():
                engine = engine.fork() if engine is self.engine else engine
                engine.feed(rows)
        return engine.finished()

    def _store(self, rows: Rows, now: float) -> None:
        record, before = self.record, self.newest
        first, last = int(rows.times[0]), int(rows.times[-1])
        self._samples.add(self.id, rows, now)
        if self._uncounted is not None:
            self._uncounted.update(self._samples.count_by_column(rows))
        record.newest_times = sorted([*record.newest_times, *rows.times[-_WITNESSES:].tolist()])[
            -_WITNESSES:
        ]
        record.widest_chunk = max(record.widest_chunk, last - first)
        record.loose_chunks += 1
        settle = self._settle
        if not settle or rows.time_kind is TimeKind.DATES:
            record.settled = max(record.settled, self.newest - settle)
        if self.newest > record.settled:
            self.next_settling = min(self.next_settling, now + settle / SECOND)

        if (
            first < self.engine.latest[0]
            or first <= self._snapshot_time
            or (self.is_recounting and first <= self._fed)
        ):
            self.recount(first)
        elif not self.is_recounting:
            # With no stored row waiting, the new ones need not be read back.
            self._fed = record.settled if before <= self._fed else self._fed
            self._count(rows[rows.times <= self._fed] if last > self._fed else rows)
            self.catch_up()

    def _without_repeats(self, rows: Rows, is_same_source: bool) -> Rows:
        # A file's next lines may well repeat its last.
        through = min(int(rows.times[-1]), self.newest - is_same_source)
        if rows.times[0] > through:
            return rows
        is_repeat = np.zeros(len(rows), np.bool_)
        stored = self._samples.read(self.id, int(rows.times[0]) - 1, through, self._reach(through))
        if stored:
            columns = [c for c in rows.scores if all(c in part.scores for part in stored)]
            parts = [
                replace(part, scores={c: part.scores[c] for c in columns})
                for part in (*stored, rows)
            ]
            matrix = np.concatenate([part.to_matrix() for part in parts])
            order = np.argsort(matrix[:, TIME], kind="stable")
            own = order - (len(matrix) - len(rows))
            is_repeat[own[find_repeats(matrix[order], (own >= 0).astype(np.int64))]] = True
        counts = self._samples.count_by_column(rows[is_repeat])
        self.record.repeats = dict(Counter(self.record.repeats) + counts)
        return rows[~is_repeat]

    def _reach(self, through: int) -> int:
        return max(through + self.record.widest_chunk, self.record.settled)

    def settle_through(self, time: int) -> None:
        self.record.settled = max(self.record.settled, time)
        self.catch_up()

    def settle_by_arrival(self, now: float) -> None:
        settle = self._settle / SECOND
        waited = self._samples.newest_arrived_by(self.id, self.record.settled, now - settle)
        self.settle_through(waited if waited is not None else ALWAYS)
        first = self._samples.first_arrival(self.id, self.record.settled)
        self.next_settling = math.inf if first is None else first + settle

    def catch_up(self) -> None:
        """Counts the rows that have settled."""
        settled = self.record.settled
        if self.is_recounting or self._fed >= settled:
            return
        # A short step is read at once. A long one is read in slices, to keep memory flat.
        if settled - self._fed <= 2 * self.record.widest_chunk + 60 * SECOND:
            parts = iter(self._samples.read(self.id, self._fed, settled, self._reach(settled)))
        else:
            parts = self._samples.slices(self.id, self._fed, settled)
        for rows in parts:
            self._count(rows)
        self._fed = settled

    def pending(self) -> Iterator[Rows]:
        return self._samples.slices(self.id, self.record.settled, self.newest)

    def pending_samples(self) -> Counter[str]:
        """By column. They are read once, and from then on followed as they come and are counted."""
        if self.newest <= self.record.settled:
            return Counter()
        counts = self._uncounted
        if counts is None:
            counts = sum(map(self._samples.count_by_column, self.pending()), Counter[str]())
            self._uncounted = None if self.is_recounting else counts
        return counts

    def recount(self, since: int, changed_monitors: Set[str] = frozenset()) -> None:
        """Starts to count again from before this time. `step` does the work."""
        self._changed |= changed_monitors
        self._snapshots.drop_from(max(since, self.record.base + 1))
        self._fed, self._recount, self._uncounted = ALWAYS, self._recounting(), None
        self._shared.on_recount(self)

    def step(self) -> None:
        if self._recount is not None and next(self._recount, "done") == "done":
            self._recount = None

    def _recounting(self) -> Iterator[None]:
        """Reports keep the old engine until the new one has caught up."""
        engine, time_kind = self._new_engine(), self._samples.time_kind
        start, self._rows, changed = self._snapshots.restore(engine)
        self._snapshots.drop_from(start + 1)
        self._changed |= changed
        self._fed, self._snapshot_time, self._snapshot_rows = start, start, self._rows
        raised = engine.alerts()
        # Stored only at the end, since a snapshot must never be ahead of the history of alerts.
        snapshots: list[Packed] = []
        while self._fed < self.record.settled:
            after = self._fed
            self._fed = self._samples.next_slice(self.id, after, self.record.settled)
            for rows in self._samples.read(self.id, after, self._fed):
                snapshots += self._snapshot_before(engine, rows)
                raised += self._feed(engine, rows)
            if len(snapshots) > _MOST_HELD_SNAPSHOTS:
                del snapshots[1 : _MOST_HELD_SNAPSHOTS // 2 : 2]
            if self._fed < self.record.settled:
                yield
        self.engine = engine
        now = time_kind.show_one(self.newest) if time_kind else 0
        self._shared.history.reconcile(self.id, start, raised, now, self._changed)
        self._changed = set()
        self._keep(snapshots)

    def _new_engine(self, log: FaultLog | None = None) -> Engine:
        return new_engine(self._samples, self.name, log or self._shared.faults.log_for(self.key))

    def _count(self, rows: Rows) -> None:
        if len(rows):
            if self._uncounted is not None:
                self._uncounted.subtract(self._samples.count_by_column(rows))
            self._keep(self._snapshot_before(self.engine, rows))
            self._shared.history.append(self.id, self._feed(self.engine, rows))
        if self.record.loose_chunks >= LOOSE_CHUNKS:
            self._samples.join_loose(self.id, self.record.settled)
            self.record.loose_chunks = 0

    def _feed(self, engine: Engine, rows: Rows) -> list[Alert]:
        self._rows += len(rows)
        return engine.feed_live(rows)

    def _snapshot_before(self, engine: Engine, rows: Rows) -> list[Packed]:
        """One if it is due, and these rows show that the engine's latest time is over."""
        latest = int(engine.latest[0])
        since = self._snapshot_time if self._snapshot_rows else latest
        is_overdue = latest - since > self._config.daemon.retention // 8
        due = self._snapshot_rows + (FEWEST_SNAPSHOT_ROWS if is_overdue else SNAPSHOT_ROWS)
        if self._rows < due or rows.times[0] <= latest:
            return []
        self._snapshot_time, self._snapshot_rows = latest, self._rows
        return [Packed.of(engine.snapshot(), latest, self._rows)]

    def _keep(self, snapshots: list[Packed]) -> None:
        for snapshot in snapshots:
            self._snapshots.add(snapshot)
        if snapshots:
            self._tidy()
            self.save()

    def _tidy(self) -> None:
        """Moves the base up to the retention's edge, and drops what lies before it."""
        retention = self._config.daemon.retention
        if self._samples.time_kind is TimeKind.DATES:
            self._snapshots.thin(retention // 4)
            edge = self.oldest_changeable(for_rows=True) - 1
        else:
            self._snapshots.thin(
                max(self.newest - self.record.base, 0) // 8
                if self.record.base > ALWAYS
                else self.newest // 8
            )
            waited = self._samples.newest_arrived_by(
                self.id, ALWAYS, self._shared.now() - retention / SECOND
            )
            edge = ALWAYS if waited is None else waited
        base = max((time for time, _ in self._snapshots.listed() if time <= edge), default=ALWAYS)
        if base > self.record.base:
            self.record.base = base
            self._snapshots.drop_before(base)
            self._samples.drop(self.id, base)
            self._shared.store.alerts.forget(self.id, base)
