"""The report, read off the engine's tables."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from farwatch.core import bursts
from farwatch.core.cadence import GAP_INTERVALS, Cadence, cadence
from farwatch.core.monitor import Monitor
from farwatch.core.rates import share
from farwatch.core.specs import NEVER, SECOND, Constraint, Per, Span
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


def read(engine: "Engine", monitor: Monitor) -> Reading:
    reader = _Reader(engine, monitor)
    return Reading(reader.streams, reader.classes, reader.normal_ticks, reader.bad_scores)


def build(engines: Sequence["Engine"]) -> shapes.Report:
    """Streams and monitors, over engines that share a config and have different units."""
    names = (monitor.spec.name for monitor in alerts.in_config_order(engines[0]))
    return pool(
        {name: [read(engine, engine.monitors[name]) for engine in engines] for name in names}
    )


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
    spellings = sum((reading.bad_scores for reading in readings), Counter[str]())
    return {
        "monitor": name,
        "total": classes.total(),
        "intervals": classes.intervals(),
        "detection": figures.detection(windows, activations, normal_ticks),
        "faults": faults,
        "macro_fdr": fmean(rates) if rates else None,
        "bad_scores": dict(sorted(spellings.items(), key=lambda item: (-item[1], item[0]))),
    }


class _Reader:
    """One monitor's streams in one engine."""

    def __init__(self, engine: "Engine", monitor: Monitor) -> None:
        self._engine, self._monitor, self._tables = engine, monitor, monitor.tables
        self._clock = engine.clock or Clock.NUMBERS
        self._faults = engine.decoder.faults.names
        self._stock = monitor.take_stock()
        self.classes: list[Classes] = []
        self.normal_ticks: list[float] = []
        self.bad_scores = engine.bad_scores[monitor.spec.score]
        units = monitor.started_units()
        if not units and (not engine.config.input.unit or monitor.spec.score in engine.awaited):
            units = [0]
        self.streams = [self._stream(u) for u in sorted(units, key=lambda u: engine.units[u] or "")]

    def _stream(self, unit: int) -> shapes.Stream:
        t, spec = self._tables, self._monitor.spec
        stream = dict(zip(t.streams.dtype.names or (), t.streams[unit].tolist(), strict=True))
        checks = self._monitor.checks_of(unit)
        classes = Classes(*(bursts.of_stream(t, unit, truth) for truth in (NORMAL, FAULTY)))
        rolling = classes
        if checks:
            keepers = [checks[rule] for rule in self._monitor.header["rolling_rule"]]
            rolling = Classes(
                *(c.scaled_to(*self._in_window(k)) for c, k in zip(classes, keepers, strict=True))
            )
        records = self._stock.windows(unit)
        windows = figures.fault_windows(records, self._faults, self._clock)
        if drivers := self._engine.drivers.get(spec.name):
            keys = records[["fault", "start", "samples_before"]].tolist()
            for window, (_, start, first) in zip(windows, keys, strict=True):
                window["drivers"] = drivers.of(unit, (window["fault"], start, first))
        pace = cadence(t, unit)
        normal_ticks = classes.normal.samples * pace.mean_step * (self._clock is Clock.DATES)
        self.classes.append(classes)
        self.normal_ticks.append(normal_ticks)
        return {
            "monitor": spec.name,
            "unit": self._engine.units[unit],
            "total": classes.total(),
            "intervals": classes.intervals(),
            "rolling": rolling.rolling(),
            "rolling_intervals": rolling.intervals(),
            "skipped": {
                "bad_score": stream["bad_scores"],
                "unlabelled": stream["unlabelled"],
                "ignored": stream["ignored"],
                "repeated": self._engine.repeats[
                    self._engine.decoder.columns.stands_for(spec.score), unit
                ],
            },
            "pending": 0,
            "provisional": None,
            "stale": False,
            "feed": self._feed(unit, stream, pace, sum(c.samples for c in classes)),
            "detection": figures.detection(windows, stream["activations"], normal_ticks),
            "faults": figures.faults(records, self._faults),
            "fault_windows": windows,
            "constraints": [s for c in spec.constraints for s in self._states(c, checks)],
        }

    def _in_window(self, check: int) -> tuple[int, int]:
        return int(self._tables.checks["window_errors"][check]), int(
            self._stock.window_samples[check]
        )

    def _feed(self, unit: int, stream: dict[str, Any], pace: Cadence, counted: int) -> shapes.Feed:
        def shown(*ticks: int) -> list[shapes.Time]:
            return self._clock.show(np.array(ticks))

        first, last, bad = stream["first_good"], stream["last_good"], stream["bad_scores"]
        has_scores, step = first != NEVER, pace.interval or SECOND
        is_silent = has_scores and self._engine.latest[unit] - last > GAP_INTERVALS * step
        unchanged = (last - stream["last_changed"]) / step if has_scores else 0
        is_frozen = unchanged >= (30 if stream["last_changed"] == first else FROZEN_INTERVALS)
        gap_end = stream["longest_step_end"]
        return {
            "first": shown(first)[0] if has_scores else None,
            "last": shown(last)[0] if has_scores else None,
            "bad_share": share(bad, bad + counted + stream["unlabelled"]),
            "interval": pace.interval and pace.interval / SECOND,
            "gaps": pace.gaps,
            "gap_share": share(pace.gap_ticks, last - first) if has_scores else None,
            "longest_gap": shown(gap_end - stream["longest_step"], gap_end) if pace.gaps else None,
            "silent_since": shown(last)[0] if is_silent else None,
            # Ready-made alarms rightly stay at 0 for weeks.
            "frozen_since": shown(stream["last_changed"])[0]
            if is_frozen and self._monitor.spec.threshold is not None
            else None,
        }

    def _states(
        self, constraint: Constraint, checks: list[int]
    ) -> Iterator[shapes.ConstraintState]:
        table, rule = self._tables.checks, self._monitor.constraints.index(constraint)
        own = [index for index in checks if table["rule"][index] == rule]
        if constraint.per == Per.FAULT:
            own.sort(key=lambda index: natural_key(self._fault_of(index) or ""))
        elif constraint.per == Per.FAULT_WINDOW and own:
            is_open = [index for index in own if table["window"][index] != NONE]
            own = is_open or [max(own, key=lambda index: table["closed_at"][index])]
        for index in own or [NONE]:
            state, value = ("unknown", None) if index == NONE else self._state(constraint, index)
            yield {
                "name": constraint.name,
                "metric": constraint.metric,
                "fault": None if index == NONE else self._fault_of(index),
                "state": state,  # type: ignore[typeddict-item]
                "value": value,
                "limit": alerts.limit_of(constraint),
            }

    def _fault_of(self, check: int) -> str | None:
        fault = self._tables.checks["fault"][check]
        return None if fault == NONE else self._faults[fault]

    def _state(self, constraint: Constraint, index: int) -> tuple[str, float | None]:
        check = self._tables.checks[index]
        if isinstance(constraint.limit, Span):
            delay = int(check["delay"])
            value = None if delay == NONE else alerts.measure(constraint, delay, 0)
            holds = 0 <= delay <= constraint.limit.size
        elif constraint.per == Per.FAULT_WINDOW and check["window"] == NONE:
            # Between windows nothing is firing, and only a window that held shows the limit to.
            errors, samples = int(check["errors"]), int(check["samples"])
            value = alerts.measure(constraint, errors, samples)
            holds = samples > 0 and errors <= constraint.error_limit * samples
        else:
            errors, samples = self._in_window(index)
            value = alerts.measure(constraint, errors, samples)
            holds = samples >= max(self._stock.min_samples[index], 1)
        if check["state"] != CLEAR:
            return "breached" if check["state"] == BREACHED else "confirmed", value
        return "ok" if holds else "unknown", value
