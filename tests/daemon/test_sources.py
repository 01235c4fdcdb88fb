"""The real daemon, fed by real brokers and servers."""

import asyncio
import json
import os
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from asyncua import ua
from support.live import eventually
from support.peers import KafkaMock, Mosquitto, OpcServer, make_certificate
from support.requirements import program

from farwatch import replay_logs

LIMITS = [{"metric": "far", "max": "1%"}, {"metric": "mar", "max": "10%", "per": "fault"}]
TEP = {
    "input": {"time": "time", "unit": "run", "label": "fault"},
    "defaults": {"constraints": LIMITS},
    "monitors": {"T2": {"threshold": 28.9071}, "Q": {"threshold": 50.8293}},
}
LONG = {"time": "time", "unit": "run", "tag": "tag", "value": "value", "label": "fault"}
SMALL = {"input": {"time": "t", "unit": "u", "label": "y"}, "monitors": {"s": {"threshold": 5}}}
VALUES = {"input": LONG | {"label": None}, "faults": {"settle": 0}, "monitors": SMALL["monitors"]}
START = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.fixture
def tep(data):
    """The rows, with the runs side by side, and replay's report."""
    frame = pd.read_csv(data / "tep/scores.csv").sort_values("time", kind="stable")
    return frame.to_dict("records"), replay_logs(TEP, data / "tep/scores.csv")


def counted(daemon):
    streams = daemon.call("GET", "report?limit=0")["streams"]
    return sum(s["total"][key] for s in streams for key in ("tp", "fp", "fn", "tn"))


def source(daemon):
    return daemon.call("GET", "status")["sources"][0]


def connected(daemon):
    eventually(lambda: source(daemon)["problem"] is None)
    return daemon


def assert_replays(daemon, expected):
    eventually(lambda: counted(daemon) >= 42_240, 120)
    ours = daemon.report()
    for key in ("total", "rolling", "faults", "fault_windows", "constraints", "feed"):
        assert [s[key] for s in ours["streams"]] == [s[key] for s in expected["streams"]]
    assert ours["alerts"] == expected["alerts"]
    assert (source(daemon)["gaps"], source(daemon)["set_aside"]) == (0, 0)


def kill_in_mid_stream(daemon):
    before = counted(daemon)
    eventually(lambda: counted(daemon) > before)
    daemon.kill()
    daemon.start()


def row(step, score=1, **more):
    return {"t": 1_700_000_000 + step, "u": "A", "y": 0, "s": score, **more}


def test_mqtt_through_kills_and_a_broker_restart(tep, daemon, stopped, tmp_path):
    (rows, expected), broker = tep, stopped(Mosquitto(tmp_path).start())
    live = connected(
        daemon(TEP | {"sources": [{"type": "mqtt", "url": broker.url, "topic": "p/#"}]})
    )
    messages = [(f"p/{row['run']}", row) for row in rows]
    for part in (messages[:7000], messages[7000:14_000]):
        (publisher := threading.Thread(target=broker.publish, args=[part])).start()
        kill_in_mid_stream(live)
        publisher.join()
    broker.publish(messages[14_000:18_000])
    broker.stop()
    eventually(lambda: source(live)["problem"])
    broker.start().publish(messages[18_000:])
    assert_replays(live, expected)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_mqtt_values_retained_messages_and_a_lost_session(daemon, stopped, tmp_path, version):
    broker = stopped(Mosquitto(tmp_path).start())
    broker.publish([("p/A/s", "7.5")], retain=True)
    settings = {"type": "mqtt", "url": broker.url, "topic": "p/{unit}/{tag}", "version": version}
    live = connected(daemon(VALUES | {"sources": [settings]}))
    broker.publish([("p/A/s", "1")] * 3 + [("p/A/s", "I/O Timeout"), ("p/A/other", "1")])
    eventually(lambda: counted(live) == 4)
    live.kill()
    broker.publish([("p/B/s", {"time": "2024-01-01T00:00:00Z", "value": 9}), ("p/A/s", "1")])
    live.start()
    eventually(lambda: counted(live) >= 6)
    streams = live.report()["streams"]
    assert [(s["unit"], s["total"]["fp"], s["total"]["tn"]) for s in streams] == [
        ("A", 1, 4),
        ("B", 1, 0),
    ]
    assert streams[0]["skipped"]["bad_score"] == 1

    broker.stop()
    (tmp_path / "mosquitto.db").unlink()
    broker.start()
    eventually(lambda: source(live)["gaps"] == 1)
    assert "lost the session" in live.report()["notes"][-1]
    assert "it has a gap" in live.call("GET", "status")["problems"][0]["message"]


