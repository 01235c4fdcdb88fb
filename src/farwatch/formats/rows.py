"""Rows of a log, typed and ready for the engine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.formats import numbers
from farwatch.formats.times import TimeKind

TIME, UNIT, LABEL, TAG, SCORES = range(5)


@dataclass(frozen=True)
class Rows:
    time_kind: TimeKind
    times: NDArray[np.int64]
    units: NDArray[np.int32]
    labels: NDArray[np.int32]
    """Fault codes with their flags, as `core.truth` lays them out."""
    scores: dict[str, NDArray[np.float64]]
    """By column. The long layout has just its value column."""
    tags: NDArray[np.int32] | None = None
    label_values: frozenset[str] = frozenset()
    needs_times: bool = False
    """Whether the log has no time column. `times` then holds zeros until `numbered` is called."""

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Rows:
        return Rows(
            self.time_kind,
            self.times[rows],
            self.units[rows],
            self.labels[rows],
            {column: values[rows] for column, values in self.scores.items()},
            None if self.tags is None else self.tags[rows],
            self.label_values,
            self.needs_times,
        )

    def numbered(self, times: NDArray[np.int64]) -> Rows:
        return replace(self, times=times, needs_times=False)

    def in_time_order(self) -> Rows:
        return self[np.argsort(self.times, kind="stable")]

    def to_matrix(self) -> NDArray[np.int64]:
        """One vector of integers to a row, for storing and comparing. `TIME` and on lay it out."""
        matrix = np.empty((len(self), SCORES + len(self.scores)), np.int64)
        scores = [values.view(np.int64) for values in self.scores.values()]
        tags = 0 if self.tags is None else self.tags
        for at, column in enumerate([self.times, self.units, self.labels, tags, *scores]):
            matrix[:, at] = column
        return matrix

    @staticmethod
    def from_matrix(
        matrix: NDArray[np.int64], time_kind: TimeKind, columns: Iterable[str], has_tags: bool
    ) -> Rows:
        scores = np.ascontiguousarray(matrix[:, SCORES:].T).view(np.float64)
        return Rows(
            time_kind,
            times=matrix[:, TIME].copy(),
            units=matrix[:, UNIT].astype(np.int32),
            labels=matrix[:, LABEL].astype(np.int32),
            scores=dict(zip(columns, scores, strict=False)),
            tags=matrix[:, TAG].astype(np.int32) if has_tags else None,
        )

    @staticmethod
    def join(parts: list[Rows]) -> Rows:
        """A column that some parts lack is empty there."""

        def joined(arrays: list[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        def scores(column: str) -> Any:
            return joined(
                [p.scores[column] if column in p.scores else numbers.empty(len(p)) for p in parts]
            )

        return Rows(
            parts[0].time_kind,
            joined([part.times for part in parts]),
            joined([part.units for part in parts]),
            joined([part.labels for part in parts]),
            {c: scores(c) for c in dict.fromkeys(c for part in parts for c in part.scores)},
            joined([part.tags for part in parts]),
            frozenset[str]().union(*(part.label_values for part in parts)),
            parts[0].needs_times,
        )
