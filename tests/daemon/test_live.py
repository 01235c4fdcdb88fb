"""The real process, over real sockets, with a real Alertmanager."""

import csv
import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest
from support.crashes import kill_repeatedly
from support.live import alertmanager_for, answers, eventually, session
from support.requirements import program

from farwatch import replay_logs

START = 1_700_000_000
FAR = {"metric": "far", "max": "1%"}
CONFIG = {"input": {"time": "t", "label": "y"}, "monitors": {"s": {"constraints": [FAR]}}}


def rows(scores, first=0, **more):
    return [{"t": START + first + i, "s": score, "y": 0, **more} for i, score in enumerate(scores)]


@pytest.fixture
def alertmanager(tmp_path):
    with alertmanager_for(tmp_path) as url:
        yield url


def test_kills_lose_nothing(tmp_path):
    assert kill_repeatedly(tmp_path, kills=5) > 1000


def test_tennessee_eastman_with_late_ground_truth(daemon_for, alertmanager, data):
    monitors = {"T2": {"threshold": 28.9071}, "Q": {"threshold": 50.8293}}
    defaults = {"constraints": [FAR, {"metric": "mar", "max": "10%", "per": "fault"}]}
    config = {"input": {"time": "time", "unit": "run"}, "defaults": defaults, "monitors": monitors}
    sinks = [{"type": "alertmanager", "url": alertmanager}]
    daemon = daemon_for(config | {"faults": {"settle": "8h"}, "sinks": sinks}).start()

    def active():
        alerts = session().get(f"{alertmanager}/api/v2/alerts").json()
        return {
            tuple(a["labels"][key] for key in ("monitor", "unit", "constraint")) for a in alerts
        }

    header, *lines = (data / "tep/scores.csv").read_text().splitlines(keepends=True)
    for start in range(0, len(lines), 1000):
        daemon.post(header + "".join(lines[start : start + 1000]))
    eventually(lambda: ("T2", "d01", "far") in active())  # the faults are not yet logged

    onsets = {
        row["run"]: row
        for row in reversed(list(csv.DictReader([header, *lines])))
        if row["fault"] != "0"
    }
    for run, row in onsets.items():
        daemon.call(
            "PUT", f"faults/{run}", {"fault": row["fault"], "start": row["time"], "unit": run}
        )
    daemon.call("POST", "settle", {"through": "2024-01-03T00:00:00Z"})

    report = daemon.report()
    labelled = config | {"input": config["input"] | {"label": "fault"}}
    expected = replay_logs(labelled, data / "tep/scores.csv")
    assert (report["streams"], report["monitors"]) == (expected["streams"], expected["monitors"])
    firing = {
        (stream["monitor"], stream["unit"], constraint["name"])
        for stream in expected["streams"]
        for constraint in stream["constraints"]
        if constraint["state"] in ("breached", "confirmed")
    }
    assert ("T2", "d01", "far") not in firing
    eventually(lambda: active() == firing)