def test_mqtt_counts_rows_without_times_once_through_a_kill(daemon, stopped, tmp_path):
    broker = stopped(Mosquitto(tmp_path).start())
    settings = {"type": "mqtt", "url": broker.url, "topic": "p"}
    live = connected(daemon(SMALL | {"input": {"label": "y"}, "sources": [settings]}))
    messages = [("p", {"y": 0, "s": 1})] * 8000 + [("p", {"y": 0, "s": 9})]
    (publisher := threading.Thread(target=broker.publish, args=[messages])).start()
    kill_in_mid_stream(live)
    publisher.join()
    eventually(lambda: live.report()["streams"][0]["total"]["fp"])
    assert counted(live) == 8001


def test_mqtt_over_tls_with_a_password(daemon, stopped, tmp_path, monkeypatch, farwatch):
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=b -addext subjectAltName=IP:127.0.0.1"
    request = f"req {options} -keyout k.pem -out c.pem".split()
    subprocess.run([program("openssl"), *request], check=True, capture_output=True)
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", "users", "plant", "sesame"], check=True
    )
    files = {"certfile": "c.pem", "keyfile": "k.pem", "cafile": "c.pem", "password_file": "users"}
    broker = Mosquitto(tmp_path, "\n".join(f"{k} {tmp_path / name}" for k, name in files.items()))
    stopped(broker.start())
    monkeypatch.setenv("SECRET", "sesame")
    good = {"type": "mqtt", "url": broker.url.replace("mqtt", "mqtts"), "topic": "p", "ca": "c.pem"}
    good |= {"username": "plant", "password": "${SECRET}"}
    others = [
        good | {"name": "guess", "password": "wrong"},
        good | {"name": "untrusted", "ca": None},
    ]
    live = connected(daemon(SMALL | {"sources": [good, *others]}))

    def log_in(client):
        client.tls_set(tmp_path / "c.pem")
        client.username_pw_set("plant", "sesame")

    junk = [b"\xff\x00", "[1]", row(9, t="soon"), {"hello": 1}]
    payloads = [
        row(0),
        row(0),
        *junk,
        [row(1), row(1)],
        f"{json.dumps(row(2))}\n{json.dumps(row(3))}",
    ]
    broker.publish([("p", payload) for payload in payloads], prepare=log_in)
    eventually(lambda: counted(live) == 5)
    assert (source(live)["set_aside"], live.report()["streams"][0]["skipped"]["repeated"]) == (4, 1)
    shown = farwatch("status", "-c", live.path).out
    assert "Not authorized" in shown
    assert "CERTIFICATE_VERIFY_FAILED" in shown
    metrics = live.client.get(f"{live.url}/metrics").text
    assert 'farwatch_source_up{source="guess"} 0.0' in metrics
    assert 'farwatch_source_lag_seconds{source="mqtt:p"}' in metrics
    assert "sesame" not in shown + metrics + live.log


def test_kafka_through_kills(tep, daemon):
    (rows, expected), kafka = tep, KafkaMock()
    messages = [(row["run"], {k: v for k, v in row.items() if k != "run"}) for row in rows]
    kafka.produce(messages[:100])
    live = daemon(
        TEP | {"sources": [{"type": "kafka", "brokers": kafka.brokers, "topic": "scores"}]}
    )

    def trickle(part):
        for first in range(0, len(part), 100):
            kafka.produce(part[first : first + 100])

    for part in (messages[100:7000], messages[7000:14_000], messages[14_000:]):
        (producer := threading.Thread(target=trickle, args=[part])).start()
        kill_in_mid_stream(live)
        producer.join()
    assert_replays(live, expected)
    assert not any(stream["skipped"]["repeated"] for stream in live.report()["streams"])
    eventually(lambda: source(live)["backlog"] == 0)


def test_kafka_partitions_bad_messages_and_expired_offsets(daemon):
    kafka = KafkaMock()
    kafka.produce([("A", row(0)), ("A", "junk"), ("A", None), ("A", row(1))], partition=1)
    kafka.produce([("B", row(0, u="B"))], partition=2)
    settings = {"type": "kafka", "brokers": kafka.brokers, "topic": "scores", "partitions": [0, 1]}
    live = daemon(SMALL | {"sources": [settings]})
    eventually(lambda: counted(live) == 2)
    assert [stream["unit"] for stream in live.report()["streams"]] == ["A"]
    assert source(live)["latest_set_aside"][0]["line"] == "junk"
    live.kill()
    for step in range(2, 102):  # the mock keeps about 5 MB
        kafka.produce([("A", row(step, filler=os.urandom(100_000).hex()))], partition=1)
    live.start()
    (gap,) = eventually(lambda: source(live)["latest_gaps"])
    lost = int(gap["what"].split()[0])
    assert 0 < lost < 100
    eventually(lambda: counted(live) == 102 - lost)


