"""Files in the shapes that real systems export."""

import bz2
import io
import json

import openpyxl
import pytest

from farwatch.formats import text

CONFIG = {"input": {"time": "time", "label": "fault"}, "monitors": {"s": {"threshold": 0.5}}}
UNTIMED = CONFIG | {"input": {"label": "fault"}}
ROWS = [
    {"time": f"2024-05-21 10:{minute:02}:00", "s": s, "temp": 40.5, "fault": fault}
    for minute, (s, fault) in enumerate([(0.1, 0), (0.9, 0), (0.8, 1), (0.3, 1), (0.2, 0)] * 8)
]


def table(rows=ROWS, columns="time,s,temp,fault", below=""):
    lines = (",".join(str(row.get(c, 7)) for c in columns.split(",")) + "\n" for row in rows)
    return f"{columns}\n{below}{''.join(lines)}"


def counts(report):
    (stream,) = report["streams"]
    return [
        *(stream["total"][key] for key in ("tp", "fp", "fn", "tn")),
        *stream["skipped"].values(),
    ]


CLEAN = [8, 8, 8, 16, 0, 0, 0, 0]
SETTINGS = "Logger,X1\nGain,5\nChannels,3,3,3\nEnd of header\n"
A, B = ROWS[:3], ROWS[3:]
SHAPES = {
    "another order": table(A) + table(B, "fault,temp,time,s"),
    "another order, late": table(ROWS[:30]) + table(ROWS[30:], "temp,s,time,fault"),
    "a new first column": table(A) + table(B, "extra,time,fault,s"),
    "a column less": table(A) + "\n" + table(B, "time,s,fault"),
    "other letter case": table(A) + table(B).replace("time,s,temp,fault", "TIME,S,Temp,Fault"),
    "units under each header": table(A, below="UTC,[-],°C,\n") + table(B, below="UTC,[-],°C,\n"),
    "settings above each header": SETTINGS + table(A) + SETTINGS + table(B, "time,temp,s,fault"),
    "settings between rows": SETTINGS + table(A) + SETTINGS + table(B).partition("\n")[2],
    "a title above the second table": table(A) + "\nSecond shift\n" + table(B),
    "a total": table() + "Total,18.4,1620,16\n",
    "statistics": table() + ",,,\nMin,0.1,40.5,0\nMax,0.9,40.5,1\nAverage,0.46,40.5,0.4\n",
    "a count of rows": table() + "\n(40 rows affected)\n\nCompletion time: 2024-05-21T11:00:00\n",
    "a signature": table() + "Exported on 21.05.2024 by the historian\n",
}


