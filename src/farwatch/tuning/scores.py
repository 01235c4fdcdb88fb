"""Each monitor's counted samples, gathered through the engine so that they are replay's own."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config, ConfigSource, load_config
from farwatch.core.curves import Curve, Scores, critical_scores
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.scored import UNIT_RANKS, Events, ScoredSamples, ScoredWindow
from farwatch.core.specs import DAY, NEVER, MonitorSpec, Span
from farwatch.core.tables import IGNORED
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine import Engine, notes
from farwatch.engine.engine import Job
from farwatch.engine.scoring import Scoring
from farwatch.formats import files
from farwatch.formats.decode import Decoder
from farwatch.formats.names import natural_key
from farwatch.formats.times import TimeKind
from farwatch.formats.words import AlarmWords
from farwatch.replay import Data, Progress, replay


class Series(NamedTuple):
    """A monitor's good scores, unit after unit. Uncounted ones still move its timers."""

    scores: Scores
    times: NDArray[np.int64]
    truth: NDArray[np.int8]
    units: list[tuple[str | None, slice]]
    days: float
    """Of normal time."""
    detecting: list[NDArray[np.intp]]
    """For each window, the rows at which an alarm detects it."""

    def each(self, spec: MonitorSpec, turn: Callable[..., Scores]) -> Scores:
        parts = [turn(spec, self.scores[rows], self.times[rows]) for _, rows in self.units]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])

    def judged(self, spec: MonitorSpec) -> dict[str, Any]:
        """The fields of `ScoredSamples` that depend on the delays and the deadband."""
        critical, is_normal = self.each(spec, critical_scores), self.truth == NORMAL
        before = np.roll(critical, 1)
        before[[rows.start for _, rows in self.units]] = -np.inf
        peaks = np.array([critical[rows].max(initial=-np.inf) for rows in self.detecting])
        return {
            "spec": spec,
            "normal": critical[is_normal],
            "faulty": critical[self.truth == FAULTY],
            "events": Events(before[is_normal], self.days, peaks),
        }


@dataclass
class Gathered(ScoredSamples):
    """All of a monitor's counted samples."""

    has_dates: bool
    fault_names: Sequence[str]
    series: Series
    key: str
    """Its entry in the config."""

    def under(self, spec: MonitorSpec) -> Gathered:
        """With other delays or another deadband."""
        return replace(self, **self.series.judged(spec))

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
            is_good = ~np.isnan(scores) & (labels & ONLY_TRUTH == 0)
            good = slice(None) if is_good.all() else is_good
            part = units[good], trace["truth"][good].copy(), scores[good], times[good]
            self.parts[monitor.spec.name].append(part)


def gather(
    config: ConfigSource,
    data: Data,
    progress: Progress = lambda *_: None,
    scoring: Callable[[Decoder], Scoring] = Scoring.load,
) -> tuple[list[Gathered], list[str]]:
    """Every monitor's samples, and the report's notes on the ground truth."""
    settings, collector = load_config(config), _Collector()
    logs = files.logs_of([data], settings.fault_file)
    engine = replay(_without_limits(settings), logs, progress, collector.start, scoring)
    if worded := _in_words(settings, engine, collector):
        engine = replay(_without_limits(settings, worded), logs, progress, collector.start, scoring)
    context = engine.context
    notes.check_labels(context)
    gathered, has_dates = [], context.time_kind is TimeKind.DATES
    for name, column, key in context.decoder.columns.in_config_order():
        given = settings.monitors[key]
        spec = replace(settings.spec(key, name, column, has_dates), deadband=given.deadband)
        gathered.append(_arrange(engine, spec, key, collector.parts.pop(name, [])))
    return gathered, list(notes.about_ground_truth(context, engine.spans()))


def _without_limits(config: Config, ready_made: Container[str] = ()) -> Config:
    bare = {"alarm_when": "above", "constraints": (), "window": Span(1)}
    monitors = {
        key: monitor.model_copy(update=bare | {"threshold": None if key in ready_made else np.inf})
        for key, monitor in config.monitors.items()
    }
    return config.model_copy(update={"monitors": monitors})


