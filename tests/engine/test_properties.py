"""The engine against an independent recount, and against itself under every way of feeding it."""

import json
import pickle
import random
from collections import Counter
from datetime import datetime

import numpy as np
import pytest
from support.plants import random_plant
from support.recount import Recount
from support.subset import assert_subset

import farwatch
from farwatch import Engine


def fed(plant):
    engine = Engine.from_config(plant.config)
    engine.update_many(plant.columns())
    return engine


def assert_recounted(report, stream, recount):
    assert_subset(recount.stream(), stream)

    events, states = recount.alerts()
    raised = [
        (
            datetime.fromisoformat(alert["time"]).timestamp(),
            None if alert["event"] == "missed" else alert["constraint"],
            alert["fault"],
            alert["event"],
        )
        for alert in report["alerts"]
        if (alert["monitor"], alert["unit"]) == (stream["monitor"], stream["unit"])
    ]
    assert Counter(raised) == Counter(events)
    reported = {(c["name"], c["fault"]): c["state"] for c in stream["constraints"]}
    assert {key: reported[key] for key in states} == states


@pytest.mark.parametrize("seed", range(400))
def test_engine_equals_a_slow_recount(seed, tmp_path):
    plant = random_plant(seed, tmp_path)
    report = fed(plant).report()
    for stream in report["streams"]:
        name, unit = stream["monitor"], stream["unit"]
        rows = [(r["time"], r[name], r.get("label", "0")) for r in plant.rows if r["unit"] == unit]
        logged = plant.logged and [w[:3] for w in plant.logged if w[3] in (None, unit)]
        recovery, lead = (plant.config["faults"].get(key, 0) for key in ("recovery", "lead"))
        recount = Recount(rows, plant.config["monitors"][name], logged, recovery, lead)
        assert_recounted(report, stream, recount)
    assert len({alert["id"] for alert in report["alerts"]}) == len(report["alerts"])


@pytest.mark.parametrize("seed", range(80))
def test_batches_change_nothing(seed, tmp_path):
    plant, rng = random_plant(seed, tmp_path), random.Random(seed)
    whole = fed(plant).report()

    engine, raised, rows = Engine.from_config(plant.config), [], plant.rows
    while rows:
        size = rng.choice([1, 2, 7, 50])
        raised += engine.update_many(plant.columns(rows[:size]))
        engine.report()  # looking changes nothing either
        rows = rows[size:]
    assert engine.report() == whole
    assert sorted(raised, key=lambda a: a["id"]) == sorted(whole["alerts"], key=lambda a: a["id"])

    engine = Engine.from_config(plant.config)
    raised = [alert for row in plant.rows for alert in engine.update(row)]
    assert engine.report() == whole
    assert sorted(raised, key=lambda a: a["id"]) == sorted(whole["alerts"], key=lambda a: a["id"])


@pytest.mark.parametrize("seed", range(80))
def test_saved_streams_carry_on_in_another_engine(seed, tmp_path):
    plant = random_plant(seed, tmp_path)
    cut = random.Random(seed).randrange(1, len(plant.rows))
    if isinstance(lead := plant.config["faults"].get("lead"), int):
        plant.config["faults"]["lead"] = f"{lead}s"  # a lead of rows holds samples back
    first = Engine.from_config(plant.config)
    first.update_many(plant.rows[:cut])
    second = Engine.from_config(plant.config)
    for stream in reversed(first.report()["streams"]):
        saved = first.save_stream(stream["monitor"], stream["unit"])
        second.restore_stream(json.loads(json.dumps(saved, allow_nan=False)))
    second.update_many(plant.rows[cut:])
    whole, resumed = fed(plant).report(), second.report()
    assert resumed["streams"] == whole["streams"]
    assert resumed["alerts"] == whole["alerts"]


def test_an_engine_can_be_pickled(tmp_path):
    plant = random_plant(3, tmp_path)
    engine = Engine.from_config(plant.config)
    for row in plant.rows[:15]:
        engine.update(row)
    engine = pickle.loads(pickle.dumps(engine))
    for row in plant.rows[15:]:
        engine.update(row)
    assert engine.report() == fed(plant).report()


