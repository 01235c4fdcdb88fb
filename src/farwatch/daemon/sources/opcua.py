"""OPC UA. It has no acknowledgement, so the position is each node's last source timestamp.

Where values may have been missed, as after a reconnection, they are read from the server's history.
If that does not reach back to the last stored value, the rest is a gap.
"""

import asyncio
import logging
import sys
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Generator, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from asyncua import ua

from farwatch.config import Config
from farwatch.config.sources import OpcUaSettings
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.sources.opcua_session import HistoryError, NodeName, Session, Values, time_of
from farwatch.daemon.sources.records import Batcher, Record
from farwatch.errors import ConfigError, FarwatchError, listed

# Its lines would break up the daemon's own log. What matters in them is raised too.
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)

_HISTORY_DELAY_SECONDS = 1.5
"""A server writes its history a little after it publishes."""
_MOMENT = timedelta(milliseconds=1)


class OpcUa(Source):
    def __init__(self, settings: OpcUaSettings, config: Config) -> None:
        self.name, self._settings, self._input = settings.title, settings, config.input
        try:
            self._ids = [NodeName.parse(node.node) for node in settings.nodes]
        except ua.UaError as error:
            raise ConfigError(
                f"source {self.name}: {error}. Write a node as ns=2;s=NAME."
            ) from None
        self._keys = [f"{n.unit or settings.unit or ''} {n.tag} {n.node}" for n in settings.nodes]
        self._session = Session(settings, config)

    def messages(self, position: Any) -> Generator[Message | None]:
        batcher, session = Batcher(self.name, self._input, position or {}, _advance), self._session
        # The loop runs only between commits. Meanwhile, values wait in the server's queues.
        with asyncio.Runner() as runner:
            try:
                runner.run(session.open(self._ids))
                while True:
                    self.trouble, self.warning = map(
                        self._told, (session.refused, session.cautions)
                    )
                    if len(session.refused) == len(self._ids):
                        raise FarwatchError(str(self.trouble))
                    yield from self._store(runner, batcher, *runner.run(session.receive()))
                    yield None
            except (ua.UaError, OSError) as error:
                raise FarwatchError(session.explain(error)) from None
            finally:
                with suppress(Exception):
                    runner.run(session.close())

    def _told(self, reasons: dict[int, str]) -> str | None:
        nodes = defaultdict(list)
        for at, why in reasons.items():
            nodes[why].append(self._settings.nodes[at].node)
        return "; ".join(f"{why}: {listed(own)}" for why, own in nodes.items()) or None

    def _store(
        self, runner: asyncio.Runner, batcher: Batcher, values: Values, doubtful: set[int]
    ) -> Iterator[Message]:
        """A doubtful node may have had other values before these."""
        missed: Values = defaultdict(list)
        lost: list[tuple[datetime, datetime, str]] = []
        known = [n for n in sorted(doubtful & values.keys()) if self._keys[n] in batcher.position]
        if known:
            runner.run(asyncio.sleep(_HISTORY_DELAY_SECONDS))
        for node in known:
            (last, stored), live = _stored(batcher.position[self._keys[node]]), values[node]
            first, at_first = time_of(live[0]), list[ua.DataValue]()
            try:
                pages = self._session.history(node, last, max(first, last) + _MOMENT)
                while (page := runner.run(_next(pages))) is not None:
                    for value in page:
                        if (time := time_of(value)) == last and stored:
                            stored -= 1
                        elif last <= time <= first:
                            (at_first if time == first else missed[node]).append(value)
                    if sum(map(len, missed.values())) > 100_000:
                        yield from batcher.messages(self._records(missed))
                        missed.clear()
                is_whole = first <= last or runner.run(self._session.has_history_at(node, last))
            except HistoryError:
                is_whole = first <= last
            if first <= last and not at_first:  # a subscription begins with the current value
                del live[0]
            missed[node] += at_first[: -sum(time_of(value) == first for value in live) or None]
            if not is_whole:
                lost.append((last, first, self._settings.nodes[node].tag))
        if lost:
            start, end = min(gap[0] for gap in lost), max(gap[1] for gap in lost)
            span = f"between {start:%Y-%m-%d %H:%M:%S} and {end:%Y-%m-%d %H:%M:%S} UTC"
            tags = listed(dict.fromkeys(tag for *_, tag in lost))
            yield Gap(batcher.position, f"the server has no full history of {tags} {span}")
        yield from batcher.messages(
            self._records({n: missed[n] + own for n, own in values.items()})
        )

    def _records(self, values: Values) -> list[Record]:
        given, found = self._input, []
        for at, own in values.items():
            node = self._settings.nodes[at]
            cells = {str(given.tag): node.tag} | dict.fromkeys(
                given.unit, node.unit or self._settings.unit
            )
            cells |= {given.quality.column: given.quality.good[0]} if given.quality else {}
            for value in own:
                time, status = time_of(value), value.StatusCode
                if status is None or status.is_good():
                    reading = value.Value and value.Value.Value
                else:  # as a label, the status would name a fault
                    reading = None if node.tag == given.label else status.name
                row = {**cells, given.time[0]: time, str(given.value): reading}
                found.append(Record([row], (self._keys[at], time)))
        return sorted(found, key=lambda record: record.mark[1])


async def _next(pages: AsyncIterator[list[ua.DataValue]]) -> list[ua.DataValue] | None:
    return await anext(pages, None)


def _stored(mark: Any) -> tuple[datetime, int]:
    """A node's last time, and how many values had it. Format 1 stored only the time."""
    time, count = (mark, sys.maxsize) if isinstance(mark, str) else mark
    return datetime.fromisoformat(time), count


def _advance(position: Any, stored: Sequence[Record]) -> Any:
    moved, counts = {}, Counter(record.mark for record in stored)
    for key, time in dict(record.mark for record in stored).items():
        last, before = _stored(position[key]) if key in position else (None, 0)
        moved[key] = [time.isoformat(), counts[key, time] + before * (last == time)]
    return position | moved
