"""Alert records as the report gives them."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

from numpy.typing import NDArray

from farwatch.core import tables
from farwatch.core.metrics import MISSES, RATE
from farwatch.core.monitor import Monitor
from farwatch.core.specs import ALWAYS
from farwatch.core.tables import BREACHED, EVENTS, RESOLVED
from farwatch.engine.shapes import Alert
from farwatch.engine.state import EngineState
from farwatch.formats.columns import LogColumns
from farwatch.formats.times import ticks_of


def describe(state: EngineState, since: Mapping[str, int]) -> list[Alert]:
    """These monitors' alerts from the given ones on, in order."""
    described: list[Alert] = []
    times: list[int] = []
    for name, first in since.items():
        records = state.monitors[name].alerts[first:]
        if len(records):
            described += _describe(state, state.monitors[name], records)
            times += records["time"].tolist()
    return in_order(described, state.decoder.columns, times)


def lasting_past(alerts: list[Alert], start: int) -> list[Alert]:
    """Without the episodes that had ended before this time."""
    if start == ALWAYS:
        return alerts
    endings = (a for a in alerts if a["is_verdict"] or a["event"] in ("resolved", "retracted"))
    over = {alert["episode"] for alert in endings if ticks_of(alert["time"]) < start}
    return [alert for alert in alerts if alert["episode"] not in over]


def in_order(
    alerts: list[Alert], columns: LogColumns, times: Iterable[int] | None = None
) -> list[Alert]:
    """By time, then monitor, then unit. Their `times` in ticks save reading those back."""
    if len(alerts) < 2:
        return alerts
    ranks = {reader.name: rank for rank, reader in enumerate(columns.in_config_order())}
    timed = zip(times or (ticks_of(alert["time"]) for alert in alerts), alerts, strict=True)
    keys = [(time, ranks.get(alert["monitor"], 0), alert["unit"] or "") for time, alert in timed]
    return [alerts[at] for at in sorted(range(len(alerts)), key=keys.__getitem__)]


def _describe(state: EngineState, monitor: Monitor, records: NDArray[Any]) -> list[Alert]:
    assert state.time_kind is not None, "there are alerts only after rows"
    units, faults, name = state.units, state.decoder.faults.names, monitor.spec.name
    show = state.time_kind.show_one
    described: list[Alert] = []
    for a in tables.Alert.read(records):
        constraint, unit, event = monitor.constraints[a.rule], units[a.unit], EVENTS[a.event]
        identity = f"{name}\0{unit}\0{constraint.name}\0{a.episode_time}\0{a.episode_serial}"
        episode = blake2b(identity.encode(errors="replace"), digest_size=8).hexdigest()
        is_warning = a.event == BREACHED or (a.event == RESOLVED and not a.was_confirmed)
        kind = constraint.kind
        described.append(
            {
                "id": f"{episode}-{event}",
                "episode": episode,
                "event": event,  # type: ignore[typeddict-item]
                "severity": "warning" if is_warning else "critical",
                "time": show(a.time),
                "since": show(a.episode_time),
                "monitor": name,
                "unit": unit,
                "constraint": constraint.name,
                "metric": constraint.metric,
                "fault": faults[a.fault] if a.fault >= 0 else None,
                "value": constraint.measure(a.errors, a.samples),
                "limit": constraint.shown_limit,
                "errors": None if kind.is_delay else a.errors,
                "samples": a.samples if kind.follows in (RATE, MISSES) else None,
                "is_verdict": a.is_verdict,
                "suggestion": None
                if a.threshold != a.threshold
                else {"threshold": a.threshold, "far": _known(a.far), "mar": _known(a.mar)},
            }
        )
    return described


def _known(value: float) -> float | None:
    return value if value == value else None
