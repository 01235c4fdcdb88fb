"""Each monitor's counted samples, gathered through the engine so that they are replay's own."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config, ConfigSource, load_config
from farwatch.core.curves import Curve, Scores, critical_scores
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.scored import UNIT_RANKS, ScoredSamples
from farwatch.core.specs import NEVER, MonitorSpec, Span
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine import Engine, notes
from farwatch.engine.align import groups
from farwatch.engine.engine import Job
from farwatch.engine.scoring import Scoring
from farwatch.formats import files
from farwatch.formats.decode import Decoder
from farwatch.formats.names import natural_key
from farwatch.formats.times import TimeKind
from farwatch.replay import Data, Progress, replay


@dataclass
class Gathered(ScoredSamples):
    """All of a monitor's counted samples."""

    has_dates: bool
    fault_names: Sequence[str]

    def faults(self) -> dict[str, Scores]:
        """Each fault's scores, in the order of the names."""
        named = {self.fault_names[code]: own for code, own in self.by_fault().items()}
        return {name: self.inside(named[name]) for name in sorted(named, key=natural_key)}

    def fault_curves(self) -> Iterator[tuple[str, Curve]]:
        """Each fault against all the normal samples."""
        for fault, own in self.faults().items():
            is_all = len(own) == len(self.faulty)
            yield fault, self.curve if is_all else Curve(self.spec, self.curve.normal, np.sort(own))


class _Collector:
    def start(self, engine: Engine) -> None:
        self.parts: dict[str, list[tuple[NDArray[Any], ...]]] = defaultdict(list)
        engine.watch(self._take)

    def _take(self, batch: Sequence[Job]) -> None:
        for monitor, (times, units, labels, scores), trace in batch:
            # Samples that are not counted still move the alarm's timers.
            is_good = ~np.isnan(scores) & (labels & ONLY_TRUTH == 0)
            good = slice(None) if is_good.all() else is_good
            truth = trace["truth"][good].copy()
            # Only delays that are durations need the other samples' times.
            is_timed = monitor.spec.on_wait or monitor.spec.off_wait
            part = (
                units[good],
                truth,
                scores[good],
                times[good][slice(None) if is_timed else truth == FAULTY],
            )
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
    engine = replay(
        bare, files.logs_of([data], bare.fault_file), progress, collector.start, scoring
    )
    context = engine.context
    notes.check_labels(context)
    gathered, has_dates = [], context.time_kind is TimeKind.DATES
    for name, column, key in context.decoder.columns.in_config_order():
        given = settings.monitors[key]
        spec = replace(settings.spec(key, name, column, has_dates), deadband=given.deadband)
        gathered.append(_arrange(engine, spec, collector.parts.pop(name, [])))
    return gathered, list(notes.about_ground_truth(context, engine.spans()))


def _without_limits(config: Config) -> Config:
    bare = {"threshold": np.inf, "alarm_when": "above", "constraints": (), "window": Span(1)}
    monitors = {key: monitor.model_copy(update=bare) for key, monitor in config.monitors.items()}
    return config.model_copy(update={"monitors": monitors})


def _arrange(engine: Engine, spec: MonitorSpec, parts: list[tuple[NDArray[Any], ...]]) -> Gathered:
    empty = np.empty(0, np.int32), np.empty(0, np.int8), np.empty(0), np.empty(0, np.int64)
    units, truth, scores, times = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(empty, *parts, strict=True))
    )
    totals = engine.totals(spec.name)
    started = (unit for unit, stream in enumerate(totals.streams) if stream.first_row != NEVER)
    codes = sorted(started, key=lambda unit: engine.units[unit] or "")
    every = times if len(times) == len(units) else np.zeros(len(units), np.int64)
    times = times[truth == FAULTY] if len(times) == len(units) else times
    if len(codes) > 1 and len(units):
        rank = np.zeros(len(engine.units), np.int32)
        rank[codes] = range(len(codes))
        times = times[np.argsort(rank[units[truth == FAULTY]], kind="stable")]
        rows = [own for _, own in groups(rank[units])]
        critical = np.concatenate([critical_scores(spec, scores[own], every[own]) for own in rows])
        truth = truth[np.concatenate(rows)]
    else:
        critical = critical_scores(spec, scores, every)

    windows = [w.of_unit(at) for at, unit in enumerate(codes) for w in totals.scored_windows(unit)]
    ranks = [
        at * UNIT_RANKS + totals.first_rank(u) + np.arange(totals.streams[u].faulty)
        for at, u in enumerate(codes)
    ]
    return Gathered(
        spec,
        critical[truth == NORMAL],
        critical[truth == FAULTY],
        np.concatenate([np.empty(0, np.int64), *ranks]),
        times,
        windows,
        has_dates=engine.context.time_kind is TimeKind.DATES,
        fault_names=engine.context.decoder.faults.names,
    )
