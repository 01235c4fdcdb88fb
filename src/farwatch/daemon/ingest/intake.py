"""From a request or a source's message to stored rows."""

import io
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from farwatch.daemon.clock import Clock
from farwatch.daemon.errors import AheadError, ConflictError, ReusedKeyError
from farwatch.daemon.ingest.admission import Admission, Admitted
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.ingest.roster import Roster
from farwatch.daemon.ingest.spelling import Spellings
from farwatch.daemon.store.replies import Reply
from farwatch.errors import FarwatchError, InputError, listed
from farwatch.formats import files, frames
from farwatch.formats.chunk import Chunk

log = logging.getLogger(__name__)


class Intake:
    """Each method also returns the names of the units that got rows."""

    def __init__(self, facts: Facts, units: Roster, clock: Clock) -> None:
        self._store, self._samples, self._units, self._clock = (
            facts.store,
            facts.samples,
            units,
            clock,
        )
        self._decoder, self._admission = facts.samples.decoder, Admission(facts, units, clock)
        self._spellings = Spellings(facts.store.settings, self._decoder)

    def post(self, body: bytes, key: str | None = None) -> tuple[Reply, list[str]]:
        """Takes a request's CSV or JSON."""
        if key is None:
            return self._take(lambda: self._read(body, is_whole=True))
        digest = blake2b(body, digest_size=16).hexdigest()
        if found := self._store.replies.get(key):
            if found[1] not in (None, digest):
                raise ReusedKeyError("this Idempotency-Key came before, with another body")
            return found[0], list(self._units.behind)
        reply, units = self.post(body)
        self._store.replies.add(key, self._clock.now, reply, digest)
        return reply, units

    def post_if_all_new(self, rows: list[dict[str, Any]]) -> list[str]:
        """Takes several requests' rows, but only where none can be refused, late or a repeat."""
        columns = self._decoder.columns
        with suppress(FarwatchError):
            if self._decoder.input.time and not columns.is_long:
                return self._take(lambda: [frames.read(rows, columns)], only_new=True)[1]
        return []

    def lines(self, body: bytes, source: str, origin: str) -> list[str]:
        """Takes the next lines of a file. Equal rows from one origin all count."""
        return self._take(lambda: self._read(body, is_whole=False), source, origin)[1]

    def rows(self, rows: list[dict[str, Any]], source: str) -> list[str]:
        """Takes the rows of a source's messages, any of which may repeat an earlier one."""
        columns = self._decoder.columns
        return self._take(
            lambda: [frames.read(rows, columns, "the message", may_vary=True)] if rows else [],
            source,
        )[1]

    def _read(self, body: bytes, is_whole: bool) -> Iterator[Chunk]:
        if body.strip() != b"[]":
            decoder = self._decoder
            yield from files.read_text(
                io.BytesIO(body), "body", decoder.input, decoder.columns, is_whole
            )

    def _take(
        self,
        chunks: Callable[[], Iterable[Chunk]],
        source: str = "",
        origin: str | None = None,
        only_new: bool = False,
    ) -> tuple[Reply, list[str]]:
        decoder, reader = self._decoder, self._spellings.reader_for(source)
        if decoder.input.unit:
            decoder.units.truncate(0)  # its codes serve one message, and units come and go
        monitors = len(decoder.columns.readers)
        with decoder.attempt(reader):
            read = [chunk for chunk in chunks() if len(chunk)]
            if (rows := decoder.decode_whole(read, reader)) is None:
                return {"accepted": 0, "repeated": 0}, []
            try:
                parts = self._admission.by_unit(rows, origin, monitors, only_new)
            except (InputError, ConflictError) as error:
                if not source or len(read) > 1 or isinstance(error, AheadError):
                    raise
                is_bad = self._admission.out_of_reach(rows)
                raise decoder.units_of(read[0])[0].refusal(str(error), is_bad) from None
        self._spellings.learn(source, rows)
        self._samples.set_time_kind(rows.time_kind)
        for label in sorted(rows.label_values):
            self._samples.labels.code(label)
        accepted = sum(self._store_part(part, origin) for part in parts)
        reply: Reply = {"accepted": accepted, "repeated": len(rows) - accepted}
        for name in (part.name for part in parts if part.record is None):
            if alike := self._store.units.alike(name):
                reply["note"] = (
                    f"the new unit {name!r} looks like {listed(alike)}, and is counted apart"
                )
                log.warning("a new unit looks like another", extra={"unit": name, "like": alike[0]})
        return reply, [part.name for part in parts]

    def _store_part(self, part: Admitted, origin: str | None) -> int:
        unit, rows = self._units.to_change(part.name), part.rows
        record = unit.record
        if part.is_repeat is not None:
            counts = self._samples.count_by_column(rows[part.is_repeat])
            record.repeats, rows = dict(Counter(record.repeats) + counts), rows[~part.is_repeat]
        record.last_source = origin
        if len(rows):
            record.is_retired = False
            unit.take(rows)
        return len(rows)
