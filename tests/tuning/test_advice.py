"""What `calibrate`, `--tune`, `--write` and `compare` tell an engineer."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from farwatch import calibrate, compare, replay_logs

ROWS = np.arange(20_000)
TIMES = 1_704_067_200 + 3600 * ROWS
FAULTY = ROWS % 500 >= 480
CONFIG = {"input": {"time": "t", "label": "y"}, "monitors": {"s": {}}}


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(ROWS))


def log_of(**scores):
    return pd.DataFrame({"t": TIMES, "y": FAULTY, **scores})


def limited(*limits, **settings):
    return CONFIG | {"monitors": {"s": {"constraints": list(limits), **settings}}}


def replayed(config, log, entry):
    settings = {key: entry[key] for key in ("threshold", "on_delay", "off_delay", "deadband")}
    return replay_logs(config | {"monitors": {entry["monitor"]: settings}}, log)["monitors"][0]


class TestCalibrate:
    def test_a_short_log_gets_the_confidence_that_it_supports(self, data):
        config = {"input": {"time": "date"}, "monitors": {"OT": {}}}
        (found,) = calibrate(config, data / "ett/ETTh1.csv", far="1%", end="2017-01-01")["monitors"]
        assert (found["far"], found["problem"]) == (0, None)
        assert found["confidence"] == pytest.approx(
            1 - 0.99 ** found["effective_samples"], abs=0.01
        )
        assert found["more_days"] == pytest.approx(found["more_samples"] / 24, rel=0.01)
        assert found["more_samples"] > 10_000

    def test_one_monitor_with_no_answer_hides_no_other(self, farwatch, write):
        log_of(s=noise(), flag=(noise() > 2).astype(int), dead=np.nan).to_csv(
            "log.csv", index=False
        )
        config = write("c.yaml", CONFIG | {"monitors": {"s": {}, "flag": {}, "dead": {}}})
        command = "calibrate", "-c", config, "log.csv", "--far", "1%"
        score, flag, dead = farwatch(*command, "--json").json["monitors"]
        assert score["threshold"] == pytest.approx(2.4, abs=0.1)
        assert (score["drifts"], score["held_out"]["far"] < 0.012) == (False, True)
        assert (flag["threshold"], dead["threshold"]) == (None, None)
        assert "flag: its scores are only on and off" in farwatch(*command).out
        write("c.yaml", CONFIG | {"monitors": {"flag": {}}})
        farwatch(*command).assert_refused("no threshold can help")

    def test_a_drift_is_named_with_its_months(self):
        is_summer = (pd.Timestamp("2025-07-01").timestamp() <= TIMES) & (ROWS < 15_000)
        (found,) = calibrate(CONFIG, log_of(s=noise() + 1.2 * is_summer), far="1%")["monitors"]
        worst = sorted(found["drift_periods"], key=lambda period: -period["value"])[:2]
        assert sorted(period["start"][:7] for period in worst) == ["2025-07", "2025-08"]
        assert (found["drifts"], found["held_out"]["far"] > 0.02) == (True, True)

    def test_a_steady_score_neither_drifts_nor_has_an_episode(self):
        log = log_of(**{f"s{n}": np.convolve(noise(n), np.ones(n), "same") for n in range(1, 41)})
        found = calibrate(CONFIG | {"monitors": {"s*": {}}}, log, far="1%")["monitors"]
        assert sum(each["drifts"] or bool(each["episode"]) for each in found) <= 0.05 * 40

    def test_an_episode_is_given_as_a_line_of_the_fault_log(self, tmp_path):
        log = log_of(s=noise() + 9 * ((ROWS >= 3010) & (ROWS < 3410)))
        (found,) = calibrate(CONFIG, log, far="1%")["monitors"]
        assert "one episode, 2024-05-05" in found["problem"]
        (faults := tmp_path / "f.csv").write_text(
            f"start,end,fault,unit\n{found['episode']['fault_log_line']}\n"
        )
        (again,) = calibrate(CONFIG, log, far="1%", faults=faults)["monitors"]
        assert (
            again["threshold"] == found["episode"]["threshold_without"] < 2.5 < found["threshold"]
        )
        assert again["problem"] is None

    def test_limits_on_events(self):
        log = log_of(s=noise() + 2 * FAULTY)
        for limit, key, low, high in (
            (
                {"metric": "false_activations", "max": "1/week"},
                "false_activations_per_day",
                0.1,
                1 / 7,
            ),
            ({"metric": "missed_faults", "max": "20%"}, "detected", 33, 40),
        ):
            (found,) = calibrate(limited(limit), log)["monitors"]
            assert low <= found[key] <= high
            assert found[key] == pytest.approx(replayed(CONFIG, log, found)["detection"][key])


class TestTune:
    def test_tennessee_eastman(self, data):
        healthy = pd.read_parquet(data / "tep/healthy-scores.parquet").rename(
            columns={"pca_q": "Q"}
        )
        runs = pd.read_csv(data / "tep/scores.csv", parse_dates=["time"])
        is_even, half = runs.run.str[1:3].astype(int) % 2 == 0, len(healthy) // 2
        folds = [
            pd.concat([days.assign(run="healthy"), runs[own]])
            for days, own in ((healthy[:half], is_even), (healthy[half:], ~is_even))
        ]
        config = {"input": {"time": "time", "unit": "run", "label": "fault"}, "monitors": {"Q": {}}}
        gains = []
        for seen, unseen in (folds, folds[::-1]):
            (plain,) = calibrate(config, seen, far="1%")["monitors"]
            (tuned,) = calibrate(config, seen, far="1%", tune=True)["monitors"]
            own = replayed(config, seen, tuned)
            assert tuned["after"].items() <= (own["total"] | own["detection"]).items()
            assert (tuned["far"], tuned["before"]["far"]) == (own["total"]["far"], plain["far"])
            before, after = (replayed(config, unseen, each) for each in (plain, tuned))
            activations = [each["detection"]["false_activations"] for each in (before, after)]
            assert (after["total"]["far"] <= 0.0125, activations[0] >= 10 * activations[1]) == (
                True,
                True,
            )
            gains.append(after["total"]["fdr"] - before["total"]["fdr"])
        assert np.mean(gains) >= 0.05

        # Short runs alone, and a limit that a latched alarm would meet.
        config["monitors"]["Q"] = {"constraints": [{"metric": "false_activations", "max": "1/day"}]}
        (short,) = calibrate(config, runs, tune=True)["monitors"]
        assert replayed(config, healthy.assign(run="healthy"), short)["total"]["far"] < 0.015

    def test_ready_made_alarms_get_delays(self):
        log = log_of(s=((noise() > 1.6) | FAULTY).astype(int))
        (found,) = calibrate(CONFIG, log, tune=True)["monitors"]
        assert (found["threshold"], found["on_delay"] > 1) == (None, True)
        assert found["after"]["far"] < 0.01 < found["before"]["far"]
        assert found["after"]["detected"] == 40

    @pytest.mark.parametrize(
        ("on", "off", "is_usual"), [("ALM", "rtn", True), ("hi", "ok", False), ("0", "2", False)]
    )
    def test_alarms_as_words_are_tuned_like_ones_and_zeros(self, on, off, is_usual):
        alarms = (noise() > 1.6) | FAULTY
        words = {} if is_usual else {"alarm_words": {"on": [on], "off": [off]}}
        config = CONFIG | {"input": CONFIG["input"] | words}
        found = calibrate(config, log_of(s=np.where(alarms, on, off)), tune=True)
        assert found == calibrate(CONFIG, log_of(s=alarms.astype(int)), tune=True)

    def test_a_score_that_says_off_at_times_is_still_a_score(self):
        scores, is_off = (noise() + 3 * FAULTY).round(3), ROWS % 7 == 0
        found = calibrate(CONFIG, log_of(s=np.where(is_off, "off", scores.astype(str))), far=0.01)
        assert found == calibrate(CONFIG, log_of(s=np.where(is_off, np.nan, scores)), far=0.01)


WRITTEN = """\
# Our plant
input: { time: t,   label: y }   # aligned by hand
defaults:
    constraints:
        - {metric: far, max: 1%}

