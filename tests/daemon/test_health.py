"""The real process when it is unwell, and its commands while the config is broken."""

import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

from support.live import answers, eventually

START = 1_700_000_000
CONFIG = {
    "input": {"time": "t", "unit": "u"},
    "faults": {"settle": "0s"},
    "monitors": {"s": {"constraints": [{"metric": "far", "max": "1%"}]}},
}


def rows(count, first=0, unit="A", score=0):
    return [{"t": START + first + n, "u": unit, "s": score} for n in range(count)]


def heard(receiver):
    return [(alert["event"], alert["metric"]) for alert in receiver.alerts]


def test_a_full_disk_is_told_once_and_shown_everywhere(daemon_for, receivers, farwatch):
    pager, pulse, _ = receivers
    settings = {"unhealthy_after": "1s", "heartbeat": f"{pulse.url}/secret"}
    sinks = [{"type": "webhook", "url": pager.url, "monitors": ["other"]}]
    daemon = daemon_for(CONFIG | {"daemon": settings, "sinks": sinks}).start()
    daemon.post(rows(10))
    eventually(lambda: pulse.arrivals)
    assert farwatch("status", "-c", daemon.path).status == 0
    unlimited = resource.RLIM_INFINITY
    wal = (daemon.folder / "state/farwatch.db-wal").stat().st_size
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (wal, unlimited))
    daemon.post(rows(5000, 10), status=503)
    assert eventually(lambda: heard(pager)) == [("unhealthy", "store")]
    assert daemon.report()["streams"][0]["total"]["tn"] == 10
    assert not answers(f"{daemon.url}/readyz")
    assert 'unhealthy{metric="store"} 1' in daemon.client.get(f"{daemon.url}/metrics").text
    status = farwatch("status", "-c", daemon.path)
    assert (status.status, "store cannot be written" in status.out) == (1, True)

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    eventually(lambda: len(heard(pager)) > 1)
    assert heard(pager) == [("unhealthy", "store"), ("resolved", "store")]
    assert daemon.post(rows(5000, 10))["accepted"] == 5000
    assert [alert["event"] for alert in daemon.report()["alerts"]] == ["unhealthy", "resolved"]


def test_each_kind_of_problem_reaches_the_sinks_that_work(
    daemon_for, receivers, farwatch, tmp_path
):
    pager, broken, _ = receivers
    broken.status = 500
    (tmp_path / "faults.csv").write_text(f"start,end,fault\n{START},{START + 5},leak\n")
    config = CONFIG | {
        "daemon": {"unhealthy_after": "1s"},
        "faults": {"settle": "0s", "file": "faults.csv"},
        "sinks": [{"type": "webhook", "url": each.url} for each in (pager, broken)],
        "sources": [{"type": "file", "path": "absent.csv"}],
    }
    daemon = daemon_for(config).start()
    daemon.post(rows(10))
    daemon.kill()
    (tmp_path / "faults.csv").write_text("start,end,fault\nwhenever,,leak\n")
    daemon.start()
    for text in (daemon.path.read_text() + "oops: [", "{{{"):
        daemon.path.write_text(text)
        assert len(farwatch("fault", "list", "-c", daemon.path, "--json").json["faults"]) == 1
    daemon.process.send_signal(signal.SIGHUP)
    kinds = ["config", "fault_file", "sink", "source"]
    eventually(lambda: sorted({metric for _, metric in heard(pager)}) == kinds)
    status = farwatch("status", "-c", daemon.path, "--json")
    assert (status.status, sorted(p["metric"] for p in json.loads(status.out)["problems"])) == (
        1,
        kinds,
    )


def test_a_restart_reads_the_fault_file_before_it_judges(daemon_for, tmp_path):
    (faults := tmp_path / "faults.csv").write_text("start,end,fault\n")
    config = CONFIG | {"faults": {"settle": "1h", "file": "faults.csv"}}
    daemon = daemon_for(config).start()
    daemon.post(rows(1000, score=1))
    daemon.kill()
    faults.write_text(f"start,end,fault\n{START},{START + 1000},leak\n")
    daemon.configure(config | {"faults": {"settle": "0s", "file": "faults.csv"}})
    daemon.start()
    eventually(lambda: daemon.report()["streams"][0]["total"]["tp"] == 1000)
    assert daemon.report()["alerts"] == []


def test_units_by_command(daemon, farwatch):
    running = daemon(CONFIG)
    running.post(rows(3, unit="line/1") + rows(3, unit="typo"))
    farwatch("unit", "retire", "Line/1", "-c", running.path).assert_refused("'line/1'")
    assert farwatch("unit", "retire", "line/1", "-c", running.path).status == 0
    assert farwatch("unit", "remove", "typo", "-c", running.path).status == 0
    assert [(s["unit"], s["retired"]) for s in running.report()["streams"]] == [("line/1", True)]
    assert "line/1" not in running.client.get(f"{running.url}/metrics").text
    assert "1 unit retired" in farwatch("status", "-c", running.path).out


def test_sighup_during_the_start_does_not_kill_it(daemon_for):
    daemon = daemon_for(CONFIG)
    command = [sys.executable, "-m", "farwatch", "run", "-c", daemon.path]
    daemon.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while "numpy" not in Path(f"/proc/{daemon.process.pid}/maps").read_text():
        time.sleep(0.002)
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: daemon.process.poll() is not None or answers(f"{daemon.url}/readyz"))
    assert daemon.process.poll() is None
