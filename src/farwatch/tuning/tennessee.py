"""The Tennessee Eastman benchmark: every detector at the same FAR, on the same 21 faults."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

import numpy as np

from farwatch import scorers
from farwatch.config import Config, load_config
from farwatch.config.monitors import Monitor
from farwatch.engine import Engine
from farwatch.errors import InputError, listed
from farwatch.formats import files
from farwatch.formats.decode import Decoder
from farwatch.formats.names import folded
from farwatch.formats.rows import Rows
from farwatch.formats.tennessee import SENSORS, TEST_ONSET
from farwatch.replay import Progress
from farwatch.scorers.base import Floats, Scorer
from farwatch.tuning.fitting import train
from farwatch.tuning.sensors import score_with

FAULTS = range(1, 22)
# PCA, DPCA and CVA have the sizes of Russell, Chiang and Braatz (2000).
USUAL = {
    "pca": {"type": "pca", "components": 11},
    "dpca": {"type": "pca", "lags": 2, "components": 29},
    "cva": {"type": "cva", "lags": 2, "components": 29},
    "hst": {"type": "river", "pipeline": ["preprocessing.MinMaxScaler", "anomaly.HalfSpaceTrees"]},
    "residual": {"type": "residual"},
}
_NO_SCORES = ("run", "sample", "fault", "time", "timestamp")
Columns = Mapping[str, Floats]


class FaultResult(TypedDict):
    fault: int
    fdr: float | None
    delay_samples: int | None


class Detector(TypedDict):
    detector: str
    threshold: float
    far_set: float
    """On the rows that the threshold was set on."""
    far: float | None
    """On the test runs' rows before their faults."""
    mean_fdr: float
    faults: list[FaultResult]


class Benchmark(TypedDict):
    far: float
    normal: str
    detectors: list[Detector]


def benchmark(
    folder: Path,
    far: float = 0.01,
    normal: Path | None = None,
    scores: Sequence[Path] = (),
    config: Config | None = None,
    progress: Progress = lambda *_: None,
) -> Benchmark:
    names = ["d00", "d00_te", *(f"d{fault:02}_te" for fault in FAULTS)]
    if missing := [name for name in names if not (folder / f"{name}.dat").is_file()]:
        raise InputError(
            f"{folder} lacks {listed((f'{name}.dat' for name in missing), most=3)}. The files are "
            "at https://github.com/camaramm/tennessee-eastman-profBraatz"
        )
    theirs = [found for path in scores for found in _theirs(path, normal is not None)]
    training, calm, *runs = (read(folder / f"{name}.dat", SENSORS).scores for name in names)
    calm = calm if normal is None else read(normal, SENSORS).scores
    chosen = (config or load_config({"scorers": USUAL})).scorers
    chosen = {name: scorer for name, scorer in chosen.items() if not scorer.is_supervised}
    detectors: list[Detector] = []
    for done, (name, scorer) in enumerate(chosen.items()):
        progress(f"Scoring {name}", done / len(chosen))
        own = Config.model_construct(scorers={name: scorer.model_copy()})
        detectors += _ours(own, name, training, calm, runs, far)
    for name, calm_scores, run_scores in theirs:
        detectors.append(judge(name, calm_scores, run_scores, far))
    return {"far": far, "normal": str(normal or "d00_te.dat"), "detectors": detectors}


def read(path: Path, columns: Sequence[str]) -> Rows:
    """These columns of a log, in the order written."""
    return _read(path, {"monitors": {column: {"threshold": 0} for column in columns}})[0]


def _read(path: Path, config: dict[str, Any]) -> tuple[Rows, Decoder]:
    decoder = Decoder(load_config(config))
    chunks = [
        c for log in files.find([path]) for c in files.read(log, decoder.input, decoder.columns)
    ]
    rows = decoder.decode_whole(chunks, decoder.time_reader(str(path)))
    if rows is None:
        raise InputError(f"{path}: the log is empty")
    return rows, decoder


