"""The one grader. Every interface shows the result that it gives to a stream or a monitor."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args

from farwatch.core import confidence
from farwatch.core.metrics import FAULTY, METRICS, MISSES
from farwatch.core.specs import MonitorSpec
from farwatch.engine.shapes import (
    Alert,
    ConstraintState,
    Graded,
    Monitor,
    Result,
    Stream,
    StreamSummary,
)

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


def graded(reasons: Mapping[Result, str]) -> Graded:
    findings = sorted(reasons, key=RESULTS.index)
    if not findings:
        return {"result": "ok", "reason": "within every limit", "findings": []}
    return {"result": findings[0], "reason": reasons[findings[0]], "findings": findings}


def of_stream(stream: StreamSummary, alerts: Sequence[Alert], is_now: bool = False) -> Graded:
    """The alerts are the stream's, in the time that is being judged: all of it, or just now."""
    reasons = dict([*_about_limits(stream, alerts), *_about_feed(stream)])
    if stream["events"]["is_standing" if is_now else "was_standing"]:
        is_all = stream["total"]["far"] == 1
        reasons["standing"] = (
            f"its alarm stayed on through {'all' if is_all else 'a day of'} normal time"
        )
    return graded(reasons)


def mark_if_deaf(streams: Sequence[StreamSummary], grades: Sequence[Any]) -> str | None:
    """For the streams of one monitor. If it has caught none of its faults, that comes first."""
    missed = sum(stream["events"]["missed"] for stream in streams)
    if not missed or any(stream["events"]["detected"] for stream in streams):
        return None
    reason = "missed its only fault" if missed == 1 else f"caught none of its {missed:,} faults"
    for stream, grade in zip(streams, grades, strict=True):
        if stream["events"]["missed"]:
            _add(grade, "missed", reason, outranks="confirmed")
    return reason


def grade_monitor(monitor: Monitor, spec: MonitorSpec, streams: Sequence[Stream]) -> None:
    """It has the result of its worst stream, or of its totals. Its only stream shares that."""
    found = dict(_about_totals(monitor, spec))
    deafness = mark_if_deaf(streams, streams)
    grade: Any = monitor
    grade.update(_worst(streams))
    for finding, reason in found.items():
        for each in (monitor, *streams[: len(streams) == 1]):
            if finding not in each["findings"]:
                _add(each, finding, reason)
    for each in (monitor, *streams[: len(streams) == 1]) if deafness else ():
        _add(each, "missed", str(deafness), outranks="confirmed")


def _add(grade: Any, finding: Result, reason: str, outranks: Result | None = None) -> None:
    order = [result for result in RESULTS if result != finding]
    order.insert(RESULTS.index(outranks or finding), finding)
    grade["findings"] = sorted({*grade["findings"], finding}, key=order.index)
    if grade["findings"][0] == finding:
        grade["result"], grade["reason"] = finding, reason


def _worst(streams: Sequence[Graded]) -> Graded:
    if not streams:
        return graded({"dead": "no score has arrived"})
    findings = sorted({found for s in streams for found in s["findings"]}, key=RESULTS.index)
    result = min((stream["result"] for stream in streams), key=RESULTS.index)
    reasons = Counter(stream["reason"] for stream in streams if stream["result"] == result)
    ((reason, units),) = reasons.most_common(1)
    if units < len(streams):
        reason += f", on {units:,} of {len(streams):,} units"
    return {"result": result, "reason": reason, "findings": findings}


def _about_totals(monitor: Monitor, spec: MonitorSpec) -> Iterator[Finding]:
    """Many short runs cannot hide a bad rate."""
    detection = monitor["detection"]
    closed = detection["missed"] + detection["detected"]
    intervals: Any = {
        "far": monitor["intervals"]["far"],
        **dict.fromkeys(("mar", "fdr"), monitor["intervals"]["mar"]),
        "false_activations": detection["false_activations_interval"],
        "missed_faults": confidence.interval(
            confidence.ErrorCount(detection["missed"], closed, 0, 1)
        ),
    }
    if broken := [
        c.name
        for c in spec.constraints
        if (bounds := intervals.get(c.metric)) and not c.grace.size and bounds[0] > c.error_share
    ]:
        yield "confirmed", f"broke {_limits(broken)} over all its samples"
    if detection["beats_chance"] is False:
        luck = f"{detection['detected_by_chance']:,.0f}"
        yield "chance", f"caught {detection['detected']:,} faults, where luck would catch {luck}"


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
    if feed["is_misled_by_grid"]:
        yield "unknown", "the grid of input.resample is too coarse for its alarms"
    if (
        max(feed["bad_share"] or 0, (feed["gap_share"] or 0) - feed["shared_gap_share"])
        > MUCH_MISSING
    ):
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
    if (
        METRICS[constraint["metric"]].truth == FAULTY
        and stream["total"]["fdr"] is None
        and not (stream["events"]["detected"] or stream["events"]["missed"])
    ):
        return f"no fault yet to test {limit}"
    if METRICS[constraint["metric"]].follows == MISSES:
        return f"too few faults to show that {limit} holds"
    return f"too few samples to show that {limit} holds"


def _limits(names: Iterable[str | None]) -> str:
    titles = sorted({METRICS[name].title if name in METRICS else str(name) for name in names})
    return f"its {' and '.join(titles)} limit{'s' * (len(titles) > 1)}"
