"""The HTML report and the dashboard, in a real Chromium."""

import base64
import gzip
import json
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from support.live import Receiver, answers, eventually, free_port
from support.requirements import program

import farwatch as fw
from farwatch.report.formatting import percent

HOSTILE = "</script><img src=x onerror=alert(1)>"
START = 1_700_000_000
LIMITS = [{"metric": "far", "max": "2%"}, {"metric": "mar", "max": "10%"}]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    """It must end with no error, dialog or outside request. Its zone is not the plant's."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, timezone_id="Asia/Kolkata")
    page.problems = []
    page.on("console", lambda m: m.type == "error" and page.problems.append(m.text))
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("dialog", lambda dialog: (page.problems.append("dialog"), dialog.dismiss()))

    def gate(route):
        if re.match(r"file:|http://127\.0\.0\.1:", route.request.url):
            route.continue_()
        else:
            page.problems.append(route.request.url)
            route.abort()

    page.route("**/*", gate)
    yield page
    problems = page.problems.copy()
    page.close()
    assert not problems


@pytest.fixture
def html(farwatch, write, tmp_path):
    """Replays a table, and gives the report's address and its JSON."""

    def html(config, frame):
        frame.to_parquet(tmp_path / "log.parquet")
        options = "--json", "--html", "report.html"
        report = farwatch("replay", "-c", write("c.yaml", config), "log.parquet", *options).json
        return (tmp_path / "report.html").as_uri(), report

    return html


def packed(tmp_path):
    text = re.search(r'id="data">([^<]*)', (tmp_path / "report.html").read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(text)))


def plant(rows=2000, fault="leak", unit="A", seed=0):
    is_faulty = (np.arange(rows) >= 1200) & (np.arange(rows) < 1400)
    scores = np.random.default_rng(seed).normal(size=rows) + 4 * is_faulty
    columns = {"t": START + 10 * np.arange(rows), "u": unit, "s": scores.round(3)}
    return pd.DataFrame(columns | {"y": np.where(is_faulty, fault, "0")})


def config_for(**monitor):
    monitors = {"s": {"threshold": 2.5, "constraints": LIMITS, **monitor}}
    return {"input": {"time": "t", "unit": "u", "label": "y"}, "monitors": monitors}


def expect_counts(page, total):
    for key in ("tp", "fp", "fn", "tn"):
        expect(page.locator(f"[data-count={key}]")).to_have_text(f"{total[key]:,}")


def traces(page):
    expect(page.locator(".chart .main-svg").first).to_be_visible()
    found = page.evaluate("document.querySelector('.chart').data.map(t => [t.name, t.x, t.y])")
    return {name: (x, y) for name, x, y in found}


def test_the_report_shows_the_json_figures(page, html, data):
    config = {
        "input": {"time": "time", "unit": "run", "label": "fault"},
        "defaults": {"constraints": LIMITS},
        "monitors": {"T2": {"threshold": 28.9071}, "Q": {"threshold": 50.8293, "on_delay": 2}},
    }
    frame = pd.read_csv(data / "tep/scores.csv")
    address, report = html(config, frame)
    page.goto(address)
    streams = page.locator("section", has=page.get_by_role("heading", name="Streams"))
    rows = streams.locator("tbody tr")
    expect(rows).to_have_count(44)
    expect(rows.first).to_contain_text("confirmed")
    shown = rows.evaluate_all(
        "rs => rs.map(r => [...r.querySelectorAll('a, b')].map(e => e.innerText))"
    )
    assert sorted(shown) == sorted(
        [
            f"{s['monitor']} on {s['unit']}",
            percent(s["total"]["far"]),
            percent(s["total"]["mar"]),
            "0%",
        ]
        for s in report["streams"]
    )
    streams.get_by_role("button", name="MAR").click()
    best = min(s["total"]["mar"] for s in report["streams"] if s["total"]["mar"] is not None)
    expect(rows.first.locator("b").nth(1)).to_have_text(percent(best))
    page.get_by_role("searchbox").fill("t2 d11")
    expect(rows).to_have_count(1)

    rows.get_by_role("link").click()
    stream = next(s for s in report["streams"] if (s["monitor"], s["unit"]) == ("T2", "d11"))
    expect_counts(page, stream["total"])
    drawn = traces(page)
    assert [len(drawn[n][0]) for n in ("score", "missed")] == [960, stream["total"]["fn"]]
    assert drawn["fault"][0][0] == "2024-01-01T08:00:00.000"
    assert drawn["FDR"][1][-1] == pytest.approx(stream["rolling"]["fdr"], abs=1e-4)

    page.get_by_role("link", name="Faults", exact=True).click()
    page.get_by_label("Monitor").select_option("Q")
    expect_counts(page, report["monitors"][1]["total"])
    cells = page.locator(".heat tbody tr", has_text="Q").locator("td")
    expect(cells).to_have_text([percent(f["fdr"]) for f in report["monitors"][1]["faults"]])

    page.goto(f"{address}#threshold?monitor=Q")
    expect(page.locator(".main-svg .xtitle")).to_have_count(3)
    auc = fw.roc(config, frame, brief=True)["monitors"][1]["auc"]
    expect(page.locator(".tiles b").nth(2)).to_have_text(f"{auc:.4f}")
    chosen = fw.calibrate(config, frame)["monitors"][1]
    expect(page.locator(".tiles")).to_contain_text(
        f"FAR {percent(chosen['far'])}, FDR {percent(1 - chosen['mar'])}"
    )
    page.get_by_role("link", name="Alerts").click()
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(min(len(report["alerts"]), 100))