def opc_source(server, nodes, **more):
    return [
        {
            "type": "opcua",
            "url": server.url,
            "nodes": nodes,
            "server_certificate": "server.der",
            **more,
        }
    ]


def test_opcua_reads_history_after_a_kill(tep, daemon, stopped, tmp_path):
    rows, expected = tep
    pairs = [
        (run, tag) for run in dict.fromkeys(r["run"] for r in rows) for tag in ("fault", "T2", "Q")
    ]
    server = stopped(OpcServer(tmp_path, [f"{run}.{tag}" for run, tag in pairs], has_history=True))
    values = [
        (f"{r['run']}.{tag}", datetime.fromisoformat(f"{r['time']}Z"), r[tag])
        for r in rows
        for tag in ("fault", "T2", "Q")
    ]
    server.write(values[:66])
    nodes = [{"node": f"ns=2;s={run}.{tag}", "tag": tag, "unit": run} for run, tag in pairs]
    live = connected(daemon(TEP | {"input": LONG, "sources": opc_source(server, nodes)}))
    server.write(values[66:20_000])
    live.kill()
    server.write(values[20_000:55_000])
    connected(live.start())
    server.write(values[55_000:])
    assert_replays(live, expected)


def test_opcua_statuses_equal_values_and_a_gap(daemon, stopped, tmp_path):
    server = stopped(OpcServer(tmp_path, ["s"]))
    asyncio.run(make_certificate(tmp_path, "other"))

    def write(*values):
        server.write([("s", START + timedelta(seconds=step), *rest) for step, *rest in values])

    write((0, 1))
    nodes = {"s": "ns=2;s=s"}
    sources = opc_source(server, nodes, unit="A")
    sources += opc_source(server, nodes, unit="B", server_certificate="other.der")
    sources += opc_source(server, {"s": "ns=2;s=nothing"}, unit="C")
    live = connected(daemon(VALUES | {"sources": sources}))
    codes = ua.StatusCodes
    write(
        (1, 1),
        (2, 1),
        (3, 9, codes.BadSensorFailure),
        (4, 9, codes.UncertainLastUsableValue),
        (5, 9),
    )
    eventually(lambda: counted(live) == 4)
    report = live.report()
    assert report["monitors"][0]["bad_scores"] == {
        "BadSensorFailure": 1,
        "UncertainLastUsableValue": 1,
    }
    assert report["streams"][0]["feed"]["last"] == "2024-01-01T00:00:05Z"
    for at, words in ((1, "server_certificate"), (2, "BadNodeIdUnknown")):
        eventually(
            lambda at=at, words=words: words in live.call("GET", "status")["sources"][at]["problem"]
        )

    live.kill()
    assert (counted(connected(live.start())), source(live)["gaps"]) == (4, 0)
    live.kill()
    write((6, 1), (7, 1))
    (gap,) = eventually(
        lambda: source(live.start() if live.process.poll() else live)["latest_gaps"]
    )
    assert "between 2024-01-01 00:00:05 and 2024-01-01 00:00:07" in gap["what"]
    eventually(lambda: counted(live) == 5)
    assert [stream["unit"] for stream in live.report()["streams"]] == ["A"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("{type: opcua, url: u, nodes: {s: n}}", "needs `server_certificate`"),
        ("{type: opcua, url: u, nodes: {s: n}, security: none}", "needs the long layout"),
        ("{type: opcua, url: u, nodes: [{nod: n}], security: none}", "Did you mean 'node'"),
        ("{type: mqtt, url: u, topic: 'a/{unit}'}", "input.unit must name one column"),
        ("{type: mqtt, url: u, topic: 'a/#/b'}", "# the last"),
        ("{type: mqtt, url: u, topic: t, partitions: 1}", "does not apply to mqtt"),
        ("{type: kafka, topic: t}", "needs `brokers`"),
        ("{type: file, path: a}, {type: file, path: a}", "Give it a `name`"),
    ],
)
def test_bad_settings_are_refused_with_their_line(farwatch, write, settings, words):
    config = write("c.yaml", f"input: {{label: y}}\nmonitors: {{s: }}\nsources: [{settings}]\n")
    farwatch("check", "-c", config).assert_refused("c.yaml:3: sources[", words)


def test_a_missing_extra_says_what_to_install(farwatch, write, monkeypatch):
    monkeypatch.setattr("farwatch.errors.find_spec", lambda _: None)
    config = write("c.yaml", SMALL | {"sources": [{"type": "kafka", "brokers": "b", "topic": "t"}]})
    farwatch("run", "-c", config).assert_refused("pip install confluent-kafka")
    farwatch("replay", "-c", config, "--dask", "local", "a").assert_refused("farwatch[dask]")
