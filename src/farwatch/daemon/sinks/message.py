"""Alerts as a message for people. It leads with what still needs them."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from urllib.parse import urlencode

from farwatch.engine import Alert
from farwatch.report import formatting

MOST_LINES = 20
MOST_BYTES = 8000
_LONGEST_LINE = 1000
ENDINGS = ("resolved", "retracted")


def title(alerts: Sequence[Alert]) -> str:
    """It holds no user's text, since not every service escapes a title."""
    counts = Counter(alert["event"] for alert in alerts)
    return "farwatch: " + ", ".join(f"{count:,} {event}" for event, count in counts.items())


def line(alert: Alert) -> str:
    name = formatting.stream_name(alert["monitor"], alert["unit"])
    since = formatting.moment(alert["since"]) + (" UTC" if isinstance(alert["since"], str) else "")
    return f"{alert['event']}: {name}: {formatting.sentence(alert)}. Since {since}."


def link(alert: Alert, page: str) -> str:
    """To the stream's page in the dashboard."""
    if "subject" in alert:
        return page
    names = {"monitor": alert["monitor"], "unit": alert["unit"]}
    return f"{page}#stream?{urlencode({k: v for k, v in names.items() if v is not None})}"


def body(
    alerts: Sequence[Alert],
    ended: Container[str],
    page: str,
    most_bytes: int = MOST_BYTES,
    most_lines: int = MOST_LINES,
) -> str:
    """One line for each episode, as far as they fit. `ended` holds the episodes that are over."""
    latest = list({alert["episode"]: alert for alert in alerts}.values())
    latest.sort(key=lambda a: (a["episode"] in ended, a["is_verdict"], a["severity"] != "critical"))
    lines = [
        _inert(f"{'(over) ' * _is_outdated(a, ended)}{line(a)} {link(a, page)}")[:_LONGEST_LINE]
        for a in latest[:most_lines]
    ]
    hints = list(map(_inert, _hints([a for a in latest if a["episode"] not in ended])))
    while True:
        rest = _rest(latest[len(lines) :], ended)
        text = "\n".join([*lines, *rest, *hints])
        if len(text.encode(errors="replace")) <= most_bytes:
            return text
        if len(lines) > 1 and (not hints or len(lines) > 3):
            lines.pop()
        elif hints:
            hints.pop()
        else:
            tail = "".join(f"\n{part}" for part in rest)
            head = lines[0].encode(errors="replace")[: max(most_bytes - len(tail), 0)]
            return (head.decode(errors="ignore") + tail)[:most_bytes]


def _is_outdated(alert: Alert, ended: Container[str]) -> bool:
    return alert["episode"] in ended and alert["event"] not in ENDINGS


def _rest(alerts: Sequence[Alert], ended: Container[str]) -> list[str]:
    over = sum(alert["episode"] in ended for alert in alerts)
    counts = {"more": len(alerts) - over, "that have ended": over}
    parts = [f"{count:,} {what}" for what, count in counts.items() if count]
    return [f"... and {', and '.join(parts)}."] if parts else []


def _hints(alerts: Sequence[Alert]) -> Iterator[str]:
    breaching = defaultdict(set)
    for alert in alerts:
        if alert["metric"] == "far":
            breaching[alert["unit"]].add(alert["monitor"])
    for unit, monitors in list(breaching.items())[:MOST_LINES]:
        if len(monitors) > 1:
            where = "" if unit is None else f" on {unit}"
            yield (
                f"{len(monitors)} detectors{where} broke their FAR limits together. "
                "A real fault may not have been logged yet."
            )


def _inert(text: str) -> str:
    """Keeps a name from starting a new line, or from mentioning a whole chat channel."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).replace("@", "@\u200b").replace("<!", "<\u200b!")
