"""Finding logs, and handing each to the reader for its format. Contents decide, not the name."""

import glob
import io
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet

from farwatch.config.input import FILE_COLUMN, Input, Spelling
from farwatch.errors import InputError, suggest
from farwatch.formats import delimited, frames, jsonlines, tennessee, text, urls
from farwatch.formats.chunk import Chunk, Remarks, Wanted
from farwatch.formats.names import natural_key
lazy from farwatch.formats import workbook

_LOG_NAME = re.compile(
    r"([^._~].*)\.(csv|tsv|txt|dat|log|lvm|jsonl?|ndjson|parquet|pq|xls[xmb]?|ods)"
    r"(\.gz|\.zst|\.bz2)?",
    re.IGNORECASE,
)
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<bz2>BZh[1-9]1AY)")
_MARKUP = {
    rb"urn:schemas-microsoft-com:office:spreadsheet": "an Excel 2003 XML workbook",
    rb"(?i)<(html|table)\b": "an HTML page",
    rb"<\?xml": "XML",
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_CELLS = 1 << 20


class Log(NamedTuple):
    path: Path
    name: str
    """What messages call it."""
    url: str | None = None
    """Where it really is, if it is no local file."""
    table: frames.Table = None
    """Its rows, if they are in memory."""

    @staticmethod
    def of_table(table: frames.Table, name: str) -> Log:
        return Log(Path(), name, table=table)

    @property
    def stem(self) -> str:
        """Its name, without folders and extensions."""
        if self.table is not None:
            raise InputError(f"{self.name}: input.unit_from needs files. Use input.unit.")
        name = Path(self.name).name
        return known[1] if (known := _LOG_NAME.fullmatch(name)) else Path(name).stem

    def open(self) -> Any:
        return (
            self.path.open("rb")
            if self.url is None
            else io.BufferedReader(urls.open_url(self.url, self.name), 1 << 20)
        )

    def size(self) -> int:
        if self.table is not None:
            return 0
        return self.path.stat().st_size if self.url is None else urls.size(self.url, self.name)


def is_path(data: object) -> bool:
    return isinstance(data, str | PathLike)


def logs_of(data: Sequence[Any], unless: Path | None = None) -> list[Log]:
    """From any mix of paths, tables and lists of them."""
    every: list[Any] = []
    for item in data:
        is_list = type(item) in (list, tuple) and item and not isinstance(item[0], Mapping)
        every += item if is_list else [item]
    tables = [item for item in every if not is_path(item) and not isinstance(item, Log)]
    names = ["the table"] if len(tables) == 1 else [f"table {n + 1}" for n in range(len(tables))]
    return [
        *(item for item in every if isinstance(item, Log)),
        *find(filter(is_path, every), unless),
        *map(Log.of_table, tables, names, strict=True),
    ]


def absolute(argument: str) -> str:
    return argument if urls.is_url(argument) else str(Path(argument).absolute())


def find(arguments: Iterable[str | PathLike[str]], unless: Path | None = None) -> list[Log]:
    """The files that paths, folders and globs stand for, each once. Only a path names `unless`."""
    logs: dict[Path | str, Log] = {}
    for argument in arguments:
        if isinstance(argument, str) and urls.is_url(argument):
            for url in sorted(urls.expand(argument, _LOG_NAME), key=natural_key):
                logs.setdefault(url, Log(Path(urls.shown(url)), urls.shown(url), url))
            continue
        path = Path(argument)
        if path.exists() and not path.is_dir():
            found = [path]
        else:
            if path.is_dir():
                found = [p for p in path.rglob("*") if _LOG_NAME.fullmatch(p.name)]
            else:
                found = expand(path)
            found = [p for p in found if p.is_file() and not (unless and p.samefile(unless))]
        if not found:
            nearby = [] if path.is_dir() else [p.name for p in path.parent.glob("*.*")]
            problem = "there is no log in this folder." if path.is_dir() else "no such file."
            raise InputError(f"{path}: {problem} {suggest(path.name, nearby)}".strip())
        for file in sorted(found, key=lambda p: natural_key(str(p))):
            logs.setdefault(file.resolve(), Log(file, str(file)))
    return list(logs.values())


def expand(pattern: Path) -> list[Path]:
    return [Path(p) for p in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207


def read(
    log: Log, spelling: Spelling, wanted: Wanted, remarks: Remarks | None = None
) -> Generator[Chunk]:
    unit = log.stem if isinstance(spelling, Input) and spelling.unit_from else None
    try:
        for chunk in _read(log, spelling, wanted, remarks or Remarks()):
            if size := len(chunk):
                own = {} if unit is None else {FILE_COLUMN: _constant(unit, size)}
                yield replace(chunk, columns=chunk.columns | own, source=log.name)
    except OSError as error:
        raise InputError(f"{log.name}: {error.strerror or f'it is damaged: {error}'}") from None
    except pa.ArrowException as error:
        raise InputError(f"{log.name}: it is damaged: {error}") from None


def _read(log: Log, spelling: Spelling, wanted: Wanted, remarks: Remarks) -> Iterator[Chunk]:
    if log.table is not None:
        yield frames.read(log.table, wanted, log.name)
        return
    with log.open() as file:
        magic, size = file.peek(8), max(log.size(), 1)
        if magic.startswith(b"PAR1"):
            yield from _read_parquet(log, file if log.url else log.path, wanted)
            return
        if magic.startswith(_WORKBOOKS):
            yield from workbook.read(file, log.name, wanted, spelling.sheet, remarks)
            return
        packed = _COMPRESSED.match(magic)
        stream = pa.CompressedInputStream(file, packed.lastgroup) if packed else file
        for chunk in read_text(stream, log.name, spelling, wanted, remarks=remarks):
            yield replace(chunk, progress=file.tell() / size)


def read_text(
    stream: BinaryIO,
    name: str,
    spelling: Spelling,
    wanted: Wanted,
    is_whole: bool = True,
    remarks: Remarks | None = None,
) -> Iterator[Chunk]:
    """CSV or JSON. Only a file has `remarks`."""
    decoded = text.Utf8(stream, spelling.encoding, name)
    pieces = iter(decoded)
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    blocks = text.blocks(pieces, name)
    is_object = re.match(rb'\s*\{\s*["}]', first)
    try:
        if re.match(rb"\s*<[?!a-zA-Z]", first):
            for kind in (kind for sign, kind in _MARKUP.items() if re.search(sign, first[:4096])):
                raise InputError(f"{name}: this is {kind}. Save it as .xlsx or CSV.")
        if re.match(rb"\s*\[\s*[{\]]", first) or (
            is_object and is_whole and jsonlines.is_document(first)
        ):
            yield jsonlines.read_document(pieces, name, wanted)  # often on one long line
        elif is_object:
            yield from jsonlines.read(blocks, name, wanted)
        elif tennessee.is_run(name, first):
            yield frames.read(tennessee.read(b"".join(blocks), name), wanted, name)
        else:
            yield from delimited.read(blocks, name, wanted, spelling.delimiter, is_whole, remarks)
    except InputError as error:
        if decoded.guess is None or "encoding" in str(error):
            raise
        setting = "input" if isinstance(spelling, Input) else "faults"
        doubt = f"The file was read as {decoded.guess}. If that is wrong, set {setting}.encoding."
        raise InputError(f"{str(error).rstrip()} {doubt}") from None
    finally:
        if decoded.guess and remarks is not None:
            remarks.encodings[name] = decoded.guess


def _read_parquet(log: Log, source: Any, wanted: Wanted) -> Iterator[Chunk]:
    with pyarrow.parquet.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False) as file:
        stored = file.schema_arrow.names
        in_path = {key: value for key, value in _partition_of(log.path) if key not in stored}
        header = [*stored, *in_path]
        names = {key: header[at] for key, at in wanted.select(header, log.name).items()}
        done = 0
        for batch in file.iter_batches(
            max(4096, _PARQUET_CELLS // len(names)),
            columns=[name for name in dict.fromkeys(names.values()) if name in stored]
            or stored[:1],
        ):
            yield Chunk(
                {
                    key: _constant(in_path[name], len(batch))
                    if name in in_path
                    else frames.plain(batch[name])
                    for key, name in names.items()
                },
                lambda row, before=done: f"{log.name}: row {before + row + 1}",  # type: ignore[misc]
                progress=(done + len(batch)) / file.metadata.num_rows,
            )
            done += len(batch)


def _partition_of(path: Path) -> Iterator[tuple[str, str]]:
    """In a partitioned Parquet folder, some columns stand only in folder names, as `unit=A`."""
    for folder in reversed(path.absolute().parent.parts):
        key, is_pair, value = folder.partition("=")
        if not is_pair:
            return
        yield unquote(key), "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def _constant(value: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value])
