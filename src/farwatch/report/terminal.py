"""The report in the terminal: the verdict, then the worst of everything."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from farwatch.engine import Alert, Report, shapes
from farwatch.engine.results import ABOUT_THE_FEED, RESULTS
from farwatch.report import formatting
from farwatch.report.formatting import DASH, percent
from farwatch.report.layout import plain, print_notes, show
from farwatch.report.status import MonitorStatus, scope, tone, verdict, worst_first

MOST_DETECTORS = 20
MOST_ROWS = 10


def _style(result: str) -> str:
    styles = {"critical": "bold red", "silent": "bold red", "ok": "green", "none": ""}
    return styles.get(tone(result), "yellow")


def print_report(out: Console, report: Report, show_all: bool) -> None:
    ranked = worst_first(report)
    most = None if show_all else MOST_ROWS
    out.print(plain(verdict(report["monitors"]), f"bold {_style(ranked[0].pooled['result'])}"))
    out.print(plain(scope(report["streams"]), "dim"))
    print_notes(out, report["notes"])
    _detectors(out, ranked, None if show_all else MOST_DETECTORS)
    _unknown(out, ranked, most)
    _feeds(out, ranked, most)
    _alerts(out, report["alerts"], most)
    _faults(out, ranked, most)
    _windows(out, report["streams"], most)


def _detectors(out: Console, ranked: list[MonitorStatus], most: int | None) -> None:
    is_wide = out.width >= 110

    def row(status: MonitorStatus) -> Iterator[str | Text]:
        pooled = status.pooled
        detection, per_day = pooled["detection"], pooled["detection"]["false_activations_per_day"]
        yield pooled["monitor"]
        yield Text(pooled["result"], _style(pooled["result"]))
        yield percent(pooled["total"]["far"])
        if is_wide:
            yield formatting.interval(pooled["intervals"]["far"])
        yield (
            DASH
            if per_day is None
            else f"{per_day:,.{0 if per_day >= 100 else 1 if per_day >= 1 else 2}f}"
        )
        yield percent(pooled["total"]["fdr"])
        if is_wide:
            yield formatting.interval(pooled["intervals"]["fdr"])
        yield f"{detection['detected']}/{detection['windows']}" if detection["windows"] else DASH
        yield formatting.delay(detection["mean_delay_samples"], detection["mean_delay_seconds"])
        yield percent(status.bad_share)
        yield f"{sum(stream['feed']['gaps'] for stream in status.streams):,}"

    band = ["95% range>"] * is_wide
    headings = [
        "Detector",
        "Result",
        "FAR>",
        *band,
        "False/day>",
        "FDR>",
        *band,
        "Caught>",
        "Delay>",
    ]
    rows = (list(row(status)) for status in ranked[:most])
    show(out, "Detectors, worst first", [*headings, "Bad>", "Gaps>"], rows, len(ranked))


def _feed_rank(stream: shapes.Stream) -> int:
    found = ABOUT_THE_FEED.intersection(stream["findings"])
    return min(map(RESULTS.index, found), default=len(RESULTS))


def _unknown(out: Console, ranked: list[MonitorStatus], most: int | None) -> None:
    rows = [[m["monitor"], m["reason"]] for m, _ in ranked if m["result"] == "unknown"]
    if len({reason for _, reason in rows}) > 1:  # the verdict gives a single reason
        show(out, "Not judged yet", ["Detector", "Why"], rows[:most], len(rows))


def _feeds(out: Console, ranked: list[MonitorStatus], most: int | None) -> None:
    troubled = [
        (stream, status)
        for status in ranked
        for stream in status.streams
        if _feed_rank(stream) < len(RESULTS)
        or stream["feed"]["gaps"]
        or stream["skipped"]["bad_score"]
    ]
    troubled.sort(key=lambda pair: (_feed_rank(pair[0]), -(pair[0]["feed"]["bad_share"] or 0)))
    rows = (
        [
            formatting.stream_name(stream["monitor"], stream["unit"]),
            "; ".join(formatting.feed_troubles(stream, status.pooled["bad_scores"])),
        ]
        for stream, status in troubled[:most]
    )
    show(out, "Gaps and bad scores", ["Stream", "What is missing"], rows, len(troubled))


def _alerts(out: Console, alerts: list[Alert], most: int | None) -> None:
    """One row for each episode, told by its gravest event."""
    gravest: dict[str, tuple[int, Alert]] = {}
    ends: dict[str, str] = {}
    for index, alert in enumerate(alerts):
        if alert["event"] != "resolved":
            gravest[alert["episode"]] = index, alert
        if alert["event"] == "resolved" or alert["is_verdict"]:
            ends[alert["episode"]] = (
                formatting.moment(alert["time"]) if alert["event"] == "resolved" else ""
            )
    chosen = sorted(
        gravest.values(),
        key=lambda e: (e[1]["severity"] != "critical", e[1]["episode"] in ends, -e[0]),
    )

    def row(alert: Alert) -> list[str | Text]:
        end = ends.get(alert["episode"])
        outcome = ". Still firing." if end is None else f". Resolved {end}." if end else "."
        style = "red" if alert["severity"] == "critical" else "yellow"
        name = formatting.stream_name(alert["monitor"], alert["unit"])
        return [
            formatting.moment(alert["time"]),
            Text(alert["event"], style),
            f"{name}: {formatting.sentence(alert)}{outcome}",
        ]

    rows = (row(alert) for _, alert in sorted(chosen[:most], key=lambda e: e[0]))
    title = "Alerts" if most is None or len(chosen) <= most else "Alerts, the gravest"
    show(out, title, ["Time>", "Event>", "What happened"], rows, len(chosen))


def _faults(out: Console, ranked: list[MonitorStatus], most: int | None) -> None:
    faults = [(s.pooled["monitor"], fault) for s in ranked for fault in s.pooled["faults"]]
    if all(fault["windows"] == 1 for _, fault in faults):
        return  # the windows say it all
    faults.sort(key=lambda pair: pair[1]["fdr"] or 0)
    rows = (
        [name, f["fault"], percent(f["fdr"]), percent(f["mar"]), f"{f['detected']}/{f['windows']}"]
        for name, f in faults[:most]
    )
    headings = ["Detector", "Fault", "FDR>", "MAR>", "Caught>"]
    show(out, "Faults, least detected first", headings, rows, len(faults))


def _windows(out: Console, streams: list[shapes.Stream], most: int | None) -> None:
    windows = [(stream, window) for stream in streams for window in stream["fault_windows"]]
    has_drivers = any("drivers" in window for _, window in windows)
    windows.sort(key=lambda pair: (pair[1]["fdr"] or 0, -pair[1]["fn"]))
    rows = (
        [
            formatting.stream_name(stream["monitor"], stream["unit"]),
            w["fault"],
            formatting.moment(w["start"]),
            percent(w["fdr"]),
            percent(w["mar"]),
            formatting.window_delay(w),
            percent(w["far_before"]),
            *[formatting.drivers(w.get("drivers", []), most=3)] * has_drivers,
        ]
        for stream, w in windows[:most]
    )
    headings = ["Stream", "Fault", "Start>", "FDR>", "MAR>", "Delay>", "FAR before>"]
    headings += ["Driven by"] * has_drivers
    show(out, "Fault windows, least detected first", headings, rows, len(windows))
