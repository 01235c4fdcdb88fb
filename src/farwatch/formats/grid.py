"""Rows of cells as people lay them out: titles, a header, a row of units, empty rows."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import pyarrow as pa

from farwatch.errors import InputError
from farwatch.formats.chunk import Chunk, Wanted
from farwatch.formats.names import is_status

HEAD_ROWS = 200
"""The header is looked for in this many rows."""

Row = Sequence[Any]
_DATA = re.compile(r"[-+\u2212]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?|\d+[-/.:]\w+[-/.:].*|true|false")

_DATE = re.compile(r"\d[-/.]\w+[-/.]\d|\d:\d\d")
_UNIT = re.compile(
    r"[(\[].*[)\]]|°.|%|deg ?[cf]|units?|m?s|min|h|m?bar|[km]?pa|psi[ag]?|\w{1,3}/(s|h|min)"
)


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_data(cell: object) -> bool:
    return not isinstance(cell, str) or _DATA.fullmatch(cell.strip().lower()) is not None


def titles(row: Row) -> list[str]:
    return ["" if cell is None else as_text(cell).strip() for cell in row]


def find_header(rows: Sequence[Row], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """How well the likeliest header fits, for comparing ways to split a file, and its row."""

    def fit(index: int) -> tuple[int, int]:
        row = rows[index]
        words = sum(not is_blank(cell) and not _is_data(cell) for cell in row)
        below = [other for other in rows[index + 1 : index + 6] if len(other) == len(row)]
        with_data = sum(any(_is_data(cell) for cell in other if cell != "") for other in below)
        return wanted.count(titles(row)), words * (1 + 5 * with_data) * (len(row) > 1)

    filled = [i for i, row in enumerate(rows) if not all(map(is_blank, row))]
    # A row of data is no header, unless the config names its cells.
    first_data = next((i for i in filled if any(_is_data(c) for c in rows[i] if c)), len(rows))
    best = max(filled, key=lambda i: (fit(i)[0], i <= first_data + 20, fit(i)[1]), default=0)
    return fit(best) if rows else (0, 0), best


def count_unit_rows(below: Sequence[Row]) -> int:
    """How many of the rows below a header hold units or descriptions, or nothing."""
    for index, row in enumerate(below[:4]):
        if not (all(map(is_blank, row)) or _holds_units(row, below[index + 1 : index + 20])):
            return index
    return min(4, len(below))


def _holds_units(row: Row, later: Sequence[Row]) -> bool:
    """It takes a sign of units, since a row of bad scores has no numbers either."""
    if any(_is_data(cell) or is_status(cell.strip()) for cell in row if not is_blank(cell)):
        return False
    cells = titles(row)
    if later and len(row) < min(2, len(later[0])):
        return False
    has_no_date = any(
        not re.search(r"\d\d", cell) and _DATE.search(as_text(other))
        for values in later
        for cell, other in zip(cells, values, strict=False)
    )
    return has_no_date or any(_UNIT.fullmatch(cell.lower()) for cell in cells)


@dataclass(frozen=True)
class Layout:
    name: str
    header: list[str]
    positions: dict[str, int]
    delimiter: str = ""

    def chunk(self, rows: Iterable[tuple[int, Row]], progress: float = 0.0) -> Chunk:
        """From rows with their line numbers, leaving out empty rows and repeats of the header."""
        width = len(self.header)
        lines, kept = [], []
        for line, row in rows:
            if all(map(is_blank, row)):
                continue
            if (
                str(row[0]).strip("\ufeff \t") == self.header[0]
                and titles(row)[1:] == self.header[1:]
            ):
                continue
            if len(row) != width:
                self._check_width(line, row)
                row = [*row, *[None] * (width - len(row))]
            lines.append(line)
            kept.append(row)
        columns = {key: to_column([row[at] for row in kept]) for key, at in self.positions.items()}
        return Chunk(columns, lambda row: f"{self.name}:{lines[row]}", self.delimiter, progress)

    def _check_width(self, line: int, row: Row) -> None:
        """Spreadsheets drop or add empty cells at a row's end. Anything else shifts the columns."""
        width = len(self.header)
        if self.delimiter == " " or not all(map(is_blank, row[width:])):
            hint = " Are decimal commas unquoted?" if self.delimiter == "," else ""
            problem = f"the row has {len(row)} cells and the header {width}."
            raise InputError(f"{self.name}:{line}: {problem}{hint}")


def to_column(cells: Sequence[Any]) -> pa.Array:
    """Python values as one Arrow column, which is text unless they are all of one plain type."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pa.array([cell or None for cell in cells], pa.string())
    if kinds <= {float, int}:
        with suppress(OverflowError, pa.ArrowInvalid):  # integers too large for the type
            return pa.array(cells, pa.float64() if float in kinds else pa.int64())
    if kinds == {datetime} and all(cell and cell.tzinfo is UTC for cell in cells):
        return pa.array(cells, pa.timestamp("us", "UTC"))
    return pa.array(
        [None if cell is None else as_text(cell) or None for cell in cells], pa.string()
    )


def as_text(cell: object) -> str:
    if isinstance(cell, float):
        # A fourth decimal keeps 1.234 from ever being taken for a thousand.
        return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", str(cell)).removesuffix(".0")
    if isinstance(cell, date | time):
        return cell.isoformat()
    return f"{cell.total_seconds()}" if isinstance(cell, timedelta) else str(cell)
