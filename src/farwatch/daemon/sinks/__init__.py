"""Sending alerts. Each sink has its own thread and place in the outbox, and delays no other."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

from farwatch.config import Config
from farwatch.config.daemon import Sink
from farwatch.core.specs import SECOND, matches
from farwatch.daemon.alerting import own
from farwatch.daemon.sinks import senders
from farwatch.daemon.store import Store
from farwatch.daemon.worker import Worker
from farwatch.engine import Alert
from farwatch.errors import FarwatchError, StoredDataError

BATCH = 50_000
LONGEST_BACKOFF_SECONDS = 30
REFRESH_SECONDS = 60

log = logging.getLogger(__name__)


def configured(config: Config) -> dict[str, Sink]:
    """By name. Standard output is a sink unless the config has a `jsonl` one."""
    sinks, seen, named = list(config.sinks), Counter[str](), {}
    if all(sink.type != "jsonl" for sink in sinks):
        sinks.append(Sink.model_validate({"type": "jsonl"}))
    for sink in sinks:
        seen[name := sink.name or sink.type] += 1
        named[name if seen[name] == 1 else f"{name}-{seen[name]}"] = sink
    return named


def send_test(sink: Sink, config: Config) -> None:
    stream = "farwatch test (no action needed)", None
    alert = own.raised("stale", stream, "silence", time.time(), 0, 300)
    alert["is_verdict"] = True
    senders.for_sink(sink, config).send([alert])


class SinkWorker:
    """Delivers the outbox to one sink, at least once and in order."""

    def __init__(self, name: str, sink: Sink, config: Config) -> None:
        self.name = name
        self.problem: str | None = None
        self.wake = threading.Event()
        self._sink, self._folder = sink, config.path(config.daemon.state)
        self._sender = senders.for_sink(sink, config)
        self._told: set[str] = set()
        self._least = sink.severity or ("critical" if sink.reaches_people else "warning")
        usual_wait = 3 * SECOND if sink.type == "apprise" else 0
        self._group_wait = (usual_wait if sink.group_wait is None else sink.group_wait) / SECOND

    def wants(self, alert: Alert) -> bool:
        if "subject" in alert:  # the daemon's own trouble concerns every monitor
            return True
        is_grave_enough = self._least == "warning" or alert["severity"] == "critical"
        return is_grave_enough and any(matches(alert["monitor"], p) for p in self._sink.monitors)

    def run(self, worker: Worker, stop: threading.Event) -> None:
        backoff, next_refresh = 0.0, 0.0
        with closing(Store.open_to_read(self._folder)) as store:
            place = stored = store.alerts.place_of(self.name)
            while True:
                self.wake.clear()
                try:
                    if worker.problem:
                        self._tell(list(worker.health.unstored))
                    place = self._deliver(store, place, stop)
                    if place != stored:
                        self._keep_place(worker, place)
                        stored = place
                    if self._sender.needs_refreshing and time.monotonic() >= next_refresh:
                        firing = [a for a in store.alerts.firing() if "subject" not in a]
                        firing += list(worker.health.firing.values())
                        self._sender.send([alert for alert in firing if self.wants(alert)])
                        next_refresh = time.monotonic() + REFRESH_SECONDS
                    self.problem, backoff = None, 0.0
                except (FarwatchError, StoredDataError, sqlite3.Error) as error:
                    if str(error) != self.problem:
                        log.warning("sink failed", extra={"sink": self.name, "problem": str(error)})
                    self.problem, next_refresh = str(error), 0.0
                    backoff = min(max(2 * backoff, 0.25), LONGEST_BACKOFF_SECONDS)
                if stop.is_set() or (backoff and stop.wait(backoff)):
                    return
                if not backoff:
                    self.wake.wait(1)

    def _tell(self, unstored: list[Alert]) -> None:
        """Of the daemon's health, while the outbox cannot be written."""
        if alerts := [alert for alert in unstored if alert["id"] not in self._told]:
            self._sender.send(alerts)
            self._told |= {alert["id"] for alert in alerts}

    def _keep_place(self, worker: Worker, place: int) -> None:
        worker.write(lambda state: state.store.alerts.move_place(self.name, place))

    def _deliver(self, store: Store, place: int, stop: threading.Event) -> int:
        last, alerts = self._read(store, place)
        if alerts and self._group_wait and not self.problem:
            stop.wait(self._group_wait)
            last, alerts = self._read(store, place)
        if alerts:
            self._sender.send(alerts)
        return last

    def _read(self, store: Store, place: int) -> tuple[int, list[Alert]]:
        found = store.alerts.after(place, BATCH)
        alerts = (a for _, is_news, a in found if is_news or not self._sink.reaches_people)
        wanted = [a for a in alerts if self.wants(a) and a["id"] not in self._told]
        return found[-1][0] if found else place, wanted
