"""The report as the page shows it: worst first, in words, and cut to what a page can hold."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from farwatch.core.metrics import ERROR_RATES, METRICS, NORMAL
from farwatch.core.specs import MonitorSpec
from farwatch.engine import Alert, Report, shapes
from farwatch.engine.results import ABOUT_THE_FEED, RESULTS, Key
from farwatch.formats.names import natural_key
from farwatch.report import formatting, status
from farwatch.report.formatting import DASH, percent

MOST_STREAMS = 5000
MOST_ROWS = 2000
MOST_CELLS = 10_000
MOST_SPANS = 2000

View = dict[str, Any]


def key_of(entry: shapes.StreamSummary | Alert) -> Key:
    return entry["monitor"], entry["unit"]


def overview(
    streams: Sequence[shapes.StreamSummary],
    grades: Sequence[shapes.Graded],
    stale: Mapping[Key, Alert] | None = None,
) -> View:
    """A live plant has `stale`, which holds the alerts of that event that are firing."""
    is_live, unseen = stale is not None, dict(stale or {})
    rows = [
        _stream_row(stream, graded, unseen.pop(key_of(stream), None), is_live)
        for stream, graded in zip(streams, grades, strict=True)
    ]
    rows += (_unheard(key, alert) for key, alert in unseen.items())
    rows.sort(key=lambda row: (row["rank"], -row["badness"]))
    return {
        "verdict": _verdict(rows),
        "tone": rows[0]["tone"] if rows else "unknown",
        "scope": status.scope(streams),
        "states": [
            {"state": state, "tone": status.tone(state), "count": count}
            for state, count in Counter(row["state"] for row in rows).items()
        ],
        "streams": rows,
    }


def faults(report: Report) -> View:
    return {
        "monitors": [
            {"monitor": m["monitor"], "matrix": _matrix(m["total"], m["intervals"])}
            for m in report["monitors"][:MOST_STREAMS]
        ],
        "heat": _heat([each.pooled for each in status.worst_first(report)]),
        "windows": _windows(report["streams"], MOST_ROWS),
        "detectors": detectors(report),
    }


def detectors(report: Report) -> list[View]:
    """Over all their units, the best first. Nothing where the streams say it all."""
    worst = status.worst_first(report)
    best = status.in_rank_order(worst)
    shown = best or (worst if len(report["streams"]) > len(worst) else [])
    return [
        _result_row((m["monitor"], None), m["result"], m["reason"])
        | {
            "place": m["rank"],
            "caught": [(found := m["detection"])["detected"], _caught(found)],
            "luck": [
                luck := found["detected_by_chance"],
                f"{luck:,.0f}" if found["windows"] else DASH,
            ],
            "per_day": [rate := found["false_activations_per_day"], formatting.per_day(rate)],
            "far": [m["total"]["far"], percent(m["total"]["far"])],
            "fdr": [m["total"]["fdr"], percent(m["total"]["fdr"])],
            "warned": [found["warned"], formatting.warnings(found)],
            "cost": [m["cost"], DASH if m["cost"] is None else f"{m['cost']:,.0f}"],
        }
        for m, _ in shown[:MOST_STREAMS]
    ]


def periods(report: Report) -> list[View]:
    return [
        {
            "monitor": p["monitor"],
            "start": [p["start"], formatting.moment(p["start"])],
            "caught": [(found := p["detection"])["detected"], _caught(found)],
            "per_day": [rate := found["false_activations_per_day"], formatting.per_day(rate)],
            "far": [p["total"]["far"], percent(p["total"]["far"])],
            "fdr": [p["total"]["fdr"], percent(p["total"]["fdr"])],
        }
        for p in report.get("periods", [])[:MOST_CELLS]
    ]


def _caught(detection: shapes.Detection) -> str:
    return (
        f"{detection['detected']:,} of {detection['windows']:,}" if detection["windows"] else DASH
    )


def _stream_row(
    stream: shapes.StreamSummary, graded: shapes.Graded, stale: Alert | None, is_live: bool
) -> View:
    why = graded["reason"]
    if stale:
        lack = "no good score" if stale["metric"] == "silence" else "no change in its score"
        why = f"{lack} since {formatting.moment(stale['since'])} UTC"
    elif graded["result"] in ABOUT_THE_FEED:
        why = "; ".join(formatting.feed_troubles(stream, ()))
    limits: tuple[list[float], list[float]] = [], []
    for c in stream["constraints"]:
        if (kind := METRICS[c["metric"]]).is_rate:
            limits[kind.truth].append(round(1 - c["limit"], 12) if kind.is_floor else c["limit"])
    far, mar = (_figure(stream, *pair, is_live) for pair in zip(ERROR_RATES, limits, strict=True))
    bad = stream["feed"]["bad_share"]
    return _result_row(key_of(stream), graded["result"], why) | {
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


def _result_row(key: Key, result: shapes.Result, why: str) -> View:
    shown = {
        "state": result,
        "tone": status.tone(result),
        "rank": RESULTS.index(result),
        "why": why,
    }
    return {"monitor": key[0], "unit": key[1]} | shown


def _unheard(key: Key, stale: Alert) -> View:
    """A monitor that has no live stream."""
    nothing = dict.fromkeys(("far", "mar", "bad"), {"value": None, "text": DASH})  # noqa: RUF024
    why = f"no score has arrived since {formatting.moment(stale['since'])} UTC"
    return _result_row(key, "stale", why) | nothing | {"badness": 0}


def _verdict(rows: list[View]) -> str:
    of_all = f"of {formatting.count(len(rows), 'stream')}"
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
            [name, percent(total[key]), intervals.get(key) and formatting.interval(intervals[key])]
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
            "when": formatting.moment(w["start"]),
            "until": ", still open" if w["end"] is None else f" to {formatting.moment(w['end'])}",
            "fdr": [w["fdr"], percent(w["fdr"])],
            "delay": [w["delay_samples"], formatting.window_delay(w)],
            "far_before": [w["far_before"], percent(w["far_before"])],
            "drivers": formatting.drivers(w.get("drivers", []), most=3),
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
            "when": formatting.moment(a["time"]),
            "event": a["event"],
            "tone": status.tone(a["event"]),
            "is_far": a["metric"] not in METRICS or METRICS[a["metric"]].truth == NORMAL,
            "sentence": formatting.full_sentence(a),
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
    rates = [c for c in spec.constraints if c.kind.is_rate]
    windows = heapq.nsmallest(
        min(4 * most, MOST_SPANS), stream["fault_windows"], key=lambda w: w["fdr"] or 0
    )
    ahead = stream["provisional"]
    return {
        "threshold": spec.threshold,
        "window": formatting.span(spec.window),
        "series": series,
        "spans": [[w["fault"], w["start"], w["end"]] for w in windows],
        "limits": [
            {
                "is_far": c.kind.truth == NORMAL,
                "level": float(c.error_limit if c.kind.truth == NORMAL else 1 - c.error_limit),
                "text": formatting.limit(c),
            }
            for c in rates
        ],
        "constraints": [
            {
                "name": formatting.limit(
                    own := next(c for c in spec.constraints if c.name == s["name"])
                ),
                "fault": s["fault"],
                "state": s["state"],
                "tone": status.tone(s["state"]),
                "value": formatting.measure(own, s["value"]),
            }
            for s in stream["constraints"][:most]
        ],
        "matrix": _matrix(stream["total"], stream["intervals"]),
        "provisional": ahead and _matrix(ahead["total"], {}),
        "troubles": list(formatting.feed_troubles(stream, {}))
        if not stream["pending"] or stream["feed"]["first"] is not None
        else [],
        "windows": _windows([stream], most),
        "alerts": history(alerts, most),
    }
