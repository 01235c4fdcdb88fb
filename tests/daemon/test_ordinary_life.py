"""Changed settings, units that end, wrong clocks and untidy ground truth, one at a time."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.plants import random_plant

from farwatch import ConfigError, InputError, replay_logs
from farwatch.daemon import export
from farwatch.daemon.api import dashboard
from farwatch.daemon.errors import ConflictError, NotFoundError, ReusedKeyError, TooLargeError

HOUR, DAY = 3600, 86_400
FAR = {"metric": "far", "max": "1%"}
MAR = {"metric": "mar", "max": "10%", "per": "fault_window"}


def config(settle="0s", daemon=(), faults=(), given=(), others=(), **monitor):
    return {
        "input": {"time": "t", "unit": "u", **dict(given)},
        "faults": {"settle": settle, **dict(faults)},
        "daemon": dict(daemon),
        "monitors": {"s": {"threshold": 5, "window": 100, **monitor}, **dict(others)},
    }


def feed(daemon, scores, step=1, unit="A", size=50):
    """In real time. Returns the first row's time."""
    start = int(daemon.now)
    for first in range(0, len(scores), size):
        part = list(enumerate(scores[first : first + size], first))
        daemon.wait(start + step * (first + len(part)) - daemon.now)
        daemon.post([{"t": start + step * at, "u": unit, "s": score} for at, score in part])
    return start


def problems(daemon):
    return [problem["metric"] for problem in daemon.status()["problems"]]


@pytest.mark.parametrize("how", ["restart", "reload"])
class TestSettings:
    def test_a_changed_limit_costs_no_totals(self, bench, how):
        daemon = bench(config(daemon={"retention": "1d"}, constraints=[FAR]))
        feed(daemon, [0] * 1000, step=600)
        getattr(daemon, how)(config(daemon={"retention": "1d"}, constraints=[FAR | {"max": "2%"}]))
        daemon.rest()
        (stream,) = daemon.report()["streams"]
        assert (stream["total"]["tn"], stream["constraints"][0]["limit"]) == (1000, 0.02)
        change = {"monitor": "s", "setting": "far.limit", "before": "1%", "after": "2%"}
        assert [entry["changes"] for entry in daemon.audit()] == [[change]]

    def test_the_past_keeps_its_threshold_also_in_a_recount(self, bench, how):
        daemon = bench(config("20s", constraints=[MAR], stale_after="1h"))
        daemon.put("a", fault="leak", start=daemon.now + 100, end=daemon.now + 200)
        start = feed(daemon, [0] * 100 + [6] * 100 + [0] * 90 + [6] * 10)
        getattr(daemon, how)(config("20s", threshold=8, constraints=[MAR], stale_after="1h"))
        feed(daemon, [6] * 100)
        assert daemon.report()["streams"][0]["provisional"]["total"]["fp"] == 10
        daemon.wait(100)
        daemon.restart()
        daemon.put("a", fault="leak", start=start + 101, end=start + 200)
        assert (daemon.totals(), daemon.events()) == ({("s", "A"): (99, 11, 0, 290)}, [])
        detail, _ = daemon.read(lambda state: dashboard.stream_figures(state, "s", "A"))
        (mark,) = detail["changes"]
        assert (mark["text"], mark["threshold"], detail["threshold"]) == (
            "threshold from 5 to 8",
            5,
            8,
        )

    def test_a_new_monitor_pages_only_for_what_is_still_firing(self, bench, how):
        daemon = bench(config(threshold=9))
        daemon.put("a", fault="leak", start=daemon.now + 10, end=daemon.now + 30)
        feed(daemon, [0] * 300 + [6] * 1000)
        getattr(daemon, how)(
            config(
                threshold=9,
                others={"new": {"score": "s", "threshold": 5, "constraints": [FAR, MAR]}},
            )
        )
        feed(daemon, [6] * 10)
        daemon.rest()
        assert daemon.totals()["new", "A"] == (0, 1010, 20, 280)
        assert "(missed)" in daemon.events()
        assert [event for event in daemon.events() if "(" not in event] == ["breached", "confirmed"]

    @pytest.mark.parametrize(
        "rest", [{"s": {"threshold": 5}}, {"x": {"score": "s", "threshold": 5}}]
    )
    def test_alerts_end_with_their_limit_or_monitor(self, bench, how, rest):
        daemon = bench(config(constraints=[FAR]))
        start = feed(daemon, [6] * 1000)
        getattr(daemon, how)(config() | {"monitors": rest})
        daemon.put("a", fault="ignore", start=start, end=start + 1)
        assert daemon.events() == ["breached", "confirmed", "resolved"]
        assert "removed" in daemon.report()["alerts"][-1]["message"]


