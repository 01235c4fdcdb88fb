"""Where rows come from, besides the HTTP API.

A source only reads. It offers messages, each with the position that it has then reached. That
position is stored in the same transaction as the rows, so after a crash each row is read once.
"""

import logging
import random
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from farwatch.config import Config
from farwatch.config.sources import Source as Settings
from farwatch.core.specs import SECOND
from farwatch.daemon.alerting.outbox import LONG_OVER
from farwatch.daemon.clock import DOUBT_SECONDS
from farwatch.daemon.errors import AheadError, BusyError, UnavailableError
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError
from farwatch.formats.times import TimeKind, show_second
lazy from farwatch.daemon.sources import follow, kafka, mqtt, opcua

CONNECTING = "connecting"

log = logging.getLogger(__name__)


def configured(config: Config) -> list[Source]:
    """None of them has connected yet."""
    return [_source(settings, config) for settings in config.sources]


def _source(settings: Settings, config: Config) -> Source:
    match settings.type:
        case "file":
            return follow.FollowedFiles(settings, config)
        case "mqtt":
            return mqtt.Mqtt(settings, config)
        case "opcua":
            return opcua.OpcUa(settings, config)
        case "kafka":
            return kafka.Kafka(settings, config)


class SourceWorker:
    """Takes a source's messages to the worker, one at a time, which is also its back-pressure."""

    def __init__(self, source: Source, worker: Worker) -> None:
        self.source, self._worker = source, worker
        self._problem: str | None = CONNECTING
        self._lag_seconds: float | None = None
        self._ahead_since: float | None = None
        self._name = source.name

    def run(self, stop: threading.Event) -> None:
        backoff = 0.0
        while not stop.wait(backoff * random.uniform(0.7, 1)):
            try:
                position = self._worker.read(
                    lambda s: s.store.sources.position(self._name)
                ).result()
                with closing(self.source.messages(position)) as messages:
                    for message in messages:
                        if stop.is_set():
                            return
                        if message is not None:
                            self._deliver(message)
                        else:
                            self._worker.outbox.catching_up.discard(self._name)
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
            finally:
                self._worker.outbox.catching_up.discard(self._name)

    def _deliver(self, message: Message, is_whole: bool = True) -> None:
        def take(state: DaemonState) -> None:
            self._measure_lag(state, message.ingest(state))
            if isinstance(message, Gap):
                self._note_gap(state, message.what)
            state.store.sources.move_to(self._name, message.position)

        try:
            self._worker.write(take).result()
            self._ahead_since = None
        except BusyError, UnavailableError:
            raise
        except FarwatchError as error:
            if is_whole and isinstance(error, AheadError) and self._may_be_our_clock():
                raise FarwatchError(
                    f"{error}, as all its next rows are. Check the clocks."
                ) from None
            problem = str(error).encode(errors="replace").decode()[:2000]
            if halves := message.halves():
                for half in halves:
                    self._deliver(half, is_whole=False)
            else:
                self._worker.write(
                    lambda state: self._set_aside(state.store, message, problem)
                ).result()

    def _may_be_our_clock(self) -> bool:
        """Rows wait for a while at their source, since those that are set aside stay so."""
        self._ahead_since = self._ahead_since or self._worker.clock.now
        return self._worker.clock.now - self._ahead_since < DOUBT_SECONDS

    @property
    def problem(self) -> str | None:
        return self._problem or self.source.warning

    def _measure_lag(self, state: DaemonState, units: Sequence[str]) -> None:
        if units and state.samples.time_kind is TimeKind.DATES:
            newest = max(state.units[name].newest for name in units)
            self._lag_seconds = round(state.clock.wall - newest / SECOND, 3)
            if self._lag_seconds * SECOND > LONG_OVER:
                self._worker.outbox.catching_up.add(self._name)

    def _note_gap(self, state: DaemonState, what: str) -> None:
        state.store.sources.add_gap(self._name, {"at": show_second(state.clock.wall), "what": what})
        log.warning("gap in a source", extra={"source": self._name, "gap": what})

    def _set_aside(self, store: Store, message: Message, problem: str) -> None:
        store.sources.set_aside(self._name, problem, message.culprit[:4096])
        store.sources.move_to(self._name, message.position)
        count = store.sources.count_set_aside(self._name)
        if count & (count - 1) == 0:  # ever less often, so that a broken feed cannot flood the log
            log.warning(
                "set aside", extra={"source": self._name, "problem": problem, "count": count}
            )

    def status(self, store: Store) -> dict[str, Any]:
        gaps, latest_gaps = store.sources.gaps(self._name)
        return {
            "name": self._name,
            "problem": self.problem,
            "lag_seconds": self._lag_seconds,
            "backlog": self.source.backlog,
            "gaps": gaps,
            "latest_gaps": latest_gaps,
            "set_aside": store.sources.count_set_aside(self._name),
            "latest_set_aside": [
                {"problem": problem, "line": line.decode(errors="replace").strip()}
                for problem, line in store.sources.latest_set_aside(self._name)
            ],
        }
