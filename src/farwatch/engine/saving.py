"""An engine's streams in their stored form, and continuing from that."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from farwatch.core import carry
from farwatch.core import snapshot as tables
from farwatch.core.monitor import Monitor
from farwatch.core.specs import MonitorSpec
from farwatch.engine.state import EngineState
from farwatch.errors import FarwatchError, suggest
from farwatch.formats.times import TimeKind
from farwatch.storage import settings as stored_settings
from farwatch.storage import streams
from farwatch.storage.checking import checked
from farwatch.storage.state import Held, Snapshot
from farwatch.storage.streams import SavedStream


def settings(spec: MonitorSpec) -> str:
    """A digest of all that a stream's state depends on, besides its rows and its ground truth."""
    return f"{_digest(replace(spec, name='', score=''))} {spec.score}"


@lru_cache(maxsize=256)
def _digest(spec: MonitorSpec) -> str:
    return stored_settings.digest(stored_settings.to_text(spec))


def save_stream(state: EngineState, name: str, unit_name: str | None) -> SavedStream:
    if name not in state.monitors:
        raise FarwatchError(f"there is no monitor {name!r}. {suggest(name, state.monitors)}")
    unit = state.decoder.units.codes.get("" if unit_name is None else str(unit_name))
    if unit is None or not state.monitors[name].has_started(unit):
        raise FarwatchError(f"monitor {name!r} has had no rows of unit {unit_name!r}")
    saved = _take_out(state, state.monitors[name], unit)
    saved["truth_so_far"] = _truth_so_far(state, saved)
    return saved


def restore_stream(state: EngineState, given: Mapping[str, Any]) -> None:
    if given.get("format") != streams.FORMAT:
        raise FarwatchError(
            f"the saved stream has format {given.get('format')}, not {streams.FORMAT}"
        )
    saved = checked(SavedStream, given, what := "the saved stream")
    name, unit_name, time_kind = (
        saved["monitor"],
        saved["unit"],
        TimeKind.from_stored(saved["clock"]),
    )
    state.check_time_kind(time_kind)
    unit = state.decoder.units.code(unit_name or "")
    if name not in state.monitors:
        state.decoder.columns.watches(name)  # a pattern may stand for it
    state.prepare(time_kind)
    if not _has_same_settings(state, saved):
        raise FarwatchError(f"monitor {name!r} was saved with other settings than the config's")
    if state.monitors[name].has_started(unit):
        raise FarwatchError(f"monitor {name!r} has already had rows of unit {unit_name!r}")
    if saved["truth_so_far"] != _truth_so_far(state, saved):
        raise FarwatchError("the fault log has changed for times that the saved stream has passed")
    tables.complete(saved["state"])
    tables.check(state.monitors[name], saved["state"], what)
    _put_back(state, saved, unit)
    state.prepare()


def snapshot(state: EngineState) -> Snapshot:
    return {
        "settings": {name: settings(monitor.spec) for name, monitor in state.monitors.items()},
        "streams": [_take_out(state, m, 0) for m in state.monitors.values() if m.has_started(0)],
        "bad_scores": {column: dict(counts) for column, counts in state.bad_scores.items()},
        "held": state.aligner.save(),
        "ahead": state.lookahead.save(),
    }


def restore(state: EngineState, saved: Snapshot, through: int, what: str) -> None:
    """The snapshot's counts stand, also where its settings or its ground truth have changed."""
    assert state.time_kind is not None, "there are snapshots only after rows"
    names, present_at = state.decoder.faults.names, cache(state.timeline.present_at)
    for stream in (stream for stream in saved["streams"] if stream["monitor"] in state.monitors):
        monitor = state.monitors[stream["monitor"]]
        tables.complete(stream["state"])
        if not _has_same_settings(state, stream):
            carry.to_settings(stream["state"], None, monitor.spec)
        tables.check(monitor, stream["state"], what)
        present = present_at(stream["unit"], stream["newest"])
        named = [(names[fault] if fault >= 0 else fault, start) for fault, start in present]
        carry.to_truth(stream["state"], monitor.spec, named, stream["newest"])
        _put_back(state, stream, 0)
    state.aligner.restore(checked(Held, saved["held"], what), state.time_kind)
    state.lookahead.restore(saved.get("ahead", {}))
    state.bad_scores.update({column: Counter(n) for column, n in saved["bad_scores"].items()})
    state.latest[0] = through
    state.prepare()


def retune(state: EngineState, ends_alerts: bool) -> None:
    """Gives each monitor of a single unit the settings that the state now has for it."""
    state.prepare()
    for reader in state.decoder.columns.readers:
        old, spec = state.monitors[reader.name], state.spec_for(reader)
        if spec == old.spec and not (ends_alerts and len(old.alerts)):
            continue
        saved = _take_out(state, old, 0) if old.has_started(0) else None
        state.start_monitor(spec).register(state.units, state.decoder.faults.names)
        if saved:
            carry.to_settings(saved["state"], old.spec, spec)
            if ends_alerts:
                carry.end_alerts(saved["state"], spec)
            _put_back(state, saved, 0)


def _take_out(state: EngineState, monitor: Monitor, unit: int) -> SavedStream:
    assert state.time_kind is not None, "the stream has had rows"
    stream, drivers = monitor.tables.streams[unit], state.drivers.get(monitor.spec.name)
    newest = int(max(stream["last_good"], stream["last_bad"]))
    if stream["edge"] > state.timeline.first_edge(state.units[unit]):
        # A row that holds only a label may have taken it past later edges.
        newest = max(newest, int(state.timeline.edges[stream["edge"] - 1]["time"]))
    tallies = drivers.by_unit[unit] if drivers else {}
    return {
        "format": 1,
        "monitor": monitor.spec.name,
        "unit": state.units[unit],
        "settings": settings(monitor.spec),
        "clock": state.time_kind.stored,
        "latest": int(state.latest[unit]),
        "newest": newest,
        "truth_so_far": "",
        "label_values": sorted(state.label_values),
        "state": tables.save(monitor, unit, state.decoder.faults.names),
        "drivers": [(*window, dict(tally)) for window, tally in tallies.items()],
    }


def _truth_so_far(state: EngineState, saved: SavedStream) -> str:
    return state.timeline.digest(saved["unit"], saved["newest"], state.decoder.faults.names)


def _has_same_settings(state: EngineState, saved: SavedStream) -> bool:
    monitor = state.monitors.get(saved["monitor"])
    return monitor is not None and saved["settings"] == settings(monitor.spec)


def _put_back(state: EngineState, saved: SavedStream, unit: int) -> None:
    monitor = state.monitors[saved["monitor"]]
    edge = state.timeline.next_edge(saved["unit"], saved["newest"])
    tables.restore(monitor, unit, saved["state"], state.decoder.faults.code, edge)
    if drivers := state.drivers.get(saved["monitor"]):
        for fault, start, first, tally in saved["drivers"]:
            drivers.by_unit[unit][fault, start, first] = Counter(tally)
    state.latest[unit] = max(state.latest[unit], saved["latest"])
    state.label_values.update(saved["label_values"])
