"""A monitor's settings as JSON text, and the digest by which a saved stream names them."""

import hashlib
import json
from dataclasses import fields
from typing import Any

_MONITOR = ("threshold", "alarm_when", "on_delay", "off_delay", "deadband", "detects", "window")
_CONSTRAINT = (
    *("name", "metric", "limit", "window", "per", "min_samples", "grace", "fire_after"),
    *("keep_firing_for", "false_alert_every"),
)


def to_text(monitor: Any) -> str:
    """Of a monitor's spec, without its name and its score."""
    constraints = [_listed(c, _CONSTRAINT) + _later(c, _CONSTRAINT) for c in monitor.constraints]
    settings = ["", "", *_listed(monitor, _MONITOR), constraints]
    settings += _later(monitor, ("name", "score", *_MONITOR, "constraints", "recovery", "grid"))
    return json.dumps([settings, monitor.recovery], default=str)


def from_text(text: str) -> dict[str, Any]:
    """The fields of a monitor's spec."""
    settings, recovery = json.loads(text)
    named = _named(settings, ("name", "score", *_MONITOR, "constraints"))
    constraints = [_named(listed, _CONSTRAINT) for listed in named["constraints"]]
    return named | {"constraints": constraints, "recovery": recovery}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _named(values: list[Any], names: tuple[str, ...]) -> dict[str, Any]:
    return dict(zip(names, values, strict=False)) | dict(values[len(names) :])


def _listed(spec: Any, names: tuple[str, ...]) -> list[Any]:
    return [getattr(spec, name) for name in names]


def _later(spec: Any, first: tuple[str, ...]) -> list[Any]:
    """Settings that are newer than format 1 count only where they differ from their defaults."""
    return sorted(
        [field.name, value]
        for field in fields(spec)
        if field.name not in first and (value := getattr(spec, field.name)) != field.default
    )
