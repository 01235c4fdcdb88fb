"""roc, calibrate and rule tests."""

import csv
import math

import numpy as np
import pytest
import yaml
from sklearn.metrics import average_precision_score, roc_auc_score
from support import ROOT
from support.plants import random_plant

from farwatch import Engine, calibrate, roc

CONFIG = {"input": {"label": "y"}, "monitors": {"s": {}}}
COUNTS = ("tp", "fp", "fn", "tn")


def with_monitor(**settings):
    return CONFIG | {"monitors": {"s": settings}}


@pytest.mark.parametrize("column", ["a", "b"])
def test_published_roc_tables(farwatch, write, data, column):
    with (data / "roc/published.csv").open() as file:
        published = [row for row in csv.DictReader(file) if row["column"] == column]
    config = write("c.yaml", {"input": {"label": "label"}, "monitors": {column: {}}})
    listed = ",".join(row["threshold"] for row in published)
    result = farwatch(
        "roc", "-c", config, data / "roc/scores.csv", "--json", "--thresholds", listed
    )
    points = result.json["monitors"][0]["points"]
    assert [[p[key] for key in COUNTS] for p in points] == [
        [int(r[key]) for key in COUNTS] for r in published
    ]


@pytest.mark.parametrize("scale", [1, 1e-300])
@pytest.mark.parametrize("alarm_when", ["above", "at_least", "below"])
def test_areas_equal_scikit_learns(scale, alarm_when):
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 0, 0, 1, 2], 3000)
    scores = np.round(rng.normal(size=3000) + labels, 1)
    signed = scale * (-scores if alarm_when == "below" else scores)
    (curve,) = roc(
        with_monitor(alarm_when=alarm_when), {"s": signed, "y": labels}, prevalence=0.01
    )["monitors"]
    for summary, faults in zip([curve, *curve["faults"]], [[1, 2], [1], [2]], strict=True):
        own = np.isin(labels, [0, *faults])
        truth = labels[own] > 0
        assert summary["auc"] == pytest.approx(roc_auc_score(truth, scores[own]))
        assert summary["average_precision"] == pytest.approx(
            average_precision_score(truth, scores[own])
        )
        weights = np.where(truth, 0.01 / truth.sum(), 0.99 / (~truth).sum())
        expected = average_precision_score(truth, scores[own], sample_weight=weights)
        assert summary["average_precision_at_prevalence"] == pytest.approx(expected)
    assert len(curve["points"]) == len(np.unique(scores)) + 1


