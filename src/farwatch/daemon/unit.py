"""One unit: its stored rows, how far they are settled, and the engine that has counted those."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pydantic_core

from farwatch.core.specs import ALWAYS, SECOND
from farwatch.daemon.samples import LOOSE_CHUNKS
from farwatch.daemon.scoring import LiveScoring
from farwatch.daemon.snapshots import Snapshot, Snapshots
from farwatch.engine import Alert, Engine, alerts
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.repeats import find_repeats
from farwatch.formats.rows import TIME, Rows
from farwatch.formats.times import Clock

if TYPE_CHECKING:
    from farwatch.daemon.plant import Plant

SNAPSHOT_ROWS = 20_000
FEWEST_SNAPSHOT_ROWS = 5000
_MOST_HELD_SNAPSHOTS = 32
_WITNESSES = 10
"""Rows that must reach a time before older ones are dropped for it, so that a stray one cannot."""


@dataclass
class UnitState:
    newest_times: list[int] = field(default_factory=list)
    settled: int = ALWAYS
    """Rows up to this time are counted."""
    base: int = ALWAYS
    """Rows up to this time are gone, into the oldest snapshot."""
    widest_chunk: int = 0
    loose_chunks: int = 0
    last_source: str | None = None
    repeats: dict[str, int] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    """Usual seconds between samples, for each column that the unit has had. 0 if not known."""


class Unit:
    def __init__(self, plant: Plant, id_: int, name: str, state: UnitState) -> None:
        self.id, self.name, self.state = id_, name, state
        self._plant, self._samples = plant, plant.samples
        self._snapshots = Snapshots(plant.store, id_)
        self._scoring = LiveScoring(plant, id_)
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
        return self.name if self._plant.config.input.unit else None

    @property
    def newest(self) -> int:
        return max(self.state.newest_times, default=ALWAYS)

    @property
    def is_recounting(self) -> bool:
        return self._recount is not None

    def save(self) -> None:
        values = self.id, self.name, pydantic_core.to_json(vars(self.state)).decode()
        self._plant.store.run("replace into units values (?, ?, ?)", *values)
        self._scoring.save()

    def oldest_changeable(self, for_rows: bool) -> int:
        """The earliest time that can still be recounted."""
        if self._samples.clock is not Clock.DATES or not self.state.newest_times:
            return self.state.base + 1
        newest = min(self.state.newest_times) if for_rows else self.newest
        return max(self.state.base + 1, newest - self._plant.config.daemon.retention)

    def can_take_truth(self, log: FaultLog) -> bool:
        base = self.state.base
        return base == ALWAYS or self._snapshots.base_agrees(self._new_engine(log), base)

    def take(self, rows: Rows, source: str | None, now: float) -> int:
        """Stores rows that are in time order, and returns how many were no repeats."""
        state = self.state
        if self._plant.config.input.time and self._plant.config.input.repeats == "drop":
            rows = self._without_repeats(
                rows, is_same_source=source is not None and source == state.last_source
            )
        state.last_source = source
        for scored in self._scoring.extend(rows, self.newest) if len(rows) else ():
            self._store(scored, now)
            self._plant.liveness.note(self, scored)
        return len(rows)

    def finished(self) -> Engine:
        """The engine as it would be if the settled rows ended the log."""
        engine = self.engine
        if not self.is_recounting and self._fed >= self.newest:
            for rows in self._scoring.at_newest_time():
                engine = engine.fork() if engine is self.engine else engine
                engine.feed(rows)
        return engine.finished()

    def _store(self, rows: Rows, now: float) -> None:
        assert rows.times is not None
        state, before = self.state, self.newest
        first, last = int(rows.times[0]), int(rows.times[-1])
        self._samples.add(self.id, rows, now)
        if self._uncounted is not None:
            self._uncounted.update(self._plant.samples_by_column(rows))
        state.newest_times = sorted([*state.newest_times, *rows.times[-_WITNESSES:].tolist()])[
            -_WITNESSES:
        ]
        state.widest_chunk = max(state.widest_chunk, last - first)
        state.loose_chunks += 1
        settle = self._plant.settle
        if not settle or rows.clock is Clock.DATES:
            state.settled = max(state.settled, self.newest - settle)
        if self.newest > state.settled:
            self.next_settling = min(self.next_settling, now + settle / SECOND)

        if (
            first < self.engine.latest[0]
            or first <= self._snapshot_time
            or (self.is_recounting and first <= self._fed)
        ):
            self.recount(first)
        elif not self.is_recounting:
            # With no stored row waiting, the new ones need not be read back.
            self._fed = state.settled if before <= self._fed else self._fed
            self._count(rows[rows.times <= self._fed] if last > self._fed else rows)
            self.catch_up()

    def _without_repeats(self, rows: Rows, is_same_source: bool) -> Rows:
        assert rows.times is not None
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
        counts = self._plant.samples_by_column(rows[is_repeat])
        self.state.repeats = dict(Counter(self.state.repeats) + counts)
        return rows[~is_repeat]

    def _reach(self, through: int) -> int:
        return max(through + self.state.widest_chunk, self.state.settled)

    def settle_through(self, time: int) -> None:
        self.state.settled = max(self.state.settled, time)
        self.catch_up()

    def settle_by_arrival(self, now: float) -> None:
        settle = self._plant.settle / SECOND
        waited = self._samples.newest_arrived_by(self.id, self.state.settled, now - settle)
        self.settle_through(waited if waited is not None else ALWAYS)
        first = self._samples.first_arrival(self.id, self.state.settled)
        self.next_settling = math.inf if first is None else first + settle

    def catch_up(self) -> None:
        """Counts the rows that have settled."""
        settled = self.state.settled
        if self.is_recounting or self._fed >= settled:
            return
        # A short step is read at once. A long one is read in slices, to keep memory flat.
        if settled - self._fed <= 2 * self.state.widest_chunk + 60 * SECOND:
            parts = iter(self._samples.read(self.id, self._fed, settled, self._reach(settled)))
        else:
            parts = self._samples.slices(self.id, self._fed, settled)
        for rows in parts:
            self._count(rows)
        self._fed = settled

    def pending(self) -> Iterator[Rows]:
        return self._samples.slices(self.id, self.state.settled, self.newest)

    def pending_samples(self) -> Counter[str]:
        """By column. They are read once, and from then on followed as they come and are counted."""
        if self.newest <= self.state.settled:
            return Counter()
        counts = self._uncounted
        if counts is None:
            counts = sum(map(self._plant.samples_by_column, self.pending()), Counter[str]())
            self._uncounted = None if self.is_recounting else counts
        return counts

    def recount(self, since: int) -> None:
        """Starts to count again from before this time. `step` does the work."""
        self._snapshots.drop_from(max(since, self.state.base + 1))
        self._fed, self._recount, self._uncounted = ALWAYS, self._recounting(), None
        self._plant.recounting[self.id] = self

    def step(self) -> None:
        if self._recount is not None and next(self._recount, "done") == "done":
            self._recount = None

    def _recounting(self) -> Iterator[None]:
        """Reports keep the old engine until the new one has caught up."""
        engine, clock = self._new_engine(), self._samples.clock
        start, self._rows, changed = self._snapshots.restore_newest(engine, self.state.base)
        self._changed |= changed | self._plant.changed_monitors
        self._fed, self._snapshot_time, self._snapshot_rows = start, start, self._rows
        raised = alerts.describe(engine, dict.fromkeys(engine.monitors, 0))
        # Stored only at the end, since a snapshot must never be ahead of the history of alerts.
        snapshots: list[Snapshot] = []
        while self._fed < self.state.settled:
            after = self._fed
            self._fed = self._samples.next_slice(self.id, after, self.state.settled)
            for rows in self._samples.read(self.id, after, self._fed):
                snapshots += self._snapshot_before(engine, rows)
                raised += self._feed(engine, rows)
            if len(snapshots) > _MOST_HELD_SNAPSHOTS:
                del snapshots[1 : _MOST_HELD_SNAPSHOTS // 2 : 2]
            if self._fed < self.state.settled:
                yield
        self.engine = engine
        now = clock.show_one(self.newest) if clock else 0
        self._plant.history.square(self.id, start, raised, now, self._changed)
        self._changed = set()
        self._keep(snapshots)

    def _new_engine(self, log: FaultLog | None = None) -> Engine:
        plant = self._plant
        return plant.new_engine(self.name, log or plant.faults.log_for(self.key))

    def _count(self, rows: Rows) -> None:
        if len(rows):
            if self._uncounted is not None:
                self._uncounted.subtract(self._plant.samples_by_column(rows))
            self._keep(self._snapshot_before(self.engine, rows))
            self._plant.history.tell(self.id, self._feed(self.engine, rows))
        if self.state.loose_chunks >= LOOSE_CHUNKS:
            self._samples.join_loose(self.id, self.state.settled)
            self.state.loose_chunks = 0

    def _feed(self, engine: Engine, rows: Rows) -> list[Alert]:
        self._rows += len(rows)
        new = engine.feed(rows)
        raised = alerts.describe(engine, new)
        for name in new:
            engine.monitors[name].forget_ended_alerts()
        return raised

    def _snapshot_before(self, engine: Engine, rows: Rows) -> list[Snapshot]:
        """One if it is due, and these rows show that the engine's latest time is over."""
        assert rows.times is not None
        latest = int(engine.latest[0])
        since = self._snapshot_time if self._snapshot_rows else latest
        is_overdue = latest - since > self._plant.config.daemon.retention // 8
        due = self._snapshot_rows + (FEWEST_SNAPSHOT_ROWS if is_overdue else SNAPSHOT_ROWS)
        if self._rows < due or rows.times[0] <= latest:
            return []
        self._snapshot_time, self._snapshot_rows = latest, self._rows
        return [Snapshot.of(engine, self._rows)]

    def _keep(self, snapshots: list[Snapshot]) -> None:
        for snapshot in snapshots:
            self._snapshots.add(snapshot)
        if snapshots:
            self._tidy()
            self.save()

    def _tidy(self) -> None:
        """Moves the base up to the retention's edge, and drops what lies before it."""
        plant, retention = self._plant, self._plant.config.daemon.retention
        if self._samples.clock is Clock.DATES:
            self._snapshots.thin(retention // 4)
            edge = self.oldest_changeable(for_rows=True) - 1
        else:
            self._snapshots.thin(
                max(self.newest - self.state.base, 0) // 8
                if self.state.base > ALWAYS
                else self.newest // 8
            )
            waited = self._samples.newest_arrived_by(
                self.id, ALWAYS, plant.now - retention / SECOND
            )
            edge = ALWAYS if waited is None else waited
        base = max((time for time, _ in self._snapshots.listed() if time <= edge), default=ALWAYS)
        if base > self.state.base:
            self.state.base = base
            self._snapshots.drop_before(base)
            self._samples.drop(self.id, base)
            plant.history.forget(self.id, base)
