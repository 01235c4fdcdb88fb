"""Each monitor's counted samples, gathered through the engine so that they are replay's own."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config, ConfigSource, load_config
from farwatch.core.curves import Curve, Scores, critical_scores
from farwatch.core.monitor import Monitor
from farwatch.core.specs import MonitorSpec, Span
from farwatch.core.tables import FAULTY, NORMAL
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine import Engine, alerts, notes
from farwatch.engine.align import groups
from farwatch.engine.engine import Job
from farwatch.engine.scoring import Scoring
from farwatch.formats import files
from farwatch.formats.decode import Decoder
from farwatch.formats.files import Log
from farwatch.formats.frames import Table
from farwatch.formats.names import natural_key
from farwatch.formats.times import Clock
from farwatch.replay import Progress, replay

Data = Table | str | PathLike[str] | Sequence[str | PathLike[str]]
"""A table in memory, or one or more files, folders or globs."""


class Window(NamedTuple):
    fault: str
    start: int
    end: int | None
    """None while it is open."""
    samples: slice
    """Its part of the faulty samples."""


@dataclass
class Gathered:
    """Critical scores, unit after unit, each in time order."""

    spec: MonitorSpec
    has_dates: bool
    normal: Scores
    faulty: Scores
    faulty_times: NDArray[np.int64]
    windows: list[Window]

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.spec, np.sort(self.normal), np.sort(self.faulty))

    def by_fault(self) -> Iterator[tuple[str, list[Window]]]:
        windows = defaultdict(list)
        for window in self.windows:
            windows[window.fault].append(window)
        return ((fault, windows[fault]) for fault in sorted(windows, key=natural_key))

    def fault_curves(self) -> Iterator[tuple[str, Curve]]:
        """Each fault against all the normal samples."""
        for fault, windows in self.by_fault():
            own = self.faulty[members([window.samples for window in windows])]
            is_all = len(own) == len(self.faulty)
            yield fault, self.curve if is_all else Curve(self.spec, self.curve.normal, np.sort(own))


def members(parts: list[slice]) -> NDArray[np.intp]:
    """The indices in any of the slices, each once."""
    pieces, done = [np.empty(0, np.intp)], 0
    for part in sorted(parts, key=lambda part: part.start):
        pieces.append(np.arange(max(part.start, done), part.stop))
        done = max(done, part.stop)
    return np.concatenate(pieces)


class _Collector:
    def start(self, engine: Engine) -> None:
        self.parts: dict[str, list[tuple[NDArray[Any], ...]]] = defaultdict(list)
        engine.observers.append(self._take)

    def _take(self, batch: Sequence[Job]) -> None:
        for monitor, (times, units, labels, scores), trace in batch:
            # Samples that are not counted still move the alarm's timers.
            is_good = ~np.isnan(scores) & (labels & ONLY_TRUTH == 0)
            good = slice(None) if is_good.all() else is_good
            truth = trace["truth"][good].copy()
            part = units[good], truth, scores[good], times[good][truth == FAULTY]
            self.parts[monitor.spec.name].append(part)


def gather(
    config: ConfigSource,
    data: Data,
    progress: Progress = lambda *_: None,
    scoring: Callable[[Decoder], Scoring] = Scoring.load,
) -> tuple[list[Gathered], list[str]]:
    """Every monitor's samples, and the report's notes on the ground truth."""
    settings, collector = load_config(config), _Collector()
    bare = _without_limits(settings)
    paths: Any = [data] if isinstance(data, str | PathLike) else data
    if isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | PathLike | Log):
        logs: Any = paths if isinstance(paths[0], Log) else files.find(paths, bare.fault_file)
        engine = replay(bare, list(logs), progress, collector.start, scoring)
    else:
        decoder = Decoder(bare)
        collector.start(engine := Engine(bare, decoder, scoring=scoring(decoder)))
        engine.update_many(data)
        engine.flush()
    notes.check_labels(engine)
    keys = {reader.name: reader.key for reader in engine.decoder.columns.readers}
    gathered = []
    for monitor in alerts.in_config_order(engine):
        name, has_dates = monitor.spec.name, engine.clock is Clock.DATES
        given = settings.monitors[keys[name]]
        spec = replace(given.spec(name, monitor.spec.score, has_dates), deadband=given.deadband)
        gathered.append(_arrange(engine, monitor, spec, collector.parts.pop(name, [])))
    return gathered, list(notes.about_ground_truth(engine, notes.spans_of([engine])))


def _without_limits(config: Config) -> Config:
    bare = {"threshold": np.inf, "alarm_when": "above", "constraints": (), "window": Span(1)}
    monitors = {key: monitor.model_copy(update=bare) for key, monitor in config.monitors.items()}
    return config.model_copy(update={"monitors": monitors})


def _arrange(
    engine: Engine, monitor: Monitor, spec: MonitorSpec, parts: list[tuple[NDArray[Any], ...]]
) -> Gathered:
    empty = np.empty(0, np.int32), np.empty(0, np.int8), np.empty(0), np.empty(0, np.int64)
    units, truth, scores, times = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(empty, *parts, strict=True))
    )
    codes = sorted(monitor.started_units(), key=lambda unit: engine.units[unit] or "")
    if len(codes) > 1 and len(units):
        rank = np.zeros(len(engine.units), np.int32)
        rank[codes] = range(len(codes))
        times = times[np.argsort(rank[units[truth == FAULTY]], kind="stable")]
        rows = [own for _, own in groups(rank[units])]
        critical = np.concatenate([critical_scores(spec, scores[own]) for own in rows])
        truth = truth[np.concatenate(rows)]
    else:
        critical = critical_scores(spec, scores)

    windows, offset, names = [], 0, engine.decoder.faults.names
    stock = monitor.take_stock()
    for unit in codes:
        for w in stock.windows(unit):
            part = slice(offset + w.samples_before, offset + w.samples_before + w.samples)
            end = w.end if w.end <= engine.latest[unit] else None
            windows.append(Window(names[w.fault], w.start, end, part))
        offset += int(monitor.tables.tallies["samples"][unit, FAULTY])
    has_dates = engine.clock is Clock.DATES
    return Gathered(
        spec, has_dates, critical[truth == NORMAL], critical[truth == FAULTY], times, windows
    )