monitors:
    s:
        threshold: 1e-3   # a guess
        alarm_when: 'above'
    drifting: {threshold: 1}
    "p*": {window: 8h}
    bare:
"""


class TestWrite:
    def run(self, farwatch, write, text, *options):
        scores = {name: noise() + 4 * FAULTY for name in ("s", "p1", "bare")}
        log_of(**scores, drifting=noise() + ROWS / 3000 + 19 * FAULTY).to_csv(
            "log.csv", index=False
        )
        Path(write("c.yaml", text)).chmod(0o640)
        return farwatch("calibrate", "-c", "c.yaml", "log.csv", "--write", *options)

    @pytest.mark.parametrize("end", ["\n", "\r\n"])
    def test_it_changes_only_the_values(self, farwatch, write, end):
        result = self.run(farwatch, write, WRITTEN.replace("\n", end), "--json").json
        value = result["monitors"][0]["threshold"]
        expected = WRITTEN.replace("1e-3   #", f"{value:<7}#")
        expected = expected.replace("bare:\n", f"bare: {{threshold: {value}}}\n")
        expected += f"    p1: {{window: 8h, threshold: {value}}}\n"
        assert Path("c.yaml").read_bytes().decode() == expected.replace("\n", end)
        assert Path("c.yaml").stat().st_mode & 0o777 == 0o640
        assert "drifts" in result["written"]["left_alone"]["drifting"]

    def test_what_it_tuned_is_what_a_replay_then_gives(self, farwatch, write):
        tuned = self.run(farwatch, write, WRITTEN, "--tune", "--json").json["monitors"][0]
        report = farwatch("replay", "-c", "c.yaml", "log.csv", "--json").json
        assert report["monitors"][0]["total"]["far"] == tuned["after"]["far"]

    def test_an_anchor_does_not_spread_the_change(self, farwatch, write):
        text = WRITTEN.split("monitors:")[0] + "monitors:\n  s: &a {threshold: 1}\n  drifting: *a\n"
        assert "s was left alone: other settings share" in self.run(farwatch, write, text).out
        assert Path("c.yaml").read_text() == text


class TestCompare:
    def verdict(self, log, **settings):
        config = CONFIG | {"monitors": {name: {"threshold": 2.3} | settings for name in "ab"}}
        (found,) = compare(config, log, "a")["comparisons"]
        return json.loads(json.dumps(found))

    def test_nab(self, data, farwatch, write):
        given = {"time": "timestamp", "unit": "file", "label": "label"}
        config = write("c.yaml", {"input": given, "monitors": {"ARTime": {}, "skyline": {}}})
        command = "compare", "-c", config, data / "nab/corpus-alarms.parquet", "--baseline"
        (found,) = farwatch(*command, "skyline", "--json").json["comparisons"]
        assert (found["verdict"], len(found["only_monitor"]), found["only_baseline"]) == (
            "better",
            34,
            [],
        )
        assert found["far"]["difference"] < 0
        assert "skyline is worse than ARTime" in farwatch(*command, "ARTime").out
        farwatch(*command, "skylin").assert_refused("Did you mean 'skyline'")

    def test_verdicts(self):
        good, weak = noise(1) + 4 * FAULTY, noise(2) + 2.3 * FAULTY
        assert self.verdict(log_of(a=good + 1, b=good))["verdict"] == "better"
        assert self.verdict(log_of(a=good, b=0.0))["verdict"] == "trade-off"
        assert self.verdict(log_of(a=good, b=weak))["verdict"] == "undecided"
        on_mar = [{"metric": "mar", "max": "10%"}]
        assert self.verdict(log_of(a=good, b=weak), constraints=on_mar)["verdict"] == "worse"
        without_faults = self.verdict(log_of(a=noise(), b=0.0, y=False))
        assert (without_faults["verdict"], "no fault" in without_faults["sentence"]) == (
            "undecided",
            True,
        )

    def test_only_rows_that_both_scored_are_compared(self):
        scores = noise() + 3 * (ROWS < 2000)
        found = self.verdict(log_of(a=scores, b=np.where(ROWS < 2000, np.nan, scores)))
        assert found["far"]["difference"] == 0
