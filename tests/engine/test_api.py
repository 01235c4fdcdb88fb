import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import farwatch
from farwatch import Engine, InputError, OutOfOrderError

CONFIG = {
    "input": {"time": "t", "unit": "u", "label": "y"},
    "monitors": {
        "s": {
            "threshold": 0.5,
            "window": timedelta(minutes=3),
            "constraints": [{"metric": "far", "max": 0}],
        }
    },
}
TIMES = [datetime(2024, 1, 1, 8, minute) for minute in range(6)]
COLUMNS = {
    "t": TIMES,
    "u": [1, 2, 1, 2, 1, 2],
    "y": [0, 0, 4, 4, 0, 4],
    "s": [0.9, 0.1, 0.9, None, 0.2, 0.7],
}
FRAME = pd.DataFrame(COLUMNS)
TABLES = {
    "arrays": {name: column.to_numpy() for name, column in FRAME.items()},
    "pandas": FRAME,
    "pandas, indexed and zoned": FRAME.set_index("t").tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "pandas, other types": FRAME.astype(
        {"u": "category", "y": float, "s": "Float64", "t": "M8[ns]"}
    ),
    "pandas objects": FRAME.astype(object),
    "polars": pl.DataFrame(COLUMNS),
    "polars text": pl.DataFrame(COLUMNS).cast(pl.String).cast({"u": pl.Categorical}),
    "arrow": pa.concat_tables([pa.table(COLUMNS)[:2], pa.table(COLUMNS)[2:]]),
    "rows": FRAME.to_dict("records"),
}


def report_of(table):
    engine = Engine.from_config(CONFIG)
    engine.update_many(table)
    report = engine.report()
    del report["monitors"][0]["bad_scores"]  # some tables spell a missing score as NaN
    return report


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table(kind):
    expected = report_of(COLUMNS)
    assert expected["streams"][0]["fault_windows"][0]["start"] == "2024-01-01T08:02:00Z"
    assert report_of(TABLES[kind]) == expected


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: t,
        str,
        datetime.isoformat,
        pd.Timestamp,
        np.datetime64,
        lambda t: t.replace(tzinfo=UTC).timestamp(),
    ],
)
def test_single_rows_with_every_kind_of_time(spell):
    engine = Engine.from_config(CONFIG)
    for row in pl.DataFrame(COLUMNS).to_dicts():
        engine.update(row | {"t": spell(row["t"])})
    assert engine.report()["streams"] == report_of(COLUMNS)["streams"]


def test_long_columns_take_the_compiled_look_ups(monkeypatch):
    expected = report_of(COLUMNS)
    monkeypatch.setattr("farwatch.formats.lookup.LONG_COLUMN", 1)
    assert report_of(FRAME.astype({"y": np.int8, "u": "category"})) == expected


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"t": [TIMES[5], TIMES[0]]}, OutOfOrderError),
        ({"t": [TIMES[5], None]}, InputError),
        ({"t": np.array([TIMES[5], "NaT"], "M8[s]")}, InputError),
        ({"t": [7, 8]}, InputError),
        ({"s": [1]}, InputError),
        ({"u": [3, None]}, InputError),
    ],
)
def test_a_refused_table_changes_nothing(change, error):
    engine = Engine.from_config(CONFIG)
    engine.update_many(COLUMNS)
    before = engine.report()
    with pytest.raises(error):
        engine.update_many(
            {"t": [TIMES[5]] * 2, "u": [3, 1], "y": ["new", 0], "s": [1, 1]} | change
        )
    with pytest.raises(OutOfOrderError):
        engine.update({"t": TIMES[0], "u": 1, "y": 0, "s": 1.0})
    with pytest.raises(InputError, match="no column 's'"):
        engine.update({"t": TIMES[5], "u": 1, "y": 0, "score": 1.0})
    assert engine.report() == before


def test_before_any_row_everything_is_unknown():
    engine = Engine.from_config(
        {"monitors": {"s": {"constraints": [{"metric": "far", "max": "1%"}]}}}
    )
    assert engine.update_many({"s": []}) == []
    (stream,) = engine.report()["streams"]
    assert (stream["total"]["far"], stream["constraints"][0]["state"]) == (None, "unknown")


