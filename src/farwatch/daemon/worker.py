"""The one thread that changes anything.

It works in rounds. A round is one transaction: the jobs that are waiting, what time has brought
about, and a few slices of any recount. Jobs are answered after the commit, and after the recounts
that they caused. Reads come after the commit too, so one that fails costs no write.
"""

import asyncio
import logging
import queue
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow

from farwatch.config import Config
from farwatch.daemon.errors import BusyError, InternalError, UnavailableError
from farwatch.daemon.ingest.unit import Unit
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.daemon.validation import check_config
from farwatch.engine import Engine
from farwatch.engine.scoring import Scoring
from farwatch.engine.state import check_durations
from farwatch.errors import FarwatchError, StoredDataError
from farwatch.formats.decode import Decoder

MAX_WAITING = 2000
TICK_SECONDS = 0.25
ROUND_SECONDS = 0.02
MOST_READS = 4
"""In one round, so that slow views cannot hold up the samples for long."""
_INTERNAL = "an internal error"

log = logging.getLogger(__name__)


@dataclass
class _Job:
    change: Callable[[DaemonState], tuple[Any, Sequence[Unit]]]
    is_read: bool = False
    future: Future[Any] = field(default_factory=Future)
    result: Any = None
    units: Sequence[Unit] = ()


