"""The Prometheus metrics. An undefined rate has no sample.

The lines are written here, since prometheus-client takes three seconds for 10,000 streams.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_args

from farwatch.daemon.alerting.health import KINDS
from farwatch.engine.shapes import State

# Counts are gauges, since a recount can lower them.
_HELP = {
    "samples": "Counted samples by outcome: tp, fp, fn or tn.",
    "skipped_samples": "Samples left out, by reason.",
    "false_activations": "Times that the alarm turned on in normal time.",
    "fault_windows": "Fault windows by outcome: detected or missed.",
    "standing": "1 if the alarm has been on through a day of normal samples, or all of them.",
    "pending_samples": "Samples that wait for their ground truth.",
    "rolling_ratio": "The rolling FAR, FDR or MAR.",
    "stale": "1 if no good score is arriving.",
    "constraint_state": "1 for its state: unknown, ok, pending, breached or confirmed.",
    "constraint_value": "The constraint's own metric.",
    "constraint_limit": "The constraint's limit.",
    "retired_units": "Units that have retired. Their streams have no metrics.",
    "unhealthy": "Problems of the daemon's own, by their kind.",
    "store_up": "1 if the store can be written.",
    "waiting_requests": "Requests that wait for the store or a recount.",
    "sink_up": "1 if the sink's last delivery worked.",
    "sink_backlog_alerts": "Events in the outbox past the sink's place.",
    "sink_set_aside_alerts": "Alerts that the sink has refused.",
    "source_up": "1 if the source can be read, and sends rows that can.",
    "source_lag_seconds": "The age of the source's newest row when it was stored.",
    "source_backlog_messages": "Messages that wait at the source.",
    "source_gaps": "Times that rows were lost before they could be read.",
    "source_set_aside_messages": "Lines or messages that could not be read.",
}
_STATES = get_args(State)

Lines = dict[str, list[str]]
"""By metric, each sample's labels and value."""


def exposition(streams: Sequence[Any], status: dict[str, Any]) -> bytes:
    lines: Lines = {name: [] for name in _HELP}
    _add_streams(lines, streams, status["firing"])
    _add_status(lines, status)
    return "".join(
        f"# HELP farwatch_{name} {text}\n# TYPE farwatch_{name} gauge"
        + f"\nfarwatch_{name}".join(["", *lines[name]])
        + "\n"
        for name, text in _HELP.items()
    ).encode(errors="replace")


@lru_cache(maxsize=1 << 17)
def _quoted(text: str | None) -> str:
    return '"{}"'.format((text or "").replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n"))


def _add_streams(lines: Lines, streams: Sequence[Any], firing: Sequence[Any]) -> None:
    streams = [stream for stream in streams if not stream["retired"]]
    stale = {(a["monitor"], a["unit"]) for a in firing if a["event"] == "stale"}
    for key in dict.fromkeys([*((s["monitor"], s["unit"]) for s in streams), *stale]):
        own = f"monitor={_quoted(key[0])},unit={_quoted(key[1])}"
        lines["stale"].append(f"{{{own}}} {key in stale:d}")
    for stream in streams:
        own, total = (
            f"{{monitor={_quoted(stream['monitor'])},unit={_quoted(stream['unit'])}",
            stream["total"],
        )
        lines["samples"] += [f'{own},outcome="{o}"}} {total[o]}' for o in ("tp", "fp", "fn", "tn")]
        lines["skipped_samples"] += [
            f'{own},reason="{r}"}} {n}' for r, n in stream["skipped"].items()
        ]
        events = stream["events"]
        lines["false_activations"].append(f"{own}}} {events['false_activations']}")
        lines["fault_windows"] += [
            f'{own},outcome="{o}"}} {events[o]}' for o in ("detected", "missed")
        ]
        lines["standing"].append(f"{own}}} {events['is_standing']:d}")
        lines["pending_samples"].append(f"{own}}} {stream['pending']}")
        lines["rolling_ratio"] += [
            f'{own},rate="{rate}"}} {value}'
            for rate, value in stream["rolling"].items()
            if value is not None
        ]
        for (name, fault), c in {(c["name"], c["fault"]): c for c in stream["constraints"]}.items():
            labels, now = f"{own},constraint={_quoted(name)},fault={_quoted(fault)}", c["state"]
            lines["constraint_state"] += [
                f'{labels},state="{s}"}} {"01"[s == now]}' for s in _STATES
            ]
            lines["constraint_limit"].append(f"{labels}}} {c['limit']}")
            if c["value"] is not None:
                lines["constraint_value"].append(f"{labels}}} {c['value']}")


def _add_status(lines: Lines, status: dict[str, Any]) -> None:
    def add(name: str, labels: str, value: float | None) -> None:
        if value is not None:
            lines[name].append(f"{labels} {float(value)}")

    add("store_up", "", status["problem"] is None)
    for kind in KINDS:
        add(
            "unhealthy",
            f'{{metric="{kind}"}}',
            sum(p["metric"] == kind for p in status["problems"]),
        )
    add("retired_units", "", status["retired_units"])
    add("waiting_requests", "", status["waiting"])
    for sink in status["sinks"]:
        own = f"{{sink={_quoted(sink['name'])}}}"
        add("sink_up", own, sink["problem"] is None)
        add("sink_backlog_alerts", own, sink["backlog"])
        add("sink_set_aside_alerts", own, sink["set_aside"])
    for source in status["sources"]:
        own = f"{{source={_quoted(source['name'])}}}"
        add("source_up", own, source["is_up"])
        add("source_lag_seconds", own, source["lag_seconds"])
        add("source_backlog_messages", own, source["backlog"])
        add("source_gaps", own, source["gaps"])
        add("source_set_aside_messages", own, source["set_aside"])
