"""The daemon's fault windows, from its API and its fault file, and their audit trail."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.timeline import Interval
from farwatch.daemon.errors import ConflictError
from farwatch.daemon.store import Store
from farwatch.daemon.store.faults import LoggedFault
from farwatch.daemon.store.samples import SampleStore
from farwatch.errors import InputError, suggest
from farwatch.formats import faultlog
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.names import FaultNames, name_of, unit_name
from farwatch.formats.times import TimeKind, show_second
from farwatch.storage.checking import damaged

MAX_WINDOWS = 100_000
MAX_NAME = 1000
_KEYS = ("fault", "start", "end", "unit")
_STORED_KINDS = {"dates": TimeKind.DATES, "plain numbers": TimeKind.NUMBERS}


def first_difference(old: LoggedFault | None, new: LoggedFault | None) -> int:
    """The time from which the ground truth changes."""
    if old and new and (old.fault, old.start, old.unit) == (new.fault, new.start, new.unit):
        return min(old.end, new.end)
    return min(window.start for window in (old, new) if window)


class FaultStore:
    def __init__(self, store: Store, config: Config, samples: SampleStore) -> None:
        self._store, self._config, self._samples = store, config, samples
        self.windows = store.faults.all()
        self.covers: tuple[int, int] = store.settings.get("covers", (ALWAYS, NEVER))
        self._stored_kind = _STORED_KINDS.get(store.settings.get("fault_clock"))
        if self.windows and self._stored_kind is None:
            raise damaged("the stored setting 'fault_clock'", "", "it is missing")
        self._by_unit: dict[str | None, list[LoggedFault]] | None = None

    def log_for(
        self, unit: str | None, changes: Mapping[str, LoggedFault | None] | None = None
    ) -> FaultLog:
        """The unit's ground truth, as it would be after the changes."""
        if changes:
            windows = [
                w for w in {**self.windows, **changes}.values() if w and w.unit in (None, unit)
            ]
        else:
            if self._by_unit is None:
                self._by_unit = {}
                for window in self.windows.values():
                    self._by_unit.setdefault(window.unit, []).append(window)
            windows = [w for key in {None, unit} for w in self._by_unit.get(key, ())]
        code = self._samples.decoder.faults.of_fault
        intervals = [Interval(w.start, w.end, code(w.fault), w.unit) for w in windows]
        return FaultLog(intervals, self.covers, is_live=True)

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
        for key in body.keys() - {*_KEYS, "id", "origin"}:
            raise InputError(f"unknown key {key[:80]!r}. {suggest(key[:80], _KEYS)}")
        fault = "" if isinstance(body.get("fault"), dict | list) else name_of(body.get("fault"))
        if not 0 < len(fault) <= MAX_NAME:
            raise InputError(f"`fault` must be a name of up to {MAX_NAME:,} characters")
        start, time_kind = self.read_time(body.get("start"), "start")
        is_open = body.get("end") in (None, "")
        end, end_kind = (NEVER, time_kind) if is_open else self.read_time(body["end"], "end")
        if end_kind is not time_kind:
            raise InputError("`start` and `end` are different kinds of time")
        if end <= start:
            raise InputError("`end` is not after `start`")
        return LoggedFault(fault, start, end, self.read_unit(body.get("unit")), "api"), time_kind

    def changes_in_file(
        self,
    ) -> tuple[dict[str, LoggedFault | None], tuple[int, int], TimeKind | None]:
        """The windows that differ, each with an id from its start; `faults.covers`; their clock."""
        names = FaultNames(None, ())
        log = faultlog.read(self._config, names)
        if log.time_kind and self._samples.time_kind not in (None, log.time_kind):
            raise InputError(
                f"the fault log's times are {log.time_kind.value}, unlike the samples'"
            )
        found: dict[str, LoggedFault | None] = {}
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
        gone = {id_: None for id_, w in self.windows.items() if w.origin == "file"}
        changes = {id_: w for id_, w in (gone | found).items() if w != self.windows.get(id_)}
        return changes, log.covers, log.time_kind

    def set_covers(self, covers: tuple[int, int]) -> None:
        self.covers = covers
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
        now: float,
        time_kind: TimeKind | None,
    ) -> None:
        if time_kind and any(changes.values()):
            self._stored_kind = time_kind
            stored = next(text for text, kind in _STORED_KINDS.items() if kind is time_kind)
            self._store.settings.set("fault_clock", stored)
        for id_, new in changes.items():
            old = self.windows.pop(id_, None)
            self._store.faults.put(id_, new)
            if new is not None:
                self.windows[id_] = new
            action = "added" if old is None else "withdrawn" if new is None else "corrected"
            self.note(
                action,
                by,
                now,
                id=id_,
                before=old and self.show(id_, old),
                after=new and self.show(id_, new),
            )
        self._by_unit = None

    def note(self, action: str, by: str, now: float, **details: object) -> None:
        self._store.faults.note({"at": show_second(now), "action": action, "by": by, **details})

    def show(self, id_: str, window: LoggedFault) -> dict[str, Any]:
        time_kind = self._stored_kind or TimeKind.NUMBERS
        return {
            "id": id_,
            **window._asdict(),
            "start": time_kind.show_one(window.start),
            "end": None if window.end == NEVER else time_kind.show_one(window.end),
        }

    def listed(self) -> list[dict[str, Any]]:
        return [self.show(*item) for item in sorted(self.windows.items(), key=lambda i: i[1][1:3])]