def test_names_stay_text(page, html):
    names = {"s": f"{HOSTILE} & #1?"}
    config = config_for()
    config["monitors"] = {
        "m <b>%{x}": config["monitors"]["s"] | {"score": names["s"], "threshold": 5}
    }
    address, _ = html(config, plant(fault=HOSTILE, unit=f"{HOSTILE}&a=#").rename(columns=names))
    page.goto(address)
    page.get_by_role("link", name=f"m <b>%{{x}} on {HOSTILE}&a=#").click()
    expect(page.locator(".chart text", has_text="onerror")).to_have_text(HOSTILE)
    expect(page.get_by_role("cell", name=HOSTILE, exact=True)).to_be_visible()
    for view in ("Faults", "Alerts"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator("main")).to_contain_text(HOSTILE)
        assert not page.locator("img").count()


def test_odd_streams_are_drawn_at_phone_width(page, html):
    rows = np.arange(300)
    frame = pd.DataFrame({"flat": 1.0, "dead": "Bad", "flags": rows % 9 == 0, "y": rows > 250})
    frame["wild"] = np.where(rows % 50 == 7, np.inf, -1e9 + rows % 3)
    monitors = {
        name: {"threshold": 0.5, "alarm_when": "below"} for name in ("flat", "dead", "wild")
    }
    address, _ = html({"input": {"label": "y"}, "monitors": monitors | {"flags": {}}}, frame)
    page.set_viewport_size({"width": 375, "height": 700})
    streams = [
        f"{view}?monitor={name}"
        for view in ("stream", "threshold")
        for name in frame
        if name != "y"
    ]
    for view in ("overview", "faults", "alerts", *streams):
        page.goto(f"{address}#{view}")
        page.evaluate("show()")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, view
        assert not re.search("NaN|undefined|null", page.inner_text("main")), view


