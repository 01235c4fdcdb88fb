"""Replay on a real Dask cluster must give the single-process report."""

import json
import os
import random
import signal
import socket
import threading

import distributed
import numpy as np
import pandas as pd
import pytest
from support.live import eventually, free_port
from support.plants import random_plant

import farwatch as fw
from farwatch.formats.files import Log
from farwatch.replay.fleet.plan import plan

CONFIG = {
    "input": {"time": "t", "unit": "u", "label": "y"},
    "monitors": {"s": {"threshold": 2, "constraints": [{"metric": "far", "max": "2%"}]}},
}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def same(cluster):
    def same(config, *logs):
        report = fw.replay_logs(config, *logs, dask=cluster.scheduler.address)
        assert json.dumps(report) == json.dumps(fw.replay_logs(config, *logs))
        return report

    return same


def fleet(rows, units):
    steps = np.arange(rows)
    faulty = steps // units % 500 > 450
    scores = np.random.default_rng(0).normal(3.0 * faulty).round(3)
    columns = {
        "t": 1_700_000_000 + steps // units,
        "u": steps % units,
        "y": faulty * 1,
        "s": scores,
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("seed", range(16))
def test_random_plants_in_overlapping_files(same, tmp_path, seed):
    plant, rng = random_plant(seed, tmp_path), random.Random(seed)
    frame, config = pd.DataFrame(plant.rows), plant.config
    if label := config["input"].get("label"):  # files must agree on the label of a time
        place = [c for c in frame if c not in ("x", "y", label)]
        frame[label] = frame.groupby(place, dropna=False)[label].transform(lambda own: own.iloc[0])
    if seed % 2:
        frame = frame.melt([c for c in frame if c not in "xy"], ["x", "y"], "tag", "value")
        frame = frame[(frame.unit != "u1") | (frame.tag != "y")]
        config["input"] |= {"tag": "tag", "value": "value"}
        config["monitors"]["?"] = config["monitors"].pop("y")
    (tmp_path / "logs").mkdir()
    for at in range(4):
        frame.sample(frac=0.4, random_state=rng.randrange(99)).to_csv(
            tmp_path / f"logs/{at}.csv", index=False
        )
    assert same(config, tmp_path / "logs")["streams"]


def test_a_partitioned_folder_and_urls(same, tmp_path):
    frame = fleet(6000, 6).assign(u=lambda f: "line " + f.u.astype(str), day=lambda f: f.t // 600)
    frame.to_parquet(tmp_path / "parts", partition_cols=["u", "day"])
    frame.to_csv(tmp_path / "all.csv.gz", index=False)
    expected = same(CONFIG, tmp_path / "all.csv.gz")
    url = f"file://{tmp_path}"
    for log in (
        tmp_path / "parts",
        f"{url}/parts",
        f"{url}/parts/*/*/*.parquet",
        f"{url}/all.csv.gz",
    ):
        assert same(CONFIG, log) == expected
    with pytest.raises(fw.InputError, match="no such file"):
        same(CONFIG, f"{url}/none.csv")


def test_one_units_rows_decide_how_anothers_are_spelt(same, tmp_path):
    log, config = tmp_path / "a.csv", CONFIG | {"monitors": {"s": {"threshold": 100}}}
    doubtful = "t;u;y;s\n03/04/2024;A;0;1.500\n04/04/2024;A;0;7\n03/04/2024;B;0;1\n"
    log.write_text(f"{doubtful}03/14/2024;B;0;2,25\n")
    stream = same(config, log)["streams"][0]
    assert (stream["total"]["fp"], stream["feed"]["first"]) == (1, "2024-03-04T00:00:00Z")
    for ending, words in (("03/14/2024;B;0;2", "two ways"), ("soon;B;0;2,25", r"a\.csv:5: 'soon'")):
        log.write_text(f"{doubtful}{ending}\n")
        with pytest.raises(fw.InputError, match=words):
            same(config, log)


def test_scorers_and_rows_without_times(same, data, tmp_path):
    config = {
        "input": {"unit": "run", "label": "fault"},
        "scorers": {"p": {"type": "pca", "columns": "x*", "lags": 1, "model": tmp_path / "p.npz"}},
        "monitors": {"p.score": {"threshold": 2}},
    }
    fw.fit(config, data / "tep/raw/d00.dat")
    assert same(config, data / "tep/raw/d0?_te.dat")["streams"][1]["fault_windows"][0]["drivers"]


def test_a_worker_is_killed_part_way(cluster, same, tmp_path):
    fleet(4_000_000, 40).to_parquet(tmp_path / "parts", partition_cols=["u"])
    workers, killed = cluster.run(os.getpid), []

    def replaying(dask_scheduler):
        running = (task for task in dask_scheduler.tasks.values() if task.state == "processing")
        return [t.processing_on.address for t in running if str(t.key).startswith("replay_units")]

    def kill():
        killed.append(workers[eventually(lambda: cluster.run_on_scheduler(replaying))[0]])
        os.kill(killed[0], signal.SIGKILL)

    (killer := threading.Thread(target=kill)).start()
    assert len(same(CONFIG, tmp_path / "parts")["streams"]) == 40
    killer.join()
    assert killed[0] not in cluster.run(os.getpid).values()


def test_files_are_read_once_where_they_can_be():
    logs = [Log(None, str(at)) for at in range(32)]
    apart = plan(logs, [{f"{at // 2}{u}": 100 for u in "abc"} for at in range(32)], 2, 1)
    assert sorted(len(job.logs) for job in apart) == [4] * 8
    mixed = plan(logs, [{str(unit): 100 for unit in range(50)}] * 32, 2, 1)
    assert [len(job.units) for job in mixed] == [25, 25]


def test_the_command_line(farwatch, write, tmp_path):
    fleet(3000, 3).to_csv(tmp_path / "a.csv", index=False)
    command = "replay", "-c", write("c.yaml", CONFIG), "a.csv", "--json"
    assert farwatch(*command, "--dask", "local:1").json == farwatch(*command).json
    farwatch(*command, "--dask", "local", "--html", "r.html").assert_refused("--html")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            farwatch(*command, "--dask", f"127.0.0.1:{port}").assert_refused("cannot use the Dask")
