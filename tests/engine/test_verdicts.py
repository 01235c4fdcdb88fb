"""Limits on events, chance, rank and the results that judge a detector as a whole."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from farwatch import ConfigError, Engine, replay_logs

START, HOUR, DAY = 1_700_000_000, 3600, 86_400


def report_of(scores, labels=0, step=60, units=0, more=(), **monitor):
    size = len(scores)
    config = {"input": {"time": "t", "unit": "u", "label": "y"}, "monitors": {"s": monitor}}
    engine = Engine.from_config(config | dict(more))
    columns = {"y": np.broadcast_to(labels, size), "u": np.broadcast_to(units, size)}
    engine.update_many({"t": START + step * np.arange(size), "s": scores, **columns})
    return engine.report()


def events(report):
    return [alert["event"] for alert in report["alerts"]]


class TestFalseActivations:
    LIMIT = ({"metric": "false_activations", "max": "2/day"},)

    @pytest.mark.parametrize("step", [1, 60, HOUR])
    def test_exactly_at_the_limit_is_no_breach(self, step):
        times = np.arange(0, 30 * DAY, step)
        report = report_of(times % (12 * HOUR) < HOUR, step=step, constraints=self.LIMIT)
        (state,) = report["streams"][0]["constraints"]
        assert (events(report), state["state"], state["value"], state["limit"]) == ([], "ok", 2, 2)

    @pytest.mark.parametrize("step", [10, HOUR])
    def test_a_rise_is_breached_confirmed_and_resolved(self, step):
        times = np.arange(0, 60 * DAY, step)
        every = np.where((times >= 20 * DAY) & (times < 35 * DAY), 2 * HOUR, DAY)
        report = report_of(times % every == 0, step=step, constraints=self.LIMIT)
        assert events(report) == ["breached", "confirmed", "resolved"]
        assert (report["alerts"][0]["errors"], report["alerts"][0]["value"]) == (11, 2.2)
        low, high = report["monitors"][0]["detection"]["false_activations_interval"]
        assert low < report["monitors"][0]["detection"]["false_activations_per_day"] < high

    def test_it_needs_a_time_unit_and_times(self):
        for given, limit in (({"time": "t"}, "2"), ({}, "2/day")):
            constraints = [{"metric": "false_activations", "max": limit}]
            with pytest.raises(ConfigError, match=r"2/day|time column"):
                Engine.from_config(
                    {"input": given, "monitors": {"s": {"constraints": constraints}}}
                )


def test_missed_faults_are_told_and_then_confirmed():
    rows = np.arange(60 * 168)
    labels, limit = rows % 168 < 3, {"metric": "missed_faults", "max": "10%"}
    report = report_of(labels & (rows < 40 * 168), labels, HOUR, constraints=[limit])
    assert events(report)[:4] == ["missed", "missed", "missed", "breached"]
    assert (events(report).count("missed"), "confirmed" in events(report)[:10]) == (20, True)


def test_a_detector_that_caught_nothing_is_missed_whatever_its_limits():
    labels = np.arange(4000) % 1000 // 10 == 50
    for limits in ([], [{"metric": "far", "max": "1%"}], [{"metric": "mar", "max": "1%"}]):
        (monitor,) = report_of(np.zeros(4000), labels, constraints=limits)["monitors"]
        assert (monitor["result"], monitor["reason"]) == ("missed", "caught none of its 4 faults")


def test_standing_and_frozen():
    def result(scores, **monitor):
        return report_of(scores, **monitor)["streams"][0]["result"]

    rows, noise = np.arange(5000), np.random.default_rng(0).normal(size=5000)
    assert [result(rows < hours * 60) for hours in (23, 25, 99)] == [
        "no limits",
        "standing",
        "standing",
    ]
    assert result(rows == 7, threshold=0.5) == "no limits"
    assert result(noise * (rows < 3000), threshold=9) == "frozen"
    assert result(np.zeros(5000), frozen_after="1d") == "frozen"


def test_many_short_runs_cannot_hide_a_bad_rate():
    rows, limit = np.arange(4000), {"metric": "far", "max": "1%"}
    report = report_of(rows % 20 == 3, units=rows // 40, constraints=[limit])
    assert {stream["result"] for stream in report["streams"]} == {"unknown"}
    assert report["monitors"][0]["result"] == "confirmed"


def test_gaps_that_all_detectors_share_are_the_logs():
    engine = Engine.from_config({"input": {"time": "t"}, "monitors": {"a": {}, "b": {}}})
    engine.update_many({"t": START + np.r_[:100, 900:1000], "a": [0] * 200, "b": [0] * 200})
    report = engine.report()
    assert [monitor["result"] for monitor in report["monitors"]] == ["no limits"] * 2
    assert ["all detectors share" in note for note in report["notes"]] == [False, True]


@pytest.mark.parametrize("every", ["1s", "1min", "10min", "1h"])
def test_a_grid_hides_no_alarm(tmp_path, every):
    rng = np.random.default_rng(1)
    starts = START + 1000 * np.arange(1, 200) + rng.integers(0, 900, 199)
    lines = [
        f"{t + d},P,{word}" for t in starts for d, word in ((0, "ALM"), (5, "ACK"), (20, "RTN"))
    ]
    (tmp_path / "log.csv").write_text("\n".join(["t,tag,v", f"{START},P,RTN", *lines]))
    faults = [f"{t - 30},{t + 40}" for t in starts[::10]] + [f"{starts[3] + 30},{starts[3] + 60}"]
    (tmp_path / "faults.csv").write_text("\n".join(["start,end", *faults]))
    config = {
        "input": {"time": "t", "tag": "tag", "value": "v", "resample": {"every": every}},
        "faults": {"file": tmp_path / "faults.csv"},
        "monitors": {"P": {}},
    }
    report = replay_logs(config, tmp_path / "log.csv")
    (stream,) = report["streams"]
    found = stream["detection"]
    assert (found["false_activations"], found["detected"], found["windows"]) == (179, 20, 21)
    assert (found["mean_delay_seconds"], stream["feed"]["is_misled_by_grid"]) == (30, every != "1s")
    assert ("every to 15s" in "".join(report["notes"])) == (every != "1s")


@pytest.mark.parametrize("alarm", [1, 40, 1500])
@pytest.mark.parametrize("cluster", [1, 5, 15])
def test_alarms_that_are_shifted_in_time_do_not_beat_chance(alarm, cluster):
    rng, size, passed = np.random.default_rng([alarm, cluster]), 30_000, 0
    for _ in range(5):
        starts = rng.integers(0, size - 1000, 45 // cluster)[:, None] + 60 * np.arange(cluster)
        labels = np.isin(np.arange(size), starts.ravel()[:, None] + np.arange(20))
        alarms = np.convolve(labels & np.roll(labels, -19), np.ones(alarm))[:size] > 0
        shifts = {f"s{n}": np.roll(alarms, rng.integers(2000, size - 2000)) for n in range(60)}
        engine = Engine.from_config({"input": {"label": "y"}, "monitors": {"s*": {}}})
        engine.update_many({"y": labels, "s": alarms, **shifts})
        true, *shifted = (m["detection"]["beats_chance"] for m in engine.report()["monitors"])
        passed += sum(map(bool, shifted))
        assert true or alarm > 40 or cluster > 5
    assert passed <= 3


@pytest.mark.parametrize(
    ("log", "given", "published"),
    [
        (
            "nab/corpus-alarms.parquet",
            {"time": "timestamp", "label": "label"},
            "nab/scoreboard.csv",
        ),
        ("skab/predictions.csv", {"label": "anomaly"}, "skab/published.csv"),
    ],
)
def test_the_rank_agrees_with_the_published_one(data, log, given, published):
    scores = pd.read_csv(data / published, index_col=0, keep_default_na=False).iloc[:, 0]
    config = {"input": given | {"unit": "file"}, "monitors": dict.fromkeys(scores.index)}
    ranks = [monitor["rank"] for monitor in replay_logs(config, data / log)["monitors"]]
    assert spearmanr(ranks, -scores).statistic >= 0.9


def test_the_first_screen_says_what_to_keep(farwatch, data):
    log = data / "nab/corpus-alarms.parquet"
    assert farwatch("init", log, "-o", "nab.yaml").status == 0
    lines = farwatch("replay", "-c", "nab.yaml", log).out.splitlines()
    assert lines[2].startswith("Keep contextOSE. It caught 92 of 116 faults")
    assert lines[3].startswith("Keep ARTime too.")
    assert any(line.startswith("Drop") and "random" in line for line in lines[:10])


def test_costs_decide_the_rank():
    rows = np.arange(1000)
    table = {"y": rows % 100 // 5 == 9, "noisy": rows % 10 == 5, "half": rows % 200 == 46}

    def ranks(costs):
        config = {"input": {"label": "y"}, "monitors": {"noisy": {}, "half": {}}, "costs": costs}
        (engine := Engine.from_config(config)).update_many(table)
        report = json.loads(json.dumps(engine.report()))
        return [
            (m["rank"], m["cost"], m["detection"]["detected_alone"]) for m in report["monitors"]
        ]

    assert ranks({"missed_fault": 100, "false_activation": 1}) == [(1, 90, 5), (2, 500, 0)]
    assert ranks({"missed_fault": 1, "false_activation": 1}) == [(2, 90, 5), (1, 5, 0)]


def test_a_lead_needs_a_fault_log_but_not_in_a_rule_test(farwatch, write):
    monitors = {"s": {"constraints": [{"metric": "missed_faults", "max": 0}]}}
    config = {
        "input": {"time": "t", "label": "fault"},
        "faults": {"lead": "2min"},
        "monitors": monitors,
    }
    farwatch("check", "-c", write("c.yaml", config)).assert_refused("faults.lead", "faults.file")
    config["faults"]["file"] = write("faults.csv", "start,end\n")
    tests = [
        {"name": str(at), "series": {"s": scores, "fault": "0 0 0 1 0"}, "alerts": alerts}
        for at, (scores, alerts) in enumerate(
            [
                ("off on off*3", []),
                ("on off*4", [{"event": e} for e in ("missed", "breached", "confirmed")]),
            ]
        )
    ]
    assert farwatch("test", write("t.yaml", {"config": config, "tests": tests})).status == 0


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_fault_log_that_lacks_a_column_lists_its_own(replay, write, delimiter):
    text = "Timestamp start,Timestamp end,Fault message\n"
    text += "2024-05-21 10:03,2024-05-21 10:06,Converter error\n"
    faults = {"file": write("f.csv", text.replace(",", delimiter))}
    outcome = replay(
        {"input": {"time": "t"}, "faults": faults, "monitors": {"s": {}}}, "t,s\n2024-05-21,0"
    )
    outcome.assert_refused("'Timestamp start', 'Timestamp end', 'Fault message'", "faults.columns")
