"""Followed files, through what log rotation and writers do to them."""

import gzip
import os
import shutil

import pytest
from support.live import eventually

from farwatch.daemon.ingest.intake import Intake

CONFIG = {"input": {"time": "t", "label": "y"}, "monitors": {"s": {"threshold": 5}}}
HEADER, START = "t,s,y\n", 1_700_000_000


def lines(first, last, form="{},1,0\n"):
    return "".join(form.format(START + step) for step in range(first, last))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "log.csv").write_text(HEADER + lines(0, 100))
    return path


@pytest.fixture
def live(running, log):
    return running(CONFIG, type="file", path=log).start().reaches(100)


@pytest.mark.parametrize("keeps_its_place", [False, True])
def test_copytruncate(live, log, keeps_its_place):
    live.stop()
    append(log, lines(100, 150))
    shutil.copy(log, f"{log}.1")
    log.write_text("\0" * log.stat().st_size * keeps_its_place + lines(150, 200))
    live.start().reaches(200)
    shutil.move(f"{log}.1", f"{log}.2")
    shutil.copy(log, f"{log}.1")
    log.write_text(lines(200, 210))
    status = live.reaches(210).status
    assert (status["gaps"], status["set_aside"], status["problem"]) == (0, 0, None)
    assert live.streams[0]["skipped"]["repeated"] == 0


@pytest.mark.parametrize("name", ["log.csv.{}", "log.{}.csv", "log.csv-2027010{}"])
def test_two_rotations_while_it_is_down(live, log, name):
    live.stop()
    (older := log.with_name(name.format(3))).write_text(HEADER + lines(-50, 0))
    os.utime(older, (START, START))
    log.with_name("log_summary.csv").write_text(HEADER + lines(900, 910))
    append(log, lines(100, 120))
    log.rename(log.with_name(name.format(2)))
    log.with_name(name.format(1)).write_text(HEADER + lines(120, 200))
    log.write_text(HEADER + lines(200, 300))
    assert live.start().reaches(300).status["gaps"] == 0


def test_what_was_compressed_unread_is_a_gap(live, log):
    live.stop()
    append(log, lines(100, 120))
    log.with_name("log.csv.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    log.write_text(HEADER + lines(120, 130))
    (gap,) = live.start().reaches(110).status["latest_gaps"]
    assert "perhaps with lines unread" in gap["what"]


def test_a_deleted_file_is_not_ok(live, log):
    log.unlink()
    assert not live.says("no such file")["is_up"]


def test_a_new_header_holds_from_there_on(live, log):
    append(log, lines(100, 105) + "y,extra,t,s\n" + lines(105, 110, "0,1,{},9\n"))
    live.reaches(110).stop()
    append(log, lines(110, 120, "0,1,{},9\n"))
    assert live.start().reaches(120).streams[0]["total"]["fp"] == 15
    append(log, "t,q,y\n" + lines(120, 125))
    live.says("no column 's'")
    assert live.counted == 120


BAD = ["nonsense\n", "{},1,0,extra\n", ",1,0\n", "ERROR 42 at 10:00,1,0\n"]


@pytest.mark.parametrize("bad", [*BAD, "1000000000,1,0\n", "4000000000,1,0\n"])
def test_bad_lines_are_found_together(live, log, monkeypatch, bad):
    tries, take = [], Intake.lines
    monkeypatch.setattr(Intake, "lines", lambda *given: tries.append(1) or take(*given))
    append(log, lines(100, 5100, bad) + lines(5100, 5110))
    assert live.reaches(110).status["set_aside"] == 5000
    assert len(tries) < 10


def test_lines_that_were_set_aside_can_be_read_again(daemon, log, farwatch):
    config = CONFIG | {"monitors": {"s": {}}, "sources": [{"type": "file", "path": "log.csv"}]}
    live = daemon(config | {"daemon": {"unhealthy_after": "1s"}})
    eventually(lambda: live.report()["streams"][0]["total"]["fp"] == 100)
    append(log, lines(100, 110, "{},7.5,0\n") + "junk\n")
    eventually(lambda: '"unhealthy"' in (live.folder / "out").read_text())
    assert "nothing that can be read" in farwatch("status", "-c", live.path).out
    assert "set aside 11 messages" in live.report()["notes"][-1]
    shown = farwatch("source", "lines", "-c", live.path, "log.csv").out
    assert shown == f"{HEADER}junk\n" + lines(100, 110, "{},7.5,0\n")

    live.kill()
    live.configure(config | {"monitors": CONFIG["monitors"]})
    live.start()
    for _ in range(2):
        assert farwatch("source", "retry", "-c", live.path, "log.csv").out.startswith(
            "Still set aside: 1."
        )
        assert live.report()["streams"][0]["total"]["fp"] == 110
