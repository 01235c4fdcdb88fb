"""All that the daemon knows, and every way of changing it.

It has no threads and no clock of its own. A method either refuses before it has changed anything,
or leaves its changes in the open transaction. If that transaction fails, the plant is thrown away
and loaded again.
"""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, DAY, NEVER, SECOND
from farwatch.daemon import admission
from farwatch.daemon.faultbook import FaultBook, Window, first_difference
from farwatch.daemon.history import History
from farwatch.daemon.liveness import Liveness
from farwatch.daemon.needs import check_config, shape
from farwatch.daemon.refusals import ConflictError, NotFoundError
from farwatch.daemon.samples import Samples
from farwatch.daemon.store import Store
from farwatch.daemon.unit import Unit, UnitState
from farwatch.engine import Engine, saving
from farwatch.engine.align import groups
from farwatch.engine.scoring import Scoring
from farwatch.errors import FarwatchError, InputError, suggest
from farwatch.formats import files, frames
from farwatch.formats.chunk import Chunk
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.rows import Rows
from farwatch.formats.times import Clock, TimeReader


class Plant:
    def __init__(
        self, config: Config, store: Store, now: float, earlier: Plant | None = None
    ) -> None:
        check_config(config, store)
        self.config, self.store, self.now = config, store, now
        self.settle = config.faults.settle or 0
        self.samples = Samples(store, config)
        self.scorers = Scoring.load(self.samples.decoder).scorers
        self.faults = FaultBook(store, config, self.samples)
        self.history = History(store)
        self.recounting: dict[int, Unit] = {}
        self._unsaved: dict[int, Unit] = {}
        self._time_readers: dict[str | None, TimeReader] = {}
        self.changed_monitors = self._compare_settings()
        self.units: dict[str, Unit] = {}
        for id_, name, state in store.run("select * from units").fetchall():
            unit = self.units[name] = Unit(self, id_, name, UnitState(**json.loads(state)))
            unit.recount(NEVER)
        self.liveness: Liveness = Liveness(self, earlier.liveness if earlier else None)

    def new_engine(self, unit: str = "", log: FaultLog | None = None) -> Engine:
        """It takes rows that have their scores already."""
        decoder, log = self.samples.decoder.for_unit(unit), log or FaultLog(is_live=True)
        return Engine(self.config, decoder, log, self.samples.clock, Scoring(decoder, {}))

    def _settings(self) -> dict[str, str]:
        columns, has_dates = self.samples.decoder.columns, self.samples.clock is Clock.DATES
        return {
            r.name: saving.settings(self.config, columns.spec(r, has_dates))
            for r in columns.readers
        }

    def _compare_settings(self) -> set[str]:
        then, now = self.store.get("monitors"), self._settings()
        self._known_monitors = None if then != now else len(now)
        return {name for name in (then or {}) | now if then and then.get(name) != now.get(name)}

    def ingest(
        self, body: bytes, source: str | None = None, key: str | None = None
    ) -> tuple[dict[str, int], list[Unit]]:
        """Takes CSV or JSON from a request or a named source. Returns a reply, and the units."""
        if key is not None and (
            reply := self.store.value("select reply from idempotency where key = ?", key)
        ):
            return json.loads(reply), list(self.recounting.values())
        given, columns = self.config.input, self.samples.decoder.columns

        def chunks() -> Iterator[Chunk]:
            if body.strip() != b"[]":
                yield from files.read_text(io.BytesIO(body), "body", given, columns, source is None)

        reply, units = self._ingest(chunks, source, source)
        if key is not None:
            values = key, self.now, json.dumps(reply)
            self.store.run("insert into idempotency values (?, ?, ?)", *values)
        return reply, units

    def ingest_rows(self, rows: list[dict[str, Any]], source: str) -> list[Unit]:
        """Takes the rows of a source's messages, any of which may repeat an earlier one."""
        columns = self.samples.decoder.columns
        return self._ingest(
            lambda: [frames.read(rows, columns, "the message")] if rows else [], source, None
        )[1]

    def ingest_if_all_new(self, rows: list[dict[str, Any]]) -> list[Unit]:
        """Takes several requests' rows, but only where none can be refused, late or a repeat."""
        columns = self.samples.decoder.columns
        with suppress(FarwatchError):
            if self.config.input.time and not columns.is_long:
                return self._ingest(
                    lambda: [frames.read(rows, columns)], None, None, admission.new_by_unit
                )[1]
        return []

    def _ingest(
        self,
        chunks: Callable[[], Iterable[Chunk]],
        source: str | None,
        origin: str | None,
        admit: Callable[[Plant, Rows], list[tuple[str, Rows]]] = admission.by_unit,
    ) -> tuple[dict[str, int], list[Unit]]:
        """A source keeps to one way of writing times. Equal rows from one origin all count."""
        decoder = self.samples.decoder
        if source not in self._time_readers:
            self._time_readers[source] = decoder.time_reader(None)
        with decoder.attempt(reader := self._time_readers[source]):
            rows = decoder.decode_whole([chunk for chunk in chunks() if len(chunk)], reader)
            parts = [] if rows is None else admit(self, rows)
        reply = {"accepted": 0, "repeated": 0}
        for name, part in parts:
            self.samples.set_clock(part.clock)
            for label in sorted(part.label_values):
                self.samples.labels.code(label)
            unit = self.units.get(name) or self._add_unit(name)
            self._unsaved[unit.id] = unit
            taken = unit.take(part, origin, self.now)
            reply["accepted"] += taken
            reply["repeated"] += len(part) - taken
        return reply, [self.units[name] for name, _ in parts]

    def _add_unit(self, name: str) -> Unit:
        state = UnitState(settled=self.store.get("settled", ALWAYS))
        self.units[name] = Unit(self, len(self.units), name, state)
        return self.units[name]

    def by_column(self, rows: Rows) -> Iterator[tuple[str, NDArray[np.int64], NDArray[np.float64]]]:
        """Each score column's, or tag's, times and values."""
        assert rows.times is not None
        if rows.tags is None:
            yield from ((column, rows.times, scores) for column, scores in rows.scores.items())
        elif len(rows):
            (scores,), tags = rows.scores.values(), self.samples.decoder.tags.names
            yield from ((tags[tag], rows.times[own], scores[own]) for tag, own in groups(rows.tags))

    def samples_by_column(self, rows: Rows) -> Counter[str]:
        return Counter({column: len(times) for column, times, _ in self.by_column(rows)})

    def put_fault(self, id_: str, body: object, by: str) -> tuple[dict[str, Any], list[Unit]]:
        self.faults.check_can_change(id_)
        window, clock = self.faults.parse(body)
        units = (
            []
            if window == self.faults.windows.get(id_)
            else self._change_truth({id_: window}, by, clock)
        )
        return self.faults.show(id_, window), units

    def delete_fault(self, id_: str, by: str) -> tuple[dict[str, Any], list[Unit]]:
        if id_ not in self.faults.windows:
            raise NotFoundError(f"there is no fault window {id_!r}")
        self.faults.check_can_change(id_)
        return self.faults.show(id_, self.faults.windows[id_]), self._change_truth({id_: None}, by)

    def read_fault_file(self) -> list[str]:
        """Takes over the file's changes. Returns the reasons for any that it had to refuse."""
        (changes, covers, clock), refused = self.faults.changes_in_file(), []
        if covers != self.faults.covers:
            logs = {
                u: replace(self.faults.log_for(u.key), covers=covers) for u in self.units.values()
            }
            if all(unit.can_take_truth(log) for unit, log in logs.items()):
                self.faults.covers = covers
                self.store.set("covers", covers)
                for unit in logs:
                    unit.recount(NEVER)  # snapshots that disagree drop out by themselves
            else:
                refused.append("the change to faults.covers is older than daemon.retention")
        try:
            self._change_truth(changes, "fault file", clock)
        except ConflictError:
            for id_, window in changes.items():
                try:
                    self._change_truth({id_: window}, "fault file", clock)
                except ConflictError as error:
                    refused.append(str(error))
        return refused

    def _change_truth(
        self, changes: Mapping[str, Window | None], by: str, clock: Clock | None = None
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
        self.faults.apply(changes, by, self.now, clock)
        for unit, time in since.items():
            unit.recount(time)
        return list(since)

    def settle_through(self, body: object, by: str) -> tuple[dict[str, Any], list[Unit]]:
        if not isinstance(body, dict) or body.keys() - {"through", "unit"}:
            raise InputError("the body is an object: {through, unit}")
        (time, clock), name = (
            self.faults.read_time(body.get("through"), "through"),
            self.faults.read_unit(body.get("unit")),
        )
        if name is not None and name not in self.units:
            raise NotFoundError(f"there is no unit {name!r}. {suggest(name, self.units)}")
        units = list(self.units.values()) if name is None else [self.units[name]]
        # Nobody knows the truth about the future, so such a time speaks only of the rows so far.
        is_past = clock is Clock.NUMBERS or time <= self.now * SECOND
        if name is None and is_past:
            self.store.set("settled", max(time, self.store.get("settled", ALWAYS)))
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
        self.liveness.review()
        expired = self.now - max(self.config.daemon.retention, DAY) / SECOND
        self.store.run("delete from idempotency where arrived < ?", expired)
        self.history.forget(None, int(expired * SECOND))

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
            self.store.set("shape", shape(self.config))
            self.store.set("monitors", self._settings())
            self.changed_monitors, self._known_monitors = set(), monitors
