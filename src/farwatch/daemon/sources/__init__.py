"""Where rows come from, besides the HTTP API.

A source only reads. It offers messages, each with the position that it has then reached. That
position is stored in the same transaction as the rows, so after a crash each row is read once.
"""

import logging
import math
import random
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from farwatch.config import Config
from farwatch.config.sources import Source as Settings
from farwatch.core.specs import SECOND
from farwatch.daemon.alerting.outbox import LONG_OVER
from farwatch.daemon.clock import DOUBT_SECONDS
from farwatch.daemon.errors import AheadError, BusyError, UnavailableError
from farwatch.daemon.ingest.sifting import describe
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.daemon.store.sources import SetAside
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError
from farwatch.formats.times import TimeKind, show_second
lazy from farwatch.daemon.sources import follow, kafka, mqtt, opcua

CONNECTING = "connecting"
_FEW_STRAYS = 3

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
        self._has_had_messages = self._has_had_rows = False
        self._refused, self._refusal = 0, ""
        """The messages that were set aside since the last row, and why the latest was."""
        self._gap = -math.inf, ""

    def run(self, stop: threading.Event) -> None:
        backoff = 0.0
        while not stop.wait(backoff * random.uniform(0.7, 1)):
            try:
                position = self._worker.write(self._position).result()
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

    def _position(self, state: DaemonState) -> Any:
        stored, in_use = state.store.sources, {source.title for source in state.config.sources}
        for name in stored.names() if stored.position(self._name) is None else ():
            if name not in in_use and self.source.succeeds(name):
                stored.hand_over(name, self._name)
                break
        return stored.position(self._name)

    def _deliver(self, message: Message, is_whole: bool = True) -> None:
        def take(state: DaemonState) -> tuple[list[str], list[SetAside]]:
            units, refused = message.take(state.intake)
            self._measure_lag(state, units)
            if isinstance(message, Gap):
                self._note_gap(state, message.what)
            self._move_on(state.store, message, refused)
            return units, refused

        try:
            units, refused = self._worker.write(take).result()
            self._ahead_since = None
        except BusyError, UnavailableError:
            raise
        except FarwatchError as error:
            if is_whole and isinstance(error, AheadError) and self._may_be_our_clock():
                raise FarwatchError(
                    f"{error}, as all its next rows are. Check the clocks."
                ) from None
            if halves := message.halves():
                for half in halves:
                    self._deliver(half, is_whole=False)
                return
            units, refused = [], [message.set_aside(describe(error))]
            self._worker.write(lambda state: self._move_on(state.store, message, refused)).result()
        if units:
            self._has_had_rows, self._refused = True, 0
        elif refused:
            self._refused += sum(entry.messages for entry in refused)
            self._refusal = refused[-1].problem
        elif type(message) not in (Message, Gap):
            self._has_had_messages = True

    def _may_be_our_clock(self) -> bool:
        """Rows wait for a while at their source, since those that are set aside stay so."""
        self._ahead_since = self._ahead_since or self._worker.clock.now
        return self._worker.clock.now - self._ahead_since < DOUBT_SECONDS

    @property
    def outage(self) -> str | None:
        """Why no rows come."""
        if self._refused >= (_FEW_STRAYS if self._has_had_rows else 1) and not self._problem:
            return f"it sends nothing that can be read: {self._refusal}"
        return self._problem

    def problem(self, patience: float) -> str | None:
        """A gap is over at once, so it counts for as long as it takes to be told."""
        found_at, gap = self._gap
        is_recent = time.monotonic() - found_at < patience
        return self.outage or self.source.trouble or (gap if is_recent else None)

    @property
    def warning(self) -> str | None:
        if self._has_had_messages and not self._has_had_rows:
            return "none of its messages has had a tag that the config reads"
        return self.source.warning

    def _measure_lag(self, state: DaemonState, units: Sequence[str]) -> None:
        if units and state.samples.time_kind is TimeKind.DATES:
            newest = max(state.units[name].newest for name in units)
            self._lag_seconds = round(state.clock.wall - newest / SECOND, 3)
            if self._lag_seconds * SECOND > LONG_OVER:
                self._worker.outbox.catching_up.add(self._name)

    def _note_gap(self, state: DaemonState, what: str) -> None:
        state.store.sources.add_gap(self._name, {"at": show_second(state.clock.wall), "what": what})
        self._gap = time.monotonic(), f"it has a gap: {what}"
        log.warning("gap in a source", extra={"source": self._name, "gap": what})

    def _move_on(self, store: Store, message: Message, refused: list[SetAside]) -> None:
        for entry in refused:
            before = store.sources.count_set_aside(self._name)
            store.sources.set_aside(self._name, entry)
            # Ever less often, so that a broken feed cannot flood the log.
            if (count := before + entry.messages).bit_length() > before.bit_length():
                about = {"source": self._name, "problem": entry.problem, "count": count}
                log.warning("set aside", extra=about)
        store.sources.move_to(self._name, message.position)

    def status(self, store: Store) -> dict[str, Any]:
        gaps, latest_gaps = store.sources.gaps(self._name)
        return {
            "name": self._name,
            "is_up": self.outage is None,
            "problem": self.outage or self.source.trouble or self.warning,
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
