"""Changes of the ground truth: which are taken, and which units they touch."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from farwatch.core.specs import ALWAYS, DAY, NEVER, SECOND
from farwatch.daemon.alerting.health import Problem
from farwatch.daemon.clock import Clock
from farwatch.daemon.errors import ConflictError, NotFoundError
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.ingest.roster import Roster
from farwatch.daemon.ingest.unit import Unit
from farwatch.daemon.store.faults import LoggedFault
from farwatch.errors import InputError, listed, suggest
from farwatch.formats.times import TimeKind
from farwatch.report import formatting

MAX_AHEAD = 30 * DAY
"""How far in the future a fault may end. An `ignore` window may be planned for any time."""
_LONGEST_PLAN = 365 * DAY
_TOO_OLD = "is older than daemon.retention"
_GONE = "The samples that are older than daemon.retention stay counted as they were."

Changes = Mapping[str, LoggedFault | None]


class _Stretch(NamedTuple):
    """Of time in which the ground truth changes, for one unit or all."""

    since: int
    until: int
    unit: str | None


def _stretches(old: LoggedFault | None, new: LoggedFault | None) -> list[_Stretch]:
    if old and new and (old.fault, old.start, old.unit) == (new.fault, new.start, new.unit):
        since, until = sorted((old.end, new.end))
        return [_Stretch(since, until, new.unit)] * (since < until)
    return [_Stretch(w.start, w.end, w.unit) for w in (old, new) if w]


def _is_ignore(window: LoggedFault | None) -> bool:
    return window is not None and window.fault.casefold() == "ignore"


class GroundTruth:
    """Methods that change it also return the units whose recounts the answer waits for."""

    def __init__(self, facts: Facts, units: Roster, clock: Clock) -> None:
        self._faults, self._store, self._config = facts.faults, facts.store, facts.config
        self._units, self._clock = units, clock
        self._open = {
            id_: self._store.faults.logged(id_)
            for id_, window in self._faults.windows.items()
            if self._is_open(window)
        }

    def put(self, id_: str, body: object, by: str) -> tuple[dict[str, Any], list[str]]:
        self._faults.check_can_change(id_)
        (window, time_kind), old = self._faults.parse(body), self._faults.windows.get(id_)
        if window == old:
            return self._faults.show(id_, window), list(self._units.behind)
        if time_kind is TimeKind.DATES and (problem := self._why_too_far(window)):
            raise InputError(f"the window {problem}")
        note = self._about_unit(window.unit) if not old or old.unit != window.unit else None
        note = _GONE if self._check_age(id_, window) else note
        units = self._change({id_: window}, by, time_kind)
        return self._faults.show(id_, window) | ({"note": note} if note else {}), units

    def delete(self, id_: str, by: str) -> tuple[dict[str, Any], list[str]]:
        if id_ not in self._faults.windows:
            raise NotFoundError(f"there is no fault window {id_!r}")
        self._faults.check_can_change(id_)
        shown = self._faults.show(id_, self._faults.windows[id_])
        shown |= {"note": _GONE} if self._check_age(id_, None) else {}
        return shown, self._change({id_: None}, by)

    def _about_unit(self, name: str | None) -> str | None:
        """A window may come before its unit's first row, so only a sure mistake is refused."""
        if name is None or self._units.record(name):
            return None
        if alike := self._store.units.alike(name):
            raise InputError(f"there is no unit {name!r}. Did you mean {listed(alike)}?")
        known = self._store.units.names(200)
        return f"Unit {name!r} has had no rows. {suggest(name, known)}".strip() if known else None

    def _why_too_far(self, window: LoggedFault) -> str | None:
        last = window.start if window.end == NEVER else window.end
        if _is_ignore(window) or last <= self._clock.latest * SECOND + MAX_AHEAD:
            return None
        edge = "starts" if window.start > self._clock.latest * SECOND + MAX_AHEAD else "ends"
        time = TimeKind.DATES.show_one(window.start if edge == "starts" else window.end)
        return f"{edge} at {time}, which is more than {MAX_AHEAD // DAY} days in the future"

    def _is_open(self, window: LoggedFault) -> bool:
        """Also where its end is too far away to be meant."""
        horizon = self._clock.latest * SECOND + (_LONGEST_PLAN if _is_ignore(window) else MAX_AHEAD)
        return window.end == NEVER or (self._has_dates and window.end > horizon)

    @property
    def _has_dates(self) -> bool:
        return self._faults.time_kind is TimeKind.DATES

    def _awake_in(self, stretch: _Stretch) -> list[Unit]:
        if stretch.unit is None:
            return list(self._units.values())
        return [self._units[stretch.unit]] if stretch.unit in self._units else []

    def _is_too_old(self, stretch: _Stretch) -> bool:
        changeable = self._units.settling.oldest_changeable
        return self._store.units.has_dropped(*stretch) or any(
            stretch.until > r.oldest and max(stretch.since, r.oldest) < changeable(r)
            for r in (unit.record for unit in self._awake_in(stretch))
        )

    def _check_age(self, id_: str, new: LoggedFault | None) -> bool:
        """Says whether the change reaches rows that are gone. Only an open window's end may."""
        old = self._faults.windows.get(id_)
        if not any(map(self._is_too_old, stretches := _stretches(old, new))):
            return False
        is_closing = new is None or (old and len(stretches) == 1 and new.end < old.end)
        if id_ not in self._open or not is_closing:
            raise ConflictError(f"the change to window {id_} {_TOO_OLD}")
        return True

    def _change(self, changes: Changes, by: str, time_kind: TimeKind | None = None) -> list[str]:
        stretches = [
            self._widened(stretch) if any(map(_is_ignore, pair)) else stretch
            for pair in zip(map(self._faults.windows.get, changes), changes.values(), strict=True)
            for stretch in _stretches(*pair)
        ]
        self._faults.apply(changes, by, self._clock, time_kind)
        for id_, new in changes.items():
            self._open.pop(id_, None)
            if new and self._is_open(new):
                self._open[id_] = self._clock.now
        return self._follow(stretches)

    def _widened(self, stretch: _Stretch) -> _Stretch:
        """Time that is left out can take a fault that began earlier out of the count."""
        since, faults = stretch.since, self._faults
        windows = (
            faults.windows.values()
            if stretch.unit is None
            else (*faults.of_unit(None), *faults.of_unit(stretch.unit))
        )
        return stretch._replace(
            since=min((w.start for w in windows if w.start < since < w.end), default=since)
        )

    def _follow(self, stretches: list[_Stretch]) -> list[str]:
        recovery = self._config.faults.recovery
        longer = recovery.size if recovery and recovery.is_duration else 0
        lead = self._config.lead
        earlier = self._config.faults.merge_within + (lead.size if lead and lead.is_duration else 0)
        joined: dict[str | None, _Stretch] = {}
        for stretch in stretches:
            since, until, unit = joined.get(stretch.unit, stretch)
            joined[unit] = _Stretch(min(since, stretch.since), max(until, stretch.until), unit)
        touched: list[str] = []
        for since, until, unit in joined.values():
            stretch = _Stretch(max(since - earlier, ALWAYS), until + 1, unit)
            for awake in self._awake_in(stretch):
                record = awake.record
                if ALWAYS < since <= record.base or record.is_retired:
                    self._units.to_change(awake.name).record.quiet = True
                    awake.recount(stretch.since)
                else:
                    awake.follow_truth(stretch.since)
                touched.append(awake.name)
            touched += self._units.wake_later(stretch.since, stretch.until + longer, stretch.unit)
        return touched

    def read_file(self, accepts_loss: bool = False) -> tuple[list[str], list[str]]:
        """Takes over the fault file's changes. Returns the reasons for any that it has not."""
        (found, covers, time_kind), windows = self._faults.read_file(), self._faults.windows
        refused = [] if covers == self._faults.covers else self._change_covers(covers)
        changes: dict[str, LoggedFault | None] = {}
        for id_, new in found.items():
            if time_kind is TimeKind.DATES and (why := self._why_too_far(new)):
                refused.append(f"fault {new.fault!r} {why}")
            try:
                if new != windows.get(id_):
                    self._check_age(id_, new)
                    changes[id_] = new
            except ConflictError as error:
                refused.append(f"{error}: {self._describe(id_, new)}")
        gone = [id_ for id_, w in windows.items() if w.origin == "file" and id_ not in found]
        archived = {
            id_: windows[id_]._replace(origin="archive") for id_ in filter(self._is_past, gone)
        }
        lost = dict.fromkeys(id_ for id_ in gone if id_ not in archived)
        before = len(lost) + sum(id_ in windows for id_ in found)
        is_sudden = before - len(found) > max(before / 2, 1 + bool(found))
        if is_sudden and self._config.fault_file and not accepts_loss:
            sudden = (
                f"{len(lost):,} of its {before:,} windows are gone at once, so they still stand."
            )
            refused.insert(0, f"{sudden} Put them back, or run `farwatch fault accept`.")
            lost = {}
        self._change({**archived, **lost, **changes}, "fault file", time_kind)
        return refused, list(self._units.behind)

    def _is_past(self, id_: str) -> bool:
        """Whether a line that has gone was only tidied away, so that its counts stand."""
        window, retention = self._faults.windows[id_], self._config.daemon.retention
        if id_ in self._open:
            return False
        has_ended = not self._has_dates or window.end <= self._clock.wall * SECOND - retention
        is_old = (
            has_ended and self._store.faults.logged(id_) <= self._clock.now - retention / SECOND
        )
        return is_old or self._is_too_old(*_stretches(window, None))

    def _change_covers(self, covers: tuple[int, int]) -> list[str]:
        pairs = zip(self._faults.covers, covers, strict=True)
        stretches = [_Stretch(min(a, b), max(a, b), None) for a, b in pairs if a != b]
        for stretch in stretches:
            is_gone = any(
                stretch.until > r.oldest and max(stretch.since, r.oldest) <= r.base
                for r in (unit.record for unit in self._units.values())
            )
            if is_gone or self._store.units.has_dropped(*stretch):
                return [f"the change to faults.covers {_TOO_OLD}"]
        self._faults.set_covers(covers)
        self._follow(list(map(self._widened, stretches)))
        return []

    def settle_through(self, body: object, by: str) -> tuple[dict[str, Any], list[str]]:
        if not isinstance(body, dict) or body.keys() - {"through", "unit"}:
            raise InputError("the body is an object: {through, unit}")
        time, time_kind = self._faults.read_time(body.get("through"), "through")
        if (name := self._faults.read_unit(body.get("unit"))) is not None:
            self._units.require(name)
        units = self._awake_in(_Stretch(ALWAYS, time, name))
        # Nobody knows the truth about the future, so such a time speaks only of the rows so far.
        is_past = time_kind is TimeKind.NUMBERS or time <= self._clock.wall * SECOND
        if name is None and is_past:
            self._store.settings.set(
                "settled", max(time, self._store.settings.get("settled", ALWAYS))
            )
        for unit in units:
            reach = NEVER if is_past else self._units.settling.reach(unit.record)
            self._units.to_change(unit.name).settle_through(min(time, reach))
        self._store.faults.note("settled", by, self._clock.wall, through=body["through"], unit=name)
        return {"units": len(units)}, [unit.name for unit in units]

    def reminders(self) -> Iterator[Problem]:
        """Of the windows that have been open for too long."""
        limit, newest = self._config.faults.remind_after, None
        for id_, logged in self._open.items():
            window = self._faults.windows[id_]
            age = (self._clock.now - logged) * SECOND if logged else NEVER
            if self._has_dates:
                if newest is None:
                    newest = max((u.record.trusted for u in self._units.values()), default=NEVER)
                # Rows that are replayed from the past make it only as old as they show it to be.
                present = self._clock.wall * SECOND
                age = min(present - window.start, max(age, newest - window.start))
            if age >= limit:
                message = (
                    f"window {id_} is still open, so its samples do not count towards FAR: "
                    f"{self._describe(id_, window)}. Close it if it is over."
                )
                yield Problem("open_fault", message, id_)

    def _describe(self, id_: str, window: LoggedFault) -> str:
        start = formatting.moment(self._faults.show(id_, window)["start"])
        return f"{formatting.stream_name(window.fault, window.unit)} since {start}"
