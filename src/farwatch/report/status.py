"""How each detector stands over the whole log, worst first, and the verdict on them all."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from farwatch.engine import Report, ranking, shapes
from farwatch.engine.results import ABOUT_THE_FEED, RESULTS
from farwatch.report import formatting

_TONES = {
    **dict.fromkeys(("stale", "dead", "silent"), "silent"),
    **dict.fromkeys(("confirmed", "missed", "standing", "unhealthy"), "critical"),
    **dict.fromkeys(("ok", "resolved", "retracted"), "ok"),
    "unknown": "unknown",
    "no limits": "none",
}


def tone(word: str) -> str:
    """Results, states and events of one tone look alike."""
    return _TONES.get(word, "warning")


class MonitorStatus(NamedTuple):
    pooled: shapes.Monitor
    streams: list[shapes.Stream]

    @property
    def bad_share(self) -> float | None:
        bad = sum(stream["skipped"]["bad_score"] for stream in self.streams)
        rows = bad + sum(stream["skipped"]["unlabelled"] for stream in self.streams)
        rows += counted(self.pooled["total"])
        return bad / rows if rows else None

    def badness(self) -> tuple[int, float]:
        total = self.pooled["total"]
        return RESULTS.index(self.pooled["result"]), -((total["far"] or 0) + (total["mar"] or 0))


def counted(total: shapes.Total) -> int:
    return total["tp"] + total["fp"] + total["fn"] + total["tn"]


def worst_first(report: Report) -> list[MonitorStatus]:
    streams = defaultdict(list)
    for stream in report["streams"]:
        streams[stream["monitor"]].append(stream)
    every = (MonitorStatus(m, streams[m["monitor"]]) for m in report["monitors"])
    return sorted(every, key=MonitorStatus.badness)


def in_rank_order(statuses: list[MonitorStatus]) -> list[MonitorStatus] | None:
    """The best first, if there are several to compare."""
    if sum(status.pooled["rank"] is not None for status in statuses) < 2:
        return None
    return sorted(statuses, key=lambda status: status.pooled["rank"] or math.inf)


def scope(streams: Sequence[shapes.StreamSummary]) -> str:
    samples = sum(counted(stream["total"]) for stream in streams)
    text = f"{formatting.count(samples, 'sample')} counted"
    if units := {stream["unit"] for stream in streams} - {None}:
        text += f" on {formatting.count(len(units), 'unit')}"
    if times := [
        t for s in streams for t in (s["feed"]["first"], s["feed"]["last"]) if t is not None
    ]:
        text += f", {formatting.moment(min(times))} to {formatting.moment(max(times))}"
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


def verdict(report: Report) -> str:
    monitors = report["monitors"]
    limits = Counter(
        next((found for found in m["findings"] if found not in ABOUT_THE_FEED), "ok")
        for m in monitors
    )
    of_all = f"of {formatting.count(len(monitors), 'detector')}"
    parts = []
    if broke := limits["confirmed"] + limits["missed"]:
        parts.append(f"{broke} {of_all} broke a limit or missed a fault.")
    if limits["standing"]:
        parts.append(f"{limits['standing']} {of_all} had an alarm that stayed on.")
    if limits["chance"]:
        parts.append(f"{limits['chance']} {of_all} did no better than chance.")
    if crossed := limits["breached"] + limits["pending"]:
        parts.append(f"{crossed} {'more' if broke else of_all} crossed a limit, not confirmed.")
    if unsound := sum(not ABOUT_THE_FEED.isdisjoint(m["findings"]) for m in monitors):
        parts.append(f"{unsound} {of_all} had a dead, frozen or patchy feed.")
    if unknown := limits["unknown"]:
        reasons = {m["reason"] for m in monitors if m["result"] == "unknown"}
        why = f": {reasons.pop()}" if len(reasons) == 1 else ""
        parts.append(f"{unknown} {of_all} cannot be judged yet{why}.")
    if limits["no limits"] == len(monitors):
        parts.append("No limits are set, so nothing was judged.")
    elif not parts:
        parts.append(f"{limits['ok']} {of_all} kept within every limit.")
    return " ".join([*parts, *_about_misses(report)])


def _about_misses(report: Report) -> Iterator[str]:
    missed = [monitor["detection"]["missed"] for monitor in report["monitors"]]
    windows = {
        (stream["unit"], window["fault"], window["start"], window["end"])
        for stream in report["streams"]
        for window in stream["fault_windows"]
    }
    faults = formatting.count(len(windows), "fault")
    if len(missed) == 1 and windows:
        yield f"It missed {missed[0]:,} of {faults}."
    elif windows:
        unseen = len(windows - ranking.caught(report["streams"]))
        each = f"{min(missed):,}" + f" to {max(missed):,}" * (max(missed) > min(missed))
        yield f"Each missed {each} of {faults}" + (
            f", and all of them {unseen:,}." if unseen else "."
        )


def fails(report: Report, level: str) -> bool:
    """For `--fail-on`. A stream with limits and no good score cannot pass."""
    failing = {"confirmed", "missed", level}
    return any(not failing.isdisjoint(m["findings"]) for m in report["monitors"]) or any(
        "dead" in stream["findings"] and "no limits" not in stream["findings"]
        for stream in report["streams"]
    )
