"""Whole-process time and peak memory of `farwatch replay`, on logs written in several ways.

Run: scripts/setup bench && .venv/bin/python scripts/benchmark_replay.py [--rows N ...]
The logs go to the temporary folder, one at a time: about 50 bytes a row.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from benchmark_engine import answer_of, config, plant, polars_answer

STREAMS = 100
FORMS = {
    "CSV": lambda frame, path: frame.write_csv(path, datetime_format="%FT%T"),
    "Parquet": lambda frame, path: frame.write_parquet(path),
    "JSON Lines": lambda frame, path: frame.write_ndjson(path),
    "CSV, semicolons, decimal commas, `21.05.2024`": lambda frame, path: frame.write_csv(
        path, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %T"
    ),
    "CSV, shuffled": lambda frame, path: frame.sample(fraction=1, shuffle=True, seed=0).write_csv(
        path, datetime_format="%FT%T"
    ),
}
SCANS = {
    "CSV": lambda path: pl.scan_csv(path, try_parse_dates=True),
    "Parquet": pl.scan_parquet,
    "JSON Lines": pl.scan_ndjson,
}


def measure(*arguments):
    """Seconds, peak megabytes and the JSON that a fresh Python process prints."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0
    return seconds, usage.ru_maxrss / 1024, json.loads(output)


def compare(rows, forms=FORMS):
    """Each form, with farwatch's seconds and megabytes, and the Polars script's if it has one."""
    with tempfile.TemporaryDirectory() as folder:
        log, settings, answers = Path(folder, "log"), Path(folder, "config.yaml"), set()
        settings.write_text(json.dumps(config(STREAMS)))
        for form in forms:
            # In a process of its own, since a child's peak memory starts at its parent's.
            measure(__file__, "--write", form, log, rows)
            command = "-m", "farwatch", "replay", "-c", settings, log, "--json"
            *ours, report = min((measure(*command) for _ in range(2)), key=lambda run: run[0])
            answers.add(json.dumps(answer_of(report)))
            theirs = None
            if form in SCANS:
                runs = (measure(__file__, "--polars", form, log) for _ in range(2))
                *theirs, answer = min(runs, key=lambda run: run[0])
                answers.add(json.dumps(answer))
            assert len(answers) == 1, (form, answers)
            yield form, ours, theirs


def main(sizes):
    print("| Log | Rows | farwatch | Polars script |\n| --- | --- | --- | --- |")
    for rows in sizes:
        for form, *runs in compare(rows):
            cells = ("{:.1f} s, {:,.0f} MB".format(*run) if run else "" for run in runs)
            print(f"| {form} | {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000])
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--polars", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--streams", type=int, default=STREAMS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        form, path, rows = given.write
        FORMS[form](
            pl.DataFrame(plant(int(rows), given.streams)).with_columns(pl.col("s0").round(4)), path
        )
        print("null")
    elif given.polars:
        form, path = given.polars
        frame = SCANS[form](path).select("unit", "fault", "s0").collect().lazy()
        print(json.dumps(polars_answer(frame, ["s0"], STREAMS)))
    else:
        main(given.rows)