def test_a_score_exactly_one_deadband_back_is_back():
    engine = Engine.from_config({"monitors": {"s": {"threshold": 0.3, "deadband": 0.1}}})
    engine.update_many({"s": [0.4, 0.21, 0.2, 0.25]})
    assert engine.report()["streams"][0]["total"]["fp"] == 2


def test_what_operators_feel():
    engine = Engine.from_config({"input": {"time": "t", "label": "y"}, "monitors": {"s": {}}})
    scores, labels = np.zeros(60), np.zeros(60)
    scores[[3, 4, 5, 9, 30, 43]], labels[40:46], labels[50:56] = 1, 1, 2
    engine.update_many({"t": 1_700_000_000 + 3600 * np.arange(60), "s": scores, "y": labels})
    expected = {
        "windows": 2,
        "detected": 1,
        "detected_share": 0.5,
        "mean_delay_samples": 3,
        "mean_delay_seconds": 3 * 3600,
        "false_activations": 3,
        "false_activations_per_day": 1.5,
        "missed": 1,
        # The alarm is on 5 of 48 normal samples, and turns on 3 times in the other 43.
        "detected_by_chance": pytest.approx(2 * (1 - 43 / 48 * np.exp(-5 * 3 / 43))),
    }
    detection = engine.report()["monitors"][0]["detection"]
    assert {key: detection[key] for key in expected} == expected


def test_a_saved_stream_refuses_other_settings():
    engine = Engine.from_config(CONFIG)
    engine.update_many(COLUMNS)
    saved = engine.save_stream("s", "1")
    with pytest.raises(farwatch.FarwatchError, match="other settings"):
        Engine.from_config(CONFIG | {"monitors": {"s": {"threshold": 9}}}).restore_stream(saved)
    with pytest.raises(farwatch.FarwatchError, match="already"):
        engine.restore_stream(saved)


@pytest.mark.parametrize("seed", range(8))
def test_single_rows_give_what_tables_of_one_row_give(seed):
    """With every spelling that the short cut takes or declines, through a change of the clocks."""
    rng = random.Random(seed)
    config = {
        "input": {"time": "t", "unit": "u", "label": "y", "timezone": "Europe/Berlin"},
        "defaults": {"constraints": [{"metric": "far", "max": "20%", "window": 10}]},
        "monitors": {"s": {"threshold": 2}, "again": {"score": "s", "threshold": 1}, "flag": {}},
    }
    spell = [lambda t: t, str, lambda t: str(int(t.replace(tzinfo=UTC).timestamp()))][seed % 3]
    scores = [0.5, 3.0, 3, np.float32(2.5), np.nan, None, "", "3", "1e1", "1.500", "Bad", 10**400]
    scores += ["2,5" if seed % 2 else "2.5"]
    start = datetime(2024, 3, 30, 23) if seed % 4 else datetime(2024, 10, 26, 23)
    quick, full = Engine.from_config(config), Engine.from_config(config)

    def outcome(take, rows):
        try:
            return take(rows)
        except InputError as error:
            return str(error)

    for step in range(300):
        row = {
            "t": spell(start + timedelta(minutes=step - 30 * (rng.random() < 0.05))),
            "u": rng.choice([1, "1", " a", "a", "", f"new {step}"]),
            "y": int(step % 50 > 40),
            "s": rng.choice(scores),
            "flag": rng.choice([0, 1.0, True, "1", None] * 5 + [2]),
        }
        assert outcome(quick.update, row) == outcome(full.update_many, [row]), row
    assert quick.report() == full.report()
    assert sum(quick.report()["monitors"][0]["total"][key] for key in ("fp", "tn")) > 20


def test_a_single_row_cannot_pass_the_limit_on_streams(monkeypatch):
    monkeypatch.setattr("farwatch.engine.state.MAX_STREAMS", 2)
    engine = Engine.from_config({"input": {"unit": "u"}, "monitors": {"s": {}}})
    for unit in "abab":
        engine.update({"u": unit, "s": 0})
    with pytest.raises(InputError, match="more than 2 streams"):
        engine.update({"u": "c", "s": 0})
    assert [(s["unit"], s["feed"]["last"]) for s in engine.report()["streams"]] == [
        ("a", 1),
        ("b", 1),
    ]
