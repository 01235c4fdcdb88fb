"""A piece of a table as it was written, and how to say where a cell of it came from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from farwatch.errors import RowsError


@dataclass(frozen=True)
class Chunk:
    columns: dict[str, pa.Array]
    """By the names that `Wanted.select` gave them."""
    place: Callable[[int], str]
    """From a row to its place, such as `log.csv:12`."""
    delimiter: str = ""
    progress: float = 0.0
    """The share of its file that has been read."""
    source: str = ""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, rows: NDArray[np.intp]) -> Chunk:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, place=lambda row: self.place(int(rows[row])))

    def refusal(self, problem: str, is_bad: NDArray[np.bool_]) -> RowsError:
        """Only a source looks for the other rows, and it reads no file by its name."""
        rows = () if self.source else np.flatnonzero(is_bad).tolist()
        numbers = (re.search(r"\d+$", self.place(row)) for row in rows)
        return RowsError(problem, (int(number[0]) for number in numbers if number))


class Wanted(Protocol):
    """The columns that a reader should deliver."""

    @property
    def clock(self) -> str | None:
        """The column that has a time in every row, which tells a row from a footer."""

    def count(self, header: Sequence[str]) -> int:
        """How many of them this row names, which tells a header from a title."""

    def are_in(self, header: Sequence[str]) -> bool:
        """Whether this row names all that it takes to be the header."""

    def select(self, header: Sequence[str], place: str) -> dict[str, int]:
        """Each one's position in the header. Raises `InputError` if one is missing."""


@dataclass
class Remarks:
    """What was decided while reading, and must be told."""

    encodings: dict[str, str] = field(default_factory=dict)
    """By file, the legacy encoding that was guessed."""
    other_tables: set[str] = field(default_factory=set)
    """Where tables begin that have none of the wanted columns."""
    percentages: set[str] = field(default_factory=set)
    """The columns whose values end in %."""
    absent_sensors: set[tuple[str, str]] = field(default_factory=set)
    """Scorers, each with a sensor that it has had to do without."""

    def add(self, other: Remarks) -> None:
        self.encodings |= other.encodings
        self.other_tables |= other.other_tables
        self.percentages |= other.percentages
        self.absent_sensors |= other.absent_sensors


class Cell(NamedTuple):
    column: str
    chunk: Chunk
    row: int

    def __str__(self) -> str:
        value = self.chunk.columns[self.column][self.row].as_py()
        shown = "an empty cell" if value in (None, "") else repr(str(value)[:60])
        return f"{self.chunk.place(self.row)}: {shown} in column {self.column!r}"
