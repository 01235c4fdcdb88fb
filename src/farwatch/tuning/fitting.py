"""Training the scorers, on the rows that replay would count and under its ground truth."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from farwatch import scorers
from farwatch.config import Config, ConfigSource, load_config
from farwatch.config.monitors import Monitor
from farwatch.config.scorers import Scorer as Settings
from farwatch.engine.scoring import Scoring, follows_gap
from farwatch.errors import ConfigError, InputError, listed
from farwatch.formats import numbers
from farwatch.formats.decode import Decoder
from farwatch.formats.rows import Rows
from farwatch.replay import Data, Progress
from farwatch.scorers import modelfile
from farwatch.scorers.base import Floats, Training
from farwatch.scorers.model import Model
from farwatch.tuning.scores import Gathered, gather

MAX_VALUES = 200_000_000


class Fitted(TypedDict):
    scorer: str
    type: str
    model: str
    rows: int
    incomplete_rows: int
    columns: list[str]
    left_out: dict[str, str]
    held: list[str]
    components: int | None
    thresholds: dict[str, float]
    """By score column: the textbook limit, or the scorer's own starting point."""


class Fit(TypedDict):
    scorers: list[Fitted]
    notes: list[str]


def fit(
    config: ConfigSource,
    data: Data,
    progress: Progress = lambda *_: None,
    *,
    faults: Data = None,
    start: object = None,
    end: object = None,
) -> Fit:
    """Trains every scorer that has a model, and writes the model files once all have succeeded."""
    settings = load_config(config, faults=faults).within(start, end)
    models, notes = train(settings, data, progress)
    for name, model in models.items():
        modelfile.write(settings.model_file(name), model)
    return {"scorers": [_describe(settings, *item) for item in models.items()], "notes": notes}


def train(
    config: Config, data: Data, progress: Progress = lambda *_: None
) -> tuple[dict[str, Model], list[str]]:
    names = [name for name, scorer in config.scorers.items() if scorer.type != "river"]
    if not names:
        why = (
            "river learns as it goes" if config.scorers else "add `scorers: {a: {type: residual}}`"
        )
        raise ConfigError(f"the config has no scorer to fit: {why}")
    probes = {f"{name}.score": Monitor() for name in names}
    recorders: list[_Recorder] = []

    def record(decoder: Decoder) -> Scoring:
        recorders[:] = [_Recorder(decoder, names)]
        return recorders[0]

    gathered, notes = gather(config.model_copy(update={"monitors": probes}), data, progress, record)
    models = {}
    for done, (name, truth) in enumerate(zip(names, gathered, strict=True)):
        progress(f"Fitting {name}", done / len(names))
        try:
            models[name] = _model(config.scorers[name], recorders[0].rows(name), truth)
        except InputError as error:
            raise InputError(f"scorer {name!r} cannot be fitted: {error}") from None
    return models, notes


class _Recorder(Scoring):
    """Keeps the sensors' rows, and gives each its number as a score. The engine then labels it."""

    def __init__(self, decoder: Decoder, names: Sequence[str]) -> None:
        unfitted: Any = dict.fromkeys(names, SimpleNamespace(model=None))
        super().__init__(decoder, unfitted)
        self._parts: dict[str, list[Rows]] = defaultdict(list)
        self._counts = dict.fromkeys(names, 0)

    def _outputs(self, name: str, rows: Rows) -> dict[str, Floats]:
        own = {c: rows.scores[c] for c in self._decoder.columns.sensors[name] if c in rows.scores}
        self._parts[name].append(replace(rows, scores=own))
        self._counts[name] += len(rows)
        if self._counts[name] * len(own) > MAX_VALUES:
            raise InputError(f"`fit` takes {MAX_VALUES:,} readings at most. Give it a shorter log.")
        return {f"{name}.score": np.arange(self._counts[name] - len(rows), self._counts[name], 1.0)}

    def rows(self, name: str) -> Rows:
        columns, parts = self._decoder.columns.sensors[name], self._parts.pop(name, [])
        if not parts:
            raise InputError("the log has no rows of its columns")
        rows = Rows.join(parts)
        absent = numbers.empty(len(rows))
        return replace(rows, scores={c: rows.scores.get(c, absent) for c in columns})