@pytest.mark.parametrize("seed", range(40))
def test_any_changes_of_settings_are_the_same_live_and_recounted(bench, tmp_path, seed):
    plants, rng = [random_plant(seed + 100 * n, tmp_path) for n in range(4)], random.Random(seed)
    rows = list({(row["unit"], row["time"]): row for row in plants[0].rows}.values())
    first = plants[0].config | {"faults": {"settle": "9s"}}
    daemon = bench(first)
    for index, (start, end, fault, unit) in enumerate(plants[0].logged or []):
        daemon.put(str(index), fault=fault, start=start, end=end, unit=unit)
    for at in range(0, len(rows), 10):
        daemon.post(rows[at : at + 10])
        if rng.random() < 0.3:
            other = rng.choice(plants).config
            changed = first | {k: other[k] for k in ("monitors", "defaults") if k in other}
            rng.choice([daemon.reload, daemon.restart])(changed)
    daemon.settle(10**6)
    daemon.rest()
    live = daemon.report()
    daemon.do(lambda s: ([unit.recount(-(2**62)) for unit in s.units.values()], list(s.units)))
    assert daemon.report() == live


class TestUnitsEnd:
    BATCHES = config(
        "30min", {"retire_after": "10min", "retention": "1d"}, stale_after="1h", constraints=[FAR]
    )

    def test_finished_batches_page_nobody_and_keep_only_their_totals(self, bench):
        daemon = bench(self.BATCHES)
        for batch in range(30):
            feed(daemon, [0] * 60, step=60, unit=f"b{batch}", size=5)
        assert (daemon.events(), len(daemon.worker.state.units)) == ([], 1)
        assert (daemon.status()["units"], daemon.status()["retired_units"]) == (1, 29)
        daemon.wait(2 * DAY)
        daemon.wait(1)
        assert (daemon.count("chunks"), daemon.count("snapshots")) == (0, 30)
        daemon.restart()
        report = daemon.report()
        assert {(s["total"]["tn"], s["retired"]) for s in report["streams"]} == {(60, True)}
        assert (report["monitors"][0]["total"]["tn"], report["monitors"][0]["result"]) == (
            1800,
            "stale",
        )
        assert [(a["event"], a["unit"]) for a in daemon.status()["firing"]] == [("stale", None)]
        feed(daemon, [0] * 60, unit="b3")
        daemon.wait(2 * HOUR)
        assert daemon.totals()["s", "b3"] == (0, 0, 0, 120)

    def test_retiring_ends_alerts_and_a_late_fault_still_counts(self, bench):
        daemon = bench(self.BATCHES)
        start = feed(daemon, [6] * 3000)
        daemon.do(lambda state: state.retire_unit("A", "test"))
        assert daemon.events() == ["breached", "confirmed", "resolved"]
        assert (daemon.report()["streams"][0]["result"], len(daemon.worker.state.units)) == (
            "confirmed",
            0,
        )
        daemon.put("a", fault="leak", start=start, end=start + 10)
        assert (daemon.totals(), len(daemon.events())) == ({("s", "A"): (10, 2990, 0, 0)}, 3)
        assert daemon.read(lambda s: dashboard.stream_figures(s, "s", "A"))[0]["matrix"]["tp"] == 10

    def test_readings_of_another_release_are_made_again(self, bench):
        daemon = bench(self.BATCHES)
        feed(daemon, [0, 6] * 50)
        for _ in range(3):
            daemon.wait(2 * DAY)
        before = daemon.report()["streams"]
        daemon.store.database.run("update readings set shape = 'old'")
        daemon.restart()
        daemon.rest()
        assert [s["total"] for s in daemon.report()["streams"]] == [before[0]["total"]]

    def test_a_removed_unit_leaves_nothing(self, bench):
        daemon = bench(config(constraints=[FAR]))
        feed(daemon, [6] * 1000, unit="typo")
        daemon.do(lambda state: state.remove_unit("typo", "test"))
        assert [daemon.count(table) for table in ("units", "chunks", "snapshots")] == [0, 0, 0]
        assert (daemon.events()[-1], daemon.audit()[-1]["action"]) == ("resolved", "unit removed")
        with pytest.raises(NotFoundError):
            daemon.do(lambda state: state.remove_unit("typo", "test"))
        feed(daemon, [0] * 5)
        daemon.restart()
        assert daemon.totals() == {("s", "A"): (0, 0, 0, 5)}

    @pytest.mark.parametrize("given", [{}, {"time_format": "number"}])
    def test_retention_holds_for_a_slow_unit(self, bench, monkeypatch, given):
        monkeypatch.setattr("farwatch.daemon.ingest.snapshots.SNAPSHOT_ROWS", 20_000)
        daemon = bench(config(daemon={"retention": "2d"}, given=given))
        feed(daemon, [0] * 300, step=HOUR, size=1)
        assert 48 <= daemon.store.database.value("select sum(length(data)) / 40 from chunks") < 80

    def test_the_stream_limit_refuses_the_reload_and_not_the_rows(self, bench, monkeypatch):
        monkeypatch.setattr("farwatch.daemon.ingest.admission.MAX_STREAMS", 2)
        daemon = bench(config())
        for unit in "AB":
            feed(daemon, [0], unit=unit)
        with pytest.raises(ConfigError, match="more than 2 streams"):
            daemon.reload(config(others={"x": {}}))
        with pytest.raises(TooLargeError):
            feed(daemon, [0], unit="C")
        daemon.do(lambda state: state.retire_unit("A", "test"))
        for unit in "BC":
            feed(daemon, [0], unit=unit)
        assert len(daemon.totals()) == 3


