"""Where rows come from, besides the HTTP API.

A source only reads. It offers messages, each with the position that it has then reached. That
position is stored in the same transaction as the rows, so after a crash each row is read once.
"""

import logging
import random
import threading
from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from typing import Any

from farwatch.config import Config
from farwatch.core.specs import SECOND
from farwatch.daemon.plant import Plant
from farwatch.daemon.refusals import BusyError, UnavailableError
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.unit import Unit
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError
from farwatch.formats.times import Clock, show_second

MOST_SET_ASIDE = 1000
MOST_LISTED = 5
CONNECTING = "connecting"
_KINDS = {
    "file": "follow.FollowedFiles",
    "mqtt": "mqtt.Mqtt",
    "opcua": "opcua.OpcUa",
    "kafka": "kafka.Kafka",
}

log = logging.getLogger(__name__)


def configured(config: Config) -> list[Source]:
    """None of them has connected yet."""
    sources = []
    for settings in config.sources:
        module, kind = _KINDS[settings.type].split(".")
        sources.append(getattr(import_module(f"{__name__}.{module}"), kind)(settings, config))
    return sources


class Feeder:
    """Takes a source's messages to the worker, one at a time, which is also its back-pressure."""

    def __init__(self, source: Source, worker: Worker) -> None:
        self.source, self._worker = source, worker
        self._problem: str | None = CONNECTING
        self._lag_seconds: float | None = None
        self._key = f"source:{source.name}"

    def run(self, stop: threading.Event) -> None:
        backoff = 0.0
        while not stop.wait(backoff * random.uniform(0.7, 1)):
            try:
                position = self._worker.ask(lambda plant: plant.store.get(self._key)).result()
                with closing(self.source.messages(position)) as messages:
                    for message in messages:
                        if stop.is_set():
                            return
                        if message is not None:
                            self._deliver(message)
                        if message is None or type(message) is not Message:
                            self._problem, backoff = None, 0.0
            except Exception as error:  # whatever a client library raises, the source tries again
                is_expected = isinstance(error, FarwatchError | OSError)
                problem = (str(error) or type(error).__name__) if is_expected else repr(error)
                if problem != self._problem:
                    about = {"source": self.source.name, "problem": problem}
                    log.warning("source failed", extra=about, exc_info=not is_expected)
                self._problem, self.source.backlog = problem, None
                backoff = min(max(2 * backoff, 0.25), self.source.longest_backoff_seconds)

    def _deliver(self, message: Message) -> None:
        def take(plant: Plant) -> None:
            self._measure_lag(plant, message.ingest(plant))
            if isinstance(message, Gap):
                self._note_gap(plant, message.what)
            plant.store.set(self._key, message.position)

        try:
            self._worker.ask(take).result()
        except BusyError, UnavailableError:
            raise
        except FarwatchError as error:
            problem = str(error).encode(errors="replace").decode()[:2000]
            if halves := message.halves():
                for half in halves:
                    self._deliver(half)
            else:
                self._worker.ask(lambda plant: self._set_aside(plant, message, problem)).result()

    def _measure_lag(self, plant: Plant, units: Sequence[Unit]) -> None:
        if units and plant.samples.clock is Clock.DATES:
            self._lag_seconds = round(plant.now - max(unit.newest for unit in units) / SECOND, 3)

    def _note_gap(self, plant: Plant, what: str) -> None:
        key = f"gaps:{self.source.name}"
        count, latest = plant.store.get(key, (0, []))
        gap = {"at": show_second(plant.now), "what": what}
        plant.store.set(key, (count + 1, [gap, *latest][:MOST_LISTED]))
        log.warning("gap in a source", extra={"source": self.source.name, "gap": what})

    def _set_aside(self, plant: Plant, message: Message, problem: str) -> None:
        store, name = plant.store, self.source.name
        values = name, problem, message.culprit[:4096]
        seq = store.run("insert into set_aside values (null, ?, ?, ?)", *values).lastrowid or 0
        store.run("delete from set_aside where seq <= ?", seq - MOST_SET_ASIDE)
        store.set(f"set_aside:{name}", count := store.get(f"set_aside:{name}", 0) + 1)
        store.set(self._key, message.position)
        if count & (count - 1) == 0:  # ever less often, lest a broken feed flood the log
            log.warning("set aside", extra={"source": name, "problem": problem, "count": count})

    def status(self, plant: Plant) -> dict[str, Any]:
        store, name = plant.store, self.source.name
        query = "select problem, line from set_aside where source = ? order by seq desc limit ?"
        gaps, latest_gaps = store.get(f"gaps:{name}", (0, []))
        return {
            "name": name,
            "problem": self._problem or self.source.warning,
            "lag_seconds": self._lag_seconds,
            "backlog": self.source.backlog,
            "gaps": gaps,
            "latest_gaps": latest_gaps,
            "set_aside": store.get(f"set_aside:{name}", 0),
            "latest_set_aside": [
                {"problem": problem, "line": line.decode(errors="replace").strip()}
                for problem, line in store.run(query, name, MOST_LISTED)
            ],
        }
