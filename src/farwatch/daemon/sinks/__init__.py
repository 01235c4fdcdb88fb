"""Sending alerts. Each sink has its own thread and place in the outbox, and delays no other."""

import json
import logging
import math
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import closing, suppress
from itertools import accumulate
from typing import Any

from farwatch.config import Config
from farwatch.config.daemon import Sink
from farwatch.core.specs import SECOND, matches
from farwatch.daemon.alerting import own
from farwatch.daemon.errors import BusyError
from farwatch.daemon.sinks import senders
from farwatch.daemon.sinks.http import AnswerError
from farwatch.daemon.sinks.message import ENDINGS
from farwatch.daemon.store import Store
from farwatch.daemon.store.sources import SetAside
from farwatch.daemon.worker import Worker
from farwatch.engine import Alert
from farwatch.errors import FarwatchError, StoredDataError

BATCH = 50_000
LONGEST_BACKOFF_SECONDS = 30
REFRESH_SECONDS = 60
_ABOUT_THE_BODY = (400, 413, 422)
"""Other answers are about the sink, and keep the alerts waiting."""

log = logging.getLogger(__name__)


def configured(config: Config) -> list[SinkWorker]:
    """Standard output is a sink unless the config has a `jsonl` one."""
    sinks, seen, workers = list(config.sinks), Counter[str](), []
    if all(sink.type != "jsonl" for sink in sinks):
        sinks.append(Sink.model_validate({"type": "jsonl"}))
    for sink in sinks:
        seen[name := sink.name or sink.type] += 1
        name += f"-{seen[name]}" * (seen[name] > 1)
        for number, sender in enumerate(targets := senders.for_sink(sink, config), 1):
            suffix = f"/{number}" * (len(targets) > 1)
            target = f"{sink.type} {sink.url.digest if sink.url else sink.path}{suffix}"
            workers.append(SinkWorker(name + suffix, target, sink, sender))
    return workers


