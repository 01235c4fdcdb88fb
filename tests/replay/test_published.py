"""Public data with published answers."""

import csv

import pytest
from support import ROOT

from farwatch import replay_logs


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_tennessee_eastman_missed_detection_rates(data):
    report = replay_logs(ROOT / "configs/tennessee-eastman.yaml", data / "tep/scores.csv")
    ours = {(m["monitor"], f["fault"]): f["mar"] for m in report["monitors"] for f in m["faults"]}
    published = {
        (row["statistic"], row["fault"]): float(row["value"])
        for row in table(data / "tep/published.csv")
        if (row["paper"], row["method"], row["metric"]) == ("Russell2000", "PCA", "MDR")
    }
    assert len(published) == 42
    assert ours == pytest.approx(published, abs=0.002)


def test_skab_leaderboard(data):
    published = table(data / "skab/published.csv")
    config = {
        "input": {"time": "datetime", "unit": "file", "label": "anomaly"},
        "monitors": {row["column"]: {} for row in published},
    }
    report = replay_logs(config, data / "skab/predictions.csv")
    totals = [monitor["total"] for monitor in report["monitors"]]
    ours = [[round(x, 2) for x in (t["f1"], 100 * t["far"], 100 * t["mar"])] for t in totals]
    assert len(ours) == 8
    assert ours == [
        [float(row[k]) for k in ("f1", "far_percent", "mar_percent")] for row in published
    ]


@pytest.mark.parametrize("index", range(3))
def test_nab_counts(data, tmp_path, index):
    row = table(data / "nab/published.csv")[index]
    header, *lines = (data / "nab" / row["file"]).read_text().splitlines()
    (tmp_path / "log.csv").write_text("\n".join([header, *lines[int(row["rows_left_out"]) :]]))
    config = {
        "input": {"time": "timestamp", "label": "label"},
        "monitors": {"anomaly_score": {"threshold": row["threshold"], "alarm_when": "at_least"}},
    }
    total = replay_logs(config, tmp_path / "log.csv")["streams"][0]["total"]
    assert all(total[key] == int(row[key]) for key in ("tp", "fp", "fn", "tn"))


def test_bibmon_reads_as_it_is(data):
    config = {"input": {"time": ""}, "monitors": {"tag*": {"threshold": 3}}}
    report = replay_logs(config, data / "bibmon/real_process_data.csv")
    assert sum(stream["skipped"]["bad_score"] for stream in report["streams"]) == 498
    spellings = {"Bad": 340, "Inp OutRange": 156, "Scan Timeout": 2}
    for spelling, count in spellings.items():
        assert sum(m["bad_scores"].get(spelling, 0) for m in report["monitors"]) == count


def test_skab_sensor_files_read_as_they_are(data):
    config = {
        "input": {"time": "datetime", "label": "anomaly"},
        "monitors": {"Current": {"threshold": 1}},
    }
    total = replay_logs(config, data / "skab/raw")["streams"][0]["total"]
    rows = []
    for path in (data / "skab/raw").rglob("*.csv"):
        with path.open() as file:
            rows += csv.DictReader(file, delimiter=";")
    pairs = [(float(row["anomaly"]) == 1, float(row["Current"]) > 1) for row in rows]
    kinds = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
    assert {key: total[key] for key in kinds} == {key: pairs.count(k) for key, k in kinds.items()}


def test_braatz_files_know_their_onset(data):
    config = {
        "input": {"unit": "run", "label": "fault"},
        "monitors": {"xmeas_1": {"threshold": 0.3}},
    }
    names = ["d00.dat", "d00_te.dat", "d01.dat", "d01_te.dat"]
    report = replay_logs(config, *(data / "tep/raw" / name for name in names))
    sizes = {
        s["unit"]: (s["total"]["fp"] + s["total"]["tn"], s["total"]["tp"] + s["total"]["fn"])
        for s in report["streams"]
    }
    assert sizes == {"d00": (500, 0), "d00_te": (960, 0), "d01": (0, 480), "d01_te": (160, 800)}
    assert report["streams"][3]["fault_windows"][0]["start"] == 160
