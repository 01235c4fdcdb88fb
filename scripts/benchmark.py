"""Every speed target, measured beside its peers in one run. It takes about ten minutes.

Run: scripts/setup bench test && .venv/bin/python scripts/benchmark.py [PART ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import benchmark_daemon
import benchmark_engine
import benchmark_replay
import benchmark_roc

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("FARWATCH_DATA", ROOT.parent / "shared" / "data"))
MET = {True: "yes", False: "**no**", None: ""}


def start_up():
    def seconds(*arguments, **settings):
        command, started = [sys.executable, "-m", "farwatch", *arguments], time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=os.environ | settings)
        return time.perf_counter() - started

    replay = "replay", "-c", ROOT / "configs/tennessee-eastman.yaml", DATA / "tep/scores.csv"
    for what, arguments, most in (
        ("`--help`", ["--help"], 0.3),
        ("Tennessee Eastman replay", replay, 2),
    ):
        best = min(seconds(*arguments) for _ in range(4))
        yield what, f"{best:.2f} s", "", f"{most} s", best <= most
    with tempfile.TemporaryDirectory() as empty:
        first = seconds(*replay, NUMBA_CACHE_DIR=empty)
    yield "the same, with the one-time compile", f"{first:.1f} s", "", "20 s", first < 20


def replay():
    for form, (seconds, peak), theirs in benchmark_replay.compare(50_000_000, ("CSV", "Parquet")):
        ours, ratio = f"{seconds:.1f} s, {peak:.0f} MB", theirs[0] / seconds
        peer = f"Polars {theirs[0]:.1f} s, {theirs[1]:,.0f} MB ({ratio:.1f}x)"
        yield (
            f"`replay`, 50 million rows of {form}",
            ours,
            peer,
            "2x, 600 MB",
            ratio >= 2 and peak < 600,
        )


def daemon():
    rate = benchmark_daemon.batches()
    yield "daemon, batches", f"{round(rate, -3):,.0f} samples/s", "", "500,000", rate >= 500_000
    rate = benchmark_daemon.single_rows()
    yield (
        "daemon, single rows from 32 clients",
        f"{round(rate, -1):,.0f} requests/s",
        "",
        "2,000",
        rate >= 2000,
    )
    day, month = benchmark_daemon.recount()
    yield (
        "a fault window 1 day back, of 30",
        f"{day:.2f} s (30 days back: {month:.2f} s)",
        "",
        "1 s",
        day < 1,
    )
    for units, monitors in ((100, 100), (1, 10_000), (10_000, 1)):
        found = benchmark_daemon.many_streams(units, monitors)
        ours = "{megabytes:,.0f} MB; `/metrics` {metrics:.2f} s; overview {overview:.2f} s; "
        ours += "restart {restart:.1f} s"
        is_met = (
            found["megabytes"] < 1000
            and max(found["metrics"], found["overview"], found["restart"] / 10) < 1
        )
        what = f"daemon, {units:,} x {monitors:,} units x monitors"
        yield what, ours.format(**found), "", "1 GB; 1 s; 1 s; 10 s", is_met


def engine():
    for what, speeds in benchmark_engine.measure():
        ours = speeds.pop("farwatch")
        least = {"Polars": 2, "river": 1}
        peers = ", ".join(
            f"{name} {speed:.3g} ({ours / speed:.1f}x)" for name, speed in speeds.items()
        )
        target = ", ".join(dict.fromkeys(f"{least[name]}x" for name in speeds))
        yield (
            what,
            f"{ours:.3g} M/s",
            peers,
            target,
            all(ours >= least[n] * s for n, s in speeds.items()) if speeds else None,
        )


def roc():
    ours, theirs = benchmark_roc.measure()
    peer = f"scikit-learn {theirs:.1f} s ({theirs / ours:.1f}x)"
    yield "`roc`, 10 million scores", f"{ours:.1f} s", peer, "2x", theirs >= 2 * ours


if __name__ == "__main__":
    # Whole processes go first, since a child's peak memory starts at its parent's.
    parts = {part.__name__: part for part in (start_up, replay, daemon, engine, roc)}
    print("| What | farwatch | Peers | Target | Met |\n| --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or parts:
        for *cells, is_met in parts[name]():
            print(f"| {' | '.join(cells)} | {MET[is_met]} |", flush=True)