class Worker:
    def __init__(
        self, config: Config, store: Store, clock: Callable[[], float] = time.time
    ) -> None:
        self.config, self.store, self._clock = config, store, clock
        self.state = DaemonState(config, store, clock())
        self.on_news: Callable[[], None] = lambda: None
        self.problem: str | None = None
        """Why the last attempt to write failed, until one succeeds."""
        self._jobs: queue.Queue[_Job] = queue.Queue(MAX_WAITING)
        self._waiting: list[_Job] = []
        self._reads: list[_Job] = []
        self._damage: StoredDataError | None = None
        self._next_tick = 0.0
        self._must_reload = False

    def change[Result](
        self, change: Callable[[DaemonState], tuple[Result, Sequence[Unit]]]
    ) -> Future[Result]:
        """The function returns its result, and the units whose recounts the answer waits for."""
        return self._submit(_Job(change))

    def write[Result](self, change: Callable[[DaemonState], Result]) -> Future[Result]:
        return self.change(lambda state: (change(state), ()))

    def read[Result](self, question: Callable[[DaemonState], Result]) -> Future[Result]:
        return self._submit(_Job(lambda state: (question(state), ()), is_read=True))

    async def answer[Result](self, question: Callable[[DaemonState], Result]) -> Result:
        return await asyncio.wrap_future(self.read(question))

    def _submit(self, job: _Job) -> Future[Any]:
        try:
            self._jobs.put_nowait(job)
        except queue.Full:
            raise BusyError(f"{MAX_WAITING:,} requests are already waiting") from None
        return job.future

    def reload(self, config: Config) -> None:
        def switch(state: DaemonState) -> None:
            check_config(config, self.store)
            Scoring.load(Decoder(config))  # its model files must open
            if state.samples.time_kind:
                check_durations(config, state.samples.time_kind)
            self.config, self._must_reload = config, True

        self.write(switch).result()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize() + len(self._waiting)

    def warm_up(self) -> None:
        """Compiles the engine and finishes the restart's recounts before any request comes."""
        engine = Engine.from_config({"input": {"time": "t"}, "monitors": {"s": {}}})
        engine.update_many({"t": ["2024-01-01"], "s": [0]})
        engine.report()
        while self.state.recounting and not self.problem:
            self.round(0)
        if self._damage:
            raise self._damage

    def round(self, patience: float = TICK_SECONDS) -> None:
        is_busy = self._reads or (self.state.recounting and not self.problem)
        job, done = self._next(0 if is_busy else patience), []
        is_probe = self.problem is not None and not (job or self._reads or self.state.recounting)
        database, alerts = self.store.database, self.store.alerts.added
        try:
            if self._must_reload:
                done, self._reads = self._reads, []  # they fail if there is nothing to read from
                self._load()
                done, self._reads = [], done
                self._answer_reads()
            state, changes = self.state, database.changes
            state.advance_to(self._clock())
            deadline = time.monotonic() + ROUND_SECONDS
            database.begin()
            while job is not None:
                done.append(job)
                self._run(job)
                is_over = time.monotonic() > deadline or self._must_reload
                job = None if is_over else self._next(0)
            self._keep_house()
            if is_probe:
                self.store.settings.set("probe", state.now)
            state.save()
            database.commit()
        except Exception as error:
            self._must_reload |= not is_probe  # memory may be ahead of the disk
            self._fail(error, [*done, *([job] if job else [])])
            return
        if self.problem and database.changes > changes:
            log.info("the store works again")
            self.problem = None
        self._answer([*self._waiting, *done])
        if self.store.alerts.added != alerts:
            self.on_news()
        self._answer_reads()

    def _keep_house(self) -> None:
        state, started = self.state, time.monotonic()
        while state.recounting:
            state.step()
            if time.monotonic() > started + ROUND_SECONDS:
                break
        # A tick may write. While writes fail it is left out, so that reading still works.
        if not self.problem and not self._next_tick - 10 < state.now < self._next_tick:
            started = time.monotonic()
            state.tick()
            pyarrow.default_memory_pool().release_unused()  # what a large request has left
            cost = time.monotonic() - started
            self._next_tick = state.now + min(max(TICK_SECONDS, 20 * cost), 5)

    def _next(self, patience: float) -> _Job | None:
        with suppress(queue.Empty):
            while len(self._reads) < MOST_READS and (job := self._jobs.get(patience > 0, patience)):
                if not job.future.set_running_or_notify_cancel():
                    continue
                if not job.is_read:
                    return job
                self._reads.append(job)
                patience = 0
        return None

    def _run(self, job: _Job) -> None:
        try:
            job.result, job.units = job.change(self.state)
        except FarwatchError as refusal:
            job.future.set_exception(refusal)

    def _answer_reads(self) -> None:
        while self._reads:
            job = self._reads.pop(0)
            try:
                job.future.set_result(job.change(self.state)[0])
            except (FarwatchError, StoredDataError) as refusal:
                job.future.set_exception(refusal)
            except sqlite3.OperationalError as error:
                job.future.set_exception(UnavailableError(f"the store cannot be read: {error}"))
            except Exception:
                log.exception("a read failed")
                job.future.set_exception(InternalError(_INTERNAL))

    def _answer(self, jobs: list[_Job]) -> None:
        self._waiting = []
        for job in jobs:
            if any(unit.is_recounting for unit in job.units):
                self._waiting.append(job)
            elif not job.future.done():
                job.future.set_result(job.result)

    def _load(self) -> None:
        self.state = DaemonState(self.config, self.store, self._clock(), self.state)
        for job in self._waiting:
            job.units = [self.state.units[unit.name] for unit in job.units]
        # Nothing may see the figures until they are whole again.
        self.store.database.begin()
        while self.state.recounting:
            self.state.step()
        self.state.save()
        self.store.database.commit()
        self._must_reload = False

    def _fail(self, error: Exception, jobs: list[_Job]) -> None:
        is_storage = isinstance(error, sqlite3.OperationalError | OSError)
        problem = f"the store cannot be written: {error}" if is_storage else _INTERNAL
        if isinstance(error, StoredDataError):
            problem, self._damage = str(error), error
        if problem != self.problem:
            log.error(problem, exc_info=problem == _INTERNAL)
        self.problem = problem
        self.store.database.roll_back()
        for job in jobs:
            if not job.future.done():
                job.future.set_exception(UnavailableError(f"{problem}. Nothing was stored."))
