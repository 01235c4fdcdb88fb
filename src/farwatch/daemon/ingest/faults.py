"""The daemon's fault windows, from its API and its fault file, and their audit trail."""

from collections.abc import Container, Iterable, Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.timeline import Intervals, Timeline, as_array
from farwatch.daemon.clock import Clock
from farwatch.daemon.errors import ConflictError
from farwatch.daemon.store import Store
from farwatch.daemon.store.faults import LoggedFault
from farwatch.daemon.store.samples import SampleStore
from farwatch.errors import InputError, suggest
from farwatch.formats import faultlog
from farwatch.formats.incidents import Entry, merged
from farwatch.formats.names import FaultNames, name_of, unit_name
from farwatch.formats.times import TimeKind
from farwatch.storage.checking import damaged

MAX_WINDOWS = 1_000_000
MAX_NAME = 1000
_KEYS = ("fault", "start", "end", "unit")
_STORED_KINDS = {"dates": TimeKind.DATES, "plain numbers": TimeKind.NUMBERS}


class FaultStore:
    def __init__(self, store: Store, config: Config, samples: SampleStore) -> None:
        self._store, self._config, self._samples = store, config, samples
        self.windows = store.faults.all()
        self.covers: tuple[int, int] = store.settings.get("covers", (ALWAYS, NEVER))
        self._stored_kind = _STORED_KINDS.get(store.settings.get("fault_clock"))
        if self.windows and self._stored_kind is None:
            raise damaged("the stored setting 'fault_clock'", "", "it is missing")
        self._by_unit: dict[str | None, dict[str, LoggedFault]] = {}
        for id_, window in self.windows.items():
            self._by_unit.setdefault(window.unit, {})[id_] = window
        self._shared: tuple[Intervals, Timeline] | None = None

    def of_unit(self, unit: str | None) -> Iterable[LoggedFault]:
        """Its own windows, or with None those of every unit."""
        return self._by_unit.get(unit, {}).values()

    def timeline_of(self, unit: str) -> Timeline:
        """Units with no window of their own all have the same."""
        if self._shared is None:
            shared = self._intervals(None)
            self._shared = shared, Timeline(shared, {}, self.covers)
        if not self._by_unit.get(unit):
            return self._shared[1]
        return Timeline(np.concatenate([self._shared[0], self._intervals(unit)]), {}, self.covers)

    def _intervals(self, unit: str | None) -> Intervals:
        code = self._samples.decoder.faults.of_fault
        entries = (Entry(w.start, w.end, w.fault, unit) for w in self.of_unit(unit))
        windows = merged(entries, self._config.faults.merge_within)
        return as_array((window.start, window.end, code(window.fault)) for window in windows)

    @property
    def time_kind(self) -> TimeKind | None:
        """The kind of all times, once a sample, a window or the config has shown it."""
        known = self._samples.time_kind or self._stored_kind
        return known or (None if self._config.input.time else TimeKind.NUMBERS)

    def read_time(self, written: object, what: str) -> tuple[int, TimeKind]:
        if isinstance(written, bool) or not isinstance(written, str | int | float):
            raise InputError(f"`{what}` must be a time")
        ticks, time_kind = faultlog.read_time(self._config, written, what)
        if (known := self.time_kind) not in (None, time_kind):
            raise InputError(
                f"`{what}` is not like the other times, which are {TimeKind(known).value}"
            )
        return ticks, time_kind

    def read_unit(self, written: object) -> str | None:
        parts = [name_of(part) for part in (written if isinstance(written, list) else [written])]
        if any(parts) and not self._config.input.unit:
            raise InputError("`unit` must be empty, since the config has no input.unit")
        return unit_name(parts) if any(parts) else None

    def parse(self, body: object) -> tuple[LoggedFault, TimeKind]:
        if not isinstance(body, dict):
            raise InputError("a fault window is an object: {fault, start, end, unit}")
        for key in body.keys() - {*_KEYS, "id", "origin", "note"}:
            raise InputError(f"unknown key {key[:80]!r}. {suggest(key[:80], _KEYS)}")
        fault = "" if isinstance(body.get("fault"), dict | list) else name_of(body.get("fault"))
        if not 0 < len(fault) <= MAX_NAME:
            raise InputError(f"`fault` must be a name of up to {MAX_NAME:,} characters")
        start, time_kind = self.read_time(body.get("start"), "start")
        is_open = body.get("end") in (None, "")
        end, end_kind = (NEVER, time_kind) if is_open else self.read_time(body["end"], "end")
        if end_kind is not time_kind:
            raise InputError("`start` and `end` are different kinds of time")
        if end < start:
            raise InputError("`end` is before `start`")
        if self._samples.decoder.faults.is_normal(fault):
            raise InputError(
                f"{fault!r} is a normal label, and so no fault. Use `ignore`, or a name."
            )
        return LoggedFault(fault, start, end, self.read_unit(body.get("unit")), "api"), time_kind

    def read_file(self) -> tuple[dict[str, LoggedFault], tuple[int, int], TimeKind | None]:
        """Its windows, each with an id from its start; `faults.covers`; their kind of time."""
        names = FaultNames(None, ())
        log = faultlog.read(self._config, names)
        if log.time_kind and self._samples.time_kind not in (None, log.time_kind):
            raise InputError(
                f"the fault log's times are {log.time_kind.value}, unlike the samples'"
            )
        found: dict[str, LoggedFault] = {}
        for start, end, code, unit in sorted(set(log.intervals), key=lambda i: i[:2]):
            window = LoggedFault(
                names.names[code] if code >= 0 else "ignore", start, end, unit, "file"
            )
            id_ = (
                "file-"
                + blake2b(repr((window.fault, start, unit)).encode(), digest_size=5).hexdigest()
            )
            while id_ in found:
                id_ += "+"
            found[id_] = window
        return found, log.covers, log.time_kind

    def set_covers(self, covers: tuple[int, int]) -> None:
        self.covers, self._shared = covers, None
        self._store.settings.set("covers", covers)

    def check_can_change(self, id_: str) -> None:
        if id_ in self.windows and self.windows[id_].origin == "file":
            raise ConflictError(f"window {id_} comes from the fault file. Change it there.")
        if id_ not in self.windows and len(self.windows) >= MAX_WINDOWS:
            raise ConflictError(f"there are already {MAX_WINDOWS:,} fault windows")

    def apply(
        self,
        changes: Mapping[str, LoggedFault | None],
        by: str,
        clock: Clock,
        time_kind: TimeKind | None,
    ) -> None:
        if time_kind and any(changes.values()):
            self._stored_kind = time_kind
            stored = next(text for text, kind in _STORED_KINDS.items() if kind is time_kind)
            self._store.settings.set("fault_clock", stored)
        for id_, new in changes.items():
            if old := self.windows.pop(id_, None):
                del self._by_unit[old.unit][id_]
            if new:
                self.windows[id_] = self._by_unit.setdefault(new.unit, {})[id_] = new
            if any(window and window.unit is None for window in (old, new)):
                self._shared = None
            is_same = old and new and old._replace(origin=new.origin) == new
            self._store.faults.put(
                id_, new, self._store.faults.logged(id_) if is_same else clock.now
            )
            action = "added" if old is None else "withdrawn" if new is None else "corrected"
            action = "archived" if new and new.origin == "archive" else action
            before, after = old and self.show(id_, old), new and self.show(id_, new)
            self._store.faults.note(action, by, clock.wall, id=id_, before=before, after=after)

    def show(self, id_: str, window: LoggedFault) -> dict[str, Any]:
        time_kind = self._stored_kind or TimeKind.NUMBERS
        return {
            "id": id_,
            **window._asdict(),
            "start": time_kind.show_one(window.start),
            "end": None if window.end == NEVER else time_kind.show_one(window.end),
        }

    def listed(self, units: Container[str | None] | None = None) -> list[dict[str, Any]]:
        found = (item for item in self.windows.items() if units is None or item[1].unit in units)
        return [self.show(*item) for item in sorted(found, key=lambda item: item[1][1:3])]
