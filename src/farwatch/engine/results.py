"""The one grader. Every interface shows the result that it gives to a stream or a monitor."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from farwatch.core.metrics import FAULTY, METRICS
from farwatch.engine.shapes import Alert, ConstraintState, Graded, Result, StreamSummary

RESULTS: tuple[Result, ...] = get_args(Result)
"""The worst first."""
ABOUT_THE_FEED = frozenset({"stale", "dead", "silent", "frozen", "patchy"})
MUCH_MISSING = 0.05
"""A stream with a larger share of bad scores, or of time in gaps, is patchy."""

Key = tuple[str, str | None]
"""A monitor and a unit."""
Finding = tuple[Result, str]


def by_stream(alerts: Iterable[Alert]) -> dict[Key, list[Alert]]:
    found = defaultdict(list)
    for alert in alerts:
        found[alert["monitor"], alert["unit"]].append(alert)
    return found


def of_stream(stream: StreamSummary, alerts: Sequence[Alert]) -> Graded:
    """The alerts are the stream's, in the time that is being judged."""
    reasons = dict([*_about_limits(stream, alerts), *_about_feed(stream)])
    findings = sorted(reasons, key=RESULTS.index)
    if not findings:
        return {"result": "ok", "reason": "within every limit", "findings": []}
    return {"result": findings[0], "reason": reasons[findings[0]], "findings": findings}


def of_monitor(streams: Sequence[Graded]) -> Graded:
    """The result of its worst stream."""
    if not streams:
        return {"result": "dead", "reason": "no score has arrived", "findings": ["dead"]}
    findings = sorted(
        {found for stream in streams for found in stream["findings"]}, key=RESULTS.index
    )
    result = findings[0] if findings else "ok"
    reasons = Counter(stream["reason"] for stream in streams if stream["result"] == result)
    ((reason, units),) = reasons.most_common(1)
    if units < len(streams):
        reason += f", on {units:,} of {len(streams):,} units"
    return {"result": result, "reason": reason, "findings": findings}


def _about_feed(stream: StreamSummary) -> Iterator[Finding]:
    feed = stream["feed"]
    if stream["stale"]:
        yield "stale", "no live score is arriving"
    if feed["first"] is None:
        is_waiting = stream["pending"] > 0
        yield (
            ("unknown", "its samples wait for their ground truth")
            if is_waiting
            else ("dead", "no good score at all")
        )
        return
    if feed["silent_since"] is not None:
        yield "silent", "its good scores stopped before its unit's last row"
    if feed["frozen_since"] is not None:
        yield "frozen", "its score stopped changing"
    if max(feed["bad_share"] or 0, feed["gap_share"] or 0) > MUCH_MISSING:
        yield "patchy", f"more than {MUCH_MISSING:.0%} of its scores are bad or missing"


def _about_limits(stream: StreamSummary, alerts: Sequence[Alert]) -> Iterator[Finding]:
    names: dict[str, dict[str | None, None]] = defaultdict(dict)
    for alert in alerts:
        names[alert["event"]][alert["constraint"]] = None
    states = stream["constraints"]
    if "confirmed" in names:
        yield "confirmed", f"broke {_limits(names['confirmed'])}"
    if "missed" in names:
        yield "missed", "missed a fault"
    if "breached" in names:
        yield "breached", f"crossed {_limits(names['breached'])}, not confirmed"
    if pending := [c["name"] for c in states if c["state"] == "pending"]:
        yield "pending", f"past {_limits(pending)}, but not yet for long enough to alert"
    if unknown := next((c for c in states if c["state"] == "unknown"), None):
        yield "unknown", _why_unknown(stream, unknown)
    if not states:
        yield "no limits", "nothing is judged"


def _why_unknown(stream: StreamSummary, constraint: ConstraintState) -> str:
    limit = _limits([constraint["name"]])
    if constraint["fault"] is not None:
        return f"{limit} was not seen to hold in fault {constraint['fault']}"
    if METRICS[constraint["metric"]].truth == FAULTY and stream["total"]["fdr"] is None:
        return f"no fault yet to test {limit}"
    return f"too few samples to show that {limit} holds"


def _limits(names: Iterable[str | None]) -> str:
    titles = sorted({METRICS[name].title if name in METRICS else str(name) for name in names})
    return f"its {' and '.join(titles)} limit{'s' * (len(titles) > 1)}"
