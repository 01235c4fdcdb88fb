"""Calls a URL while the daemon is healthy, so that something else can notice when it is not."""

import logging
import threading
import time

from farwatch.daemon.sinks.http import Endpoint
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError

BEAT_SECONDS = 60
_RETRY_SECONDS = 10

log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url, "daemon.heartbeat", _RETRY_SECONDS)

    def run(self, worker: Worker, stop: threading.Event) -> None:
        pause, problem = 0.0, None
        while not stop.wait(pause):
            # A worker that hangs finds no problem either.
            seen, pause = worker.healthy_at, 0.5
            if seen is not None and time.monotonic() - seen < BEAT_SECONDS:
                before, problem = problem, self._call()
                pause = _RETRY_SECONDS if problem else BEAT_SECONDS
                if problem and problem != before:
                    log.warning("heartbeat failed", extra={"problem": problem})

    def _call(self) -> str | None:
        try:
            self._endpoint.call("GET")
        except FarwatchError as error:
            return str(error)
        return None
