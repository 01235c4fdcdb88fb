"""Scores with a unit after each of them, such as `0.9 °C`."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from farwatch.errors import InputError
from farwatch.formats import numbers
from farwatch.formats.chunk import Cell, Chunk, Remarks
from farwatch.formats.inference import ColumnFormat


class Suffixes:
    """A series must keep to one unit, since programs rescale `1200 W` as `1.2 kW`."""

    def __init__(self, spellings: numbers.Spellings, remarks: Remarks) -> None:
        self._spellings, self._remarks = spellings, remarks
        self._known: dict[Hashable, tuple[str, str]] = {}
        """By series, its unit and a cell that has it."""

    def read(
        self,
        chunk: Chunk,
        column: str,
        scores: NDArray[np.float64],
        decimal: ColumnFormat,
        tags: NDArray[np.int32] | None,
        name_of: Callable[[int], str],
    ) -> NDArray[np.float64]:
        """From the scores as they were read, where each value with a unit is a bad score."""
        if numbers.WITH_UNIT not in self._spellings.codes:
            return scores
        mark = self._spellings.bad_score(numbers.WITH_UNIT).view(np.int64)
        if not (has_unit := scores.view(np.int64) == mark).any():
            return scores
        every_unit, values = _part(chunk, column, "unit"), without_units(chunk, column)
        series = np.zeros(len(scores), np.int32) if tags is None else tags
        is_bare, read = ~np.isnan(scores) & (scores != 0), scores.copy()
        for code in np.unique(series[has_unit]).tolist():
            rows, bare = (np.flatnonzero(kind & (series == code)) for kind in (has_unit, is_bare))
            if len(rows) < len(bare):
                continue  # strays among plain numbers stay bad
            units = every_unit.take(rows)
            first = units[0].as_py(), str(Cell(column, chunk, int(rows[0])))
            unit, proof = self._known.setdefault(name_of(code), first)
            for row in [*rows[np.asarray(pc.not_equal(units, unit))][:1], *bare[:1]]:
                raise InputError(
                    f"{Cell(column, chunk, int(row))} has another unit than {proof}. "
                    "Export the values in one unit, or with none."
                )
            if unit == "%":
                self._remarks.percentages.add(name_of(code))
            read[rows] = numbers.read_scores(values.take(rows), column, decimal, self._spellings)
        return read


def without_units(chunk: Chunk, column: str) -> Chunk:
    """The numbers of the cells that have a unit."""
    return replace(chunk, columns={column: _part(chunk, column, "number")})


def _part(chunk: Chunk, column: str, part: str) -> pa.Array:
    written = pc.utf8_trim_whitespace(chunk.columns[column].cast(pa.string()))
    return pc.struct_field(pc.extract_regex(written, numbers.NUMBER_AND_UNIT), part)
