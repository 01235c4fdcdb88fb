"""The simulated daemon against replay, through failures, restarts and corrections."""

import json
import random
import sqlite3
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from support.plants import random_plant

from farwatch import Engine, FarwatchError, replay_logs
from farwatch.daemon import export
from farwatch.daemon.api import views
from farwatch.daemon.api.batcher import RequestBatcher
from farwatch.daemon.errors import ConflictError, UnavailableError
from farwatch.daemon.store import Store
from farwatch.errors import RowsError

FIGURES = ("monitor", "unit", "total", "rolling", "faults", "fault_windows", "constraints", "feed")
START = 1_700_000_000


def figures(report):
    return [{key: stream[key] for key in FIGURES} for stream in report["streams"]]


def firing(report):
    last = {alert["episode"]: alert for alert in report["alerts"]}
    ended = {
        a["episode"]
        for a in report["alerts"]
        if a["is_verdict"] or a["event"] in ("resolved", "retracted")
    }
    return Counter(
        (a["monitor"], a["unit"], a["constraint"], a["fault"])
        for e, a in last.items()
        if e not in ended
    )


def distinct_times(seed, folder):
    plant = random_plant(seed, folder)
    plant.rows = list({(row["unit"], row["time"]): row for row in plant.rows}.values())
    engine = Engine.from_config(plant.config)
    engine.update_many(plant.rows)
    faults = {k: v for k, v in plant.config["faults"].items() if k != "file"}
    return (
        plant,
        plant.config | {"faults": faults | {"settle": "20s" if plant.logged else "0s"}},
        engine.report(),
    )


def in_batches(rows, rng):
    while rows:
        size = rng.choice([1, 3, 12, 30])
        yield rows[:size]
        rows = rows[size:]


def play_badly(daemon, plant, rng):
    """Late rows, retries, and fault windows that come late, wrong or for nothing."""
    batches = list(in_batches(plant.rows, rng))
    steps = [
        (i + rng.choice([0, 0, 0, 5]), lambda b=b: daemon.post(b)) for i, b in enumerate(batches)
    ]
    steps += [(rng.uniform(0, len(batches)), lambda b=b: daemon.post(b)) for b in batches[::3]]
    steps += [(rng.uniform(0, len(batches)), daemon.restart)]
    for index, (start, end, fault, unit) in enumerate(plant.logged or []):
        window, when = {"fault": fault, "start": start, "unit": unit}, rng.uniform(0, len(batches))
        wrong = window | rng.choice([{}, {"start": start + 9}, {"fault": "z"}, {"unit": None}])
        steps += [(when, lambda i=index, w=wrong: daemon.put(str(i), **w))]
        steps += [(when + 3, lambda i=index, w=window, e=end: daemon.put(str(i), **w, end=e))]
    steps += [(1, lambda: daemon.put("mistake", fault="a", start=30, end=90))]
    for _, step in sorted(steps, key=lambda step: step[0]):
        step()
    daemon.do(
        lambda p: p.truth.delete("mistake", "test") if "mistake" in p.faults.windows else (0, ())
    )
    daemon.settle(10**6)


@pytest.mark.parametrize("seed", range(60))
def test_it_ends_with_replays_counts_whatever_goes_wrong(bench, tmp_path, seed):
    plant, config, expected = distinct_times(seed, tmp_path)
    daemon, rng = bench(config), random.Random(seed)
    daemon.fail_at = set(rng.sample(range(30, 1500), 8))
    play_badly(daemon, plant, rng)
    report = daemon.report()
    assert figures(report) == figures(expected)
    assert firing(report) == firing(expected)
    assert len({alert["id"] for alert in report["alerts"]}) == len(report["alerts"])
    daemon.restart()
    assert daemon.report() == report


def test_every_statement_of_the_commit_path_can_fail(bench):
    constraints = [{"metric": "far", "max": "10%"}, {"metric": "mar", "max": "10%"}]
    config = {
        "input": {"time": "t"},
        "faults": {"settle": "5s"},
        "monitors": {"s": {"constraints": constraints}},
    }
    rows = [{"t": START + t, "s": int(t % 20 > 12)} for t in range(45)]

    def play(fail_at):
        daemon = bench(config)
        daemon.fail_at = {fail_at}
        for part in (rows[:20], rows[25:], rows[18:27]):
            daemon.post(part)
        daemon.put("a", fault="leak", start=START + 13, end=START + 20)
        daemon.settle(START + 99)
        report = daemon.report()
        daemon.store.close()
        return daemon.statements, figures(report), report["alerts"]

    steps, *clean = play(0)
    assert clean[0][0]["total"]["tp"] == 7
    assert steps > 50
    for step in range(1, steps + 1):
        assert list(play(step)[1:]) == clean, step


