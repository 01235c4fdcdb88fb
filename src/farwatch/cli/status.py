"""`farwatch status`"""

import json
from argparse import Namespace

from farwatch.daemon.client import call
from farwatch.report import formatting, layout


def run(arguments: Namespace) -> int:
    config = arguments.config
    status = call(config, "GET", "status")
    if arguments.json:
        print(json.dumps(status, indent=2))
        return int(bool(status["problems"]))
    report, out = call(config, "GET", "report?limit=0&retired=0"), layout.console()
    streams = report["streams"]
    firing = sorted(status["firing"], key=lambda alert: alert["severity"])
    stale = sum(alert["event"] == "stale" for alert in firing)
    live = sum(
        not (s["stale"] or s["retired"]) and bool(s["feed"]["first"] is not None or s["pending"])
        for s in streams
    )
    summary = f"{formatting.count(live, 'live stream')}, {stale:,} stale. "
    summary += f"{formatting.count(len(firing) - stale, 'alert')} firing. "
    summary += f"{formatting.count(sum(s['pending'] for s in streams), 'sample')} pending."
    if retired := status["retired_units"]:
        summary += f" {formatting.count(retired, 'unit')} retired."
    if problems := status["problems"]:
        summary = f"The daemon is unhealthy. {summary}"
    style = "bold red" if firing or problems else "bold" if live else "bold yellow"
    out.print(layout.plain(summary, style))
    rows = ([p["metric"], p["message"]] for p in problems[: None if arguments.all else 20])
    layout.show(out, "Problems", ["Kind", "What is wrong"], rows, len(problems))
    layout.print_notes(out, (note for note in report["notes"] if " is still open, " not in note))
    rows = (
        [
            formatting.moment(a["since"]),
            a["event"],
            f"{formatting.stream_name(a['monitor'], a['unit'])}: {formatting.sentence(a)}",
        ]
        for a in firing[: None if arguments.all else 20]
    )
    layout.show(out, "Firing", ["Since>", "Event>", "What happened"], rows, len(firing))
    rows = (
        [
            s["name"],
            formatting.DASH if s["lag_seconds"] is None else formatting.lasting(s["lag_seconds"]),
            *(
                formatting.DASH if s[key] is None else f"{s[key]:,}"
                for key in ("backlog", "set_aside", "gaps")
            ),
            s["problem"] or "ok",
        ]
        for s in status["sources"]
    )
    layout.show(
        out, "Sources", ["Source", "Lag>", "Backlog>", "Set aside>", "Gaps>", "State"], rows
    )
    rows = (
        [formatting.moment(g["at"]), s["name"], g["what"]]
        for s in status["sources"]
        for g in s["latest_gaps"]
    )
    layout.show(out, "Latest gaps", ["Found>", "Source", "What is missing"], rows)
    rows = (
        [s["name"], f"{s['backlog']:,}", f"{s['set_aside']:,}", s["problem"] or "ok"]
        for s in status["sinks"]
    )
    layout.show(out, "Sinks", ["Sink", "Backlog>", "Set aside>", "State"], rows)
    return int(bool(problems))
