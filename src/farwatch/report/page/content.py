"""The report as the page shows it: worst first, in words, and cut to what a page can hold."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from farwatch.core.specs import MonitorSpec
from farwatch.engine import Alert, Report, shapes
from farwatch.formats.names import natural_key
from farwatch.report import standing, words
from farwatch.report.standing import Grade
from farwatch.report.words import DASH, percent

MOST_STREAMS = 5000
MOST_ROWS = 2000
MOST_CELLS = 10_000
MOST_SPANS = 2000

Key = tuple[str, str | None]
View = dict[str, Any]

_WHY = {
    Grade.CONFIRMED: "broke a limit",
    Grade.MISSED: "missed a fault",
    Grade.BREACHED: "crossed a limit, not confirmed",
    Grade.UNKNOWN: "too few samples to tell",
    Grade.OK: "within its limits",
    Grade.NO_LIMITS: "nothing is judged",
}


def key_of(entry: shapes.Glance | Alert) -> Key:
    return entry["monitor"], entry["unit"]


def by_stream(alerts: Iterable[Alert]) -> dict[Key, list[Alert]]:
    found = defaultdict(list)
    for alert in alerts:
        found[key_of(alert)].append(alert)
    return found


def overview(streams: Sequence[shapes.Glance], alerts: Iterable[Alert], is_live: bool) -> View:
    """A replay is judged on all its alerts, and a live plant on the current ones."""
    counting = by_stream(alerts)
    rows = [_stream_row(stream, counting.pop(key_of(stream), []), is_live) for stream in streams]
    rows += [
        _unheard(key) for key, own in counting.items() if any(a["event"] == "stale" for a in own)
    ]
    rows.sort(key=lambda row: (row["rank"], -row["badness"]))
    return {
        "verdict": _verdict(rows),
        "tone": rows[0]["tone"] if rows else "unknown",
        "scope": standing.scope(streams),
        "states": [
            {"state": Grade(rank).word, "tone": Grade(rank).tone, "count": count}
            for rank, count in Counter(row["rank"] for row in rows).items()
        ],
        "streams": rows,
    }


def faults(report: Report) -> View:
    return {
        "monitors": [
            {"monitor": m["monitor"], "matrix": _matrix(m["total"], m["intervals"])}
            for m in report["monitors"][:MOST_STREAMS]
        ],
        "heat": _heat([each.pooled for each in standing.standings(report)]),
        "windows": _windows(report["streams"], MOST_ROWS),
    }


def _stream_row(stream: shapes.Glance, alerts: list[Alert], is_live: bool) -> View:
    grade = standing.overall(standing.limit_grade([stream], alerts), standing.feed_grade(stream))
    states, total = stream["constraints"], stream["total"]
    why = _WHY.get(grade) or "; ".join(words.feed_troubles(stream, ()))
    untested = {c["metric"] for c in states if c["state"] != "ok"}
    if stream["stale"]:
        stale = next(alert for alert in alerts if alert["event"] == "stale")
        lack = "no good score" if stale["metric"] == "silence" else "no change in its score"
        grade, why = Grade.STALE, f"{lack} since {words.moment(stale['since'])} UTC"
    elif grade is Grade.DEAD and stream["pending"]:
        grade, why = Grade.UNKNOWN, "its samples wait for their ground truth"
    elif (
        grade is Grade.UNKNOWN
        and total["fdr"] is None
        and "far" not in untested
        and any(c["metric"] == "far" for c in states)
    ):
        grade, why = Grade.OK, "FAR is within its limit. No fault yet"
    elif grade in (Grade.CONFIRMED, Grade.BREACHED):
        names = dict.fromkeys(_title(a["constraint"]) for a in alerts if a["event"] == grade.word)
        why = why.replace("a limit", f"its {' and '.join(names)} limit")
    far = _figure(stream, "far", [c["limit"] for c in states if c["metric"] == "far"], is_live)
    mar_limits = [
        c["limit"] if c["metric"] == "mar" else round(1 - c["limit"], 12)
        for c in states
        if c["metric"] in ("mar", "fdr")
    ]
    mar, bad = _figure(stream, "mar", mar_limits, is_live), stream["feed"]["bad_share"]
    return _standing_row(key_of(stream), grade, why) | {
        "badness": (far["value"] or 0) + (mar["value"] or 0),
        "far": far,
        "mar": mar,
        "bad": {"value": bad, "text": percent(bad)},
        "pending": stream["pending"],
    }


def _figure(stream: Any, rate: str, limits: list[float], is_live: bool) -> View:
    total, rolling, limit = (
        stream["total"][rate],
        stream["rolling"][rate],
        min(limits, default=None),
    )
    provisional = stream["provisional"] and stream["provisional"]["rolling"][rate]
    details = [] if limit is None else [f"limit {percent(limit)}"]
    if total != rolling:
        details.append(f"in all {percent(total)}" if is_live else f"at the end {percent(rolling)}")
    return {
        "value": rolling if is_live else total,
        "text": percent(rolling if is_live else total),
        "limit": limit,
        "detail": ", ".join(details),
        "provisional": None if provisional in (None, rolling) else percent(provisional),
    }


def _title(constraint: str | None) -> str:
    return str(constraint).upper() if constraint in ("far", "mar", "fdr") else str(constraint)


def _standing_row(key: Key, grade: Grade, why: str) -> View:
    names = {"monitor": key[0], "unit": key[1]}
    return names | {"state": grade.word, "tone": grade.tone, "rank": int(grade), "why": why}


def _unheard(key: Key) -> View:
    """A monitor that has had no stream at all."""
    nothing = dict.fromkeys(("far", "mar", "bad"), {"value": None, "text": DASH})  # noqa: RUF024
    return _standing_row(key, Grade.STALE, "no score has ever arrived") | nothing | {"badness": 0}


def _verdict(rows: list[View]) -> str:
    of_all = f"of {words.count(len(rows), 'stream')}"
    tones = Counter(row["tone"] for row in rows)
    if troubled := len(rows) - tones["ok"] - tones["unknown"] - tones["none"]:
        return f"{troubled:,} {of_all} {'needs' if troubled == 1 else 'need'} attention."
    if not rows:
        return "No scores have arrived yet."
    if tones["unknown"]:
        return f"{tones['unknown']:,} {of_all} cannot be judged yet."
    return f"{tones['ok']:,} {of_all} within every limit." if tones["ok"] else "No limits are set."


def _matrix(total: Any, intervals: Any) -> View:
    names = {"far": "FAR", "fdr": "FDR", "mar": "MAR", "precision": "Precision", "f1": "F1"}
    return {key: total[key] for key in ("tp", "fp", "fn", "tn")} | {
        "rates": [
            [name, percent(total[key]), intervals.get(key) and words.interval(intervals[key])]
            for key, name in names.items()
        ]
    }


def _heat(monitors: list[shapes.Monitor]) -> View:
    rates = defaultdict(list)
    for fault in (fault for monitor in monitors for fault in monitor["faults"]):
        rates[fault["fault"]].append(fault["fdr"] or 0)
    names = heapq.nsmallest(200, rates, key=lambda name: sum(rates[name]) / len(rates[name]))
    names.sort(key=natural_key)
    shown = monitors[: MOST_CELLS // max(len(names), 1)]

    def cells(monitor: shapes.Monitor) -> list[Any]:
        own = {
            f["fault"]: [f["fdr"], percent(f["fdr"]), f"{f['detected']} of {f['windows']} caught"]
            for f in monitor["faults"]
        }
        return [own.get(name) for name in names]

    return {
        "faults": names,
        "rows": [{"monitor": monitor["monitor"], "cells": cells(monitor)} for monitor in shown],
        "is_cut": len(names) < len(rates) or len(shown) < len(monitors),
    }


def _windows(streams: Sequence[shapes.Stream], most: int) -> View:
    every = [(stream, window) for stream in streams for window in stream["fault_windows"]]
    rows = [
        {
            "monitor": stream["monitor"],
            "unit": stream["unit"],
            "fault": w["fault"],
            "start": w["start"],
            "when": words.moment(w["start"]),
            "until": ", still open" if w["end"] is None else f" to {words.moment(w['end'])}",
            "fdr": [w["fdr"], percent(w["fdr"])],
            "delay": [w["delay_samples"], words.window_delay(w)],
            "far_before": [w["far_before"], percent(w["far_before"])],
            "drivers": words.drivers(w.get("drivers", []), most=3),
        }
        for stream, w in heapq.nsmallest(most, every, key=lambda e: (e[1]["fdr"] or 0, -e[1]["fn"]))
    ]
    return {"rows": rows, "total": len(every)}


def history(alerts: Sequence[Alert], most: int) -> View:
    """Newest first. Where there are too many, warnings go before critical ones do."""
    kept = sorted(range(len(alerts)), key=lambda at: alerts[at]["severity"] == "critical")[-most:]
    rows = [
        {
            "monitor": a["monitor"],
            "unit": a["unit"],
            "time": a["time"],
            "when": words.moment(a["time"]),
            "event": a["event"],
            "tone": Grade[a["event"].upper()].tone
            if a["event"] not in ("resolved", "retracted")
            else "ok",
            "is_far": a["metric"] in ("far", "silence", "frozen"),
            "sentence": words.full_sentence(a),
        }
        for a in (alerts[at] for at in sorted(kept, reverse=True))
    ]
    return {"rows": rows, "total": len(alerts)}


def stream_detail(
    stream: shapes.Stream,
    spec: MonitorSpec,
    alerts: Sequence[Alert],
    series: View | None,
    most: int,
) -> View:
    """`most` bounds each of its lists."""
    rates = [c for c in spec.constraints if c.metric != "delay"]
    windows = heapq.nsmallest(
        min(4 * most, MOST_SPANS), stream["fault_windows"], key=lambda w: w["fdr"] or 0
    )
    ahead = stream["provisional"]
    return {
        "threshold": spec.threshold,
        "window": words.span(spec.window),
        "series": series,
        "spans": [[w["fault"], w["start"], w["end"]] for w in windows],
        "limits": [
            {
                "is_far": c.metric == "far",
                "level": float(c.error_limit if c.metric == "far" else 1 - c.error_limit),
                "text": words.limit(c),
            }
            for c in rates
        ],
        "constraints": [
            {
                "name": words.limit(
                    own := next(c for c in spec.constraints if c.name == s["name"])
                ),
                "fault": s["fault"],
                "state": s["state"],
                "tone": Grade[s["state"].upper()].tone,
                "value": words.measure(own, s["value"]),
            }
            for s in stream["constraints"][:most]
        ],
        "matrix": _matrix(stream["total"], stream["intervals"]),
        "provisional": ahead and _matrix(ahead["total"], {}),
        "troubles": list(words.feed_troubles(stream, {}))
        if not stream["pending"] or stream["feed"]["first"] is not None
        else [],
        "windows": _windows([stream], most),
        "alerts": history(alerts, most),
    }
