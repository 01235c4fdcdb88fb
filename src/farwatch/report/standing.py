"""How each detector stands over the whole log, worst first, and the verdict on them all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from farwatch.engine import Alert, Report, shapes
from farwatch.report import words

MUCH_MISSING = 0.05
"""A detector with a larger share of bad scores, or of time in gaps, is not shown as sound."""


class Grade(IntEnum):
    DEAD, STALE, CONFIRMED, MISSED, SILENT, BREACHED, FROZEN, PATCHY, UNKNOWN, OK, NO_LIMITS = (
        range(11)
    )

    @cached_property
    def word(self) -> str:
        return self.name.lower().replace("_", " ")

    @cached_property
    def tone(self) -> str:
        """Grades of one tone look alike."""
        if self in (Grade.DEAD, Grade.STALE, Grade.SILENT):
            return "silent"
        if self < Grade.UNKNOWN:
            return "critical" if self < Grade.BREACHED else "warning"
        return "none" if self is Grade.NO_LIMITS else self.word


@dataclass
class Standing:
    pooled: shapes.Monitor
    streams: list[shapes.Stream]
    alerts: list[Alert]

    def __post_init__(self) -> None:
        self.feed_grade = min(map(feed_grade, self.streams), default=Grade.DEAD)
        self.limit_grade = limit_grade(self.streams, self.alerts)
        self.grade = overall(self.limit_grade, self.feed_grade)

    @property
    def bad_share(self) -> float | None:
        bad = sum(stream["skipped"]["bad_score"] for stream in self.streams)
        rows = bad + sum(stream["skipped"]["unlabelled"] for stream in self.streams)
        rows += counted(self.pooled["total"])
        return bad / rows if rows else None

    def badness(self) -> tuple[int, float]:
        total = self.pooled["total"]
        return self.grade, -((total["far"] or 0) + (total["mar"] or 0))


def counted(total: shapes.Total) -> int:
    return total["tp"] + total["fp"] + total["fn"] + total["tn"]


def overall(limits: Grade, feed: Grade) -> Grade:
    return limits if feed is Grade.OK else min(limits, feed)


def limit_grade(streams: Sequence[shapes.Glance], alerts: Sequence[Alert]) -> Grade:
    events = {alert["event"] for alert in alerts}
    for grade in (Grade.CONFIRMED, Grade.MISSED, Grade.BREACHED) if events else ():
        if grade.word in events:
            return grade
    states = [c for stream in streams for c in stream["constraints"]]
    shown = {c["name"] for c in states if c["state"] == "ok"}
    if not states:
        return Grade.NO_LIMITS
    return Grade.OK if shown == {c["name"] for c in states} else Grade.UNKNOWN


def feed_grade(stream: shapes.Glance) -> Grade:
    feed = stream["feed"]
    if feed["first"] is None:
        return Grade.DEAD
    if feed["silent_since"] is not None:
        return Grade.SILENT
    if feed["frozen_since"] is not None:
        return Grade.FROZEN
    is_patchy = max(feed["bad_share"] or 0, feed["gap_share"] or 0) > MUCH_MISSING
    return Grade.PATCHY if is_patchy else Grade.OK


def standings(report: Report) -> list[Standing]:
    streams, alerts = defaultdict(list), defaultdict(list)
    for stream in report["streams"]:
        streams[stream["monitor"]].append(stream)
    for alert in report["alerts"]:
        alerts[alert["monitor"]].append(alert)
    every = (Standing(m, streams[m["monitor"]], alerts[m["monitor"]]) for m in report["monitors"])
    return sorted(every, key=Standing.badness)


def scope(streams: Sequence[shapes.Glance]) -> str:
    samples = sum(counted(stream["total"]) for stream in streams)
    text = f"{words.count(samples, 'sample')} counted"
    if units := {stream["unit"] for stream in streams} - {None}:
        text += f" on {words.count(len(units), 'unit')}"
    if times := [
        t for s in streams for t in (s["feed"]["first"], s["feed"]["last"]) if t is not None
    ]:
        text += f", {words.moment(min(times))} to {words.moment(max(times))}"
        text += " UTC" if isinstance(times[0], str) else ""
    names = {
        "bad_score": "bad",
        "unlabelled": "unlabelled",
        "ignored": "ignored",
        "repeated": "repeated",
    }
    skipped = {word: sum(s["skipped"][key] for s in streams) for key, word in names.items()}  # type: ignore[literal-required]
    if any(skipped.values()):
        text += ". Skipped: " + ", ".join(f"{n:,} {word}" for word, n in skipped.items() if n)
    return text + "."


def verdict(ranked: list[Standing]) -> str:
    limits = Counter(standing.limit_grade for standing in ranked)
    of_all = f"of {words.count(len(ranked), 'detector')}"
    parts = []
    if broke := limits[Grade.CONFIRMED] + limits[Grade.MISSED]:
        parts.append(f"{broke} {of_all} broke a limit or missed a fault.")
    if crossed := limits[Grade.BREACHED]:
        parts.append(f"{crossed} {'more' if broke else of_all} breached a limit, not confirmed.")
    if unsound := sum(standing.feed_grade is not Grade.OK for standing in ranked):
        parts.append(f"{unsound} {of_all} had a dead, frozen or patchy feed.")
    if unknown := limits[Grade.UNKNOWN]:
        parts.append(f"{unknown} {of_all} had too few samples to show that a limit holds.")
    if limits[Grade.NO_LIMITS] == len(ranked):
        parts.append("No limits are set, so nothing was judged.")
    elif not parts:
        parts.append(f"{limits[Grade.OK]} {of_all} kept within every limit.")
    return " ".join(parts)


def fails(report: Report, level: str) -> bool:
    """For `--fail-on`. A detector with limits and no good score cannot pass."""
    events = {"confirmed", "missed"} | {level}
    is_dead = any(s["constraints"] and s["feed"]["first"] is None for s in report["streams"])
    return is_dead or any(alert["event"] in events for alert in report["alerts"])
