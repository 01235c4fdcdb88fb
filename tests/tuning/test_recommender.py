"""`calibrate`, the page and alerts recommend alike, and a replay keeps what they promise."""

import random

import numpy as np
import pytest
from support.plants import random_plant

from farwatch import Engine, FarwatchError, calibrate
from farwatch.report.formatting import percent
from farwatch.report.page.collector import ChartCollector


def config_with(threshold, *limits, **settings):
    monitor = {"threshold": threshold, "constraints": list(limits), **settings}
    return {"input": {"time": "t", "label": "y"}, "monitors": {"s": monitor}}


def table_of(scores, labels):
    return {"t": 1_700_000_000 + np.arange(len(scores)), "s": scores, "y": labels}


def replayed(config, table):
    """The report, and the page's threshold view for each monitor."""
    engine, charts = Engine.from_config(config), ChartCollector()
    charts.start(engine)
    engine.update_many(table)
    report = engine.report()
    return report, [
        m.get("tradeoff") for m in charts.document(report, engine.context, "")["monitors"]
    ]


ON_EVENTS = "false_activations", "missed_faults"


def slow_faults(seed=0):
    """Each fault of 100 samples shows only from its 21st."""
    age = np.tile(np.arange(-400, 100), 40)
    scores = np.random.default_rng(seed).normal(6.0 * (age >= 20))
    return table_of(scores, (age >= 0).astype(int))


@pytest.mark.parametrize("grace", [20, "20s"])
@pytest.mark.parametrize("per", ["all", "fault"])
def test_grace_is_honoured_everywhere(grace, per):
    limit = {"metric": "mar", "max": "10%", "grace": grace, "per": per, "false_alert_every": 10**5}
    config, table = config_with(6.5, limit), slow_faults()
    (calibrated,) = calibrate(config, table)["monitors"]
    report, (view,) = replayed(config, table)
    suggestion = next(alert["suggestion"] for alert in report["alerts"] if alert["suggestion"])
    assert calibrated["threshold"] == view["suggested"]["threshold"] == pytest.approx(4.66, abs=0.1)
    assert suggestion["threshold"] == pytest.approx(4.6, abs=0.4)
    assert (suggestion["far"], suggestion["mar"] <= 0.1) == (0, True)


@pytest.mark.parametrize(
    "other",
    [
        {"metric": "mar", "max": "10%", "per": "fault_window", "grace": 20, "name": "each"},
        {"metric": "delay", "max": 20},
        {"metric": "delay", "max": "20s"},
    ],
)
def test_every_limit_on_faults_is_held(other):
    loose, table = {"metric": "mar", "max": "9%", "grace": 20}, slow_faults()
    (alone,) = calibrate(config_with(0, loose), table)["monitors"]
    (both,) = calibrate(config_with(0, loose, other), table)["monitors"]
    assert (both["feasible"], both["threshold"] < alone["threshold"]) == (True, True)
    for result, has_verdicts in ((alone, True), (both, False)):
        report, _ = replayed(config_with(result["threshold"], other), table)
        assert any(a["event"] == "confirmed" for a in report["alerts"]) == has_verdicts


@pytest.mark.parametrize("alarm_when", ["above", "at_least", "below", "at_most"])
@pytest.mark.parametrize(("offset", "decimals"), [(0, 0), (101_326, 2), (0, 9)])
def test_shown_thresholds_give_the_promised_counts(alarm_when, offset, decimals):
    labels = (np.arange(4000) % 100 >= 70).astype(int)
    sign = 1 if alarm_when in ("above", "at_least") else -1
    scores = (offset + sign * np.random.default_rng(0).normal(5.0 * labels)).round(decimals)
    table, limit = table_of(scores, labels), {"metric": "mar", "max": "10%"}

    def total_at(shown):
        engine = Engine.from_config(config_with(shown, alarm_when=alarm_when))
        engine.update_many(table)
        return engine.report()["monitors"][0]["total"]

    _, (view,) = replayed(config_with(offset, limit, alarm_when=alarm_when), table)
    shown, total = view["suggested"]["title"], total_at(view["suggested"]["title"])
    assert view["suggested"]["text"] == f"FAR {percent(total['far'])}, FDR {percent(total['fdr'])}"
    assert total["mar"] <= 0.1
    assert len(shown.partition(".")[2]) <= min(decimals, 4)
    curve = view["curve"]
    points = list(zip(curve["threshold"], curve["far"], curve["fdr"], strict=True))
    for shown, far, fdr in points[: -1 : len(points) // 8]:
        total = total_at(shown)
        assert (total["far"], total["fdr"]) == pytest.approx((far, fdr), rel=1e-4)


@pytest.mark.parametrize("seed", range(60))
def test_the_page_suggests_what_calibrate_does(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("farwatch.report.page.tradeoff.CONFIDENCE", 0.5)
    plant = random_plant(seed, tmp_path)
    name = random.Random(seed).choice("xy")
    config = plant.config | {"monitors": {name: plant.config["monitors"][name]}}
    own = config["monitors"][name]
    own["constraints"] = [c for c in own["constraints"] if c["metric"] not in ON_EVENTS]
    _, (view,) = replayed(config, plant.columns())
    try:
        (calibrated,) = calibrate(config, plant.columns(), confidence=0.5)["monitors"]
    except FarwatchError:
        assert view["suggested"] is None
    else:
        assert view["suggested"]["threshold"] == calibrated["threshold"]
        assert ("drifts" in view["advice"]) == calibrated["drifts"]
        assert ("breaks" in view["advice"]) == (not calibrated["feasible"])
