"""Logs as people save them give the clean log's result, or a message that names the cause."""

import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

CONFIG = {"input": {"time": "time", "label": "fault"}, "monitors": {"T2": {"threshold": 1200}}}
HEADER = ["time", "T2", "fault"]
START = datetime(2024, 5, 21, 11, 58)
ROWS = [
    (START + timedelta(minutes=31 * index), score, label)
    for index, (score, label) in enumerate(
        [
            (3.25, "0"),
            (1500.5, "0"),
            (-0.5, "0"),
            (980, "Störung"),
            (2100.75, "Störung"),
            ("Bad", "0"),
        ]
    )
]


def text(delimiter=",", time="%Y-%m-%d %H:%M:%S", number=str, header=HEADER, rows=ROWS, end="\n"):
    def cells(moment, score, label):
        shown = time(moment) if callable(time) else moment.strftime(time)
        return [shown, score if isinstance(score, str) else number(score), label]

    return "".join(delimiter.join(row) + end for row in [header, *(cells(*row) for row in rows)])


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def epoch(moment):
    return int(moment.replace(tzinfo=UTC).timestamp())


RECORDS = [dict(zip(HEADER, (t.isoformat(), s, f), strict=True)) for t, s, f in ROWS]
FORMS = {
    "semicolons and decimal commas": text(
        ";", "%d.%m.%Y %H:%M", lambda v: str(v).replace(".", ",")
    ),
    "german thousands": text(";", number=german),
    "english thousands": text(number=lambda v: f'"{v:,}"'),
    "space thousands": text(";", number=lambda v: german(v).replace(".", "\u202f")),
    "tabs": text("\t"),
    "pipes": text("|"),
    "one space": text(" "),
    "runs of spaces": text("    "),
    "padded": text(" , "),
    "quoted and padded": text('", "', end='"\n"').removesuffix('"').join('"\n'),
    "sep line": "sep=;\r\n" + text(";", end="\r\n"),
    "old mac": text(end="\r"),
    "trailing delimiter": text(end=",\n"),
    "empty rows": text(end="\n\n,,\n"),
    "title and units": "Trend, T2 of reactor\nExported 2024-06-01\n\n"
    + text().replace("\n", "\nUTC,[-],\n", 1),
    "header case and spaces": text(header=[" Time", "t 2", "FAULT "]),
    "two files joined": text(rows=ROWS[:2]) + text(rows=ROWS[2:]),
    "cell over two lines": text(header=[*HEADER, "note"]).replace("3.25,0", '3.25,0,"a\nb"'),
    "newest first": text(rows=ROWS[::-1]),
    "utf-8 mark": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "windows-1252": text().encode("cp1252"),
    "split accents": text().replace("ö", "o\u0308", 1),
    "gzip": gzip.compress(text().encode()),
    "zstd": pa.compress(text().encode(), "zstd", asbytes=True),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=1),
    "parquet": pd.DataFrame(ROWS, columns=HEADER)
    .astype({"T2": str, "fault": "category"})
    .to_parquet(),
    "xlsx": workbook([["Trend"], [], HEADER, *ROWS]),
    "offset": text(time=lambda t: (t + timedelta(hours=2)).isoformat() + "+02:00"),
    "mixed offsets": text(time=lambda t: t.isoformat() + "Z" * (t.minute % 2)),
    "american": text(time=lambda t: f"{t.month}/{t.day}/{t.year} {t.hour % 12 or 12}:{t:%M %p}"),
    "short year": text(time="%d/%m/%y %H:%M"),
    "year first": text(time=lambda t: f"{t.year}/{t.month}/{t.day} {t:%H:%M}"),
    "month name": text(time="%d-%b-%y %H:%M:%S.000"),
    "long hand": text(";", "%A, %B %d, %Y %I:%M:%S %p GMT"),
    "chinese": text(time=lambda t: f"{t.year}年{t.month}月{t.day}日 {t:%H:%M}"),
    "compact": text(time="%Y%m%d%H%M%S"),
    "epoch seconds": text(time=lambda t: str(epoch(t))),
    "epoch milliseconds": text(time=lambda t: f"{epoch(t)}000"),
    "excel serials": text(time=lambda t: str(epoch(t) / 86_400 + 25_569)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(replay, form):
    clean = replay(CONFIG, text()).json
    assert clean["streams"][0]["fault_windows"][0]["start"] == "2024-05-21T13:31:00Z"
    assert [clean["streams"][0]["total"][key] for key in ("tp", "fp", "fn", "tn")] == [1, 1, 1, 2]
    report = replay(CONFIG, FORMS[form]).json
    if form == "windows-1252":
        assert "guessed to be windows-1252" in report["notes"].pop()
    assert report == clean


def given(**settings):
    return CONFIG | {"input": CONFIG["input"] | settings}


def test_separate_date_and_time_columns(replay):
    clean, header = replay(CONFIG, text()).json, ["Date", "Time", "T2", "fault"]
    config = given(time=["Date", "Time"])
    assert replay(config, text(time="%d.%m.%Y,%H:%M", header=header)).json == clean
    rows = [(t.date(), t.time(), *rest) for t, *rest in ROWS]
    assert replay(config, workbook([header, *rows])).json == clean


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M", "%y/%m/%d %H:%M", "%Y-%j %Hh%M"])
def test_a_time_format_is_obeyed(replay, pattern):
    assert (
        replay(given(time_format=pattern), text(time=pattern)).json == replay(CONFIG, text()).json
    )


def test_gbk(replay):
    log = "时间,温度,故障\n2024/5/21 10:00,1,正常\n2024/5/21 10:01,9,泄漏\n".encode("gbk")
    config = {
        "input": {"time": "时间", "label": "故障", "normal": "正常"},
        "monitors": {"温度": {"threshold": 5}},
    }
    assert replay(config, log).json["streams"][0]["faults"][0]["fault"] == "泄漏"


REFUSALS = {
    "": ["log.csv", "empty"],
    "time,T2,fault\n": ["empty"],
    "time,T_2,fault\n2024-01-01,1,0\n": ["log.csv:1", "'T2'", "Did you mean 'T_2'"],
    "time,T2,T2,fault\n2024-01-01,1,2,0\n": ["columns 2 and 3"],
    "time,T2,fault\n2024-01-01,1,0\n\nsoon,1,0\n": ["log.csv:4", "'soon'"],
    "time,T2,fault\n2024-01-01,1,0\n,1,0\n": ["log.csv:3", "empty cell"],
    "time,T2,fault\n2024-01-01,1,0\n2024-02-30,1,0\n": ["log.csv:3", "2024-02-30"],
    "time,T2,fault\n2024-01-01 10:00 CST,1,0\n": ["log.csv:2", "several zones", "timezone"],
    "time,T2,fault\n1714557600,1,0\n1714557660000,1,0\n": ["log.csv:3"],
    "time,T2,fault\n2024-01-01,1,5,0\n": ["log.csv:2", "4 cells"],
    'time,T2,fault\n2024-01-01,1,"0\n2024-01-02,1,0\n': ["log.csv:2", "quotes"],
    'time,T2,fault\n2024-01-01,"1,500",0\n': ["log.csv:2", "input.decimal"],
    "time;T2;fault\n2024-01-01;1.500;0\n": ["input.decimal"],
    "time;T2;fault\n2024-01-01;1.5;0\n2024-01-02;1,5;0\n": ["log.csv:3", "conflicts"],
    "time,T2,fault\n13/04/2024,1,0\n04/14/2024,1,0\n": ["conflicts"],
    "time,T2,fault\n24/05/21,1,0\n24/05/22,1,0\n": ["input.time_format"],
    "time,T2,fault\n2024-01-01,1,-1\n2024-01-02,1,1\n": ["input.normal"],
    "time,T2,fault\n2024-01-01,1,0\n2024-01-02,\0,0\n": ["log.csv:3", "NUL"],
    '{"time": 1, "T2": 1, "fault": 0}\n{"time": 2,\n': ["log.csv:2", "JSON"],
    gzip.compress(text().encode())[:-20]: ["damaged"],
    b"PAR1 and nothing more": ["damaged"],
    workbook([HEADER, *ROWS], [HEADER, *ROWS]): ["sheet"],
}


@pytest.mark.parametrize(("log", "words"), REFUSALS.items(), ids=range(len(REFUSALS)))
def test_what_cannot_be_read_is_refused(replay, log, words):
    replay(CONFIG, log).assert_refused(*words)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("farwatch.formats.text.BLOCK_BYTES", 2000)


@pytest.mark.usefixtures("small_blocks")
class TestWhatOnlyALateRowShows:
    def log(self, line, last, rows=1000):
        return "time;T2;fault\n" + f"{line}\n" * rows + last

    def test_the_decimal_mark(self, replay):
        for last, fp in (("2,5", 0), ("2.5", 1000)):
            total = replay(CONFIG, self.log("1;1,500;0", f"2;{last};0")).json["streams"][0]["total"]
            assert total["fp"] == fp

    def test_the_order_of_day_and_month(self, replay):
        for last, first in (("13/04/2024", "2024-04-03"), ("04/13/2024", "2024-03-04")):
            feed = replay(CONFIG, self.log("03/04/2024;1;0", f"{last};1;0")).json["streams"][0][
                "feed"
            ]
            assert feed["first"].startswith(first)

    def test_an_encoding(self, replay):
        report = replay(CONFIG, self.log("1;1;0", "2;1;Störung").encode("cp1252")).json
        assert report["streams"][0]["faults"][0]["fault"] == "Störung"

    def test_a_bad_times_line(self, replay):
        replay(CONFIG, self.log('1;1;"0\n"', "x;1;0")).assert_refused("log.csv:2002:")

    def test_a_json_columns_type(self, replay):
        rows = [
            {"time": 1, "T2": score, "fault": 0} for score in [1] * 500 + [1200.5] * 500 + ["Bad"]
        ]
        stream = replay(CONFIG, "\n".join(map(json.dumps, rows))).json["streams"][0]
        assert (stream["total"]["fp"], stream["skipped"]["bad_score"]) == (500, 1)

    def test_json_rows_keep_their_order_and_lines(self, replay):
        # Without times, nothing would put blocks back in order.
        config = {"input": {"label": "y"}, "monitors": {"s": {}}}
        rows = [{"s": int(at % 7 == 0), "y": at // 150 % 3} for at in range(3000)]
        lines = list(map(json.dumps, rows))
        table = "s,y\n" + "".join(f"{row['s']},{row['y']}\n" for row in rows)
        assert replay(config, "\n".join(lines)).json == replay(config, table).json
        lines[1700] = lines[1850] = "{broken"
        replay(config, "\n".join(lines)).assert_refused(":1701: not valid JSON")


def test_a_million_integers_then_a_decimal_and_a_status(replay):
    log = "T2,fault\n" + "1200,0\n" * 1_000_000 + "1200.5,0\nI/O Timeout,0\n"
    report = replay(given(time=[]), log).json
    assert (report["streams"][0]["total"]["fp"], report["streams"][0]["total"]["tn"]) == (
        1,
        1_000_000,
    )
    assert report["monitors"][0]["bad_scores"] == {"I/O Timeout": 1}


def test_a_file_that_cannot_tell_follows_the_others(replay):
    logs = "time;T2;fault\n03/04/2024;1,500;0\n", "time;T2;fault\n04/13/2024;2,5;0\n"
    stream = replay(CONFIG, *logs).json["streams"][0]
    assert (stream["feed"]["first"], stream["total"]["fp"]) == ("2024-03-04T00:00:00Z", 0)


def test_dates_agree_with_the_standard_library(replay):
    rng = random.Random(0)
    moments = sorted(
        datetime(1900, 1, 1) + timedelta(seconds=rng.uniform(0, 7e9)) for _ in range(500)
    )
    rows = [(moment, 1, str(index % 2)) for index, moment in enumerate(moments)]
    report = replay(CONFIG, text(time="%d.%m.%Y %I:%M:%S.%f %p", rows=rows)).json
    starts = [datetime.fromisoformat(w["start"]) for w in report["streams"][0]["fault_windows"]]
    assert starts == [moment.replace(tzinfo=UTC) for moment in moments[1::2]]


class TestClockChanges:
    config = given(timezone="Europe/Berlin")
    times = pd.date_range("2024-10-26 23:00", periods=16, freq="15min", tz="UTC")

    @pytest.mark.parametrize("every", [1, 4])
    @pytest.mark.parametrize("order", ["oldest first", "newest first", "by wall time"])
    def test_the_repeated_hour_is_two_hours(self, replay, order, every):
        utc = [(time, 1, str(index)) for index, time in enumerate(self.times[::every])]
        local = [(t.tz_convert("Europe/Berlin").tz_localize(None), *rest) for t, *rest in utc]
        local = {"oldest first": local, "newest first": local[::-1]}.get(order) or sorted(
            local, key=lambda row: row[0]
        )
        assert replay(self.config, text(rows=local)).json == replay(CONFIG, text(rows=utc)).json

    def test_a_skipped_time_is_named_by_its_line(self, replay):
        log = "time,T2,fault\n2024-03-31 01:59,1,0\n2024-03-31 02:30,1,0\n"
        replay(self.config, log).assert_refused("log.csv:3", "does not exist")


class TestLongLayout:
    log = """time,tag,value
        2024-05-01 10:00,fault,0
        2024-05-01 10:00,a,1
        2024-05-01 10:01,b,9
        2024-05-01 10:02,fault,leak
        2024-05-01 10:03,a,9
        2024-05-01 10:04,b,1
        2024-05-01 10:05,a,9
        2024-05-01 10:05,fault,0
    """

    def config(self, **settings):
        return given(tag="tag", value="value", **settings) | {"monitors": {"?": {"threshold": 5}}}

    def counts(self, report):
        return [[s["total"][key] for key in ("tp", "fp", "fn", "tn")] for s in report["streams"]]

    def test_a_label_tag_holds_until_it_changes(self, replay):
        report = replay(self.config(), self.log).json
        assert self.counts(report) == [[1, 1, 0, 1], [0, 1, 1, 0]]
        assert report["streams"][0]["fault_windows"][0]["delay_seconds"] == 60
        assert report["streams"][1]["fault_windows"][0]["end"] == "2024-05-01T10:05:00Z"
        assert [stream["skipped"]["bad_score"] for stream in report["streams"]] == [0, 0]

    def test_sorted_by_tag(self, replay):
        header, *lines = self.log.split("\n")
        by_tag = "\n".join([header, *sorted(lines, key=lambda line: line.split(",")[1:2])])
        assert replay(self.config(), by_tag).json == replay(self.config(), self.log).json

    def test_resampling_holds_no_longer_than_allowed(self, replay):
        report = replay(self.config(resample={"every": "1min", "max_hold": "1min"}), self.log).json
        assert self.counts(report) == [[2, 1, 0, 2], [1, 1, 1, 1]]
        assert [stream["skipped"]["bad_score"] for stream in report["streams"]] == [1, 1]

    @pytest.mark.parametrize("settings", [{}, {"resample": {"every": "45s"}}])
    def test_batches_change_nothing(self, replay, settings):
        from farwatch import Engine

        engine = Engine.from_config(self.config(**settings))
        for line in self.log.strip().split("\n")[1:]:
            engine.update(dict(zip(["time", "tag", "value"], line.split(","), strict=True)))
            report = engine.report()
        assert report == replay(self.config(**settings), self.log).json

    def test_a_missing_tag_is_named(self, replay):
        config = self.config() | {"monitors": {"A": {"threshold": 5}}}
        replay(config, self.log).assert_refused("'A'", "Did you mean 'a'")


def test_missing_values_and_quality(replay):
    config = given(time=[], missing=[-9999], quality={"column": "q", "good": ["Good"]})
    report = replay(config, "T2,q,fault\n-9999,good,0\n5000,Uncertain,0\ninf,GOOD,0\n").json
    assert report["monitors"][0]["bad_scores"] == {"-9999": 1, "(bad quality)": 1}
    assert report["monitors"][0]["total"]["fp"] == 1


def test_rows_repeat_only_between_files(replay):
    log = "time,T2,fault\n1,1,0\n1,1,0\n2,1,0\n"
    other = "time,T2,fault\n1,1,0\n2,1.0,0.0\n2,7,0\n"
    for repeats, counts in (("drop", (4, 2)), ("keep", (6, 0))):
        stream = replay(given(repeats=repeats), log, other).json["streams"][0]
        assert (stream["total"]["tn"], stream["skipped"]["repeated"]) == counts


class TestRiethLayout:
    log = "faultNumber,simulationRun,sample,T2\n" + "".join(
        f"{fault}.0,1.0,{sample},1\n" for fault in (0, 4) for sample in range(1, 501)
    )
    config = given(time="sample", unit=["faultNumber", "simulationRun"], label="faultNumber")

    def test_labelling_whole_runs_is_refused(self, replay):
        replay(self.config, self.log).assert_refused("input.fault_after", "20", "160")

    def test_init_gets_it_right(self, farwatch, write, replay):
        config = farwatch("init", write("rieth.csv", self.log)).out
        streams = replay(config, self.log).json["streams"]
        assert [(s["unit"], s["total"]["tp"], s["total"]["fp"]) for s in streams] == [
            ("0/1", 0, 500),
            ("4/1", 480, 20),
        ]


@pytest.mark.parametrize("form", FORMS)
def test_init_writes_a_config_that_reads_the_log(farwatch, write, replay, form):
    config = farwatch("init", write("export", FORMS[form])).out
    (stream,) = replay(config, FORMS[form]).json["streams"]
    assert stream["fault_windows"][0]["start"] == "2024-05-21T13:31:00Z"


class TestFaultLogs:
    def run(self, replay, write, faults, **settings):
        write("faults.csv", faults)
        config = {
            "input": {"time": "time", "unit": "u"},
            "faults": {"file": "faults.csv", **settings},
            "monitors": {"s": {}},
        }
        return replay(config, "time,u,s\n" + "".join(f"2024-05-21 10:0{m},A,1\n" for m in range(6)))

    def test_as_a_spreadsheet_saves_it(self, replay, write):
        faults = (
            "Log\n\nStart;End;Fault;U\n21.05.2024 10:02;21.05.2024 10:04;Kühler;A\n;;;\n".encode(
                "cp1252"
            )
        )
        (window,) = self.run(replay, write, faults).json["streams"][0]["fault_windows"]
        assert (window["fault"], window["tp"]) == ("Kühler", 2)

    def test_time_outside_what_it_covers_is_unlabelled(self, replay, write):
        outcome = self.run(
            replay, write, "start,end,fault\n", covers=["2024-05-21 10:01", "2024-05-21 10:03"]
        )
        assert outcome.json["streams"][0]["skipped"]["unlabelled"] == 4

    @pytest.mark.parametrize(
        ("window", "note"),
        [("2023-05-21,2023-05-22,leak,A", "No window"), ("2024-05-21,,leak,B", "no scores: 'B'")],
    )
    def test_one_that_misses_the_scores_is_called_out(self, replay, write, window, note):
        assert note in self.run(replay, write, f"start,end,fault,unit\n{window}").json["notes"][0]

    @pytest.mark.parametrize(
        ("window", "words"),
        [
            ("2024-05-22,2024-05-21,leak", ["faults.csv:2", "not after"]),
            ("03/04/2024,05/04/2024,leak", ["faults.csv:2", "faults.time_format"]),
            ("3,5,leak", ["unlike those of the fault log"]),
        ],
    )
    def test_refusals(self, replay, write, window, words):
        self.run(replay, write, f"start,end,fault\n{window}").assert_refused(*words)


@pytest.mark.parametrize(
    ("first", "counted", "bad"), [("inf", 3, 0), ("Bad", 2, 1), ("[bar]", 2, 0)]
)
def test_a_first_row_without_numbers_is_not_always_units(replay, first, counted, bad):
    (stream,) = replay({"monitors": {"s": {"threshold": 0}}}, f"s\n{first}\n1\n2\n").json["streams"]
    assert (stream["total"]["fp"], stream["skipped"]["bad_score"]) == (counted, bad)


def test_negative_numbers_as_ledgers_write_them(replay):
    config = {"monitors": {"s": {"threshold": -2, "alarm_when": "below"}}}
    stream = replay(config, "n,s\n1,(2.5)\n2,3.25-\n3,(1.5)\n4,7\n5,-\n").json["streams"][0]
    assert (stream["total"]["fp"], stream["total"]["tn"], stream["skipped"]["bad_score"]) == (
        2,
        2,
        1,
    )


def test_a_full_stop_after_a_normal_label_makes_no_fault(replay):
    config = {"input": {"label": "y"}, "monitors": {"s": {}}}
    (stream,) = replay(config, "s,y\n0,0\n0,0.\n0,Normal.\n1,4\n1,4.\n").json["streams"]
    assert stream["total"]["tn"] == 3
    assert [(w["fault"], w["tp"]) for w in stream["fault_windows"]] == [("4", 2)]


def test_a_title_that_lists_the_columns_is_not_the_header(replay):
    config, log = {"input": {"label": "y"}, "monitors": {"s": {}}}, "s,y\n1,0\n0,0\n1,leak\n"
    padded = log.replace("\n", ",\n")  # as a spreadsheet saves it
    for titled in (f"Columns,s,y\n{log}", f"Columns,s,y\nZero,0,0\nSpan,1,1\n{padded}"):
        assert replay(config, titled).json == replay(config, log).json


@pytest.mark.parametrize("first_rows", [1, 2, 4, 6])
def test_rows_before_a_repeated_header_count(replay, first_rows):
    log = "s,y\n" + "1,0\n" * first_rows + "\ufeffs,y\n" + "0,0\n" * 30
    for text in (log, log.replace("\ufeff", "")):
        (stream,) = replay({"input": {"label": "y"}, "monitors": {"s": {}}}, text).json["streams"]
        assert (stream["total"]["fp"], stream["total"]["tn"]) == (first_rows, 30)


def test_a_json_array_may_be_one_long_line(replay, monkeypatch):
    monkeypatch.setattr("farwatch.formats.text.BLOCK_BYTES", 100)
    monkeypatch.setattr("farwatch.formats.text.MAX_LINE_BYTES", 1000)
    log = json.dumps([{"s": at % 2} for at in range(500)])
    assert replay({"monitors": {"s": {}}}, log).json["streams"][0]["total"]["fp"] == 250


@pytest.mark.parametrize(
    ("header", "end"), [("s,y\n", ",,\n"), ("s,y,note,\n", "\n"), ("s,y\r\r\n", "\r\r\n")]
)
def test_rows_that_all_end_oddly(replay, header, end):
    config, rows = {"input": {"label": "y"}, "monitors": {"s": {}}}, ["1,0", "0,0", "1,leak"]
    clean = replay(config, "\n".join(["s,y", *rows])).json
    assert replay(config, header + "".join(row + end for row in rows)).json == clean


def test_a_cell_beyond_the_header_is_refused_on_every_row_too(replay):
    config = {"input": {"label": "y"}, "monitors": {"s": {"threshold": 1}}}
    replay(config, "y,s\n0,1,5\n0,2,5\n").assert_refused("log.csv:2", "decimal commas")
