"""The report in the terminal: the verdict, then the worst of everything."""

from rich.console import Console
from rich.text import Text

from farwatch.engine import Alert, Report, shapes
from farwatch.engine.results import ABOUT_THE_FEED, RESULTS
from farwatch.report import advice, formatting
from farwatch.report.formatting import DASH, percent
from farwatch.report.layout import plain, print_notes, show
from farwatch.report.status import MonitorStatus, in_rank_order, scope, tone, verdict, worst_first

MOST_DETECTORS = 20
MOST_ROWS = 10
_ALWAYS, _EMPTY = ("Detector", "FAR>", "FDR>", "Caught>"), (DASH, "0", "0%")


def _style(result: str) -> str:
    styles = {"critical": "bold red", "silent": "bold red", "ok": "green", "none": ""}
    return styles.get(tone(result), "yellow")


def print_report(out: Console, report: Report, show_all: bool) -> None:
    ranked = worst_first(report)
    most = None if show_all else MOST_ROWS
    out.print(plain(verdict(report), f"bold {_style(ranked[0].pooled['result'])}"))
    out.print(plain(scope(report["streams"]), "dim"))
    for sentence in advice.sentences(report):
        out.print(plain(sentence))
    print_notes(out, report["notes"])
    _detectors(out, ranked, None if show_all else MOST_DETECTORS)
    _periods(out, report.get("periods", []))
    _unknown(out, ranked, most)
    _feeds(out, ranked, most)
    _alerts(out, report["alerts"], most)
    _faults(out, ranked, most)
    _windows(out, report["streams"], most)


def _detectors(out: Console, worst: list[MonitorStatus], most: int | None) -> None:
    best, is_wide = in_rank_order(worst), out.width >= 130
    shown = _with_the_worst(best, worst, most) if best else worst[:most]
    rows = [_detector(status, bool(best), is_wide) for status in shown]
    # A column that is empty for every detector is left out.
    headings = [h for h in rows[0] if h in _ALWAYS or any(row[h] not in _EMPTY for row in rows)]
    title = f"Detectors, {'best' if best else 'worst'} first"
    cells = ([row[heading] for heading in headings] for row in rows)
    show(out, title, [heading.lstrip() for heading in headings], cells, len(worst))


def _with_the_worst(
    best: list[MonitorStatus], worst: list[MonitorStatus], most: int | None
) -> list[MonitorStatus]:
    """A list that is cut short gives up to half of its rows to the detectors in most trouble."""
    if most is None:
        return best
    troubled = [status for status in worst[: most // 2] if status.pooled["result"] != "ok"]
    names = list(dict.fromkeys(status.pooled["monitor"] for status in troubled + best))[:most]
    return [status for status in best if status.pooled["monitor"] in names]


def _detector(status: MonitorStatus, is_ranked: bool, is_wide: bool) -> dict[str, str | Text]:
    pooled, detection = status.pooled, status.pooled["detection"]
    ranges = pooled["intervals"] if is_wide else {"far": None, "fdr": None}
    has_faults, gaps = (
        detection["windows"] > 0,
        sum(s["feed"]["gaps"] for s in status.streams if _has_own_gaps(s)),
    )
    return {
        "#>": str(pooled["rank"]) if is_ranked and pooled["rank"] else DASH,
        "Detector": pooled["monitor"],
        "Result": Text(pooled["result"], _style(pooled["result"])),
        "FAR>": percent(pooled["total"]["far"]),
        "95% range>": formatting.interval(ranges["far"]),
        "False/day>": formatting.per_day(detection["false_activations_per_day"]),
        "FDR>": percent(pooled["total"]["fdr"]),
        " 95% range>": formatting.interval(ranges["fdr"]),
        "Caught>": f"{detection['detected']}/{detection['windows']}" if has_faults else DASH,
        "Luck>": f"{detection['detected_by_chance']:,.0f}" if has_faults else DASH,
        "Delay>": formatting.delay(
            detection["mean_delay_samples"], detection["mean_delay_seconds"]
        ),
        "Warned>": formatting.warnings(detection),
        "Cost>": DASH if pooled["cost"] is None else f"{pooled['cost']:,.0f}",
        "Bad>": percent(status.bad_share),
        "Gaps>": f"{gaps:,}",
    }


def _periods(out: Console, periods: list[shapes.Period]) -> None:
    rows = (
        [
            period["monitor"],
            formatting.moment(period["start"]),
            percent(period["total"]["far"]),
            formatting.per_day((found := period["detection"])["false_activations_per_day"]),
            percent(period["total"]["fdr"]),
            f"{found['detected']}/{found['windows']}" if found["windows"] else DASH,
        ]
        for period in periods
    )
    show(out, "Periods", ["Detector", "From (UTC)>", "FAR>", "False/day>", "FDR>", "Caught>"], rows)


def _has_own_gaps(stream: shapes.Stream) -> bool:
    return (stream["feed"]["gap_share"] or 0) > stream["feed"]["shared_gap_share"]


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
        or _has_own_gaps(stream)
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
