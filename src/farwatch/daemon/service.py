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
from farwatch.daemon.needs import check_config
from farwatch.daemon.plant import Plant
from farwatch.daemon.refusals import BusyError, UnavailableError
from farwatch.daemon.sources import Feeder
from farwatch.daemon.sources.base import Source
from farwatch.daemon.store import Store
from farwatch.daemon.web import Api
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


def couriers_for(config: Config) -> list[sinks.Courier]:
    return [sinks.Courier(name, sink, config) for name, sink in sinks.configured(config).items()]


def serve(path: Path) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    config = load_config(path)
    check_config(config)
    token, couriers, feeds = token_for(config), couriers_for(config), sources.configured(config)
    with (
        closing(Store.open(config.path(config.daemon.state))) as store,
        _bind(config) as listener,
    ):
        Service(path, Worker(config, store), token).run(listener, couriers, feeds)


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
        self._couriers: list[sinks.Courier] = []
        self._feeders: list[Feeder] = []
        self._threads: list[threading.Thread] = []
        self._stop_threads, self._stop_worker = threading.Event(), threading.Event()
        self._reloading = threading.Lock()
        self._truth_problem: str | None = None
        self._config_problem: str | None = None
        worker.on_news = self._wake_couriers

    def run(
        self, listener: socket.socket, couriers: list[sinks.Courier], feeds: list[Source]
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
                self._start_threads(couriers, feeds)
            listener.listen()
            log.info("listening", extra={"address": "{}:{}".format(*listener.getsockname())})
            if not server.should_exit:
                server.run([listener])
        finally:
            with self._reloading:
                self._end_threads()
                with suppress(FarwatchError):
                    self.worker.ask(lambda _: None).result()  # the sinks' last places
                self._stop_worker.set()
                working.join()
        log.info("stopped")

    def _server(self) -> uvicorn.Server:
        config = self.worker.config
        tls = config.daemon.tls
        settings = uvicorn.Config(
            Api(self).app(),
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

    def _start_threads(self, couriers: list[sinks.Courier], feeds: list[Source]) -> None:
        stop = threading.Event()

        def keep_places(plant: Plant) -> None:
            """A new sink starts with the next alert, and a removed one holds nothing back."""
            store = plant.store
            last = store.value("select coalesce(max(seq), 0) from alerts")
            places = {courier.key: store.get(courier.key, last) for courier in couriers}
            store.run("delete from settings where key like 'sink:%'")
            for key, place in places.items():
                store.set(key, place)

        with suppress(FarwatchError):  # with a full disk, the sinks go on from their old places
            self.worker.ask(keep_places).result()
        self._stop_threads, self._couriers = stop, couriers
        self._feeders = [Feeder(source, self.worker) for source in feeds]
        self._threads = [
            *(_start(courier.run, self.worker, stop) for courier in couriers),
            *(_start(feeder.run, stop) for feeder in self._feeders),
            _start(self._watch_fault_file, stop),
        ]

    def _end_threads(self) -> None:
        self._stop_threads.set()
        self._wake_couriers()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _wake_couriers(self) -> None:
        for courier in self._couriers:
            courier.wake.set()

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
                token, couriers, feeds = (
                    token_for(config),
                    couriers_for(config),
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
            self._start_threads(couriers, feeds)
            log.info("config reloaded")

    def status(self, plant: Plant) -> dict[str, Any]:
        store = plant.store
        backlog = "select count(*) from alerts where seq > ?"
        return {
            "problem": self.worker.problem,
            "config_problem": self._config_problem,
            "fault_file_problem": self._truth_problem,
            "units": len(plant.units),
            "recounting": len(plant.recounting),
            "waiting": self.worker.waiting,
            "firing": plant.history.firing(),
            "sinks": [
                {
                    "name": c.name,
                    "problem": c.problem,
                    "backlog": store.value(backlog, store.get(c.key, 0)),
                }
                for c in self._couriers
            ],
            "sources": [feeder.status(plant) for feeder in self._feeders],
        }


def _start(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
