"""Putting a log of any size in time order, in a fixed amount of memory.

Rows are written to a temporary file in sorted runs. They come back one range of time after another,
each range gathered from every run. Rows with equal times always share a range, so repeats between
files can be found one range at a time.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from farwatch.core.specs import ALWAYS, NEVER
from farwatch.errors import InputError
from farwatch.formats.repeats import find_conflict, find_repeats
from farwatch.formats.rows import SCORES, TIME, UNIT, Rows

RUN_BYTES = 24 << 20
_FENCES_PER_RUN = 2048
_SOURCE = -1
"""A row is its vector from `Rows.to_matrix`, followed by its file's number."""


class _Run(NamedTuple):
    start: int
    length: int
    fences: NDArray[np.int64]
    """The time of every `stride`th row."""


class Sorter:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="farwatch-")  # noqa: SIM115
        self._runs: list[_Run] = []
        self._waiting: list[NDArray[np.int64]] = []
        self._starts: dict[int, int] = {}
        """The first time of each pair of a file and a unit."""
        self._like: Rows | None = None
        self._width = self._stride = self._written = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, source: int, rows: Rows) -> None:
        like = self._like or rows[np.empty(0, np.intp)]
        self._like = replace(like, label_values=like.label_values | rows.label_values)
        self._width = SCORES + len(rows.scores) + 1
        self._stride = max(1, RUN_BYTES // (8 * self._width * _FENCES_PER_RUN))
        firsts = np.full(rows.units.max() + 1, NEVER)
        np.minimum.at(firsts, rows.units, rows.times)
        units = np.flatnonzero(firsts < NEVER)
        for pair, first in zip(
            (source << 32 | units).tolist(), firsts[units].tolist(), strict=True
        ):
            self._starts[pair] = min(self._starts.get(pair, NEVER), first)
        aligned = replace(rows, scores={column: rows.scores[column] for column in like.scores})
        self._waiting.append(np.column_stack([aligned.to_matrix(), np.full(len(rows), source)]))
        if sum(block.nbytes for block in self._waiting) >= RUN_BYTES:
            self._write_run()

    def _write_run(self) -> None:
        if self._waiting:
            block, self._waiting = np.concatenate(self._waiting), []
            block = block.take(np.argsort(block[:, TIME], kind="stable"), axis=0)
            self._file.write(block.data)
            self._runs.append(_Run(self._written, len(block), block[:: self._stride, TIME].copy()))
            self._written += len(block)

    def drain(self, names: Sequence[str], drop_repeats: bool) -> Iterator[tuple[Rows, Rows, float]]:
        """Rows in time order, the repeats left out of them, and the share done."""
        self._write_run()
        if not self._runs:
            return
        # Ties go to the file in which the unit starts first, whatever order they were given in.
        pairs = np.array(sorted(self._starts))
        order = sorted(pairs.tolist(), key=lambda pair: (self._starts[pair], names[pair >> 32]))
        rank = np.argsort(order)
        fences = np.sort(np.concatenate([run.fences for run in self._runs]))
        bounds = [ALWAYS, *np.unique(fences[_FENCES_PER_RUN::_FENCES_PER_RUN]).tolist(), NEVER]
        for index in range(1, len(bounds)):
            block = np.concatenate(
                [self._read(run, *bounds[index - 1 : index + 1]) for run in self._runs]
            )
            keys = [block[:, TIME]]
            if len(names) > 1:
                keys.insert(
                    0, rank[np.searchsorted(pairs, block[:, _SOURCE] << 32 | block[:, UNIT])]
                )
            block = block.take(np.lexsort(keys), axis=0)
            if len(names) > 1 and (pair := find_conflict(block, block[:, _SOURCE])):
                first, second = (names[block[row, _SOURCE]] for row in pair)
                time = self._rows(block[:1]).time_kind.show_one(int(block[pair[0], TIME]))
                raise InputError(
                    f"{first} and {second} give one unit two labels at {time}. If each file is a "
                    "run or a machine of its own, set `input.unit_from: file`."
                )
            repeats = block[:0]
            if drop_repeats and len(names) > 1:
                is_repeat = find_repeats(block[:, :_SOURCE], block[:, _SOURCE])
                block, repeats = block[~is_repeat], block[is_repeat]
            if len(block):
                yield self._rows(block), self._rows(repeats), index / (len(bounds) - 1)

    def _read(self, run: _Run, start: int, end: int) -> NDArray[np.int64]:
        first, last = np.searchsorted(run.fences, [start, end]) * self._stride
        first = max(first - self._stride, 0)
        block = np.empty((min(last, run.length) - first, self._width), np.int64)
        if len(block):
            self._file.seek((run.start + first) * 8 * self._width)
            self._file.readinto(block.data)
        return block[slice(*np.searchsorted(block[:, TIME], [start, end]))]

    def _rows(self, block: NDArray[np.int64]) -> Rows:
        like = self._like
        assert like is not None
        rows = Rows.from_matrix(
            block[:, :_SOURCE], like.time_kind, like.scores, like.tags is not None
        )
        return replace(rows, label_values=like.label_values)
