"""One result in the JSON, the terminal, the page, the dashboard and `--fail-on`."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

from farwatch.daemon.api import metrics, views

FAR, MAR = {"metric": "far", "max": "1%"}, {"metric": "mar", "max": "10%"}


def rows_of(unit, scores, label=0):
    return [{"u": unit, "y": label, "s": score} for score in scores]


CASES = {
    "sound": ([FAR], rows_of("a", [0] * 2000), ["ok"], "ok", "within every limit"),
    "no fault": (
        [FAR, MAR],
        rows_of("a", [0] * 2000),
        ["unknown"],
        "unknown",
        "no fault yet to test its MAR limit",
    ),
    "a short unit": (
        [FAR],
        rows_of("a", [0] * 2000) + rows_of("b", [0] * 20),
        ["ok", "unknown"],
        "unknown",
        "too few samples to show that its FAR limit holds, on 1 of 2 units",
    ),
    "not yet for long": (
        [FAR | {"for": 500}],
        rows_of("a", [0] * 1000 + ([1] + [0] * 79) * 11),
        ["pending"],
        "pending",
        "past its FAR limit, but not yet for long enough to alert",
    ),
    "a miss": (
        [MAR],
        rows_of("a", [0] * 3, "leak") + rows_of("a", [0]),
        ["missed"],
        "missed",
        "missed its only fault",
    ),
    "no score": ([FAR], rows_of("a", ["Bad"] * 3), ["dead"], "dead", "no good score at all"),
}


def config_with(limits):
    return {"input": {"unit": "u", "label": "y"}, "monitors": {"s": {"constraints": limits}}}


@pytest.mark.parametrize("case", CASES)
def test_every_interface_shows_the_same_result(farwatch, write, bench, case):
    limits, rows, of_streams, of_monitor, reason = CASES[case]
    replay = (
        "replay",
        "-c",
        write("c.yaml", config_with(limits)),
        write("log.json", json.dumps(rows)),
    )
    report = farwatch(*replay, "--json").json
    assert [stream["result"] for stream in report["streams"]] == of_streams
    assert (report["monitors"][0]["result"], report["monitors"][0]["reason"]) == (
        of_monitor,
        reason,
    )

    terminal = farwatch(*replay, "--html", "page.html", "--fail-on", "breached")
    assert re.search(rf"^s +{of_monitor} ", terminal.out, re.MULTILINE)
    assert ("kept within every limit" in terminal.out) == (of_monitor == "ok")
    assert terminal.status == (of_monitor in ("missed", "dead"))
    packed = re.search(r'id="data">([^<]*)', Path("page.html").read_text())[1]
    page = json.loads(gzip.decompress(base64.b64decode(packed)))
    assert page["verdict"] == terminal.out.splitlines()[0]

    daemon = bench(config_with(limits))
    daemon.post(rows)
    assert daemon.report() == report
    for view in (page, daemon.overview()):
        assert [
            row["state"] for row in sorted(view["streams"], key=lambda r: r["unit"])
        ] == of_streams


def test_a_pending_constraint_shows_in_the_metrics(bench):
    limits, rows, *_ = CASES["not yet for long"]
    daemon = bench(config_with(limits))
    daemon.post(rows)
    streams = daemon.read(views.summaries)
    assert [(c["state"], c["value"]) for c in streams[0]["constraints"]] == [("pending", 0.011)]
    status = daemon.status() | {"sinks": [], "sources": []}
    assert b'state="pending"} 1' in metrics.exposition(streams, status)


def test_the_daemons_result_leaves_out_retracted_alerts_and_ignores_paging(bench):
    daemon = bench(config_with([FAR]))
    daemon.post(rows_of("a", [0] * 500 + [1] * 9 + [0] * 3000))
    assert daemon.read(lambda state: views.report(state, 0))["streams"][0]["result"] == "breached"
    assert daemon.overview()["streams"][0]["state"] == "ok"
    daemon.put("late", fault="leak", start=500, end=509)
    assert daemon.report()["streams"][0]["result"] == "ok"
