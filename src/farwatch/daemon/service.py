"""The running daemon: its threads, its socket, and how it starts, reloads and stops."""

import gc
import logging
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn

from farwatch.config import Config, load_config
from farwatch.config.daemon import split_address
from farwatch.core.specs import SECOND
from farwatch.daemon import address, sinks, sources
from farwatch.daemon.alerting.health import Problem
from farwatch.daemon.api import views
from farwatch.daemon.api.connection import Connection
from farwatch.daemon.api.routes import Api
from farwatch.daemon.fault_file import FaultFile
from farwatch.daemon.sinks.heartbeat import Heartbeat
from farwatch.daemon.sources import SourceWorker
from farwatch.daemon.sources.base import Source
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.daemon.store.database import DATABASE
from farwatch.daemon.validation import check_config
from farwatch.daemon.worker import Worker
from farwatch.engine import Engine
from farwatch.errors import ConfigError, FarwatchError, InputError

STOP_SECONDS = 3
_NEED_A_RESTART = ("listen", "state", "tls")

log = logging.getLogger(__name__)


def token_for(config: Config) -> str | None:
    token = config.daemon.token.reveal() if config.daemon.token else None
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise ConfigError("daemon.token must be ASCII text with no spaces, and not empty")
    return token


class _Parts(NamedTuple):
    """What a config sets up around the worker. Making them checks it."""

    token: str | None
    sinks: list[sinks.SinkWorker]
    sources: list[Source]
    heartbeat: Heartbeat | None


def parts_for(config: Config) -> _Parts:
    check_config(config)
    url = config.daemon.heartbeat
    return _Parts(
        token_for(config),
        sinks.configured(config),
        sources.configured(config),
        Heartbeat(url.reveal()) if url else None,
    )


def serve(path: Path, hangup: threading.Event | None = None) -> None:
    """Returns after SIGTERM or Ctrl-C. It reloads the config whenever `hangup` is set."""
    config = load_config(path, needs_fault_file=False)
    folder = config.path(config.daemon.state)
    if not (folder / DATABASE).exists():
        load_config(path)  # a fault file that has gone stops only a first start
    parts = parts_for(config)
    with (
        closing(Store.open(folder)) as store,
        _bind(config) as listener,
        address.noted(path, config),
    ):
        Service(path, Worker(config, store), parts).run(listener, hangup or threading.Event())


def _bind(config: Config) -> socket.socket:
    """At once, to fail early. It listens only when the daemon is ready to answer."""
    host, port = split_address(config.daemon.listen.reveal())
    try:
        family, kind, protocol, _, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[
            0
        ]
        listener = socket.socket(family, kind, protocol)
        # On Windows the option would let two servers share the port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(place)
    except OSError as error:
        raise FarwatchError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


