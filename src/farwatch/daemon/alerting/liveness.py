"""`stale` alerts: the one place where the wall clock, not the samples' time, decides."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise
from statistics import median_high

import numpy as np

from farwatch.config import Config
from farwatch.core.specs import SECOND
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import Alert
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind, show_second

LEAST_SECONDS = 300
INTERVALS = 10
NEARLY = 0.75
"""Streams that have been silent for this share of their limit are reported in the same message."""

Stream = tuple[str, str | None]


@dataclass
class _Pulse:
    good_at: float
    changed_at: float
    score: float = math.nan
    time: int | None = None
    is_fresh: bool = False
    """Whether a good score has come since the daemon started."""
    has_changed: bool = False


class Liveness:
    def __init__(
        self,
        config: Config,
        samples: SampleStore,
        firing: Iterable[Alert],
        now: float,
        earlier: Liveness | None,
    ) -> None:
        self._config, self._samples = config, samples
        self._started: float = now if earlier is None else earlier._started
        self._pulses: dict[tuple[str, str], _Pulse] = {} if earlier is None else earlier._pulses
        self.stale = {(a["monitor"], a["unit"]): a for a in firing if a["event"] == "stale"}

    def note(self, unit: UnitRecord, rows: Rows, now: float) -> None:
        intervals, step = unit.intervals, None
        for column, times, scores in self._samples.by_column(rows):
            if not self._samples.decoder.columns.is_score(column):
                continue
            pulse = self._pulses.setdefault((unit.name, column), _Pulse(now, now))
            if step is None or rows.tags is not None:
                step = self._step(pulse, times, rows.time_kind, now)
            usual = intervals.setdefault(column, 0.0)
            if step > 0:  # one long pause must not pass for the usual interval
                intervals[column] = usual + (min(step, 4 * usual) - usual) / 4 if usual else step
            pulse.time = max(int(times[-1]), pulse.time or 0)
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
        steps = [after - before for before, after in pairwise(latest) if after > before]
        return float(median_high(steps)) / SECOND if steps else 0.0

    def review(self, units: Iterable[UnitRecord], now: float) -> list[Alert]:
        """The `stale` alerts that fire or resolve now."""
        overdue, ended = {}, set(self.stale)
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
        raised: list[Alert] = []
        for stream in sorted(ended, key=str):
            alert = self.stale.pop(stream).copy()
            alert["event"], alert["time"] = "resolved", show_second(now)
            raised.append(alert)
        if any(share >= 1 for share, *_ in overdue.values()):
            for stream, (_, metric, waited, limit) in overdue.items():
                self.stale[stream] = stale_alert(stream, metric, now, waited, limit)
                raised.append(self.stale[stream])
        return raised

    def _streams(
        self, units: Iterable[UnitRecord]
    ) -> list[tuple[Stream, _Pulse, dict[str, float]]]:
        """Every stream, and every monitor of the config that has none yet."""
        found = []
        unstarted, never = set(self._config.monitors), _Pulse(self._started, self._started)
        for unit in units:
            for name, column, key in self._samples.decoder.columns.readers:
                if (interval := unit.intervals.get(column)) is not None:
                    unstarted.discard(key)
                    pulse = self._pulses.get((unit.name, column), never)
                    found.append(
                        (
                            (name, unit.name if self._config.input.unit else None),
                            pulse,
                            self._limits(key, interval),
                        )
                    )
        return found + [((key, None), never, self._limits(key, 0)) for key in sorted(unstarted)]

    def _limits(self, key: str, interval: float) -> dict[str, float]:
        monitor, resample = self._config.monitors[key], self._config.input.resample
        held = (resample and resample.max_hold) or 0  # a log of changes may rightly be quiet
        usual = max(LEAST_SECONDS, INTERVALS * interval, held / SECOND)
        limits = {"silence": monitor.stale_after / SECOND if monitor.stale_after else usual}
        return limits | ({"frozen": monitor.frozen_after / SECOND} if monitor.frozen_after else {})


def stale_alert(stream: Stream, metric: str, now: float, waited: float, limit: float) -> Alert:
    episode = blake2b(repr((stream, now)).encode(), digest_size=8).hexdigest()
    return {
        "id": f"{episode}-stale",
        "episode": episode,
        "event": "stale",
        "severity": "critical",
        "time": show_second(now),
        "since": show_second(now - waited),
        "monitor": stream[0],
        "unit": stream[1],
        "constraint": None,
        "metric": metric,
        "fault": None,
        "value": round(waited, 3),
        "limit": limit,
        "errors": None,
        "samples": None,
        "is_verdict": False,
        "suggestion": None,
    }