def _in_words(config: Config, engine: Engine, collector: _Collector) -> set[str]:
    """The config's entries that may hold ready-made alarms as words, which were read as scores.

    Only the values tell, since a score that has no threshold yet may also say "off" at times.
    """
    decoder, worded, scored = engine.context.decoder, set(), set()
    codes = AlarmWords(config.input).codes
    for name, _, key in decoder.columns.in_config_order():
        if config.monitors[key].threshold is not None:
            continue
        if not all(
            np.isin(scores, [0, 1, *codes]).all() for _, _, scores, _ in collector.parts[name]
        ):
            scored.add(key)
        elif codes or any(stream.bad_scores for stream in engine.totals(name).streams):
            worded.add(key)
    return worded - scored


def _arrange(
    engine: Engine, spec: MonitorSpec, key: str, parts: list[tuple[NDArray[Any], ...]]
) -> Gathered:
    empty = np.empty(0, np.int32), np.empty(0, np.int8), np.empty(0), np.empty(0, np.int64)
    units, truth, scores, times = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(empty, *parts, strict=True))
    )
    totals, has_dates = engine.totals(spec.name), engine.context.time_kind is TimeKind.DATES
    started = (unit for unit, stream in enumerate(totals.streams) if stream.first_row != NEVER)
    codes = sorted(started, key=lambda unit: engine.units[unit] or "")
    bounds = [0, len(units)]
    if len(codes) > 1:
        place = np.zeros(len(engine.units), np.int32)
        place[codes] = range(len(codes))
        order = np.argsort(place[units], kind="stable")
        truth, scores, times = truth[order], scores[order], times[order]
        bounds = place[units[order]].searchsorted(range(len(codes) + 1)).tolist()
    spans = list(starmap(slice, pairwise(bounds)))[: len(codes)]

    windows, ranks, detecting = [], [np.empty(0, np.int64)], []
    for at, (unit, rows) in enumerate(zip(codes, spans, strict=True)):
        own, first = totals.scored_windows(unit), totals.first_rank(unit)
        faulty = np.flatnonzero(truth[rows] == FAULTY)
        windows += [window.of_unit(at) for window in own]
        ranks.append(at * UNIT_RANKS + first + np.arange(len(faulty)))
        for window in own:
            inside = faulty[max(window.first_rank - first, 0) :][: window.samples]
            early = _ahead_of(window, spec, times[rows], truth[rows])
            detecting.append(rows.start + np.append(early, inside))
    ticks = sum(totals.streams[u].normal * totals.streams[u].mean_step for u in codes) * has_dates
    named = [(engine.units[u], rows) for u, rows in zip(codes, spans, strict=True)]
    filled = [(name, rows) for name, rows in named if rows.stop > rows.start]
    series = Series(scores, times, truth, filled, ticks / DAY, detecting)
    return Gathered(
        ranks=np.concatenate(ranks),
        times=times[truth == FAULTY],
        normal_times=times[truth == NORMAL],
        windows=windows,
        has_dates=has_dates,
        fault_names=engine.context.decoder.faults.names,
        series=series,
        key=key,
        **series.judged(spec),
    )


def _ahead_of(
    window: ScoredWindow, spec: MonitorSpec, times: NDArray[np.int64], truth: NDArray[np.int8]
) -> NDArray[np.intp]:
    """The rows of its lead and, for an instant, the last one up to it."""
    first = end = int(times.searchsorted(window.start))
    if lead := spec.lead:
        first = (
            int(times.searchsorted(window.start - lead.size))
            if lead.is_duration
            else end - lead.size
        )
    rows: NDArray[np.intp] = np.arange(max(first, 0), end)
    rows = rows[truth[rows] == IGNORED]
    if window.end == window.start and (after := times.searchsorted(window.start, "right")):
        rows = np.append(rows, after - 1)
    return rows