class TestClocks:
    def pending(self, daemon):
        return daemon.report()["streams"][0]["pending"]

    @pytest.mark.parametrize("behind", [0, 400 * DAY])
    def test_a_stray_row_settles_nothing_now_or_later(self, bench, behind):
        daemon = bench(config("2h"))

        def post(*offsets):
            daemon.post([{"t": daemon.now - behind + o, "u": "A", "s": 0} for o in offsets])

        post(*range(-7140, 1, 60))
        post(7 * HOUR + 1)
        for _ in range(180):
            daemon.wait(60)
            post(0)
            assert self.pending(daemon) == 121

    def test_a_real_gap_is_believed(self, bench):
        daemon = bench(config("2h"))
        for first in (-DAY, -100):
            daemon.post([{"t": daemon.now + first + n, "u": "A", "s": 0} for n in range(20)])
        assert self.pending(daemon) == 20

    @pytest.mark.parametrize("step", [7 * HOUR, -3 * DAY])
    def test_a_step_of_its_own_clock_changes_nothing(self, bench, step):
        daemon = bench(config("2h", stale_after="1h"))
        feed(daemon, [0] * 100)
        daemon.step = step
        feed(daemon, [0] * 5)
        assert (self.pending(daemon), problems(daemon), daemon.events()) == (105, ["clock"], [])
        for _ in range(8):
            daemon.wait(100)
        assert (problems(daemon), daemon.events()) == ([], ["unhealthy", "resolved"])
        daemon.restart()
        daemon.wait(100)
        assert (self.pending(daemon), problems(daemon)) == (105, [])

    def test_a_first_row_from_1970_does_not_block_a_grid(self, bench):
        daemon = bench(config(given={"resample": {"every": "1s"}, "time_format": "epoch_s"}))
        daemon.post([{"t": 0, "u": "A", "s": 0}])
        feed(daemon, [0] * 100)
        assert daemon.totals() == {("s", "A"): (0, 0, 0, 101)}
        daemon.wait(400)
        assert daemon.events() == ["stale"]

    def test_restarts_in_the_repeated_hour(self, bench):
        daemon = bench(config(given={"timezone": "Europe/Berlin"}))
        start = datetime(2026, 10, 24, 23, tzinfo=UTC)
        for minute in range(240):
            local = (start + timedelta(minutes=minute)).astimezone(ZoneInfo("Europe/Berlin"))
            daemon.post([{"t": f"{local:%Y-%m-%d %H:%M}", "u": "A", "s": 0}])
            if minute % 10 == 9:
                daemon.restart()
        assert daemon.totals() == {("s", "A"): (0, 0, 0, 240)}

    def test_what_rows_have_shown_of_their_spelling_is_kept(self, bench):
        daemon = bench(config())
        for line in ("28/11/2026 10:00;A;0,5", "05/12/2026 10:00;A;1,500"):
            daemon.do(lambda s, x=line: (0, s.intake.lines(f"t;u;s\n{x}\n".encode(), "log", "1")))
            daemon.restart()
        (stream,) = daemon.report()["streams"]
        assert (stream["feed"]["last"], stream["total"]["tn"]) == ("2026-12-05T10:00:00Z", 2)

    def test_each_request_has_its_own_epoch(self, bench):
        daemon = bench(config())
        for time in (1000 * daemon.now, daemon.now + 1, 1000 * daemon.now + 2000):
            daemon.post([{"t": int(time), "u": "A", "s": 0}])
        assert daemon.report()["streams"][0]["feed"]["interval"] == 1

    def test_batches_are_stale_only_when_they_stop(self, bench):
        daemon = bench(config())
        for batch in range(8):
            daemon.post([{"t": daemon.now - n, "u": "A", "s": 0} for n in range(900)])
            if batch == 4:
                daemon.restart()
            daemon.wait(900)
        assert daemon.events() == []
        daemon.wait(1500)
        assert daemon.events() == ["stale"]

    def test_an_outage_that_is_made_up_for_is_no_habit(self, bench):
        daemon = bench(config())
        for size in (10, 2000, 10):
            feed(daemon, [0] * 2000, size=size)
        daemon.wait(301)
        assert daemon.events() == ["stale", "resolved", "stale"]


