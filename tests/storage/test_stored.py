"""States and model files from earlier versions must open whole, and go on as they would have."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from support.sensors import START
from support.simulated import Bench

import farwatch
from farwatch.core.specs import SECOND
from farwatch.daemon.alerting.history import is_ending
from farwatch.formats.times import ticks_of

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
PLANTS = [plant for folder in FORMATS for plant in sorted(folder.glob("plant-*"))]


def assert_holds(expected, actual):
    """Later versions may add keys and notes, and other processors may round differently."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            if key == "notes":
                assert set(value) <= set(actual[key])
            else:
                assert_holds(value, actual[key])
    elif isinstance(expected, list):
        for pair in zip(expected, actual, strict=True):
            assert_holds(*pair)
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


def take_exact_delays(expected, actual, step):
    """Format 1 measured a delay from grid point to grid point. It now goes by each value's time."""
    if isinstance(expected, list):
        for pair in zip(expected, actual, strict=True):
            take_exact_delays(*pair, step)
    elif isinstance(expected, dict):
        for key, value in expected.items():
            is_delay = key == "value" and expected.get("metric") == "delay"
            if value is not None and (is_delay or key.endswith("delay_seconds")):
                assert abs(value - actual[key]) < step
                expected[key] = actual[key]
            else:
                take_exact_delays(value, actual[key], step)


def assert_goes_on(expected, daemon):
    """A later version may be quicker to drop the alerts that ended before its oldest rows."""
    actual, units = daemon.report(), daemon.worker.state.units
    last = {alert["episode"]: alert for alert in expected["alerts"]}
    dropped = last.keys() - {alert["episode"] for alert in actual["alerts"]}
    for alert in map(last.get, dropped):
        assert is_ending(alert)
        assert ticks_of(alert["time"]) <= units[alert["unit"]].record.base
    if grid := daemon.config.input.resample:
        for part in ("streams", "monitors"):
            take_exact_delays(expected[part], actual[part], grid.every / SECOND)
    kept = [alert for alert in expected["alerts"] if alert["episode"] not in dropped]
    assert_holds(expected | {"alerts": kept}, actual)


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_it_opens_and_goes_on(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    expected = json.loads(Path("expected.json").read_text())
    scores = farwatch.score("config.yaml", expected["rows"])
    assert_holds(expected["scores"], {column: line[-3:] for column, line in scores.items()})

    daemon = Bench(Path.cwd(), yaml.safe_load(Path("config.yaml").read_text()))
    assert_holds(expected["report"], daemon.report())
    daemon.post(expected["rows"])
    daemon.put("late", fault="jam", start=START + 27_000, end=START + 27_600)
    assert_goes_on(expected["later"], daemon)
    daemon.store.close()


@pytest.mark.parametrize("stored", PLANTS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_plant_opens_whole_and_pages_nobody(stored, tmp_path):
    expected = json.loads((stored / "expected.json").read_text())
    daemon = Bench(shutil.copytree(stored, tmp_path / "copy"), expected["config"])
    assert_holds(expected["report"], daemon.report())
    assert len(daemon.events()) == len(expected["report"]["alerts"])
    daemon.post(expected["rows"])
    assert_goes_on(expected["later"], daemon)
    daemon.store.close()
