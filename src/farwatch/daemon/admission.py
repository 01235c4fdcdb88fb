"""Which rows the daemon takes. Nothing here changes anything, so a refusal leaves no trace."""

import operator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from farwatch.core.specs import ALWAYS, DAY, NEVER, SECOND
from farwatch.daemon.refusals import ConflictError, TooLargeError
from farwatch.engine.align import check_leaps
from farwatch.engine.engine import check_durations
from farwatch.errors import InputError
from farwatch.formats.rows import Rows
from farwatch.formats.times import Clock

if TYPE_CHECKING:
    from farwatch.daemon.plant import Plant

MAX_STREAMS = 50_000
MAX_AHEAD = DAY
"""How far past the daemon's own clock a row's time may be."""


def by_unit(plant: Plant, rows: Rows) -> list[tuple[str, Rows]]:
    """Each unit's rows, in time order, if none of them must be refused."""
    decoder = plant.samples.decoder
    if (known := plant.faults.clock) not in (None, rows.clock):
        raise InputError(f"the rows' times are not {Clock(known).value}, as the earlier ones are")
    if plant.samples.clock is None:
        check_durations(plant.config, rows.clock)
    latest = plant.now * SECOND + MAX_AHEAD if rows.clock is Clock.DATES else NEVER
    if rows.times is not None and (is_ahead := rows.times > latest).any():
        row = _row(rows, int(is_ahead.argmax()))
        raise InputError(f"{row} is more than a day in the future")
    parts = []
    order = np.lexsort((rows.units,) if rows.times is None else (rows.times, rows.units))
    ordered, codes = rows[order], rows.units[order]
    cuts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(rows)]
    ordered = replace(ordered, units=np.zeros(len(rows), np.int32))
    for first, end in pairwise(cuts):
        name, part = decoder.units.names[codes[first]], ordered[first:end]
        unit = plant.units.get(name)
        if (times := part.times) is None:
            times = SECOND * np.arange(len(part)) + (unit.newest + SECOND if unit else 0)
            part = replace(part, times=times)
        elif unit and times[0] < unit.oldest_changeable(for_rows=True):
            raise ConflictError(f"{_row(rows, int(order[first]))} is older than daemon.retention")
        if plant.config.input.resample:
            check_leaps(
                np.append([unit.newest] if unit else times[:1], times),
                plant.config.input.resample.every,
            )
        parts.append((name, part))
    units = len(plant.units) + sum(name not in plant.units for name, _ in parts)
    if units * len(decoder.columns.readers) > MAX_STREAMS:
        raise TooLargeError(f"that would make more than {MAX_STREAMS:,} streams")
    return parts


def new_by_unit(plant: Plant, rows: Rows) -> list[tuple[str, Rows]]:
    """The same, but only if each row is later than every other before it."""
    parts = by_unit(plant, rows)
    for name, part in parts:
        assert part.times is not None
        times = [plant.units[name].newest if name in plant.units else ALWAYS, *part.times.tolist()]
        if any(map(operator.ge, times, times[1:], strict=False)):
            raise ConflictError("a row is not new")
    return parts


def _row(rows: Rows, row: int) -> str:
    assert rows.times is not None
    return f"row {row + 1}, at {rows.clock.show_one(int(rows.times[row]))},"
