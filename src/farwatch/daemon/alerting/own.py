"""Alerts that the daemon raises by itself, on its own clock."""

from hashlib import blake2b
from typing import Literal

from farwatch.engine import Alert
from farwatch.formats.times import show_second

Stream = tuple[str, str | None]


def raised(
    event: Literal["stale", "unhealthy"],
    stream: Stream,
    metric: str,
    now: float,
    lasted: float,
    limit: float,
    subject: str = "",
) -> Alert:
    episode = blake2b(repr((stream, metric, subject, now)).encode(), digest_size=8).hexdigest()
    return {
        "id": f"{episode}-{event}",
        "episode": episode,
        "event": event,
        "severity": "critical",
        "time": show_second(now),
        "since": show_second(now - lasted),
        "monitor": stream[0],
        "unit": stream[1],
        "constraint": None,
        "metric": metric,
        "fault": None,
        "value": round(lasted, 3),
        "limit": limit,
        "errors": None,
        "samples": None,
        "is_verdict": False,
        "suggestion": None,
    }


def resolved(last: Alert, time: str | float, message: str | None = None) -> Alert:
    """The event that ends an alert. A message says why, unless the trouble is simply over."""
    alert = last.copy()
    alert["event"], alert["id"], alert["time"] = "resolved", f"{last['episode']}-resolved", time
    alert["suggestion"] = None
    alert.pop("message", None)
    if message:
        alert["message"] = message
    return alert
