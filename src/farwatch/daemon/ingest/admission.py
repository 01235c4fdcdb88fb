"""Which rows the daemon takes. Nothing here changes anything, so a refusal leaves no trace."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core.specs import ALWAYS, DAY, SECOND
from farwatch.daemon.clock import Clock
from farwatch.daemon.errors import AheadError, ConflictError, TooLargeError
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.ingest.roster import Roster
from farwatch.daemon.ingest.settling import WITNESSES
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine.state import check_durations
from farwatch.errors import InputError
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind

MAX_STREAMS = 50_000
MAX_AHEAD = DAY
"""How far past the daemon's own clock a row's time may be."""


class Admitted(NamedTuple):
    """One unit's rows, in time order."""

    name: str
    record: UnitRecord | None
    rows: Rows
    is_repeat: NDArray[np.bool_] | None


class Admission:
    def __init__(self, facts: Facts, units: Roster, clock: Clock) -> None:
        self._facts, self._units, self._clock = facts, units, clock

    def by_unit(
        self, rows: Rows, origin: str | None, monitors_before: int, only_new: bool
    ) -> list[Admitted]:
        """All of the rows, if none of them must be refused.

        With `only_new`, each must be of a known unit, and later than every other before it.
        """
        self._check_times(rows)
        given, parts = self._facts.config.input, []
        for name, part, first_row in self._split(rows):
            record, is_repeat = self._units.record(name), None
            if only_new and not _is_all_new(record, part):
                raise ConflictError("a row is not new")
            if part.needs_times:
                start = record.newest + SECOND if record else 0
                part = part.numbered(start + SECOND * np.arange(len(part)))
            elif record and part.times[0] < self._units.settling.oldest_changeable(record):
                raise ConflictError(f"{_row(rows, first_row)} is older than daemon.retention")
            elif record and given.repeats == "drop":
                is_repeat = self._units.repeats.among(record, part, origin)
            parts.append(Admitted(name, record, part, is_repeat))
        monitors = len(self._facts.samples.decoder.columns.readers)
        new = sum(part.record is None or part.record.is_retired for part in parts)
        is_near = (len(self._units) + new) * monitors > MAX_STREAMS
        may_pass = is_near and (new or monitors > monitors_before)
        if may_pass and (len(self._units.live()) + new) * monitors > MAX_STREAMS:
            raise TooLargeError(f"that would make more than {MAX_STREAMS:,} streams")
        return parts

    def out_of_reach(self, rows: Rows) -> NDArray[np.bool_]:
        """Which rows are older than the retention, or more than a day ahead."""
        records = map(self._units.record, self._facts.samples.decoder.units.names)
        oldest = [self._units.settling.oldest_changeable(r) if r else ALWAYS for r in records]
        is_old: NDArray[np.bool_] = rows.times < np.array(oldest)[rows.units]
        return (is_old | self._are_ahead(rows)) & (not rows.needs_times)

    def _are_ahead(self, rows: Rows) -> NDArray[np.bool_]:
        is_ahead = rows.times > self._clock.latest * SECOND + MAX_AHEAD
        return is_ahead & (rows.time_kind is TimeKind.DATES)

    def _check_times(self, rows: Rows) -> None:
        if (known := self._facts.faults.time_kind) not in (None, rows.time_kind):
            raise InputError(
                f"the rows' times are not {TimeKind(known).value}, as the earlier ones are"
            )
        if self._facts.samples.time_kind is None:
            check_durations(self._facts.config, rows.time_kind)
        if (is_ahead := self._are_ahead(rows)).any():
            kind = AheadError if len(rows) >= WITNESSES and is_ahead.all() else InputError
            raise kind(f"{_row(rows, int(is_ahead.argmax()))} is more than a day in the future")

    def _split(self, rows: Rows) -> Iterator[tuple[str, Rows, int]]:
        """Each unit's rows in time order, and where the first of them stood."""
        order = np.lexsort((rows.units,) if rows.needs_times else (rows.times, rows.units))
        ordered, codes = rows[order], rows.units[order]
        cuts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(rows)]
        ordered = replace(ordered, units=np.zeros(len(rows), np.int32))
        names = self._facts.samples.decoder.units.names
        return ((names[codes[a]], ordered[a:b], int(order[a])) for a, b in pairwise(cuts))


def _is_all_new(unit: UnitRecord | None, rows: Rows) -> bool:
    times = rows.times.tolist()
    return unit is not None and all(map(operator.lt, [unit.newest, *times], times, strict=False))


def _row(rows: Rows, row: int) -> str:
    return f"row {row + 1}, at {rows.time_kind.show_one(int(rows.times[row]))},"
