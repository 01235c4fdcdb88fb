"""`residual` on equipment that drifts, stops and loses sensors, and `probe`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import study_drift
from support.sensors import SENSORS, plant, records

import farwatch as fw


@pytest.fixture
def config(tmp_path):
    scorer = {"type": "residual", "columns": "x*", "model": tmp_path / "s.npz"}
    return {
        "input": {"time": "t", "unit": "u", "label": "y"},
        "scorers": {"s": scorer},
        "monitors": {"s.score": {"threshold": 1}},
    }


def test_real_transformers(data):
    found = [study_drift.on_a_record(pd.read_csv(data / f"ett/ETTh{n}.csv")) for n in (1, 2)]
    assert all(r["far"] <= 0.02 and r["caught"] >= 0.4 and r["far_at_start"] < 0.05 for r in found)
    assert np.mean([r["caught"] for r in found]) >= 0.75


def test_the_price_of_adapting_can_be_set():
    (short, quick), (long, slow), (never, unseen) = map(study_drift.price, ("3d", "30d", 0))
    assert 3 <= short < 30 <= long < 1000 < never
    assert (quick < slow, unseen) == (True, None)


def test_a_shutdown_and_a_stuck_sensor_do_not_spoil_the_model(config):
    training = plant(3000, 1)
    training.loc[500:799, SENSORS] = -40 + 0.01 * training.loc[500:799, SENSORS]
    training.loc[2000:2399, "x4"] = 1.0
    stop, stuck = fw.fit(config, training)["scorers"][0]["abnormal"]
    assert (stop["rows"], stop["reason"], stop["start"]) == (
        300,
        "far from usual",
        "2023-11-15T06:33:20Z",
    )
    assert (stuck["rows"], stuck["reason"], stuck["sensors"]) == (400, "stuck", ["x4"])
    total = fw.replay_logs(config, plant(3000, 2, slice(2800, 3000)))["streams"][0]["total"]
    assert (total["far"] < 0.01, total["fdr"] > 0.95) == (True, True)


def test_the_other_sensors_are_scored_while_one_is_missing(config):
    fw.fit(config, plant(2000, 1))
    frame = plant(2000, 2)
    frame.loc[300:1700, "x0"] = np.nan
    frame.loc[1000:1100, ["x2", "y"]] += [30, 1]
    report = fw.replay_logs(config, frame)
    (stream,) = report["streams"]
    assert (stream["skipped"]["bad_score"], stream["detection"]["detected"]) == (2, 1)
    assert stream["total"]["far"] < 0.02
    assert "without 'x0'" in report["notes"][0]
    frame.loc[1800, SENSORS[:3]] = np.nan
    assert fw.replay_logs(config, frame)["monitors"][0]["bad_scores"]["(no x0)"] == 1


def test_single_rows_take_the_quick_path_to_the_same_report(config, monkeypatch):
    fw.fit(config, plant(800, 1))
    frame, engine, tables = plant(400, 2, slice(200, 230)), fw.Engine.from_config(config), []
    frame.loc[100:110, "x1"], frame.loc[300:, "t"] = np.nan, frame.t[300:] + 9000
    take = engine._take_table
    monkeypatch.setattr(engine, "_take_table", lambda table: tables.append(1) or take(table))
    for row in records(frame):
        engine.update(row)
    assert engine.report() == fw.replay_logs(config, frame)
    assert len(tables) < 40


class TestProbe:
    def test_sizes_are_in_the_sensors_units_and_a_blind_monitor_is_named(self, config):
        def scaled(frame):
            return frame.assign(x5=1000 * frame.x5)

        config["scorers"]["few"] = {"type": "pca", "columns": ["x0", "x1"], "components": 1}
        config["scorers"]["few"]["model"] = config["scorers"]["s"]["model"].with_name("few.npz")
        config["monitors"] |= {
            "few.score": {"threshold": 2},
            "on": {"score": "s.score", "threshold": 0},
        }
        fw.fit(config, scaled(plant(1500, 1)))
        log = scaled(plant(3000, 2, slice(1000, 1300)))
        result = fw.probe(config, log)
        good, few, always_on = result["monitors"]
        assert (good["blind"], few["blind"], always_on["blind"]) == ([], SENSORS[2:], SENSORS)
        assert all(s["stuck"] >= 0.9 and s["drift"] >= s["bias"] for s in good["sensors"])
        assert 50 < good["sensors"][5]["bias"] < 2000 > 2 > good["sensors"][0]["bias"]
        assert "synthetic" in result["notes"][0]
        assert fw.probe(config, log) == result

    def test_the_written_logs_can_be_judged_by_replay(self, config, farwatch, write):
        fw.fit(config, plant(1500, 1))
        config["scorers"]["s"]["model"] = str(config["scorers"]["s"]["model"])
        plant(900, 2).to_csv("log.csv", index=False)
        command = "probe", "-c", write("c.yaml", config), "log.csv", "--write", "out"
        assert "synthetic" in farwatch(*command).out
        farwatch(*command).assert_refused("not empty")
        config["input"].pop("label")
        streams = [
            fw.replay_logs(config, log, faults=log.with_stem(f"{log.stem}-faults"))["streams"][0]
            for log in sorted(Path("out").glob("bias-?.csv"))
        ]
        windows = [window for stream in streams for window in stream["fault_windows"]]
        assert [w["fault"] for w in windows] == [f"synthetic bias of {name}" for name in SENSORS]
        assert all(w["tp"] + w["fn"] == 60 and w["fdr"] > 0.9 for w in windows)
