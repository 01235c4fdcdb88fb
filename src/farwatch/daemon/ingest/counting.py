"""An engine on its way through one unit's rows, under the settings that were in force for each."""

import copy

import numpy as np

from farwatch.core.specs import ALWAYS, NEVER
from farwatch.daemon.alerting import own
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.store.snapshots import Packed, title
from farwatch.daemon.store.units import Turn, UnitRecord
from farwatch.engine import Alert
from farwatch.formats.rows import Rows

RETIRED = "its unit has retired"


class Counting:
    def __init__(self, facts: Facts, unit: UnitRecord, by: int = NEVER) -> None:
        """Starts from the newest snapshot by this time, or else from the unit's base."""
        self._facts, self._unit, table = facts, unit, facts.store.snapshots
        rows_at = dict(table.listed(unit.id))
        start = max((time for time in rows_at if unit.base < time <= by), default=unit.base)
        saved = None if start == ALWAYS else table.load(unit, start)
        self._turn = saved.get("turn", 0) if saved else 0
        self.engine = facts.new_engine(unit.name, facts.settings.earlier(unit, self._turn))
        if saved:
            self.engine.restore(saved, start, title(unit, start))
        self.fed = start
        """It has had every stored row up to this time."""
        self.saved_time, self.saved_rows = start, rows_at.get(start, 0)
        self.rows = self.saved_rows
        self._closed = max([start, *(t.through for t in unit.turns if t.serial <= self._turn)])

    def can_take(self, time: int) -> bool:
        """The latest time may have more rows, unless a snapshot or a turn has closed it."""
        return time > self._closed and time >= self.engine.latest[0]

    def feed(self, rows: Rows) -> list[Alert]:
        raised = []
        self.rows += len(rows)
        while (turn := self._next_turn()) and rows.times[-1] > turn.through:
            if cut := int(np.searchsorted(rows.times, turn.through, side="right")):
                raised += self.engine.feed_live(rows[:cut])
            raised += self._take(turn)
            rows = rows[cut:]
        return raised + self.engine.feed_live(rows)

    def reach(self, time: int) -> list[Alert]:
        """Call once it has had the rows up to this time."""
        raised, self.fed = [], max(time, self.fed)
        while (turn := self._next_turn()) and turn.through <= self.fed:
            raised += self._take(turn)
        return raised

    def snapshot(self) -> Packed:
        self.saved_time, self.saved_rows = int(self.engine.latest[0]), self.rows
        self._closed = max(self._closed, self.saved_time)
        snapshot = self.engine.snapshot()
        snapshot["turn"] = self._turn
        return Packed.of(snapshot, self.saved_time, self.rows)

    def fork(self) -> Counting:
        other = copy.copy(self)
        other.engine = self.engine.fork()
        return other

    def switch_to(self, facts: Facts) -> None:
        """Goes on under a reloaded config, whose changes are among the unit's turns."""
        self._facts, unit = facts, self._unit
        earlier = facts.settings.earlier(unit, self._turn)
        self.engine.switch_to(facts.samples.decoder.for_unit(unit.name), earlier)

    def _next_turn(self) -> Turn | None:
        if self._turn == self._unit.last_turn:
            return None
        return next((turn for turn in self._unit.turns if turn.serial > self._turn), None)

    def _take(self, turn: Turn) -> list[Alert]:
        self._turn, self._closed = turn.serial, max(self._closed, turn.through)
        earlier = self._facts.settings.earlier(self._unit, turn.serial)
        ended = self.engine.retune(earlier, ends_alerts=turn.change is None)
        time_kind = self._facts.samples.time_kind
        assert time_kind is not None, "a unit has had rows"
        why = RETIRED if turn.change is None else "its limit was removed or replaced"
        return [own.resolved(last, time_kind.show_one(turn.through), why) for last in ended]
