"""A plant's year of mishaps, mixed with kills, against a recount that knows the whole story."""

import random
import sqlite3
from collections import Counter, defaultdict

import pytest

from farwatch.formats.times import ticks_of

HOUR, DAY, STEP = 3600, 86_400, 1800
SHIFT = 6 * HOUR
"""The rows of a shift are posted at its end."""


class Year:
    def __init__(self, bench, folder, seed):
        self.rng, self.file = random.Random(seed), folder / "faults.csv"
        self.threshold, self.limit, self.monitors = 5, 20, ["s"]
        self.rows, self.windows, self.lines = defaultdict(dict), {}, {}
        self.save_file()
        self.daemon = bench(self.config())
        self.daemon.store.alerts.keep_places({"pager": "webhook"})
        self.units, self.batches, self.place = ["A", "B"], 0, 0
        self.pages, self.real, self.later = [], Counter(), defaultdict(list)

    def config(self):
        limits = [
            {"metric": "far", "max": f"{self.limit}%", "window": 200},
            {"metric": "mar", "max": "50%", "per": "fault_window"},
        ]
        monitor = {"score": "s", "detects": ["leak"], "stale_after": "1d", "window": 100}
        own = {"s": {"threshold": self.threshold, "constraints": limits}, "new": {"threshold": 99}}
        return {
            "input": {"time": "t", "unit": "u"},
            "faults": {"settle": "12h", "file": self.file},
            "daemon": {"retention": "20d", "retire_after": "18h"},
            "monitors": {name: monitor | own[name] for name in self.monitors},
        }

    @property
    def now(self):
        return int(self.daemon.now)

    def after(self, shifts, action):
        self.later[self.shift + shifts].append(action)

    def post(self, rows):
        self.daemon.post(rows)
        for row in rows:
            self.rows[row["u"]].setdefault(row["t"], (row["s"], self.threshold))

    def save_file(self, lines=None):
        lines = self.lines.values() if lines is None else lines
        text = "".join(f"{w['start']},{w['end']},{w['fault']},{w['unit']}\n" for w in lines)
        self.file.write_text("start,end,fault,unit\n" + text)

    def read_file(self):
        return self.daemon.do(lambda state: state.truth.read_file())

    def restart(self):
        self.daemon.fail_at = set()
        self.daemon.restart(self.config())
        assert self.read_file() == []

    def run_shift(self):
        start = self.now // SHIFT * SHIFT
        self.wait(start + SHIFT - self.daemon.now)
        for unit in self.units:
            times = range(start, start + SHIFT, STEP)
            rows = [{"t": t, "u": unit, "s": self.rng.choice([0, 1, 2] * 40 + [7])} for t in times]
            if self.rng.random() < 0.04:
                self.add_fault(rows[3:7])
            for part in self.rng.choice([[rows]] * 8 + [[rows, rows], [rows[8:], rows[:8]]]):
                self.post(part)

    def add_fault(self, rows):
        """It is logged a shift late, and its start may be corrected days later."""
        size, id_ = self.rng.choice([6, 9]), str(len(self.windows))
        for row in rows:
            row["s"] = size
        start, unit = rows[0]["t"], rows[0]["u"]
        window = self.windows[id_] = {
            "fault": "leak",
            "start": start,
            "end": start + 4 * STEP,
            "unit": unit,
        }
        self.real["missed", unit, rows[-1]["t"]] += size <= self.threshold

        def write_line():
            self.lines[id_] = window
            self.save_file()
            assert self.read_file() == []

        def correct():
            window["start"] += STEP
            self.daemon.put(id_, **window)

        if self.rng.random() < 0.5:
            self.after(1, write_line)
        else:
            self.after(1, lambda: self.daemon.put(id_, **window))
            self.after(self.rng.randrange(4, 60), correct)

    def wait(self, seconds):
        self.daemon.wait(seconds)
        self.daemon.fail_at, planned = set(), self.daemon.fail_at
        for place, is_news, alert in self.daemon.store.alerts.after(self.place, 1000):
            self.place = place
            if is_news and alert["severity"] == "critical":
                self.pages.append((self.now, alert))
        self.daemon.do(lambda state: (state.store.alerts.move_place("pager", self.place), ()))
        self.daemon.fail_at = planned

    def mishap_tuning(self):
        self.threshold, self.limit = self.rng.choice([5, 8]), self.rng.choice([20, 30])
        self.rng.choice([self.restart, lambda: self.daemon.reload(self.config())])()

    def mishap_other_monitors(self):
        self.monitors = ["s", "new"][: 3 - len(self.monitors)]
        self.daemon.reload(self.config())

    def mishap_kill(self):
        self.restart()

    def mishap_failed_writes(self):
        self.daemon.fail_at = {self.daemon.statements + self.rng.randrange(1, 200) for _ in "abc"}

    def mishap_next_batch(self):
        self.batches += 1
        self.units = ["A", "B", f"batch {self.batches}"]

    def mishap_stray_time(self):
        self.post([{"t": self.now + 7 * HOUR + 1, "u": "A", "s": 0}])

    def mishap_clock_step(self):
        self.daemon.step = self.rng.choice([7 * HOUR, -3 * DAY])
        self.wait(1)
        self.daemon.step = 0
        self.wait(1)
        self.wait(60)

    def mishap_mistyped_unit(self):
        assert "'A'" in self.daemon.post([{"t": self.now, "u": "a", "s": 9}])["note"]
        self.daemon.fail_at = set()
        self.daemon.do(lambda state: state.remove_unit("a", "test"))

    def mishap_half_saved_file(self):
        if sum(w["start"] > self.now - 15 * DAY for w in self.lines.values()) > 2:
            self.save_file([])
            assert "gone at once" in self.read_file()[0]
        self.lines = {k: w for k, w in self.lines.items() if w["end"] > self.now - 30 * DAY}
        self.save_file()
        assert self.read_file() == []

    def trouble_dead_feed(self):
        self.real["stale", None, None] += len(self.monitors)
        for _ in range(8):
            self.wait(SHIFT)

    def trouble_full_disk(self):
        def fail(*_):
            raise sqlite3.OperationalError("database or disk is full")

        self.real["unhealthy", "store", None] += 1
        daemon, database = self.daemon, self.daemon.store.database
        database.commit = fail
        for _ in range(5):
            daemon.now += 30
            daemon.worker.round(0)
        del database.commit
        daemon.rest()
        self.wait(61)

    def trouble_forgotten_window(self):
        self.real["unhealthy", "open_fault", None] += 1
        id_ = f"open {self.shift}"
        window = self.windows[id_] = {
            "fault": "work",
            "start": self.now // STEP * STEP,
            "unit": "B",
        }
        self.daemon.put(id_, **window)
        window["end"] = window["start"] + STEP
        self.after(40, lambda: self.daemon.put(id_, **window))

    def play(self, shifts):
        mishaps, troubles = (
            [getattr(self, name) for name in dir(self) if name.startswith(kind)]
            for kind in ("mishap_", "trouble_")
        )
        for self.shift in range(shifts + 60):
            if self.shift < shifts:
                self.run_shift()
            for action in self.later.pop(self.shift, ()):
                action()
            if self.shift < shifts - 60:
                if self.shift % 70 == 69 and not self.later.get(self.shift + 1):
                    self.rng.choice(troubles)()
                elif self.rng.random() < 0.2:
                    self.rng.choice(mishaps)()
        self.wait(13 * HOUR)

    def recount(self, unit):
        counts = Counter()
        windows = [w for w in self.windows.values() if w["unit"] == unit]
        for time, (score, threshold) in self.rows[unit].items():
            faults = {w["fault"] for w in windows if w["start"] <= time < w["end"]}
            if faults != {"work"}:
                counts[bool(faults), score > threshold] += 1
        return tuple(counts[key] for key in ((1, 1), (0, 1), (1, 0), (0, 0)))


@pytest.mark.parametrize("seed", range(2))
def test_a_year_of_mishaps(bench, tmp_path, monkeypatch, seed):
    monkeypatch.setattr("farwatch.daemon.ingest.snapshots.SNAPSHOT_ROWS", 200)
    year = Year(bench, tmp_path, seed)
    year.play(4 * 365)
    totals = {unit: t for (monitor, unit), t in year.daemon.totals().items() if monitor == "s"}
    assert totals == {unit: year.recount(unit) for unit in year.rows}
    assert year.daemon.count("chunks") < 500

    paged = Counter()
    for sent, alert in year.pages:
        assert sent - ticks_of(alert["time"]) / 1e6 < 3 * DAY, "it is about the past"
        if alert["event"] == "missed":
            paged["missed", alert["unit"], ticks_of(alert["since"]) // 10**6] += 1
        elif alert["event"] != "resolved":
            paged[
                alert["event"], alert["metric"] if "subject" in alert else alert["unit"], None
            ] += 1
    assert paged == +year.real
