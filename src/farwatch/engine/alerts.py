"""Alert records as the report gives them."""

from collections.abc import Mapping
from hashlib import blake2b
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core.monitor import Monitor
from farwatch.core.rates import share
from farwatch.core.specs import SECOND, Constraint, Span
from farwatch.core.tables import BREACHED, EVENTS, RESOLVED
from farwatch.engine.shapes import Alert

if TYPE_CHECKING:
    from farwatch.engine.engine import Engine


def measure(constraint: Constraint, errors: int, samples: int) -> float | None:
    """The constraint's own metric. A delay is in samples or in seconds, as its limit is."""
    if isinstance(constraint.limit, Span):
        return errors / SECOND if constraint.limit.is_duration else errors
    return share(samples - errors if constraint.metric == "fdr" else errors, samples)


def describe(engine: Engine, since: Mapping[str, int]) -> list[Alert]:
    """These monitors' alerts from the given ones on, by time, then monitor, then unit."""
    keyed: list[tuple[tuple[int, int, str], Alert]] = []
    for rank, monitor in enumerate(in_config_order(engine) if since else ()):
        if (first := since.get(monitor.spec.name)) is not None:
            records = monitor.alerts[first:]
            described = zip(
                records["time"].tolist(), _describe(engine, monitor, records), strict=True
            )
            keyed += [((time, rank, alert["unit"] or ""), alert) for time, alert in described]
    return [alert for _, alert in sorted(keyed, key=itemgetter(0))]


def in_config_order(engine: Engine) -> list[Monitor]:
    """A pattern's monitors follow the columns' order or, in the long layout, the tags' names."""
    position = {key: index for index, key in enumerate(engine.config.monitors)}
    columns = engine.decoder.columns
    readers = sorted(columns.readers, key=lambda r: (position[r.key], columns.is_long and r.name))
    return [engine.monitors[r.name] for r in readers if r.name in engine.monitors]


def _describe(engine: Engine, monitor: Monitor, records: NDArray[Any]) -> list[Alert]:
    if engine.clock is None:
        return []
    units, faults, name = engine.units, engine.decoder.faults.names, monitor.spec.name
    limits = [constraint.shown_limit for constraint in monitor.constraints]
    shown = engine.clock.show(np.append(records["time"], records["episode_time"]))
    described: list[Alert] = []
    for record, time, since in zip(records.tolist(), shown, shown[len(records) :], strict=False):
        unit, rule, fault, event, is_verdict, _, errors, samples, began, serial, *rest = record
        was_confirmed, threshold, far, mar = rest
        constraint = monitor.constraints[rule]
        identity = f"{name}\0{units[unit]}\0{constraint.name}\0{began}\0{serial}"
        episode = blake2b(identity.encode(errors="replace"), digest_size=8).hexdigest()
        is_warning = event == BREACHED or (event == RESOLVED and not was_confirmed)
        is_rate = constraint.metric != "delay"
        described.append(
            {
                "id": f"{episode}-{EVENTS[event]}",
                "episode": episode,
                "event": EVENTS[event],  # type: ignore[typeddict-item]
                "severity": "warning" if is_warning else "critical",
                "time": time,
                "since": since,
                "monitor": name,
                "unit": units[unit],
                "constraint": constraint.name,
                "metric": constraint.metric,
                "fault": faults[fault] if fault >= 0 else None,
                "value": measure(constraint, errors, samples),
                "limit": limits[rule],
                "errors": errors if is_rate else None,
                "samples": samples if is_rate else None,
                "is_verdict": is_verdict,
                "suggestion": None
                if threshold != threshold
                else {"threshold": threshold, "far": _known(far), "mar": _known(mar)},
            }
        )
    return described


def _known(value: float) -> float | None:
    return value if value == value else None
