"""The running daemon: its threads, its socket, and how it starts, reloads and stops."""

import gc
import logging
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import uvicorn

from farwatch.config import Config, load_config
from farwatch.config.daemon import split_address
from farwatch.daemon import sinks, sources
from farwatch.daemon.api.routes import Api
from farwatch.daemon.errors import BusyError, UnavailableError
from farwatch.daemon.sources import SourceWorker
from farwatch.daemon.sources.base import Source
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.daemon.validation import check_config
from farwatch.daemon.worker import Worker
from farwatch.errors import ConfigError, FarwatchError

STOP_SECONDS = 3
WATCH_SECONDS = 0.3

log = logging.getLogger(__name__)


def token_for(config: Config) -> str | None:
    token = config.daemon.token.reveal() if config.daemon.token else None
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise ConfigError("daemon.token must be ASCII text with no spaces, and not empty")
    return token


def sink_workers_for(config: Config) -> list[sinks.SinkWorker]:
    return [sinks.SinkWorker(name, sink, config) for name, sink in sinks.configured(config).items()]


def serve(path: Path) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    config = load_config(path)
    check_config(config)
    token, sink_workers, feeds = (
        token_for(config),
        sink_workers_for(config),
        sources.configured(config),
    )
    with (
        closing(Store.open(config.path(config.daemon.state))) as store,
        _bind(config) as listener,
    ):
        Service(path, Worker(config, store), token).run(listener, sink_workers, feeds)


def _bind(config: Config) -> socket.socket:
    """At once, to fail early. It listens only when the daemon is ready to answer."""
    host, port = split_address(config.daemon.listen.reveal())
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        # On Windows the option would let two servers share the port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except OSError as error:
        raise FarwatchError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


class Service:
    def __init__(self, path: Path, worker: Worker, token: str | None) -> None:
        self._path, self.worker, self.token = path, worker, token
        self._sink_workers: list[sinks.SinkWorker] = []
        self._source_workers: list[SourceWorker] = []
        self._threads: list[threading.Thread] = []
        self._stop_threads, self._stop_worker = threading.Event(), threading.Event()
        self._reloading = threading.Lock()
        self._truth_problem: str | None = None
        self._config_problem: str | None = None
        worker.on_news = self._wake_sinks

    def run(
        self, listener: socket.socket, sink_workers: list[sinks.SinkWorker], feeds: list[Source]
    ) -> None:
        server = self._server()
        for name in ("SIGTERM", "SIGINT"):
            # uvicorn takes these over while it runs, and raises them again when it has stopped.
            signal.signal(getattr(signal, name), lambda *_: setattr(server, "should_exit", True))
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: _start(self.reload))
        self.worker.warm_up()
        gc.freeze()  # or each full collection would pause to walk the compiler's objects
        working = _start(self._work)
        try:
            with self._reloading:
                self._read_fault_file(must_work=True)
                self._start_threads(sink_workers, feeds)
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
            Api(self.worker, self.status).app(lambda: self.token),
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

    def _start_threads(self, sink_workers: list[sinks.SinkWorker], feeds: list[Source]) -> None:
        stop = threading.Event()

        with suppress(FarwatchError):  # with a full disk, the sinks go on from their old places
            names = [sink.name for sink in sink_workers]
            self.worker.write(lambda state: state.store.alerts.keep_places(names)).result()
        self._stop_threads, self._sink_workers = stop, sink_workers
        self._source_workers = [SourceWorker(source, self.worker) for source in feeds]
        self._threads = [
            *(_start(sink.run, self.worker, stop) for sink in sink_workers),
            *(_start(source.run, stop) for source in self._source_workers),
            _start(self._watch_fault_file, stop),
        ]

    def _end_threads(self) -> None:
        self._stop_threads.set()
        self._wake_sinks()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _wake_sinks(self) -> None:
        for sink in self._sink_workers:
            sink.wake.set()

    def _watch_fault_file(self, stop: threading.Event) -> None:
        path, seen, read = self.worker.config.fault_file, None, None
        while path is not None and not stop.wait(WATCH_SECONDS):
            before, seen = seen, (0, 0, 0)
            with suppress(OSError):
                seen = (status := path.stat()).st_mtime_ns, status.st_size, status.st_ino
            # An editor may be half-way through saving it, so it must first hold still.
            if seen == before != read and self._read_fault_file():
                read = seen

    def _read_fault_file(self, must_work: bool = False) -> bool:
        """False if it is worth trying again as it is."""
        try:
            refused = self.worker.change(
                lambda p: (p.read_fault_file(), list(p.recounting.values()))
            ).result()
            self._truth_problem = refused[0] if refused else None
        except BusyError, UnavailableError:
            return False
        except FarwatchError as error:
            if must_work:
                raise
            self._truth_problem = str(error)
        if self._truth_problem:
            log.error("the fault file was not taken over", extra={"problem": self._truth_problem})
        return True

    def reload(self) -> None:
        with self._reloading:
            try:
                config, old = load_config(self._path), self.worker.config.daemon
                if (config.daemon.listen, config.daemon.state, config.daemon.tls) != (
                    old.listen,
                    old.state,
                    old.tls,
                ):
                    raise ConfigError("daemon.listen, daemon.state and daemon.tls need a restart")
                check_config(config)
                token, sink_workers, feeds = (
                    token_for(config),
                    sink_workers_for(config),
                    sources.configured(config),
                )
                self.worker.reload(config)
            except FarwatchError as error:
                self._config_problem = str(error)
                log.error("the config was not reloaded", extra={"problem": str(error)})
                return
            self.token, self._config_problem = token, None
            self._end_threads()
            self._read_fault_file()
            self._start_threads(sink_workers, feeds)
            log.info("config reloaded")

    def status(self, state: DaemonState) -> dict[str, Any]:
        return {
            "problem": self.worker.problem,
            "config_problem": self._config_problem,
            "fault_file_problem": self._truth_problem,
            "units": len(state.units),
            "recounting": len(state.recounting),
            "waiting": self.worker.waiting,
            "firing": state.store.alerts.firing(),
            "sinks": [
                {
                    "name": c.name,
                    "problem": c.problem,
                    "backlog": state.store.alerts.backlog(c.name),
                }
                for c in self._sink_workers
            ],
            "sources": [source.status(state.store) for source in self._source_workers],
        }


def _start(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
