"""A batch plant's year on a simulated clock, and one correction among many fault windows."""

import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.simulated import Bench

from farwatch.daemon.api import metrics, views

BATCHES, ROWS, HOUR = 200, 100, 3600
LIMITS = [{"metric": "far", "max": "1%"}, {"metric": "mar", "max": "10%"}]
CONFIG = {
    "input": {"time": "t", "unit": "u"},
    "faults": {"settle": "1h"},
    "daemon": {"retention": "7d", "retire_after": "2h"},
    "monitors": {"s": {"threshold": 3, "constraints": LIMITS, "stale_after": "1d"}},
}


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def scrape(daemon):
    metrics.exposition(daemon.read(views.summaries), daemon.status() | {"sinks": [], "sources": []})


def year(folder, days):
    daemon = Bench(folder, CONFIG)
    print("| Day | Units | Memory | Disk | Restart | `/metrics` |", "| --- " * 6 + "|", sep="\n")
    for day in range(1, days + 1):
        for shift in range(4):
            daemon.wait(6 * HOUR)
            names = [f"{day}-{shift}-{n}" for n in range(BATCHES // 4)]
            daemon.put(names[0], fault="leak", start=daemon.now - 20, end=daemon.now, unit=names[0])
            times = range(int(daemon.now) - ROWS, int(daemon.now))
            daemon.post([{"t": t, "u": name, "s": t % 97 / 40} for name in names for t in times])
        if day in (10, 100, days):
            restart, metric = timed(daemon.restart), timed(lambda: scrape(daemon))
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            disk = (folder / "state/farwatch.db").stat().st_size >> 20
            cells = day, f"{day * BATCHES:,}", f"{memory} MB", f"{disk} MB", f"{restart:.2f} s"
            print("", *cells, f"{metric:.3f} s", "", sep=" | ", flush=True)
    print(f"The whole report takes {timed(daemon.report):.1f} s.")


def windows(folder):
    daemon = Bench(folder, CONFIG | {"daemon": {}, "faults": {"settle": "10min"}})
    start, file = int(daemon.now) - HOUR, folder / "faults.csv"
    lines = (f"{start - 60 * n},{start - 60 * n + 30},leak\n" for n in range(-50, 9950))
    file.write_text("start,end,fault\n" + "".join(lines))
    daemon.reload(CONFIG | {"daemon": {}, "faults": {"settle": "10min", "file": file}})
    daemon.do(lambda state: state.truth.read_file())
    daemon.post([{"t": start + t, "u": unit, "s": 0} for unit in range(100) for t in range(HOUR)])
    for what, time_ in (("pending", start + HOUR - 60), ("counted", start + 60)):
        seconds = timed(lambda t=time_: daemon.put(str(t), fault="jam", start=t, end=t + 10))
        print(f"A PUT among {what} samples, with 10,000 windows and 100 units: {seconds:.2f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        year(Path(first), int(sys.argv[1]) if sys.argv[1:] else 365)
        windows(Path(second))
