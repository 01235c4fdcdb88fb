"""A Dask cluster that fails quickly, and in words."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.metadata import version
from typing import Any, Self
from uuid import uuid4

lazy import dask.system
lazy import distributed
lazy from distributed import Security, comm

from farwatch.errors import FarwatchError, require_extra

CONNECT_SECONDS = 5
_POLL_SECONDS = 0.05
NO_WORKER_SECONDS = 60
"""How long a replay that has begun waits for a worker to come back."""


class Cluster:
    def __init__(self, address: str) -> None:
        require_extra("dask", "--dask")
        self._address, self._stack = address, ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            logging.getLogger("distributed").setLevel(logging.CRITICAL)
            target: Any = self._address
            if local := re.fullmatch(r"local(?::([1-9]\d{0,2}))?", self._address):
                target = stack.enter_context(
                    distributed.LocalCluster(
                        n_workers=int(local[1] or dask.system.CPU_COUNT),
                        threads_per_worker=1,
                        host="127.0.0.1",
                        dashboard_address=None,
                        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                        silence_logs=logging.CRITICAL,
                    )
                )
            try:
                patience = 60 if local else CONNECT_SECONDS
                if not local:
                    with ThreadPoolExecutor(1) as thread:  # this one may have a loop running
                        thread.submit(asyncio.run, _greet(self._address)).result()
                self._client = distributed.Client(target, timeout=patience, set_as_default=False)
                stack.callback(self._close)
                self._client.wait_for_workers(1, timeout=patience)
            except (OSError, ValueError, TimeoutError) as error:
                why = "it has no workers" if hasattr(self, "_client") else str(error) or "no answer"
                raise FarwatchError(
                    f"cannot use the Dask cluster at {self._address}: {why}"
                ) from None
            self._check_versions()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=CONNECT_SECONDS)

    def _check_versions(self) -> None:
        ours = version("farwatch")
        for worker, theirs in self._client.run(version, "farwatch", on_error="return").items():
            if theirs != ours and not isinstance(theirs, OSError):
                raise FarwatchError(f"the Dask worker {worker} needs farwatch {ours} installed")

    def slots(self) -> int:
        return max(int(sum(self._client.nthreads().values())), 1)

    def run(
        self,
        task: Callable[..., Any],
        setup: bytes,
        jobs: Sequence[Any],
        on_progress: Callable[[float], None],
    ) -> list[Any]:
        """Each job's result, in order."""
        try:
            # As a task, unlike scattered data, it can be made again when its worker is lost.
            shared = self._client.submit(bytes, setup, pure=False)
            futures = self._client.map(
                _guarded,
                [_Opaque(task, job) for job in jobs],
                setup=shared,
                key=f"{task.__name__}-{uuid4().hex}",
            )
            results: dict[int, Any] = {}
            staffed = time.monotonic()
            while len(results) < len(futures):
                time.sleep(_POLL_SECONDS)
                done = {at: f for at, f in enumerate(futures) if at not in results and f.done()}
                results |= self._client.gather(done)
                for error in (results[at] for at in done if isinstance(results[at], FarwatchError)):
                    raise error
                on_progress(len(results) / len(futures))
                staffed = time.monotonic() if self._client.nthreads() else staffed
                if time.monotonic() - staffed > NO_WORKER_SECONDS:
                    raise OSError("its workers have gone")
            return [results[at] for at in range(len(futures))]
        except (OSError, CancelledError, distributed.KilledWorker) as error:
            why = (
                "a task's workers keep dying"
                if isinstance(error, distributed.KilledWorker)
                else error
            )
            raise FarwatchError(f"the Dask cluster at {self._address} failed: {why}") from None


async def _greet(address: str) -> None:
    """Dask's own timeout does not cover a port that opens and then stays silent."""
    options = Security().get_connection_args("client")
    link = await asyncio.wait_for(comm.connect(address, **options), CONNECT_SECONDS)
    link.abort()


class _Opaque:
    """Dask would search tuples and lists for tasks of its own, and rebuild them."""

    def __init__(self, task: Callable[..., Any], job: Any) -> None:
        self.task, self.job = task, job


def _guarded(work: _Opaque, setup: bytes) -> Any:
    """Bad input is a result, and no failure of the worker's."""
    try:
        return work.task(setup, work.job)
    except FarwatchError as error:
        return error