@pytest.mark.parametrize("seed", range(25))
def test_each_point_is_what_replay_gives(seed, tmp_path):
    plant, rng = random_plant(seed, tmp_path), np.random.default_rng(seed)
    for row in plant.rows:
        row["x"] += [0, round(rng.random(), 1), rng.random()][seed % 3]
    monitor = plant.config["monitors"]["x"] | {"deadband": [0, 0.3][seed % 2], "constraints": []}
    config = plant.config | {"monitors": {"x": monitor}}
    points = roc(config, plant.columns())["monitors"][0]["points"]
    assert (points[0]["tp"], points[0]["fp"], points[-1]["fn"], points[-1]["tn"]) == (0, 0, 0, 0)
    for point in points[:: len(points) // 25 + 1]:
        if point["threshold"] is not None:
            engine = Engine.from_config(
                config | {"monitors": {"x": monitor | {"threshold": point["threshold"]}}}
            )
            engine.update_many(plant.columns())
            total = engine.report()["monitors"][0]["total"]
            assert [point[key] for key in COUNTS] == [total[key] for key in COUNTS]


def test_one_class_and_infinite_scores(farwatch, write):
    write("c.yaml", CONFIG), write("log.csv", "s,y\n1,0\ninf,0\n-inf,0\n")
    (curve,) = farwatch("roc", "-c", "c.yaml", "log.csv", "--json").json["monitors"]
    assert (curve["auc"], curve["average_precision"]) == (None, None)
    assert [(p["threshold"], p["fp"]) for p in curve["points"]] == [
        (math.inf, 0),
        (1, 1),
        (-math.inf, 2),
        (None, 3),
    ]
    assert (
        "Thresholds for s" in farwatch("roc", "-c", "c.yaml", "log.csv", "--prevalence", "1%").out
    )


class TestCalibrate:
    def run(self, farwatch, write, count, label, *options, **monitor):
        write("c.yaml", with_monitor(**monitor))
        write("log.csv", "s,y\n" + "".join(f"{score},{label}\n" for score in range(1, count + 1)))
        return farwatch("calibrate", "-c", "c.yaml", "log.csv", "--independent", *options)

    @pytest.mark.parametrize(
        ("held", "alarm_when", "threshold"),
        [
            ("far", "above", 499),
            ("far", "at_least", 500),
            ("far", "below", 2),
            ("mar", "at_least", 2),
            ("mar", "above", 1),
            ("mar", "at_most", 499),
        ],
    )
    def test_the_exact_order_statistic(self, farwatch, write, held, alarm_when, threshold):
        arguments = farwatch, write, 500, int(held == "mar"), f"--{held}", "1%"
        (result,) = self.run(*arguments, "--json", alarm_when=alarm_when).json["monitors"]
        assert (result["threshold"], result[held], result["feasible"]) == (threshold, 1 / 500, True)
        pasted = self.run(*arguments, alarm_when=alarm_when).out.split("For the config:")[1]
        assert yaml.safe_load(pasted) == {"monitors": {"s": {"threshold": threshold}}}

    def test_too_few_samples(self, farwatch, write):
        self.run(farwatch, write, 298, 0, "--far", "0.01").assert_refused("298", "299")
        assert self.run(farwatch, write, 299, 0, "--far", "0.01").status == 0
        self.run(farwatch, write, 299, 0).assert_refused("--far")

    def gaussians(self, shift):
        labels = np.tile(np.repeat([0, 1], [900, 100]), 200)
        return {
            "s": np.random.default_rng(1).normal(size=len(labels)) + shift * labels,
            "y": labels,
        }

    def test_the_slope_is_the_likelihood_ratio(self):
        (result,) = calibrate(CONFIG, self.gaussians(2), far=0.01)["monitors"]
        assert result["slope"] == pytest.approx(math.exp(2 * result["threshold"] - 2), rel=0.15)

    def test_it_honours_delays_and_deadband(self):
        monitor, table = {"on_delay": 3, "off_delay": 2, "deadband": 0.5}, self.gaussians(3)
        (result,) = calibrate(with_monitor(**monitor), table, far=0.02)["monitors"]
        engine = Engine.from_config(with_monitor(threshold=result["threshold"], **monitor))
        engine.update_many(table)
        (replayed,) = engine.report()["monitors"]
        assert 0.015 < replayed["total"]["far"] == result["far"] < 0.02
        assert replayed["total"]["mar"] == result["mar"]
        assert replayed["detection"]["mean_delay_samples"] == result["mean_delay_samples"]

    def test_limits_that_cannot_both_be_met(self):
        config = with_monitor(
            constraints=[{"metric": "far", "max": "1%"}, {"metric": "fdr", "min": "90%"}]
        )
        assert calibrate(config, self.gaussians(4))["monitors"][0]["feasible"]
        (result,) = calibrate(config, self.gaussians(2))["monitors"]
        assert (result["feasible"], result["breaks"]) == (False, ["fdr"])
        assert result["alternative"]["mar"] == pytest.approx(0.1)
        assert result["alternative"]["far"] == pytest.approx(0.236, abs=0.01)

    def test_a_delay_limit_counts_too(self):
        config = with_monitor(constraints=[{"metric": "delay", "max": 1}])
        assert calibrate(config, self.gaussians(2), far=0.01)["monitors"][0]["breaks"] == ["delay"]


class TestRuleTests:
    def run(self, farwatch, write, series, alerts):
        config = {
            "monitors": {
                "t2": {
                    "score": "T2",
                    "threshold": 5,
                    "constraints": [{"metric": "far", "max": "1%"}],
                }
            }
        }
        tests = {"config": config, "tests": [{"name": "burst", "series": series, "alerts": alerts}]}
        return farwatch("test", write("tests.yaml", tests))

    def test_the_example_passes(self, farwatch):
        assert farwatch("test", ROOT / "configs/tests/tennessee-eastman.yaml").status == 0

    @pytest.mark.parametrize(
        ("alerts", "status", "words"),
        [
            ([{"event": "breached", "monitor": "t2", "time": 13}], 0, "1 of 1 test passed"),
            ([{"event": "breached", "time": 12}], 1, "expected, but not raised"),
            ([], 1, "raised, but not expected"),
        ],
    )
    def test_alerts_must_match_exactly(self, farwatch, write, alerts, status, words):
        outcome = self.run(farwatch, write, {"T2": "1*9 _ 9*4"}, alerts)
        assert outcome.status == status
        assert words in outcome.out

    def test_misspellings_are_errors(self, farwatch, write):
        self.run(farwatch, write, {"T3": [1]}, []).assert_refused(
            "tests.yaml:", "Did you mean 'T2'"
        )
        misspelt = [{"event": "breached", "monitor": "t22"}]
        self.run(farwatch, write, {"T2": [1]}, misspelt).assert_refused("Did you mean 't2'")
        self.run(farwatch, write, {"T2": [1], "fault": [0, 0]}, []).assert_refused("length")


def test_a_long_curve_is_thinned_to_exact_points(monkeypatch):
    rng = np.random.default_rng(0)
    table = {"y": np.arange(5000) % 5 == 0}
    table["s"] = rng.normal(table["y"] * 2.0)
    config = {"input": {"label": "y"}, "monitors": {"s": {}}}
    (whole,) = roc(config, table)["monitors"]
    monkeypatch.setattr("farwatch.tuning.curves.MOST_POINTS", 200)
    (thin,) = roc(config, table)["monitors"]
    assert 100 < len(thin["points"]) <= 201
    assert [point for point in whole["points"] if point in thin["points"]] == thin["points"]
    for end in (0, -1):
        assert thin["points"][end] == whole["points"][end]
    assert thin["auc"] == whole["auc"]
