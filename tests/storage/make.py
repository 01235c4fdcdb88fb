"""Writes a state and model files for `test_stored.py`, with what must come of them.

Run it once for each new format, into a new folder, and never again for one that is there:
.venv/bin/python tests/storage/make.py tests/storage/format-N
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.plants import random_plant
from support.sensors import KINDS, SENSORS, START, plant, records
from support.simulated import Bench

import farwatch
from farwatch.daemon import export
from farwatch.daemon.ingest import snapshots

LIMITS = [{"metric": "far", "max": "1%"}, {"metric": "mar", "max": "10%", "per": "fault_window"}]
CONFIG = {
    "input": {"time": "t", "unit": "u"},
    "faults": {"settle": "5min"},
    "daemon": {"retention": "3h"},
    "scorers": {name: KINDS[name] | {"columns": SENSORS} for name in list(KINDS)[:-1]},
    "defaults": {"constraints": LIMITS, "window": 100},
    "monitors": {"residual.score": {"threshold": 1}, "x2": {"threshold": 3, "window": "2h"}},
}
SEEDS = (30, 34, 38)


def main(folder):
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG, sort_keys=False))
    (folder / "fit.yaml").write_text(
        yaml.safe_dump(CONFIG | {"input": {"time": "t", "label": "y"}})
    )
    farwatch.fit(folder / "fit.yaml", plant(700, 1, slice(500, 700)))
    (folder / "fit.yaml").unlink()

    # Snapshots come early, so that the oldest rows are gone and a snapshot stands for them.
    usual, snapshots.SNAPSHOT_ROWS = snapshots.SNAPSHOT_ROWS, 150
    rows, scorers = records(plant(560, 2, slice(100, 150)).drop(columns="y")), CONFIG["scorers"]
    located = {name: s | {"model": folder / f"{name}.npz"} for name, s in scorers.items()}
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Bench(Path(scratch), CONFIG | {"scorers": located})
        daemon.put("first", fault="leak", start=START + 6000, end=START + 9000)
        for first in range(0, 500, 50):
            daemon.post(rows[first : first + 50])
        assert daemon.worker.state.units["a"].record.base > START * 10**6
        snapshots.SNAPSHOT_ROWS = usual
        export.backup(daemon.config, folder / "state")
        expected = {"report": daemon.report(), "rows": rows[500:]}
        daemon.post(rows[500:])
        daemon.put("late", fault="jam", start=START + 27_000, end=START + 27_600)
        expected["later"] = daemon.report()
    scores = farwatch.score(folder / "config.yaml", rows[500:])
    expected["scores"] = {column: line[-3:].tolist() for column, line in scores.items()}
    (folder / "expected.json").write_text(json.dumps(expected))
    snapshots.SNAPSHOT_ROWS = 20
    for seed in SEEDS:
        write_plant(folder / f"plant-{seed}", seed)


def write_plant(folder, seed):
    """A random plant, stopped two thirds of the way through, when its first rows are gone."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        made = random_plant(seed, Path(scratch))
        config, rows = _laid_out(made, seed)
        daemon, cut = Bench(Path(scratch), config), 2 * len(rows) // 3
        for index, (start, end, fault, name) in enumerate(made.logged or []):
            daemon.put(str(index), fault=fault, start=start, end=end, unit=name)
        for first in range(0, cut, 10):
            daemon.post(rows[first : min(first + 10, cut)])
        daemon.wait(5000)  # so that its streams are stale
        export.backup(daemon.config, folder / "state")
        expected = {"config": config, "report": daemon.report(), "rows": rows[cut:]}
        daemon.store.close()
        daemon = Bench(shutil.copytree(folder, Path(scratch, "copy")), config)  # as the test does
        daemon.report()
        daemon.post(rows[cut:])
        expected["later"] = daemon.report()
        daemon.store.close()
    (folder / "expected.json").write_text(json.dumps(expected))


def _laid_out(made, seed):
    """Wide, long or on a grid, by turns."""
    faults = {key: value for key, value in made.config["faults"].items() if key != "file"}
    config = made.config | {"faults": faults | {"settle": "9s"}, "daemon": {"retention": "30s"}}
    rng = random.Random(seed)
    rows = [
        {key: rng.choice([None, "Bad"]) if value != value else value for key, value in row.items()}
        for row in {(row["unit"], row["time"]): row for row in made.rows}.values()
    ]
    if seed % 3:
        grid = {"resample": {"every": "2s", "max_hold": "20s"}} if seed % 3 == 2 else {}
        config["input"] |= {"tag": "tag", "value": "value", **grid}
        rows = [row | {"tag": tag, "value": row[tag]} for row in rows for tag in "xy"]
    return config, rows


if __name__ == "__main__":
    main(Path(sys.argv[1]))
