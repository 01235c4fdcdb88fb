"""The real daemon over loopback HTTP: a soak, latency to a webhook, and parts of `benchmark.py`.

Run: scripts/setup test && .venv/bin/python scripts/benchmark_daemon.py [--soak SAMPLES]
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.live import Daemon, Receiver, eventually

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
    """Seconds to take a fault window one day back, and at the start, of a stream at 1 Hz."""
    config = CONFIG | {"input": {"time": "t"}, "faults": {"settle": "1h"}}
    scores = np.random.default_rng(0).normal(size=86_400).round(4)
    with running(config) as daemon:
        for day in range(days):
            daemon.post(
                "t,s\n" + "".join(f"{START + 86_400 * day + t},{s}\n" for t, s in enumerate(scores))
            )
        seconds = []
        for back in (1, days):
            start, started = START + 86_400 * (days - back), time.perf_counter()
            window = {"fault": "leak", "start": start, "end": start + 600}
            daemon.call("PUT", f"faults/{back}", window)
            seconds.append(time.perf_counter() - started)
    return seconds


def batches(requests=1000):
    """Samples a second."""
    bodies = Bodies()
    with running(CONFIG) as daemon:
        started = time.perf_counter()
        for _ in range(requests):
            daemon.post(bodies.next())
        return requests * ROWS * SCORES / (time.perf_counter() - started)


def single_rows(clients=32, seconds=5):
    """Requests a second. Each client has a connection and a unit of its own."""

    async def client(port, unit, deadline):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        step = 0
        while time.perf_counter() < deadline:
            body = json.dumps([{"t": START + step, "u": unit, "y": 0, "s": step % 29 / 11}])
            head = (
                f"POST /api/v1/samples HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}"
            )
            writer.write(f"{head}\r\n\r\n{body}".encode())
            reply = await reader.readuntil(b"}")
            assert reply.startswith(b"HTTP/1.1 200"), reply
            step += 1
        writer.close()
        return step

    async def crowd(port):
        deadline = time.perf_counter() + seconds
        return await asyncio.gather(*(client(port, unit, deadline) for unit in range(clients)))

    with running(CONFIG | {"input": CONFIG["input"] | {"unit": "u"}}) as daemon:
        sent = sum(asyncio.run(crowd(daemon.port)))
        assert daemon.report()["monitors"][0]["total"]["tn"] == sent
    return sent / seconds


def many_streams(units, monitors, rows=400):
    """Megabytes, and seconds for `/metrics`, the overview and a restart. Every stream is busy."""
    rng = np.random.default_rng(0)

    def post(first, count):
        step, unit = np.divmod(np.arange(first * units, (first + count) * units), units)
        is_faulty = (step >= 100) & (step < 140)
        scores = {f"s{at}": rng.normal(5.0 * is_faulty).round(3) for at in range(monitors)}
        daemon.post(
            pl.DataFrame({"t": START + step, "u": unit, "y": is_faulty, **scores}).write_csv()
        )

    def timed(action, *arguments):
        started = time.perf_counter()
        action(*arguments)
        return time.perf_counter() - started

    def get(path):
        daemon.client.get(f"{daemon.url}/{path}").raise_for_status()

    with running(CONFIG | {"input": CONFIG["input"] | {"unit": "u"}}) as daemon:
        for first in range(0, rows, 50):
            post(first, 50)
        found = {"a row for each": timed(post, rows, 1), "metrics": timed(get, "metrics")}
        post(rows + 1, 1)
        found |= {"overview": timed(get, "view/summary"), "megabytes": megabytes(daemon)[0]}
        daemon.kill()
        return found | {"restart": timed(daemon.start)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=int, default=50_000_000)
    parser.add_argument("--latency-requests", type=int, default=300)
    given = parser.parse_args()
    soak(given.soak)
    latency(given.latency_requests)
