"""Finding logs, and handing each to the reader for its format. Contents decide, not the name."""

import glob
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet

from farwatch.config.input import Spelling
from farwatch.errors import InputError, suggest
from farwatch.formats import delimited, frames, jsonlines, tennessee, text, urls
from farwatch.formats.chunk import Chunk, Wanted
from farwatch.formats.names import natural_key
lazy from farwatch.formats import workbook

_LOG_NAME = re.compile(
    r"[^._~].*\.(csv|tsv|txt|dat|log|jsonl?|ndjson|parquet|pq|xls[xmb]?|ods)(\.gz|\.zst|\.bz2)?",
    re.IGNORECASE,
)
_COMPRESSION = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_CELLS = 1 << 20


class Log(NamedTuple):
    path: Path
    name: str
    """What messages call it."""
    url: str | None = None
    """Where it really is, if it is no local file."""

    def open(self) -> Any:
        return (
            self.path.open("rb")
            if self.url is None
            else io.BufferedReader(urls.open_url(self.url, self.name), 1 << 20)
        )

    def size(self) -> int:
        return self.path.stat().st_size if self.url is None else urls.size(self.url, self.name)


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


def read(log: Log, spelling: Spelling, wanted: Wanted) -> Iterator[Chunk]:
    try:
        for chunk in _read(log, spelling, wanted):
            if len(chunk):
                yield replace(chunk, source=log.name)
    except OSError as error:
        raise InputError(f"{log.name}: {error.strerror or f'it is damaged: {error}'}") from None
    except pa.ArrowException as error:
        raise InputError(f"{log.name}: it is damaged: {error}") from None


def _read(log: Log, spelling: Spelling, wanted: Wanted) -> Iterator[Chunk]:
    with log.open() as file:
        magic, size = file.peek(8), max(log.size(), 1)
        if magic.startswith(b"PAR1"):
            yield from _read_parquet(log, file if log.url else log.path, wanted)
            return
        if magic.startswith(_WORKBOOKS):
            yield from workbook.read(file, log.name, wanted, spelling.sheet)
            return
        codec = next(
            (name for start, name in _COMPRESSION.items() if magic.startswith(start)), None
        )
        stream = pa.CompressedInputStream(file, codec) if codec else file
        for chunk in read_text(stream, log.name, spelling, wanted):
            yield replace(chunk, progress=file.tell() / size)


def read_text(
    stream: BinaryIO, name: str, spelling: Spelling, wanted: Wanted, is_whole: bool = True
) -> Iterator[Chunk]:
    """CSV or JSON."""
    pieces = text.utf8(stream, spelling.encoding, name)
    first = next(pieces)
    pieces = chain([first], pieces)
    blocks = text.blocks(pieces, name)
    if re.match(rb"\s*\[\s*[{\]]", first):  # often on one long line
        yield jsonlines.read_array(pieces, name, wanted)
    elif re.match(rb'\s*\{\s*["}]', first):
        yield from jsonlines.read(blocks, name, wanted)
    elif tennessee.is_run(name, first):
        yield frames.read(tennessee.read(b"".join(blocks), name), wanted, name)
    else:
        yield from delimited.read(blocks, name, wanted, spelling.delimiter, is_whole)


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
