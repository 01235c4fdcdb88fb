"""The one thread that changes anything.

It works in rounds. A round is one transaction: the jobs that are waiting, what time has brought
about, and a few slices of any recount. Jobs are answered after the commit, and after the recounts
that they caused.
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
from farwatch.daemon.needs import check_config
from farwatch.daemon.plant import Plant
from farwatch.daemon.refusals import BusyError, UnavailableError
from farwatch.daemon.store import Store
from farwatch.daemon.unit import Unit
from farwatch.engine import Engine
from farwatch.engine.engine import check_durations
from farwatch.engine.scoring import Scoring
from farwatch.errors import FarwatchError
from farwatch.formats.decode import Decoder

MAX_WAITING = 2000
TICK_SECONDS = 0.25
ROUND_SECONDS = 0.02

log = logging.getLogger(__name__)


@dataclass
class _Job:
    change: Callable[[Plant], tuple[Any, Sequence[Unit]]]
    future: Future[Any] = field(default_factory=Future)
    result: Any = None
    units: Sequence[Unit] = ()


class Worker:
    def __init__(
        self, config: Config, store: Store, clock: Callable[[], float] = time.time
    ) -> None:
        self.config, self.store, self._clock = config, store, clock
        self.plant = Plant(config, store, clock())
        self.on_news: Callable[[], None] = lambda: None
        self.problem: str | None = None
        """Why the last attempt to write failed, until one succeeds."""
        self._jobs: queue.Queue[_Job] = queue.Queue(MAX_WAITING)
        self._waiting: list[_Job] = []
        self._next_tick = 0.0
        self._must_reload = False

    def change[Result](
        self, change: Callable[[Plant], tuple[Result, Sequence[Unit]]]
    ) -> Future[Result]:
        """The function returns its result, and the units whose recounts the answer waits for."""
        job = _Job(change)
        try:
            self._jobs.put_nowait(job)
        except queue.Full:
            raise BusyError(f"{MAX_WAITING:,} requests are already waiting") from None
        return job.future

    def ask[Result](self, question: Callable[[Plant], Result]) -> Future[Result]:
        return self.change(lambda plant: (question(plant), ()))

    async def answer[Result](self, question: Callable[[Plant], Result]) -> Result:
        return await asyncio.wrap_future(self.ask(question))

    def reload(self, config: Config) -> None:
        def switch(plant: Plant) -> None:
            check_config(config, self.store)
            Scoring.load(Decoder(config))  # its model files must open
            if plant.samples.clock:
                check_durations(config, plant.samples.clock)
            self.config, self._must_reload = config, True

        self.ask(switch).result()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize() + len(self._waiting)

    def warm_up(self) -> None:
        """Compiles the engine and finishes the restart's recounts before any request comes."""
        engine = Engine.from_config({"input": {"time": "t"}, "monitors": {"s": {}}})
        engine.update_many({"t": ["2024-01-01"], "s": [0]})
        engine.report()
        while self.plant.recounting and not self.problem:
            self.round(0)

    def round(self, patience: float = TICK_SECONDS) -> None:
        job, done = self._next(0 if self.plant.recounting and not self.problem else patience), []
        is_probe = self.problem is not None and job is None and not self.plant.recounting
        try:
            if self._must_reload:
                self._load()
            plant, changes = self.plant, self.store.connection.total_changes
            plant.now, deadline = self._clock(), time.monotonic() + ROUND_SECONDS
            self.store.run("begin")
            while job is not None:
                done.append(job)
                self._run(job)
                is_over = time.monotonic() > deadline or self._must_reload
                job = None if is_over else self._next(0)
            self._keep_house()
            if is_probe:
                self.store.set("probe", plant.now)
            plant.save()
            self.store.run("commit")
        except Exception as error:
            self._must_reload |= not is_probe  # memory may be ahead of the disk
            self._fail(error, [*done, *([job] if job else [])])
            return
        if self.problem and self.store.connection.total_changes > changes:
            log.info("the store works again")
            self.problem = None
        self._answer([*self._waiting, *done])
        if plant.history.has_news:
            plant.history.has_news = False
            self.on_news()

    def _keep_house(self) -> None:
        plant, started = self.plant, time.monotonic()
        while plant.recounting:
            plant.step()
            if time.monotonic() > started + ROUND_SECONDS:
                break
        # A tick may write. While writes fail it is left out, so that reading still works.
        if not self.problem and not self._next_tick - 10 < plant.now < self._next_tick:
            started = time.monotonic()
            plant.tick()
            pyarrow.default_memory_pool().release_unused()  # what a large request has left
            cost = time.monotonic() - started
            self._next_tick = plant.now + min(max(TICK_SECONDS, 20 * cost), 5)

    def _next(self, patience: float) -> _Job | None:
        with suppress(queue.Empty):
            while job := self._jobs.get(patience > 0, patience):
                if job.future.set_running_or_notify_cancel():
                    return job
        return None

    def _run(self, job: _Job) -> None:
        try:
            job.result, job.units = job.change(self.plant)
        except FarwatchError as refusal:
            job.future.set_exception(refusal)

    def _answer(self, jobs: list[_Job]) -> None:
        self._waiting = []
        for job in jobs:
            if any(unit.is_recounting for unit in job.units):
                self._waiting.append(job)
            elif not job.future.done():
                job.future.set_result(job.result)

    def _load(self) -> None:
        self.plant = Plant(self.config, self.store, self._clock(), self.plant)
        for job in self._waiting:
            job.units = [self.plant.units[unit.name] for unit in job.units]
        # Nothing may see the figures until they are whole again.
        self.store.run("begin")
        while self.plant.recounting:
            self.plant.step()
        self.plant.save()
        self.store.run("commit")
        self._must_reload = False

    def _fail(self, error: Exception, jobs: list[_Job]) -> None:
        is_storage = isinstance(error, sqlite3.OperationalError | OSError)
        problem = f"the store cannot be written: {error}" if is_storage else "an internal error"
        if problem != self.problem:
            log.error(problem, exc_info=not is_storage)
        self.problem = problem
        with suppress(sqlite3.Error):
            self.store.connection.rollback()
        for job in jobs:
            if not job.future.done():
                job.future.set_exception(UnavailableError(f"{problem}. Nothing was stored."))
