"""The daemon without its threads, on a clock that the test turns and a disk that it breaks."""

import json
import sqlite3

from farwatch.config import load_config
from farwatch.daemon.api import views
from farwatch.daemon.errors import UnavailableError
from farwatch.daemon.store import Store
from farwatch.daemon.worker import Worker


class Bench:
    def __init__(self, folder, config):
        self.folder, self.now = folder, 1_800_000_000.0
        self.statements, self.fail_at = 0, set()
        self.store = None
        self.restart(config)

    def restart(self, config=None):
        if config:
            state = {"daemon": {"state": self.folder / "state", **config.get("daemon", {})}}
            self.config = load_config(config | state)
        if self.store:
            self.store.close()
        self.store = store = Store.open(self.folder / "state")
        store.database.run("pragma synchronous = off")
        self.worker = Worker(self.config, store, lambda: self.now)
        run = store.database.run

        def failing(statement, *values):
            self.statements += 1
            if self.statements in self.fail_at:
                if statement == "commit" and self.statements % 2:
                    run(statement)  # it reached the disk, but the sender is never told
                raise sqlite3.OperationalError("disk I/O error")
            return run(statement, *values)

        store.database.run = failing
        while self.worker.state.recounting:
            self.worker.round(0)
            assert "cannot be restored" not in (self.worker.problem or ""), self.worker.problem

    def read(self, question):
        return self.do(question, self.worker.read)

    def do(self, change, submit=None):
        """Tries again after a failure, as a client would."""
        while True:
            future = (submit or self.worker.change)(change)
            while not future.done():
                self.worker.round(0)
            try:
                return future.result()
            except UnavailableError:
                continue

    def post(self, rows, key=None):
        return self.do(lambda state: state.ingest(json.dumps(rows).encode(), key=key))

    def put(self, id_, **window):
        return self.do(lambda state: state.put_fault(id_, window, "test"))

    def settle(self, through):
        return self.do(lambda state: state.settle_through({"through": through}, "test"))

    def report(self):
        return self.read(views.report)

    def wait(self, seconds):
        self.now += seconds
        self.worker.round(0)

    def events(self):
        rows = self.store.database.connection.execute(
            "select json_extract(alert, '$.event'), is_news from alerts order by seq"
        )
        return [event if is_news else f"({event})" for event, is_news in rows]