@pytest.mark.parametrize("seed", range(30))
def test_with_rows_and_truth_in_time_the_alerts_are_replays(bench, tmp_path, seed):
    plant, config, expected = distinct_times(seed, tmp_path)
    daemon, rng = bench(config), random.Random(seed)
    daemon.fail_at = set(rng.sample(range(30, 600), 5))
    for index, (start, end, fault, unit) in enumerate(plant.logged or []):
        daemon.put(str(index), fault=fault, start=start, end=end, unit=unit)
    for batch in in_batches(plant.rows, rng):
        daemon.post(batch)
        if rng.random() < 0.15:
            daemon.restart()
    daemon.settle(10**6)
    assert daemon.report()["alerts"] == expected["alerts"]

    export.export(daemon.config, tmp_path / "out")
    truth = {"faults": config["faults"] | {"file": tmp_path / "out/faults.parquet"}}
    replayed = replay_logs(
        config | (truth if plant.logged else {}), tmp_path / "out/samples.parquet"
    )
    assert figures(replayed) == figures(expected)


LATE = {
    "input": {"time": "t"},
    "faults": {"settle": "100s"},
    "monitors": {"s": {"window": 100, "constraints": [{"metric": "far", "max": "1%"}]}},
}


def rows_of(scores, first=0):
    return [{"t": START + first + index, "s": int(score)} for index, score in enumerate(scores)]


def test_samples_wait_and_show_provisionally(bench):
    daemon = bench(LATE)
    daemon.post(rows_of(np.repeat([0, 1], [100, 50])))
    (stream,) = daemon.report()["streams"]
    assert (stream["total"]["tn"], stream["pending"], stream["provisional"]["total"]["fp"]) == (
        50,
        100,
        50,
    )
    daemon.put("a", fault="leak", start=START + 100)
    daemon.wait(99)
    assert daemon.report()["streams"][0]["provisional"]["total"]["tp"] == 50
    daemon.wait(2)
    (stream,) = daemon.report()["streams"]
    assert (stream["total"]["tp"], stream["pending"], daemon.events()) == (50, 0, [])


def test_corrections_retract_and_do_not_page_again(bench):
    daemon = bench(LATE)
    daemon.post(rows_of(np.repeat([0, 1, 0, 1], [200, 400, 400, 900])))
    assert daemon.events() == ["breached", "confirmed", "resolved", "breached", "confirmed"]
    episode = daemon.report()["alerts"][-1]["episode"]

    daemon.put("a", fault="leak", start=START + 200, end=START + 600)
    daemon.put("b", fault="leak", start=START + 1000, end=START + 1010)
    assert daemon.events()[5:] == ["retracted"]
    daemon.do(lambda plant: plant.truth.delete("a", "test"))
    assert daemon.events()[6:] == ["(breached)", "(confirmed)", "(resolved)"]

    daemon.restart()
    daemon.post(rows_of(np.zeros(400), first=1900))
    last = daemon.report()["alerts"][-1]
    assert (last["event"], last["episode"], len(daemon.events())) == ("resolved", episode, 10)
    audit = daemon.read(lambda state: state.store.faults.audit(10, 99))
    assert [(entry["action"], entry["id"]) for entry in audit] == [
        ("added", "a"),
        ("added", "b"),
        ("withdrawn", "a"),
    ]


def test_retention_bounds_the_store_and_totals_outlive_it(bench):
    daemon = bench(LATE | {"daemon": {"retention": "400s"}})
    daemon.put("early", fault="leak", start=START + 50, end=START + 60)
    for first in range(0, 6000, 50):
        daemon.post(rows_of(np.arange(50) == 0, first))
    assert daemon.store.database.value("select sum(length(data)) / 40 from chunks") < 700
    with pytest.raises(ConflictError):
        daemon.put("early", fault="leak", start=START + 50, end=START + 70)
    with pytest.raises(ConflictError):
        daemon.post(rows_of([1], first=100))
    daemon.put("late", fault="leak", start=START + 5700, end=START + 5710)
    daemon.restart()
    total = daemon.report()["streams"][0]["total"]
    assert [total[key] for key in ("tp", "fn", "fp", "tn")] == [2, 18, 116, 5764]


