"""One engine's streams, read off its tables as plain data."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core import confidence
from farwatch.core.cadence import GAP_INTERVALS
from farwatch.core.metrics import ACTIVATIONS
from farwatch.core.monitor import Monitor
from farwatch.core.rates import Confusion, share
from farwatch.core.specs import ALWAYS, DAY, NEVER, SECOND, Constraint, Per
from farwatch.core.tables import BREACHED, CLEAR, CLOSED, NONE
from farwatch.core.totals import CheckTotals, StreamTotals
from farwatch.engine import chance, figures, shapes
from farwatch.engine.figures import Basis, Classes
from farwatch.engine.notes import Spans
from farwatch.engine.periods import Bounds
from farwatch.engine.state import EngineState
from farwatch.formats.names import natural_key
from farwatch.formats.times import TimeKind, ticks_of

FROZEN_INTERVALS = 1000
_FEWEST_CHANGES = 20
MOST_GRID_ERROR = 0.1
_GRIDS = [SECOND // 1000 * 10**power for power in range(3)]
_GRIDS += [size * unit * SECOND for unit in (1, 60) for size in (1, 2, 5, 10, 15, 30)]
_GRIDS += [hours * 3600 * SECOND for hours in (1, 2, 6, 12)]


class Reading(NamedTuple):
    """Some of one monitor's streams, with what it takes to pool them with the others."""

    streams: list[shapes.Stream]
    bases: list[Basis]
    bad_scores: Counter[str]
    periods: dict[Bounds, NDArray[np.float64]]


class Part(NamedTuple):
    """What one engine adds to a report."""

    readings: dict[str, Reading]
    spans: Spans


class Stored(NamedTuple):
    """What a store knows about an engine's only unit, and the engine does not."""

    columns: Collection[str]
    """Those that have had rows. Their streams are reported before any row is counted."""
    repeats: Mapping[str, int]


def summaries(
    state: EngineState, stored: Stored | None, only: str | None
) -> list[shapes.StreamSummary]:
    found = [r.summary(unit) for r in _readers(state, stored, only) for unit in r.units]
    _mark_shared_gaps(found)
    return found


def read(state: EngineState, stored: Stored | None, only: str | None) -> Part:
    readings = {reader.name: reader.read() for reader in _readers(state, stored, only)}
    _mark_shared_gaps([stream for reading in readings.values() for stream in reading.streams])
    return Part(readings, spans(state))


def _mark_shared_gaps(streams: Sequence[shapes.StreamSummary]) -> None:
    """Gaps that all of a unit's detectors have are the log's own."""
    by_unit = defaultdict(list)
    for stream in streams:
        if stream["feed"]["first"] is not None:
            by_unit[stream["unit"]].append(stream["feed"])
    for feeds in by_unit.values():
        gaps = [gap for feed in feeds if (gap := feed["longest_gap"])]
        if len(gaps) == len(feeds) > 1:
            least = min(feeds, key=lambda feed: feed["gap_share"] or 0)
            is_same = all(
                feed["gap_share"] != least["gap_share"] or _overlap(feed, least) for feed in feeds
            )
            for feed in feeds if is_same else ():
                feed["shared_gap_share"] = least["gap_share"] or 0


def _overlap(first: shapes.Feed, second: shapes.Feed) -> bool:
    (a, b), (c, d) = (map(ticks_of, feed["longest_gap"] or ()) for feed in (first, second))
    return a < d and c < b


def spans(state: EngineState) -> Spans:
    if not state.monitors:
        return {}
    count = len(state.units)
    firsts = [m.tables.streams["first_row"][:count] for m in state.monitors.values()]
    times = zip(np.min(firsts, axis=0).tolist(), state.latest[:count].tolist(), strict=True)
    return dict(zip(state.units, times, strict=True))


def _readers(state: EngineState, stored: Stored | None, only: str | None) -> Iterator[_Reader]:
    state.prepare()  # engines that share a decoder learn of each other's columns here
    keys = {reader.name: reader.key for reader in state.decoder.columns.readers}
    for name, monitor in state.monitors.items():
        if only in (None, name):
            yield _Reader(state, monitor, stored, state.config.monitors[keys[name]].frozen_after)


