"""The daemon's sense of time, which a step of the system's clock does not upset."""

import time
from collections.abc import Callable

from farwatch.report.formatting import lasting

DRIFT_SECONDS = 5
DOUBT_SECONDS = 600
"""How long a step must last before it is believed."""


class Clock:
    def __init__(
        self, system: Callable[[], float] = time.time, steady: Callable[[], float] = time.monotonic
    ) -> None:
        self._system, self._steady = system, steady
        self._told, self._last = system(), steady()
        self.now = self._told
        """Never steps, also not from one start to the next. For all that is a duration."""
        self.offset = 0.0
        """The sum of the steps that `now` has left out."""
        self.uptime = 0.0
        """Seconds since the start, but for those in which rows could not be taken."""
        self.working_for = 0.0
        """The same since the last such outage."""
        self._stepped_at: float | None = None

    def resume(self, offset: float, last_seen: float) -> None:
        self.offset, self.now = offset, max(self._told + offset, last_seen)

    def read(self, is_working: bool = True) -> None:
        passed = (steady := self._steady()) - self._last
        self._told, self._last = self._system(), steady
        self.now += passed
        self.uptime += passed * is_working
        self.working_for = (self.working_for + passed) * is_working
        step = self._told - self.wall
        if abs(step) <= DRIFT_SECONDS:
            self.now, self._stepped_at = self.now + step, None
        elif self._stepped_at is None:
            self._stepped_at = self.now
        elif self.now - self._stepped_at >= DOUBT_SECONDS:
            self.offset, self._stepped_at = self.offset - step, None

    @property
    def wall(self) -> float:
        """The date, as far as it is believed."""
        return self.now - self.offset

    @property
    def latest(self) -> float:
        """The latest that the date may be."""
        return max(self.now, self.wall, self._told)

    @property
    def problem(self) -> str | None:
        if self._stepped_at is None:
            return None
        step = self._told - self.wall
        return f"the clock has stepped {lasting(abs(step))} {'ahead' if step > 0 else 'back'}"
