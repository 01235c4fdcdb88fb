"""Calls a URL while the daemon is healthy, so that something else can notice when it is not."""

import logging
import threading
import time

import requests

from farwatch.daemon.sinks.senders import TIMEOUT_SECONDS, session_for
from farwatch.daemon.worker import Worker

BEAT_SECONDS = 60
_RETRY_SECONDS = 10

log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, url: str) -> None:
        self._url, self._session = url, session_for(url, "daemon.heartbeat")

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
        """Says what went wrong, but not the address, which may hold a secret."""
        try:
            with self._session.get(self._url, timeout=TIMEOUT_SECONDS, stream=True) as reply:
                return None if reply.ok else f"it answered {reply.status_code}"
        except (requests.RequestException, ValueError) as error:
            return f"no answer ({type(error).__name__})"