def test_requests(daemon_for, farwatch):
    daemon = daemon_for(CONFIG | {"input": CONFIG["input"] | {"unit": "u"}}).start()
    name = 'a"b\\c\n}; drop table units; --'
    assert daemon.post(rows([1] * 5, u=name)) == {"accepted": 5, "repeated": 0}
    assert daemon.post("\n".join(map(json.dumps, rows([1] * 6, u=name)))) == {
        "accepted": 1,
        "repeated": 5,
    }
    assert daemon.post([]) == {"accepted": 0, "repeated": 0}
    before = daemon.report()
    bad_bodies = {
        "row 2": json.dumps([*rows([1], 9, u="new"), {"t": "soon", "s": 1, "y": 0, "u": "new"}]),
        "body:3": f"t,s,y,u\n{START},1,0,new\n{START},0.5,0,new\n",
        "JSON": '[{"t": 1,',
        "recursion": '[{"s":' + "[" * 100_000,
        "escape": json.dumps(rows([1], u="\ud800")),
        "no column 's'": json.dumps([{"t": START, "score": 1, "y": 0, "u": "new"}]),
        "empty": b"",
    }
    for words, body in bad_bodies.items():
        assert words in daemon.post(body, status=400)["error"]
    daemon.post(b" " * (33 << 20), status=413)
    for window in (
        {"fault": "a"},
        {"fault": "a", "start": 5},
        {"fault": "a", "start": START, "ende": 1},
        [],
        b"{",
    ):
        daemon.call("PUT", "faults/x", window, status=400)
    daemon.call("DELETE", "faults/x", status=404)
    daemon.post(rows([1], 9, u=name), status=403, headers={"Origin": "http://example.test"})
    daemon.call("GET", "report", status=403, headers={"Host": f"example.test:{daemon.port}"})
    assert daemon.report() == before
    assert before["streams"][0]["unit"] == name
    assert [e["next"] for e in [daemon.call("GET", "alerts?limit=1")]] == [None]

    config = ["-c", daemon.path]
    assert farwatch("fault", "add", "leak", "--start", START, "--id", "a/b", *config).status == 0
    assert farwatch("fault", "close", "a/b", "--end", "2023-11-14 22:13:24", *config).status == 0
    assert daemon.report()["streams"][0]["total"]["tp"] == 4
    assert "2023-11-14T22:13:24Z" in farwatch("fault", "list", *config).out
    assert farwatch("fault", "remove", "a/b", *config).status == 0
    assert "1 live stream, 0 stale. 1 alert firing." in farwatch("status", *config).out
    farwatch("run", *config).assert_refused("another daemon")

    assert (
        "post" in daemon.client.get(f"{daemon.url}/openapi.json").json()["paths"]["/api/v1/samples"]
    )
    metrics = daemon.client.get(f"{daemon.url}/metrics").content
    assert rb'unit="a\"b\\c\n}; drop table units; --"' in metrics

    daemon.process.terminate()
    assert daemon.process.wait(30) == 0
    assert all(json.loads(line)["level"] == "info" for line in daemon.log.splitlines())
    told = [json.loads(line)["event"] for line in (daemon.folder / "out").read_text().splitlines()]
    assert told == ["breached", "retracted", "breached"]
    farwatch("status", *config).assert_refused("no daemon answers")
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, check=True)


def test_sinks(daemon_for, receivers, farwatch):
    flaky, plain, chat = receivers
    flaky.status = 500
    sinks = [
        {"type": "webhook", "url": flaky.url + "/${HOOK}"},
        {"type": "webhook", "url": plain.url, "severity": "warning", "monitors": ["s"]},
        {"type": "apprise", "url": chat.url.replace("http", "json"), "group_wait": 0},
        {"type": "jsonl", "path": "alerts.jsonl"},
    ]
    monitors = CONFIG["monitors"] | {"@channel": {"score": "s", "constraints": [FAR]}}
    daemon = daemon_for(CONFIG | {"sinks": sinks, "monitors": monitors})
    farwatch("run", "-c", daemon.path).assert_refused("HOOK")
    environment = os.environ | {"HOOK": "secret-path"}
    daemon.start(env=environment).post(rows([1] * 1000))

    assert [a["event"] for a in eventually(lambda: plain.alerts)] == ["breached", "confirmed"]
    text = eventually(lambda: chat.messages)[0]["message"]
    for words in (
        "confirmed: s: FAR 100%",
        "false alarms of",
        "limit 1%",
        "Since 2023-11-14",
        "not have been logged",
    ):
        assert words in text
    assert "@channel" not in text
    eventually(lambda: "it answered 500" in daemon.log)
    assert "secret-path" not in daemon.log + json.dumps(daemon.call("GET", "status"))

    daemon.kill()
    flaky.status = 200
    daemon.start(env=environment)
    assert [a["monitor"] for a in eventually(lambda: flaky.alerts)] == ["s", "@channel"]
    assert (len(flaky.messages), len(plain.messages)) == (1, 1)
    assert len((daemon.folder / "alerts.jsonl").read_text().splitlines()) == 4

    plain.status = 302
    daemon.configure(CONFIG | {"sinks": sinks[1:3]})
    outcome = farwatch("check", "-c", daemon.path, "--send-test")
    assert (outcome.status, outcome.err) == (2, "sink webhook: it answered 302\n")
    assert "farwatch test" in chat.messages[-1]["message"]


def test_token_and_tls(daemon_for, farwatch, tmp_path):
    open_to_all = daemon_for(CONFIG | {"daemon": {"listen": "0.0.0.0:9470"}})
    farwatch("check", "-c", open_to_all.path).assert_refused("daemon.token")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    daemon = daemon_for(
        CONFIG
        | {"daemon": {"token": "sesame", "tls": {"certificate": "cert.pem", "key": "key.pem"}}}
    )
    daemon.url, daemon.client.verify = (
        daemon.url.replace("http", "https"),
        str(tmp_path / "cert.pem"),
    )
    daemon.start()
    for path in ("/", "/metrics", "/openapi.json", "/api/v1/report"):
        assert daemon.client.get(daemon.url + path).status_code == 401
    daemon.post(rows([1]), status=401, headers={"Authorization": "Bearer sesam"})
    daemon.post(rows([1]), headers={"Authorization": "Bearer sesame"})
    assert "1 live stream" in farwatch("status", "-c", daemon.path).out


