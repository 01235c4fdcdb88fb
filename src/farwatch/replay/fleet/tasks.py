"""What runs on the workers. Each task starts from a fresh copy of the same setup."""

import pickle
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from farwatch.engine import Alert, alerts, document, notes
from farwatch.engine.scoring import Scoring
from farwatch.formats import files
from farwatch.formats.chunk import Chunk
from farwatch.formats.decode import Decoder, Spelling
from farwatch.formats.files import Log
from farwatch.formats.times import Clock
from farwatch.replay.fleet.plan import Job
from farwatch.replay.run import Reading


def find(_: bytes, job: tuple[list[str], Path | None]) -> list[Log]:
    arguments, fault_file = job
    return files.find(arguments, fault_file if fault_file and fault_file.exists() else None)


class Survey(NamedTuple):
    header: tuple[Sequence[str], str]
    """Its titles, and its place."""
    rows: Counter[str]
    """By unit."""


class _UnitColumns:
    """Has a reader deliver only what names the units."""

    def __init__(self, decoder: Decoder) -> None:
        self._columns = decoder.columns
        self.count, self.are_in = decoder.columns.count, decoder.columns.are_in
        self._names = (*decoder.input.unit, decoder.input.tag)

    def select(self, header: Sequence[str], place: str) -> dict[str, int]:
        self.header, found = (header, place), self._columns.select(header, place)
        return {key: at for key, at in found.items() if key in self._names} or found


def survey(setup: bytes, log: Log) -> Survey:
    decoder = pickle.loads(setup)[0]
    wanted, rows = _UnitColumns(decoder), Counter[str]()
    for chunk in files.read(log, decoder.input, wanted):
        counts = np.bincount(decoder.units_of(chunk)[1])
        rows.update({decoder.units.names[code]: int(counts[code]) for code in counts.nonzero()[0]})
        if not decoder.input.unit and rows:
            break  # there is nothing to share out
    return Survey(wanted.header, rows)


@dataclass
class Part:
    """The report on some units, and what the notes on the whole need."""

    readings: dict[str, document.Reading]
    alerts: list[Alert]
    spans: notes.Spans
    clock: Clock | None
    label_values: set[str]
    faults: list[str]
    tags_seen: set[str]
    spelling: Spelling


class _SomeUnits(Reading):
    def __init__(self, decoder: Decoder, job: Job, sieve: Decoder) -> None:
        super().__init__(decoder, job.logs)
        self._job, self._sieve = job, sieve
        self._is_wanted: list[bool] = []

    def keep(self, chunk: Chunk) -> Chunk:
        if chunk.source not in self._job.shared:
            return chunk
        chunk, units = self._sieve.units_of(chunk)
        self._is_wanted += [
            n in self._job.units for n in self._sieve.units.names[len(self._is_wanted) :]
        ]
        return chunk.take(np.flatnonzero(np.array(self._is_wanted, np.bool_)[units]))

    def close_questions(self) -> None:
        """The other units' rows may answer them."""


def replay_units(setup: bytes, job: Job) -> Part:
    decoder, fault_log, scorers = pickle.loads(setup)
    reading = _SomeUnits(decoder, job, sieve=pickle.loads(setup)[0])
    engine = reading.into_engine(fault_log, lambda decoder: Scoring(decoder, scorers))
    return Part(
        {name: document.read(engine, monitor) for name, monitor in engine.monitors.items()},
        alerts.describe(engine, dict.fromkeys(engine.monitors, 0)),
        *(notes.spans_of([engine]), engine.clock, engine.label_values, decoder.faults.names),
        *(decoder.columns.tags_seen, decoder.spelling()),
    )
