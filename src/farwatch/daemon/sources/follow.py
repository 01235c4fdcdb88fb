"""Following growing log files through rotation, truncation and half-written lines.

A file is known by its inode, so it is still found after it has been renamed. A digest of the bytes
before its position shows when it has been truncated or replaced, even if it has grown again since.
No file stays open between polls, so that Windows can rotate it.
"""

import io
import os
import re
import stat
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO

from farwatch.config import Config
from farwatch.config.sources import FileSettings
from farwatch.daemon.sources.base import Message, Source
from farwatch.daemon.state import DaemonState
from farwatch.errors import InputError
from farwatch.formats import files
from farwatch.formats.columns import LogColumns
from farwatch.formats.grid import HEAD_ROWS

POLL_SECONDS = 0.2
BLOCK_BYTES = 1 << 20
_CHECKED_BYTES = 256


@dataclass(frozen=True)
class _Lines(Message):
    source: str
    body: bytes
    head: bytes
    """The file's lines up to its header."""
    file: BinaryIO
    inode: str
    end: int

    def ingest(self, state: DaemonState) -> list[str]:
        origin = f"{self.source}:{self.inode}"
        return state.intake.lines(self.body, self.source, origin) if self.body else []

    @property
    def culprit(self) -> bytes:
        return self.body[len(self.head) :]

    def halves(self) -> tuple[Message, Message] | None:
        lines = self.culprit
        cut = lines.rfind(b"\n", 0, len(lines) // 2) + 1 or lines.find(b"\n") + 1
        if cut in (0, len(lines)):
            return None
        middle = self.end - len(lines) + cut
        position = self.position | {self.inode: _place(self.file, middle)}
        first = replace(self, body=self.head + lines[:cut], end=middle, position=position)
        return first, replace(self, body=self.head + lines[cut:])


def _place(file: BinaryIO, offset: int) -> list[Any]:
    file.seek(0)
    start = file.read(min(offset, _CHECKED_BYTES))
    file.seek(max(0, offset - _CHECKED_BYTES))
    checked = start + file.read(min(offset, _CHECKED_BYTES))
    return [offset, blake2b(checked, digest_size=8).hexdigest()]


class FollowedFiles(Source):
    longest_backoff_seconds = POLL_SECONDS  # one bad file must not hold up the others

    def __init__(self, settings: FileSettings, config: Config) -> None:
        self.name, self._config = settings.title, config
        self._pattern = config.path(settings.path)

    def messages(self, position: Any) -> Generator[Message | None]:
        while True:
            for message in self._poll(dict(position or {})):
                yield message
                position = message.position
            yield None
            time.sleep(POLL_SECONDS)

    def _poll(self, places: dict[str, list[Any]]) -> Iterator[Message]:
        watched = self._watched()
        if not watched and not places:
            raise InputError(f"{self._pattern}: no such file yet")
        found = dict(watched)
        if moved := places.keys() - watched.keys():
            # Rotated away, perhaps with lines still unread, or still being written.
            folders = {self._pattern.parent, *(path.parent for path in watched.values())}
            nearby = _by_inode(p for folder in folders for p in folder.glob("*"))
            found = {inode: nearby[inode] for inode in nearby if inode in moved} | watched
        places = {inode: place for inode, place in places.items() if inode in found}
        problems = []
        for inode, path in found.items():
            try:
                with path.open("rb") as file:
                    if str(os.fstat(file.fileno()).st_ino) == inode:
                        yield from self._follow(file, path, inode, places, inode in watched)
            except (InputError, OSError) as problem:
                problems.append(problem)
        if problems:
            raise problems[0]

    def _watched(self) -> dict[str, Path]:
        fault_file = self._config.fault_file and self._config.fault_file.resolve()
        matches = [self._pattern] if self._pattern.exists() else files.expand(self._pattern)
        return _by_inode(path for path in matches if path.resolve() != fault_file)

    def _follow(
        self, file: BinaryIO, path: Path, inode: str, places: dict[str, list[Any]], is_watched: bool
    ) -> Iterator[Message]:
        offset = places.get(inode, [0])[0]
        if offset and _place(file, offset) != places[inode]:
            if not is_watched:  # another file has been given its inode
                del places[inode]
                return
            offset = 0
        if offset >= os.fstat(file.fileno()).st_size or (head := self._head(file, path)) is None:
            return
        offset = max(offset, len(head))
        while True:
            file.seek(offset)
            block = file.read(BLOCK_BYTES)
            # A line with no end yet is left for later, unless it is too long to be one.
            block = block[: block.rfind(b"\n") + 1 or BLOCK_BYTES * (len(block) == BLOCK_BYTES)]
            if not block:
                return
            offset += len(block)
            places[inode] = _place(file, offset)
            body = head + block if block.strip() else b""
            yield _Lines(dict(places), self.name, body, head, file, inode, offset)

    def _head(self, file: BinaryIO, path: Path) -> bytes | None:
        """The lines that every message must start with. None while they are incomplete."""
        file.seek(0)
        head, problem = b"", None
        for _ in range(HEAD_ROWS):
            line = file.readline(BLOCK_BYTES)
            if not line.endswith(b"\n"):
                break
            if re.match(rb"(\xef\xbb\xbf)?\s*\{", line):
                return b""
            if b"\0" in line:
                raise InputError(f"{path}: a followed file must be plain text, and not UTF-16")
            head += line
            columns = LogColumns(self._config)
            columns.may_vary = True
            try:
                list(files.read_text(io.BytesIO(head), str(path), self._config.input, columns))
            except InputError as error:
                problem = error
            else:
                return head
        if problem and head.count(b"\n") > 5:
            raise problem
        return None


def _by_inode(paths: Iterable[Path]) -> dict[str, Path]:
    """Regular files, oldest first."""
    found = []
    for path in paths:
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := path.stat()).st_mode):
                found.append((status.st_mtime_ns, str(status.st_ino), path))
    return {inode: path for _, inode, path in sorted(found)}