@pytest.mark.parametrize("units", [1, 2000])
def test_a_long_log_keeps_its_spikes_in_a_small_file(page, html, tmp_path, units):
    rows = np.arange(1_200_000)
    scores = np.random.default_rng(0).uniform(-1, 1, len(rows))
    scores[[654_000, 777_777]] = 9.5, -9.5
    frame = pd.DataFrame({"t": START + rows // units, "u": rows % units, "y": 0, "s": scores})
    address, _ = html(config_for(), frame)
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    series = {row["unit"]: row["detail"]["series"] for row in packed(tmp_path)["streams"]}
    assert min(series[str(777_777 % units)]["score"]["values"]) == -9.5
    page.goto(f"{address}#stream?monitor=s&unit=0")
    moment = datetime.fromtimestamp(START + 654_000 // units, UTC).strftime("%Y-%m-%dT%H:%M:%S.000")
    assert traces(page)["false alarm"] == ([moment], [9.5])


def test_a_gap_breaks_the_line(html, tmp_path):
    html(config_for(), plant().drop(range(500, 700)))
    assert packed(tmp_path)["streams"][0]["detail"]["series"]["score"]["values"].count(None) == 1


def test_logging_correcting_and_withdrawing_a_fault(page, daemon):
    config = config_for() | {"input": {"time": "t", "unit": "u"}, "faults": {"settle": "10min"}}
    live, frame = daemon(config), plant().drop(columns="y")
    page.goto(live.url)
    expect(page.locator("h1")).to_have_text("No scores have arrived yet.")
    live.post(frame[:30].to_csv(index=False))
    expect(page.locator("tbody .badge")).to_have_text("? unknown")
    live.post(frame.to_csv(index=False))
    expect(page.locator("tbody td.provisional")).to_have_text("60")
    page.get_by_role("link", name="s on A").click()
    unlogged = live.report()["streams"][0]["total"]
    expect_counts(page, unlogged)
    assert "provisional" in traces(page)

    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 100, steps=5)
    page.mouse.up()
    page.get_by_role("combobox", name="Fault").fill(HOSTILE)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog")).to_have_count(0)
    (window,) = live.call("GET", "faults")["faults"]
    ends = [pd.Timestamp(window[key]).timestamp() - START for key in ("start", "end")]
    assert (window["fault"], window["unit"]) == (HOSTILE, "A")
    assert ends == pytest.approx([12_000, 14_000], abs=60)
    logged = live.report()["streams"][0]["total"]
    assert logged["fp"] < unlogged["fp"] / 5
    expect_counts(page, logged)

    page.get_by_role("button", name="Correct or withdraw").click()
    page.get_by_label("End (UTC)").fill("2020-01-01 00:00")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("is before `start`")
    assert "400" in page.problems.pop()
    page.get_by_label("End (UTC)").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("Logged faults", exact=True)).to_contain_text("still open")
    expect_counts(page, live.report()["streams"][0]["total"])
    page.get_by_role("button", name="Correct or withdraw").click()
    page.get_by_role("button", name="Withdraw", exact=True).click()
    expect_counts(page, unlogged)

    for view, text in (("Threshold", "From all 1,940 samples"), ("Alerts", "does not stand")):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator("main")).to_contain_text(text)
    assert not page.problems
    live.kill()
    expect(page.locator("#lost")).to_contain_text("connection to the daemon is lost")
    live.start()
    expect(page.locator("#lost")).to_be_hidden()
    page.problems[:] = [p for p in page.problems if "net::ERR" not in p]


def test_an_alert_links_to_its_stream_behind_the_token(page, daemon):
    receiver = Receiver()
    config = config_for(stale_after="1s") | {"sinks": [{"type": "webhook", "url": receiver.url}]}
    live = daemon(config | {"daemon": {"token": "sesame"}})
    frame = plant(30_000, unit="line 1&2")
    live.client.headers["Authorization"] = "Bearer sesame"
    for first in range(0, len(frame), 6000):
        live.post(frame[first : first + 6000].to_csv(index=False))
    text = eventually(lambda: [m["text"] for m in receiver.messages if "stale: s on" in m["text"]])
    receiver.close()
    assert not answers(f"{live.url}/view/summary")

    page.goto(text[0].split()[-1])
    for token in ("wrong", "sesame"):
        expect(page.locator("h1")).to_have_text("Sign in")
        page.get_by_label("token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        if token == "wrong":
            expect(page.locator(".problem")).to_have_text("That token was not accepted.")
    expect(page.locator("h1")).to_have_text("s on line 1&2")
    expect(page.locator(".verdict .badge")).to_contain_text("stale")
    stream = live.report()["streams"][0]
    expect_counts(page, stream["total"])
    # The last hour is drawn from a snapshot, and ends on the report's rate.
    page.get_by_role("button", name="1 h").click()
    eventually(lambda: len(traces(page)["score"][0]) == 360)
    assert traces(page)["FAR"][1][-1] == stream["rolling"]["far"]
    page.problems[:] = [p for p in page.problems if "401" not in p]


def test_the_live_demo_shows_a_breach(page):
    port = free_port()
    command = [sys.executable, "-m", "farwatch", "demo", "--live", "--port", str(port)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as demo:
        try:
            address = next(filter(None, (re.search(r"http\S+", line) for line in demo.stderr)))
            page.goto(address[0])
            row = page.locator("tbody tr", has_text="pca_t2")
            expect(row.locator(".badge")).to_contain_text(re.compile("breached|confirmed"))
            page.goto("about:blank")
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
