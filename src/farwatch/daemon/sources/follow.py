"""Following growing log files through rotation, truncation and half-written lines.

A file is known by its inode, so it is still found after it has been renamed. A digest of the bytes
before its position shows when it has been truncated or replaced, and which other file is its copy.
No file stays open between polls, so that Windows can rotate it.
"""

import os
import re
import stat
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import blake2b
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from farwatch.config import Config
from farwatch.config.sources import FileSettings
from farwatch.daemon.ingest.intake import Intake
from farwatch.daemon.ingest.sifting import Lines, sift
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.sources.headers import Headers
from farwatch.daemon.store.sources import SetAside
from farwatch.errors import InputError
from farwatch.formats import files

POLL_SECONDS = 0.2
BLOCK_BYTES = 1 << 20
_CHECKED_BYTES = 256
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")


class Place(NamedTuple):
    """How far a file has been read. Format 1 stored only the first two."""

    offset: int = 0
    digest: str = ""
    head: str | None = None
    """The header in force, as Latin-1. At the start of a file it is that of the file before."""
    path: str = ""
    """The name that it is written under."""
    changed: int = 0


Places = dict[str, Place]
"""By inode."""


class _File(NamedTuple):
    path: Path
    changed: int
    size: int


@dataclass(frozen=True)
class _Block(Message):
    lines: Lines
    file: BinaryIO
    inode: str

    def take(self, intake: Intake) -> tuple[list[str], list[SetAside]]:
        return sift(self.lines, intake)

    def set_aside(self, problem: str) -> SetAside:
        return self.lines.set_aside(problem)

    def halves(self) -> tuple[Message, Message] | None:
        text, end = self.lines.text, self.position[self.inode]
        cut = text.rfind(b"\n", 0, len(text) // 2) + 1 or text.find(b"\n") + 1
        if cut in (0, len(text)):
            return None
        offset = end.offset - len(text) + cut
        middle = {self.inode: end._replace(offset=offset, digest=_digest(self.file, offset))}
        first, second = (replace(self.lines, text=half) for half in (text[:cut], text[cut:]))
        return replace(self, lines=first, position=self.position | middle), replace(
            self, lines=second
        )


def _digest(file: BinaryIO, offset: int) -> str:
    file.seek(0)
    start = file.read(min(offset, _CHECKED_BYTES))
    file.seek(max(0, offset - _CHECKED_BYTES))
    return blake2b(start + file.read(min(offset, _CHECKED_BYTES)), digest_size=8).hexdigest()


def _holds(found: _File | None, place: Place) -> bool:
    """Whether this is the file that was read so far, or a copy of it."""
    if found is None or found.size < place.offset:
        return False
    with found.path.open("rb") as file:
        return not place.offset or _digest(file, place.offset) == place.digest


class FollowedFiles(Source):
    longest_backoff_seconds = POLL_SECONDS  # one bad file must not hold up the others

    def __init__(self, settings: FileSettings, config: Config) -> None:
        self.name, self._config = settings.title, config
        self._pattern, self._headers = config.path(settings.path), Headers(config)
        self._caught_up: set[str] = set()
        """The files that the last poll read to their end."""

    def messages(self, position: Any) -> Generator[Message | None]:
        while True:
            for message in self._poll({i: Place(*place) for i, place in (position or {}).items()}):
                yield message
                position = message.position
            yield None
            time.sleep(POLL_SECONDS)

    def _poll(self, places: Places) -> Iterator[Message]:
        watched = found = self._watched()
        if any(not _holds(watched.get(inode), place) for inode, place in places.items()):
            folders = {
                self._pattern.parent,
                *(Path(p.path).parent for p in places.values() if p.path),
            }
            folders |= {file.path.parent for file in watched.values()}
            found = _by_inode(path for folder in folders for path in folder.glob("*")) | watched
            yield from self._trace(places, found, watched)
        problems: list[Exception] = []
        self._caught_up = set()
        for inode in sorted(
            places.keys() | watched.keys(), key=lambda i: (found[i].changed, i in watched)
        ):
            try:
                with found[inode].path.open("rb") as file:
                    if str(os.fstat(file.fileno()).st_ino) == inode:
                        yield from self._follow(file, found[inode], inode, places)
                        self._caught_up.add(inode)
            except (InputError, OSError) as problem:
                problems.append(problem)
        if problems:
            raise problems[0]
        if not watched:
            raise InputError(f"{self._pattern}: there is no such file")

    def _watched(self) -> dict[str, _File]:
        fault_file = self._config.fault_file and self._config.fault_file.resolve()
        matches = [self._pattern] if self._pattern.exists() else files.expand(self._pattern)
        return _by_inode(path for path in matches if path.resolve() != fault_file)

    def _trace(
        self, places: Places, found: dict[str, _File], watched: dict[str, _File]
    ) -> Iterator[Message]:
        """Finds where each file has gone, and the files that came and went after it."""
        before, lost = dict(places), []
        by_age = sorted(places.values(), key=attrgetter("changed"))
        newest = {place.path: place.changed for place in by_age}
        for inode, place in before.items():
            is_same = _holds(found.get(inode), place)
            if is_same and (inode in watched or not place.path):
                continue
            written = Path(place.path or (watched[inode].path if inode in watched else ""))
            rotated = {i: f for i, f in found.items() if _is_rotated(f.path, written)}
            if not is_same:
                del places[inode]
                copies = (i for i in rotated if i not in places and _holds(found[i], place))
                if copy := next(copies, None):
                    places[copy] = place
                elif inode not in self._caught_up and (inode in watched or place == by_age[-1]):
                    lost.append(f"{written} was deleted or emptied, perhaps with lines unread")
            start = Place(head=place.head, path=place.path, changed=place.changed)
            for other, file in found.items() if place.changed == newest[place.path] else ():
                is_later = other in rotated and file.changed >= place.changed > 0
                if other in places or not (is_later or file.path == written):
                    continue
                if file.path.suffix not in _PACKED:
                    places[other] = start._replace(changed=0)
                elif file.changed > place.changed and not self._caught_up:
                    lost.append(f"{file.path} was compressed before it was read")
        if lost:
            yield Gap(dict(places), "; ".join(lost))
        elif places != before:
            yield Message(dict(places))

    def _follow(
        self, file: BinaryIO, found: _File, inode: str, places: Places
    ) -> Iterator[Message]:
        place = places.get(inode, Place())
        offset, head = place.offset, None if place.head is None else place.head.encode("latin-1")
        if offset >= found.size:
            return
        if head is None or not offset:
            own = self._own_head(file, found.path, has_other=head is not None)
            if (head := head if own is None else own) is None:
                return
            offset = max(offset, len(own or b""))
        while True:
            file.seek(offset)
            block = file.read(BLOCK_BYTES)
            # A line with no end yet is left for later, unless it is too long to be one.
            block = block[: block.rfind(b"\n") + 1 or BLOCK_BYTES * (len(block) == BLOCK_BYTES)]
            if not block:
                return
            # A writer that keeps its place in a truncated file leaves zeros before it.
            size, text = len(block), block.lstrip(b"\0")
            if later := head and self._headers.find(text):
                start, end = later
                size -= len(text) - (start or end)
                if not start:
                    self._headers.check(head := text[:end], found.path)
                text = text[:start]
            offset += size
            path, changed = place.path or str(found.path), os.fstat(file.fileno()).st_mtime_ns
            places[inode] = Place(
                offset, _digest(file, offset), head.decode("latin-1"), path, changed
            )
            lines = Lines(self.name, f"{self.name}:{inode}", head, text)
            yield (
                _Block(dict(places), lines, file, inode) if text.strip() else Message(dict(places))
            )

    def _own_head(self, file: BinaryIO, path: Path, has_other: bool) -> bytes | None:
        """A writer need not know that its file was rotated, and then writes no new header."""
        try:
            return self._headers.of_file(file, path)
        except InputError:
            if has_other:
                return None
            raise


def _is_rotated(path: Path, written: Path) -> bool:
    """As `log.csv.1`, `log.csv-20270105.gz` and `log.1.csv` are from `log.csv`."""
    stem, suffix, number = re.escape(written.stem), re.escape(written.suffix), r"[-._][-\d._T]+"
    name = path.stem if path.suffix in _PACKED else path.name
    is_alike = re.fullmatch(f"{stem}({suffix}({number}|\\.old)|{number}{suffix})", name)
    return is_alike is not None and path.parent == written.parent


def _by_inode(paths: Iterable[Path]) -> dict[str, _File]:
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := path.stat()).st_mode):
                found[str(status.st_ino)] = _File(path, status.st_mtime_ns, status.st_size)
    return found