def test_a_stray_time_cannot_flush_the_history(bench):
    daemon = bench(LATE | {"daemon": {"retention": "400s"}})
    daemon.post(rows_of(np.zeros(200)))
    with pytest.raises(FarwatchError, match=r"row 2.*future"):
        daemon.post([{"t": START + 200, "s": 0}, {"t": daemon.now + 100_000, "s": 0}])
    daemon.post(rows_of([0], first=10**7))
    assert daemon.post(rows_of(np.zeros(200), first=100)) == {"accepted": 100, "repeated": 100}


def test_rows_without_times_count_once_by_their_key(bench):
    daemon = bench({"input": {"label": "y"}, "monitors": {"s": {}}})
    for key in ("a", "a", "b", None, None):
        daemon.post([{"s": 1, "y": 0}], key)
        daemon.restart()
    assert daemon.report()["streams"][0]["total"]["fp"] == 4


def test_held_values_survive_a_restart(bench, tmp_path):
    given = {
        "time": "t",
        "tag": "tag",
        "value": "v",
        "label": "y",
        "resample": {"every": "2s", "max_hold": "9s"},
    }
    config, rng = {"input": given, "monitors": {"s?": {}}}, random.Random(0)
    rows = [
        {"t": START + 3 * (i // 2), "tag": tag, "v": rng.randint(0, 1)}
        for i in range(200)
        for tag in [rng.choice([["s1", "y"], ["s2"]][i % 2])]
    ]
    daemon, engine = bench(config), Engine.from_config(config)
    engine.update_many(rows)
    for batch in in_batches(rows, rng):
        daemon.post(batch)
        daemon.restart()
    assert figures(daemon.report()) == figures(engine.report())
    export.export(daemon.config, tmp_path / "out")
    assert figures(replay_logs(config, tmp_path / "out/samples.parquet")) == figures(
        engine.report()
    )


class TestStale:
    def start(self, bench, **monitor):
        config = {
            "input": {"time": "t", "unit": "u", "label": "y"},
            "defaults": {"threshold": 1, **monitor},
        }
        return bench(config | {"monitors": {"a": {}, "b": {}}})

    def send(self, daemon, units=(1,), **scores):
        time = datetime.fromtimestamp(daemon.now, UTC).isoformat()
        daemon.post([{"t": time, "u": unit, "y": 0, **scores} for unit in units])

    def stale(self, daemon):
        return [(s["monitor"], s["unit"]) for s in daemon.report()["streams"] if s["stale"]]

    def test_a_dead_feed_goes_stale_all_at_once_and_stays_so_over_a_restart(self, bench):
        daemon = self.start(bench)
        for unit in (1, 2, 3):
            self.send(daemon, [unit], a=0, b=0)
            daemon.wait(10)
        daemon.wait(265)
        assert self.stale(daemon) == []
        daemon.wait(6)
        assert len(self.stale(daemon)) == 6
        daemon.restart()
        daemon.wait(1000)
        self.send(daemon, [2], a=0, b="Bad")
        daemon.wait(1)
        assert daemon.events() == ["stale"] * 6 + ["resolved"]

    def test_bad_scores_and_a_monitor_that_never_started(self, bench):
        daemon = self.start(bench, stale_after="1min")
        daemon.wait(61)
        assert [(a["monitor"], a["unit"]) for a in daemon.report()["alerts"]] == [
            ("a", None),
            ("b", None),
        ]
        for _ in range(8):
            self.send(daemon, a=0)
            daemon.wait(10)
        assert self.stale(daemon) == [("b", "1")]

    def test_slow_streams_get_ten_intervals(self, bench):
        daemon = self.start(bench)
        self.send(daemon, a=0, b=0)
        daemon.wait(180)
        self.send(daemon, a=0, b=0)
        daemon.wait(1700)
        assert self.stale(daemon) == []
        daemon.wait(200)
        assert len(self.stale(daemon)) == 2

    def test_a_frozen_score(self, bench):
        daemon = self.start(bench, frozen_after="1min")
        for step in range(9):
            self.send(daemon, a=0.5, b=step / 10)
            daemon.wait(10)
        assert self.stale(daemon) == [("a", "1")]
        self.send(daemon, a=0.6, b=0)
        daemon.wait(1)
        assert self.stale(daemon) == []


def test_one_daemon_to_a_state_and_a_backup_is_a_state(bench, tmp_path):
    daemon = bench(LATE)
    daemon.post(rows_of(np.ones(300)))
    with pytest.raises(FarwatchError, match="another daemon"):
        Store.open(daemon.folder / "state")
    report = daemon.report()
    export.backup(daemon.config, tmp_path / "state")
    daemon.folder = tmp_path
    daemon.restart(LATE)
    assert daemon.report() == report


def test_a_sender_that_always_lags_does_not_make_recounts_grow(bench):
    given = {"time": "t", "tag": "tag", "value": "v", "label": "y"}
    daemon = bench(
        {"input": given, "monitors": {"a": {}, "b": {}}, "daemon": {"retention": "100s"}}
    )
    for t in range(400):
        daemon.post([{"t": START + t + 3, "tag": "a", "v": 0, "y": 0}])
        daemon.post([{"t": START + t, "tag": "b", "v": 1, "y": 0}])
    assert [s["total"]["tn"] + s["total"]["fp"] for s in daemon.report()["streams"]] == [400, 400]
    assert daemon.store.database.value("select max(through) from snapshots") > (START + 350) * 10**6
    assert daemon.store.database.value("select min(first) from chunks") > (START + 200) * 10**6


def test_requests_that_wait_together_get_their_own_answers(bench):
    config = {
        "input": {"time": "t", "unit": "u", "label": "y"},
        "monitors": {"s": {"threshold": 1}},
    }
    daemon = bench(config)
    batcher = RequestBatcher(daemon.worker)

    def post(*times):
        rows = [{"t": time, "u": at % 2, "y": 0, "s": 0} for at, time in enumerate(times)]
        replies = [batcher.post(json.dumps(row).encode(), None) for row in rows]
        while not replies[-1].done():
            daemon.worker.round(0)
        return [type(r.exception()) if r.exception() else r.result()["accepted"] for r in replies]

    assert post(START, START, START + 2, START + 1) == [1, 1, 1, 1]
    assert post(START + 3, "soon", START + 3, START + 2) == [1, RowsError, 0, 1]
    assert post(START + 1, START) == [1, 0]
    daemon.fail_at = {daemon.statements + 1}
    assert post(START + 4, START + 4) == [UnavailableError] * 2
    assert post(START + 4, START + 4) == [1, 1]
    assert [stream["total"]["tn"] for stream in daemon.report()["streams"]] == [5, 4]


@pytest.mark.parametrize("seed", range(5))
def test_pending_counts_follow_the_rows(bench, seed):
    rng, times = random.Random(seed), set()
    config = {"input": {"time": "t"}, "faults": {"settle": "50s"}, "monitors": {"s": {}}}
    daemon = bench(config)
    for step in range(0, 400, 10):
        new = {START + step + rng.randint(-70, 9) for _ in range(4)}
        daemon.post([{"t": time, "s": 0} for time in new])
        daemon.wait(rng.choice([0, 0, 0, 30]))
        times |= new
        (stream,) = daemon.report()["streams"]
        assert stream["total"]["tn"] + stream["pending"] == len(times)


def test_a_read_that_fails_costs_no_write(bench):
    daemon = bench(LATE)
    body = json.dumps(rows_of([0, 0])).encode()
    write = daemon.worker.change(lambda state: state.intake.post(body))
    read = daemon.worker.read(lambda _: 1 / 0)
    while not read.done():
        daemon.worker.round(0)
    assert (write.result()["accepted"], read.exception().status) == (2, 500)
    assert (daemon.worker.problem, daemon.report()["streams"][0]["pending"]) == (None, 2)


def test_reads_go_on_while_every_write_fails(bench):
    def fail(_):
        raise sqlite3.OperationalError("database or disk is full")

    daemon = bench(LATE)
    daemon.post(rows_of([0, 0]))
    read = daemon.worker.read(views.report)
    for _ in range(3):
        daemon.worker.write(fail)
        daemon.worker.round(0)
    assert read.result(0)["streams"][0]["pending"] == 2
