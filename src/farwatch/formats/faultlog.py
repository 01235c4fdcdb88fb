"""The fault log: a table of `start,end,fault[,unit]`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.timeline import Interval, Timeline
from farwatch.errors import InputError
from farwatch.formats import files, names
from farwatch.formats.chunk import Cell, Chunk
from farwatch.formats.columns import Header
from farwatch.formats.grid import to_column
from farwatch.formats.inference import ReadAgain
from farwatch.formats.names import FaultNames, folded
from farwatch.formats.times import TimeKind, TimeReader, day_order_inference

_REQUIRED = ("start", "end", "fault")
_STILL_OPEN = ("open", "ongoing", "-")


@dataclass
class FaultLog:
    intervals: list[Interval] = field(default_factory=list)
    covers: tuple[int, int] = (ALWAYS, NEVER)
    time_kind: TimeKind | None = None
    is_live: bool = False
    """Whether windows are still being added."""
    timeline: Timeline | None = None
    """The daemon's units share one that is ready-made, in place of `intervals`."""


class _Columns:
    def __init__(self, unit_columns: Sequence[str]) -> None:
        self._unit_columns = unit_columns
        self.units: Sequence[str] = ()

    def count(self, header: Sequence[str]) -> int:
        return len({folded(title) for title in header} & {*_REQUIRED})

    def are_in(self, header: Sequence[str]) -> bool:
        return self.count(header) == len(_REQUIRED)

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
    try:
        log = _read(config, faults, config.faults.time_format)
    except InputError:
        if not _may_inherit_format(config):
            raise
        with suppress(InputError):
            return _read(config, faults, config.input.time_format)
        raise
    if log.time_kind is TimeKind.NUMBERS and _may_inherit_format(config):
        return _read(config, faults, config.input.time_format)
    return log


def _may_inherit_format(config: Config) -> bool:
    """The score log's format serves for times that are no dates without one."""
    return config.faults.time_format is None and config.input.time_format is not None


def read_time(config: Config, written: object, what: str) -> tuple[int, TimeKind]:
    """One time, as a request or a command gives it."""
    is_number = re.fullmatch(r"[-\d.]+", str(written)) and "-" not in str(written)[1:]
    given = config.input.time_format
    is_iso = re.match(r"\d{4}-", str(written)) is not None
    fits = not is_iso and ("%" in (given or "")) != bool(is_number)
    inference = day_order_inference("it as 2024-05-21T10:00:00")
    reader = TimeReader(
        given if fits else None,
        _zone(config),
        inference.of(None),
        "it as 2024-05-21T10:00:00",
        is_file=False,
    )
    chunk = Chunk({what: to_column([written])}, lambda _: "the request")
    ticks = reader.read(chunk, [what], series=None)
    inference.close()
    assert reader.time_kind is not None
    return int(ticks[0]), reader.time_kind


def _zone(config: Config) -> str:
    return (
        config.faults if "timezone" in config.faults.model_fields_set else config.input
    ).timezone


def _read(config: Config, faults: FaultNames, time_format: str | None) -> FaultLog:
    log, setting, zone = FaultLog(), "faults.time_format", _zone(config)
    inference = day_order_inference(setting)
    if path := config.fault_file:
        columns = _Columns(config.input.unit)
        chunks = list(files.read(files.Log(path, str(path)), config.faults, columns))
        reader = TimeReader(time_format, zone, inference.of(path), setting, is_file=True)

        def times() -> list[tuple[list[int], list[int]]]:
            return [(_times(c, "start", reader), _times(c, "end", reader, NEVER)) for c in chunks]

        with suppress(ReadAgain):  # a late time may settle the order of day and month
            times()
        inference.close()
        for chunk, (starts, ends) in zip(chunks, times(), strict=True):
            log.intervals += _intervals(chunk, starts, ends, columns.units, faults)
        log.time_kind = reader.time_kind
    if covers := config.faults.covers:
        # The config need not spell times as the fault log does.
        is_iso = any(re.match(r"\d{4}-", time or "") for time in covers)
        reader = TimeReader(
            None if is_iso else time_format, zone, inference.of(None), setting, is_file=False
        )
        chunk = Chunk({"covers": pa.array(covers, pa.string())}, lambda _: "faults")
        start, end = _times(chunk, "covers", reader, NEVER)
        inference.close()
        log.covers = ALWAYS if start == NEVER else start, end
        log.time_kind = log.time_kind or reader.time_kind
        if log.covers[0] >= end or reader.time_kind not in (None, log.time_kind):
            raise InputError("faults.covers must be [start, end], in the fault log's kind of time")
    return log


def _times(chunk: Chunk, column: str, reader: TimeReader, blank: int | None = None) -> list[int]:
    ticks = np.full(len(chunk), blank or 0)
    found = names.Distinct(chunk.columns[column])
    is_blank = [names.is_status(text) or text.lower() in _STILL_OPEN for text in found.names]
    if len(rows := np.flatnonzero(~found.by_row(is_blank, np.bool_) | (blank is None))):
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
