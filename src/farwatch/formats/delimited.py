"""CSV and its relatives.

Arrow splits each block that is perfectly regular: one row to a line, all as wide as the header. A
block with an empty row, a short row or a cell that spans lines goes through the `csv` module, which
is slower and keeps track of lines.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from farwatch.errors import InputError
from farwatch.formats import frames, grid
from farwatch.formats.chunk import Chunk, Remarks, Wanted
from farwatch.formats.parts import Numbered, Parts
from farwatch.formats.text import count_lines

WIDE_GAPS = "  "
_DELIMITERS = (",", ";", "\t", "|", WIDE_GAPS, " ")
_GAPS = {
    WIDE_GAPS: re.compile(rb"[ \t]{2,}|\t"),
    # One space between a date and its time, or inside quotes, does not end a cell.
    " ": re.compile(rb'("[^"\n]*"|(?<=\d) \d\d?:\d\d[\d:.]*(?: [AP]M\b)?)|[ \t]+'),
}
_PADDED_QUOTE = re.compile(rb'" +(?=[,;\t|\r\n])')
_MARGINS = re.compile(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)")


def read(
    blocks: Iterator[bytes],
    name: str,
    wanted: Wanted,
    given: str | None,
    is_whole: bool,
    remarks: Remarks | None,
) -> Iterator[Chunk]:
    """Only a whole file has a row of units. In a later part of one, such a row is a bad line."""
    first = next(blocks, b"")
    if first.count(b"\n", 0, 1 << 20) < grid.HEAD_ROWS:
        first += next(blocks, b"")
    head = b"".join(islice(io.BytesIO(first), grid.HEAD_ROWS))
    if not head.strip():
        raise InputError(f"{name}: the file is empty")
    if head.count(b"\0") > len(head) // 100 + 2:
        problem = "this is not a CSV, JSON Lines, Parquet or Excel file"
        raise InputError(f"{name}: {problem}. If it is UTF-16, set `encoding` to utf-16-le.")
    if declared := re.match(rb'"?sep=([^\r\n])"?\r?\n', head, re.IGNORECASE):
        given = given or declared[1].decode(errors="replace")

    choices = _DELIMITERS if given is None else (WIDE_GAPS, " ") if given == " " else (given,)
    delimiter, rows, at = _find_header(head, choices, wanted)
    if not rows[at:]:
        raise InputError(f"{name}:1: a quote is never closed")
    layout = Parts(name, rows, at, wanted, remarks, delimiter[0])

    line = rows[at + is_whole * grid.count_unit_rows([row for _, row in rows[at + 1 :]])][0]
    body = first.split(b"\n", line)[line]
    blocks = (_tabbed(block, delimiter) for block in chain([body], blocks) if block)
    splitter = "\t" if delimiter in _GAPS else delimiter
    for block in blocks:
        if (nul := block.find(b"\0")) >= 0:
            line += count_lines(block[:nul]) + 1
            raise InputError(f"{name}:{line}: there is a NUL byte, so the file is damaged")
        lines = count_lines(block)
        if (chunk := _regular(block, lines, line, layout, splitter)) is not None:
            yield chunk
        else:
            rows, lines = _irregular(block, blocks, line, name, splitter)
            yield from layout.chunks(rows)
        line += lines


def _find_header(head: bytes, choices: Sequence[str], wanted: Wanted) -> tuple[str, Numbered, int]:
    """The delimiter that makes a row hold the wanted columns, the rows, and which one that is."""
    # The full search would cost a small file or a request far more than its rows do.
    for delimiter in (choice for choice in choices if choice not in _GAPS):
        rows = _head_rows(head, delimiter, grid.EARLY_ROWS + grid.UNIT_SEARCH_ROWS)
        if (at := grid.evident_header([row for _, row in rows], wanted)) is not None:
            return delimiter, rows, at
    heads = {delimiter: _head_rows(head, delimiter) for delimiter in choices}
    fits = {d: grid.find_header([row for _, row in rows], wanted) for d, rows in heads.items()}

    def fit(delimiter: str) -> tuple[int, float]:
        (named, likeness), at = fits[delimiter]
        if delimiter not in _GAPS:
            return named, likeness
        # Spaces also split a title such as `Timestamp start` into names that are wanted.
        widths = {len(row) for _, row in heads[delimiter][at:]}
        is_tabbed = (
            len(widths) > 1
            and "\t" in fits
            and all(len(row) > 1 for _, row in heads["\t"][at : at + 2])
        )
        return 0 if is_tabbed else named, likeness / 3

    delimiter = max(fits, key=fit)
    return delimiter, heads[delimiter], fits[delimiter][1]


def _tabbed(block: bytes, delimiter: str) -> bytes:
    if delimiter not in _GAPS:
        return block
    return _GAPS[delimiter].sub(lambda m: m[0] if m.lastindex else b"\t", _MARGINS.sub(b"", block))


def _reader(block: bytes, delimiter: str, strict: bool) -> Any:
    lines = io.StringIO(block.decode(), newline="\n")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _head_rows(head: bytes, delimiter: str, most: int | None = None) -> Numbered:
    splitter = "\t" if delimiter in _GAPS else delimiter
    reader = _reader(_tabbed(head, delimiter), splitter, strict=False)
    rows: Numbered = []
    with suppress(csv.Error):
        for row in islice(reader, most):
            rows.append((reader.line_num, row))
    return rows


def _may_hold_a_header(block: bytes, layout: Parts) -> bool:
    """One whose columns are in another order, or the settings that stand above it."""
    titles = sorted((layout.header[at].encode() for at in layout.positions.values()), key=len)
    if any(f"\n{text}".encode() in block for text in layout.settings[-2:]):
        return True
    has_all = titles[-1] and all(title in block for title in reversed(titles))
    return bool(has_all and re.search(re.escape(titles[-1]) + rb'["\s,;|]', block))


def _regular(block: bytes, lines: int, before: int, layout: Parts, delimiter: str) -> Chunk | None:
    last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
    if b'"' in block and (last_line.count(b'"') % 2 or f'{delimiter} "'.encode() in block):
        return None
    # Spreadsheets add or drop empty cells at the end of every row alike.
    first_line, width = block[: block.find(b"\n")], len(layout.header)
    ends = [row for _, row in _head_rows(first_line + b"\n" + last_line, delimiter)]
    if len(ends) != 2 or not layout.goes_on(*ends) or _may_hold_a_header(block, layout):
        return None
    if layout.delimiter != " " and b'"' not in first_line:
        width = max(first_line.count(delimiter.encode()), *layout.positions.values()) + 1
    extra = [str(at) for at in range(len(layout.header), width)]
    names = sorted({*map(str, layout.positions.values()), *extra})
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=[str(at) for at in range(width)],
                block_size=len(block) + 1,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != lines or any(table[name].null_count < lines for name in extra):
        return None
    columns = {key: frames.plain(table[str(at)]) for key, at in layout.positions.items()}
    # In the time column, which comes first, a title that goes unseen is at least refused.
    every, looked_at = list(columns.values()), 1 if layout.has_clock else 2
    if _has_titles(every, layout.header, looked_at) or _has_empty_rows(every):
        return None
    return Chunk(columns, lambda row: f"{layout.name}:{before + row + 1}", layout.delimiter)


def _has_titles(columns: list[pa.Array], header: list[str], looked_at: int) -> bool:
    """A label may be spelt as a title is, but then there is a number in its row."""
    cases = {case(title) for title in header for case in (str, str.lower, str.upper, str.title)}
    titles = pa.array([pad + title for title in cases for pad in ("", " ", "\ufeff")])
    for column in columns[:looked_at]:
        if (is_title := pc.is_in(column, titles)).true_count:
            last = columns[-1].filter(is_title)
            if not pc.all(pc.match_substring_regex(last, r"^\W*\d")).as_py():
                return True
    return False


def _has_empty_rows(columns: Iterable[pa.Array]) -> bool:
    """One shows in any column, so look further only if it does."""
    blank, suspects = pa.array([None, " ", "  "], pa.string()), None
    for column in columns:
        if not column.null_count and pc.min(pc.binary_length(column)).as_py() > 2:
            return False
        is_blank = pc.is_in(column if suspects is None else column.filter(suspects), blank)
        if not is_blank.true_count:
            return False
        suspects = (
            is_blank if suspects is None else pc.replace_with_mask(suspects, suspects, is_blank)
        )
    return True


def _irregular(
    block: bytes, later: Iterator[bytes], before: int, name: str, delimiter: str
) -> tuple[Numbered, int]:
    """The block's rows and the lines that they take. A quoted cell may end in the next block."""
    for _ in range(2):
        reader = _reader(_PADDED_QUOTE.sub(b'"', block), delimiter, strict=True)
        rows: Numbered = []
        done = 0
        try:
            for row in reader:
                rows.append((before + done + 1, row))
                done = reader.line_num
        except csv.Error as error:
            problem = f"{name}:{before + done + 1}: the row's quotes or line end are broken"
            if "end of data" not in str(error):
                break
            block += next(later, b"")
        else:
            return rows, done
    raise InputError(problem)
