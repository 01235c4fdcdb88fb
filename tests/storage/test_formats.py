"""The stored formats are pinned, a damaged value is named, and a migration is whole or undone."""

import dataclasses
import json
import shutil
import sqlite3
import subprocess
import sys
from compression import zstd
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.simulated import Bench

import farwatch
from farwatch.config import load_config
from farwatch.core import snapshot, specs, tables, truth
from farwatch.daemon.export import export
from farwatch.daemon.store import Store, schema
from farwatch.daemon.worker import Worker
from farwatch.errors import StoredDataError
from farwatch.formats import numbers, rows
from farwatch.storage import settings, streams

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["Stream", "Tally", "Check", "Window", "Alert"])
def test_every_field_of_the_core_is_stored_or_derived(name):
    stored = getattr(streams, name).__annotations__.keys() - {"queue", "rise_block"}
    assert set(getattr(tables, name).dtype.names) - snapshot.DERIVED == stored


def test_the_codes_are_those_of_format_1():
    assert tables.EVENTS == ("breached", "confirmed", "missed", "resolved")
    assert (tables.IGNORED, tables.UNLABELLED, tables.NO_SAMPLE, tables.CLEAR) == (2, 3, 4, 3)
    assert (truth.NO_FAULT, truth.NO_LABEL, truth.IGNORE) == (-1, -2, -3)
    assert (truth.LABEL_SHIFT, truth.IGNORE_ROW, specs.NEVER) == (2, 1, 2**62)
    assert (rows.TIME, rows.UNIT, rows.LABEL, rows.TAG, rows.SCORES) == (0, 1, 2, 3, 4)
    assert numbers.Spellings().bad_score("Bad").view(np.int64) == 0x7FFC_FA00_0000_0001


def test_a_new_setting_changes_the_digest_only_when_it_is_used():
    limit = {"metric": "mar", "max": "10%", "per": "fault", "grace": 3}
    config = load_config({"monitors": {"s": {"threshold": 2, "constraints": [limit]}}})
    spec = config.monitors["s"].spec("", "", has_dates=True)
    later = dataclasses.make_dataclass(
        "Later", [("novelty", int, 0)], bases=(type(spec),), frozen=True
    )
    assert settings.digest(settings.to_text(spec)) == "1f0c3616004bbb40"
    assert settings.to_text(later(**vars(spec))) == settings.to_text(spec)
    assert settings.to_text(later(**vars(spec), novelty=1)) != settings.to_text(spec)


def in_snapshots(change):
    def damage(database):
        for id_, data in database.execute("select rowid, data from snapshots").fetchall():
            change((saved := json.loads(zstd.decompress(data)))["streams"][0])
            packed = zstd.compress(json.dumps(saved).encode())
            database.execute("update snapshots set data = ? where rowid = ?", (packed, id_))

    return damage


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (in_snapshots(lambda s: s["state"]["tallies"][0].pop("errors")), "tallies.0.errors"),
        (in_snapshots(lambda s: s["state"]["stream"].update(alarm="maybe")), "stream.alarm"),
        (in_snapshots(lambda s: s["state"]["stream"].update(novelty=1)), "stream.novelty"),
        (in_snapshots(lambda s: s["state"].update(steps="AAAAAAAAAAA=")), "state.steps"),
        (in_snapshots(lambda s: s["state"]["checks"][0].update(window=99)), "checks.window"),
        ("update snapshots set data = substr(data, 1, 99)", "snapshot of unit 'u0'"),
        ("delete from snapshots", "it is missing"),
        ("update units set state = json_remove(state, '$.base')", "unit 'u0'.*`base`"),
        ("update chunks set data = substr(data, 9)", "whole rows"),
        ("update chunks set layout = 7", "layout"),
        ("update names set code = 7 where kind = 'spellings' and code = 1", "names of spellings"),
        ("delete from settings where key = 'clock'", "'clock'"),
        ("""update settings set value = '"DAYS"' where key = 'clock'""", "'clock'"),
        ("update alerts set alert = json_remove(alert, '$.event')", "alert .*`event`"),
    ],
)
def test_a_value_that_cannot_be_restored_is_named(tmp_path, damage, words):
    folder = shutil.copytree(FORMAT_1 / "plant-30", tmp_path / "copy")
    with closing(sqlite3.connect(folder / "state/farwatch.db", autocommit=True)) as database:
        damage(database) if callable(damage) else database.execute(damage)
    config = load_config(json.loads((folder / "expected.json").read_text())["config"])
    with (
        closing(Store.open(folder / "state")) as store,
        pytest.raises(StoredDataError, match=words),
    ):
        Worker(config, store)


