"""All that the daemon knows, and every way of changing it.

It has no threads and no clock of its own. A method either refuses before it has changed anything,
or leaves its changes in the open transaction. If that transaction fails, the state is thrown away
and loaded again.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, DAY, NEVER, SECOND
from farwatch.daemon.alerting.history import History
from farwatch.daemon.alerting.liveness import Liveness
from farwatch.daemon.errors import ConflictError, NotFoundError
from farwatch.daemon.ingest.admission import Admission
from farwatch.daemon.ingest.faults import FaultStore, first_difference
from farwatch.daemon.ingest.unit import Shared, Unit
from farwatch.daemon.store import Store
from farwatch.daemon.store.faults import LoggedFault
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.units import UnitRecord
from farwatch.daemon.validation import check_config, shape
from farwatch.engine import saving
from farwatch.engine.scoring import Scoring
from farwatch.errors import FarwatchError, InputError, suggest
from farwatch.formats import files, frames
from farwatch.formats.chunk import Chunk
from farwatch.formats.times import TimeKind, TimeReader


class DaemonState:
    def __init__(
        self, config: Config, store: Store, now: float, earlier: DaemonState | None = None
    ) -> None:
        check_config(config, store)
        self.config, self.store, self._now = config, store, now
        self.samples = SampleStore(store.database, config)
        self.scorers = Scoring.load(self.samples.decoder).scorers
        self.faults = FaultStore(store, config, self.samples)
        self._history = History(store.alerts)
        self.liveness: Liveness = Liveness(
            config, self.samples, store.alerts.firing(), now, earlier.liveness if earlier else None
        )
        self.recounting: dict[int, Unit] = {}
        self._shared = Shared(
            *(config, store, self.samples, self.faults, self._history, self.liveness, self.scorers),
            now=lambda: self._now,
            on_recount=lambda unit: self.recounting.update({unit.id: unit}),
        )
        self._unsaved: dict[int, Unit] = {}
        self._time_readers: dict[str | None, TimeReader] = {}
        self.units = {record.name: Unit(self._shared, record) for record in store.units.all()}
        self._admission = Admission(self.samples, self.faults, self.units)
        changed = self._compare_settings()
        for unit in self.units.values():
            unit.recount(NEVER, changed)

    @property
    def now(self) -> float:
        return self._now

    def advance_to(self, now: float) -> None:
        self._now = now

    def _settings(self) -> dict[str, str]:
        columns, has_dates = self.samples.decoder.columns, self.samples.time_kind is TimeKind.DATES
        return {
            r.name: saving.settings(self.config, columns.spec(r, has_dates))
            for r in columns.readers
        }

    def _compare_settings(self) -> set[str]:
        then, now = self.store.settings.get("monitors"), self._settings()
        self._known_monitors = None if then != now else len(now)
        return {name for name in (then or {}) | now if then and then.get(name) != now.get(name)}

    def ingest(
        self, body: bytes, source: str | None = None, key: str | None = None
    ) -> tuple[dict[str, int], list[Unit]]:
        """Takes CSV or JSON from a request or a named source. Returns a reply, and the units."""
        if key is not None and (reply := self.store.replies.get(key)):
            return reply, list(self.recounting.values())
        given, columns = self.config.input, self.samples.decoder.columns

        def chunks() -> Iterator[Chunk]:
            if body.strip() != b"[]":
                yield from files.read_text(io.BytesIO(body), "body", given, columns, source is None)

        reply, units = self._ingest(chunks, source, source)
        if key is not None:
            self.store.replies.add(key, self.now, reply)
        return reply, units

    def ingest_rows(self, rows: list[dict[str, Any]], source: str) -> list[Unit]:
        """Takes the rows of a source's messages, any of which may repeat an earlier one."""
        columns = self.samples.decoder.columns
        return self._ingest(
            lambda: [frames.read(rows, columns, "the message", may_vary=True)] if rows else [],
            source,
            None,
        )[1]

    def ingest_if_all_new(self, rows: list[dict[str, Any]]) -> list[Unit]:
        """Takes several requests' rows, but only where none can be refused, late or a repeat."""
        columns = self.samples.decoder.columns
        with suppress(FarwatchError):
            if self.config.input.time and not columns.is_long:
                return self._ingest(
                    lambda: [frames.read(rows, columns)], None, None, only_new=True
                )[1]
        return []

    def _ingest(
        self,
        chunks: Callable[[], Iterable[Chunk]],
        source: str | None,
        origin: str | None,
        only_new: bool = False,
    ) -> tuple[dict[str, int], list[Unit]]:
        """A source keeps to one way of writing times. Equal rows from one origin all count."""
        decoder = self.samples.decoder
        admit = self._admission.new_by_unit if only_new else self._admission.by_unit
        if source not in self._time_readers:
            self._time_readers[source] = decoder.time_reader(None)
        with decoder.attempt(reader := self._time_readers[source]):
            rows = decoder.decode_whole([chunk for chunk in chunks() if len(chunk)], reader)
            parts = [] if rows is None else admit(rows, self.now)
        reply = {"accepted": 0, "repeated": 0}
        for name, part in parts:
            self.samples.set_time_kind(part.time_kind)
            for label in sorted(part.label_values):
                self.samples.labels.code(label)
            unit = self.units.get(name) or self._add_unit(name)
            self._unsaved[unit.id] = unit
            taken = unit.take(part, origin, self.now)
            reply["accepted"] += taken
            reply["repeated"] += len(part) - taken
        return reply, [self.units[name] for name, _ in parts]

    def _add_unit(self, name: str) -> Unit:
        record = UnitRecord(
            len(self.units), name, settled=self.store.settings.get("settled", ALWAYS)
        )
        self.units[name] = Unit(self._shared, record)
        return self.units[name]

    def put_fault(self, id_: str, body: object, by: str) -> tuple[dict[str, Any], list[Unit]]:
        self.faults.check_can_change(id_)
        window, time_kind = self.faults.parse(body)
        units = (
            []
            if window == self.faults.windows.get(id_)
            else self._change_truth({id_: window}, by, time_kind)
        )
        return self.faults.show(id_, window), units

    def delete_fault(self, id_: str, by: str) -> tuple[dict[str, Any], list[Unit]]:
        if id_ not in self.faults.windows:
            raise NotFoundError(f"there is no fault window {id_!r}")
        self.faults.check_can_change(id_)
        return self.faults.show(id_, self.faults.windows[id_]), self._change_truth({id_: None}, by)

    def read_fault_file(self) -> list[str]:
        """Takes over the file's changes. Returns the reasons for any that it had to refuse."""
        (changes, covers, time_kind), refused = self.faults.changes_in_file(), []
        if covers != self.faults.covers:
            logs = {
                u: replace(self.faults.log_for(u.key), covers=covers) for u in self.units.values()
            }
            if all(unit.can_take_truth(log) for unit, log in logs.items()):
                self.faults.set_covers(covers)
                for unit in logs:
                    unit.recount(NEVER)  # snapshots that disagree drop out by themselves
            else:
                refused.append("the change to faults.covers is older than daemon.retention")
        try:
            self._change_truth(changes, "fault file", time_kind)
        except ConflictError:
            for id_, window in changes.items():
                try:
                    self._change_truth({id_: window}, "fault file", time_kind)
                except ConflictError as error:
                    refused.append(str(error))
        return refused

    def _change_truth(
        self, changes: Mapping[str, LoggedFault | None], by: str, time_kind: TimeKind | None = None
    ) -> list[Unit]:
        since: dict[Unit, int] = {}
        for id_, new in changes.items():
            old = self.faults.windows.get(id_)
            names, time = {w.unit for w in (old, new) if w}, first_difference(old, new)
            for unit in (
                self.units.values()
                if None in names
                else filter(None, (self.units.get(n or "") for n in names))
            ):
                if time < unit.oldest_changeable(for_rows=False):
                    raise ConflictError(
                        f"the change to window {id_} is older than daemon.retention"
                    )
                since[unit] = min(since.get(unit, NEVER), time)
        for unit in since:
            if not unit.can_take_truth(self.faults.log_for(unit.key, changes)):
                raise ConflictError("the change alters time that is older than daemon.retention")
        self.faults.apply(changes, by, self.now, time_kind)
        for unit, time in since.items():
            unit.recount(time)
        return list(since)

    def settle_through(self, body: object, by: str) -> tuple[dict[str, Any], list[Unit]]:
        if not isinstance(body, dict) or body.keys() - {"through", "unit"}:
            raise InputError("the body is an object: {through, unit}")
        (time, time_kind), name = (
            self.faults.read_time(body.get("through"), "through"),
            self.faults.read_unit(body.get("unit")),
        )
        if name is not None and name not in self.units:
            raise NotFoundError(f"there is no unit {name!r}. {suggest(name, self.units)}")
        units = list(self.units.values()) if name is None else [self.units[name]]
        # Nobody knows the truth about the future, so such a time speaks only of the rows so far.
        is_past = time_kind is TimeKind.NUMBERS or time <= self.now * SECOND
        if name is None and is_past:
            self.store.settings.set(
                "settled", max(time, self.store.settings.get("settled", ALWAYS))
            )
        for unit in units:
            self._unsaved[unit.id] = unit
            unit.settle_through(time if is_past else min(time, unit.newest))
        self.faults.note("settled", by, self.now, through=body["through"], unit=name)
        return {"units": len(units)}, units

    def tick(self) -> None:
        """What time alone brings about."""
        for unit in self.units.values():
            if unit.next_settling <= self.now:
                self._unsaved[unit.id] = unit
                unit.settle_by_arrival(self.now)
        records = (unit.record for unit in self.units.values())
        self._history.append(None, self.liveness.review(records, self.now))
        expired = self.now - max(self.config.daemon.retention, DAY) / SECOND
        self.store.replies.drop_before(expired)
        self.store.alerts.forget(None, int(expired * SECOND))

    def step(self) -> None:
        """Takes the recount that has waited longest one slice further."""
        unit = self.recounting.pop(next(iter(self.recounting)))
        unit.step()
        if unit.is_recounting:
            self.recounting[unit.id] = unit

    def save(self) -> None:
        """Call before each commit."""
        for unit in self._unsaved.values():
            unit.save()
        self._unsaved.clear()
        self.samples.save_names()
        monitors = len(self.samples.decoder.columns.readers)
        if self.units and not self.recounting and self._known_monitors != monitors:
            self.store.settings.set("shape", shape(self.config))
            self.store.settings.set("monitors", self._settings())
            self._known_monitors = monitors
