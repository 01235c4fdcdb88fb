import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

FAR = {"metric": "far", "max": "10%"}
CONFIG = {"input": {"label": "fault"}, "monitors": {"s": {"threshold": 0.5, "window": 3}}}


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_demo_tells_its_detectors_apart_and_keeps_edits(farwatch):
    outcome = farwatch("demo")
    assert "simulated" in outcome.err
    assert outcome.out.startswith("2 of 4 detectors broke a limit or missed a fault.")
    ranking = [line.split()[:3] for line in outcome.out.split("best first\n")[1].splitlines()[1:5]]
    assert ranking == [
        ["1", "residual", "ok"],
        ["2", "vibration", "patchy"],
        ["3", "pressure_model", "missed"],
        ["4", "pca_t2", "confirmed"],
    ]
    Path("farwatch-demo/plant.yaml").write_text("monitors: {residual: {threshold: 3}}")
    assert "pca_t2" not in farwatch("demo").out


def test_standard_input_and_a_quiet_standard_error(write, tmp_path):
    config = write("c.yaml", CONFIG | {"input": {"label": "fault", "time": "t"}})
    command = [sys.executable, "-m", "farwatch", "replay", "-c", config, "-", "--json"]
    done = subprocess.run(
        command, input=b"t,s,fault\n2,1,0\n1,0,0\n", cwd=tmp_path, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["streams"][0]["total"]["far"] == 0.5


def test_help_imports_nothing_heavy():
    code = "import sys, farwatch.cli; print({'numpy', 'pydantic', 'river'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"


def test_folders_and_globs(farwatch, write):
    Path("logs").mkdir()
    (
        write("logs/a.csv", "t,s\n1,1\n"),
        write("logs/b.csv", "t,s\n2,0\n"),
        write("logs/notes.md", "hi"),
    )
    write("logs/faults.csv", "start,end,fault\n1,2,leak\n")
    config = write(
        "logs/c.yaml",
        {"input": {"time": "t"}, "faults": {"file": "faults.csv"}, "monitors": {"s": {}}},
    )
    for logs in (["logs"], ["logs/*.csv"], ["logs/b.csv", "logs/a.csv", "logs/../logs/a.csv"]):
        total = farwatch("replay", "-c", config, *logs, "--json").json["streams"][0]["total"]
        assert (total["tp"], total["tn"]) == (1, 1)
    farwatch("replay", "-c", config, "logs/aa.csv").assert_refused("no such file", "'a.csv'")


@pytest.mark.parametrize(
    ("scores", "statuses"),
    [("0" * 40, [0, 0]), ("1" * 9 + "0" * 31, [1, 0]), ("1" * 900, [1, 1]), ("x" * 9, [1, 1])],
)
def test_fail_on(farwatch, write, scores, statuses):
    write("c.yaml", {"monitors": {"s": {"constraints": [FAR]}}})
    write("log.csv", "\n".join(["s", *scores]))
    levels = ("breached", "confirmed")
    assert [
        farwatch("replay", "-c", "c.yaml", "log.csv", "--fail-on", x).status for x in levels
    ] == statuses


def test_series(farwatch, write):
    write("c.yaml", CONFIG | {"input": {"label": "fault", "time": "t"}})
    rows = [
        f"2024-01-01 00:0{i},{row}"
        for i, row in enumerate(["1,0", "0,0", "Bad,0", "1,a", "0,0", "0,0"])
    ]
    write("log.csv", "\n".join(["t,s,fault", *rows[1:], rows[0]]))
    for name in ("series.csv", "series.parquet"):
        assert farwatch("replay", "-c", "c.yaml", "log.csv", "--series", name).status == 0
    series = pyarrow.parquet.read_table("series.parquet").to_pydict()
    assert series["far"] == [1, 1 / 2, 1 / 2, 1 / 3, 0]
    assert series["fdr"] == [None, None, 1, 1, 1]
    written = table("series.csv")
    assert [float(row["far"]) for row in written] == series["far"]
    assert (written[0]["time"], written[0]["fdr"]) == ("2024-01-01T00:00:00Z", "")


def test_outputs_never_replace_inputs_or_leave_a_part(farwatch, write):
    (
        write("c.yaml", CONFIG),
        write("log.csv", "s,fault\n1,0\n"),
        write("bad.csv", "s,fault\n1,a\n1,b\n"),
    )
    farwatch("replay", "-c", "c.yaml", "log.csv", "--series", "log.csv").assert_refused("inputs")
    write("out.csv", "earlier")
    farwatch("replay", "-c", "c.yaml", "bad.csv", "--series", "out.csv").assert_refused(
        "input.normal"
    )
    assert Path("out.csv").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 4


@pytest.mark.parametrize("name", ["=1+1", "+x", "@SUM(A1)", "-2+3", "-x"])
def test_tables_keep_text_from_becoming_a_formula(farwatch, write, name):
    write("c.yaml", CONFIG | {"input": {"label": "fault", "unit": "u"}})
    write("log.csv", f"s,fault,u\n0,0,{name}\n1,{name},{name}\n1,-1,{name}\n")
    farwatch("replay", "-c", "c.yaml", "log.csv", "--tables", "out", "--series", "series.csv")
    assert [row["fault"] for row in table("out/fault_windows.csv")] == [f"'{name}", "-1"]
    assert table("series.csv")[0]["unit"] == table("out/streams.csv")[0]["unit"] == f"'{name}"
    assert table("out/alerts.csv") == []


def test_the_terminal_shows_text_as_text(farwatch, write):
    write("c.yaml", CONFIG), write("log.csv", "s,fault\n0,0\n1,[bold]x[/red]\x1b[2J\n")
    assert "[bold]x[/red]\\x1b[2J" in farwatch("replay", "-c", "c.yaml", "log.csv").out


@pytest.mark.parametrize(
    ("scores", "result", "words"),
    [
        (["Bad"] * 100, "dead", "No good score at all"),
        (["0.1", "0.2"] * 25 + ["Bad"] * 50, "silent", "no good score after sample 49"),
        (["0.1", "0.2"] * 50 + ["0.3"] * 1200, "frozen", "unchanged since sample 100"),
        (["0.1", "0.2"] * 25 + [""] * 50 + ["0.1"], "patchy", "sample 49 to sample 100"),
    ],
)
def test_a_dead_detector_does_not_look_healthy(farwatch, write, scores, result, words):
    write("c.yaml", {"monitors": {"s": {"threshold": 1, "constraints": [FAR]}}})
    write("log.csv", "s,other\n" + "".join(f"{score},1\n" for score in scores))
    out = farwatch("replay", "-c", "c.yaml", "log.csv").out
    assert "dead, frozen or patchy" in out.splitlines()[0]
    assert out.split("worst first\n")[1].splitlines()[1].split()[:2] == ["s", result]
    assert words in out


def test_a_large_plant_fits_on_a_page(farwatch, write):
    rng, faulty = np.random.default_rng(0), np.arange(4000) % 4 == 3
    columns = {f"d{i}": rng.normal(size=4000) + 4 * faulty + 3 * (i == 77) for i in range(200)}
    pyarrow.parquet.write_table(pyarrow.table(columns | {"fault": faulty}), "log.parquet")
    write("c.yaml", CONFIG | {"monitors": {"d*": {"threshold": 2, "constraints": [FAR]}}})
    out = farwatch("replay", "-c", "c.yaml", "log.parquet").out
    assert len(out.splitlines()) < 80
    assert out.split("best first\n")[1].splitlines()[20].split()[:3] == ["200", "d77", "confirmed"]
    assert "and 199,990 more" in out


def test_check_shows_how_a_log_was_read(farwatch, write):
    write("c.yaml", CONFIG | {"input": {"label": "fault", "time": "t", "unit": "u"}})
    write("log.csv", "t,u,s,fault\n13/05/2024 10:00,A,1,ok\n13/05/2024 10:01,A,Bad,leak\n")
    out = farwatch("check", "-c", "c.yaml", "log.csv").out
    for words in ("day first", "2024-05-13 10:00", "'A'", "'leak', in 1 window", "1 Bad", "'ok'"):
        assert words in out


def test_redirected_output_is_utf8_whatever_the_code_page(write, tmp_path):
    log = write("log.csv", "温度\n1.5\n")
    command, windows = [sys.executable, "-m", "farwatch", "init", log], {"PYTHONIOENCODING": "gbk"}
    assert (
        "  温度: {"
        in subprocess.check_output(command, cwd=tmp_path, env=os.environ | windows).decode()
    )


def test_a_suggested_threshold_is_shown_with_all_the_digits_it_needs(farwatch, write):
    scores = 1_000_000 + np.random.default_rng(0).normal(1.5, size=3000).round(3)
    monitor = {"threshold": 1_000_002, "constraints": [{"metric": "far", "max": "1%"}]}
    config = write("c.yaml", {"monitors": {"s": monitor}})
    command = "replay", "-c", config, write("log.csv", "\n".join(["s", *map(str, scores)]))
    (suggestion,) = filter(
        None, (a["suggestion"] for a in farwatch(*command, "--json").json["alerts"])
    )
    assert 1_000_003 < suggestion["threshold"] < 1_000_006
    assert f"Try threshold {suggestion['threshold']:.15g}:" in farwatch(*command).out
