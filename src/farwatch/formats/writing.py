"""Tables that farwatch writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet

from farwatch.errors import FarwatchError

# What a spreadsheet would run. A plain negative number is safe, and common as a label.
_FORMULA = r"^(\s*[=+@]|[\t\r]|\s*-.*[^\d.]|\s*-$)"


@contextmanager
def replacing(path: Path, is_secret: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the path's place only once it is complete."""
    is_device = path.exists() and not path.is_file()
    draft = path if is_device else path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        if is_secret:
            draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
        if not is_device:
            draft.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FarwatchError(f"{path}: cannot write it: {error.strerror or error}") from None
    finally:
        if not is_device and draft.exists():
            draft.unlink()


class CsvWriter:
    """Keeps users' text from becoming a spreadsheet formula, by a leading apostrophe."""

    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._file = file
        self._write(schema.empty_table(), include_header=True)

    def write(self, table: pa.Table) -> None:
        columns = [_as_text(column.combine_chunks()) for column in table.columns]
        self._write(pa.table(columns, table.column_names), include_header=False)

    def _write(self, table: pa.Table, include_header: bool) -> None:
        options = pyarrow.csv.WriteOptions(include_header=include_header, quoting_header="none")
        pyarrow.csv.write_csv(table, self._file, options)

    def close(self) -> None:
        self._file.flush()


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _as_text(column.dictionary).take(column.indices)
    if pa.types.is_string(column.type):
        return pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
    if pa.types.is_timestamp(column.type):
        text = column.view(pa.timestamp("us")).cast(pa.string())
        text = pc.ascii_rtrim(pc.ascii_rtrim(pc.binary_replace_slice(text, 10, 11, "T"), "0"), ".")
        return pc.binary_join_element_wise(text, "Z", "")
    return column


def table_writer(file: BinaryIO, path: Path, schema: pa.Schema) -> Any:
    """Parquet if the path's name says so, otherwise CSV."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return pyarrow.parquet.ParquetWriter(file, schema)
    return CsvWriter(file, schema)


def write_csv(path: Path, rows: list[dict[str, Any]], columns: list[str]) -> None:
    table = pa.table({name: [row[name] for row in rows] for name in columns})
    with replacing(path) as file:
        CsvWriter(file, table.schema).write(table)
