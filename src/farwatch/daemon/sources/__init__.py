"""Where rows come from, besides the HTTP API.

A source only reads. It offers messages, each with the position that it has then reached. That
position is stored in the same transaction as the rows, so after a crash each row is read once.
"""

import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from farwatch.daemon.plant import Plant
from farwatch.daemon.refusals import BusyError, UnavailableError
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError

POLL_SECONDS = 0.2
MOST_SET_ASIDE = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Message:
    origin: str
    """Equal rows from one origin all count."""
    body: bytes
    position: Any
    """Plain data."""

    def halves(self) -> "tuple[Message, Message] | None":
        """Smaller messages in which to look for the rows that cannot be read."""
        return None

    @property
    def culprit(self) -> bytes:
        return self.body


class Source(Protocol):
    name: str

    def messages(self, position: Any) -> Iterator[Message]:
        """What there is now, from the stored position on. Raises `FarwatchError` or `OSError`."""


class Feeder:
    """Takes a source's messages to the worker, one at a time, which is also its back-pressure."""

    def __init__(self, source: Source, worker: Worker) -> None:
        self.source, self._worker = source, worker
        self.problem: str | None = None
        self._key = f"source:{source.name}"

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            try:
                position = self._worker.ask(lambda plant: plant.store.get(self._key)).result()
                for message in self.source.messages(position):
                    self._deliver(message)
                    if stop.is_set():
                        break
                self.problem = None
            except (FarwatchError, OSError) as error:
                if str(error) != self.problem:
                    log.warning(
                        "source failed", extra={"source": self.source.name, "problem": str(error)}
                    )
                self.problem = str(error)

    def _deliver(self, message: Message) -> None:
        def take(plant: Plant) -> None:
            if message.body:
                plant.ingest(message.body, message.origin)
            plant.store.set(self._key, message.position)

        try:
            self._worker.ask(take).result()
        except (BusyError, UnavailableError):
            raise
        except FarwatchError as error:
            problem = str(error)
            if halves := message.halves():
                for half in halves:
                    self._deliver(half)
            else:
                self._worker.ask(lambda plant: self._set_aside(plant, message, problem)).result()

    def _set_aside(self, plant: Plant, message: Message, problem: str) -> None:
        store, name = plant.store, self.source.name
        values = name, problem, message.culprit[:4096]
        seq = store.run("insert into set_aside values (null, ?, ?, ?)", *values).lastrowid or 0
        store.run("delete from set_aside where seq <= ?", seq - MOST_SET_ASIDE)
        store.set(f"set_aside:{name}", count := store.get(f"set_aside:{name}", 0) + 1)
        store.set(self._key, message.position)
        if count & (count - 1) == 0:  # ever less often, lest a broken file flood the log
            log.warning(
                "line set aside", extra={"source": name, "problem": problem, "count": count}
            )
