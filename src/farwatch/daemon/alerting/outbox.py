"""When events are released to the sinks. Rows from the past must not page for what is long over."""

from farwatch.core.specs import DAY
from farwatch.daemon.store.alerts import AlertTable

LONG_OVER = DAY
LONGEST_HOLD_SECONDS = 30


class Outbox:
    def __init__(self, table: AlertTable) -> None:
        self._table, self._added = table, table.added
        self.released = table.last()
        """The last place that sinks may read."""
        self.catching_up: set[str] = set()
        """Sources with more old rows to read, which may show that a new alert has ended."""
        self._held_since: float | None = None

    def prepare(self, now: float, has_dates: bool) -> tuple[int, int] | None:
        """Call before a commit. Returns what to `release` after it."""
        if self._table.added == self._added:
            return None
        self._held_since = self._held_since or now
        if self.catching_up and now - self._held_since < LONGEST_HOLD_SECONDS:
            return None
        if has_dates:
            self._table.mute_past(self.released, LONG_OVER)
        return self._table.last(), self._table.added

    def release(self, place: int, added: int) -> None:
        self.released, self._added, self._held_since = max(place, self.released), added, None
