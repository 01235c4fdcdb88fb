"""Alerts as a message for people."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from urllib.parse import urlencode

from farwatch.engine import Alert
from farwatch.report import formatting

MOST_LINES = 20


def title(alerts: Sequence[Alert]) -> str:
    """It holds no user's text, since not every service escapes a title."""
    counts = Counter(alert["event"] for alert in alerts)
    return "farwatch: " + ", ".join(f"{count:,} {event}" for event, count in counts.items())


def line(alert: Alert) -> str:
    name, since = (
        formatting.stream_name(alert["monitor"], alert["unit"]),
        formatting.moment(alert["since"]),
    )
    zone = " UTC" if isinstance(alert["since"], str) else ""
    return f"{alert['event']}: {name}: {formatting.sentence(alert)}. Since {since}{zone}."


def link(alert: Alert, page: str) -> str:
    """To the stream's page in the dashboard."""
    if "subject" in alert:
        return page
    names = {"monitor": alert["monitor"], "unit": alert["unit"]}
    return f"{page}#stream?{urlencode({k: v for k, v in names.items() if v is not None})}"


def body(alerts: Sequence[Alert], page: str) -> str:
    lines = [f"{line(alert)} {link(alert, page)}" for alert in alerts[:MOST_LINES]]
    if len(alerts) > MOST_LINES:
        lines.append(f"... and {len(alerts) - MOST_LINES:,} more.")
    breaching = defaultdict(set)
    for alert in alerts:
        if alert["metric"] == "far" and alert["event"] in ("breached", "confirmed"):
            breaching[alert["unit"]].add(alert["monitor"])
    for unit, monitors in list(breaching.items())[:MOST_LINES]:
        if len(monitors) > 1:
            where = "" if unit is None else f" on {unit}"
            lines.append(
                f"{len(monitors)} detectors{where} broke their FAR limits together. "
                "A real fault may not have been logged yet."
            )
    return "\n".join(map(_inert, lines))


def _inert(text: str) -> str:
    """Keeps a name from starting a new line, or from mentioning a whole chat channel."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).replace("@", "@\u200b").replace("<!", "<\u200b!")