class SinkWorker:
    """Delivers the outbox to one target, at least once and in order."""

    def __init__(self, name: str, target: str, sink: Sink, sender: senders.Sender) -> None:
        self.name, self.target, self._sink, self._sender = name, target, sink, sender
        self.problem: str | None = None
        self.refusal: tuple[float, str] | None = None
        """When it last set an alert aside, and why."""
        self.wake = threading.Event()
        self._told: set[str] = set()
        self._place = 0
        self._least = sink.severity or ("critical" if sink.reaches_people else "warning")
        usual_wait = 3 * SECOND if sink.type == "apprise" else 0
        self._group_wait = (usual_wait if sink.group_wait is None else sink.group_wait) / SECOND

    def send_test(self) -> None:
        stream = "farwatch test (no action needed)", None
        alert = own.raised("stale", stream, "silence", time.time(), 0, 300)
        alert["is_verdict"] = True
        self._sender.send([alert])

    def wants(self, alert: Alert) -> bool:
        if "subject" in alert:  # the daemon's own trouble concerns every monitor
            return True
        is_grave_enough = self._least == "warning" or alert["severity"] == "critical"
        return is_grave_enough and any(matches(alert["monitor"], p) for p in self._sink.monitors)

    def run(self, worker: Worker, stop: threading.Event) -> None:
        backoff, next_refresh, config = 0.0, 0.0, worker.config
        with closing(Store.open_to_read(config.path(config.daemon.state))) as store:
            self._place = store.alerts.place_of(self.name)
            while True:
                self.wake.clear()
                try:
                    if worker.problem:
                        self._tell(list(worker.health.unstored))
                    self._deliver(store, worker, stop)
                    if self._sender.needs_refreshing and time.monotonic() >= next_refresh:
                        self._refresh(store, worker)
                        next_refresh = time.monotonic() + REFRESH_SECONDS
                    self.problem, backoff, pause = None, 0.0, 0.0
                except (FarwatchError, StoredDataError, sqlite3.Error) as error:
                    if str(error) != self.problem:
                        log.warning("sink failed", extra={"sink": self.name, "problem": str(error)})
                    self.problem, next_refresh = str(error), 0.0
                    backoff = min(max(2 * backoff, 0.25), LONGEST_BACKOFF_SECONDS)
                    pause = max(backoff, error.wait if isinstance(error, AnswerError) else 0)
                if stop.is_set() or (pause and stop.wait(pause)):
                    return
                if not pause:
                    self.wake.wait(1)

    def _tell(self, unstored: list[Alert]) -> None:
        """Of the daemon's health, while the outbox cannot be written."""
        if alerts := [alert for alert in unstored if alert["id"] not in self._told]:
            for _ in self._in_messages(alerts, ()):
                pass
            self._told |= {alert["id"] for alert in alerts}

    def _refresh(self, store: Store, worker: Worker) -> None:
        # An alert that still waits in the outbox may turn out to be only history.
        firing = [a for a in store.alerts.firing(self._place) if "subject" not in a]
        alerts = list(filter(self.wants, (*firing, *list(worker.health.firing.values()))))
        if not list(self._in_messages(alerts, ())):
            self._sender.send([])  # which shows that it is there

    def _deliver(self, store: Store, worker: Worker, stop: threading.Event) -> None:
        last, places, alerts = self._read(store, worker)
        if alerts and self._group_wait and not self.problem:
            stop.wait(self._group_wait)
            last, places, alerts = self._read(store, worker)
        ended = {alert["episode"] for alert in alerts if alert["event"] in ENDINGS}
        for done, refusal in self._in_messages(alerts, ended):
            if refusal:
                self._set_aside(worker, alerts[done - 1], refusal)
            self._move_to(worker, places[done - 1] if done < len(alerts) else last)
            if stop.is_set():
                return
        self._move_to(worker, last)

    def _in_messages(
        self, alerts: Sequence[Alert], ended: Container[str]
    ) -> Iterator[tuple[int, str | None]]:
        """Sends them. After each step, says how many are done, and why the last was refused."""
        sender, done, most = self._sender, 0, self._sender.most_alerts
        while done < len(alerts):
            part = alerts[done : done + min(most, sender.most_alerts)]
            if len(part) > 1 and sender.most_bytes < math.inf:
                sizes = accumulate(len(json.dumps(alert)) for alert in part)
                part = part[: max(sum(size <= sender.most_bytes for size in sizes), 1)]
            refusal = None
            try:
                sender.send(part, ended)
                most *= 2
            except AnswerError as error:
                if error.status not in _ABOUT_THE_BODY:
                    raise
                if len(part) > 1:
                    most = len(part) // 2
                    sender.most_alerts = most if error.status == 413 else sender.most_alerts
                    continue
                refusal = str(error)
            done, most = done + len(part), min(most, sender.most_alerts)
            yield done, refusal

    def _set_aside(self, worker: Worker, alert: Alert, why: str) -> None:
        if "subject" not in alert:  # or the news of a refusal would be refused, for ever
            self.refusal = time.monotonic(), f"alert {alert['id']} was set aside, since {why}"
        log.error(
            "alert set aside", extra={"sink": self.name, "alert": alert["id"], "problem": why}
        )
        entry = SetAside(why, json.dumps(alert).encode()[:4096])
        worker.write(lambda state: state.store.sources.set_aside(f"sink {self.name}", entry))

    def _move_to(self, worker: Worker, place: int) -> None:
        if place != self._place:
            self._place = place
            with suppress(BusyError):  # a later place will do
                worker.write(lambda state: state.store.alerts.move_place(self.name, place))

    def _read(self, store: Store, worker: Worker) -> tuple[int, list[int], list[Alert]]:
        """The last place read, and the wanted alerts with their places."""
        found = store.alerts.after(self._place, BATCH, worker.outbox.released)
        wanted = [
            (place, alert)
            for place, is_news, alert in found
            if (is_news or self._sink.type == "jsonl")
            and self.wants(alert)
            and alert["id"] not in self._told
        ]
        last = found[-1][0] if found else self._place
        return last, [place for place, _ in wanted], [alert for _, alert in wanted]

    def status(self, store: Store) -> dict[str, Any]:
        key = f"sink {self.name}"
        return {
            "name": self.name,
            "problem": self.problem,
            "backlog": store.alerts.backlog(self.name),
            "set_aside": store.sources.count_set_aside(key),
            "latest_set_aside": [
                {"problem": problem, "alert": line.decode(errors="replace")}
                for problem, line in store.sources.latest_set_aside(key)
            ],
        }
