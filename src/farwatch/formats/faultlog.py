"""The fault log: a table of `start,end,fault[,unit]`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.timeline import Interval
from farwatch.errors import InputError
from farwatch.formats import files, names
from farwatch.formats.chunk import Cell, Chunk
from farwatch.formats.columns import Header
from farwatch.formats.names import FaultNames, folded
from farwatch.formats.questions import ReadAgain
from farwatch.formats.times import Clock, TimeReader, day_question

_REQUIRED = ("start", "end", "fault")
_STILL_OPEN = ("open", "ongoing", "-")


@dataclass
class FaultLog:
    intervals: list[Interval] = field(default_factory=list)
    covers: tuple[int, int] = (ALWAYS, NEVER)
    clock: Clock | None = None


class _Columns:
    def __init__(self, unit_columns: Sequence[str]) -> None:
        self._unit_columns = unit_columns
        self.units: Sequence[str] = ()

    def count(self, header: Sequence[str]) -> int:
        return len({folded(title) for title in header} & {*_REQUIRED})

    def select(self, header: Sequence[str], place: str) -> dict[str, int]:
        columns = Header(header, place)
        positions = {name: columns.require(name, "the fault log") for name in _REQUIRED}
        # The unit may also go by the name that it has in the score log.
        own = [
            name
            for name in self._unit_columns
            if columns.find(name) not in (None, *positions.values())
        ]
        self.units = ["unit"] if columns.find("unit") is not None else own
        if self.units == own and 0 < len(own) < len(self._unit_columns):
            self.units = self._unit_columns
        return positions | {name: columns.require(name, "the unit") for name in self.units}


def read(config: Config, faults: FaultNames) -> FaultLog:
    given = config.faults
    zone = (given if "timezone" in given.model_fields_set else config.input).timezone
    question = day_question("faults.time_format")
    # The score log's format is tried for times that cannot be read without one.
    formats = [given.time_format]
    if given.time_format is None and config.input.time_format not in (None, "number"):
        formats.append(config.input.time_format)
    failure = None
    while formats:
        try:
            log = _read(
                config, faults, TimeReader(formats[0], zone, question, "faults.time_format", True)
            )
            question.close()
            if len(formats) > 1 and log.clock is Clock.NUMBERS:
                formats.pop(0)
                continue
            return log
        except ReadAgain:
            continue
        except InputError as error:
            failure = failure or error
            formats.pop(0)
    raise failure or AssertionError


def _read(config: Config, faults: FaultNames, reader: TimeReader) -> FaultLog:
    log = FaultLog()
    if path := config.fault_file:
        columns = _Columns(config.input.unit)
        chunks = list(files.read(files.Log(path, str(path)), config.faults, columns))
        # Every time is read before any is compared, since a late one may settle the day order.
        times = [(_times(c, "start", reader), _times(c, "end", reader, NEVER)) for c in chunks]
        for chunk, (starts, ends) in zip(chunks, times, strict=True):
            log.intervals += _intervals(chunk, starts, ends, columns.units, faults)
    log.clock = reader.clock
    if config.faults.covers:
        chunk = Chunk({"covers": pa.array(config.faults.covers, pa.string())}, lambda _: "faults")
        try:
            start, end = _times(chunk, "covers", reader, NEVER)
        except InputError:  # the config need not spell times as the fault log does
            reader = TimeReader(None, reader.zone, day_question("it as 2024-05-21"), "", False)
            start, end = _times(chunk, "covers", reader, NEVER)
        log.covers = ALWAYS if start == NEVER else start, end
        if log.covers[0] >= end or log.clock not in (None, reader.clock or log.clock):
            raise InputError("faults.covers must be [start, end], in the fault log's kind of time")
        log.clock = log.clock or reader.clock
    return log


def _times(chunk: Chunk, column: str, reader: TimeReader, blank: int | None = None) -> list[int]:
    ticks = np.full(len(chunk), blank or 0)
    found, indices = names.distinct(chunk.columns[column])
    is_given = [
        blank is None or not (names.is_status(n) or n.lower() in _STILL_OPEN) for n in found
    ]
    if len(rows := np.flatnonzero(np.array(is_given)[indices])):
        ticks[rows] = reader.read(chunk.take(rows), [column], series=None)
    result: list[int] = ticks.tolist()
    return result


def _intervals(
    chunk: Chunk, starts: list[int], ends: list[int], units: Sequence[str], faults: FaultNames
) -> list[Interval]:
    cells = [map(names.name_of, chunk.columns[key].to_pylist()) for key in ("fault", *units)]
    intervals = []
    for row, (start, end, fault, *unit) in enumerate(zip(starts, ends, *cells, strict=True)):
        if end <= start:
            raise InputError(f"{Cell('end', chunk, row)} is not after the window's start")
        if not fault:
            raise InputError(f"{Cell('fault', chunk, row)} leaves the window without a name")
        name = names.unit_name(unit) if any(unit) else None
        intervals.append(Interval(start, end, faults.of_fault(fault), name))
    return intervals
