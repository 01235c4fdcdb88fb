"""The same rows, odd cells included, give one report or one refusal through every interface."""

import csv
import math
import random
from datetime import UTC, datetime, timedelta

import pytest

from farwatch import Engine, InputError, replay_logs

LIMITS = [
    {"metric": "far", "max": "20%", "window": 10, "for": 3},
    {"metric": "mar", "max": "30%", "per": "fault_window"},
]
CONFIG = {
    "input": {"time": "t", "unit": "u", "label": "y"},
    "defaults": {"constraints": LIMITS},
    "monitors": {"s*": {"threshold": 2}, "flag": {}},
}
TIMES = [
    datetime.isoformat,
    lambda t: f"{t:%Y-%m-%d %H:%M:%S}",
    lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.250Z",
    lambda t: f"{t + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00",
    lambda t: f"{t:%d.%m.%Y %H:%M:%S}",
    lambda t: int(t.timestamp()),
    lambda t: t.timestamp() + 0.5,
    lambda t: str(int(1000 * t.timestamp())),
]
UNITS = [1, 1, 1.0, "1", True, "TRUE", 0, False, " a", "a", "010", 2.5, "é", "e\u0301"]
NORMAL = [0, 0, 0.0, "0", False, "ok", " Normal"]
FAULTS = [1, 1.0, "1", True, "leak", " leak ", 2.5, "ignore", None, "", "#N/A"]
SCORES = [0.5, 3.0, 3, -1, 1.234, 1e-7, 1e22, True, "3", " 2.5", "1e1", "+4", "inf", math.inf]
BAD = [None, "", "Bad", "I/O Timeout", math.nan, "NaN", "nan"]
FLAGS = [0, 0, 0, 1, 1.0, True, False, "1", "false", None, "Bad"]
REFUSED = [
    ("t", "soon"),
    ("t", None),
    ("t", True),
    ("u", ""),
    ("u", None),
    ("flag", 2),
    ("flag", "0.5"),
]


def odd_rows(seed):
    rng, start = random.Random(seed), datetime(2024, 5, 21, tzinfo=UTC)
    spell = rng.choice(TIMES)

    def some(cells):
        return rng.sample(cells, rng.randint(1, 5))

    units, normal, faults, flags = map(some, (UNITS, NORMAL, FAULTS, FLAGS))
    scores = some(SCORES) * 3 + some(BAD)[: rng.randint(0, 3)]
    rows = [
        {
            "t": spell(start + timedelta(seconds=step)),
            "u": rng.choice(units),
            "y": rng.choice(faults if step % 30 > 20 else normal),
            "s1": rng.choice(scores),
            "s2": rng.uniform(0, 3),
            "flag": rng.choice(flags),
            "remark": rng.choice(["x", 1, None]),
        }
        for step in range(90)
    ]
    if seed % 5 == 0:
        column, cell = rng.choice(REFUSED)
        rng.choice(rows[1:])[column] = cell
    return rows


def outcome(interface, rows):
    try:
        return interface(rows)
    except InputError:
        return "refused"


def row_by_row(rows):
    engine = Engine.from_config(CONFIG)
    for row in rows:
        engine.update(row)
    return engine.report()


def as_table(table):
    engine = Engine.from_config(CONFIG)
    engine.update_many(table)
    return engine.report()


@pytest.mark.parametrize("seed", range(70))
def test_every_interface_gives_one_answer(bench, tmp_path, seed):
    def as_columns(rows):
        return as_table({key: [row[key] for row in rows] for key in rows[0]})

    def as_file(rows):
        with (tmp_path / "log.csv").open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return replay_logs(CONFIG, tmp_path / "log.csv")

    def posted(rows):
        daemon, size = bench(CONFIG), 1 + seed % 4 * 15
        for first in range(0, len(rows), size):
            daemon.post(rows[first : first + size])
        return daemon.report()

    rows = odd_rows(seed)
    expected = outcome(as_table, rows)
    assert (expected == "refused") == (seed % 5 == 0)
    for interface in (row_by_row, as_columns, as_file, posted):
        assert outcome(interface, rows) == expected, interface.__name__


@pytest.mark.parametrize("interface", ["update", "update_many"])
@pytest.mark.parametrize(
    ("second", "words"),
    [({"s1": 1.0, "s2": 9.0}, "no column 's2'"), ({"other": 1}, "no column 's1'")],
)
def test_a_row_with_other_scores_is_refused(interface, second, words):
    engine = Engine.from_config({"monitors": {"s*": {"threshold": 2}}})
    rows = [{"s1": 1.0, "other": 1}, second]
    with pytest.raises(InputError, match=words):
        list(map(engine.update, rows)) if interface == "update" else engine.update_many(rows)


def test_true_is_another_unit_than_one():
    engine = Engine.from_config({"input": {"unit": "u"}, "monitors": {"s": {}}})
    for unit in (1, 1, True, 1, True):
        engine.update({"u": unit, "s": 0})
    assert [(s["unit"], s["total"]["tn"]) for s in engine.report()["streams"]] == [
        ("1", 3),
        ("true", 2),
    ]
