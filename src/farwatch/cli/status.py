"""`farwatch status`"""

import json
from argparse import Namespace

from farwatch.config import load_config
from farwatch.daemon.client import call
from farwatch.report import formatting, layout


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    status = call(config, "GET", "status")
    if arguments.json:
        print(json.dumps(status, indent=2))
        return 0
    streams, out = call(config, "GET", "report?limit=0")["streams"], layout.console()
    firing = sorted(status["firing"], key=lambda alert: alert["severity"])
    stale = sum(alert["event"] == "stale" for alert in firing)
    live = sum(
        not s["stale"] and bool(s["feed"]["first"] is not None or s["pending"]) for s in streams
    )
    summary = f"{formatting.count(live, 'live stream')}, {stale:,} stale. "
    summary += f"{formatting.count(len(firing) - stale, 'alert')} firing. "
    summary += f"{formatting.count(sum(s['pending'] for s in streams), 'sample')} pending."
    out.print(layout.plain(summary, "bold red" if firing else "bold" if live else "bold yellow"))
    layout.print_notes(
        out,
        filter(None, (status[key] for key in ("problem", "config_problem", "fault_file_problem"))),
    )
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
    rows = ([s["name"], f"{s['backlog']:,}", s["problem"] or "ok"] for s in status["sinks"])
    layout.show(out, "Sinks", ["Sink", "Backlog>", "State"], rows)
    return 0
