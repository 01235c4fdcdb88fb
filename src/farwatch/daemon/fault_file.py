"""Watching the fault file, which people save while the daemon runs."""

import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from farwatch.daemon.errors import BusyError, UnavailableError
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError

WATCH_SECONDS = 0.3
STEADY_SECONDS = 2
"""An editor may be half-way through saving it, so it must first hold still."""

log = logging.getLogger(__name__)


class FaultFile:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.problem: str | None = None

    def start_reading(self, accepts_loss: bool = False) -> Future[list[str]]:
        return self._worker.change(lambda state: state.truth.read_file(accepts_loss))

    def read(self, reading: Future[list[str]] | None = None) -> bool:
        """False if it is worth trying again as it is."""
        try:
            refused = (reading or self.start_reading()).result()
        except BusyError, UnavailableError:
            return False
        except FarwatchError as error:
            refused = [str(error)]
        before, self.problem = self.problem, next(iter(refused), None)
        if self.problem and self.problem != before:
            log.error("the fault file was not taken over", extra={"problem": self.problem})
        return True

    def watch(self, stop: threading.Event) -> None:
        path, seen, read, since = self._worker.config.fault_file, None, None, 0.0
        while path is not None and not stop.wait(WATCH_SECONDS):
            before, seen = seen, (0, 0, 0, 0)
            with suppress(OSError):
                status = path.stat()
                seen = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
            if seen != before:
                since = time.monotonic()
            elif seen != read and time.monotonic() - since >= STEADY_SECONDS and self.read():
                read = seen