class _Reader:
    """One monitor's streams in one engine."""

    def __init__(
        self, state: EngineState, monitor: Monitor, stored: Stored | None, frozen_after: int | None
    ) -> None:
        self._frozen_after = frozen_after
        self._state, self._monitor, self._spec, self._stored = state, monitor, monitor.spec, stored
        self._time_kind = state.time_kind or TimeKind.NUMBERS
        self._faults, self._totals = state.decoder.faults.names, state.totals(monitor)
        self.name = monitor.spec.name
        self.units = [u for u, s in enumerate(self._totals.streams) if s.first_row != NEVER]
        if state.periods.start > ALWAYS:
            self.units = [unit for unit in self.units if unit in state.periods.latest]
        elif not state.config.input.unit or (stored and self._spec.score in stored.columns):
            self.units = [0]

    def read(self) -> Reading:
        bad_scores = self._state.bad_scores.get(self._spec.score, Counter())
        reading = Reading([], [], bad_scores, self._state.periods.counts.get(self.name, {}))
        for unit in self.units:
            self._add_stream(unit, reading)
        return reading

    def _repeats(self, unit: int) -> int:
        column = self._state.decoder.columns.stands_for(self._spec.score)
        if self._stored:
            return self._stored.repeats.get(column, 0)
        return self._state.repeats.get((column, unit), 0)

    def _in_windows(self, checks: list[CheckTotals]) -> tuple[int, int, int, int]:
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

    def summary(self, unit: int) -> shapes.StreamSummary:
        s, checks = (
            self._totals.streams[unit],
            list(self._totals.checks(unit)),
        )
        false_alarms, normal, misses, faulty = self._in_windows(checks)
        rolling = Confusion(faulty - misses, false_alarms, misses, normal - false_alarms)
        return {
            "monitor": self._spec.name,
            "unit": self._state.units[unit],
            "total": figures.total(
                Confusion(s.faulty - s.misses, s.false_alarms, s.misses, s.normal - s.false_alarms)
            ),
            "rolling": {"far": rolling.far, "fdr": rolling.fdr, "mar": rolling.mar},
            "skipped": {
                "bad_score": s.bad_scores,
                "unlabelled": s.unlabelled,
                "ignored": s.ignored,
                "repeated": self._repeats(unit),
            },
            "pending": 0,
            "provisional": None,
            "stale": False,
            "retired": False,
            "feed": self._feed(unit, s),
            "events": {
                "false_activations": s.activations,
                "detected": s.detected,
                "missed": s.missed,
                "is_standing": self._has_stood(s, s.standing),
                "was_standing": self._has_stood(s, s.longest_standing),
            },
            "constraints": [
                state
                for rule, constraint in self._monitor.limits
                for state in self._states(constraint, [c for c in checks if c.rule == rule])
            ],
        }

    def _has_stood(self, s: StreamTotals, samples: int) -> bool:
        is_a_day = self._time_kind is TimeKind.DATES and samples * s.mean_step >= DAY
        return is_a_day or 0 < s.normal == s.false_alarms

    def _add_stream(self, unit: int, reading: Reading) -> None:
        s, records = self._totals.streams[unit], self._totals.windows(unit)
        classes = Classes(
            confidence.ErrorCount(s.false_alarms, s.normal, s.normal_variance, s.normal_freedom),
            confidence.ErrorCount(s.misses, s.faulty, s.faulty_variance, s.faulty_freedom),
        )
        recent = self._in_windows(list(self._totals.checks(unit)))
        rolling = Classes(
            classes.normal.scaled_to(*recent[:2]), classes.faulty.scaled_to(*recent[2:])
        )
        windows = [
            figures.fault_window(record, self._faults, self._time_kind) for record in records
        ]
        if drivers := self._state.drivers.get(self._spec.name):
            for window, record in zip(windows, records, strict=True):
                key = window["fault"], record.start, record.samples_before
                window["drivers"] = drivers.of(unit, key)
        normal_ticks = s.normal * s.mean_step * (self._time_kind is TimeKind.DATES)
        luck, clusters = chance.weigh(records, s, self._spec)
        activations = confidence.ErrorCount(
            min(s.activations, s.normal), s.normal, s.activation_variance, s.activation_freedom
        )
        weighed = list(zip(windows, luck, (w.next == CLOSED for w in records), strict=True))
        basis = Basis(classes, activations, normal_ticks, weighed, clusters)
        stream: Any = self.summary(unit) | {
            "intervals": classes.intervals(),
            "rolling_intervals": rolling.intervals(),
            "detection": figures.detection(basis, s.activations),
            "faults": figures.faults(records, self._faults),
            "fault_windows": windows,
        }
        reading.streams.append(stream)
        reading.bases.append(basis)

    def _feed(self, unit: int, s: StreamTotals) -> shapes.Feed:
        shown, first, last = self._time_kind.show_one, s.first_good, s.last_good
        has_scores, step = first != NEVER, s.interval or SECOND
        latest = self._state.periods.latest.get(unit, self._state.latest.item(unit))
        is_silent = has_scores and latest - last > GAP_INTERVALS * step
        is_frozen = has_scores and self._is_frozen(s, step)
        gap = s.longest_step_end - s.longest_step, s.longest_step_end
        is_misled = s.hidden > 0 and s.grid_error > MOST_GRID_ERROR
        finer = [size for size in _GRIDS if size <= s.shortest_alarm] if is_misled else []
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
            "shared_gap_share": 0.0,
            "hidden_alarms": s.hidden,
            "is_misled_by_grid": is_misled,
            "grid_that_would_do": finer[-1] / SECOND if finer else None,
        }

    def _is_frozen(self, s: StreamTotals, step: float) -> bool:
        """An alarm may rightly be quiet for weeks. A score that used to vary may not."""
        unchanged = s.last_good - s.last_changed
        if self._frozen_after:
            return unchanged >= self._frozen_after
        good = s.normal + s.faulty + s.ignored + s.unlabelled - unchanged / step
        has_varied = s.changes >= max(_FEWEST_CHANGES, 0.8 * good)
        return (
            self._spec.threshold is not None and has_varied and unchanged >= FROZEN_INTERVALS * step
        )

    def _states(
        self, constraint: Constraint, own: list[CheckTotals]
    ) -> Iterator[shapes.ConstraintState]:
        if constraint.per == Per.FAULT:
            own.sort(key=lambda check: natural_key(self._fault_of(check) or ""))
        elif constraint.per == Per.FAULT_WINDOW and own:
            own = [c for c in own if c.window != NONE] or [max(own, key=lambda c: c.closed_at)]
        checks: Sequence[CheckTotals | None] = own
        for check in checks or [None]:
            state, value = _judge(constraint, check) if check else ("unknown", None)
            yield {
                "name": constraint.name,
                "metric": constraint.metric,
                "fault": self._fault_of(check) if check else None,
                "state": state,  # type: ignore[typeddict-item]
                "value": value,
                "limit": constraint.shown_limit,
            }

    def _fault_of(self, check: CheckTotals) -> str | None:
        return None if check.fault == NONE else self._faults[check.fault]


