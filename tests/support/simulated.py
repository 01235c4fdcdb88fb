"""The daemon without its threads, on a clock that the test turns and a disk that it breaks."""

import json
import sqlite3

from farwatch.config import load_config
from farwatch.daemon.api import dashboard, views
from farwatch.daemon.clock import Clock
from farwatch.daemon.errors import UnavailableError
from farwatch.daemon.store import Store
from farwatch.daemon.worker import Worker


class Bench:
    def __init__(self, folder, config):
        self.folder, self.now = folder, 1_800_000_000.0
        self.statements, self.fail_at = 0, set()
        self.store, self.step = None, 0.0
        self.restart(config)

    def restart(self, config=None):
        if config:
            self.config = self._loaded(config)
        if self.store:
            self.store.close()
        self.store = store = Store.open(self.folder / "state")
        store.database.run("pragma synchronous = off")
        self.worker = Worker(
            self.config, store, Clock(lambda: self.now + self.step, lambda: self.now)
        )
        run = store.database.run

        def failing(statement, *values):
            self.statements += 1
            if self.statements in self.fail_at:
                if statement == "commit" and self.statements % 2:
                    run(statement)  # it reached the disk, but the sender is never told
                raise sqlite3.OperationalError("disk I/O error")
            return run(statement, *values)

        store.database.run = failing

    def reload(self, config):
        self.config = self._loaded(config)
        self.do(self.config, self.worker.reload)

    def _loaded(self, config):
        state = {"daemon": {"state": self.folder / "state", **config.get("daemon", {})}}
        return load_config(config | state, needs_fault_file=False)

    def rest(self):
        """Until no work is left."""
        worker = self.worker
        while worker.state.units.has_work or worker.problem or worker.health.unstored:
            worker.round(0)
            assert "store cannot be" in (worker.problem or "store cannot be"), worker.problem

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
            except UnavailableError as error:
                if "store cannot be" not in str(error):
                    raise

    def post(self, rows, key=None):
        return self.do(lambda state: state.intake.post(json.dumps(rows).encode(), key=key))

    def put(self, id_, **window):
        return self.do(lambda state: state.truth.put(id_, window, "test"))

    def settle(self, through):
        return self.do(lambda state: state.truth.settle_through({"through": through}, "test"))

    def report(self):
        return self.read(views.report)

    def status(self):
        return self.read(lambda state: views.status(state, self.worker))

    def overview(self, page=""):
        return self.read(lambda s: dashboard.summary(s, views.status(s, self.worker), page))

    def wait(self, seconds):
        self.now += seconds
        self.worker.round(0)
        self.rest()

    def totals(self, keys=("tp", "fp", "fn", "tn")):
        return {
            (s["monitor"], s["unit"]): tuple(s["total"][key] for key in keys)
            for s in self.report()["streams"]
        }

    def audit(self):
        return self.read(lambda state: state.store.faults.audit(10_000, 2**62))

    def count(self, table):
        return self.store.database.connection.execute(f"select count(*) from {table}").fetchone()[0]

    def events(self):
        rows = self.store.database.connection.execute(
            "select json_extract(alert, '$.event'), is_news from alerts order by seq"
        )
        return [event if is_news else f"({event})" for event, is_news in rows]
