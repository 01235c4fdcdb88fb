"""The daemon's worker and its sources as threads of the test, which start in no time."""

import threading

from farwatch.config import load_config
from farwatch.daemon import sources
from farwatch.daemon.api import views
from farwatch.daemon.store import Store
from farwatch.daemon.worker import Worker
from support.live import eventually


class Running:
    def __init__(self, folder, config):
        self.folder, self.config, self._threads = folder, config, []

    def start(self, **source):
        """With these changes to its source."""
        self.config["sources"][0] |= source
        config = load_config(self.config | {"daemon": {"state": self.folder / "state"}})
        self.worker = Worker(config, Store.open(self.folder / "state"))
        self.reader = sources.SourceWorker(sources.configured(config)[0], self.worker)
        stops = threading.Event(), threading.Event()

        def work():
            while not stops[1].is_set():
                self.worker.round(0.05)

        threads = (
            threading.Thread(target=self.reader.run, args=[stops[0]], daemon=True),
            threading.Thread(target=work, daemon=True),
        )
        self._threads = list(zip(threads, stops, strict=True))
        for thread in threads:
            thread.start()
        return self

    def stop(self):
        for thread, stop in self._threads:
            stop.set()
            thread.join()
        if self._threads:
            self.worker.store.close()
        self._threads = []

    @property
    def status(self):
        return self.worker.read(lambda state: self.reader.status(state.store)).result()

    @property
    def streams(self):
        return self.worker.read(views.summaries).result()

    @property
    def counted(self):
        return sum(s["total"][key] for s in self.streams for key in ("tp", "fp", "fn", "tn"))

    def reaches(self, count):
        eventually(lambda: self.counted >= count, 30)
        assert self.counted == count
        return self

    def says(self, words):
        return eventually(lambda: words in ((found := self.status)["problem"] or "") and found, 30)

    def connects(self):
        eventually(lambda: self.status["is_up"], 30)
        return self
