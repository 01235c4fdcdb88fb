"""`stale` alerts, where the daemon's clock decides and not the samples' time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

import numpy as np

from farwatch.core.specs import DAY, SECOND
from farwatch.daemon.alerting import own
from farwatch.daemon.alerting.own import Stream
from farwatch.daemon.clock import Clock
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import Alert
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind, show_second

LEAST_SECONDS = 300
INTERVALS, BATCHES = 10, 2.5
NEARLY = 0.75
"""Streams that have been silent for this share of their limit are reported in the same message."""
_SHORTEST_WAIT_SECONDS, _LONGEST_GUESS_SECONDS = 60, 3600
_LONGEST_INTERVAL = 31 * DAY


@dataclass
class _Pulse:
    """Its moments are the clock's `uptime`."""

    good_at: float = 0.0
    changed_at: float = 0.0
    arrived_at: float | None = None
    waited_until: float = 0.0
    score: float = math.nan
    time: int | None = None
    is_fresh: bool = False
    """Whether a good score has come since the daemon started."""
    has_changed: bool = False


class Liveness:
    def __init__(
        self, samples: SampleStore, clock: Clock, firing: Iterable[Alert], earlier: Liveness | None
    ) -> None:
        self._config, self._samples, self._clock = samples.decoder.config, samples, clock
        self._pulses: dict[str, dict[str, _Pulse]] = earlier._pulses if earlier else {}
        """By unit, then by column."""
        self._last: dict[str, tuple[float, float]] = earlier._last if earlier else {}
        """By entry of the config: when a unit that has gone last had a good score, and its pace."""
        self._known_at: dict[str, float] = {
            key: earlier._known_at.get(key, clock.uptime) if earlier else 0.0
            for key in self._config.monitors
        }
        self.stale = {(a["monitor"], a["unit"]): a for a in firing if a["event"] == "stale"}

    def note(self, unit: UnitRecord, rows: Rows) -> None:
        now, intervals, step = self._clock.uptime, unit.intervals, None
        pulses = self._pulses.setdefault(unit.name, {})
        for column, times, scores in self._samples.by_column(rows):
            if not self._samples.decoder.columns.is_score(column):
                continue
            pulse = pulses.get(column) or pulses.setdefault(column, _Pulse(now, now))
            if step is None or rows.tags is not None:
                step = self._step(pulse, times, rows.time_kind, now)
            self._note_arrival(unit, column, pulse, times)
            usual = intervals.setdefault(column, 0.0)
            if step > 0:  # one long pause must not pass for the usual interval
                intervals[column] = usual + (min(step, 4 * usual) - usual) / 4 if usual else step
            pulse.time = int(times[-1])
            last = scores.item(-1)
            if last != last and len(scores := scores[scores == scores]):
                last = scores.item(-1)
            if last == last:
                # The search is rarely needed, since a live score differs from the one before.
                varies = len(scores) > 1 and (
                    abs(scores.item(-2) - last) > 0
                    or bool(np.any((scores != last) & (scores == scores)))
                )
                if varies or last != pulse.score:
                    pulse.changed_at, pulse.has_changed = now, pulse.is_fresh or varies
                pulse.good_at, pulse.score, pulse.is_fresh = now, last, True

    def _step(self, pulse: _Pulse, times: np.ndarray, time_kind: TimeKind, now: float) -> float:
        if time_kind is not TimeKind.DATES:
            return now - pulse.good_at if pulse.is_fresh else 0.0
        latest = [*([] if pulse.time is None else [pulse.time]), *times[-33:].tolist()][-33:]
        steps = [b - a for a, b in pairwise(latest) if 0 < b - a <= _LONGEST_INTERVAL]
        return float(median_high(steps)) / SECOND if steps else 0.0

    def _note_arrival(
        self, unit: UnitRecord, column: str, pulse: _Pulse, times: np.ndarray
    ) -> None:
        """Keeps the waits between batches. A wait that left a hole in the rows was an outage."""
        now, has_dates = self._clock.uptime, self._samples.time_kind is TimeKind.DATES
        if pulse.arrived_at is None:
            # The first batch is the only sign of how long the next will take.
            is_current = abs(self._clock.wall - times[-1] / SECOND) <= LEAST_SECONDS
            is_first = has_dates and is_current and column not in unit.intervals
            wait, pulse.waited_until = float(times[-1] - times[0]) / SECOND * is_first, now
            has_hole = False
        else:
            wait = now - pulse.arrived_at
            has_hole = has_dates and int(times[0]) - (pulse.time or 0) > wait * SECOND / 2
        pulse.arrived_at = now
        if wait >= _SHORTEST_WAIT_SECONDS:
            pulse.waited_until = now
            if not has_hole:
                unit.waits[column] = [*unit.waits.get(column, ()), wait][-3:]
        elif unit.waits and now - pulse.waited_until > LEAST_SECONDS:
            unit.waits.pop(column, None)  # its rows now come as they are made

    def forget(self, unit: UnitRecord, why: str) -> list[Alert]:
        """For a unit that has retired or been removed. Returns the ends of its alerts."""
        pulses, ended = self._pulses.pop(unit.name, {}), []
        for name, column, key in self._samples.decoder.columns.readers:
            if column in unit.intervals:
                last = pulses.get(column, _Pulse()).good_at, _pace(unit, column)
                self._last[key] = max(last, self._last.get(key, last))
            if alert := self.stale.pop((name, unit.name), None):
                ended.append(own.resolved(alert, show_second(self._clock.wall), why))
        return ended

    def review(self, units: Iterable[UnitRecord]) -> list[Alert]:
        """The `stale` alerts that fire or resolve now."""
        now, wall, overdue = self._clock.uptime, self._clock.wall, {}
        ended = set(self.stale)
        for stream, pulse, limits in self._streams(units):
            waits = {"silence": now - pulse.good_at, "frozen": now - pulse.changed_at}
            share, metric = max((waits[name] / limit, name) for name, limit in limits.items())
            if stream in self.stale:
                was = self.stale[stream]["metric"]
                has_recovered = (
                    pulse.has_changed if was == "frozen" and was in limits else pulse.is_fresh
                )
                if share >= NEARLY or not has_recovered:
                    ended.discard(stream)
            elif share >= NEARLY:
                overdue[stream] = share, metric, waits[metric], limits[metric]
        raised, columns = [], self._samples.decoder.columns
        known = {r.name for r in columns.readers} | self._known_at.keys() if ended else ()
        for stream in sorted(ended, key=str):
            why = None if stream[0] in known else "its monitor was removed"
            raised.append(own.resolved(self.stale.pop(stream), show_second(wall), why))
        if any(share >= 1 for share, *_ in overdue.values()):
            for stream, (_, metric, waited, limit) in overdue.items():
                self.stale[stream] = own.raised("stale", stream, metric, wall, waited, limit)
                raised.append(self.stale[stream])
        return raised

    def _streams(
        self, units: Iterable[UnitRecord]
    ) -> Iterator[tuple[Stream, _Pulse, dict[str, float]]]:
        """Every live stream, and every monitor of the config that has none."""
        unheard, never = set(self._config.monitors), _Pulse()
        for unit in units:
            pulses = self._pulses.get(unit.name, {})
            for name, column, key in self._samples.decoder.columns.readers:
                if column in unit.intervals:
                    unheard.discard(key)
                    stream = name, unit.name if self._config.input.unit else None
                    yield stream, pulses.get(column, never), self._limits(key, _pace(unit, column))
        for key in sorted(unheard):
            good_at, pace = self._last.get(key, (self._known_at[key], 0))
            yield (key, None), _Pulse(good_at), {"silence": self._limits(key, pace)["silence"]}

    def _limits(self, key: str, pace: float) -> dict[str, float]:
        monitor, resample = self._config.monitors[key], self._config.input.resample
        held = (resample and resample.max_hold) or 0  # a log of changes may rightly be quiet
        usual = max(LEAST_SECONDS, pace, held / SECOND)
        limits = {"silence": monitor.stale_after / SECOND if monitor.stale_after else usual}
        return limits | ({"frozen": monitor.frozen_after / SECOND} if monitor.frozen_after else {})


def _pace(unit: UnitRecord, column: str) -> float:
    """The seconds of silence that the way its rows come can explain."""
    wait = 0.0
    if waits := unit.waits.get(column):  # a long wait must come twice to be a habit
        wait = sorted(waits)[-2] if len(waits) > 1 else min(waits[0], _LONGEST_GUESS_SECONDS)
    return max(INTERVALS * unit.intervals[column], BATCHES * wait)
