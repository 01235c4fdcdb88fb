"""The report, read off the engine's tables."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from farwatch.core import bursts
from farwatch.core.cadence import GAP_INTERVALS
from farwatch.core.monitor import Monitor
from farwatch.core.rates import Confusion, share
from farwatch.core.specs import NEVER, SECOND, Constraint, Per, Span
from farwatch.core.stock import CheckStock, StreamStock
from farwatch.core.tables import BREACHED, CLEAR, FAULTY, NONE, NORMAL
from farwatch.engine import alerts, figures, shapes
from farwatch.engine.figures import Classes
from farwatch.formats.names import natural_key
from farwatch.formats.times import Clock

if TYPE_CHECKING:
    from farwatch.engine.engine import Engine

FROZEN_INTERVALS = 1000
"""A score is frozen after this many intervals without a change, or 30 if it has never changed."""


class Reading(NamedTuple):
    """Some of one monitor's streams, with what it takes to pool them with the others."""

    streams: list[shapes.Stream]
    classes: list[Classes]
    normal_ticks: list[float]
    bad_scores: Counter[str]


def glances(engine: Engine, monitor: Monitor) -> list[shapes.Glance]:
    """How its streams stand, which takes a fraction of the time that `read` does."""
    reader = _Reader(engine, monitor)
    return [reader.glance(unit) for unit in reader.units]


def read(engine: Engine, monitor: Monitor) -> Reading:
    reader = _Reader(engine, monitor)
    reading = Reading([], [], [], engine.bad_scores[monitor.spec.score])
    for unit in reader.units:
        reader.add_stream(unit, reading)
    return reading


def build(engines: Sequence[Engine]) -> shapes.Report:
    """Streams and monitors, over engines that share a config and have different units."""
    names = (monitor.spec.name for monitor in alerts.in_config_order(engines[0]))
    return pool({name: [read(e, e.monitors[name]) for e in engines] for name in names})


def pool(by_monitor: Mapping[str, list[Reading]]) -> shapes.Report:
    streams: list[shapes.Stream] = []
    monitors = []
    for name, readings in by_monitor.items():
        own = sorted((s for r in readings for s in r.streams), key=lambda s: s["unit"] or "")
        streams += own
        monitors.append(_pooled(name, readings, own))
    return {"streams": streams, "monitors": monitors, "alerts": [], "notes": []}


def _pooled(name: str, readings: list[Reading], streams: list[shapes.Stream]) -> shapes.Monitor:
    parts = [classes for reading in readings for classes in reading.classes]
    classes = Classes(*(bursts.pooled([p[truth] for p in parts]) for truth in (NORMAL, FAULTY)))
    faults = figures.pooled_faults(fault for stream in streams for fault in stream["faults"])
    rates = [fault["fdr"] for fault in faults if fault["fdr"] is not None]
    windows = [window for stream in streams for window in stream["fault_windows"]]
    activations = sum(stream["detection"]["false_activations"] for stream in streams)
    normal_ticks = math.fsum(ticks for reading in readings for ticks in reading.normal_ticks)
    spellings = Counter[str]()
    for reading in readings:
        spellings.update(reading.bad_scores)
    return {
        "monitor": name,
        "total": figures.total(classes.counts),
        "intervals": classes.intervals(),
        "detection": figures.detection(windows, activations, normal_ticks),
        "faults": faults,
        "macro_fdr": fmean(rates) if rates else None,
        "bad_scores": dict(sorted(spellings.items(), key=lambda item: (-item[1], item[0]))),
    }


