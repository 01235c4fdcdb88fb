"""The size and memory of `replay --html`, and how long Chromium takes to show the result."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import benchmark_replay
from benchmark_engine import config
from playwright.sync_api import sync_playwright


def seconds_to_show(browser, report, view, selector):
    page, started = browser.new_page(), time.perf_counter()
    page.goto(f"{report.as_uri()}#{view}")
    page.wait_for_selector(selector)
    seconds = time.perf_counter() - started
    page.close()
    return seconds


def main():
    print("| Rows | Streams | Replay | File | Overview | First chart |")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        log, settings, report = (Path(folder, name) for name in ("log", "c.yaml", "report.html"))
        for rows, streams in (
            (10**6, 100),
            (10**7, 1),
            (10**7, 100),
            (10**7, 2000),
            (4 * 10**7, 100),
        ):
            settings.write_text(json.dumps(config(streams)))
            benchmark_replay.measure(
                benchmark_replay.__file__, "--write", "Parquet", log, rows, "--streams", streams
            )
            seconds, peak, result = benchmark_replay.measure(
                "-m", "farwatch", "replay", "-c", settings, log, "--json", "--html", report
            )
            unit = result["streams"][0]["unit"]
            stream = "stream?monitor=s0" + (f"&unit={unit}" if unit else "")
            print(
                f"| {rows:,} | {streams:,} | {seconds:.1f} s, {peak:.0f} MB "
                f"| {report.stat().st_size / 1e6:.1f} MB "
                f"| {seconds_to_show(browser, report, 'overview', 'tbody tr'):.1f} s "
                f"| {seconds_to_show(browser, report, stream, '.chart .legend'):.1f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
