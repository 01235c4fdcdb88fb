"""JSON Lines, and a JSON document of rows. A key that a row leaves out is an empty cell."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.json
import pydantic_core

from farwatch.errors import InputError, RowsError
from farwatch.formats.chunk import Chunk, Wanted
from farwatch.formats.grid import to_column
from farwatch.formats.text import count_lines
from farwatch.formats.wrapped import rows_in

MAX_ARRAY_BYTES = 256 << 20
_THREADS = 2
"""Parsing a block takes longer than all else that is done with its rows."""
_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def read(blocks: Iterator[bytes], name: str, wanted: Wanted) -> Iterator[Chunk]:
    first = next(blocks)
    rows, place = parse(first, name, 0)
    keys = _select(rows, f"{name}:1", wanted)
    chunk, line = _chunk(rows, keys, place), count_lines(first)
    yield chunk
    # Arrow is quick, but needs each column to keep one type, and cannot name a line.
    # Each job takes its types from the latest `rows` that Python had to parse.
    jobs = ((block, {key: _type_of(rows, key) for key in keys.values()}) for block in blocks)
    with ThreadPoolExecutor(_THREADS) as pool:
        for block, table in pool.map(lambda job: (job[0], _typed(*job)), jobs, buffersize=_THREADS):
            lines = count_lines(block)
            if table is None or table.num_rows != lines:
                rows, place = parse(block, name, line)
                yield _chunk(rows, keys, place)
            else:
                columns = {key: table[written].combine_chunks() for key, written in keys.items()}
                yield Chunk(columns, lambda row, before=line: f"{name}:{before + row + 1}")  # type: ignore[misc]
            line += lines


def _type_of(rows: list[dict[str, Any]], key: str) -> pa.DataType:
    kinds = {type(row.get(key)) for row in rows[:100]}
    return next((_TYPES[kind] for kind in (float, int, bool) if kind in kinds), pa.string())


def _typed(block: bytes, types: dict[str, pa.DataType]) -> pa.Table | None:
    options = pyarrow.json.ParseOptions(
        explicit_schema=pa.schema(types), unexpected_field_behavior="ignore"
    )
    try:
        size = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        return pyarrow.json.read_json(
            pa.BufferReader(block), read_options=size, parse_options=options
        )
    except pa.ArrowInvalid:
        return None


def _load(text: bytes, name: str, line: int) -> Any:
    try:
        return pydantic_core.from_json(text, cache_strings="keys")
    except ValueError as error:
        problem, _, place = str(error).partition(" at line ")
        line += int(place.split()[0]) - 1 if place else 0
        raise InputError(f"{name}:{line}: not valid JSON: {problem}") from None


def parse(
    block: bytes, name: str, before: int
) -> tuple[list[dict[str, Any]], Callable[[int], str]]:
    lines = {line: text for line, text in enumerate(block.split(b"\n"), before + 1) if text.strip()}
    numbers = list(lines)

    def place(row: int) -> str:
        return f"{name}:{numbers[row]}"

    try:
        return _objects([_load(text, name, line) for line, text in lines.items()], place), place
    except InputError as error:
        raise RowsError(str(error), (n for n in lines if not _is_object(lines[n]))) from None


def _is_object(text: bytes) -> bool:
    with suppress(ValueError):
        return isinstance(pydantic_core.from_json(text), dict)
    return False


def _objects(rows: list[Any], place: Callable[[int], str]) -> list[dict[str, Any]]:
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(f'{place(index)}: a row must be an object, such as {{"score": 1.5}}')
    return rows


def is_document(first: bytes) -> bool:
    """Whether text that starts with an object holds just that one, on any number of lines."""
    line, *rest = re.split(rb"[\r\n]+", first.strip(), maxsplit=1)
    return not (rest and (line.rstrip().endswith(b"}") or re.search(rb"}\s*[\r\n]{", first)))


def read_document(pieces: Iterator[bytes], name: str, wanted: Wanted) -> Chunk:
    text = bytearray()
    for piece in pieces:
        text += piece
        if len(text) > MAX_ARRAY_BYTES:
            raise InputError(
                f"{name}: a JSON document may be {MAX_ARRAY_BYTES >> 20} MB. Use JSON Lines."
            )

    def place(row: int) -> str:
        return f"{name}: row {row + 1}"

    if isinstance(document := _load(bytes(text), name, 1), dict):
        rows = rows_in(document, name, wanted)
        if rows[0] is document:
            return _chunk(rows, _select(rows, f"{name}:1", wanted), lambda _: f"{name}:1")
    else:
        rows = _objects(document, place)
    return _chunk(rows, _select(rows, name, wanted), place)


def _select(rows: list[dict[str, Any]], place: str, wanted: Wanted) -> dict[str, str]:
    is_first_complete = rows and len(set[str]().union(*rows)) == len(rows[0])
    header = list(rows[0] if is_first_complete else dict.fromkeys(chain.from_iterable(rows)))
    return {key: header[at] for key, at in wanted.select(header, place).items()}


def _chunk(rows: list[dict[str, Any]], keys: dict[str, str], place: Callable[[int], str]) -> Chunk:
    names = list(keys.values())
    cells = zip(*(map(row.get, names) for row in rows), strict=True) if rows else [()] * len(names)
    return Chunk(dict(zip(keys, map(to_column, cells), strict=True)), place)
