"""How fast the real daemon takes rows from each source. It needs the tests' peers and Mosquitto."""

import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.live import Daemon, eventually
from support.peers import KafkaMock, Mosquitto, OpcServer

UNITS, START = 10, datetime(2024, 1, 1, tzinfo=UTC)
LIMITS = {"threshold": 3, "constraints": [{"metric": "far", "max": "1%"}]}
WIDE = {"input": {"time": "t", "unit": "u", "label": "y"}, "monitors": {"s*": LIMITS}}
LONG = WIDE | {
    "input": {"time": "t", "unit": "u", "tag": "k", "value": "v"},
    "faults": {"settle": 0},
}


def rows(count, scores):
    for at in range(count):
        own = {f"s{n}": (at * 7 + n) % 300 / 100 for n in range(scores)}
        yield {"t": 1_700_000_000 + at // UNITS, "u": at % UNITS, "y": 0, **own}


def counted(daemon):
    return sum(m["total"]["tn"] for m in daemon.call("GET", "report?limit=0")["monitors"])


def catch_up(folder, config, source, send, samples):
    """Samples a second, for a backlog that built up while the daemon was down."""
    daemon = Daemon(folder, config | {"sources": [source]}).start()
    try:
        eventually(lambda: daemon.call("GET", "status")["sources"][0]["problem"] is None)
        time.sleep(1)  # for the values that a subscription begins with
        before = counted(daemon)
        daemon.kill()
        send()
        daemon.start()
        started = time.perf_counter()
        eventually(lambda: time.sleep(0.2) or counted(daemon) >= before + samples)
        return samples / (time.perf_counter() - started)
    finally:
        daemon.kill()


def mqtt(folder, count, scores):
    broker = Mosquitto(folder).start()
    source = {"type": "mqtt", "url": broker.url, "topic": "p"}
    try:
        messages = [("p", row) for row in rows(count, scores)]
        return catch_up(folder, WIDE, source, lambda: broker.publish(messages), count * scores)
    finally:
        broker.stop()


def kafka(folder, count, scores):
    mock = KafkaMock()
    mock.produce([("0", [])])
    source = {"type": "kafka", "brokers": mock.brokers, "topic": "scores"}

    def send():
        messages = [(str(row["u"]), row) for row in rows(count, scores)]
        for first in range(0, count, 20_000):
            mock.produce(messages[first : first + 20_000])

    return catch_up(folder, WIDE, source, send, count * scores)


def opcua(folder, count, _):
    names = [(unit, f"s{n}") for unit in range(UNITS) for n in range(10)]
    server = OpcServer(folder, [f"{unit}.{tag}" for unit, tag in names], has_history=True)
    nodes = [{"node": f"ns=2;s={unit}.{tag}", "tag": tag, "unit": unit} for unit, tag in names]
    source = {
        "type": "opcua",
        "url": server.url,
        "server_certificate": "server.der",
        "nodes": nodes,
    }
    values = [
        (f"{unit}.{tag}", START + timedelta(seconds=step), step % 300 / 100)
        for step in range(1 + count // len(names))
        for unit, tag in names
    ]
    server.write(values[: len(names)])
    try:
        return catch_up(folder, LONG, source, lambda: server.write(values[len(names) :]), count)
    finally:
        server.stop()


if __name__ == "__main__":
    print("| Source | Scores to a message | Messages a second | Samples a second |")
    for name, run, count, scores in (
        ("MQTT", mqtt, 60_000, 1),
        ("MQTT", mqtt, 20_000, 100),
        ("Kafka", kafka, 300_000, 1),
        ("Kafka", kafka, 40_000, 100),
        ("OPC UA", opcua, 90_000, 1),
    ):
        with tempfile.TemporaryDirectory() as folder:
            rate = run(Path(folder), count, scores)
        print(
            f"| {name} | {scores} | {round(rate / scores, -2):,.0f} | {round(rate, -3):,.0f} |",
            flush=True,
        )
