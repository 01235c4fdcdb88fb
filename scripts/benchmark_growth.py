"""Time and peak memory of a replay, at ten times the rows, streams, fault windows and alerts."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from benchmark_replay import measure

BASE = {"rows": 4_000_000, "streams": 1000, "fault windows": 20_000, "alerts": 20_000}


def write(folder, rows, streams, windows, alerts):
    """Each lone false alarm gives a `breached` and a `resolved`."""
    step, unit = np.divmod(np.arange(rows), streams)
    place = unit * (rows // streams) + step
    fault = place % (rows // windows) < 2
    score = fault | (place % (2 * rows // alerts) == 5)
    table = {"t": 1_700_000_000 + step, "u": unit, "y": fault, "s": score.astype(np.int8)}
    pl.DataFrame(table).write_parquet(folder / "log.parquet")
    limit = {"metric": "far", "max": 0, "window": 2, "keep_firing_for": 0}
    config = {
        "input": {"time": "t", "unit": "u", "label": "y"},
        "monitors": {"s": {"constraints": [limit]}},
    }
    (folder / "c.yaml").write_text(json.dumps(config))


def growth():
    """By what was multiplied: seconds, megabytes, and the report's windows and alerts."""
    results = {}
    with tempfile.TemporaryDirectory() as name:
        for grown in (None, *BASE):
            measure(
                __file__, name, *(size * (10 if key == grown else 1) for key, size in BASE.items())
            )
            seconds, peak, report = measure(
                "-m", "farwatch", "replay", "-c", f"{name}/c.yaml", f"{name}/log.parquet", "--json"
            )
            windows = report["monitors"][0]["detection"]["windows"]
            results[grown or "nothing"] = seconds, peak, windows, len(report["alerts"])
    return results


if __name__ == "__main__":
    if sys.argv[1:]:
        write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
        print("null")
    else:
        print(
            "| Ten times the | Time | Memory | Fault windows | Alerts |",
            "| --- " * 5 + "|",
            sep="\n",
        )
        for grown, (seconds, peak, windows, alerts) in growth().items():
            print(f"| {grown} | {seconds:.1f} s | {peak:,.0f} MB | {windows:,} | {alerts:,} |")
