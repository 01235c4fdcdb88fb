"""The engine: rows in, alerts out, and a report at any time."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config, ConfigSource, load_config
from farwatch.config.model import NEEDS_FAULT_LOG, NEEDS_MONITOR
from farwatch.core import order
from farwatch.core.compiled import frozen
from farwatch.core.monitor import Monitor
from farwatch.core.specs import ALWAYS, MonitorSpec
from farwatch.core.timeline import Timeline
from farwatch.core.totals import Totals
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine import alerts, notes, reading, reporting, saving
from farwatch.engine.align import Batch, Samples
from farwatch.engine.context import Context
from farwatch.engine.reading import Part, Stored
from farwatch.engine.scoring import Scoring
from farwatch.engine.shapes import Alert, Report, StreamSummary
from farwatch.engine.single import SingleRows
from farwatch.engine.state import EngineState
from farwatch.errors import ConfigError, FarwatchError, InputError, OutOfOrderError, StoredDataError
from farwatch.formats import faultlog, frames
from farwatch.formats.columns import driver_column
from farwatch.formats.decode import Decoder
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.frames import Table
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind
from farwatch.storage.state import Snapshot

_WORTH_THREADS, _WORTH_A_TURN = 200_000, 2000
"""Samples in a batch, and for each of its monitors."""

Job = tuple[Monitor, Samples, NDArray[Any]]
"""A monitor, its samples in one batch, and the trace of what became of them."""
Observer = Callable[[Sequence[Job]], None]


class Engine:
    """Takes each unit's rows in time order. Use it from one thread at a time."""

    def __init__(
        self,
        config: Config,
        decoder: Decoder | None = None,
        fault_log: FaultLog | None = None,
        time_kind: TimeKind | None = None,
        scoring: Scoring | None = None,
        earlier: Mapping[str, MonitorSpec] | None = None,
    ) -> None:
        if not config.monitors:
            raise ConfigError(f"monitors: {NEEDS_MONITOR}")
        decoder = decoder or Decoder(config)
        fault_log = fault_log or faultlog.read(config, decoder.faults)
        if (
            config.lead
            and config.input.label
            and config.fault_log is None
            and not fault_log.is_live
        ):
            raise ConfigError(f"faults.lead: {NEEDS_FAULT_LOG}")
        self._state = EngineState(decoder, fault_log, scoring or Scoring.load(decoder))
        self._time_reader = decoder.time_reader(file=None)
        self._single = SingleRows(self._state, self._time_reader)
        self._observers: list[Observer] = []
        self._only: str | None = None
        self._state.earlier = earlier or {}
        self._state.prepare(time_kind)

    @classmethod
    def from_config(
        cls, config: ConfigSource, start: object = None, end: object = None, faults: Table = None
    ) -> Self:
        """From the path of a YAML file, or a dict of the same shape.

        Its report covers `[start, end)`. `faults` is a fault log, as a table or a path.
        """
        return cls(load_config(config, faults=faults).within(start, end))

    @property
    def config(self) -> Config:
        return self._state.config

    def update(self, row: Mapping[str, Any]) -> list[Alert]:
        """Takes one row, and returns the alerts that it caused."""
        raised = self._single.take(row)
        if raised is None:
            rows, raised = self._take_table([row])
            if rows is not None:
                self._single.learn(row, rows)
        return raised

    def update_many(self, table: Table) -> list[Alert]:
        """Takes a dict of arrays, or a pandas, Polars or Arrow table, and returns its alerts.

        If any row is refused, none is taken.
        """
        return [] if isinstance(table, list) and not table else self._take_table(table)[1]

    def report(self) -> Report:
        """The same document as `farwatch replay --json`."""
        notes.check_labels(self.context)
        finished = self.finished()
        return reporting.build(self.context, [finished.read()], finished.alerts())

    def save_stream(self, monitor: str, unit: str | None = None) -> dict[str, Any]:
        """One stream's state and history, as plain data that JSON can hold."""
        state = self._state
        if self.config.input.resample or state.decoder.columns.truth_tags or state.lookahead.rows:
            raise FarwatchError("a stream cannot be saved alone while values are held for its unit")
        if any(scorer.memory for scorer in self._state.scoring.scorers.values()):
            raise FarwatchError("a stream cannot be saved alone while a scorer remembers its rows")
        return dict(saving.save_stream(self._state, monitor, unit))

    def restore_stream(self, state: Mapping[str, Any]) -> None:
        """Continues a saved stream, which must have had no rows in this engine."""
        try:
            saving.restore_stream(self._state, state)
        except StoredDataError as error:
            raise FarwatchError(str(error)) from None
        self._single = SingleRows(self._state, self._time_reader)

    # The rest is for the other parts of farwatch.

    @property
    def context(self) -> Context:
        s = self._state
        return Context(s.decoder, s.fault_log, s.time_kind, s.scoring.scorers, s.label_values)

    @property
    def units(self) -> Sequence[str | None]:
        """By code."""
        return self._state.units

    @property
    def latest(self) -> NDArray[np.int64]:
        """The newest time, by unit."""
        return frozen(self._state.latest)

    def spec(self, monitor: str) -> MonitorSpec | None:
        return found.spec if (found := self._state.monitors.get(monitor)) else None

    def totals(self, monitor: str) -> Totals:
        return self._state.totals(self._state.monitors[monitor])

    def watch(self, observer: Observer) -> None:
        self._observers.append(observer)

    def only(self, monitor: str) -> None:
        """From here on, gives rows to just this monitor."""
        self._only = monitor

    def feed(self, rows: Rows, repeats: Rows | None = None) -> None:
        """Takes decoded rows, and counts those that were left out of them as repeats."""
        self._feed(rows)
        if repeats is not None:
            self._count_repeats(repeats)

    def feed_live(self, rows: Rows) -> list[Alert]:
        """Returns the rows' alerts, and keeps only those that are firing. For a single unit."""
        before = self._feed(rows)
        raised = alerts.describe(self._state, before)
        for name in before:
            self._state.monitors[name].forget_ended_alerts()
        return raised

    def flush(self) -> None:
        """Takes the rows that were waiting for others at the same time, as at the end of a log."""
        state = self._state
        self._run(batch for part in state.scoring.flush() for batch in state.aligner.push(part))
        self._run(state.aligner.flush())
        for batch in state.lookahead.flush(state.timeline, state.units):
            self._run_batch(batch, {})
        for monitor, units in self._at_instants():
            labels = monitor.tables.streams["label"][units] | ONLY_TRUTH
            times = state.latest[units] + 1
            monitor.run(times, units.astype(np.int32), labels, np.full(len(units), np.nan))

    def _at_instants(self) -> list[tuple[Monitor, NDArray[np.intp]]]:
        state = self._state
        monitors = state.monitors.values() if state.timeline.has_instants else ()
        found = ((monitor, monitor.units_at_an_instant(state.latest)) for monitor in monitors)
        return [(monitor, units) for monitor, units in found if len(units)]

    def finished(self) -> Engine:
        """The engine as it would be if the log ended here."""
        stages = self._state.aligner, self._state.scoring, self._state.lookahead
        if not (any(stage.holds_rows for stage in stages) or self._at_instants()):
            return self
        finished = self.fork()
        finished.flush()
        return finished

    def fork(self) -> Engine:
        """A copy that can take other rows."""
        s = self._state
        shared = s.config, s.decoder, s.fault_log, s.timeline, s.scoring.scorers, self._time_reader
        return copy.deepcopy(self, {id(part): part for part in shared})

    def alerts(self) -> list[Alert]:
        every = alerts.describe(self._state, dict.fromkeys(self._state.monitors, 0))
        return alerts.lasting_past(every, self._state.periods.start)

    def read(self, stored: Stored | None = None, monitor: str | None = None) -> Part:
        """Its part of a report, on every monitor or on one."""
        return reading.read(self._state, stored, monitor)

    def summaries(
        self, stored: Stored | None = None, monitor: str | None = None
    ) -> list[StreamSummary]:
        """How its streams stand, which takes a fraction of the time that `read` does."""
        return reading.summaries(self._state, stored, monitor)

    def spans(self) -> notes.Spans:
        return reading.spans(self._state)

    def snapshot(self) -> Snapshot:
        """Of an engine of one unit that has had every row up to its latest time."""
        return saving.snapshot(self._state)

    def restore(self, snapshot: Snapshot, through: int, what: str) -> None:
        """Brings a new engine to the snapshot. `what` names it in errors."""
        saving.restore(self._state, snapshot, through, what)

    def switch_to(self, decoder: Decoder, earlier: Mapping[str, MonitorSpec]) -> None:
        """Goes on under a reloaded config. Its monitors keep their settings until `retune`."""
        self._state.switch_to(decoder)
        self._state.earlier = earlier
        self._time_reader = decoder.time_reader(file=None)
        self._single = SingleRows(self._state, self._time_reader)

    def follow(self, timeline: Timeline) -> None:
        """Takes a ground truth that differs only after its latest time. For a single unit."""
        self._state.timeline = timeline
        for monitor in self._state.monitors.values():
            monitor.follow(timeline)

    def retune(self, earlier: Mapping[str, MonitorSpec], ends_alerts: bool = False) -> list[Alert]:
        """Takes the config's settings from here on, or these monitors' earlier ones.

        Returns the last event of each alert that this has ended. For an engine that is fed live.
        """
        before = self.alerts()
        self._state.earlier = earlier
        saving.retune(self._state, ends_alerts)
        firing = {alert["episode"] for alert in self.alerts()}
        return list({a["episode"]: a for a in before if a["episode"] not in firing}.values())

    def _take_table(self, table: Table) -> tuple[Rows | None, list[Alert]]:
        decoder = self._state.decoder
        with decoder.attempt(self._time_reader):
            rows = decoder.decode_whole([frames.read(table, decoder.columns)], self._time_reader)
            before = {} if rows is None else self._feed(rows)
        return rows, alerts.describe(self._state, before)

    def _feed(self, rows: Rows) -> dict[str, int]:
        """Returns how many alerts each monitor that raised any had before."""
        state = self._state
        state.check_time_kind(rows.time_kind)
        state.make_room_for_units()
        latest, units = state.latest.copy(), frozen(rows.units)
        if rows.needs_times:
            rows = rows.numbered(order.number_rows(units, latest))
        elif (row := order.first_out_of_order(frozen(rows.times), units, latest)) >= 0:
            if rows.times[row] < ALWAYS:
                raise InputError(f"row {row} has no time")
            time, newest = rows.time_kind.show(np.array([rows.times[row], latest[units[row]]]))
            unit = f" of unit {self.units[units[row]]!r}" if self.config.input.unit else ""
            raise OutOfOrderError(
                f"row {row}{unit} is at {time}, earlier than {newest}. Sort the rows by time."
            )
        state.aligner.check(rows, state.latest)
        state.prepare(rows.time_kind)
        state.latest[:] = latest
        state.label_values |= rows.label_values
        return self._run(b for part in state.scoring.extend(rows) for b in state.aligner.push(part))

    def _count_repeats(self, rows: Rows) -> None:
        repeats, tags = self._state.repeats, self._state.decoder.tags.names
        periods = self._state.periods
        rows = rows[(periods.start <= rows.times) & (rows.times < periods.end)]
        if rows.tags is None:
            for unit, count in Counter(rows.units.tolist()).items():
                repeats.update({(column, unit): count for column in rows.scores})
        else:
            repeats.update(zip([tags[t] for t in rows.tags], rows.units.tolist(), strict=True))

    def _run(self, batches: Iterable[Batch]) -> dict[str, int]:
        state, before = self._state, dict[str, int]()
        for batch in batches:
            if state.lookahead.rows or state.lookahead.holds_rows:
                self._run_batch(state.lookahead.push(batch, state.timeline, state.units), before)
            else:
                self._run_batch(batch, before)
        return {name: n for name, n in before.items() if len(state.monitors[name].alerts) > n}

    def _run_batch(self, whole: Batch, before: dict[str, int]) -> None:
        state, periods = self._state, self._state.periods
        running = [m for name, m in state.monitors.items() if self._only in (None, name)]
        for bounds, batch in periods.split(whole):
            jobs = [self._job(m, batch[m.spec.score]) for m in running if m.spec.score in batch]
            for monitor, _, _ in jobs:
                before.setdefault(monitor.spec.name, len(monitor.alerts))
            if bounds is None:
                _run_all(jobs)
                continue
            begun = [] if periods.is_whole else [(m, periods.begin(m, s)) for m, s, _ in jobs]
            for column in _run_all(jobs):
                samples = batch[column]
                state.count_bad_scores(column, samples.scores[samples.labels & ONLY_TRUTH == 0])
            for monitor, totals in begun:
                periods.add(monitor, bounds, totals)
            for monitor, samples, trace in jobs if state.drivers else ():
                drivers = state.drivers.get(monitor.spec.name)
                if drivers and (codes := batch.get(driver_column(monitor.spec.score))):
                    drivers.tally(monitor, samples.units, trace, codes.scores, state.decoder)
            for observer in self._observers if jobs else ():
                observer(jobs)

    def _job(self, monitor: Monitor, samples: Samples) -> Job:
        is_traced = bool(self._observers) or monitor.spec.name in self._state.drivers
        return monitor, samples, monitor.new_trace(len(samples.scores) * is_traced)


def _run_all(jobs: list[Job]) -> set[str]:
    """Returns the columns that had bad scores."""

    def run(share: list[Job]) -> set[str]:
        return {m.spec.score for m, samples, trace in share if m.run(*samples, trace)}

    samples = sum(len(job[1].scores) for job in jobs)
    if len(jobs) < 2 or samples < max(_WORTH_THREADS, _WORTH_A_TURN * len(jobs)):
        return run(jobs)
    with ThreadPoolExecutor(threads := os.process_cpu_count() or 1) as pool:
        return set[str]().union(*pool.map(run, (jobs[at::threads] for at in range(threads))))
