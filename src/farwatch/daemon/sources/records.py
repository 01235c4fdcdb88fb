"""Many small messages stored at once, with the result that each would have had alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import pydantic_core

from farwatch.config import Input
from farwatch.daemon.ingest.intake import Intake
from farwatch.daemon.ingest.sifting import sift
from farwatch.daemon.sources.base import Message
from farwatch.daemon.store.sources import SetAside
from farwatch.errors import InputError
from farwatch.formats import jsonlines
from farwatch.formats.names import folded

MAX_BYTES = 8 << 20
"""Of one message, and about that of all that are stored at once."""

Row = dict[str, Any]


class Record(NamedTuple):
    """One message of the source's own."""

    rows: list[Row]
    mark: Any
    """What it adds to the source's position."""
    payload: bytes = b""
    problem: str | None = None


Advance = Callable[[Any, Sequence[Record]], Any]
"""From a position, and the records after it, to a new position."""


def of_json(payload: bytes, mark: Any, defaults: Mapping[str, Any]) -> Record:
    """An object, an array of them, or JSON Lines. `defaults` fill in the cells that rows lack."""
    try:
        if len(payload) > MAX_BYTES:
            raise InputError(f"the message is larger than {MAX_BYTES >> 20} MB")
        try:
            found = pydantic_core.from_json(payload.removeprefix(b"\xef\xbb\xbf"))
        except ValueError:
            found, _ = jsonlines.parse(payload, "the message", 0)
        rows = found if isinstance(found, list) else [found]
        if not all(isinstance(row, dict) for row in rows):
            raise InputError('a row must be an object, such as {"score": 1.5}')
    except InputError as error:
        return Record([], mark, payload, str(error))
    return Record([{**defaults, **row} for row in rows] if defaults else rows, mark, payload)


@dataclass(frozen=True)
class _Batch(Message):
    source: str
    records: Sequence[Record]
    before: Any
    advance: Advance

    @classmethod
    def of(cls, source: str, records: Sequence[Record], before: Any, advance: Advance) -> _Batch:
        return cls(advance(before, records), source, records, before, advance)

    def take(self, intake: Intake) -> tuple[list[str], list[SetAside]]:
        units, refused = sift(self, intake)
        return units, [*refused, *(_set_aside([r], r.problem) for r in self.records if r.problem)]

    def ingest(self, intake: Intake) -> list[str]:
        return intake.rows([row for r in self.records for row in r.rows], self.source)

    def without(self, numbers: Sequence[int], problem: str) -> tuple[Self, SetAside]:
        owners = [at for at, record in enumerate(self.records) for _ in record.rows]
        bad = {owners[number] for number in numbers}
        kept = [record for at, record in enumerate(self.records) if at not in bad]
        return replace(self, records=kept), _set_aside(
            [self.records[at] for at in sorted(bad)], problem
        )

    def halves(self) -> tuple[Message, Message] | None:
        if not (cut := len(self.records) // 2):
            return None
        first = self.of(self.source, self.records[:cut], self.before, self.advance)
        return first, self.of(self.source, self.records[cut:], first.position, self.advance)

    def set_aside(self, problem: str) -> SetAside:
        return _set_aside(self.records, problem)


def _set_aside(records: Sequence[Record], problem: str) -> SetAside:
    """As JSON Lines, with the cells that topics and keys have added."""
    rows = [pydantic_core.to_json(row, fallback=str) for r in records for row in r.rows]
    lines = b"".join(line + b"\n" for line in rows or [records[0].payload[:MAX_BYTES]])
    return SetAside(problem, (records[0].payload or lines)[:4096], b"", lines, len(records))


class Batcher:
    """Keeps a source's position, and moves it on as records are stored."""

    def __init__(self, source: str, given: Input, position: Any, advance: Advance) -> None:
        self._source, self.position, self._advance = source, position, advance
        places = (*given.time, *given.unit, given.tag) if given.time else ()
        roles = (
            *places,
            *given.unit,
            given.label,
            given.value,
            given.quality and given.quality.column,
        )
        self._places, self._roles = (
            {folded(n) for n in names if n is not None} for names in (places, roles)
        )
        self._layout = lru_cache(1024)(self._find_layout)

    def _find_layout(self, keys: tuple[str, ...]) -> tuple[frozenset[str], list[str]]:
        """The keys that have a role, and those of them that say where a row belongs."""
        roles = frozenset(key for key in keys if folded(key) in self._roles)
        return roles, sorted(key for key in roles if folded(key) in self._places)

    def messages(self, records: Sequence[Record]) -> Iterator[Message]:
        for run in self._runs(records):
            yield (batch := _Batch.of(self._source, run, self.position, self._advance))
            self.position = batch.position

    def _runs(self, records: Sequence[Record]) -> Iterator[Sequence[Record]]:
        """A run ends before a record that has other columns, or that may repeat one in it."""
        start, taken, roles = 0, set[tuple[str, ...]](), None
        for at, record in enumerate(records):
            own_roles, keys = self._layout(tuple(record.rows[0])) if record.rows else (None, [])
            places = {tuple([str(row.get(key)) for key in keys]) for row in record.rows if keys}
            is_apart = None not in (own_roles, roles) and own_roles != roles
            if at > start and (is_apart or not taken.isdisjoint(places)):
                yield records[start:at]
                start, taken = at, set()
            taken |= places
            roles = roles if own_roles is None else own_roles
        if records:
            yield records[start:]
