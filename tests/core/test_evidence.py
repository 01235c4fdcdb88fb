"""Confirmed breaches."""

import runpy

import numpy as np
import pytest
from support import ROOT

from farwatch import Engine

FAR = {"metric": "far", "max": "1%"}


def alerts_of(scores, labels=0, constraints=(FAR,), events=("confirmed", "resolved"), **monitor):
    config = {"input": {"label": "y"}, "monitors": {"s": {"constraints": constraints, **monitor}}}
    alerts = Engine.from_config(config).update_many(
        {"s": scores, "y": np.broadcast_to(labels, len(scores))}
    )
    return [a for a in alerts if a["event"] in events and a["severity"] == "critical"]


def test_the_quick_study_meets_every_target(data):
    assert runpy.run_path(ROOT / "scripts/study.py")["study"](quick=True, data=data) == []


@pytest.mark.parametrize("rate", [0.05, 0.5, 1])
@pytest.mark.parametrize("length", [2000, 300_000])
def test_one_page_for_a_breach_and_a_prompt_end(rate, length):
    rates = np.repeat([0.002, rate, 0.002], [5000, length, 5000])
    confirmed, resolved = alerts_of(np.random.default_rng(1).random(len(rates)) < rates)
    assert 5000 < confirmed["time"] < 5800
    assert 5000 + length < resolved["time"] < 5000 + length + 3 * 1000
    assert confirmed["episode"] == resolved["episode"]


def test_a_second_breach_is_confirmed_as_quickly():
    first, _, second = alerts_of(np.repeat([0, 1, 0, 1], 3000))
    assert first["time"] < 3300
    assert second["time"] < 9600
    assert first["episode"] != second["episode"]


def test_with_a_history_one_real_breach_does_not_slow_the_next():
    levels = np.repeat([0, 9, 0, 9], [100_000, 500, 50_000, 500])
    scores = np.random.default_rng(8).normal(size=len(levels)) + levels
    first, second = alerts_of(scores, events=["confirmed"], threshold=2.6)
    assert (0 < first["time"] - 100_000 < 30, 0 < second["time"] - 150_500 < 30) == (True, True)
    assert 9 + 1.9 < first["suggestion"]["threshold"] < 9 + 4.5


def test_under_a_limit_of_zero_one_error_is_proof():
    alerts = alerts_of(np.arange(3000) == 700, constraints=[{"metric": "far", "max": 0}])
    assert [(alert["event"], alert["time"]) for alert in alerts] == [
        ("confirmed", 700),
        ("resolved", 2199),
    ]


@pytest.mark.parametrize("limit", [0.0001, 0.2])
def test_other_limits(limit):
    rng, constraints = np.random.default_rng(2), [{"metric": "far", "max": limit}]
    assert len(alerts_of(rng.random(2_000_000) < limit, 0, constraints, ["confirmed"])) <= 20
    assert alerts_of(rng.random(int(300 / limit)) < 3 * limit, 0, constraints, ["confirmed"])


def test_two_hundred_healthy_detectors_page_nobody_in_a_day():
    from scipy.signal import lfilter

    noise = np.random.default_rng(3).normal(size=(200, 86_400))
    scores = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], noise)
    monitor = {"threshold": 2.41, "constraints": [FAR]}  # a true FAR of 0.8%
    engine = Engine.from_config({"input": {"time": "t"}, "monitors": {"s*": monitor}})
    table = {f"s{index}": own for index, own in enumerate(scores)}
    alerts = engine.update_many(table | {"t": 1_700_000_000 + np.arange(86_400)})
    assert {alert["severity"] for alert in alerts} == {"warning"}


@pytest.mark.parametrize("size", [1, 37, 1000])
def test_evidence_and_suggestions_do_not_depend_on_batches(size):
    rng = np.random.default_rng(4)
    scores = rng.normal(size=9000) + np.repeat([0, 1.5, 0], 3000)
    times = 1_700_000_000 + rng.integers(50, 70, 9000).cumsum()
    config = {"input": {"time": "t"}, "monitors": {"s": {"threshold": 2.6, "constraints": [FAR]}}}
    whole, cut = Engine.from_config(config), Engine.from_config(config)
    alerts = whole.update_many({"s": scores, "t": times})
    assert any(alert["suggestion"] for alert in alerts)
    for start in range(0, 9000, size):
        if size == 1:
            cut.update({"s": scores[start], "t": int(times[start])})
        else:
            cut.update_many({"s": scores[start : start + size], "t": times[start : start + size]})
            saved, cut = cut.save_stream("s"), Engine.from_config(config)
            cut.restore_stream(saved)
    assert cut.report() == whole.report()


class TestSuggestions:
    def drifted(self, fault_level, sign=1):
        labels = np.repeat([0, 1, 0], [2000, 500, 4000])
        levels = np.repeat([0, fault_level, 0, 1.5], [2000, 500, 1000, 3000])
        scores = sign * (np.random.default_rng(5).normal(size=len(labels)) + levels)
        monitor = {"threshold": sign * 2.6, "alarm_when": "above" if sign > 0 else "at_most"}
        (alert,) = alerts_of(scores, labels, [FAR, {"metric": "mar", "max": "10%"}], **monitor)
        return alert["suggestion"]

    @pytest.mark.parametrize("sign", [1, -1])
    def test_it_would_cure_the_breach(self, sign):
        suggestion = self.drifted(fault_level=8, sign=sign)
        assert 1.5 + 1.9 < sign * suggestion["threshold"] < 1.5 + 4
        assert suggestion["far"] <= 0.01
        assert suggestion["mar"] <= 0.1

    def test_none_is_made_that_would_break_the_mar_limit(self):
        assert self.drifted(fault_level=4.4) is None


def test_slowly_wandering_scores_wait_for_longer_blocks():
    study = runpy.run_path(ROOT / "scripts/study.py")
    # The budget allows 2.7 on average, and a Poisson count with that mean passes 7 once in 150.
    rng = np.random.default_rng(6)
    assert sum(study["pages_in_a_day"](rng, 0.999, 200) for _ in range(5)) <= 7

    def confirmed_at(scores):
        monitors = {"s": {"threshold": 2.6, "constraints": [FAR]}}
        engine = Engine.from_config({"input": {"time": "t"}, "monitors": monitors})
        alerts = engine.update_many({"s": scores, "t": 1_700_000_000 + np.arange(len(scores))})
        return [
            np.datetime64(a["time"][:-1]).astype(int) - 1_700_000_000
            for a in alerts
            if a["event"] == "confirmed"
        ]

    rng, jump = np.random.default_rng(7), 100 * (np.arange(60_000) >= 3000)
    # A jump in quick scores is confirmed just as their bare alarms would be.
    quick = rng.normal(size=60_000) + jump
    assert confirmed_at(quick)[0] == confirmed_at(10.0 * (quick > 2.6))[0] > 3000
    (slow,) = confirmed_at(study["autoregressive"](rng, 0.999, (60_000,)) + jump)
    assert 3000 < slow < 3000 + 9 * 4096
