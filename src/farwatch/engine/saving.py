"""Saving streams as plain data, and continuing them in another engine."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from farwatch.config import Config
from farwatch.core import snapshot
from farwatch.core.specs import MonitorSpec, Span
from farwatch.errors import FarwatchError, suggest
from farwatch.formats.times import Clock

if TYPE_CHECKING:
    from farwatch.engine.engine import Engine

FORMAT = 1


def save(engine: Engine, name: str, unit_name: str | None) -> dict[str, Any]:
    if name not in engine.monitors:
        raise FarwatchError(f"there is no monitor {name!r}. {suggest(name, engine.monitors)}")
    monitor, faults = engine.monitors[name], engine.decoder.faults.names
    unit = engine.decoder.units.codes.get("" if unit_name is None else str(unit_name))
    if unit is None or engine.clock is None or not monitor.has_started(unit):
        raise FarwatchError(f"monitor {name!r} has had no rows of unit {unit_name!r}")
    stream = monitor.tables.streams[unit]
    newest = int(max(stream["last_good"], stream["last_bad"]))
    return {
        "format": FORMAT,
        "monitor": name,
        "unit": engine.units[unit],
        "settings": settings(engine.config, monitor.spec),
        "clock": engine.clock.name,
        "latest": int(engine.latest[unit]),
        "newest": newest,
        "truth_so_far": engine.timeline.digest(engine.units[unit], newest, faults),
        "label_values": sorted(engine.label_values),
        "state": snapshot.save(monitor, unit, faults),
        "drivers": [[*window, tally] for window, tally in drivers.by_unit[unit].items()]
        if (drivers := engine.drivers.get(name))
        else [],
    }


def restore(engine: Engine, saved: Mapping[str, Any]) -> None:
    if saved.get("format") != FORMAT:
        raise FarwatchError(f"the saved stream has format {saved.get('format')}, not {FORMAT}")
    name, unit_name, decoder = saved["monitor"], saved["unit"], engine.decoder
    unit = decoder.units.code(unit_name or "")
    if name not in engine.monitors:
        decoder.columns.watches(name)  # a pattern may stand for it
    if name not in engine.monitors or engine.clock is None or unit >= len(engine.latest):
        engine.check_clock(Clock[saved["clock"]])
        engine.prepare(Clock[saved["clock"]])
    monitor = engine.monitors.get(name)
    if monitor is None or saved["settings"] != settings(engine.config, monitor.spec):
        raise FarwatchError(f"monitor {name!r} was saved with other settings than the config's")
    if monitor.has_started(unit):
        raise FarwatchError(f"monitor {name!r} has already had rows of unit {unit_name!r}")
    timeline = engine.timeline
    if saved["truth_so_far"] != timeline.digest(unit_name, saved["newest"], decoder.faults.names):
        raise FarwatchError("the fault log has changed for times that the saved stream has passed")
    monitor.meet(engine.units, decoder.faults.names)
    edge = timeline.next_edge(unit_name, saved["newest"])
    snapshot.restore(monitor, unit, saved["state"], decoder.faults.code, edge)
    if drivers := engine.drivers.get(name):
        for fault, start, first, tally in saved.get("drivers", ()):
            drivers.by_unit[unit][fault, start, first] = Counter(tally)
    engine.latest[unit] = max(engine.latest[unit], saved["latest"])
    engine.label_values.update(saved["label_values"])


def settings(config: Config, spec: MonitorSpec) -> str:
    """A digest of all that a stream's state depends on, besides its rows and its ground truth."""
    common = _digest(replace(spec, name="", score=""), config.faults.recovery)
    return f"{common} {spec.score}"


@lru_cache(maxsize=256)
def _digest(spec: MonitorSpec, recovery: Span | None) -> str:
    text = json.dumps([astuple(spec), recovery], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
