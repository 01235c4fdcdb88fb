"""Killing the real daemon under load."""

import random
import threading
import time

import numpy as np
import requests

from farwatch import Engine
from support.live import Daemon, session

CONFIG = {
    "input": {"time": "t", "unit": "u", "label": "y"},
    "monitors": {
        "s": {
            "threshold": 2.3,
            "constraints": [{"metric": "far", "max": "1%"}, {"metric": "mar", "max": "10%"}],
        }
    },
}
ROWS = 200


def batch(unit, index):
    steps = np.arange(index * ROWS, (index + 1) * ROWS)
    faulty = steps % 3000 > 2700
    scores = (
        np.random.default_rng([unit, index]).normal(size=ROWS) + 3.5 * faulty + steps // 7000 % 2
    )
    columns = (1_600_000_000 + steps).tolist(), scores.round(3).tolist(), faulty.tolist()
    return [{"t": t, "u": unit, "s": s, "y": y} for t, s, y in zip(*columns, strict=True)]


def kill_repeatedly(folder, kills):
    """Returns the number of samples, having checked that each counted once and no alert changed."""
    daemon, rng = Daemon(folder, CONFIG), random.Random(0)
    acknowledged = [0, 0, 0]

    def send(unit):
        client = session()
        for _ in range(2000):
            try:
                body = batch(unit, acknowledged[unit])
                reply = client.post(f"{daemon.url}/api/v1/samples", json=body, timeout=60)
            except requests.RequestException:
                return
            acknowledged[unit] += reply.ok

    try:
        for _ in range(kills):
            for stream in daemon.start().report()["streams"]:
                counted = sum(stream["total"][key] for key in ("tp", "fp", "fn", "tn"))
                assert counted - ROWS * acknowledged[int(stream["unit"])] in (0, ROWS)
            senders = [threading.Thread(target=send, args=[unit]) for unit in range(3)]
            for sender in senders:
                sender.start()
            time.sleep(rng.uniform(0.1, 0.5))
            daemon.kill()
            for sender in senders:
                sender.join()
        engine = Engine.from_config(CONFIG)
        daemon.start()
        for unit, count in enumerate(acknowledged):
            daemon.post(batch(unit, count))  # the one that was in flight
            for index in range(count + 1):
                engine.update_many(batch(unit, index))
        ours, expected = daemon.report(), engine.report()
        alerts, page = [], "alerts"
        while page:
            reply = daemon.call("GET", page)
            alerts, page = alerts + reply["alerts"], (reply["next"] or "").removeprefix("/api/v1/")
    finally:
        daemon.kill()
    for key in ("total", "rolling", "fault_windows", "constraints"):
        assert [s[key] for s in ours["streams"]] == [s[key] for s in expected["streams"]]
    assert sorted(alerts, key=lambda a: a["id"]) == sorted(
        expected["alerts"], key=lambda a: a["id"]
    )
    return ROWS * (sum(acknowledged) + 3)
