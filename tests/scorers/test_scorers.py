"""Scorers on a simulated plant: their mathematics, their files, and bad sensors."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.sensors import KINDS, SENSORS, START, plant, records

import farwatch as fw
from farwatch.daemon import export
from farwatch.daemon.api import dashboard


@pytest.fixture
def fitted(tmp_path):
    def fitted(kind, training=None, threshold=None, **more):
        scorer = KINDS[kind] | {"columns": SENSORS} | more
        is_supervised = kind in ("likelihood_ratio", "dbscan_logistic")
        threshold = threshold or (0 if is_supervised else 0.9 if kind == "river" else 1)
        config = {
            "input": {"time": "t", "unit": "u", "label": "y"},
            "scorers": {"s": scorer},
            "monitors": {"m": {"score": "s.score", "threshold": threshold}},
        }
        if kind != "river":
            scorer["model"] = str(tmp_path / f"{kind}.npz")
            fw.fit(config, plant(700, 1, slice(500, 700)) if training is None else training)
        return config

    return fitted


def two_units(rows=150):
    runs = [plant(rows, seed, slice(60, 90), unit) for seed, unit in enumerate("ab", 2)]
    frame = pd.concat(runs).sort_values("t", kind="stable", ignore_index=True)
    frame.loc[[41, 200, 202], "x3"] = np.nan
    return frame.drop(range(230, 240)).reset_index(drop=True)


def report_of(config, *tables):
    engine = fw.Engine.from_config(config)
    for table in tables:
        engine.update_many(table)
    return engine.report()


def cut(frame, seed):
    ends = np.cumsum(np.random.default_rng(seed).choice([1, 1, 2, 7, 70], len(frame)))
    return [part for _, part in frame.groupby(np.searchsorted(ends, range(len(frame)), "right"))]


def as_long(frame):
    long = frame.melt(["t", "u", "y"], SENSORS, "tag", "value")
    return long.sort_values("t", kind="stable", ignore_index=True)


def laid_out(config, frame, layout):
    given = config["input"].copy()
    if "long" in layout:
        given, frame = given | {"tag": "tag", "value": "value"}, as_long(frame)
    if "grid" in layout:
        given["resample"] = {"every": "1min"}
    return config | {"input": given}, frame


@pytest.mark.parametrize("kind", KINDS)
def test_scores_do_not_depend_on_batches_or_other_units(fitted, kind):
    config, frame = fitted(kind), two_units()
    whole, seen = fw.score(config, frame)["s.score"], []
    engine = fw.Engine.from_config(config)
    engine.watch(lambda batch: seen.append(batch[0][1].scores))
    for part in cut(frame, 0):
        engine.update_many(part[part.columns[::-1]])
    np.testing.assert_array_equal(np.concatenate(seen), whole)
    is_b = (frame.u == "b").to_numpy()
    np.testing.assert_array_equal(fw.score(config, frame[is_b])["s.score"], whole[is_b])
    assert engine.report() == report_of(config, frame)
    unscored = engine.report()["monitors"][0]["bad_scores"].get("(no x3)", 0)
    assert unscored == (0 if kind == "residual" else 3)
    assert len(np.unique(whole)) > 30


@pytest.mark.parametrize("kind", list(KINDS)[:-1])
def test_the_fault_is_found(fitted, kind):
    total = report_of(fitted(kind), plant(3000, 5, slice(2500, 3000)))["streams"][0]["total"]
    assert total["far"] < 0.06
    assert total["fdr"] > (0.5 if kind == "cva" else 0.95)


@pytest.mark.parametrize("layout", ["long", "grid", "long grid"])
def test_every_layout_gives_the_same_model_and_report(fitted, layout):
    config, frame = fitted("residual"), plant(200, 2, slice(60, 90))
    expected = report_of(config, frame)
    other, training = laid_out(config, plant(700, 1, slice(500, 700)), layout)
    other["scorers"]["s"]["columns"] = "x*"
    fw.fit(other, training)
    assert report_of(other, *cut(laid_out(config, frame, layout)[1], 1)) == expected


@pytest.mark.parametrize("layout", ["wide", "long", "grid"])
@pytest.mark.parametrize("kind", ["pca", "dpca", "residual", "river"])
def test_the_daemon_equals_replay_through_restarts(fitted, bench, kind, layout):
    config, frame = laid_out(fitted(kind), two_units(125), layout)
    daemon = bench(config)
    daemon.fail_at = {50, 131, 400}
    for at, part in enumerate(cut(frame, 2)):
        daemon.post(records(part))
        if at % 9 == 0:
            daemon.restart()
    ours, expected = daemon.report(), report_of(config, frame)
    for key in ("total", "fault_windows", "feed"):
        assert [s[key] for s in ours["streams"]] == [s[key] for s in expected["streams"]]


@pytest.mark.parametrize("kind", ["residual", "river"])
def test_a_late_label_or_a_new_model_leaves_the_scores_alone(fitted, bench, kind):
    config, frame = fitted(kind), plant(150, 2, slice(60, 90))
    daemon = bench(config | {"input": {"time": "t", "unit": "u"}, "faults": {"settle": 0}})
    for part in cut(frame, 3):
        daemon.post(records(part))
    expected = report_of(config, frame)["streams"][0]
    fitted(kind, plant(300, 8))
    daemon.restart()
    daemon.put("late", fault="1", start=START + 3600, end=START + 5400)
    for key in ("total", "fault_windows"):
        assert daemon.report()["streams"][0][key] == expected[key]


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_late_rows_are_scored_after_those_before_them(fitted, bench, layout):
    for kind, lost in (("pca", 0), ("dpca", 2)):
        config, frame = laid_out(fitted(kind), plant(150, 2, slice(60, 90)), layout)
        daemon, is_late = bench(config), frame.t.between(START + 3000, START + 4500)
        for part in (frame[~is_late], frame[is_late], frame):
            daemon.post(records(part))
        ours, expected = daemon.report()["streams"][0], report_of(config, frame)["streams"][0]
        # The rows after the gap were first scored without their lags.
        assert [ours["total"][key] for key in ("tp", "fp", "tn")] == [
            expected["total"]["tp"] - lost,
            expected["total"]["fp"],
            expected["total"]["tn"],
        ]


@pytest.mark.parametrize("kind", ["pca", "dpca", "cva", "residual"])
def test_the_faulty_sensor_is_named(fitted, kind):
    frame = plant(400, 3, slice(100, 150))
    frame.loc[300:350, ["x5", "y"]] += [-6, 2]
    windows = report_of(fitted(kind), frame)["streams"][0]["fault_windows"]
    assert [window["drivers"][0]["sensor"] for window in windows] == ["x2", "x5"]


def test_drivers_equal_a_recount(fitted):
    config, frame = fitted("pca"), plant(600, 3)
    frame["y"] = np.arange(600) // 50 % 3
    config["monitors"]["m"] = {"score": "s.q", "threshold": 0.1}
    model = np.load(config["scorers"]["s"]["model"])
    z = (frame[SENSORS].to_numpy() - model["mean"]) / model["scale"]
    z = (z - model["centre"]) / model["spread"]
    parts = (z - z @ model["loadings"].T @ model["loadings"]) ** 2
    for window in report_of(config, *cut(frame, 4))["streams"][0]["fault_windows"]:
        own = parts[(int(pd.Timestamp(window["start"]).timestamp()) - START) // 60 :][:50]
        tally = Counter(SENSORS[at] for at in own[own.sum(axis=1) > 0.1].argmax(axis=1))
        assert len(window["drivers"]) == min(len(tally), 5)
        for driver in window["drivers"]:
            assert driver["share"] == tally[driver["sensor"]] / tally.total()


@pytest.mark.parametrize(("mean", "spread"), [(2, 1), (0, 3), (1, 0.4)])
def test_the_likelihood_ratio_is_the_closed_form(fitted, mean, spread):
    random, grid = np.random.default_rng(0), np.linspace(-3, 3, 13)
    normal, faulty = random.normal(0, 1, 9000), random.normal(mean, spread, 3000)

    def table(values, labels):
        return {"x0": values, "y": labels, "t": START + np.arange(len(values)), "u": labels * 0}

    training = table(np.append(normal, faulty), np.repeat([0, 1], [9000, 3000]))
    config = fitted("likelihood_ratio", training, columns="x0")
    densities = [stats.norm(x.mean(), x.std(ddof=1)).logpdf(grid) for x in (faulty, normal)]
    scores = fw.score(config, table(grid, np.zeros(13, int)))["s.score"]
    assert scores == pytest.approx(densities[0] - densities[1], abs=1e-9)
    if mean == 0:  # the best test is two-sided, and beats any threshold on the value itself
        config["monitors"] = {"s.score": {}, "x0": {}}
        ours, raw = (monitor["auc"] for monitor in fw.roc(config, training)["monitors"])
        assert (ours, raw) == pytest.approx((2 / np.pi * np.arctan(3), 0.5), abs=0.02)


def test_a_mixture_finds_a_fault_between_two_normal_modes(fitted):
    values = np.random.default_rng(0).normal([-8, 8, 8, -8, 0, 16] * 200)
    frame = plant(1200).assign(x0=values, y=[0, 0, 0, 0, 1, 1] * 200)
    config = fitted("likelihood_ratio", frame, columns="x0", gaussians=2)
    assert report_of(config, frame)["streams"][0]["total"]["accuracy"] > 0.995


@parametrize_with_checks([fw.DBSCANLogistic()])
def test_scikit_learn_accepts_the_estimator(estimator, check):
    check(estimator)


def test_dbscan_finds_k_clusters_in_52_dimensions():
    random = np.random.default_rng(0)
    modes = random.normal(0, 1.5, (4, 52))
    centres = np.repeat([*modes, modes.mean(axis=0)], 60, axis=0)
    labels = np.repeat(["ok", "leak"], [240, 60])
    estimator = fw.DBSCANLogistic().fit(random.normal(centres), labels)
    assert (estimator.n_clusters_, estimator.fault_) == (4, "leak")
    assert estimator.score(random.normal(centres), labels) > 0.98


def test_river_scores_first_and_does_not_learn_in_alarm(fitted):
    from river import anomaly

    frame = plant(400, 2, slice(200, 300)).assign(x2=lambda f: f.x2 + 30 * f.y)
    config = fitted(
        "river", None, 0.999, pipeline="anomaly.GaussianScorer", columns="x2", warm_up=100
    )
    theirs, expected = anomaly.GaussianScorer(), []
    for at, value in enumerate(frame.x2):
        expected.append(theirs.score_one(None, value) if at >= 100 else np.nan)
        if not expected[-1] > 0.999:
            theirs.learn_one(None, value)
    np.testing.assert_array_equal(fw.score(config, frame)["s.score"], expected)
    assert report_of(config, frame)["streams"][0]["total"]["fdr"] == 1
    (point,) = fw.roc(config, frame, thresholds=[0.999])["monitors"][0]["points"]
    assert point["fn"] == 0


@pytest.mark.parametrize(
    ("scorer", "words"),
    [
        ("{type: river, pipeline: [{os.system: ls}]}", "not a class of river's"),
        ("{type: river, pipeline: datasets.CreditCard}", "not a class of river's"),
        ("{type: river, pipeline: anomaly.HalfSpaceTree}", "Did you mean 'HalfSpaceTrees'"),
        ("{type: river, pipeline: {anomaly.LODA: {n_bin: 3}}}", "Did you mean 'n_bins'"),
        ("{type: river, pipeline: {anomaly.HalfSpaceTrees: {height: x}}}", "river cannot run"),
        ("{type: river, pipeline: preprocessing.MinMaxScaler}", "must end in an anomaly"),
        ("{type: river, pipeline: anomaly.GaussianScorer}", "`target`"),
        ("{type: river}", "needs a `pipeline`"),
        ("{type: residual, components: 3}", "does not apply to residual"),
        ("{type: cva, components: 90%}", "not a number of components"),
        ("{type: pcs}", "Did you mean 'pca'"),
    ],
)
def test_bad_settings_are_refused_with_their_line(farwatch, write, scorer, words):
    config = write("c.yaml", f"scorers:\n  s: {scorer}\n")
    farwatch("check", "-c", config).assert_refused("c.yaml:2: scorers.s", words)


@pytest.mark.parametrize("kind", list(KINDS)[:-1])
def test_constant_collinear_and_missing_sensors(fitted, kind):
    def spoilt(frame):
        frame = frame.assign(x6=7.5, x7=frame.x0 - 2 * frame.x1, x8="Bad Input", x9=frame.x3)
        frame.loc[::97, "x4"] = np.nan
        frame.loc[50, "x1"] = np.inf
        return frame

    config = fitted(kind, spoilt(plant(900, 1, slice(700, 900))), columns="x*")
    total = report_of(config, spoilt(plant(2000, 5, slice(1700, 2000))))["streams"][0]["total"]
    assert total["far"] < 0.08
    assert total["fdr"] > 0.5
    absurd = plant(50).assign(x7=1e308, x9=-1e308)
    assert not np.isnan(fw.score(config, absurd)["s.score"][5:]).any()


@pytest.mark.parametrize("kind", list(KINDS)[:-1])
def test_too_few_rows_are_refused(fitted, kind):
    with pytest.raises(fw.InputError, match=r"scorer 's' cannot be fitted.* need at least"):
        fitted(kind, plant(9, 1, slice(6, 9)))


def test_residual_handles_held_values_and_sees_a_stuck_sensor(fitted):
    def analysed(frame):
        return frame.assign(x5=frame.x5.to_numpy()[np.arange(len(frame)) // 4 * 4])

    config, frame = fitted("residual", analysed(plant(800))), analysed(plant(3000, 6))
    assert fw.fit(config, analysed(plant(800)))["scorers"][0]["held"] == ["x5"]
    frame.loc[2500:, ["x5", "y"]] = [0.1, 1]
    stream = report_of(config, frame)["streams"][0]
    assert stream["total"]["far"] < 0.01
    assert stream["total"]["fdr"] > 0.9
    assert stream["fault_windows"][0]["drivers"][0]["sensor"] == "x5"


def test_another_interval_is_called_out(fitted):
    frame = plant(100).assign(t=START + np.arange(100))
    assert "fitted on rows 60 s apart" in report_of(fitted("residual"), frame)["notes"][0]


def test_fit_and_replay_from_the_command_line(farwatch, write, tmp_path):
    plant(600, 1, slice(500, 600)).assign(spare=0).to_csv(tmp_path / "a.csv", index=False)
    plant(50).drop(columns="x4").to_csv(tmp_path / "short.csv", index=False)

    def config(scorer="{type: pca, components: 2}", monitor="{threshold: 12}"):
        given = "input: {time: t, unit: u, label: y}"
        return write("c.yaml", f"{given}\nscorers:\n  p: {scorer}\nmonitors:\n  p.t2: {monitor}\n")

    def replay(*arguments, log="a.csv"):
        return farwatch("replay", "-c", config(*arguments), log, "--json")

    replay().assert_refused("no model file", "farwatch fit")
    fitting = farwatch("fit", "-c", config(monitor="{}"), "a.csv")
    assert "fitted on 500 rows of 6 sensors" in fitting.out
    assert "never changes: 'spare'" in fitting.out
    assert replay().json["streams"][0]["total"]["tn"] > 480
    replay("{type: pca}", "{}").assert_refused("needs a `threshold`")
    replay("{type: pca}", "{score: p.T3}").assert_refused("c.yaml:5", "Did you mean 'p.t2'")
    replay("{type: pca, components: 3}").assert_refused("other `components`")
    replay("{type: cva}").assert_refused("fitted as pca")
    replay("{type: pca, columns: [x0, x1]}").assert_refused("'x2', which `columns` does not name")
    replay(log="short.csv").assert_refused("no column 'x4', for scorer 'p'")

    code = "import sys; from farwatch.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "replay", "-c", config(), "a.csv"]
    assert not {"sklearn", "river"} & set(subprocess.check_output(command, text=True).split())

    model, whole = dict(np.load(tmp_path / "p.npz")), (tmp_path / "p.npz").read_bytes()
    header = json.loads(model["header"].item())
    assert (header["format"], header["columns"]) == (1, SENSORS)
    for changes, words in (
        ({"header": json.dumps(header | {"format": 3})}, "newer farwatch"),
        ({"loadings": np.ones((2, 5))}, "damaged"),
        ({"loadings": np.array([print])}, "damaged"),
    ):
        np.savez(tmp_path / "p.npz", **model | changes)
        replay().assert_refused(words)
    write("p.npz", whole[: len(whole) // 2])
    replay().assert_refused("damaged")


@pytest.mark.parametrize("layout", ["wide", "long", "grid"])
def test_an_export_replays_to_the_same_figures(fitted, bench, tmp_path, layout):
    config, frame = laid_out(fitted("residual"), plant(120, 2, slice(60, 90)), layout)
    (daemon := bench(config)).post(records(frame))
    export.export(daemon.config, tmp_path / "out")
    again = fw.replay_logs(config, tmp_path / "out/samples.parquet")
    assert again["monitors"] == daemon.report()["monitors"]


@pytest.mark.parametrize("layout", ["wide", "long", "grid", "numbered"])
def test_the_dashboard_draws_a_scorers_stream(fitted, bench, layout):
    config, frame = laid_out(fitted("residual"), plant(120, 2, slice(60, 90)), layout)
    if layout == "numbered":
        del config["input"]["time"]
    (daemon := bench(config)).post(records(frame))
    view = daemon.overview("faults")
    assert view["windows"]["rows"][0]["drivers"].startswith("x2")
    series = dashboard.series(daemon.config, ("m", "a"), 60, None, None)
    expected = fw.score(fitted("residual"), plant(120, 2, slice(60, 90)))["s.score"]
    assert series["score"]["values"][:110] == pytest.approx(expected[2:112], rel=1e-3)
    assert dashboard.tradeoff(daemon.config, "m")["today"]["fdr"] == 1


def test_a_pipeline_names_only_columns_that_there_are(farwatch, write):
    def config(name, **more):
        steps = [{"compose.Select": [name]}, {"anomaly.HalfSpaceTrees": {"window_size": 300}}]
        scorer = {"type": "river", "pipeline": steps, **more}
        return write(
            "c.yaml", {"scorers": {"a": scorer}, "monitors": {"a.score": {"threshold": 2}}}
        )

    log = write("log.csv", "101,flow\n" + "".join(f"{n % 9 / 9},1\n" for n in range(400)))
    (stream,) = farwatch("replay", "-c", config(101), log, "--json").json["streams"]
    assert (stream["skipped"]["bad_score"], stream["total"]["tn"]) == (300, 100)
    farwatch("check", "-c", config("flw", columns=["flow"])).assert_refused("Did you mean 'flow'")
    farwatch("check", "-c", config("flw"), log).assert_refused("no column 'flw'")
