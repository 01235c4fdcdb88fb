"""How each detector stands over the whole log, worst first, and the verdict on them all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from farwatch.engine import Report, shapes
from farwatch.engine.results import ABOUT_THE_FEED, RESULTS
from farwatch.report import formatting

_TONES = {
    **dict.fromkeys(("stale", "dead", "silent"), "silent"),
    **dict.fromkeys(("confirmed", "missed"), "critical"),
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


def verdict(monitors: Sequence[shapes.Monitor]) -> str:
    limits = Counter(
        next((found for found in m["findings"] if found not in ABOUT_THE_FEED), "ok")
        for m in monitors
    )
    of_all = f"of {formatting.count(len(monitors), 'detector')}"
    parts = []
    if broke := limits["confirmed"] + limits["missed"]:
        parts.append(f"{broke} {of_all} broke a limit or missed a fault.")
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
    return " ".join(parts)


def fails(report: Report, level: str) -> bool:
    """For `--fail-on`. A stream with limits and no good score cannot pass."""
    failing = {"confirmed", "missed", level}
    return any(
        not failing.isdisjoint(found) or ("dead" in found and "no limits" not in found)
        for found in (stream["findings"] for stream in report["streams"])
    )
