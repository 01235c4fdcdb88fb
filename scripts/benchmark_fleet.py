"""Whole-process time of `replay --dask` on 100 million rows of 1,000 units, in two layouts."""

import argparse
import json
import tempfile
from pathlib import Path

import polars as pl
from benchmark_engine import config, plant
from benchmark_replay import measure

FILES, UNITS = 40, 1000


def write(folder, layout, rows):
    """Each file has 25 units of its own, or one stretch of time of them all."""
    is_apart = layout == "a file for each plant"
    units = UNITS // FILES if is_apart else UNITS
    frame = pl.DataFrame(plant(rows // FILES, units))
    length = frame["time"].max() - frame["time"].min() + pl.duration(seconds=1)
    for at in range(FILES):
        shift = pl.col("unit") + at * units if is_apart else pl.col("time") + at * length
        frame.with_columns(shift).write_parquet(folder / f"{at}.parquet")


def main(rows):
    print("| Parquet | One process | Dask, one worker | Dask, two workers |")
    for layout in ("a file for each plant", "all units in every file"):
        with tempfile.TemporaryDirectory() as name:
            write(folder := Path(name), layout, rows)
            (settings := folder / "c.yaml").write_text(json.dumps(config(UNITS)))
            command = "-m", "farwatch", "replay", "-c", settings, folder, "--json"
            ways = (), ("--dask", "local:1"), ("--dask", "local:2")
            times, _, reports = zip(*(measure(*command, *way) for way in ways), strict=True)
        assert reports[0] == reports[1] == reports[2]
        print(f"| {layout} | {' | '.join(f'{seconds:.1f} s' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    main(parser.parse_args().rows)