def _judge(constraint: Constraint, check: CheckTotals) -> tuple[str, float | None]:
    """The check's state and value."""
    is_past = False
    if constraint.kind.is_delay:
        value = None if check.delay == NONE else constraint.measure(check.delay, 0)
        holds = 0 <= check.delay <= constraint.span.size
    elif constraint.kind.follows == ACTIVATIONS:
        value = constraint.measure(check.window_errors, check.window_samples)
        expected = constraint.error_limit * constraint.slot / DAY  # in each slot, at the limit
        is_past = check.window_errors * DAY > constraint.error_limit * constraint.window.size
        is_full = check.window_samples >= check.min_samples
        holds = is_full or max(check.window_errors, 3) <= expected * check.window_samples
    elif constraint.per == Per.FAULT_WINDOW and check.window == NONE:
        # Between windows nothing is firing, and only a window that held shows the limit to.
        value = constraint.measure(check.errors, check.samples)
        holds = check.samples > 0 and check.errors <= constraint.error_limit * check.samples
    else:
        value = constraint.measure(check.window_errors, check.window_samples)
        samples = max(check.window_samples, check.min_samples, 1)
        holds = check.window_samples == samples
        is_past = check.window_errors / samples > constraint.error_share
    if check.state != CLEAR:
        return "breached" if check.state == BREACHED else "confirmed", value
    return "pending" if is_past else "ok" if holds else "unknown", value