def _model(settings: Settings, rows: Rows, truth: Gathered) -> Model:
    faults, fault_names = np.full(len(rows), -1), []
    faults[truth.normal.astype(np.intp)] = 0
    for fault, numbers_of_rows in truth.faults().items() if settings.is_supervised else ():
        fault_names.append(fault)
        faults[numbers_of_rows.astype(np.intp)] = len(fault_names)
    if not len(truth.normal) or (settings.is_supervised and not len(truth.faulty)):
        lacking = "faulty" if len(truth.normal) else "normal"
        raise InputError(f"the log has no {lacking} rows. Check input.label, or the fault log.")

    order = np.argsort(rows.units, kind="stable")
    order = order[
        ~np.logical_and.reduce([numbers.is_empty(s) for s in rows.scores.values()])[order]
    ]
    times, is_same_unit = rows.times[order], np.diff(rows.units[order], prepend=-1) == 0
    steps = np.diff(times, prepend=0)[is_same_unit]
    usual, long = np.quantile(steps, [0.5, 0.99], method="lower") if len(steps) else (0, 0)

    places = np.flatnonzero(faults[order] >= 0)
    sensors = {column: values[order[places]] for column, values in rows.scores.items()}
    left_out = {c: reason for c, values in sensors.items() if (reason := _unusable(values))}
    if len(left_out) == len(sensors):
        reasons = listed(f"{column} {reason}" for column, reason in left_out.items())
        raise InputError(f"none of its columns can be used in {len(places):,} rows: {reasons}")
    values = np.stack([sensors.pop(column) for column in rows.scores if column not in left_out])
    columns = [column for column in rows.scores if column not in left_out]
    is_complete = np.isfinite(values).all(axis=0)
    _check_enough_are_complete(columns, values, is_complete)
    values, places = np.ascontiguousarray(values[:, is_complete]), places[is_complete]

    is_fresh = (~is_same_unit | follows_gap(times, int(long)))[places]
    is_fresh |= np.diff(places, prepend=-2) > 1
    own_faults = faults[order[places]]
    mean, scale = _standard(values, own_faults == 0)
    values -= mean[:, None]
    values /= scale[:, None]
    training = Training(values, is_fresh, own_faults, fault_names)
    arrays = {"mean": mean, "scale": scale} | scorers.fit(training, settings)
    return Model(
        *(settings.type, columns, left_out, modelfile.fitted_with(settings), len(places)),
        *(int((~is_complete).sum()), rows.time_kind, int(usual), int(long), arrays),
    )


def _unusable(values: Floats) -> str | None:
    good = values[np.isfinite(values)]
    if 2 * len(good) < len(values) or not len(good):
        return "is mostly not a number"
    if np.ptp(good) <= 1e-14 * abs(good[0]):
        return "never changes"
    if np.abs(good).max() > 1e150:
        return "has values too large to be readings"
    steps = np.diff(good)
    return "only counts" if len(good) > 10 and np.mean(steps == 1) > 0.95 else None


def _check_enough_are_complete(
    columns: Sequence[str], values: Floats, is_complete: NDArray[np.bool_]
) -> None:
    if is_complete.mean() < 0.1:
        missing = (~np.isfinite(values)).sum(axis=1)
        worst = listed((columns[at] for at in np.argsort(-missing, kind="stable")), most=3)
        raise InputError(
            f"only {is_complete.sum():,} of {len(is_complete):,} rows have every sensor. The "
            f"emptiest are {worst}. Leave them out, or hold their values with input.resample."
        )


def _standard(values: Floats, is_normal: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """By the normal rows, but for a sensor that moves only in faults."""
    normal = values if is_normal.all() or not is_normal.any() else values[:, is_normal]
    scale = np.where(np.ptp(normal, axis=1) > 0, normal.std(axis=1), values.std(axis=1))
    return normal.mean(axis=1), np.where(scale > 0, scale, 1.0)


def _describe(config: Config, name: str, model: Model) -> Fitted:
    arrays: Mapping[str, Any] = model.arrays
    starts = [0.0 if config.scorers[name].is_supervised else 1.0, *arrays.get("limits", ())]
    outputs = (f"{name}.{output}" for output in config.scorers[name].outputs)
    return {
        "scorer": name,
        "type": model.type,
        "model": str(config.model_file(name)),
        "rows": model.rows,
        "incomplete_rows": model.incomplete_rows,
        "columns": model.columns,
        "left_out": model.left_out,
        "held": [model.columns[at] for at in np.flatnonzero(arrays.get("is_held", ()))],
        "components": len(arrays["loadings"]) if "loadings" in arrays else None,
        "thresholds": dict(zip(outputs, map(float, starts), strict=False)),
    }