class TestGroundTruth:
    @pytest.mark.parametrize("is_withdrawn", [False, True])
    def test_a_forgotten_window_is_reported_and_can_be_ended_at_any_age(self, bench, is_withdrawn):
        daemon = bench(config(daemon={"retention": "2d"}, stale_after="1d"))
        start = feed(daemon, [0] * 24, step=HOUR, size=1) + DAY
        daemon.put("a", fault="leak", start=start)
        feed(daemon, [0] * 160, step=HOUR, size=1)
        assert problems(daemon) == []
        feed(daemon, [0] * 80, step=HOUR, size=1)
        assert [(a["event"], a["metric"]) for a in daemon.report()["alerts"]] == [
            ("unhealthy", "open_fault")
        ]
        if is_withdrawn:
            answer = daemon.do(lambda state: state.truth.delete("a", "test"))
        else:
            answer = daemon.put("a", fault="leak", start=start, end=start + HOUR)
        assert "stay counted" in answer["note"]
        _, _, faulty, normal = daemon.totals()["s", "A"]
        assert (faulty + normal, normal >= 24 + 48) == (264, True)
        feed(daemon, [0] * 100, step=HOUR, size=1)
        daemon.restart()
        assert (daemon.totals()["s", "A"], problems(daemon)) == ((0, 0, faulty, normal + 100), [])

    def test_only_an_ignore_window_may_lie_far_ahead(self, bench):
        daemon = bench(config())
        with pytest.raises(InputError, match=r"ends at 2072.*future"):
            daemon.put("a", fault="leak", start="2027-01-01", end="2072-01-02")
        daemon.put("a", fault="ignore", start="2027-09-01", end="2027-09-20")
        assert problems(daemon) == []

    def test_a_unit_with_a_near_name(self, bench):
        daemon = bench(config())
        feed(daemon, [0], unit="Kessel 1")
        with pytest.raises(InputError, match="Did you mean 'Kessel 1'"):
            daemon.put("a", fault="leak", start=daemon.now, unit="kessel1")
        assert (
            "'Kessel 1'" in daemon.put("a", fault="leak", start=daemon.now, unit="Kesel 1")["note"]
        )

    def test_a_file_that_loses_its_windows_is_believed_only_when_told(self, bench, tmp_path):
        daemon, file = bench(config(faults={"file": tmp_path / "f.csv"})), tmp_path / "f.csv"
        start = feed(daemon, [6] * 100)
        lines = [f"{start + n},{start + n + 5},leak\n" for n in range(0, 80, 10)]

        def save(lines, accepts=False):
            file.write_text("start,end,fault\n" + "".join(lines))
            return daemon.do(lambda state: state.truth.read_file(accepts)), daemon.totals()[
                "s", "A"
            ][0]

        assert (save(lines), save(lines[1:])) == (([], 40), ([], 35))
        (problem,), detected = save(lines[:2])
        assert ("6 of its 7 windows are gone" in problem, detected) == (True, 40)
        assert save([], accepts=True) == ([], 0)

    def test_a_window_ahead_of_the_counted_rows_needs_no_recount(self, bench):
        daemon = bench(config("1h"))
        start = feed(daemon, [6] * 100)
        engine = daemon.worker.state.units["A"].engine
        daemon.put("a", fault="leak", start=start + 50)
        daemon.wait(HOUR + 1)
        assert (daemon.totals()["s", "A"], daemon.worker.state.units["A"].engine) == (
            (50, 50, 0, 0),
            engine,
        )


