"""The real daemon over loopback HTTP: throughput, latency to a webhook, a soak and a recount.

Run: scripts/setup test && .venv/bin/python scripts/benchmark_daemon.py [--soak SAMPLES]
"""

import argparse
import json
import re
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from live import Daemon, Receiver, eventually

START, SCORES, ROWS = 1_600_000_000, 100, 100
LIMITS = [{"metric": "far", "max": "1%"}, {"metric": "mar", "max": "10%"}]
CONFIG = {
    "input": {"time": "t", "label": "y"},
    "monitors": {"s*": {"threshold": 2.7, "constraints": LIMITS}},
}


@contextmanager
def running(config):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), config)
        try:
            yield daemon.start()
        finally:
            daemon.kill()


class Bodies:
    """JSON arrays of 100 rows of 100 scores. Only times are written anew, to spare the client."""

    def __init__(self):
        scores = np.random.default_rng(0).normal(size=(50 * ROWS, SCORES)).round(4).tolist()
        self._rows = [self._text(0, row) for row in scores]
        self._step = 0

    @staticmethod
    def _text(label, scores):
        return json.dumps({"y": label} | {f"s{i}": s for i, s in enumerate(scores)})[1:]

    def next(self, with_miss=False):
        """A miss is a fault that one detector does not see, which is a critical alert at once."""
        steps, self._step = range(self._step, self._step + ROWS), self._step + ROWS
        rows = [self._rows[step % len(self._rows)] for step in steps]
        if with_miss:
            rows[50] = self._text(1, [0.5] + [9.5] * (SCORES - 1))
        return (
            "[" + ",".join(f'{{"t":{START + t},{r}' for t, r in zip(steps, rows, strict=True)) + "]"
        )


def megabytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    disk = sum(path.stat().st_size for path in (daemon.folder / "state").iterdir())
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024, disk / 2**20


def soak(samples):
    requests, bodies = samples // (SCORES * ROWS), Bodies()
    print("| Samples | Samples a second | Memory | Disk |\n| --- | --- | --- | --- |")
    with running(CONFIG | {"daemon": {"retention": "4h"}}) as daemon:
        for fifth in range(1, 6):
            started = time.perf_counter()
            for _ in range(requests // 5):
                daemon.post(bodies.next())
            rate = samples / 5 / (time.perf_counter() - started)
            memory, disk = megabytes(daemon)
            print(
                f"| {samples * fifth // 5:,} | {rate:,.0f} | {memory:.0f} MB | {disk:.0f} MB |",
                flush=True,
            )
        assert (
            sum(s["total"]["fp"] + s["total"]["tn"] for s in daemon.report()["streams"]) == samples
        )


def latency(requests=300, a_second=5):
    bodies, waits = Bodies(), []
    with closing(Receiver()) as receiver:
        sinks = [{"type": "webhook", "url": receiver.url}]
        with running(CONFIG | {"sinks": sinks}) as daemon:
            for _ in range(requests):
                body, told = bodies.next(with_miss=True), len(receiver.arrivals)
                started = time.perf_counter()
                daemon.post(body)
                waits.append(eventually(lambda told=told: receiver.arrivals[told:])[0] - started)
                time.sleep(max(0, started + 1 / a_second - time.perf_counter()))
    median, p99 = 1000 * np.quantile(waits, [0.5, 0.99])
    load = f"{a_second * SCORES * ROWS:,} samples a second"
    print(f"\nRequest to webhook at {load}: median {median:.0f} ms, p99 {p99:.0f} ms.")


def recount(days=30):
    config = CONFIG | {"input": {"time": "t"}, "faults": {"settle": "1h"}}
    scores = np.random.default_rng(0).normal(size=86_400).round(4)
    with running(config) as daemon:
        for day in range(days):
            daemon.post(
                "t,s\n" + "".join(f"{START + 86_400 * day + t},{s}\n" for t, s in enumerate(scores))
            )
        print(f"On one stream with {days} days at 1 Hz:", end=" ")
        for back in (1, days):
            start, started = START + 86_400 * (days - back), time.perf_counter()
            daemon.call(
                "PUT", f"faults/{back}", {"fault": "leak", "start": start, "end": start + 600}
            )
            print(
                f"a fault window {back} d back takes {time.perf_counter() - started:.2f} s;",
                end=" ",
            )
        daemon.kill()
        started = time.perf_counter()
        daemon.start()
        print(f"a restart takes {time.perf_counter() - started:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=int, default=50_000_000)
    parser.add_argument("--latency-requests", type=int, default=300)
    given = parser.parse_args()
    soak(given.soak)
    latency(given.latency_requests)
    recount()
