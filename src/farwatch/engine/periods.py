"""A report on part of a log. Every row before it goes through the engine, and is then left out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config
from farwatch.core.monitor import Monitor
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.totals import StreamTotals
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine.align import Batch, Samples
from farwatch.errors import InputError
from farwatch.formats import faultlog, zones
from farwatch.formats.times import TimeKind

SIZES = ("day", "week", "month")
MOST_PERIODS = 40_000
COUNTS = ["false_alarms", "normal", "misses", "faulty", "activations"]

Bounds = tuple[int, int]


class Periods:
    def __init__(self, config: Config) -> None:
        (start, end, self.by), self._zone = config.period, config.input.timezone
        if self.by not in (None, *SIZES):
            raise InputError(f"a report can be by day, week or month, and not by {self.by!r}")
        self._kinds: set[TimeKind] = set()
        self.start = self._read(config, start, "from", ALWAYS)
        self.end = self._read(config, end, "to", NEVER)
        if self.end <= self.start:
            raise InputError("the period ends before it begins")
        self.is_whole = config.period == (None, None, None)
        self.latest: dict[int, int] = {}
        """By unit, the last time in the period."""
        self._before: dict[str, NDArray[Any]] = {}
        self.counts: dict[str, dict[Bounds, NDArray[np.float64]]] = defaultdict(dict)
        """By monitor and calendar period: `COUNTS`, then the ticks of normal time."""

    def _read(self, config: Config, written: object, what: str, default: int) -> int:
        if written is None:
            return default
        ticks, time_kind = faultlog.read_time(config, written, what, self._zone)
        self._kinds.add(time_kind)
        return ticks

    def check(self, time_kind: TimeKind) -> None:
        if self._kinds - {time_kind} or (self.by and time_kind is not TimeKind.DATES):
            raise InputError(f"the period does not suit the log, whose times are {time_kind.value}")

    def split(self, batch: Batch) -> Iterator[tuple[Bounds | None, Batch]]:
        """In time order. The bounds are None for what comes before the period."""
        if self.is_whole:
            yield (ALWAYS, NEVER), batch
            return
        while batch := {c: s for c, s in batch.items() if len(s.times)}:
            first = min(int(samples.times.min()) for samples in batch.values())
            if first >= self.end:
                return
            bounds = None if first < self.start else self.around(first)
            is_in = {c: s.times < (bounds[1] if bounds else self.start) for c, s in batch.items()}
            yield bounds, {c: s.take(is_in[c]) for c, s in batch.items() if is_in[c].any()}
            batch = {c: s.take(~is_in[c]) for c, s in batch.items()}

    def around(self, time: int) -> Bounds:
        """The calendar period of a time, as far as it is reported."""
        start, end = zones.calendar_span(time, self._zone, self.by) if self.by else (ALWAYS, NEVER)
        return max(start, self.start), min(end, self.end)

    def before(self, monitor: Monitor) -> NDArray[Any] | None:
        """What `Totals` leaves out."""
        if self.start == ALWAYS:
            return None
        known = self._before.get(monitor.spec.name, StreamTotals.table(0))
        now: NDArray[Any] = monitor.totals().table
        now["first_row"], now["first_good"], now["last_good"] = self.start, NEVER, NEVER
        has_begun = np.flatnonzero(known["last_good"] != NEVER)
        now[has_begun] = known[has_begun]
        return now

    def begin(self, monitor: Monitor, samples: Samples) -> NDArray[Any]:
        """Call before the monitor takes samples of the period. Returns its totals so far."""
        codes, lasts = np.unique(samples.units[::-1], return_index=True)
        for unit, time in zip(codes.tolist(), samples.times[::-1][lasts].tolist(), strict=True):
            self.latest[unit] = max(self.latest.get(unit, ALWAYS), time)
        if (before := self.before(monitor)) is not None:
            new, streams = codes[before["last_good"][codes] == NEVER], monitor.tables.streams
            # These are no sums, so they start again. None of them bears on an alert.
            for name in ("longest_step", "bin_width", "longest_standing"):
                streams[name][new] = 0
            before["last_good"][new] = self.start
            is_good = (samples.labels & ONLY_TRUTH == 0) & ~np.isnan(samples.scores)
            np.minimum.at(before["first_good"], samples.units[is_good], samples.times[is_good])
            self._before[monitor.spec.name] = before
        return monitor.totals().table

    def add(self, monitor: Monitor, bounds: Bounds, before: NDArray[Any]) -> None:
        """Call after it has taken them."""
        if self.by:
            now, own = monitor.totals().table, self.counts[monitor.spec.name]
            added = [now[name] - before[name] for name in COUNTS]
            sums = np.sum([*added, (now["normal"] - before["normal"]) * now["mean_step"]], axis=1)
            own[bounds] = own.get(bounds, 0) + sums
            if len(own) > MOST_PERIODS:
                raise InputError(f"the log spans more than {MOST_PERIODS:,} {self.by}s")
