"""One unit that is awake: its stored rows, and the engine that has counted the settled ones."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from farwatch.core.specs import ALWAYS, NEVER, SECOND
from farwatch.daemon.alerting.history import History
from farwatch.daemon.alerting.liveness import Liveness
from farwatch.daemon.clock import Clock
from farwatch.daemon.ingest.counting import Counting
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.ingest.scoring import LiveScoring
from farwatch.daemon.ingest.settling import Settling
from farwatch.daemon.ingest.snapshots import SNAPSHOTS_IN_RETENTION, Snapshots
from farwatch.daemon.store.samples import LOOSE_CHUNKS
from farwatch.daemon.store.snapshots import Packed
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import Alert, Engine
from farwatch.engine.reading import Stored
from farwatch.formats.rows import Rows
from farwatch.scorers.base import Scorer

_MOST_HELD_SNAPSHOTS = 32


@dataclass(frozen=True)
class Shared:
    """What every unit is given."""

    facts: Facts
    clock: Clock
    settling: Settling
    history: History
    liveness: Liveness
    scorers: Mapping[str, Scorer]
    on_work: Callable[[Unit], None]
    """Asks for calls of the unit's `step`."""


class Unit:
    def __init__(self, shared: Shared, record: UnitRecord, earlier: Unit | None = None) -> None:
        """`earlier` is the same unit under the config before a reload."""
        self.id, self.name, self.record = record.id, record.name, record
        self._shared, self._facts, self._samples = shared, shared.facts, shared.facts.samples
        self._snapshots = Snapshots(shared.facts, shared.clock, record)
        self._scoring = LiveScoring(
            shared.scorers, self._samples, shared.facts.store.settings, self.id
        )
        self._recount: Iterator[None] | None = None
        self._recounted = ALWAYS
        """How far the recount has come."""
        self._uncounted: Counter[str] | None = None
        self.is_behind = False
        """Whether its figures are out of date until the recount ends."""
        self.next_settling = 0.0

        if record.last_change < shared.facts.settings.last_change:
            if added := shared.facts.settings.add_turns(record):
                record.quiet = record.quiet is True or [*record.quiet, *added]
                self._snapshots.drop_from(ALWAYS)
            self.save()
        if earlier and not earlier.is_behind:
            self._live: Counting = earlier._live
            self._live.switch_to(shared.facts)
            if record.quiet:  # new monitors are counted from the stored rows, beside the others
                self._start_recount(None)
            shared.on_work(self)
        else:
            self._live = Counting(shared.facts, record)
            if record.newest_times:
                self.is_behind = True
                self._start_recount(self._live)

    @property
    def engine(self) -> Engine:
        return self._live.engine

    @property
    def key(self) -> str | None:
        return self.name if self._facts.config.input.unit else None

    @property
    def newest(self) -> int:
        return self.record.newest

    @property
    def is_recounting(self) -> bool:
        return self._recount is not None

    @property
    def stored(self) -> Stored:
        return Stored(self.record.intervals, self.record.repeats)

    def save(self) -> None:
        self._facts.store.units.save(self.record)
        self._scoring.save()

    def take(self, rows: Rows) -> None:
        """Stores rows that are in time order, and no repeats."""
        for scored in self._scoring.extend(rows, self.newest):
            self._store(scored)
            self._shared.liveness.note(self.record, scored)

    def finished(self) -> Engine:
        """The engine as it would be if the settled rows ended the log."""
        engine = self.engine
        if not self.is_behind and self._live.fed >= self.newest:
            for rows in self._scoring.at_newest_time():
                engine = engine.fork() if engine is self.engine else engine
                engine.feed(rows)
        return engine.finished()

    def provisional(self, only: str | None) -> Engine:
        """The same if the pending rows had settled too."""
        fork = self._live.fork()
        if only:
            fork.engine.only(only)
        for rows in self._pending():
            fork.feed(rows)
        return fork.engine.finished()

    def pending_samples(self) -> Counter[str]:
        """By column. They are read once, and from then on followed as they come and are counted."""
        if self.newest <= self.record.settled:
            return Counter()
        counts = self._uncounted
        if counts is None:
            counts = sum(map(self._samples.count_by_column, self._pending()), Counter[str]())
            self._uncounted = None if self.is_behind else counts
        return counts

    def _pending(self) -> Iterator[Rows]:
        return self._samples.slices(self.id, self.record.settled, self.newest)

    def _store(self, rows: Rows) -> None:
        record, before, live, settling = self.record, self.newest, self._live, self._shared.settling
        first, last, now = int(rows.times[0]), int(rows.times[-1]), self._shared.clock.now
        self._samples.add(self.id, rows, now)
        if self._uncounted is not None:
            self._uncounted.update(self._samples.count_by_column(rows))
        record.widest_chunk = max(record.widest_chunk, last - first)
        record.loose_chunks += 1
        settling.note(record, rows)
        if self.newest > record.settled:
            self.next_settling = min(self.next_settling, now + settling.seconds)

        if self.is_recounting and first <= self._recounted:
            self._snapshots.drop_from(first)
            self._start_recount(None)
        if not (self.is_behind or live.can_take(first)):
            self.recount(first)
        if self.is_behind:
            return
        # With no stored row waiting, the new ones need not be read back.
        through = record.settled if before <= live.fed else live.fed
        self._count(rows[rows.times <= through] if last > through else rows)
        self._tell(live.reach(through))
        self.catch_up()

    def settle_through(self, time: int) -> None:
        self.record.settled = max(self.record.settled, time)
        self.catch_up()

    def settle_by_arrival(self) -> None:
        through, self.next_settling = self._shared.settling.by_arrival(self.record)
        self.settle_through(through)

    def catch_up(self) -> None:
        """Counts the rows that have settled."""
        settled, fed = self.record.settled, self._live.fed
        if self.is_behind:
            return
        if fed < settled:
            # A short step is read at once. A long one is read in slices, to keep memory flat.
            is_short = settled - fed <= 2 * self.record.widest_chunk + 60 * SECOND
            for rows in (
                self._samples.read_near(self.record, fed, settled)
                if is_short
                else self._samples.slices(self.id, fed, settled)
            ):
                self._count(rows)
        self._tell(self._live.reach(settled))

    def _count(self, rows: Rows) -> None:
        if len(rows):
            if self._uncounted is not None:
                self._uncounted.subtract(self._samples.count_by_column(rows))
            if not self.is_recounting:
                self._keep(self._snapshots.before(self._live, rows))
            self._tell(self._live.feed(rows))
        if self.record.loose_chunks >= LOOSE_CHUNKS:
            longest = self._facts.config.daemon.retention // SNAPSHOTS_IN_RETENTION
            self._samples.join_loose(self.id, self.record.settled, longest)
            self.record.loose_chunks = 0

    def _tell(self, alerts: list[Alert]) -> None:
        if alerts:
            # Until the recount ends, a new monitor has seen only the latest rows.
            whole = (alert for alert in alerts if not self.record.is_quiet(alert["monitor"]))
            self._shared.history.append(self.id, whole)

    def follow_truth(self, since: int) -> None:
        """For a ground truth that has changed from this time on."""
        if self.is_recounting or since <= self.engine.latest[0]:
            self.recount(since)
        else:
            self.engine.follow(self._facts.faults.timeline_of(self.name))

    def recount(self, since: int = NEVER) -> None:
        """Starts to count again from before this time. `step` does the work."""
        self._snapshots.drop_from(since)
        self.is_behind, self._uncounted = True, None
        self._start_recount(None)

    def step(self) -> None:
        if self._recount is None:
            self.catch_up()
        elif next(self._recount, "done") == "done":
            self._recount, self.is_behind = None, False

    def _start_recount(self, counting: Counting | None) -> None:
        # One that has not begun may start from any snapshot, so a late row must drop those too.
        self._recount, self._recounted = self._recounting(counting), NEVER
        self._shared.on_work(self)

    def _recounting(self, counting: Counting | None) -> Iterator[None]:
        """Reports keep the old engine until the new one has caught up."""
        record, time_kind = self.record, self._samples.time_kind
        counting = counting or Counting(self._facts, record)
        start = self._recounted = counting.fed
        raised = counting.engine.alerts()
        # Stored only at the end, since a snapshot must never be ahead of the history of alerts.
        snapshots: list[Packed] = []
        while counting.fed < record.settled:
            self._recounted = self._samples.next_slice(self.id, counting.fed, record.settled)
            for rows in self._samples.read(self.id, counting.fed, self._recounted):
                snapshots += self._snapshots.before(counting, rows)
                raised += counting.feed(rows)
            raised += counting.reach(self._recounted)
            if len(snapshots) > _MOST_HELD_SNAPSHOTS:
                del snapshots[1 : _MOST_HELD_SNAPSHOTS // 2 : 2]
            if counting.fed < record.settled:
                yield
        raised += counting.reach(record.settled)
        self._live = counting
        now = time_kind.show_one(max(record.trusted, record.oldest)) if time_kind else 0
        monitors = {reader.name for reader in self._samples.decoder.columns.readers}
        self._shared.history.reconcile(record, start, raised, now, monitors)
        if record.quiet:
            record.quiet = []
            self.save()
        self._keep(snapshots)

    def _keep(self, snapshots: list[Packed]) -> None:
        if snapshots:
            self._snapshots.keep(snapshots, self._shared.settling.oldest_changeable(self.record))
            self.save()

    def wind_up(self) -> None:
        """Ends its alerts and saves its engine. For a retired unit whose rows are all counted."""
        if self.engine.alerts():
            self.record.add_turn(None)
        self._shared.history.append(self.id, self._live.reach(self.record.settled))
        self._keep([self._live.snapshot()])
