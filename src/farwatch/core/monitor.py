"""One monitor over all its units: the Python object that owns the tables and keeps room in them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Final, cast

import numpy as np
from numpy.typing import NDArray

from farwatch.core import loop, order, suggestion
from farwatch.core.compiled import direct, frozen
from farwatch.core.metrics import FAULTY
from farwatch.core.prefetch import prefetch
from farwatch.core.rules import rules_for
from farwatch.core.scored import ScoredWindow
from farwatch.core.specs import ALWAYS, NEVER, MonitorSpec
from farwatch.core.tables import (
    BATCHES,
    CLEAR,
    CONFIRMED,
    NONE,
    PAGE,
    RECORDS,
    RING_PADDING,
    STEP_BINS,
    Alert,
    Check,
    Stream,
    Tables,
    Tally,
    Trace,
    Window,
)
from farwatch.core.timeline import Timeline
from farwatch.core.totals import Totals

NO_TRACE = Trace.table(0)
_RUN_ROWS = 128


class Monitor:
    ARRAYS_BY_UNIT: Final = ("steps", "batches", "onsets", "recent")

    def __init__(self, spec: MonitorSpec, timeline: Timeline) -> None:
        self.spec = spec
        self.timeline = timeline
        rules, self._unit_count = rules_for(spec), 0
        self.constraints = rules.constraints
        """By rule."""
        self.limits, self.rolling_rules = rules.limits, rules.header["rolling_rule"][0].tolist()
        self._closed_by_unit: dict[int, list[int]] = defaultdict(list)
        self._indexed = 0
        header = rules.header.copy()
        self.header, room = header[0], int(header["headroom"][0])
        self.tables = Tables(
            header=header,
            rules=rules.table,
            detects=np.zeros(0, np.bool_),
            edges=timeline.edges,
            streams=Stream.table(1),
            tallies=Tally.table(1, 2),
            steps=np.zeros((1, STEP_BINS, 2), np.int64),
            batches=np.zeros((1, 2, BATCHES), np.int64),
            onsets=np.zeros((1, BATCHES), np.int64),
            recent=np.zeros((1, 2, self.header["ring_mask"] + 1 + RING_PADDING)),
            checks=Check.table(room + len(rules.table)),
            open=Window.table(room + 1),
            queue=np.zeros((room + 4) * PAGE, np.int64),
            closed=Window.table(room + 4),
            alerts=Alert.table(room + 4),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("handle", "header")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.header = self.tables.header[0]

    @cached_property
    def handle(self) -> loop.Handle:
        return cast(loop.Handle, direct(loop.handle_for)(self.tables))

    def register(self, units: Sequence[str | None], faults: Sequence[str]) -> None:
        """Prepares for every unit and fault in these lists, which only ever grow."""
        t, known = self.tables, self._unit_count
        if len(faults) > len(t.detects):
            detects = [self.spec.should_detect(fault) for fault in faults[len(t.detects) :]]
            self._replace(detects=np.append(t.detects, detects))
        if len(units) > known:
            self._grow(dict.fromkeys(("streams", "tallies", *self.ARRAYS_BY_UNIT), len(units)))
            new = self.tables.streams[known : len(units)]
            new["unit"] = range(known, len(units))
            new["edge"] = [self.timeline.first_edge(unit) for unit in units[known:]]
            self._unit_count = len(units)

    def follow(self, timeline: Timeline) -> None:
        """Takes a timeline that agrees with its own so far. For a monitor of one unit."""
        self.timeline = timeline
        self._replace(edges=timeline.edges)
        if self.has_started(0):
            stream = self.tables.streams[0]
            stream["next_change"] = ALWAYS
            for window in (self.tables.open[index] for index in self.open_windows_of(0)):
                window["end"] = timeline.end_of(stream["edge"], window["fault"], window["start"])

    def run(
        self,
        times: NDArray[np.int64],
        units: NDArray[np.int32],
        labels: NDArray[np.int32],
        scores: NDArray[np.float64],
        trace: NDArray[Any] = NO_TRACE,
    ) -> bool:
        """Takes rows that are in time order within each unit. Says whether any score was bad."""
        bad_before, count = self.header["bad_scores"], self._unit_count
        columns = (
            frozen(times, np.int64),
            frozen(units, np.int32),
            frozen(labels, np.int32),
            frozen(scores, np.float64),
        )
        is_long = len(units) > max(8 * count, 256) and not len(trace)
        if is_long and np.count_nonzero(units[:64] != units[1:65]) > 16:
            # A run of one unit's rows is several times as quick as rows that take turns.
            size = min(max(_RUN_ROWS * count, 1 << 16), 1 << 20)
            blocks = (
                direct(order.by_unit)(*(column[first : first + size] for column in columns), count)
                for first in range(0, len(units), size)
            )
            for block in prefetch(blocks) if len(units) > 4 * size else blocks:
                self._run(*map(frozen, block), trace)
        else:
            self._run(*columns, trace)
        return bool(self.header["bad_scores"] > bad_before)

    def _run(self, *columns: NDArray[Any]) -> None:
        row = 0
        while row < len(columns[0]):
            row = direct(loop.run)(self.handle, *columns, row)
            if self.header["paused"]:
                self._attend()

    def finish_row(self, outcome: int, time: int, unit: int, label: int, score: float) -> int:
        """For a `loop.run_one` that was not quiet. Returns how many alerts there were before."""
        before = outcome >> loop.OUTCOME_SHIFT
        self._attend()
        while outcome & loop.NOT_TAKEN:
            outcome = direct(loop.run_one)(self.handle, time, unit, label, score)
            self._attend()
        return before

    def _attend(self) -> None:
        """Does what compiled code has paused for."""
        if rise := int(self.header["rise_samples"]):
            if self.spec.threshold is not None:
                self._suggest_thresholds(rise)
            self.header["rise_samples"] = 0
        self.make_room()

    def _suggest_thresholds(self, rise: int) -> None:
        """For the confirmations that the last row raised. Its class is judged since the rise."""
        for alert in self.alerts[self.header["first_confirmed"] :]:
            is_rate = self.constraints[alert["rule"]].kind.is_rate
            if alert["event"] == CONFIRMED and is_rate and not alert["is_verdict"]:
                unit, broken = int(alert["unit"]), self.constraints[alert["rule"]]
                scored = suggestion.recent(self.tables, self.spec, unit, self._recent_windows(unit))
                if found := suggestion.suggest(scored, broken, rise):
                    alert["threshold"], alert["far"], alert["mar"] = found

    def _recent_windows(self, unit: int) -> list[ScoredWindow]:
        """Those that have samples in the ring of recent scores."""
        t, ranks = self.tables, suggestion.recent_ranks(self.tables, unit, FAULTY)
        if not len(ranks):
            return []
        for index, own in enumerate(self.closed_windows["unit"][self._indexed :].tolist()):
            self._closed_by_unit[own].append(self._indexed + index)
        self._indexed = len(self.closed_windows)
        found = [
            ScoredWindow(w.fault, w.start, None, w.samples_before, ranks[-1] + 1 - w.samples_before)
            for w in Window.read(t.open[self.open_windows_of(unit)])
        ]
        for index in reversed(self._closed_by_unit[unit]):
            (w,) = Window.read(t.closed[index : index + 1])
            if w.samples_before + w.samples <= ranks[0]:
                break
            found.append(ScoredWindow(w.fault, w.start, w.end, w.samples_before, w.samples))
        return found

    @staticmethod
    def new_trace(rows: int) -> NDArray[Any]:
        return Trace.table(rows) if rows else NO_TRACE

    @property
    def alerts(self) -> NDArray[Any]:
        return self.tables.alerts[: self.header["alerts_used"]]

    @property
    def closed_windows(self) -> NDArray[Any]:
        return self.tables.closed[: self.header["closed_used"]]

    def forget_ended_alerts(self) -> None:
        """Keeps only the events of alerts that are firing. For a monitor of one unit."""
        checks = self.tables.checks[: self.header["checks_used"]]
        firing = checks["episode_serial"][checks["state"] != CLEAR]
        kept = self.alerts[
            np.isin(self.alerts["episode_serial"], firing) & ~self.alerts["is_verdict"]
        ]
        self.tables.alerts[: len(kept)], self.header["alerts_used"] = kept, len(kept)

    def has_started(self, unit: int) -> bool:
        return unit < self._unit_count and bool(self.tables.streams["first_row"][unit] != NEVER)

    def started_units(self) -> list[int]:
        return np.flatnonzero(self.tables.streams["first_row"] != NEVER).tolist()

    def checks_of(self, unit: int) -> list[int]:
        return list(_chain(self.tables.checks, self.tables.streams["first_check"][unit]))

    def open_windows_of(self, unit: int) -> list[int]:
        return list(_chain(self.tables.open, self.tables.streams["first_open"][unit]))

    def totals(self, before: NDArray[Any] | None = None) -> Totals:
        return Totals(self.tables, self.handle, max(self._unit_count, 1), before)

    def units_at_an_instant(self, latest: NDArray[np.int64]) -> NDArray[np.intp]:
        """Those whose last row is at an instant fault, which only a later row would show."""
        streams = self.tables.streams[: self._unit_count]
        edges = self.tables.edges[streams["edge"]]
        is_there = (edges["start"] == edges["end"]) & (edges["start"] == latest[: len(edges)])
        return np.flatnonzero(is_there & (streams["first_row"] != NEVER))

    def make_room(self, **extra: int) -> None:
        """Leaves every table its headroom, and `extra` records more in the named ones."""
        header = self.header
        self._grow(
            {
                name: header[f"{name}_used"]
                + extra.get(name, 0)
                + header["headroom"] * (PAGE if name == "queue" else 1)
                for name in ("checks", "open", "queue", "closed", "alerts")
            }
        )
        header["paused"] = False

    def _grow(self, sizes: dict[str, int]) -> None:
        grown = {}
        for name, size in sizes.items():
            old = getattr(self.tables, name)
            if size > len(old):
                shape = max(size, len(old) * 3 // 2), *old.shape[1:]
                kind = RECORDS.get(name)
                grown[name] = kind.table(*shape) if kind else np.zeros(shape, old.dtype)
                grown[name].view(np.uint8)[: len(old) * (old.itemsize if old.ndim == 1 else 1)] = (
                    old.view(np.uint8)
                )
        if grown:
            self._replace(**grown)

    def _replace(self, **tables: Any) -> None:
        self.tables = self.tables._replace(**tables)
        vars(self).pop("handle", None)


def _chain(table: NDArray[Any], index: int) -> Iterator[int]:
    links = table["next"]
    while index != NONE:
        yield int(index)
        index = links[index]
