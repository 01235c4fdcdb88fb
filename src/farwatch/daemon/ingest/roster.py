"""All units. One that has retired has no engine, and is woken when a row or a change needs it."""

from collections.abc import Collection, Iterator, Mapping

from farwatch.core.specs import ALWAYS, NEVER, SECOND
from farwatch.daemon.alerting.history import History
from farwatch.daemon.alerting.liveness import Liveness
from farwatch.daemon.clock import Clock
from farwatch.daemon.errors import ConflictError, NotFoundError
from farwatch.daemon.ingest import scoring
from farwatch.daemon.ingest.counting import RETIRED
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.ingest.repeats import Repeats
from farwatch.daemon.ingest.settling import Settling
from farwatch.daemon.ingest.snapshots import Snapshots
from farwatch.daemon.ingest.unit import Shared, Unit
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import results
from farwatch.errors import suggest
from farwatch.scorers.base import Scorer

GRACE_SECONDS = 300
"""After a start or an outage, how long senders get to come back before their units retire."""
TRUTH_GRACE_SECONDS = 60
"""The same for ground truth, before rows settle for having waited."""
_MOST_AGED_AT_ONCE = 200


class Roster(Mapping[str, Unit]):
    """As a mapping, the units that are awake."""

    def __init__(
        self,
        facts: Facts,
        clock: Clock,
        liveness: Liveness,
        scorers: Mapping[str, Scorer],
        earlier: Roster | None,
    ) -> None:
        self._facts, self._store, self._clock = facts, facts.store, clock
        self.settling, self.repeats = Settling(facts.samples, clock), Repeats(facts.samples)
        history = History(facts.store.alerts)
        self._shared = Shared(facts, clock, self.settling, history, liveness, scorers, self._queue)
        self._behind: dict[str, Unit] = {}
        self._background: dict[str, Unit] = {}
        self._unsaved: dict[str, Unit] = {}
        if outdated := self._store.readings.outdated():
            self._store.units.make_due_to_read(outdated)
        self._due = dict.fromkeys(self._store.units.due())
        self._awake: dict[str, Unit] = (
            {name: Unit(self._shared, unit.record, unit) for name, unit in earlier.items()}
            if earlier is not None
            else {record.name: Unit(self._shared, record) for record in self._store.units.awake()}
        )

    def __getitem__(self, name: str) -> Unit:
        return self._awake[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._awake)

    def __len__(self) -> int:
        return len(self._awake)

    def live(self) -> list[UnitRecord]:
        return [unit.record for unit in self._awake.values() if not unit.record.is_retired]

    def record(self, name: str) -> UnitRecord | None:
        return unit.record if (unit := self._awake.get(name)) else self._store.units.named(name)

    def require(self, name: str) -> UnitRecord:
        if (record := self.record(name)) is None:
            known = self._store.units.alike(name) or self._store.units.names(1000)
            raise NotFoundError(f"there is no unit {name!r}. {suggest(name, known)}")
        return record

    def to_change(self, name: str) -> Unit:
        """The unit, woken or new if need be. It is saved before the commit."""
        if (unit := self._awake.get(name)) is None:
            unit = self._awake[name] = (
                self._wake(record) if (record := self.record(name)) else self._add(name)
            )
        self._unsaved[name] = unit
        return unit

    def _add(self, name: str) -> Unit:
        record = UnitRecord(self._store.units.next_id(), name)
        record.settled = self._store.settings.get("settled", ALWAYS)
        record.last_change = self._facts.settings.last_change
        self._store.units.save(record)
        return Unit(self._shared, record)

    def _wake(self, record: UnitRecord) -> Unit:
        if record.due_from is not None:
            Snapshots(self._facts, self._clock, record).drop_from(record.due_from)
            record.quiet = True
        self._due.pop(record.name, None)
        self._store.readings.drop(record.id)
        record.phase, record.due_from = "awake", None
        self._store.units.save(record)
        return Unit(self._shared, record)

    def save(self) -> None:
        for unit in self._unsaved.values():
            unit.save()
        self._unsaved.clear()

    # Work that is done a slice at a time.

    def _queue(self, unit: Unit) -> None:
        self._background.pop(unit.name, None)
        (self._behind if unit.is_behind else self._background)[unit.name] = unit

    def wake_later(self, since: int, until: int, name: str | None) -> list[str]:
        """The retired units that a change of the ground truth in this time touches."""
        names = self._store.units.make_due(since, until, name)
        self._due |= dict.fromkeys(names)
        return names

    @property
    def has_work(self) -> bool:
        return bool(self._behind or self._background or self._due)

    @property
    def behind(self) -> Collection[str]:
        return self._behind.keys()

    @property
    def recounting(self) -> int:
        rebuilding = sum(unit.is_recounting for unit in self._background.values())
        return len(self._behind) + rebuilding + len(self._due)

    def is_behind(self, name: str) -> bool:
        return name in self._behind or name in self._due

    def step(self) -> None:
        """Takes the work that has waited longest one slice further. Requests wait for some."""
        if not self._behind and self._due:
            self.to_change(next(iter(self._due)))
        queue = self._behind or self._background
        unit = queue.pop(next(iter(queue)))
        unit.step()
        if unit.is_recounting:
            self._queue(unit)
        elif _is_finished(unit.record):
            self._put_to_sleep(unit)

    # How units end.

    def tick(self) -> None:
        """Settles, retires and drops what has waited long enough."""
        clock, daemon = self._clock, self._facts.config.daemon
        silence = (daemon.retire_after or daemon.retention) / SECOND
        may_settle = clock.working_for >= min(self.settling.seconds, TRUTH_GRACE_SECONDS)
        may_retire = self._facts.config.input.unit and clock.working_for >= min(
            silence, GRACE_SECONDS
        )
        for unit in self._awake.values():
            if may_settle and unit.next_settling <= clock.now:
                settled = unit.record.settled
                unit.settle_by_arrival()
                if unit.record.settled != settled:
                    self._unsaved[unit.name] = unit
            if (
                may_retire
                and not unit.record.is_retired
                and clock.now - unit.record.arrived >= silence
            ):
                self._mark_retired(unit)
            if _is_finished(unit.record) and not unit.is_recounting:
                self._queue(unit)
        for record in self._store.units.asleep_since(self._expiry, _MOST_AGED_AT_ONCE):
            self._age(record)

    @property
    def _expiry(self) -> float:
        return self._clock.now - self._facts.config.daemon.retention / SECOND

    def retire(self, name: str) -> None:
        """At once. Its pending rows are counted, and what they show is no news."""
        self.require(name)
        if not self._facts.config.input.unit:
            raise ConflictError("there are no units, since the config has no input.unit")
        if unit := self._awake.get(name):
            self._mark_retired(unit)
            if unit.newest > unit.record.settled:
                unit.record.settled, unit.record.quiet = unit.newest, True
            unit.recount()

    def _mark_retired(self, unit: Unit) -> None:
        unit.record.is_retired, self._unsaved[unit.name] = True, unit
        self._shared.history.append(None, self._shared.liveness.forget(unit.record, RETIRED))

    def _put_to_sleep(self, unit: Unit) -> None:
        record = unit.record
        unit.wind_up()
        part = unit.finished().read(unit.stored)
        alerts = results.by_stream(self._store.alerts.one_of_each_kind([unit.id]))
        for stream in (stream for reading in part.readings.values() for stream in reading.streams):
            stream["retired"] = True
            stream.update(results.of_stream(stream, alerts.get((stream["monitor"], unit.key), ())))  # type: ignore[typeddict-item]
        self._store.readings.put(unit.id, part)
        record.phase = "asleep"
        unit.save()
        self._let_go(unit.name)

    def _age(self, record: UnitRecord) -> None:
        Snapshots(self._facts, self._clock, record).keep_only_last()
        scoring.forget(self._store.settings, record.id, keeps_held_rows=True)
        self._store.alerts.detach(record.id)
        record.phase = "aged"
        self._store.units.save(record)

    def remove(self, name: str) -> None:
        """With its rows and its totals. Its alerts stay in the history."""
        record, store, why = self.require(name), self._store, "its unit was removed"
        self._shared.history.append(None, self._shared.liveness.forget(record, why))
        self._shared.history.end(lambda alert: (alert["unit"] or "") == name, self._clock.wall, why)
        store.alerts.detach(record.id)
        store.snapshots.drop(record.id, ALWAYS, NEVER)
        store.readings.drop(record.id)
        self._facts.samples.drop(record.id, NEVER)
        scoring.forget(store.settings, record.id, keeps_held_rows=False)
        store.units.remove(record.id)
        self._let_go(name)

    def _let_go(self, name: str) -> None:
        for units in (self._awake, self._behind, self._background, self._unsaved, self._due):
            units.pop(name, None)
        self.repeats.forget(name)


def _is_finished(unit: UnitRecord) -> bool:
    return unit.is_retired and unit.newest <= unit.settled
