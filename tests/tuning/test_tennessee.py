"""Scorers on the public sensor data, against published figures."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import study_residual

import farwatch as fw
from farwatch.formats.tennessee import SENSORS
from farwatch.tuning.tennessee import read, threshold_for


@pytest.fixture
def published(data):
    table = pd.read_csv(data / "tep/published.csv")

    def published(*key):
        rows = table[(table[["paper", "method", "statistic", "metric"]] == list(key)).all(axis=1)]
        return dict(zip(rows.fault.astype(str), rows.value, strict=True))

    return published


def by_fault(data, config, column, threshold, rate):
    config = config | {"monitors": {column: {"threshold": threshold}}}
    report = fw.replay_logs(config, data / "tep/raw/d??_te.dat")
    return {fault["fault"]: fault[rate] for fault in report["monitors"][0]["faults"]}


def fit(data, tmp_path, first_row=0, **scorer):
    config = {"scorers": {"s": {"model": str(tmp_path / "s.npz"), "columns": "x*", **scorer}}}
    training = read(data / "tep/raw/d00.dat", SENSORS)[first_row:].scores
    fw.fit(config, training)
    normal = fw.score(config, read(data / "tep/raw/d00_te.dat", SENSORS).scores)
    return config | {"input": {"unit": "run", "label": "fault"}}, normal


def test_russell_2000_pca(data, tmp_path, published):
    config, normal = fit(data, tmp_path, 20, type="pca", components=11)
    for column, statistic in (("s.t2", "T2"), ("s.q", "Q")):
        ours = by_fault(data, config, column, threshold_for(normal[column], 0.01), "mar")
        assert ours == pytest.approx(published("Russell2000", "PCA", statistic, "MDR"), abs=0.002)


def test_russell_2000_cva(data, tmp_path, published):
    config, normal = fit(data, tmp_path, 20, type="cva", components=29)
    ours = by_fault(data, config, "s.q", threshold_for(normal["s.q"], 0.01), "mar")
    theirs = published("Russell2000", "CVA", "Tr2", "MDR")
    # Unlike for PCA, the recipe behind these four figures is not known in full.
    assert {fault: ours[fault] for fault in theirs} == pytest.approx(theirs, abs=0.01)


def test_yin_2012_pca(data, tmp_path, published):
    config, _ = fit(data, tmp_path, type="pca", components=9, columns=SENSORS[:22] + SENSORS[41:])
    # The paper prints 41.13% for fault 19, where its own recipe gives 42.13%.
    theirs = published("Yin2012", "PCA", "any", "FDR") | {"19": 0.4213}
    assert by_fault(data, config, "s.score", 1, "fdr") == pytest.approx(theirs, abs=0.00006)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_residual_meets_its_targets(data, noise):
    result = study_residual.tennessee(data, noise, noise)
    assert result["fdr"].mean() >= (0.87 if noise else 0.92)
    assert result["far"] <= 0.01
    assert np.median(result["lingers"]) <= 30


def test_a_historian_export_can_be_fitted(data, tmp_path):
    log = data / "bibmon/real_process_data.csv"
    config = {
        "input": {"time": ""},
        "scorers": {"s": {"type": "residual", "model": str(tmp_path / "s.npz")}},
        "monitors": {"s.score": {"threshold": 1}},
    }
    assert "never changes" in fw.fit(config, log)["scorers"][0]["left_out"].values()
    assert fw.replay_logs(config, log)["streams"][0]["total"]["far"] <= 0.005


def test_bench(data, farwatch, write, published):
    config = write("c.yaml", {"scorers": {"r": {"type": "residual"}}})
    command = "bench", "tep", data / "tep/raw", "-c", config, "--scores", data / "tep/scores.csv"
    rows = list(csv.DictReader(io.StringIO(farwatch(*command, "--format", "csv").out)))
    assert {row["detector"] for row in rows} == {"r", "T2", "Q"}
    assert all(0.009 < float(row["far_set"]) <= 0.01 for row in rows)
    ours = {row["fault"]: 1 - float(row["fdr"]) for row in rows if row["detector"] == "Q"}
    assert ours == pytest.approx(published("Russell2000", "PCA", "Q", "MDR"), abs=0.002)
    assert "| Fault | r | T2 | Q |" in farwatch(*command, "--format", "markdown").out
    farwatch("bench", "tep", ".").assert_refused("d00.dat", "github.com")
    write("few.csv", "run,mine\nd00_te,1\n")
    farwatch(*command, "--scores", "few.csv").assert_refused("run d00_te has 1 rows")


def test_bench_has_every_unsupervised_scorer(data, farwatch):
    result = farwatch("bench", "tep", data / "tep/raw", "--format", "json").json
    means = {detector["detector"]: detector["mean_fdr"] for detector in result["detectors"]}
    assert {name.partition(".")[0] for name in means} == {"pca", "dpca", "cva", "hst", "residual"}
    assert max(means, key=means.get) == "residual"
