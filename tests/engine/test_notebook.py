"""The Python calls, with data frames in and out."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import farwatch

CONFIG = {"input": {"time": "t", "unit": "u"}, "monitors": {"s": {"threshold": 2}}}
RNG = np.random.default_rng(0)
SCORES = pd.DataFrame(
    {
        "t": pd.date_range("2024-05-21", periods=2000, freq="min").repeat(2),
        "u": ["A", "<b>"] * 2000,
        "s": RNG.normal(size=4000).round(3),
    }
)
FAULTS = pd.DataFrame(
    {
        "start": pd.to_datetime(["2024-05-21 10:00", "2024-05-22 09:00"]),
        "end": pd.to_datetime(["2024-05-21 12:00", None]),
        "fault": ["leak", "jam"],
    }
)
KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.table,
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_frames_in_any_order_give_the_answers_of_files(tmp_path, kind):
    SCORES.to_csv(log := tmp_path / "log.csv", index=False)
    FAULTS.to_csv(faults := tmp_path / "faults.csv", index=False)
    filed, shuffled = (
        CONFIG | {"faults": {"file": faults}},
        kind(SCORES.sample(frac=1, random_state=0)),
    )
    for call in (farwatch.replay_logs, farwatch.roc):
        assert call(CONFIG, shuffled, faults=kind(FAULTS)) == call(filed, log)
    chosen = farwatch.calibrate(CONFIG, shuffled, faults=kind(FAULTS), far="5%", confidence="90%")
    assert chosen == farwatch.calibrate(filed, log, far=0.05, confidence=0.9)
    engine = farwatch.Engine.from_config(CONFIG, faults=kind(FAULTS))
    engine.update_many(kind(SCORES))
    assert engine.report() == farwatch.replay_logs(filed, log)


def test_what_is_no_data_is_refused_in_words():
    with pytest.raises(farwatch.InputError, match="not a table"):
        farwatch.replay_logs(CONFIG, 5)
    with pytest.raises(farwatch.FarwatchError, match="far: 'few' is not a rate"):
        farwatch.calibrate(CONFIG, SCORES, far="few")


def test_a_report_comes_back_as_frames_and_can_be_shown():
    report = farwatch.replay_logs(CONFIG, SCORES, faults=FAULTS, by="day")
    frames = farwatch.tables(report)
    assert list(frames["streams"].fp) == [stream["total"]["fp"] for stream in report["streams"]]
    assert frames["fault_windows"].start[0] == pd.Timestamp("2024-05-21 10:00Z")
    assert farwatch.tables(report, "polars")["periods"].height == 2
    assert farwatch.tables(report, "pyarrow")["alerts"].num_rows == len(report["alerts"])
    shown = farwatch.show(report)
    assert "s on <b>" in repr(shown)
    assert "s on &lt;b&gt;" in shown._repr_html_()
    assert {"replay_logs", "roc", "tables"} < set(dir(farwatch))
