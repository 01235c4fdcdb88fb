"""What runs on the workers. Each task starts from a fresh copy of the same setup."""

import pickle
from collections import Counter
from collections.abc import Sequence, Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from farwatch.engine import Alert
from farwatch.engine.reading import Part
from farwatch.engine.scoring import Scoring
from farwatch.formats import files
from farwatch.formats.chunk import Chunk, Remarks
from farwatch.formats.decode import Decoder, Spelling
from farwatch.formats.files import Log
from farwatch.formats.times import TimeKind
from farwatch.replay.fleet.plan import Job
from farwatch.replay.run import LogReader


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
        self.clock = decoder.columns.clock
        self._names = (self.clock, *decoder.input.unit, decoder.input.tag)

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


class Outcome(NamedTuple):
    """The part of the report on some units, and what their rows have shown of the whole log."""

    part: Part
    alerts: list[Alert]
    time_kind: TimeKind | None
    label_values: Set[str]
    faults: list[str]
    tags_seen: set[str]
    spelling: Spelling
    remarks: Remarks


class _SomeUnits(LogReader):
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

    def close_inference(self) -> None:
        """The other units' rows may answer them."""


def replay_units(setup: bytes, job: Job) -> Outcome:
    decoder, fault_log, scorers = pickle.loads(setup)
    reading = _SomeUnits(decoder, job, sieve=pickle.loads(setup)[0])
    engine = reading.into_engine(fault_log, lambda decoder: Scoring(decoder, scorers))
    return Outcome(
        engine.read(),
        engine.alerts(),
        engine.context.time_kind,
        engine.context.label_values,
        decoder.faults.names,
        decoder.columns.tags_seen,
        decoder.spelling(),
        decoder.remarks,
    )