def test_followed_files_the_fault_file_and_reloading(daemon_for, tmp_path):
    log, faults = tmp_path / "scores.csv", tmp_path / "faults.csv"
    faults.write_text("start,end,fault\n")
    config = {
        "input": {"time": "t"},
        "faults": {"file": "faults.csv", "settle": 0},
        "monitors": {"s": {"threshold": 5}},
        "sources": [{"type": "file", "path": "scores.csv"}],
    }
    daemon = daemon_for(config).start()

    def append(text, path=log):
        with path.open("a") as file:
            file.write(text)

    def lines(first, last):
        return "".join(f"{START + t};7,5\n" for t in range(first, last))

    def reaches(**counts):
        eventually(lambda: counts.items() <= daemon.report()["streams"][0]["total"].items())

    append(f"Scores\nt;s\n{lines(0, 10)}{START + 9};7")
    reaches(fp=10)
    append(f",5\nnonsense;1\n{lines(10, 20)}")  # the same row again, and a bad one
    reaches(fp=21)
    (source,) = daemon.call("GET", "status")["sources"]
    assert (source["set_aside"], source["latest_set_aside"][0]["line"]) == (1, "nonsense;1")

    daemon.kill()
    append(lines(20, 30))
    log.rename(tmp_path / "scores.csv.1")
    append(f"t;s\n{lines(28, 40)}")
    daemon.start()
    reaches(fp=41)
    log.write_text(f"t;s\n{lines(40, 60)}")  # truncated, and already longer than before
    reaches(fp=61, tn=0)

    append(f"{START + 50},,leak\n", faults)
    reaches(tp=10)
    faults.write_text("start,end,fault\nwhenever,,leak\n")
    eventually(lambda: "whenever" in (daemon.call("GET", "status")["fault_file_problem"] or ""))
    faults.write_text(f"start,end,fault\n{START + 50},{START + 55},leak\n")
    reaches(tp=5)

    daemon.path.write_text("monitors: 5")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "not reloaded" in daemon.log)
    reaches(tp=5)
    daemon.configure(config | {"monitors": {"s": {"threshold": 9}}})
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "config reloaded" in daemon.log)
    append(lines(60, 62))
    reaches(tp=5, fp=56, tn=2)


def test_too_many_streams_and_too_many_waiting_bytes(daemon):
    running = daemon({"input": CONFIG["input"] | {"unit": "u"}, "monitors": {"s*": {}}})
    wide = {f"s{at}": 0 for at in range(100)}
    crowd = [{"t": START, "y": 0, "u": unit, **wide} for unit in range(501)]
    assert "50,000 streams" in running.post(crowd, status=413)["error"]

    head = f"POST /api/v1/samples HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {32 << 20}\r\n\r\n"
    with ExitStack() as stack:
        silent = stack.enter_context(socket.create_connection(("127.0.0.1", running.port), 60))
        links, address = [], f"{running.url}/api/v1/samples"
        for size in [(32 << 20) - 1] * 8 + [9]:  # each is short, so the daemon must hold it
            links.append(stack.enter_context(socket.create_connection(("127.0.0.1", running.port))))
            links[-1].sendall(head.encode() + b" " * size)
        eventually(lambda: not answers(f"{running.url}/readyz"))
        assert sorted(link.recv(12)[-3:] for link in links) == [b"408"] * 8 + [b"429"]
        eventually(lambda: running.client.post(address, json=crowd[:1]).ok)
        assert (answers(f"{running.url}/readyz"), silent.recv(1)) == (True, b"")
    assert len(running.report()["streams"]) == 100


def test_a_dead_feed_is_one_message(daemon, receivers):
    monitors = {"s*": {"stale_after": "1s"}}
    sinks = [{"type": "webhook", "url": receivers[0].url}]
    running = daemon({"input": CONFIG["input"], "monitors": monitors, "sinks": sinks})
    running.post([{"t": START, "y": 0, **{f"s{at}": 0 for at in range(50)}}])

    def about_streams():
        counts = (
            sum(alert["monitor"] != "s*" for alert in message["alerts"])
            for message in receivers[0].messages
        )
        return [count for count in counts if count]

    assert eventually(about_streams) == [50]
