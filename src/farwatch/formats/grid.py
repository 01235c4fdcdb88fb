"""Rows of cells as people lay them out: titles, a header, a row of units, empty rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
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
EARLY_ROWS = 16
UNIT_SEARCH_ROWS = 24
"""The rows below the header that tell whether the first few hold units."""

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


def _data_below(rows: Sequence[Row], index: int) -> Iterator[bool]:
    """For each of the next few rows, whether it is as wide as this one and holds data."""
    for other in rows[index + 1 : index + 6]:
        yield len(other) == len(rows[index]) and any(_is_data(c) for c in other if c != "")


def evident_header(rows: Sequence[Row], wanted: Wanted) -> int | None:
    """The first row that names the columns, if it is early and right on top of their data."""
    for index, row in enumerate(rows[:EARLY_ROWS]):
        if len(row) > 1 and wanted.are_in(titles(row)):
            return index if all(_data_below(rows, index)) else None
    return None


def find_header(rows: Sequence[Row], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """How well the likeliest header fits, for comparing ways to split a file, and its row."""

    def likeness(index: int) -> int:
        row = rows[index]
        words = sum(not is_blank(cell) and not _is_data(cell) for cell in row)
        return words * (1 + 5 * sum(_data_below(rows, index))) * (len(row) > 1)

    filled = [i for i, row in enumerate(rows) if not all(map(is_blank, row))]
    # A row of data is no header, unless the config names its cells.
    first_data = next((i for i in filled if any(_is_data(c) for c in rows[i] if c)), len(rows))
    ranks = {i: (wanted.count(titles(rows[i])), i <= first_data + 20) for i in filled}
    if not ranks:
        return (0, 0), 0
    top = max(ranks.values())
    best = max(
        (i for i in filled if ranks[i] == top),
        key=lambda i: (top[0] > 0 and all(_data_below(rows, i)), likeness(i)),
    )
    # In files that were joined, a repeat of the header may look likelier than the first.
    header = titles(rows[best])
    return (top[0], likeness(best)), next(i for i in filled if _repeats(rows[i], header))


def _repeats(row: Row, header: Sequence[str]) -> bool:
    first = titles(row[:1])[0].strip("\ufeff")
    return first == header[0].strip("\ufeff") and titles(row)[1:] == header[1:]


def count_unit_rows(below: Sequence[Row]) -> int:
    """How many of the rows below a header hold units or descriptions, or nothing."""
    for index, row in enumerate(below[:4]):
        if not (all(map(is_blank, row)) or _holds_units(row, below[index + 1 : UNIT_SEARCH_ROWS])):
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
            if all(map(is_blank, row)) or _repeats(row, self.header):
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