@pytest.mark.parametrize("seed", range(40))
def test_replay_of_shuffled_overlapping_files_equals_the_engine(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("farwatch.replay.sorting.RUN_BYTES", 2000)
    monkeypatch.setattr("farwatch.replay.sorting._FENCES_PER_RUN", 8)
    monkeypatch.setattr("farwatch.formats.text.BLOCK_BYTES", 300)
    plant, rng = random_plant(seed, tmp_path), random.Random(seed)
    plant.rows = list({(row["unit"], row["time"]): row for row in plant.rows}.values())
    third = len(plant.rows) // 3
    for name, rows in (("a.csv", plant.rows[: 2 * third]), ("b.csv", plant.rows[third:])):
        lines = [",".join(map(str, row.values())) for row in rng.sample(rows, len(rows))]
        (tmp_path / name).write_text("\n".join([",".join(rows[0]), *lines]))
    report = farwatch.replay_logs(plant.config, tmp_path / "b.csv", tmp_path / "a.csv")
    repeated = [s["skipped"].pop("repeated") for s in report["streams"] if s["monitor"] == "x"]
    assert sum(repeated) == third
    expected = fed(plant).report()
    for stream in expected["streams"]:
        del stream["skipped"]["repeated"]
    assert_subset(expected["streams"], report["streams"])
    assert report["alerts"] == expected["alerts"]


@pytest.mark.parametrize("seed", range(5))
def test_totals_agree_with_scikit_learn_and_river(seed):
    from river import metrics as river
    from sklearn import metrics as sklearn

    rng = np.random.default_rng(seed)
    truth = rng.random(2000) < rng.uniform(0.05, 0.6)
    scores = rng.normal(size=2000) + truth
    engine = Engine.from_config({"input": {"label": "y"}, "monitors": {"s": {"threshold": 1}}})
    engine.update_many({"s": scores, "y": truth})
    total, alarms = engine.report()["monitors"][0]["total"], scores > 1

    counts = sklearn.confusion_matrix(truth, alarms).ravel().tolist()
    assert [total[key] for key in ("tn", "fp", "fn", "tp")] == counts
    peers = {
        "fdr": (sklearn.recall_score, river.Recall()),
        "precision": (sklearn.precision_score, river.Precision()),
        "accuracy": (sklearn.accuracy_score, river.Accuracy()),
        "f1": (sklearn.f1_score, river.F1()),
    }
    for name, (function, metric) in peers.items():
        for pair in zip(truth.tolist(), alarms.tolist(), strict=True):
            metric.update(*pair)
        assert total[name] == pytest.approx(function(truth, alarms)) == pytest.approx(metric.get())


def test_memory_is_bounded_by_the_windows():
    constraints = [
        {"metric": "far", "max": "90%"},
        {"metric": "far", "name": "n", "max": "90%", "window": 500},
    ]
    engine = Engine.from_config(
        {
            "input": {"time": "t", "time_format": "epoch_s"},
            "monitors": {"s": {"threshold": 0, "window": "10min", "constraints": constraints}},
        }
    )
    rng, sizes = np.random.default_rng(0), []
    for start in range(0, 1_000_000, 100_000):
        engine.update_many({"t": np.arange(start, start + 100_000), "s": rng.normal(size=100_000)})
        sizes.append(sum(table.nbytes for table in engine._state.monitors["s"].tables))
    assert sizes[-1] == sizes[0] < 100_000


@pytest.mark.parametrize("seed", range(8))
def test_long_calm_runs_equal_a_slow_recount(seed):
    """Units take turns and errors are rare, so most rows take the short cuts."""
    rng, rows, units = np.random.default_rng(seed), 2400, 1 + seed % 3
    times = rng.choice([1, 30, 170], rows, p=[0.99, 0.007, 0.003]).cumsum()
    labels = np.where(np.arange(rows) % 800 > 600, "a", "0")
    scores = rng.normal(5.0 * (labels == "a"))
    limit = {"max": "0.02", "false_alert_every": 10**15, "keep_firing_for": seed % 2 * 20}
    monitor = {
        **{"threshold": 2.2, "alarm_when": "above", "on_delay": 1, "off_delay": 1, "deadband": 0},
        **{"detects": ["*"], "window": "400s"},
        "constraints": [
            {"name": "far", "metric": "far", "min_samples": 5 * seed + 1, **limit},
            {"name": "short", "metric": "far", "window": "200s", "for": 3, **limit},
            {"name": "mar", "metric": "mar", "per": "fault", "grace": seed % 3, **limit},
        ],
    }
    given = {"time": "t", "time_format": "epoch_s", "unit": "u", "label": "y"}
    engine = Engine.from_config({"input": given, "monitors": {"s": monitor}})
    engine.update_many({"t": times, "u": np.arange(rows) % units, "y": labels, "s": scores})
    report, every = engine.report(), list(zip(times.tolist(), scores, labels, strict=True))
    assert report["alerts"]
    for unit, stream in enumerate(report["streams"]):
        assert_recounted(report, stream, Recount(every[unit::units], monitor, None, None))
