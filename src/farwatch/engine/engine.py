"""The engine: rows in, alerts out, and a report at any time."""

import copy
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config, ConfigSource, load_config
from farwatch.config.model import NEEDS_MONITOR
from farwatch.core import order
from farwatch.core.compiled import frozen
from farwatch.core.monitor import Monitor
from farwatch.core.specs import ALWAYS, Span
from farwatch.core.timeline import Timeline
from farwatch.engine import alerts, document, notes, saving
from farwatch.engine.align import Aligner, Batch, Samples
from farwatch.engine.drivers import Drivers
from farwatch.engine.scoring import Scoring
from farwatch.engine.shapes import Alert, Report
from farwatch.engine.single import QuickRow
from farwatch.errors import ConfigError, FarwatchError, InputError, OutOfOrderError
from farwatch.formats import faultlog, frames
from farwatch.formats.columns import driver_column
from farwatch.formats.decode import Decoder
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.frames import Table
from farwatch.formats.rows import Rows
from farwatch.formats.times import Clock

MAX_STREAMS = 200_000
_WORTH_THREADS, _WORTH_A_TURN = 200_000, 2000
"""Samples in a batch, and for each of its monitors."""

Job = tuple[Monitor, Samples, NDArray[Any]]
"""A monitor, its samples in one batch, and the trace of what became of them."""
Observer = Callable[[Sequence[Job]], None]


def check_durations(config: Config, clock: Clock) -> None:
    if clock is Clock.NUMBERS and config.uses_durations():
        raise InputError(
            "the config has durations, but the times are plain numbers. "
            "If they are seconds, set `input.time_format: epoch_s`."
        )


