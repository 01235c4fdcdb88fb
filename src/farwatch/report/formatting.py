"""Figures and alerts in words."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

from farwatch.core.metrics import ACTIVATIONS, METRICS
from farwatch.core.specs import SECOND, Constraint, Span
from farwatch.errors import listed
lazy from farwatch.engine import Alert, shapes

DASH = "-"


@lru_cache(maxsize=4096)
def percent(rate: float | None) -> str:
    """Three digits, but never rounded to a clean 0% or 100%.

    >>> [percent(rate) for rate in (None, 0, 0.00001234, 0.01234, 0.5, 0.99996, 1)]
    ['-', '0%', '0.00123%', '1.23%', '50%', '99.996%', '100%']
    """
    if rate is None:
        return DASH
    if rate in (0, 1):
        return f"{rate:.0%}"
    decimals = max(
        2 - math.floor(math.log10(100 * rate)), -math.floor(math.log10(100 * (1 - rate))), 1
    )
    return f"{100 * rate:.{decimals}f}".rstrip("0").rstrip(".") + "%"


def per_day(rate: float | None) -> str:
    """
    >>> [per_day(rate) for rate in (0, 0.004321, 2, 2.46, 1234.5)]
    ['0', '0.0043', '2', '2.5', '1,234']
    """
    if rate is None:
        return DASH
    return f"{rate:,.0f}" if rate >= 10 else f"{float(f'{rate:.2g}'):g}"


def threshold(value: float | None) -> str:
    """Every digit, since one less could give other counts. `Curve.shortest` finds a short number.

    >>> [threshold(value) for value in (3.0, 101326.25, None)]
    ['3', '101326.25', 'always alarm']
    """
    return "always alarm" if value is None or value != value else repr(value).removesuffix(".0")


def interval(bounds: shapes.Interval) -> str:
    return DASH if bounds is None else f"{percent(bounds[0])[:-1]}-{percent(bounds[1])}"


def lasting(seconds: float) -> str:
    """
    >>> [lasting(seconds) for seconds in (0, 45, 2520, 9000, 900_000)]
    ['0s', '45s', '42min', '2.5h', '10.4d']
    """
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + unit
    return f"{seconds:.3g}s"


def delay(samples: float | None, seconds: float | None) -> str:
    if samples is None:
        return DASH
    return f"{samples:,.1f}".removesuffix(".0") if seconds is None else lasting(seconds)


def moment(time: shapes.Time) -> str:
    if isinstance(time, str):
        return (
            time.replace("T", " ").removesuffix("Z").removesuffix(":00" if len(time) == 20 else "")
        )
    return f"sample {time}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def drivers(ranked: list[shapes.Driver], most: int | None = None) -> str:
    return ", ".join(
        f"{d['sensor']} {percent(round(d['share'], 2) or d['share'])}" for d in ranked[:most]
    )


def stream_name(monitor: str, unit: str | None) -> str:
    return monitor if unit is None else f"{monitor} on {unit}"


def feed_troubles(stream: shapes.StreamSummary, spellings: Iterable[str]) -> Iterator[str]:
    feed = stream["feed"]
    if feed["first"] is None:
        yield "no good score at all"
    if feed["silent_since"] is not None:
        yield f"no good score after {moment(feed['silent_since'])}"
    if feed["frozen_since"] is not None:
        yield f"score unchanged since {moment(feed['frozen_since'])}"
    if bad := stream["skipped"]["bad_score"]:
        text = f"{count(bad, 'bad score')} ({percent(feed['bad_share'])})"
        yield ": ".join(filter(None, (text, listed(spellings, most=3))))
    if (gap := feed["longest_gap"]) and feed["gap_share"] != feed["shared_gap_share"]:
        when = f"{moment(gap[0])} to {moment(gap[1])}"
        longest = "the longest " if feed["gaps"] > 1 else ""
        share = percent(feed["gap_share"])
        yield f"{count(feed['gaps'], 'gap')} ({share} of the time), {longest}{when}"


def window_delay(window: shapes.FaultWindow) -> str:
    if window["lead_samples"] is not None:
        return f"{delay(window['lead_samples'], window['lead_seconds'])} early"
    is_missed = window["delay_samples"] is None
    return "never" if is_missed else delay(window["delay_samples"], window["delay_seconds"])


def warnings(detection: shapes.Detection) -> str:
    """How many faults were warned of, and how early."""
    if not detection["warned"]:
        return DASH
    lead = detection["mean_lead_seconds"]
    text = f"{detection['warned']:,}" + (f", {lasting(lead)} early" if lead else "")
    is_luck = detection["warned_by_chance"] >= 0.5 and not detection["lead_beats_chance"]
    return f"{text} (may be luck)" if is_luck else text


def span(length: Span) -> str:
    return lasting(length.size / SECOND) if length.is_duration else count(length.size, "sample")


def limit(constraint: Constraint) -> str:
    """Such as `MAR at most 10% in each fault window`."""
    kind = constraint.kind
    bound = span(constraint.span) if kind.is_delay else measure(constraint, constraint.shown_limit)
    text = (
        f"{kind.title[0].upper()}{kind.title[1:]} at {'least' if kind.is_floor else 'most'} {bound}"
    )
    if kind.is_rate:
        text += ("", " for each fault", " in each fault window")[constraint.per]
    return text if constraint.name == constraint.metric else f"{constraint.name}: {text}"


def measure(constraint: Constraint, value: float | None) -> str:
    if constraint.kind.follows == ACTIVATIONS and value is not None:
        return f"{per_day(value)} a day"
    if value is None or not constraint.kind.is_delay:
        return percent(value)
    return lasting(value) if constraint.span.is_duration else count(int(value), "sample")


def full_sentence(alert: Alert) -> str:
    text = sentence(alert)
    if alert["event"] == "resolved" and alert["constraint"] is not None and "message" not in alert:
        text = f"back within its limit: {text}"
    return f"{text[0].upper()}{text[1:]}."


def sentence(alert: Alert) -> str:
    """What happened, without the stream's name or the time."""
    fault, value, most = alert["fault"], alert["value"], alert["limit"]
    if "message" in alert:
        return alert["message"].removesuffix(".")
    if alert["event"] == "retracted":
        return f"the {alert['constraint']} alert does not stand after a recount"
    if alert["metric"] in ("silence", "frozen"):
        if alert["event"] == "resolved":
            return "its scores are live again"
        problem = "no good score" if alert["metric"] == "silence" else "its score has not changed"
        return f"{problem} for {lasting(value or 0)}, limit {lasting(most)}"
    if alert["event"] == "missed":
        samples = alert["samples"]
        during = f"in its {count(samples, 'sample')}" if samples else "and no good score"
        return f"missed fault {fault}: no alarm {during}"
    kind = METRICS[alert["metric"]]
    if kind.follows == ACTIVATIONS:
        rate = f"{per_day(value)} a day, limit {per_day(most)} a day"
        return f"{count(alert['errors'] or 0, 'false activation')}: {rate}"
    if kind.is_delay:
        return f"slow on fault {fault}: a {kind.title} of at least {value:g}, limit {most:g}"
    text = f"{kind.title} {percent(value)}"
    if fault is not None:
        text += f" {'over all of' if alert['is_verdict'] else 'on'} fault {fault}"
    text += f" ({alert['errors']:,} {kind.errors} of {alert['samples']:,}), limit {percent(most)}"
    if suggestion := alert["suggestion"]:
        rates = f"FAR {percent(suggestion['far'])}"
        rates += "" if suggestion["mar"] is None else f", MAR {percent(suggestion['mar'])}"
        text += f". Try threshold {threshold(suggestion['threshold'])}: {rates}"
        text += " on recent scores. Check it with `calibrate`"
    return text
