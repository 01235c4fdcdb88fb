"""Reports on part of a log, through replay, Python and the daemon."""

import random
from collections import Counter

import numpy as np
import pytest
from support.plants import random_plant

from farwatch import Engine, InputError, roc
from farwatch.daemon import past
from farwatch.daemon.errors import ConflictError

COUNTS = ("tp", "fp", "fn", "tn")
START = 1_711_756_800  # 2024-03-30, a day before the clocks go forward


def counts(plant, start=None, end=None):
    engine = Engine.from_config(plant.config, start, end)
    engine.update_many(plant.columns())
    try:
        report = engine.report()
    except InputError:
        return Counter(), []
    found = Counter()
    for s in report["streams"]:
        own = {key: s["total"][key] for key in COUNTS} | s["skipped"]
        own["activations"] = s["detection"]["false_activations"]
        own["in windows"] = sum(w["tp"] + w["fn"] for w in s["fault_windows"])
        found.update({(s["monitor"], s["unit"], key): count for key, count in own.items()})
    return +found, report["alerts"]


@pytest.mark.parametrize("seed", range(60))
def test_periods_add_up_to_the_whole_and_change_no_alert(tmp_path, seed):
    plant = random_plant(seed, tmp_path)
    cut = random.Random(seed).choice(plant.rows)["time"]
    (whole, alerts), (early, _), (late, listed) = (
        counts(plant),
        counts(plant, end=cut),
        counts(plant, cut),
    )
    assert early + late == whole
    episodes = {alert["episode"] for alert in listed}
    assert listed == [alert for alert in alerts if alert["episode"] in episodes]


CONFIG = {
    "input": {"time": "t", "label": "y", "timezone": "Europe/Berlin"},
    "monitors": {"s": {"window": 10, "constraints": [{"metric": "far", "max": 0}]}},
}
HOURS = np.arange(72)
TABLE = {"t": START + 3600 * HOURS, "s": (HOURS == 20) + 0, "y": (HOURS // 2 == 25) + 0}
LOG = "t,s,y\n" + "".join(f"{t},{s},{y}\n" for t, s, y in zip(*TABLE.values(), strict=True))


def test_by_the_local_calendar(farwatch, write, tmp_path):
    command = "replay", "-c", write("c.yaml", CONFIG), write("log.csv", LOG)
    periods = farwatch(*command, "--by", "day", "--json", "--tables", "out").json["periods"]
    assert [(p["start"], sum(p["total"][key] for key in COUNTS)) for p in periods] == [
        ("2024-03-29T23:00:00Z", 23),
        ("2024-03-30T23:00:00Z", 23),
        ("2024-03-31T22:00:00Z", 24),
        ("2024-04-01T22:00:00Z", 2),
    ]
    assert [p["detection"]["windows"] for p in periods] == [0, 0, 1, 0]
    assert len((tmp_path / "out/periods.csv").read_text().splitlines()) == 5
    assert "Periods" in farwatch(*command, "--by", "month", "--html", "r.html").out

    report = farwatch(*command, "--from", "2024-03-31", "--to", "2024-04-01", "--json").json
    (stream,) = report["streams"]
    assert (stream["total"], stream["result"]) == (periods[1]["total"], "confirmed")
    assert stream["feed"]["first"] == "2024-03-30T23:00:00Z"
    assert farwatch(*command, "--from", "2024-04-01", "--json").json["alerts"] == []
    farwatch(*command, "--from", "2025-01-01").assert_refused("no rows in the period")
    (curve,) = roc(CONFIG, TABLE, start="2024-04-01", thresholds=[0.5])["monitors"]
    assert (curve["points"][0]["tn"], curve["points"][0]["fn"]) == (24, 2)


def test_the_daemon_gives_what_replay_does(daemon, farwatch, write, tmp_path):
    running, period = daemon(CONFIG), ("--from", "2024-03-31", "--to", "2024-04-01T06:00+02:00")
    running.post(LOG)
    expected = farwatch("replay", "-c", running.path, write("log.csv", LOG), *period, "--json").json
    assert running.call("GET", "report?from=2024-03-31&to=2024-04-01T06:00+02:00") == expected
    assert "'from'" in running.call("GET", "report?frm=2024-03-31", status=400)["error"]
    assert farwatch("report", "-c", running.path, *period, "--json").json == expected
    running.kill()
    for options in ((), ("--html", "r.html")):
        assert farwatch("report", "-c", running.path, *period, *options, "--json").json == expected
    assert (tmp_path / "r.html").stat().st_size > 10_000


def test_a_period_must_be_within_the_retention(bench):
    daemon = bench(CONFIG | {"daemon": {"retention": "10h"}})
    for row in zip(*(column.tolist() for column in TABLE.values()), strict=True):
        daemon.post([dict(zip(TABLE, row, strict=True))])
    assert past.report(daemon.config.within(START + 3600 * 65))[0]["streams"][0]["total"]["tn"] == 7
    assert past.report(daemon.config)[0]["streams"][0]["total"]["tn"] == 69
    with pytest.raises(ConflictError):
        past.report(daemon.config.within(START + 3600))
