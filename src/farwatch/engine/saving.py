"""An engine's streams in their stored form, and continuing from that."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from farwatch.config import Config
from farwatch.core import snapshot as tables
from farwatch.core.specs import MonitorSpec
from farwatch.engine.state import EngineState
from farwatch.errors import FarwatchError, suggest
from farwatch.formats.times import TimeKind
from farwatch.storage import settings as stored_settings
from farwatch.storage import streams
from farwatch.storage.checking import checked, damaged
from farwatch.storage.state import Held, Snapshot
from farwatch.storage.streams import SavedStream

_digest = lru_cache(maxsize=256)(stored_settings.digest)


def settings(config: Config, spec: MonitorSpec) -> str:
    """A digest of all that a stream's state depends on, besides its rows and its ground truth."""
    return f"{_digest(replace(spec, name='', score=''), config.faults.recovery)} {spec.score}"


def all_settings(state: EngineState) -> dict[str, str]:
    return {name: settings(state.config, m.spec) for name, m in state.monitors.items()}


def save_stream(state: EngineState, name: str, unit_name: str | None) -> SavedStream:
    if name not in state.monitors:
        raise FarwatchError(f"there is no monitor {name!r}. {suggest(name, state.monitors)}")
    monitor, faults = state.monitors[name], state.decoder.faults.names
    unit = state.decoder.units.codes.get("" if unit_name is None else str(unit_name))
    if unit is None or state.time_kind is None or not monitor.has_started(unit):
        raise FarwatchError(f"monitor {name!r} has had no rows of unit {unit_name!r}")
    stream, drivers = monitor.tables.streams[unit], state.drivers.get(name)
    newest = int(max(stream["last_good"], stream["last_bad"]))
    return {
        "format": 1,
        "monitor": name,
        "unit": state.units[unit],
        "settings": settings(state.config, monitor.spec),
        "clock": state.time_kind.stored,
        "latest": int(state.latest[unit]),
        "newest": newest,
        "truth_so_far": state.timeline.digest(state.units[unit], newest, faults),
        "label_values": sorted(state.label_values),
        "state": tables.save(monitor, unit, faults),
        "drivers": [(*w, dict(tally)) for w, tally in drivers.by_unit[unit].items()]
        if drivers
        else [],
    }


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
    if not has_same_truth(state, [saved]):
        raise FarwatchError("the fault log has changed for times that the saved stream has passed")
    _put_back(state, saved, unit, what)
    state.prepare()


def snapshot(state: EngineState) -> Snapshot:
    started = [name for name, monitor in state.monitors.items() if monitor.has_started(0)]
    return {
        "settings": all_settings(state),
        "streams": [save_stream(state, name, state.units[0]) for name in started],
        "bad_scores": {column: dict(counts) for column, counts in state.bad_scores.items()},
        "held": state.aligner.save(),
    }


def restore(state: EngineState, saved: Snapshot, through: int, what: str) -> None:
    """A monitor whose settings have changed starts again."""
    assert state.time_kind is not None, "there are snapshots only after rows"
    kept = [stream for stream in saved["streams"] if _has_same_settings(state, stream)]
    if not has_same_truth(state, kept):
        raise damaged(
            what, "truth_so_far", "the fault windows differ from those it was counted with"
        )
    for stream in kept:
        _put_back(state, stream, 0, what)
    state.aligner.restore(checked(Held, saved["held"], what), state.time_kind)
    state.bad_scores.update({column: Counter(n) for column, n in saved["bad_scores"].items()})
    state.latest[0] = through
    state.prepare()


def has_same_truth(state: EngineState, saved: Iterable[SavedStream]) -> bool:
    faults = state.decoder.faults.names
    pasts = {(stream["unit"], stream["newest"], stream["truth_so_far"]) for stream in saved}
    return all(state.timeline.digest(unit, time, faults) == digest for unit, time, digest in pasts)


def _has_same_settings(state: EngineState, saved: SavedStream) -> bool:
    monitor = state.monitors.get(saved["monitor"])
    return monitor is not None and saved["settings"] == settings(state.config, monitor.spec)


def _put_back(state: EngineState, saved: SavedStream, unit: int, what: str) -> None:
    monitor = state.monitors[saved["monitor"]]
    tables.check(monitor, saved["state"], what)
    edge = state.timeline.next_edge(saved["unit"], saved["newest"])
    tables.restore(monitor, unit, saved["state"], state.decoder.faults.code, edge)
    if drivers := state.drivers.get(saved["monitor"]):
        for fault, start, first, tally in saved["drivers"]:
            drivers.by_unit[unit][fault, start, first] = Counter(tally)
    state.latest[unit] = max(state.latest[unit], saved["latest"])
    state.label_values.update(saved["label_values"])