class TestNothingIsDropped:
    @pytest.mark.parametrize(("rate", "every"), [(10, 1000), (2, 3)])
    def test_samples_that_share_a_time_are_refused_with_the_cause(self, bench, rate, every):
        def play(daemon):
            for n in range(40):
                daemon.post(
                    [{"t": daemon.now + n // rate, "u": "A", "s": int(n % every == 0)}], str(n)
                )
            return daemon

        with pytest.raises(ConflictError, match="repeats: keep"):
            play(bench(config()))
        assert play(bench(config(given={"repeats": "keep"}))).totals()["s", "A"][3] == 40

    def test_retries_are_still_repeats(self, bench):
        daemon = bench(config())
        for time, copies in enumerate([2, 2, 9, 2, 3, 3]):
            for _ in range(copies):
                daemon.post([{"t": daemon.now + time, "u": "A", "s": 0}])
        assert daemon.totals()["s", "A"][3] == 6

    def test_a_key_with_another_body(self, bench):
        daemon = bench(config())
        daemon.post([{"t": daemon.now, "u": "A", "s": 0}], "k")
        with pytest.raises(ReusedKeyError):
            daemon.post([{"t": daemon.now + 1, "u": "A", "s": 0}], "k")

    @pytest.mark.parametrize("windows", [0, 1])
    def test_an_export_replays_with_labels_and_windows(self, bench, tmp_path, windows):
        settings = config(given={"label": "y"})
        daemon = bench(settings)
        daemon.post([{"t": daemon.now + n, "u": "A", "s": n % 9, "y": n // 80} for n in range(99)])
        for _ in range(windows):
            daemon.put("a", fault="leak", start=daemon.now + 20, end=daemon.now + 40)
        export.export(daemon.config, tmp_path / "out")
        settings["faults"]["file"] = tmp_path / "out/faults.parquet"
        replayed = replay_logs(settings, tmp_path / "out/samples.parquet")
        assert replayed["monitors"] == daemon.report()["monitors"]
