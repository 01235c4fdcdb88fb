"""OPC UA. It has no acknowledgement, so the position is each node's last source timestamp.

Where values may have been missed, as after a reconnection, they are read from the server's history.
If that does not reach back to the last stored value, the rest is a gap.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Generator, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from asyncua import ua

from farwatch.config import Config
from farwatch.config.sources import OpcUaSettings
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.sources.opcua_session import Session, Values
from farwatch.daemon.sources.records import Batcher, Record
from farwatch.errors import ConfigError, FarwatchError, listed

# Its lines would break up the daemon's own log. What matters in them is raised too.
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)

_HISTORY_DELAY_SECONDS = 1.5
"""A server writes its history a little after it publishes."""
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


class OpcUa(Source):
    def __init__(self, settings: OpcUaSettings, config: Config) -> None:
        self.name, self._settings, self._input = settings.title, settings, config.input
        try:
            self._ids = [ua.NodeId.from_string(node.node) for node in settings.nodes]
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
                refused = runner.run(session.open(self._ids))
                self.warning = (
                    "; ".join(
                        f"{why}: {listed(self._settings.nodes[at].node for at in nodes)}"
                        for why, nodes in refused.items()
                    )
                    or None
                )
                while True:
                    yield from self._store(runner, batcher, *runner.run(session.receive()))
                    yield None
            except (ua.UaError, OSError) as error:
                raise FarwatchError(session.explain(error)) from None
            finally:
                with suppress(Exception):
                    runner.run(session.close())

    def _store(
        self, runner: asyncio.Runner, batcher: Batcher, values: Values, doubtful: set[int]
    ) -> Iterator[Message]:
        """A doubtful node may have had other values before these."""
        missed: Values = defaultdict(list)
        lost: list[tuple[datetime, datetime, str]] = []
        for node in sorted(doubtful & values.keys()):
            if (stored := batcher.position.get(self._keys[node])) is None:
                continue
            last, first = datetime.fromisoformat(stored), _time(values[node][0])
            if first <= last:  # a subscription begins with the current value
                del values[node][0]
                continue
            if not missed and not lost:
                runner.run(asyncio.sleep(_HISTORY_DELAY_SECONDS))
            missed.setdefault(node, [])
            pages = self._session.history(self._ids[node], last, first)
            while (page := runner.run(_next(pages))) is not None:
                missed[node] += [value for value in page if last < _time(value) < first]
                if sum(map(len, missed.values())) > 100_000:
                    yield from batcher.messages(self._records(missed))
                    missed = defaultdict(list, {node: []})
            if not runner.run(_next(self._session.history(self._ids[node], last, _LONG_AGO, 1))):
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
                time, status = _time(value), value.StatusCode
                if status is None or status.is_good():
                    reading = value.Value and value.Value.Value
                else:  # as a label, the status would name a fault
                    reading = None if node.tag == given.label else status.name
                row = {**cells, given.time[0]: time, str(given.value): reading}
                found.append(Record([row], (self._keys[at], time)))
        return sorted(found, key=lambda record: record.mark[1])


async def _next(pages: AsyncIterator[list[ua.DataValue]]) -> list[ua.DataValue] | None:
    return await anext(pages, None)


def _time(value: ua.DataValue) -> datetime:
    """OPC UA's time begins in 1601, which stands for none."""
    stamps = (t for t in (value.SourceTimestamp, value.ServerTimestamp) if t and t.year > 1601)
    return next(stamps, None) or datetime.now(UTC)


def _advance(position: Any, stored: Sequence[Record]) -> Any:
    return position | {key: time.isoformat() for key, time in dict(r.mark for r in stored).items()}
