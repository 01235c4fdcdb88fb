"""CSV and its relatives.

Arrow splits each block that is perfectly regular: one row to a line, all as wide as the header. A
block with an empty row, a short row or a cell that spans lines goes through the `csv` module, which
is slower and keeps track of lines.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from farwatch.errors import InputError
from farwatch.formats import frames, grid
from farwatch.formats.chunk import Chunk, Wanted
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

Numbered = list[tuple[int, list[str]]]
"""Rows, with the line on which each ends."""


def read(
    blocks: Iterator[bytes], name: str, wanted: Wanted, given: str | None, is_whole: bool
) -> Iterator[Chunk]:
    """Only a whole file has a row of units. In a later part of one, such a row is a bad line."""
    first = next(blocks, b"")
    if first.count(b"\n", 0, 1 << 20) < grid.HEAD_ROWS:
        first += next(blocks, b"")
    head = b"".join(islice(io.BytesIO(first), grid.HEAD_ROWS))
    if not head.strip():
        raise InputError(f"{name}: the file is empty")
    if head.count(b"\0") > len(head) // 100 + 2:
        raise InputError(f"{name}: this is not a CSV, JSON Lines, Parquet or Excel file")
    if declared := re.match(rb'"?sep=([^\r\n])"?\r?\n', head, re.IGNORECASE):
        given = given or declared[1].decode(errors="replace")

    choices = _DELIMITERS if given is None else (WIDE_GAPS, " ") if given == " " else (given,)
    delimiter, rows = _from_header(head, choices, wanted)
    if not rows:
        raise InputError(f"{name}:1: a quote is never closed")
    header = grid.titles(rows[0][1])
    positions = wanted.select(header, f"{name}:{rows[0][0]}")
    layout = grid.Layout(name, header, positions, delimiter[0])

    line = rows[is_whole * grid.count_unit_rows([row for _, row in rows[1:]])][0]
    body = first.split(b"\n", line)[line]
    blocks = (_tabbed(block, delimiter) for block in chain([body], blocks) if block)
    splitter = "\t" if delimiter in _GAPS else delimiter
    for block in blocks:
        if (nul := block.find(b"\0")) >= 0:
            line += count_lines(block[:nul]) + 1
            raise InputError(f"{name}:{line}: there is a NUL byte, so the file is damaged")
        lines = count_lines(block)
        chunk = _regular(block, lines, line, layout, splitter)
        if chunk is None:
            chunk, lines = _irregular(block, blocks, line, layout, splitter)
        line += lines
        yield chunk


def _from_header(head: bytes, choices: Sequence[str], wanted: Wanted) -> tuple[str, Numbered]:
    """The delimiter that makes a row hold the wanted columns, and the rows from that one on."""
    # The full search would cost a small file or a request far more than its rows do.
    for delimiter in (choice for choice in choices if choice not in _GAPS):
        rows = _head_rows(head, delimiter, grid.EARLY_ROWS + grid.UNIT_SEARCH_ROWS)
        if (at := grid.evident_header([row for _, row in rows], wanted)) is not None:
            return delimiter, rows[at:]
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
    return delimiter, heads[delimiter][fits[delimiter][1] :]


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
    rows = []
    with suppress(csv.Error):
        for row in islice(reader, most):
            rows.append((reader.line_num, row))
    return rows


def _regular(
    block: bytes, lines: int, before: int, layout: grid.Layout, delimiter: str
) -> Chunk | None:
    last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
    if b'"' in block and (last_line.count(b'"') % 2 or f'{delimiter} "'.encode() in block):
        return None
    # Spreadsheets add or drop empty cells at the end of every row alike.
    first_line, width = block[: block.find(b"\n")], len(layout.header)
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
    # An empty row or a repeated header shows in any one column, so look further only if it does.
    suspects = None
    for key, at in layout.positions.items():
        column = columns[key] if suspects is None else columns[key].filter(suspects)
        title = layout.header[at]
        odd = pa.array([None, " ", "  ", title, f" {title}", f"\ufeff{title}"], pa.string())
        is_odd = pc.is_in(column, odd)
        if not is_odd.true_count:
            return Chunk(columns, lambda row: f"{layout.name}:{before + row + 1}", layout.delimiter)
        suspects = is_odd if suspects is None else pc.replace_with_mask(suspects, suspects, is_odd)
    return None


def _irregular(
    block: bytes, later: Iterator[bytes], before: int, layout: grid.Layout, delimiter: str
) -> tuple[Chunk, int]:
    """The block's rows and the lines that they take. A quoted cell may end in the next block."""
    for _ in range(2):
        reader = _reader(_PADDED_QUOTE.sub(b'"', block), delimiter, strict=True)
        rows, done = [], 0
        try:
            for row in reader:
                rows.append((before + done + 1, row))
                done = reader.line_num
        except csv.Error as error:
            problem = f"{layout.name}:{before + done + 1}: the row's quotes or line end are broken"
            if "end of data" not in str(error):
                break
            block += next(later, b"")
        else:
            return layout.chunk(rows), done
    raise InputError(problem)