@pytest.mark.parametrize("block_bytes", [text.BLOCK_BYTES, 64])
@pytest.mark.parametrize("config", [CONFIG, UNTIMED], ids=["timed", "untimed"])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_part_is_read_by_its_own_header(replay, monkeypatch, shape, config, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(text, "_PIECE_BYTES", block_bytes)
    monkeypatch.setattr("farwatch.formats.grid.HEAD_ROWS", min(block_bytes // 5, 200))
    assert counts(replay(config, SHAPES[shape]).json) == CLEAN


@pytest.mark.parametrize("shape", ["another order", "settings above each header", "statistics"])
def test_a_sheet_has_parts_too(replay, shape):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line in SHAPES[shape].splitlines():
        book.active.append(line.split(","))
    book.save(file)
    assert counts(replay(CONFIG, file.getvalue()).json) == CLEAN


def test_a_table_of_other_things_is_left_out_and_named(replay):
    report = replay(CONFIG, table(A) + "\ntime,speed\n2024-05-21 10:00,5\n\n" + table(B)).json
    assert counts(report) == CLEAN
    assert report["notes"] == ["Tables with other columns were left out, at 'log.csv:6'."]


def test_what_is_no_footer_is_not_lost(replay):
    replay(CONFIG, table(A) + table(B, "time,q,temp,fault")).assert_refused("log.csv:5", "'s'")
    replay(CONFIG, table(A) + "noise\n" + table(B).partition("\n")[2]).assert_refused("log.csv:5")
    report = replay(UNTIMED, "s,fault\n0.1,0\nI/O Timeout\nShutdown,0\nBad\n").json
    assert report["streams"][0]["skipped"]["bad_score"] == 3


WRAPPED = {
    "nested": {"meta": {"count": 40, "links": [{"next": None}]}, "result": {"rows": ROWS}},
    "pages": {"pages": [{"items": A}, {"items": B}]},
    "columns and values": {"columns": list(ROWS[0]), "data": [list(r.values()) for r in ROWS]},
    "a list for each column": {key: [row[key] for row in ROWS] for key in ROWS[0]},
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("shape", WRAPPED)
def test_rows_inside_a_json_object(replay, shape, indent):
    assert counts(replay(CONFIG, json.dumps(WRAPPED[shape], indent=indent)).json) == CLEAN


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_json_lines_are_no_document(replay, end):
    assert counts(replay(CONFIG, end.join(map(json.dumps, ROWS))).json) == CLEAN


def test_wrapped_rows_keep_the_names_around_them(replay):
    log = {"Items": [{"Name": name, "Items": ROWS} for name in "AB"]}
    config = CONFIG | {"input": CONFIG["input"] | {"unit": "Name"}}
    assert [s["unit"] for s in replay(config, json.dumps(log)).json["streams"]] == ["A", "B"]


def test_what_holds_no_rows_is_named(replay):
    series = [{"metric": {"__name__": "s"}, "values": [[1716285600, "0.1"]]}]
    reply = {"status": "success", "data": {"resultType": "matrix", "result": series}}
    replay(CONFIG, json.dumps(reply)).assert_refused("Prometheus")
    replay(CONFIG, '{"Links": {}, "Items": []}').assert_refused("no rows", "'Items'")
    old = '<?xml version="1.0"?>\n<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"/>'
    replay(CONFIG, old).assert_refused("Excel 2003 XML", ".xlsx")


@pytest.mark.parametrize("level", [1, 5, 9])
def test_bzip2(replay, level):
    assert counts(replay(CONFIG, bz2.compress(table().encode(), level)).json) == CLEAN


def changed(column, spell):
    return table([row | {column: spell(row[column])} for row in ROWS])


@pytest.mark.parametrize("unit", [" °C", "°C", " m³/h", " kW", " bar", " mm/s", "%"])
def test_a_unit_after_every_value(replay, unit):
    report = replay(CONFIG, changed("s", lambda s: f"{s}{unit}")).json
    assert counts(report) == CLEAN
    assert len(report["notes"]) == (unit == "%")


def test_rescaled_units_are_refused(replay):
    log = changed("s", lambda s: f"{s} kW" if s > 0.5 else f"{1000 * s:g} W")
    replay(CONFIG, log).assert_refused("log.csv:3", "another unit", "'100 W'")
    stray = replay(CONFIG, table().replace("0.9", "0.9 V", 1)).json
    assert stray["streams"][0]["skipped"]["bad_score"] == 1


def test_each_tag_may_have_its_own_unit(replay):
    config = {
        "input": {"time": "t", "tag": "tag", "value": "v"},
        "monitors": {"*": {"threshold": 2}},
    }
    report = replay(config, "t,tag,v\n1,a,3 °C\n1,b,1 bar\n1,c,5\n2,a,1 °C\n").json
    assert [(s["total"]["fp"], s["total"]["tn"]) for s in report["streams"]] == [
        (1, 1),
        (0, 1),
        (1, 0),
    ]


@pytest.mark.parametrize(
    "spelling",
    ['"{},000000"', '"{},000"', "{}.000000E+0", '"{},0E+00"', "+{}", "0{}", "{}e0", "'{}"],
)
def test_labels_are_numbers_too(replay, spelling):
    assert counts(replay(CONFIG, changed("fault", spelling.format)).json) == CLEAN


@pytest.mark.parametrize("word", ["unavailable", "Unknown"])
def test_a_label_that_drops_out_is_no_fault(replay, word):
    report = replay(CONFIG, table([ROWS[0] | {"fault": word}, *ROWS[1:]])).json
    assert counts(report) == [8, 8, 8, 15, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("written", "zone"),
    [
        ("21-May-24 10:00:00 AM EDT", "UTC"),
        ("2024-05-21 16:00:00 CEST", "UTC"),
        ("21.05.2024 16:00 MESZ", "UTC"),
        ("2024-05-21 09:00 CDT", "America/Chicago"),
        ("2024-05-21 22:00 CST", "Asia/Shanghai"),
        ("2024-05-21 19:30 IST", "Asia/Kolkata"),
        ("Tue May 21 10:00:00 EDT 2024", "UTC"),
        ("Tue May 21 2024 16:00:00 GMT+0200 (Central European Summer Time)", "UTC"),
        ("2024-05-21 16:00:00 +0200 CEST", "UTC"),
        ("2024-05-21T16:00:00+02:00[Europe/Berlin]", "UTC"),
        ("21/May/2024:14:00:00 +0000", "UTC"),
        ("21MAY2024:14:00:00", "UTC"),
        ("21-MAY-24 02.00.00.000000 PM", "UTC"),
        ("2024-05-21-14.00.00.000000", "UTC"),
        ("2024-05-21_14-00-00", "UTC"),
        ("DT#2024-05-21-14:00:00", "UTC"),
        ("21.05.2024 14:00:00:000", "UTC"),
        ("May 21, 2024 @ 14:00:00.000", "UTC"),
        ("May 21st, 2024 at 2:00 p.m.", "UTC"),
        ("21. Mai 2024 14:00 Uhr", "UTC"),
        ("2024/5/21 下午 2:00:00", "UTC"),
        ("14:00:00 21.05.2024", "UTC"),
    ],
)
def test_spellings_of_a_time(replay, written, zone):
    config = CONFIG | {"input": {"time": "time", "timezone": zone}}
    report = replay(config, f'time;s\n"{written}";1\n').json
    assert report["streams"][0]["feed"]["first"] == "2024-05-21T14:00:00Z"


def test_zone_letters_tell_the_repeated_hour_apart(replay):
    config = CONFIG | {"input": {"time": "time", "timezone": "America/New_York"}}
    feed = replay(config, "time,s\n2024-11-03 01:30 EST,1\n2024-11-03 01:40 EDT,1\n").json[
        "streams"
    ][0]["feed"]
    assert (feed["first"], feed["last"]) == ("2024-11-03T05:40:00Z", "2024-11-03T06:30:00Z")


NAMES = {"cp1252": "Größe", "cp1251": "Утечка", "cp1250": "Přehřátí", "gbk": "轴承过热"}


@pytest.mark.parametrize(("encoding", "name"), NAMES.items())
def test_a_legacy_encoding_is_read_and_named(replay, encoding, name):
    log = changed("fault", lambda fault: name if fault else 0)
    report, plain = replay(CONFIG, log.encode(encoding)).json, replay(CONFIG, log).json
    assert report["streams"] == plain["streams"]
    assert plain["notes"] == []
    assert f"{name!r} look wrong, set input.encoding" in report["notes"][0]
    given = CONFIG | {"input": CONFIG["input"] | {"encoding": encoding}}
    assert replay(given, log.encode(encoding)).json == plain


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(replay, encoding):
    report = replay(UNTIMED, ("s,fault\n" + "0,0\n" * 1_200_000 + "1,Störung\n").encode(encoding))
    assert report.json["streams"][0]["faults"][0]["fault"] == "Störung"


def test_utf8_is_read_right_wherever_a_piece_ends():
    for size in range(text._PIECE_BYTES - 12, text._PIECE_BYTES + 1):
        raw = b"x" * size + "ö 故障\n".encode()
        assert b"".join(text.Utf8(io.BytesIO(raw), None, "log")) == raw


def test_a_column_that_a_wrong_guess_hides_names_the_setting(replay):
    config = {"monitors": {"flow m³/h": {"threshold": 1}}}
    replay(config, "flow m³/h,x\n1,2\n".encode("cp1252")).assert_refused("input.encoding")


def test_names_that_look_alike_are_all_named(farwatch, write):
    write("c.yaml", CONFIG | {"input": {"unit": "u", "label": "fault"}})
    write("log.csv", "u,s,fault\nKessel,1,0\nKESSEL,1,leak\nP 1,1,Leak\nP1,1,0\n")
    for command in ("check", "replay"):
        out = farwatch(command, "-c", "c.yaml", "log.csv").out
        assert "'KESSEL', 'Kessel', 'P 1', 'P1' look alike" in out
        assert "'Leak', 'leak' look alike" in out


def test_files_may_overlap_where_a_fault_begins_within_one_time(farwatch, write):
    log = "time,s,fault\n1,0,0\n2,0,0\n2,1,1\n3,1,\n"
    logs = write("a.csv", log), write("b.csv", log.replace("3,1,", "3,1,1"))
    report = farwatch("replay", "-c", write("c.yaml", CONFIG), *logs, "--json").json
    assert counts(report) == [2, 0, 0, 2, 0, 1, 0, 3]


def test_a_file_is_a_unit_with_its_own_faults(farwatch, write):
    write("faults.csv", "start,end,fault,unit\n0,9,leak,run.2\n")
    config = CONFIG | {"input": {"unit_from": "file"}, "faults": {"file": "faults.csv"}}
    logs = write("run.1.csv", "s\n1\n"), write("run.2.csv.bz2", bz2.compress(b"s\n1\n"))
    streams = farwatch("replay", "-c", write("c.yaml", config), *logs, "--json").json["streams"]
    assert [(s["unit"], s["total"]["tp"]) for s in streams] == [("run.1", 0), ("run.2", 1)]
