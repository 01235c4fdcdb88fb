"""Snapshots of one unit's engine, from which a restart or a recount goes on.

The oldest may be the unit's *base*: the samples before it are gone, so it is a fact like them.
The others only save time.
"""

from farwatch.core.specs import ALWAYS, NEVER
from farwatch.daemon.store.snapshots import Packed, SnapshotTable, title
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import Engine
from farwatch.storage.state import Snapshot


class Snapshots:
    def __init__(self, table: SnapshotTable, unit: UnitRecord) -> None:
        self._table, self._unit = table, unit

    def add(self, snapshot: Packed) -> None:
        self._table.add(self._unit.id, snapshot)

    def restore(self, engine: Engine, by: int = NEVER) -> tuple[int, int, set[str]]:
        """Brings a new engine to the newest snapshot by this time that suits its config and truth.

        Returns that snapshot's time and rows, and the monitors whose settings have changed.
        """
        base, rows_at, changed = self._unit.base, dict(self.listed()), set[str]()
        times = [time for time in reversed(rows_at) if base < time <= by] + [base] * (base > ALWAYS)
        now = engine.settings() if times else {}
        # Such monitors may have been added for columns that were stored all along.
        named = now.keys() & engine.config.monitors.keys()
        for through in times:
            saved = self._table.load(self._unit, through)
            differing = {
                name for name, digest in saved["settings"].items() if digest != now.get(name)
            }
            changed |= differing
            is_same = not differing and named <= saved["settings"].keys()
            if through == base or (is_same and engine.agrees_with(saved)):
                engine.restore(saved, through, title(self._unit, through))
                return through, rows_at[through], changed
        return ALWAYS, 0, changed

    def base(self) -> Snapshot | None:
        base = self._unit.base
        return None if base == ALWAYS else self._table.load(self._unit, base)

    def listed(self) -> list[tuple[int, int]]:
        return self._table.listed(self._unit.id)

    def drop_from(self, time: int) -> None:
        self._table.drop(self._unit.id, time, NEVER)

    def drop_before(self, time: int) -> None:
        self._table.drop(self._unit.id, ALWAYS, time - 1)

    def thin(self, longest_gap: int) -> None:
        """Keeps gaps no longer than their age, so that a recount does at most twice its work."""
        kept = self.listed()
        for index in range(len(kept) - 2, 0, -1):
            (early, early_rows), (late, late_rows) = kept[index - 1], kept[index + 1]
            if late_rows - early_rows <= kept[-1][1] - late_rows and late - early <= longest_gap:
                time, _ = kept.pop(index)
                self._table.drop(self._unit.id, time, time)
