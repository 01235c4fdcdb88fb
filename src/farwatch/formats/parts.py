"""The rows below a header: in one part or in several, each with its own header, and a footer."""

import re
from collections.abc import Iterable, Iterator, Sequence

from farwatch.errors import RowsError
from farwatch.formats import grid
from farwatch.formats.chunk import Chunk, Remarks, Wanted
from farwatch.formats.grid import Row, as_text, is_blank, is_data
from farwatch.formats.names import folded, is_status

Numbered = list[tuple[int, Row]]
"""Rows, with their lines."""

_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum(me|ma)?|mean|average|avg|median|min(imum)?|max(imum)?|count|std\w*"
    r"|rows?|records?|gesamt\w*|mittelwert|anzahl|moyenne|итого|всего)\b.*|[合总總][计計]|平均值?"
    r"|#.*|\$\w+\$",
    re.IGNORECASE,
)
_PROSE = re.compile(r"(?i)\b(?!jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec|\w+day|\w+t\b)[a-z]{4}")
"""A word that is no month, weekday or zone."""


class Parts:
    """Reads each row by the header above it.

    Lines that are no rows are left out above a header and, in a file, at the end. Anywhere else
    they are read as rows, so that a damaged one is reported.
    """

    def __init__(
        self,
        name: str,
        head: Numbered,
        at: int,
        wanted: Wanted,
        remarks: Remarks | None,
        delimiter: str = "",
    ) -> None:
        """The header is `head[at]`. A request or a piece of a file has no `remarks` or footer."""
        self.name, self.delimiter, self._wanted, self._remarks = name, delimiter, wanted, remarks
        openings = (_opening(row) for _, row in head[:at])
        self.settings = list(dict.fromkeys(text for _, text in openings if _is_word(text)))
        """How the lines above the first header begin."""
        self._begin(*head[at])
        self._like = grid.first_row_below([row for _, row in head], at)
        self._held: Numbered = []
        self._follows_gap = False

    def _begin(self, line: int, row: Row) -> None:
        self.header = [title.strip("\ufeff") for title in grid.titles(row)]
        self.positions = self._wanted.select(self.header, f"{self.name}:{line}")
        self._clock = self.positions.get(self._wanted.clock or "")
        self._titles = set(map(folded, self.header)) - {""}
        self._read = {folded(self.header[at]) for at in self.positions.values()} - {""}
        self._is_other_table = False

    @property
    def has_clock(self) -> bool:
        return self._clock is not None

    def goes_on(self, first: Row, last: Row) -> bool:
        """Whether a stretch with these ends, and no header in it, is nothing but rows."""
        is_waiting = self._held or self._is_other_table or self._follows_gap
        return not (is_waiting or self._is_aside(first) or self._is_aside(last))

    def chunks(self, rows: Sequence[tuple[int, Row]], progress: float = 0.0) -> Iterator[Chunk]:
        kept: Numbered = []
        unit_rows = 0
        for index, (line, row) in enumerate(rows):
            if unit_rows:
                unit_rows -= 1
                continue
            if self._is_plainly_a_row(row):
                kept.append((line, row))
            elif all(map(is_blank, row)):
                self._follows_gap = True
                continue
            elif self._is_header(row):
                if not grid.repeats(row, self.header):
                    yield self._chunk(kept, progress)
                    self._begin(line, row)
                    kept, self._like = [], None
                self._held, self._is_other_table = [], False
                below = rows[index + 1 : index + 1 + grid.UNIT_SEARCH_ROWS]
                unit_rows = grid.count_unit_rows([cells for _, cells in below])
            elif self._is_other_table or self._is_setting(row):
                pass
            elif self._begins_other_table(row, rows[index + 1 : index + 2]):
                assert self._remarks is not None
                self._remarks.other_tables.add(f"{self.name}:{line}")
                self._held, self._is_other_table = [], True
            elif self._is_aside(row) and len(self._held) < grid.HEAD_ROWS:
                self._held.append((line, row))
            else:
                kept += [*self._held, (line, row)]
                self._held, self._like = [], self._like or row
            self._follows_gap = False
        if self._remarks is None:
            kept, self._held = kept + self._held, []
        yield self._chunk(kept, progress)

    def _is_plainly_a_row(self, row: Row) -> bool:
        """A quick test that most rows pass."""
        if self._held or self._is_other_table or not self._like or len(row) != len(self.header):
            return False
        at = self._clock or 0
        is_number = not isinstance(cell := row[at], str) or cell[:1].isdigit()
        is_row = is_number and cell is not None and cell != self.header[at]
        return is_row and row[0] not in self.settings and not is_blank(row[-1])

    def _is_header(self, row: Row) -> bool:
        if grid.repeats(row, self.header):
            return True
        if any(is_data(cell) for cell in row if not is_blank(cell)):
            return False
        cells = {folded(title.strip("\ufeff")) for title in grid.titles(row)}
        return bool(self._read) and (self._read <= cells or len(self._titles & cells) > 1)

    def _begins_other_table(self, row: Row, below: Sequence[tuple[int, Row]]) -> bool:
        """As wide as this one, it is more likely to be this one with a column renamed."""
        if not (self._follows_gap and below) or self._remarks is None or self._clock is None:
            return False
        width = _width(row)
        is_header = width > 1 and all(_is_word(as_text(cell)) for cell in row[:width])
        is_above_data = _width(below[0][1]) == width and any(map(is_data, below[0][1][:width]))
        is_new = width != _width(self.header) or not self._read & {*map(folded, grid.titles(row))}
        return is_header and is_above_data and is_new and not self._is_header(below[0][1])

    def _is_setting(self, row: Row) -> bool:
        """It begins as a line above the first header did, and is unlike the rows."""
        if not self.settings or self._like is None:
            return False
        at, text = _opening(row)
        return text in self.settings and not _is_word(_text(self._like, at))

    def _is_aside(self, row: Row) -> bool:
        """Whether it may be a title, a total or a remark."""
        if self._like is None:
            return False
        at, text = _opening(row)
        is_short = _width(row) <= max(self.positions.values()) < _width(self._like)
        if self._clock is not None:
            time, usual = _text(row, self._clock), _text(self._like, self._clock)
            is_time = _is_time(time) and not (is_short and time.isdigit() and not usual.isdigit())
            is_marked = text in self.settings or bool(_SUMMARY.fullmatch(text))
            is_marked = is_marked and not is_status(text)
            return (is_marked and at == self._clock) or (not is_time and (is_marked or is_short))
        if not _is_word(text) or (_is_word(_text(self._like, at)) and not is_short):
            return False
        is_read = at in self.positions.values()
        return bool(_SUMMARY.fullmatch(text)) or (is_short and (" " in text or not is_read))

    def _chunk(self, rows: Numbered, progress: float) -> Chunk:
        width, lines, kept = len(self.header), [line for line, _ in rows], []
        if misfits := [
            (line, row) for line, row in rows if len(row) != width and self._shifts(row)
        ]:
            (line, row), *_ = misfits
            hint = " Are decimal commas unquoted?" if self.delimiter == "," else ""
            problem = f"{self.name}:{line}: the row has {len(row)} cells and the header {width}."
            raise RowsError(problem + hint, (line for line, _ in misfits))
        for _, row in rows:
            if len(row) != width:
                row = [*row, *[None] * (width - len(row))]
            kept.append(row)
        columns = {
            key: grid.to_column([row[at] for row in kept]) for key, at in self.positions.items()
        }
        return Chunk(columns, lambda row: f"{self.name}:{lines[row]}", self.delimiter, progress)

    def _shifts(self, row: Row) -> bool:
        """Spreadsheets drop or add empty cells at a row's end. Anything else shifts the columns."""
        return self.delimiter == " " or not all(map(is_blank, row[len(self.header) :]))


def _text(row: Row, at: int) -> str:
    return "" if at >= len(row) or row[at] is None else as_text(row[at]).strip()


def _opening(row: Iterable[object]) -> tuple[int, str]:
    """The first cell that is not blank."""
    filled = ((at, as_text(cell)) for at, cell in enumerate(row) if not is_blank(cell))
    at, text = next(filled, (0, ""))
    return at, text.strip(" \t\ufeff")


def _width(row: Row) -> int:
    return next((at for at in range(len(row), 0, -1) if not is_blank(row[at - 1])), 0)


def _is_word(text: str) -> bool:
    return bool(text) and not is_data(text) and not is_status(text)


def _is_time(text: str) -> bool:
    return any(map(str.isdigit, text)) and not _PROSE.search(text.partition("(")[0] or text)