def threshold_for(scores: Floats, far: float) -> float:
    """The lowest that no more than this share of the scores is above."""
    good = np.sort(scores[~np.isnan(scores)])
    if len(good) * far < 1:
        raise InputError(f"{len(good):,} normal scores are too few to set a FAR of {far:g}")
    return float(good[max(len(good) - 1 - int(len(good) * far + 1e-9), 0)])


def _ours(
    config: Config, name: str, training: Columns, calm: Columns, runs: Sequence[Columns], far: float
) -> Iterator[Detector]:
    settings = config.scorers[name]
    is_online = settings.type == "river"
    model = None if is_online else scorers.of_model(train(config, training)[0][name])

    def scored(run: Columns) -> Columns:
        loaded: dict[str, Scorer] = {name: model} if model else scorers.load(config, config.scorers)
        # What learns online gets the training run before each other run.
        lead = len(training[SENSORS[0]]) * is_online
        table = {c: np.append(training[c][:lead], run[c]) for c in SENSORS}
        return {c: line[lead:] for c, line in score_with(config, loaded, table).items()}

    normal = scored(calm)
    columns = list(normal)[1:] or list(normal)  # T2 and Q, where it has them
    if is_online:
        settings._monitors = (
            Monitor.model_construct(threshold=threshold_for(normal[columns[0]], far)),
        )
    tested = [scored(run) for run in runs]
    for column in columns:
        title = column.removesuffix(".score")
        yield judge(title, normal[column], [run[column] for run in tested], far)


def _theirs(path: Path, has_own_normal: bool) -> Iterator[tuple[str, Floats, list[Floats]]]:
    """Each of a user's detectors, with its normal scores and those of each test run."""
    monitors = {"*": {"threshold": 0}}
    rows, decoder = _read(path, {"input": {"unit": "run"}, "monitors": monitors})
    titles = {folded(column): column for column in rows.scores}
    if "sample" in titles:
        rows = rows[np.argsort(rows.scores[titles["sample"]], kind="stable")]
    # Where d01 and d01_te are both there, the test run comes later, and wins.
    runs = {
        re.sub(r"^d?0*(\d+)(_te)?(\.dat)?$", r"\1", name.lower()): rows.units == code
        for name, code in sorted(decoder.units.codes.items(), key=lambda item: "_te" in item[0])
    }
    wanted = ["normal" if has_own_normal else "0", *map(str, FAULTS)]
    for run in wanted:
        found = int(runs[run].sum()) if run in runs else 0
        if not found or (run != "normal" and found != 960):
            name = run if run == "normal" else f"d{int(run):02}_te"
            raise InputError(
                f"{path}: run {name} has {found:,} rows. Give every run all its rows, 960 for a "
                "test run, with an empty score where there is none."
            )
    for column, line in rows.scores.items():
        if folded(column) not in _NO_SCORES:
            calm, *tested = (line[runs[run]] for run in wanted)
            yield column, calm, tested


def judge(name: str, calm: Floats, runs: Sequence[Floats], far: float) -> Detector:
    try:
        threshold = threshold_for(calm, far)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    given = {"unit": "run", "label": "fault"}
    engine = Engine.from_config({"input": given, "monitors": {"score": {"threshold": threshold}}})
    for fault, scores in zip(FAULTS, runs, strict=True):
        labels = fault * (np.arange(len(scores)) >= TEST_ONSET)
        engine.update_many({"run": np.full(len(scores), fault), "fault": labels, "score": scores})
    report = engine.report()
    windows = {int(w["fault"]): w for s in report["streams"] for w in s["fault_windows"]}
    faults: list[FaultResult] = [
        {"fault": f, "fdr": windows[f]["fdr"], "delay_samples": windows[f]["delay_samples"]}
        for f in FAULTS
    ]
    return {
        "detector": name,
        "threshold": threshold,
        "far_set": float((calm > threshold).sum() / (calm == calm).sum()),
        "far": report["monitors"][0]["total"]["far"],
        "mean_fdr": fmean(fault["fdr"] or 0 for fault in faults),
        "faults": faults,
    }
