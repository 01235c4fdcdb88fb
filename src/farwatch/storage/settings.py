"""The digest by which a saved stream recognises the settings that it was counted with."""

import hashlib
import json
from dataclasses import fields
from typing import Any

_MONITOR = (
    *("name", "score", "threshold", "alarm_when", "on_delay", "off_delay", "deadband", "detects"),
    "window",
)
_CONSTRAINT = (
    *("name", "metric", "limit", "window", "per", "min_samples", "grace", "fire_after"),
    *("keep_firing_for", "false_alert_every"),
)


def digest(monitor: Any, recovery: tuple[int, bool] | None) -> str:
    """Of a monitor's spec whose name and score are empty."""
    constraints = [_listed(c, _CONSTRAINT) + _later(c, _CONSTRAINT) for c in monitor.constraints]
    settings = [*_listed(monitor, _MONITOR), constraints]
    settings += _later(monitor, (*_MONITOR, "constraints"))
    text = json.dumps([settings, recovery], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _listed(spec: Any, names: tuple[str, ...]) -> list[Any]:
    return [getattr(spec, name) for name in names]


def _later(spec: Any, first: tuple[str, ...]) -> list[Any]:
    """Settings that are newer than format 1 count only where they differ from their defaults."""
    return sorted(
        [field.name, value]
        for field in fields(spec)
        if field.name not in first and (value := getattr(spec, field.name)) != field.default
    )
