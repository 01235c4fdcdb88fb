"""Rows of cells as people lay them out: titles, a header, a row of units, empty rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import pyarrow as pa

from farwatch.formats.chunk import Wanted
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


def is_data(cell: object) -> bool:
    return not isinstance(cell, str) or _DATA.fullmatch(cell.strip().lower()) is not None


def titles(row: Row) -> list[str]:
    return ["" if cell is None else as_text(cell).strip() for cell in row]


def _data_below(rows: Sequence[Row], index: int) -> Iterator[bool]:
    """For each of the next few rows, whether it is as wide as this one and holds data."""
    # Rows leave out a last column that is empty, such as one for comments.
    widths = {len(rows[index]), max(len(rows[index]) - 1, 3)}
    for other in rows[index + 1 : index + 6]:
        yield len(other) in widths and len(other) <= len(rows[index]) and _count_data(other) > 0


def _count_data(row: Row) -> int:
    return sum(is_data(cell) for cell in row if not is_blank(cell))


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
        words = sum(not is_blank(cell) and not is_data(cell) for cell in row)
        return words * (1 + 5 * sum(_data_below(rows, index))) * (len(row) > 1)

    filled = [i for i, row in enumerate(rows) if not all(map(is_blank, row))]
    # A row of data is no header, unless the config names its cells.
    starts = (i for least in (2, 1) for i in filled if _count_data(rows[i]) >= least)
    first_data = next(starts, len(rows))
    ranks = {i: (wanted.count(titles(rows[i])), i <= first_data + 20) for i in filled}
    if not ranks:
        return (0, 0), 0
    top = max(ranks.values())
    best = max(
        (i for i in filled if ranks[i] == top),
        key=lambda i: (top[0] > 0 and all(_data_below(rows, i)), likeness(i)),
    )
    # In files that were joined, a later header may look likelier than the first.
    header, usual = titles(rows[best]), first_row_below(rows, best) or ()

    def heads_a_part(index: int) -> bool:
        if repeats(rows[index], header):
            return True
        if not top[0] or ranks[index][0] < top[0] or _count_data(rows[index]):
            return False
        below = first_row_below(rows, index) or ()
        is_alike = len(below) == len(rows[index]) and _count_data(below) > 0
        return is_alike and _count_words(below) <= _count_words(usual)

    return (top[0], likeness(best)), next(filter(heads_a_part, filled))


def first_row_below(rows: Sequence[Row], index: int) -> Row | None:
    below = rows[index + 1 : index + 1 + UNIT_SEARCH_ROWS]
    return next(iter(below[count_unit_rows(below) :]), None)


def _count_words(row: Row) -> int:
    return sum(not (is_blank(cell) or is_data(cell) or is_status(cell)) for cell in row)


def repeats(row: Row, header: Sequence[str]) -> bool:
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
    if any(is_data(cell) or is_status(cell.strip()) for cell in row if not is_blank(cell)):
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
