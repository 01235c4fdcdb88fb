"""The Prometheus metrics. An undefined rate has no sample."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from farwatch.engine import Report

# Counts are gauges, since a recount can lower them.
_HELP = {
    "samples": "Counted samples by outcome: tp, fp, fn or tn.",
    "skipped_samples": "Samples left out, by reason.",
    "pending_samples": "Samples that wait for their ground truth.",
    "rolling_ratio": "The rolling FAR, FDR or MAR.",
    "stale": "1 if no good score is arriving.",
    "constraint_state": "1 for the constraint's state: unknown, ok, breached or confirmed.",
    "constraint_value": "The constraint's own metric.",
    "constraint_limit": "The constraint's limit.",
    "store_up": "1 if the store can be written.",
    "waiting_requests": "Requests that wait for the store or a recount.",
    "sink_up": "1 if the sink's last delivery worked.",
    "sink_backlog_alerts": "Events in the outbox past the sink's place.",
    "source_up": "1 if the source can be read.",
    "source_lag_seconds": "The age of the source's newest row when it was stored.",
    "source_backlog_messages": "Messages that wait at the source.",
    "source_gaps": "Times that rows were lost before they could be read.",
    "source_set_aside_messages": "Lines or messages that could not be read.",
}

Point = tuple[str, dict[str, Any], float | None]


def exposition(report: Report, status: dict[str, Any]) -> bytes:
    families = {name: GaugeMetricFamily(f"farwatch_{name}", text) for name, text in _HELP.items()}
    for name, labels, value in _points(report, status):
        if value is not None:
            texts = {key: label or "" for key, label in labels.items()}
            families[name].add_sample(f"farwatch_{name}", texts, float(value))

    class Collector:
        def collect(self) -> Iterator[Metric]:
            yield from families.values()

    registry = CollectorRegistry()
    registry.register(Collector())
    return generate_latest(registry)


def _points(report: Report, status: dict[str, Any]) -> Iterator[Point]:
    streams: list[Any] = report["streams"]
    stale = {(a["monitor"], a["unit"]) for a in status["firing"] if a["event"] == "stale"}
    for key in dict.fromkeys([*((s["monitor"], s["unit"]) for s in streams), *stale]):
        yield "stale", {"monitor": key[0], "unit": key[1]}, key in stale
    for stream in streams:
        own = {"monitor": stream["monitor"], "unit": stream["unit"]}
        for outcome in ("tp", "fp", "fn", "tn"):
            yield "samples", own | {"outcome": outcome}, stream["total"][outcome]
        for reason, count in stream["skipped"].items():
            yield "skipped_samples", own | {"reason": reason}, count
        yield "pending_samples", own, stream["pending"]
        for rate, value in stream["rolling"].items():
            yield "rolling_ratio", own | {"rate": rate}, value
        for (name, fault), c in {(c["name"], c["fault"]): c for c in stream["constraints"]}.items():
            labels = own | {"constraint": name, "fault": fault}
            for state in ("unknown", "ok", "breached", "confirmed"):
                yield "constraint_state", labels | {"state": state}, state == c["state"]
            yield "constraint_value", labels, c["value"]
            yield "constraint_limit", labels, c["limit"]
    yield "store_up", {}, status["problem"] is None
    yield "waiting_requests", {}, status["waiting"]
    for sink in status["sinks"]:
        yield "sink_up", {"sink": sink["name"]}, sink["problem"] is None
        yield "sink_backlog_alerts", {"sink": sink["name"]}, sink["backlog"]
    for source in status["sources"]:
        own = {"source": source["name"]}
        yield "source_up", own, source["problem"] is None
        yield "source_lag_seconds", own, source["lag_seconds"]
        yield "source_backlog_messages", own, source["backlog"]
        yield "source_gaps", own, source["gaps"]
        yield "source_set_aside_messages", own, source["set_aside"]