class Engine:
    """Takes each unit's rows in time order. Use it from one thread at a time."""

    def __init__(
        self,
        config: Config,
        decoder: Decoder | None = None,
        fault_log: FaultLog | None = None,
        clock: Clock | None = None,
        scoring: Scoring | None = None,
    ) -> None:
        if not config.monitors:
            raise ConfigError(f"monitors: {NEEDS_MONITOR}")
        self.config = config
        self.decoder = decoder or Decoder(config)
        self.fault_log = fault_log or faultlog.read(config, self.decoder.faults)
        self.timeline = Timeline(self.fault_log.intervals, self.fault_log.covers)
        self.clock: Clock | None = None
        self.monitors: dict[str, Monitor] = {}
        self.latest: NDArray[np.int64] = np.empty(0, np.int64)
        """The newest time, by unit."""
        self.label_values: set[str] = set()
        self.bad_scores: dict[str, Counter[str]] = defaultdict(Counter)
        """Spellings, by column."""
        self.repeats: Counter[tuple[str, int]] = Counter()
        """By column and unit."""
        self.awaited: set[str] = set()
        """In an engine of one unit, columns whose streams are reported before their first row."""
        self.observers: list[Observer] = []
        self._prepared_for: object = None
        self._only: str | None = None
        self.time_reader = self.decoder.time_reader(file=None)
        self.aligner = Aligner(self.decoder)
        self.scoring = scoring or Scoring.load(self.decoder)
        self.drivers: dict[str, Drivers] = {}
        """For the monitors whose scorer names them."""
        self._quick = QuickRow(config.input, is_wanted=not self.scoring.scorers)
        self.prepare(clock)

    @classmethod
    def from_config(cls, config: ConfigSource) -> Self:
        """From the path of a YAML file, or a dict of the same shape."""
        return cls(load_config(config))

    def update(self, row: Mapping[str, Any]) -> list[Alert]:
        """Takes one row, and returns the alerts that it caused."""
        raised = self._quick.take(self, row)
        if raised is None:
            raised = self.update_many([row])
            self._quick.learn(self, row)
        return raised

    def update_many(self, table: Table) -> list[Alert]:
        """Takes a dict of arrays, or a pandas, Polars or Arrow table, and returns its alerts.

        If any row is refused, none is taken.
        """
        if isinstance(table, list) and not table:
            return []
        with self.decoder.attempt(self.time_reader):
            chunk = frames.read(table, self.decoder.columns)
            rows = self.decoder.decode_whole([chunk], self.time_reader)
            raised = {} if rows is None else self.feed(rows)
        return alerts.describe(self, raised)

    def report(self) -> Report:
        """The same document as `farwatch replay --json`."""
        notes.check_labels(self)
        finished = self.finished()
        report = document.build([finished])
        report["alerts"] = alerts.describe(finished, dict.fromkeys(finished.monitors, 0))
        spans, scorers = notes.spans_of([finished]), self.scoring.scorers
        report["notes"] = list(notes.about(finished, spans, report["streams"], scorers))
        return report

    def finished(self) -> Engine:
        """The engine as it would be if the log ended here."""
        if not (self.aligner.holds_rows or self.scoring.holds_rows):
            return self
        finished = self.fork()
        finished.flush()
        return finished

    def fork(self) -> Engine:
        """A copy that can take other rows."""
        shared = (self.config, self.decoder, self.fault_log, self.timeline, self.time_reader)
        return copy.deepcopy(self, {id(part): part for part in (*shared, self.scoring.scorers)})

    def save_stream(self, monitor: str, unit: str | None = None) -> dict[str, Any]:
        """One stream's state and history, as plain data that JSON can hold."""
        if self.config.input.resample or self.decoder.columns.truth_tags:
            raise FarwatchError("a stream cannot be saved alone while values are held for its unit")
        if any(scorer.memory for scorer in self.scoring.scorers.values()):
            raise FarwatchError("a stream cannot be saved alone while a scorer remembers its rows")
        return saving.save(self, monitor, unit)

    def restore_stream(self, state: Mapping[str, Any]) -> None:
        """Continues a saved stream, which must have had no rows in this engine."""
        saving.restore(self, state)
        self.prepare()

    def feed(self, rows: Rows) -> dict[str, int]:
        """Takes decoded rows. Returns how many alerts each monitor that raised any had before."""
        self.check_clock(rows.clock)
        self._make_room_for_units()
        latest, units = self.latest.copy(), frozen(rows.units)
        if rows.times is None:
            rows = replace(rows, times=order.number_rows(units, latest))
        elif (row := order.first_out_of_order(frozen(rows.times), units, latest)) >= 0:
            if rows.times[row] < ALWAYS:
                raise InputError(f"row {row} has no time")
            time, newest = rows.clock.show(np.array([rows.times[row], latest[units[row]]]))
            unit = f" of unit {self.units[units[row]]!r}" if self.config.input.unit else ""
            raise OutOfOrderError(
                f"row {row}{unit} is at {time}, earlier than {newest}. Sort the rows by time."
            )
        self.aligner.check(rows, self.latest)
        self.prepare(rows.clock)
        self.latest[:] = latest
        self.label_values |= rows.label_values
        return self._run(b for part in self.scoring.extend(rows) for b in self.aligner.push(part))

    def flush(self) -> None:
        """Takes the rows that were waiting for others at the same time, as at the end of a log."""
        self._run(b for part in self.scoring.flush() for b in self.aligner.push(part))
        self._run(self.aligner.flush())

    def only(self, monitor: str) -> None:
        """From here on, gives rows to just this monitor."""
        self._only = monitor

    def count_bad_scores(self, column: str, scores: NDArray[np.float64]) -> None:
        self.bad_scores[column].update(self.decoder.spellings.count(scores))

    def count_repeats(self, rows: Rows) -> None:
        tags = self.decoder.tags.names
        if rows.tags is None:
            for unit, count in Counter(rows.units.tolist()).items():
                self.repeats.update({(column, unit): count for column in rows.scores})
        else:
            self.repeats.update(zip([tags[t] for t in rows.tags], rows.units.tolist(), strict=True))

    @property
    def units(self) -> Sequence[str | None]:
        return self.decoder.units.names if self.config.input.unit else [None]

    def check_clock(self, clock: Clock) -> None:
        for other, source in (
            (self.clock, "earlier rows"),
            (self.fault_log.clock, "the fault log"),
        ):
            if other not in (None, clock):
                raise InputError(
                    f"the rows' times are {clock.value}, unlike those of {source}. "
                    "Set input.time, and input.time_format if the numbers stand for dates."
                )
        if self.clock is None:
            check_durations(self.config, clock)

    def prepare(self, clock: Clock | None = None) -> None:
        """Brings the monitors up to date with the columns, units and faults met so far."""
        readers, faults = self.decoder.columns.readers, self.decoder.faults.names
        sizes = len(readers), len(self.units), len(faults), self.clock or clock
        if sizes == self._prepared_for:
            return
        if len(readers) * len(self.units) > MAX_STREAMS:
            raise InputError(f"there are more than {MAX_STREAMS:,} streams (monitors times units)")
        if clock is not None and self.clock is None:
            self.clock = clock
            self.monitors.clear()  # their defaults depend on the clock
        self._make_room_for_units()
        recovery = self.config.faults.recovery or Span(0)
        for reader in readers[len(self.monitors) :]:
            spec = self.decoder.columns.spec(reader, self.clock is Clock.DATES)
            self.monitors[spec.name] = Monitor(spec, self.timeline, recovery)
            scorer = self.decoder.columns.outputs.get(spec.score)
            if scorer and self.config.scorers[scorer].names_drivers:
                self.drivers[spec.name] = Drivers()
        for monitor in self.monitors.values():
            monitor.meet(self.units, faults)
        self._prepared_for = sizes

    def _make_room_for_units(self) -> None:
        if (new := len(self.units) - len(self.latest)) > 0:
            self.latest = np.append(self.latest, np.full(max(new, len(self.latest)), ALWAYS))

    def _run(self, batches: Iterable[Batch]) -> dict[str, int]:
        before: dict[str, int] = {}
        running = [m for name, m in self.monitors.items() if self._only in (None, name)]
        for batch in batches:
            jobs = [self._job(m, batch[m.spec.score]) for m in running if m.spec.score in batch]
            for monitor, _, _ in jobs:
                before.setdefault(monitor.spec.name, len(monitor.alerts))
            for column in _run_all(jobs):
                self.count_bad_scores(column, batch[column].scores)
            for monitor, samples, trace in jobs if self.drivers else ():
                if codes := batch.get(driver_column(monitor.spec.score)):
                    drivers = self.drivers[monitor.spec.name]
                    drivers.tally(monitor, samples.units, trace, codes.scores, self.decoder)
            for observer in self.observers if jobs else ():
                observer(jobs)
        return {name: n for name, n in before.items() if len(self.monitors[name].alerts) > n}

    def _job(self, monitor: Monitor, samples: Samples) -> Job:
        is_traced = bool(self.observers) or monitor.spec.name in self.drivers
        return monitor, samples, monitor.new_trace(len(samples.scores) * is_traced)


def _run_all(jobs: list[Job]) -> set[str]:
    """Returns the columns that had bad scores."""

    def run(share: list[Job]) -> set[str]:
        return {m.spec.score for m, samples, trace in share if m.run(*samples, trace)}

    samples = sum(len(job[1].scores) for job in jobs)
    if len(jobs) < 2 or samples < max(_WORTH_THREADS, _WORTH_A_TURN * len(jobs)):
        return run(jobs)
    with ThreadPoolExecutor(threads := os.cpu_count() or 1) as pool:
        return set[str]().union(*pool.map(run, (jobs[at::threads] for at in range(threads))))