class _Reader:
    """One monitor's streams in one engine."""

    def __init__(self, engine: Engine, monitor: Monitor) -> None:
        self._engine, self._monitor, self._spec = engine, monitor, monitor.spec
        self._clock, self._faults = engine.clock or Clock.NUMBERS, engine.decoder.faults.names
        self._stock = monitor.take_stock()
        self.units = [
            u for u, stream in enumerate(self._stock.streams) if stream.first_row != NEVER
        ]
        if not self.units and (not engine.config.input.unit or self._spec.score in engine.awaited):
            self.units = [0]

    def _in_windows(self, checks: list[CheckStock]) -> tuple[int, int, int, int]:
        """False alarms and normal samples, then misses and faulty samples."""
        if not checks:
            return 0, 0, 0, 0
        normal, faulty = (checks[rule] for rule in self._monitor.rolling_rules)
        return (
            normal.window_errors,
            normal.window_samples,
            faulty.window_errors,
            faulty.window_samples,
        )

    def glance(self, unit: int) -> shapes.Glance:
        engine, s, checks = self._engine, self._stock.streams[unit], list(self._stock.checks(unit))
        false_alarms, normal, misses, faulty = self._in_windows(checks)
        rolling = Confusion(faulty - misses, false_alarms, misses, normal - false_alarms)
        column = engine.decoder.columns.stands_for(self._spec.score)
        return {
            "monitor": self._spec.name,
            "unit": engine.units[unit],
            "total": figures.total(
                Confusion(s.faulty - s.misses, s.false_alarms, s.misses, s.normal - s.false_alarms)
            ),
            "rolling": {"far": rolling.far, "fdr": rolling.fdr, "mar": rolling.mar},
            "skipped": {
                "bad_score": s.bad_scores,
                "unlabelled": s.unlabelled,
                "ignored": s.ignored,
                "repeated": engine.repeats.get((column, unit), 0),
            },
            "pending": 0,
            "provisional": None,
            "stale": False,
            "feed": self._feed(unit, s),
            "constraints": [
                state
                for rule, constraint in self._monitor.limits
                for state in self._states(constraint, [c for c in checks if c.rule == rule])
            ],
        }

    def add_stream(self, unit: int, reading: Reading) -> None:
        s, records = self._stock.streams[unit], self._stock.windows(unit)
        classes = Classes(
            bursts.Sample(s.false_alarms, s.normal, s.normal_variance, s.normal_freedom),
            bursts.Sample(s.misses, s.faulty, s.faulty_variance, s.faulty_freedom),
        )
        recent = self._in_windows(list(self._stock.checks(unit)))
        rolling = Classes(
            classes.normal.scaled_to(*recent[:2]), classes.faulty.scaled_to(*recent[2:])
        )
        windows = [figures.fault_window(record, self._faults, self._clock) for record in records]
        if drivers := self._engine.drivers.get(self._spec.name):
            for window, record in zip(windows, records, strict=True):
                key = window["fault"], record.start, record.samples_before
                window["drivers"] = drivers.of(unit, key)
        normal_ticks = s.normal * s.mean_step * (self._clock is Clock.DATES)
        stream: Any = self.glance(unit) | {
            "intervals": classes.intervals(),
            "rolling_intervals": rolling.intervals(),
            "detection": figures.detection(windows, s.activations, normal_ticks),
            "faults": figures.faults(records, self._faults),
            "fault_windows": windows,
        }
        reading.streams.append(stream)
        reading.classes.append(classes)
        reading.normal_ticks.append(normal_ticks)

    def _feed(self, unit: int, s: StreamStock) -> shapes.Feed:
        shown, first, last = self._clock.show_one, s.first_good, s.last_good
        has_scores, step = first != NEVER, s.interval or SECOND
        is_silent = has_scores and self._engine.latest.item(unit) - last > GAP_INTERVALS * step
        unchanged = (last - s.last_changed) / step if has_scores else 0
        is_frozen = unchanged >= (30 if s.last_changed == first else FROZEN_INTERVALS)
        # Ready-made alarms rightly stay at 0 for weeks.
        is_frozen &= self._spec.threshold is not None
        gap = s.longest_step_end - s.longest_step, s.longest_step_end
        return {
            "first": shown(first) if has_scores else None,
            "last": shown(last) if has_scores else None,
            "bad_share": share(s.bad_scores, s.bad_scores + s.normal + s.faulty + s.unlabelled),
            "interval": s.interval / SECOND or None,
            "gaps": s.gaps,
            "gap_share": share(s.gap_ticks, last - first) if has_scores else None,
            "longest_gap": list(map(shown, gap)) if s.gaps else None,
            "silent_since": shown(last) if is_silent else None,
            "frozen_since": shown(s.last_changed) if is_frozen else None,
        }

    def _states(
        self, constraint: Constraint, own: list[CheckStock]
    ) -> Iterator[shapes.ConstraintState]:
        if constraint.per == Per.FAULT:
            own.sort(key=lambda check: natural_key(self._fault_of(check) or ""))
        elif constraint.per == Per.FAULT_WINDOW and own:
            own = [c for c in own if c.window != NONE] or [max(own, key=lambda c: c.closed_at)]
        checks: Sequence[CheckStock | None] = own
        for check in checks or [None]:
            state, value = _state(constraint, check) if check else ("unknown", None)
            yield {
                "name": constraint.name,
                "metric": constraint.metric,
                "fault": self._fault_of(check) if check else None,
                "state": state,  # type: ignore[typeddict-item]
                "value": value,
                "limit": constraint.shown_limit,
            }

    def _fault_of(self, check: CheckStock) -> str | None:
        return None if check.fault == NONE else self._faults[check.fault]


def _state(constraint: Constraint, check: CheckStock) -> tuple[str, float | None]:
    if isinstance(constraint.limit, Span):
        value = None if check.delay == NONE else alerts.measure(constraint, check.delay, 0)
        holds = 0 <= check.delay <= constraint.limit.size
    elif constraint.per == Per.FAULT_WINDOW and check.window == NONE:
        # Between windows nothing is firing, and only a window that held shows the limit to.
        value = alerts.measure(constraint, check.errors, check.samples)
        holds = check.samples > 0 and check.errors <= constraint.error_limit * check.samples
    else:
        value = alerts.measure(constraint, check.window_errors, check.window_samples)
        holds = check.window_samples >= max(check.min_samples, 1)
    if check.state != CLEAR:
        return "breached" if check.state == BREACHED else "confirmed", value
    return "ok" if holds else "unknown", value
