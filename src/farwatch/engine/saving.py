"""Saving one stream as plain data, and continuing it in another engine."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from farwatch.core import snapshot
from farwatch.errors import FarwatchError, suggest
from farwatch.formats.times import Clock

if TYPE_CHECKING:
    from farwatch.engine.engine import Engine

FORMAT = 1


def save(engine: "Engine", name: str, unit_name: str | None) -> dict[str, Any]:
    if name not in engine.monitors:
        raise FarwatchError(f"there is no monitor {name!r}. {suggest(name, engine.monitors)}")
    monitor = engine.monitors[name]
    unit = engine.decoder.units.codes.get("" if unit_name is None else str(unit_name))
    if unit is None or engine.clock is None or not monitor.has_started(unit):
        raise FarwatchError(f"monitor {name!r} has had no rows of unit {unit_name!r}")
    if engine.config.input.resample or engine.decoder.columns.truth_tags:
        raise FarwatchError("a stream cannot be saved alone while values are held for its unit")
    stream = monitor.tables.streams[unit]
    return {
        "format": FORMAT,
        "monitor": name,
        "unit": engine.units[unit],
        "settings": _settings(engine, name),
        "clock": engine.clock.name,
        "latest": int(engine.latest[unit]),
        "newest": int(max(stream["last_good"], stream["last_bad"])),
        "truth_so_far": _truth_before(engine, engine.units[unit], int(stream["edge"])),
        "label_values": sorted(engine.label_values),
        "state": snapshot.save(monitor, unit, engine.decoder.faults.names),
    }


def restore(engine: "Engine", saved: Mapping[str, Any]) -> None:
    if saved.get("format") != FORMAT:
        raise FarwatchError(f"the saved stream has format {saved.get('format')}, not {FORMAT}")
    name, unit_name, decoder = saved["monitor"], saved["unit"], engine.decoder
    if name not in engine.monitors:
        decoder.columns.watches(name)  # a pattern may stand for it
    engine.check_clock(Clock[saved["clock"]])
    engine.prepare(Clock[saved["clock"]])
    if name not in engine.monitors or saved["settings"] != _settings(engine, name):
        raise FarwatchError(f"monitor {name!r} was saved with other settings than the config's")
    monitor, unit = engine.monitors[name], decoder.units.code(unit_name or "")
    if monitor.has_started(unit):
        raise FarwatchError(f"monitor {name!r} has already had rows of unit {unit_name!r}")

    engine.prepare()
    edge = engine.timeline.next_edge(unit_name, saved["newest"])
    if saved["truth_so_far"] != _truth_before(engine, unit_name, edge):
        raise FarwatchError("the fault log has changed for times that the saved stream has passed")
    snapshot.restore(monitor, unit, saved["state"], decoder.faults.code, edge)
    engine.latest[unit] = max(engine.latest[unit], saved["latest"])
    engine.label_values.update(saved["label_values"])
    engine.prepare()


def _settings(engine: "Engine", name: str) -> str:
    return repr((engine.monitors[name].spec, engine.config.faults.recovery))


def _truth_before(engine: "Engine", unit: str | None, edge: int) -> str:
    """A digest of the fault log's edges that a stream has crossed."""
    names = engine.decoder.faults.names
    crossed = engine.timeline.edges[["time", "opens", "fault"]][
        engine.timeline.first_edge(unit) : edge
    ]
    named = sorted((t, opens, names[f] if f >= 0 else str(f)) for t, opens, f in crossed.tolist())
    return hashlib.sha256(repr(named).encode()).hexdigest()
