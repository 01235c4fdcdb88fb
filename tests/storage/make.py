"""Writes a state and model files for `test_stored.py`, with what must come of them.

Run it once for each new format, into a new folder, and never again for one that is there:
.venv/bin/python tests/storage/make.py tests/storage/format-N
"""

import json
import sys
import tempfile
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.sensors import KINDS, SENSORS, START, plant, records
from support.simulated import Bench

import farwatch
from farwatch.daemon import export, unit

LIMITS = [{"metric": "far", "max": "1%"}, {"metric": "mar", "max": "10%", "per": "fault_window"}]
CONFIG = {
    "input": {"time": "t", "unit": "u"},
    "faults": {"settle": "5min"},
    "daemon": {"retention": "3h"},
    "scorers": {name: KINDS[name] | {"columns": SENSORS} for name in list(KINDS)[:-1]},
    "defaults": {"constraints": LIMITS, "window": 100},
    "monitors": {"residual.score": {"threshold": 1}, "x2": {"threshold": 3, "window": "2h"}},
}


def main(folder):
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG, sort_keys=False))
    (folder / "fit.yaml").write_text(
        yaml.safe_dump(CONFIG | {"input": {"time": "t", "label": "y"}})
    )
    farwatch.fit(folder / "fit.yaml", plant(700, 1, slice(500, 700)))
    (folder / "fit.yaml").unlink()

    # Snapshots come early, so that the oldest rows are gone and a snapshot stands for them.
    usual = unit.SNAPSHOT_ROWS, unit.FEWEST_SNAPSHOT_ROWS
    unit.SNAPSHOT_ROWS = unit.FEWEST_SNAPSHOT_ROWS = 150
    rows, scorers = records(plant(560, 2, slice(100, 150)).drop(columns="y")), CONFIG["scorers"]
    located = {name: s | {"model": folder / f"{name}.npz"} for name, s in scorers.items()}
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Bench(Path(scratch), CONFIG | {"scorers": located})
        daemon.put("first", fault="leak", start=START + 6000, end=START + 9000)
        for first in range(0, 500, 50):
            daemon.post(rows[first : first + 50])
        assert daemon.worker.plant.units["a"].state.base > START * 10**6
        unit.SNAPSHOT_ROWS, unit.FEWEST_SNAPSHOT_ROWS = usual
        export.backup(daemon.config, folder / "state")
        expected = {"report": daemon.report(), "rows": rows[500:]}
        daemon.post(rows[500:])
        daemon.put("late", fault="jam", start=START + 27_000, end=START + 27_600)
        expected["later"] = daemon.report()
    scores = farwatch.score(folder / "config.yaml", rows[500:])
    expected["scores"] = {column: line[-3:].tolist() for column, line in scores.items()}
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
