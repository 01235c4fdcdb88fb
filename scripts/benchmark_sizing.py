"""One daemon with 25,000 streams at 1 Hz, up to its first snapshots. It needs 5 GB of disk."""

import time

import numpy as np
import polars as pl
from benchmark_daemon import CONFIG, START, megabytes, running

from farwatch.daemon.ingest.unit import SNAPSHOT_ROWS

UNITS, MONITORS = 250, 100


def main():
    rng, rows = np.random.default_rng(0), 0
    scores = pl.DataFrame({f"s{at}": rng.normal(size=50_000).round(2) for at in range(MONITORS)})

    def post(count):
        """Seconds for a request with so many rows of every unit."""
        nonlocal rows
        step, unit = np.divmod(np.arange(rows * UNITS, (rows + count) * UNITS), UNITS)
        own = scores.slice(int(rng.integers(len(scores) - len(step))), len(step))
        body = own.with_columns(t=START + step, u=unit, y=0).write_csv().encode()
        rows, started = rows + count, time.perf_counter()
        daemon.post(body)
        return time.perf_counter() - started

    with running(CONFIG | {"input": CONFIG["input"] | {"unit": "u"}}) as daemon:
        post(1)
        for count in (1, 10):
            seconds = np.mean([post(count) for _ in range(20)])
            print(f"A request with {count} s of rows: {seconds:.2f} s")
        while rows < SNAPSHOT_ROWS - 200:
            post(190)
        print(
            "After {:,} rows: {:,.0f} MB of memory, {:,.0f} MB of disk".format(
                rows, *megabytes(daemon)
            )
        )
        daemon.kill()
        started = time.perf_counter()
        daemon.start()
        print(f"A restart, just before the snapshots: {time.perf_counter() - started:.0f} s")
        print(f"The request that holds them: {max(post(10) for _ in range(25)):.0f} s")
        print("Then: {:,.0f} MB of memory, {:,.0f} MB of disk".format(*megabytes(daemon)))


if __name__ == "__main__":
    main()
