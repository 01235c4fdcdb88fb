"""Damages valid inputs at random. Each must give an answer or a `FarwatchError`, and soon.

Run: .venv/bin/python scripts/fuzz.py [CASES] [SEED]
"""

import faulthandler
import json
import random
import resource
import sys
import tempfile
import traceback
from datetime import UTC, datetime, timedelta
from pathlib import Path

from farwatch import Engine, FarwatchError, replay_logs
from farwatch.config import load_config
from farwatch.daemon.api import views
from farwatch.daemon.clock import Clock
from farwatch.daemon.sources import records
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store

MOST_BYTES, MOST_SECONDS = 4 << 30, 60
ODD = [
    *(
        "",
        " ",
        "0",
        "-1",
        "-0",
        "1e999",
        "1e-999",
        "nan",
        "inf",
        "9" * 25,
        "9" * 400,
        "1,5",
        "0x1F",
    ),
    *(
        "%",
        "100%",
        "1e3%",
        "0s",
        "1ms",
        "9999y",
        "*",
        "{x}",
        "\u0663",
        "\u00b2",
        "\0",
        "\n",
        "'",
        '"',
    ),
    *(
        "T",
        "Z",
        "+99:99",
        "-",
        ":",
        "/",
        ".",
        "24:00",
        "02/30",
        "0001-01-01",
        "9999-12-31 23:59:59",
    ),
    *(
        "true",
        "null",
        "[",
        "]",
        "{",
        "}",
        "[" * 3000,
        "\\ud800",
        "\u202e",
        "a" * 5000,
        "%Y",
        "%%%d",
    ),
]
VALUES = [*ODD, None, True, -1, 0, 2**63, 10**30, 1e308, -1.5, [], [[]], [1, "a"], {}, {"a": None}]
TIMES = ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f", "%d.%m.%Y %H:%M:%S", "%d-%b-%Y %I:%M:%S %p"]
CONFIG = {
    "input": {"time": "t", "unit": "u", "label": "y", "timezone": "Europe/Berlin", "missing": [-9]},
    "faults": {"recovery": "2s", "settle": "3s"},
    "monitors": {
        "s": {
            **{"threshold": 1, "on_delay": 2, "deadband": 0.1, "window": "1h", "detects": ["*"]},
            "constraints": [
                {"metric": "far", "max": "1%", "for": 2, "min_samples": 3, "window": 10},
                {
                    "metric": "fdr",
                    "min": 0.9,
                    "per": "fault",
                    "grace": "1s",
                    "false_alert_every": "9d",
                },
                {"metric": "delay", "max": 3},
            ],
        }
    },
}


def rows(rng):
    start = 1_700_000_000 + rng.randrange(3000)
    return [{"t": start + at, "u": "A", "y": at // 3 % 2, "s": at % 3} for at in range(8)]


def spoil_text(rng, text):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice([*ODD, *"0123456789"]) + text[at + rng.randrange(4) :]
    return text


def spoil(rng, data):
    """The same, but for one value somewhere in it."""
    if isinstance(data, dict | list) and data and rng.random() < 0.93:
        key = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
        copy = data.copy()
        copy[key] = spoil(rng, data[key])
        return copy
    return rng.choice(VALUES) if rng.random() < 0.7 else spoil_text(rng, str(data))


def config_values(rng, folder, _):
    (folder / "c.yaml").write_text(json.dumps(spoil(rng, CONFIG)))
    engine = Engine.from_config(folder / "c.yaml")
    engine.update_many(rows(rng))
    json.dumps(engine.report(), allow_nan=False)


def times(rng, folder, _):
    moment = datetime(1971, 1, 13, tzinfo=UTC) + timedelta(seconds=rng.randrange(2 * 10**9))
    text = moment.replace(day=rng.randint(13, 28)).strftime(pattern := rng.choice(TIMES))
    config = {"input": {"time": "t"}, "monitors": {"s": {}}}

    def read(written):
        (folder / "a.csv").write_text(f't,s\n"{written}",0\n')
        return replay_logs(config, folder / "a.csv")["streams"][0]["feed"]["first"]

    assert read(text) == f"{datetime.strptime(text, pattern).isoformat()}Z", text
    config["input"] |= rng.choice(
        [{}, {"timezone": "Asia/Tehran"}, {"time_format": spoil_text(rng, pattern)}]
    )
    read(spoil_text(rng, rng.choice([text, "1700000000", "45000.5"])))


def bodies(rng, _, state):
    good = rows(rng)
    lines = [",".join(map(str, row)) for row in (good[0], *(row.values() for row in good))]
    text = rng.choice([json.dumps(good), "\n".join(map(json.dumps, good)), "\n".join(lines)])
    body = json.dumps(spoil(rng, good)) if rng.random() < 0.5 else spoil_text(rng, text)
    window = {"fault": "leak", "start": good[0]["t"], "end": good[5]["t"], "unit": "A"}
    try:
        match rng.randrange(6):
            case 0:
                state.truth.put("a", spoil(rng, window), "fuzz")
            case 1:
                state.truth.settle_through(
                    spoil(rng, {"through": good[0]["t"], "unit": "A"}), "fuzz"
                )
            case 2:
                state.intake.rows(records.of_json(body.encode(), None, {}).rows, "fuzz")
            case _:
                state.intake.post(body.encode())
    finally:
        while state.units.has_work:
            state.units.step()
        state.save()
        json.dumps(views.report(state), allow_nan=False)


def main(cases=10_000, seed=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    failures, refused = {}, 0
    with tempfile.TemporaryDirectory() as name:
        for case in range(seed * cases, (seed + 1) * cases):
            if case % 60 == 0 or case == seed * cases:
                store, clock = Store.open(Path(name, str(case))), Clock(lambda: 1.8e9)
                state = DaemonState(load_config(CONFIG), store, clock, {})
                state.store.database.begin()
            faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
            try:
                (config_values, times, bodies)[case % 3](random.Random(case), Path(name), state)
            except FarwatchError:
                refused += 1
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1][:2]
                failures.setdefault(place, f"case {case}:\n{traceback.format_exc(-4)[-1500:]}")
    print(
        *failures.values(),
        f"{cases:,} cases, {refused:,} refused, {len(failures)} faults",
        sep="\n",
    )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
