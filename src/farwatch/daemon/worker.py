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
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow

from farwatch.config import Config
from farwatch.core.specs import SECOND
from farwatch.daemon.alerting.health import Health, Problem
from farwatch.daemon.alerting.outbox import Outbox
from farwatch.daemon.clock import Clock
from farwatch.daemon.errors import BusyError, InternalError, UnavailableError
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.engine.scoring import Scoring
from farwatch.errors import FarwatchError, StoredDataError
from farwatch.formats.decode import Decoder
from farwatch.formats.times import TimeKind

MAX_WAITING = 2000
TICK_SECONDS = 0.25
ROUND_SECONDS = 0.02
MOST_READS = 4
"""In one round, so that slow views cannot hold up the samples for long."""
_INTERNAL = "an internal error"

log = logging.getLogger(__name__)


Change = Callable[[DaemonState], tuple[Any, Sequence[str]]]


@dataclass
class _Job:
    change: Change
    is_read: bool = False
    future: Future[Any] = field(default_factory=Future)
    result: Any = None
    units: Sequence[str] = ()


class Worker:
    def __init__(self, config: Config, store: Store, clock: Clock | None = None) -> None:
        self.store, self.clock = store, clock or Clock()
        self.clock.resume(store.settings.get("clock_offset", 0.0), store.units.last_arrival())
        self.config, self._scorers = config, Scoring.load(Decoder(config)).scorers
        self.outbox = Outbox(store.alerts)
        try:
            self.state = self._load(None)
        except sqlite3.Error as error:
            raise FarwatchError(f"the store cannot be used: {error}") from None
        self.health = Health(store.alerts.firing(), self.clock.now)
        self.on_news: Callable[[], None] = lambda: None
        self.other_problems: Callable[[], Iterable[Problem]] = tuple
        self.problem: str | None = None
        """Why the last attempt to write failed, until one succeeds."""
        self.healthy_at: float | None = None
        """When it last found no problem, unless it has found one since."""
        self._jobs: queue.Queue[_Job] = queue.Queue(MAX_WAITING)
        self._waiting: list[_Job] = []
        self._reads: list[_Job] = []
        self._next_tick = self._next_review = 0.0
        self._must_reload = False

    def change[Result](
        self, change: Callable[[DaemonState], tuple[Result, Sequence[str]]]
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

    def reload(self, config: Config) -> Future[None]:
        scorers = Scoring.load(Decoder(config)).scorers  # before the job, since it may be slow

        def switch(state: DaemonState) -> None:
            state.save()
            self.state = DaemonState(config, self.store, self.clock, scorers, state, True)

        return self.write(switch)

    @property
    def waiting(self) -> int:
        return self._jobs.qsize() + len(self._waiting)

    def problems(self) -> list[Problem]:
        """For the worker's own thread."""
        own = Problem("store", self.problem or ""), Problem("clock", self.clock.problem or "")
        found = *own, *self.other_problems(), *self.state.truth.reminders()
        return [problem for problem in found if problem.message]

    def round(self, patience: float = TICK_SECONDS) -> None:
        has_work = self.state.units.has_work and not self.problem
        job, done = self._next(0 if self._reads or has_work else patience), []
        self.clock.read(is_working=self.problem is None)
        is_probe = self.problem is not None and not (job or self._reads)
        database = self.store.database
        try:
            if self._must_reload:
                done, self._reads = self._reads, []  # they fail if there is nothing to read from
                self.state, self._must_reload = self._load(self.state), False
                done, self._reads = [], done
                self._answer_reads()
            changes, deadline = database.changes, time.monotonic() + ROUND_SECONDS
            database.begin()
            while job is not None:
                done.append(job)
                self._run(job)
                job = None if time.monotonic() > deadline else self._next(0)
            if is_probe:
                self.store.settings.set("probe", self.clock.now)
            told = 0 if self.problem else self._keep_house()
            self.state.save()
            has_dates = self.state.samples.time_kind is TimeKind.DATES
            news = None if self.problem else self.outbox.prepare(self.clock.now, has_dates)
            database.commit()
        except Exception as error:
            self._must_reload |= not is_probe  # memory may be ahead of the disk
            self._fail(error, [*done, *([job] if job else [])])
        else:
            self.config, self._scorers = self.state.config, self.state.scorers
            del self.health.unstored[:told]
            if self.problem and database.changes > changes:
                log.info("the store works again")
                self.problem, self._next_review = None, 0.0
            self._answer([*self._waiting, *done])
            if news:
                self.outbox.release(*news)
                self.on_news()
            self._answer_reads()
        self._review_health()

    def _keep_house(self) -> int:
        """It writes, so it is left out while writes fail. Returns the health events stored."""
        state, now = self.state, self.clock.now
        if now >= self._next_tick:
            started = time.monotonic()
            state.tick()
            pyarrow.default_memory_pool().release_unused()  # what a large request has left
            self._next_tick = now + min(max(TICK_SECONDS, 20 * (time.monotonic() - started)), 5)
        deadline = time.monotonic() + ROUND_SECONDS
        while state.units.has_work:
            state.units.step()
            if time.monotonic() > deadline:
                break
        events = self.health.unstored
        state.history.append(None, (e for e in events if not self.store.alerts.has_event(e["id"])))
        return len(events)

    def _review_health(self) -> None:
        if self.clock.now >= self._next_review:
            self._next_review = self.clock.now + TICK_SECONDS
            problems, patience = self.problems(), self.config.daemon.unhealthy_after / SECOND
            self.health.review(problems, self.clock, patience)
            self.healthy_at = None if problems else time.monotonic()
            if self.problem and self.health.unstored:
                self.on_news()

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
            if any(map(self.state.units.is_behind, job.units)):
                self._waiting.append(job)
            elif not job.future.done():
                job.future.set_result(job.result)

    def _load(self, earlier: DaemonState | None) -> DaemonState:
        """From the store. Nothing may see the figures until they are whole again."""
        self.store.database.begin()
        try:
            state = DaemonState(self.config, self.store, self.clock, self._scorers, earlier)
            while state.units.behind:
                state.units.step()
            state.save()
            self.store.database.commit()
        except BaseException:
            self.store.database.roll_back()
            raise
        return state

    def _fail(self, error: Exception, jobs: list[_Job]) -> None:
        is_storage = isinstance(error, sqlite3.OperationalError | OSError)
        problem = f"the store cannot be written: {error}" if is_storage else _INTERNAL
        if isinstance(error, StoredDataError):
            problem = str(error)
        elif isinstance(error, MemoryError):
            problem = "the daemon has run out of memory"
        if problem != self.problem:
            log.error(problem, exc_info=problem == _INTERNAL)
        self.problem = problem
        self.store.database.roll_back()
        for job in jobs:
            if not job.future.done():
                job.future.set_exception(UnavailableError(f"{problem}. Nothing was stored."))