class Service:
    def __init__(self, path: Path, worker: Worker, parts: _Parts) -> None:
        self._path, self.worker, self._parts = path, worker, parts
        self._source_workers: list[SourceWorker] = []
        self._threads: list[threading.Thread] = []
        self._stop_threads, self._stop_worker = threading.Event(), threading.Event()
        self._reloading = threading.Lock()
        self._fault_file = FaultFile(worker)
        self._config_problem: str | None = None
        worker.on_news, worker.other_problems = self._wake_sinks, self._problems

    def run(self, listener: socket.socket, hangup: threading.Event) -> None:
        server, state = self._server(), self.worker.state
        for name in ("SIGTERM", "SIGINT"):
            # uvicorn takes these over while it runs, and raises them again when it has stopped.
            signal.signal(getattr(signal, name), lambda *_: setattr(server, "should_exit", True))
        _compile()
        gc.freeze()  # or each full collection would pause to walk the compiler's objects
        is_first_start = not (state.faults.windows or state.store.units.count())
        reading = self._fault_file.start_reading()  # before any pending sample is judged
        working = _start(self._work)
        try:
            if is_first_start and isinstance(error := reading.exception(), InputError):
                raise error
            self._fault_file.read(reading)
            self._start_threads()
            _start(self._reload_on, hangup)
            listener.listen()
            log.info("listening", extra={"address": "{}:{}".format(*listener.getsockname())})
            if not server.should_exit:
                server.run([listener])
        finally:
            with self._reloading:
                self._end_threads()
                with suppress(FarwatchError):
                    self.worker.write(lambda _: None).result()  # the sinks' last places
                self._stop_worker.set()
                working.join()
        log.info("stopped")

    def _server(self) -> uvicorn.Server:
        config = self.worker.config
        tls = config.daemon.tls
        settings = uvicorn.Config(
            Api(self.worker, self.status, self._fault_file).app(lambda: self._parts.token),
            http=Connection,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=STOP_SECONDS,
            ssl_certfile=config.path(tls.certificate) if tls else None,
            ssl_keyfile=config.path(tls.key) if tls else None,
        )
        try:
            settings.load()
        except OSError as error:
            raise ConfigError(f"daemon.tls: cannot use the certificate and key: {error}") from None
        return uvicorn.Server(settings)

    def _work(self) -> None:
        while not self._stop_worker.is_set():
            self.worker.round()

    def _start_threads(self) -> None:
        stop, parts = threading.Event(), self._parts
        with suppress(FarwatchError):  # with a full disk, the sinks go on from their old places
            targets = {sink.name: sink.target for sink in parts.sinks}
            self.worker.write(lambda state: state.store.alerts.keep_places(targets)).result()
        self._stop_threads = stop
        self._source_workers = [SourceWorker(source, self.worker) for source in parts.sources]
        self._threads = [
            *(_start(sink.run, self.worker, stop) for sink in parts.sinks),
            *(_start(source.run, stop) for source in self._source_workers),
            _start(self._fault_file.watch, stop),
        ]
        if parts.heartbeat:
            _start(parts.heartbeat.run, self.worker, stop)

    def _end_threads(self) -> None:
        self._stop_threads.set()
        self._wake_sinks()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _wake_sinks(self) -> None:
        for sink in self._parts.sinks:
            sink.wake.set()

    def _reload_on(self, hangup: threading.Event) -> None:
        while hangup.wait():
            hangup.clear()
            with self._reloading:
                if not self._stop_worker.is_set():
                    self._reload()

    def _reload(self) -> None:
        try:
            config = load_config(self._path, needs_fault_file=False)
            old, new = self.worker.config, config.daemon
            if any(getattr(new, key) != getattr(old.daemon, key) for key in _NEED_A_RESTART):
                raise ConfigError("daemon.listen, daemon.state and daemon.tls need a restart")
            if config.fault_file != old.fault_file:
                load_config(self._path)  # a new one must be there
            parts = parts_for(config)
            self.worker.reload(config).result()
        except FarwatchError as error:
            self._config_problem = str(error)
            log.error("the config was not reloaded", extra={"problem": str(error)})
            return
        self._end_threads()
        self._parts, self._config_problem = parts, None
        if (config.faults, config.input) != (old.faults, old.input):
            self._fault_file.read()
        self._start_threads()
        log.info("config reloaded")

    def _problems(self) -> Iterator[Problem]:
        if self._config_problem:
            yield Problem("config", f"the config was not reloaded: {self._config_problem}")
        if problem := self._fault_file.problem:
            yield Problem("fault_file", f"the fault file was not taken over: {problem}")
        patience = self.worker.config.daemon.unhealthy_after / SECOND + 5
        for source in self._source_workers:
            if problem := source.problem(patience):
                yield Problem(
                    "source", f"source {source.source.name}: {problem}", source.source.name
                )
        # A refusal is over at once, so it is kept for as long as it takes to be told.
        since = time.monotonic() - patience
        for sink in self._parts.sinks:
            refusal = sink.refusal[1] if sink.refusal and sink.refusal[0] > since else None
            if problem := sink.problem or refusal:
                yield Problem("sink", f"sink {sink.name}: {problem}", sink.name)

    def status(self, state: DaemonState) -> dict[str, Any]:
        return views.status(state, self.worker) | {
            "config_problem": self._config_problem,
            "fault_file_problem": self._fault_file.problem,
            "sinks": [sink.status(state.store) for sink in self._parts.sinks],
            "sources": [source.status(state.store) for source in self._source_workers],
        }


def _compile() -> None:
    """So that the first request does not wait for it."""
    engine = Engine.from_config({"input": {"time": "t"}, "monitors": {"s": {}}})
    engine.update_many({"t": ["2024-01-01"], "s": [0]})
    engine.report()


def _start(target: Callable[..., object], *arguments: object) -> threading.Thread:
    def run() -> None:
        try:
            target(*arguments)
        except BaseException:
            # Without one of its threads it would only look alive. The store is safe from a kill.
            try:
                log.exception("a thread has failed")
            finally:
                os._exit(1)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
