"""`unhealthy` alerts, on the daemon's own problems."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from farwatch.daemon.alerting import own
from farwatch.daemon.clock import Clock
from farwatch.engine import Alert
from farwatch.formats.times import show_second

Kind = Literal["store", "source", "sink", "config", "fault_file", "clock", "open_fault"]
KINDS: tuple[Kind, ...] = get_args(Kind)
LONGEST_CALM_SECONDS = 60
"""A problem must stay away for a while, so that one which comes and goes is one alert."""


class Problem(NamedTuple):
    metric: Kind
    message: str
    subject: str = ""
    """The name of the source or the sink, or the id of the window."""


class Health:
    def __init__(self, firing: Iterable[Alert], now: float) -> None:
        self.firing = {(a["metric"], a["subject"]): a for a in firing if "subject" in a}
        self.unstored: list[Alert] = []
        """Events that wait for the store. While it fails, the sinks take them from here."""
        self._since = dict.fromkeys(self.firing, now)
        self._gone_since: dict[tuple[str, str], float] = {}

    def review(self, problems: Iterable[Problem], clock: Clock, patience: float) -> None:
        now, calm = clock.now, min(patience, LONGEST_CALM_SECONDS)
        present = {(str(problem.metric), problem.subject): problem for problem in problems}
        self._gone_since = (
            dict.fromkeys(self._since.keys() - present.keys(), now) | self._gone_since
        )
        for key, gone in list(self._gone_since.items()):
            if now - gone >= (calm if key in self.firing else calm / 6):
                del self._since[key], self._gone_since[key]
                if alert := self.firing.pop(key, None):
                    message = f"this is over: {alert.get('message')}"
                    self.unstored.append(own.resolved(alert, show_second(clock.wall), message))
        for key, (metric, message, subject) in present.items():
            self._gone_since.pop(key, None)
            first = self._since.setdefault(key, now)
            if key not in self.firing and now - first >= patience:
                stream = "farwatch", None
                alert = own.raised(
                    "unhealthy", stream, metric, clock.wall, now - first, patience, subject
                )
                alert["message"], alert["subject"] = message, subject
                self.firing[key] = alert
                self.unstored.append(alert)
