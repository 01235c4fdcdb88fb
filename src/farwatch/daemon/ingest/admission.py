"""Which rows the daemon takes. Nothing here changes anything, so a refusal leaves no trace."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from farwatch.core.specs import ALWAYS, DAY, NEVER, SECOND
from farwatch.daemon.errors import ConflictError, TooLargeError
from farwatch.daemon.ingest.faults import FaultStore
from farwatch.daemon.ingest.unit import Unit
from farwatch.daemon.store.samples import SampleStore
from farwatch.engine.align import check_leaps
from farwatch.engine.state import check_durations
from farwatch.errors import InputError
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind

MAX_STREAMS = 50_000
MAX_AHEAD = DAY
"""How far past the daemon's own clock a row's time may be."""


class Admission:
    def __init__(self, samples: SampleStore, faults: FaultStore, units: Mapping[str, Unit]) -> None:
        self._samples, self._faults, self._units = samples, faults, units

    def by_unit(self, rows: Rows, now: float) -> list[tuple[str, Rows]]:
        """Each unit's rows, in time order, if none of them must be refused."""
        decoder = self._samples.decoder
        if (known := self._faults.time_kind) not in (None, rows.time_kind):
            raise InputError(
                f"the rows' times are not {TimeKind(known).value}, as the earlier ones are"
            )
        if self._samples.time_kind is None:
            check_durations(decoder.config, rows.time_kind)
        latest = now * SECOND + MAX_AHEAD if rows.time_kind is TimeKind.DATES else NEVER
        if (is_ahead := rows.times > latest).any():
            row = _row(rows, int(is_ahead.argmax()))
            raise InputError(f"{row} is more than a day in the future")
        parts = []
        order = np.lexsort((rows.units,) if rows.needs_times else (rows.times, rows.units))
        ordered, codes = rows[order], rows.units[order]
        cuts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(rows)]
        ordered = replace(ordered, units=np.zeros(len(rows), np.int32))
        for first, end in pairwise(cuts):
            name, part = decoder.units.names[codes[first]], ordered[first:end]
            unit = self._units.get(name)
            times = part.times
            if part.needs_times:
                times = SECOND * np.arange(len(part)) + (unit.newest + SECOND if unit else 0)
                part = part.numbered(times)
            elif unit and times[0] < unit.oldest_changeable(for_rows=True):
                raise ConflictError(
                    f"{_row(rows, int(order[first]))} is older than daemon.retention"
                )
            if decoder.config.input.resample:
                check_leaps(
                    np.append([unit.newest] if unit else times[:1], times),
                    decoder.config.input.resample.every,
                )
            parts.append((name, part))
        units = len(self._units) + sum(name not in self._units for name, _ in parts)
        if units * len(decoder.columns.readers) > MAX_STREAMS:
            raise TooLargeError(f"that would make more than {MAX_STREAMS:,} streams")
        return parts

    def new_by_unit(self, rows: Rows, now: float) -> list[tuple[str, Rows]]:
        """The same, but only if each row is later than every other before it."""
        parts = self.by_unit(rows, now)
        for name, part in parts:
            times = [
                self._units[name].newest if name in self._units else ALWAYS,
                *part.times.tolist(),
            ]
            if any(map(operator.ge, times, times[1:], strict=False)):
                raise ConflictError("a row is not new")
        return parts


def _row(rows: Rows, row: int) -> str:
    return f"row {row + 1}, at {rows.time_kind.show_one(int(rows.times[row]))},"
