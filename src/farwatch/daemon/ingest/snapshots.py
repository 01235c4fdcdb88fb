"""When a unit's engine is saved, and when its rows are dropped.

The oldest snapshot may be the unit's *base*: the samples before it are gone, so it is a fact like
them. The others only save time.
"""

from farwatch.core import carry
from farwatch.core.specs import ALWAYS, NEVER, SECOND
from farwatch.daemon.clock import Clock
from farwatch.daemon.ingest.counting import Counting
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.store.snapshots import Packed
from farwatch.daemon.store.units import UnitRecord
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind

SNAPSHOT_ROWS = 20_000
SNAPSHOTS_IN_RETENTION = 8


class Snapshots:
    def __init__(self, facts: Facts, clock: Clock, unit: UnitRecord) -> None:
        self._facts, self._clock, self._unit = facts, clock, unit
        self._table, self._samples = facts.store.snapshots, facts.samples
        self._retention = facts.config.daemon.retention
        self._waits_since: float | None = None

    def before(self, counting: Counting, rows: Rows) -> list[Packed]:
        """One if it is due, and these rows show that the engine's latest time is over."""
        latest, unsaved = int(counting.engine.latest[0]), counting.rows - counting.saved_rows
        if not unsaved or rows.times[0] <= latest:
            return []
        if rows.time_kind is TimeKind.DATES:
            age: float = latest - max(counting.saved_time, self._unit.oldest)
        else:
            age = (self._clock.now - self._first_arrival(counting.saved_time)) * SECOND
        if unsaved < SNAPSHOT_ROWS and age <= self._retention // SNAPSHOTS_IN_RETENTION:
            return []
        self._waits_since = self._clock.now
        return [counting.snapshot()]

    def _first_arrival(self, after: int) -> float:
        if self._waits_since is None:
            found = self._samples.first_arrived_after(self._unit.id, after, ALWAYS)
            self._waits_since = found[1] if found else self._clock.now
        return self._waits_since

    def keep(self, snapshots: list[Packed], oldest_changeable: int) -> None:
        """Also moves the base up to the retention's edge."""
        unit, edge = self._unit, oldest_changeable - 1
        for snapshot in snapshots:
            self._table.add(unit.id, snapshot)
        if self._samples.time_kind is TimeKind.DATES:
            self._thin(self._retention // 4)
        else:
            self._thin((unit.newest - max(unit.base, 0)) // SNAPSHOTS_IN_RETENTION)
            expired = self._clock.now - self._retention / SECOND
            waited = self._samples.newest_arrived_by(unit.id, ALWAYS, expired)
            edge = ALWAYS if waited is None else waited
        self._move_base(
            max((t for t, _ in self._table.listed(unit.id) if t <= edge), default=ALWAYS)
        )

    def keep_only_last(self) -> None:
        """For a retired unit: its rows go, and so does what is large in its last snapshot."""
        unit = self._unit
        through, rows = self._table.listed(unit.id)[-1]
        saved = self._table.load(unit, through)
        for stream in saved["streams"]:
            spec = self._facts.settings.spec(stream["monitor"], stream["settings"])
            carry.forget_recent(stream["state"], spec)
        self._table.add(unit.id, Packed.of(saved, through, rows))
        self._move_base(through)

    def drop_from(self, time: int) -> None:
        self._table.drop(self._unit.id, max(time, self._unit.base + 1), NEVER)

    def _move_base(self, base: int) -> None:
        unit = self._unit
        if base > unit.base:
            unit.base, unit.turns = base, [turn for turn in unit.turns if turn.through >= base]
            self._table.drop(unit.id, ALWAYS, base - 1)
            self._samples.drop(unit.id, base)
            self._facts.store.alerts.forget(unit.id, base)

    def _thin(self, longest_gap: int) -> None:
        """Keeps gaps no longer than their age, so that a recount does at most twice its work."""
        kept = self._table.listed(self._unit.id)
        for index in range(len(kept) - 2, 0, -1):
            (early, early_rows), (late, late_rows) = kept[index - 1], kept[index + 1]
            if late_rows - early_rows <= kept[-1][1] - late_rows and late - early <= longest_gap:
                time, _ = kept.pop(index)
                self._table.drop(self._unit.id, time, time)
