"""How far a unit's time has come, where any one row's time may be wrong."""

import math

import numpy as np

from farwatch.core.specs import ALWAYS, SECOND
from farwatch.daemon.clock import Clock
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.units import UnitRecord
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind

WITNESSES = 10
"""Different times that must follow a leap, before it is believed."""
_LONGEST_STEP, _INTERVALS = 60 * SECOND, 10
"""A longer step than both is a leap."""
_SKEW_SECONDS = 300
_RETRY_SECONDS = 5


class Settling:
    def __init__(self, samples: SampleStore, clock: Clock) -> None:
        self._samples, self._clock, config = samples, clock, samples.decoder.config
        self._settle, self._retention = config.faults.settle or 0, config.daemon.retention
        # An alarm may yet turn out to be a warning of a fault that begins this much later.
        self._settle += config.lead.size if config.lead and config.lead.is_duration else 0
        self.seconds = self._settle / SECOND

    @property
    def _has_dates(self) -> bool:
        return self._samples.time_kind is TimeKind.DATES

    @property
    def _present(self) -> int:
        return int((self._clock.wall + _SKEW_SECONDS) * SECOND)

    def note(self, unit: UnitRecord, rows: Rows) -> None:
        """Takes the times of new rows, and settles the rows that they have left behind."""
        times, known = rows.times, unit.newest_times
        if len(times) > WITNESSES:
            times = times[np.append(True, times[1:] != times[:-1])]
        unit.newest_times = sorted({*known, *times[-WITNESSES:].tolist()})[-WITNESSES:]
        unit.oldest, unit.arrived = min(unit.oldest, int(times[0])), self._clock.now
        if not self._has_dates or unit.newest - unit.trusted <= _LONGEST_STEP:
            unit.trusted = unit.newest
        else:
            later = np.union1d(np.array(known, np.int64), times)
            unit.trusted = self._before_doubt(unit, later[later > unit.trusted])
        if not self._settle:
            unit.settled = max(unit.settled, self.reach(unit))
        elif self._has_dates:
            unit.settled = max(unit.settled, unit.trusted - self._settle)

    def _before_doubt(self, unit: UnitRecord, times: np.ndarray) -> int:
        """The last time before a leap that has few witnesses, or that ends in the future."""
        is_first = unit.trusted == ALWAYS
        steps = np.diff(times, prepend=times[0] if is_first else unit.trusted)
        usual = max(unit.intervals.values(), default=0) * SECOND or np.median(steps)
        is_leap, is_ahead = steps > max(_LONGEST_STEP, _INTERVALS * usual), times > self._present
        is_doubted = is_leap & (is_ahead | (np.arange(len(times)) > len(times) - WITNESSES))
        is_doubted[0] |= is_first and is_ahead[0]
        cut = int(is_doubted.argmax()) if is_doubted.any() else len(times)
        return int(times[cut - 1]) if cut else unit.trusted

    def reach(self, unit: UnitRecord) -> int:
        """The newest time, unless that is a stray one in the future."""
        return unit.trusted if self._has_dates and unit.newest > self._present else unit.newest

    def by_arrival(self, unit: UnitRecord) -> tuple[int, float]:
        """The time up to which all rows have waited long enough, and when to look again."""
        now, samples = self._clock.now, self._samples
        waited = samples.newest_arrived_by(unit.id, unit.settled, now - self.seconds)
        through = unit.settled if waited is None else waited
        is_witnessed = len(unit.newest_times) == WITNESSES and unit.newest_times[0] > unit.trusted
        if self._has_dates and through > self._present and not is_witnessed:
            through = min(through, unit.trusted)
        if waiting := samples.first_arrived_after(unit.id, unit.settled, now - self.seconds):
            return min(through, waiting[0] - 1), waiting[1] + self.seconds
        return through, now + _RETRY_SECONDS if unit.newest > through else math.inf

    def oldest_changeable(self, unit: UnitRecord) -> int:
        """The earliest time that can still be recounted."""
        if not self._has_dates or not unit.newest_times:
            return unit.base + 1
        newest = max(unit.trusted, min(unit.newest_times[0], self._present))
        return max(unit.base + 1, newest - self._retention)