def test_a_damaged_stream_is_refused_and_changes_nothing():
    config = {"monitors": {"s": {}}}
    first, second = farwatch.Engine.from_config(config), farwatch.Engine.from_config(config)
    first.update_many({"s": [0, 1, 0]})
    saved = first.save_stream("s")
    ignored = saved["state"]["stream"].pop("ignored")
    with pytest.raises(farwatch.FarwatchError, match=r"state\.stream\.ignored"):
        second.restore_stream(saved)
    saved["state"]["stream"]["ignored"] = ignored
    second.restore_stream(saved)
    assert second.report() == first.report()


def test_a_model_that_lacks_a_field_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    arrays = dict(np.load("pca.npz"))
    header = json.loads(arrays["header"].item())
    del header["long_step"]
    np.savez("pca.npz", **arrays | {"header": json.dumps(header)})
    with pytest.raises(farwatch.FarwatchError, match=r"pca\.npz.*`long_step`"):
        farwatch.score("config.yaml", {})


def test_a_migration_that_fails_leaves_the_old_format_whole(tmp_path, monkeypatch):
    folder = shutil.copytree(FORMAT_1 / "plant-30", tmp_path / "copy")
    expected = json.loads((folder / "expected.json").read_text())

    def broken(connection):
        connection.executescript("delete from chunks; no such statement")

    steps = schema.STEPS
    monkeypatch.setattr(schema, "STEPS", [*steps, broken])
    with pytest.raises(farwatch.FarwatchError, match="cannot prepare it"):
        Store.open(folder / "state")
    monkeypatch.setattr(schema, "STEPS", [*steps, lambda c: c.execute("create table later (x)")])
    daemon = Bench(folder, expected["config"])
    assert schema.format_of(daemon.store.database.connection) == len(steps) + 1
    assert daemon.report()["monitors"][0]["total"] == expected["report"]["monitors"][0]["total"]
    daemon.store.close()
    monkeypatch.setattr(schema, "STEPS", steps)
    with pytest.raises(farwatch.FarwatchError, match="newer farwatch"):
        Store.open(folder / "state")


KILL_AFTER = """
import os, sys
from pathlib import Path
from farwatch.daemon.store import Store, schema
left, migrate = int(sys.argv[2]), schema.migrate

def count(_):
    global left
    if (left := left - 1) < 0:
        os._exit(9)

def watched(connection):
    connection.execute("pragma cache_size = 1")  # so that half-done work reaches the disk
    connection.set_trace_callback(count)
    migrate(connection)

schema.migrate = watched
while os.fork():
    if os.waitstatus_to_exitcode(os.wait()[1]) == 0:
        sys.exit()
    left += 1
    os.system(f"cp -r {sys.argv[1]}/state {sys.argv[1]}/killed-{left}")
Store.open(Path(sys.argv[1], "state"))
os._exit(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
def test_a_kill_at_each_statement_of_the_migration_loses_nothing(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "plant-30", tmp_path / "copy")
    expected = json.loads((folder / "expected.json").read_text())
    subprocess.run([sys.executable, "-W", "ignore", "-c", KILL_AFTER, folder, "0"], check=True)
    killed = list(folder.glob("killed-*"))
    assert len(killed) > 20
    for state in killed:
        daemon = Bench(
            folder, expected["config"] | {"daemon": {"state": state, "retention": "30s"}}
        )
        assert daemon.report()["monitors"][0]["total"] == expected["report"]["monitors"][0]["total"]
        daemon.store.close()


def test_an_export_leaves_an_earlier_format_as_it_is(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "plant-30", tmp_path / "copy")
    config = json.loads((folder / "expected.json").read_text())["config"]
    assert export(load_config(config | {"daemon": {"state": folder / "state"}}), tmp_path / "out")
    with closing(sqlite3.connect(folder / "state/farwatch.db")) as database:
        assert schema.format_of(database) == 1
