"""The fault log: a table of `start,end,fault[,unit]`, or a plant's own log that is read as one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa

from farwatch.config import Config
from farwatch.config.input import FILE_COLUMN
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.timeline import Interval, Timeline
from farwatch.errors import InputError, listed
from farwatch.formats import files, incidents, names
from farwatch.formats.chunk import Cell, Chunk, Remarks
from farwatch.formats.columns import Header
from farwatch.formats.files import Log
from farwatch.formats.grid import to_column
from farwatch.formats.incidents import Entry
from farwatch.formats.inference import ReadAgain
from farwatch.formats.names import FaultNames, folded
from farwatch.formats.times import TimeKind, TimeReader, day_order_inference

UNNAMED = "fault"
_STILL_OPEN = re.compile(r"open|ongoing|-|9999\D?12\D?31.*|\w+\W+\w+\W+9999\b.*", re.IGNORECASE)


@dataclass
class FaultLog:
    intervals: list[Interval] = field(default_factory=list)
    covers: tuple[int, int] = (ALWAYS, NEVER)
    time_kind: TimeKind | None = None
    is_live: bool = False
    """Whether windows are still being added."""
    timeline: Timeline | None = None
    """The daemon's units share one that is ready-made, in place of `intervals`."""
    remarks: Remarks = field(default_factory=Remarks)


class _Columns:
    """Finds the columns, and gives each the name of its role."""

    clock = "start"

    def __init__(self, config: Config) -> None:
        self._given = config.faults
        self._unit_columns = [name for name in config.input.unit if name != FILE_COLUMN]
        own = self._given.columns
        tests = {"only_when": self._given.only_when, "ignore_when": self._given.ignore_when}
        self._required = {"start": own.start} | {
            k: test.column for k, test in tests.items() if test
        }
        self._optional = {"end": "end", "fault": "fault"}
        self._required |= {role: name for role in self._optional if (name := getattr(own, role))}
        self.units: list[str] = []

    def count(self, header: Sequence[str]) -> int:
        named = (self._optional | self._required).values()
        return len(set(map(folded, header)) & set(map(folded, named)))

    def are_in(self, header: Sequence[str]) -> bool:
        has_all = set(map(folded, self._required.values())) <= set(map(folded, header))
        return has_all and self.count(header) > 1

    def select(self, header: Sequence[str], place: str) -> dict[str, int]:
        columns = Header(header, place)
        has = f"Its columns are {listed(filter(None, header), most=30)}."

        def require(name: str, setting: str) -> int:
            if (at := columns.find(name)) is None:
                problem = f"the fault log has no column {name!r}. {has}"
                raise InputError(f"{place}: {problem} Name the right one in faults.{setting}.")
            return at

        positions = {
            role: require(name, role if role.endswith("when") else "columns")
            for role, name in self._required.items()
        }
        for role in self._optional.keys() - positions.keys():
            if (at := columns.find(role)) is not None:
                positions[role] = at
        if "end" not in positions and self._given.lasts is None:
            raise InputError(
                f"{place}: the fault log has no column 'end'. {has} Name it in faults.columns, or "
                "set faults.lasts to instant, until_next, day or a duration."
            )
        # The unit may also go by the name that it has in the score log.
        own = [n for n in self._unit_columns if columns.find(n) not in (None, *positions.values())]
        usual = ["unit"] if columns.find("unit") is not None else own and self._unit_columns
        units = {
            f"unit {n}": require(name, "columns")
            for n, name in enumerate(self._given.columns.unit or usual)
        }
        self.units = list(units)
        return positions | units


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


def read_time(
    config: Config, written: object, what: str, zone: str | None = None
) -> tuple[int, TimeKind]:
    """One time, as a request or a command gives it."""
    is_number = re.fullmatch(r"[-\d.]+", str(written)) and "-" not in str(written)[1:]
    given = config.input.time_format
    is_iso = re.match(r"\d{4}-", str(written)) is not None
    fits = not is_iso and ("%" in (given or "")) != bool(is_number)
    inference = day_order_inference("it as 2024-05-21T10:00:00")
    reader = TimeReader(
        given if fits else None,
        zone or _zone(config),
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
    if (given := config.fault_log) is not None:
        columns, source = _Columns(config), Log.of_table(given, "the fault log")
        if isinstance(given, str | PathLike):
            source = Log(Path(given), str(given))
        is_empty = isinstance(given, list) and not given
        chunks = [] if is_empty else list(files.read(source, config.faults, columns, log.remarks))
        reader = TimeReader(time_format, zone, inference.of(source.name), setting, is_file=True)
        with suppress(ReadAgain):  # a late time may settle the order of day and month
            _entries(config, chunks, columns.units, reader)
        inference.close()
        entries = _entries(config, chunks, columns.units, reader)
        if entries and "end" not in chunks[0].columns:
            entries = incidents.with_ends(entries, config.faults.lasts, zone, reader.time_kind)
        windows = incidents.merged([e for e in entries if e.fault], config.faults.merge_within)
        log.intervals = [
            Interval(w.start, w.end, faults.of_fault(w.fault), w.unit) for w in windows
        ]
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
    is_blank = [names.is_status(text) or bool(_STILL_OPEN.fullmatch(text)) for text in found.names]
    if len(rows := np.flatnonzero(~found.by_row(is_blank, np.bool_) | (blank is None))):
        ticks[rows] = reader.read(chunk.take(rows), [column], series=None)
    result: list[int] = ticks.tolist()
    return result


def _entries(
    config: Config, chunks: list[Chunk], units: Sequence[str], reader: TimeReader
) -> list[Entry]:
    entries, normal = [], FaultNames(config.input.normal, ())
    for whole in chunks:
        kinds, chunk = _names(config, whole, normal), whole
        if "end" in whole.columns or config.faults.lasts != "until_next":
            # The other rows do not matter, so their times need not be readable.
            chunk, kinds = (
                whole.take(np.flatnonzero(list(map(bool, kinds)))),
                list(filter(None, kinds)),
            )
        starts = _times(chunk, "start", reader)
        ends = _times(chunk, "end", reader, NEVER) if "end" in chunk.columns else starts
        cells = [map(names.name_of, chunk.columns[key].to_pylist()) for key in units]
        for row, (start, end, fault, *unit) in enumerate(
            zip(starts, ends, kinds, *cells, strict=True)
        ):
            if end < start:
                raise InputError(f"{Cell('end', chunk, row)} is not after the window's start")
            entries.append(Entry(start, end, fault, names.unit_name(unit) if any(unit) else None))
    return entries


def _names(config: Config, chunk: Chunk, normal: FaultNames) -> list[str]:
    """For each row the fault's name, or `ignore`, or nothing if it is neither."""
    given, found = config.faults, [UNNAMED] * len(chunk)
    if "fault" in chunk.columns:
        found = list(map(names.name_of, chunk.columns["fault"].to_pylist()))

    def picked(role: str, default: bool) -> list[bool]:
        if (test := getattr(given, role)) is None:
            return [default] * len(chunk)
        return list(names.is_one_of(chunk.columns[role], test.values))

    is_normal = {name: name and normal.is_normal(name) for name in set(found)}
    kinds = []
    for row, (name, is_fault, is_ignored) in enumerate(
        zip(found, picked("only_when", True), picked("ignore_when", False), strict=True)
    ):
        if is_fault and not (name or is_ignored):
            raise InputError(f"{Cell('fault', chunk, row)} leaves the window without a name")
        kinds.append("ignore" if is_ignored else name if is_fault and not is_normal[name] else "")
    return kinds
