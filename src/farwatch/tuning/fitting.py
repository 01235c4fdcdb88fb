"""Training the scorers, on the rows that replay would count and under its ground truth."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from farwatch import scorers
from farwatch.config import Config, ConfigSource, load_config
from farwatch.config.scorers import Scorer as Settings
from farwatch.engine import shapes
from farwatch.engine.scoring import follows_gap
from farwatch.errors import ConfigError, InputError, listed
from farwatch.formats import numbers
from farwatch.formats.rows import Rows
from farwatch.replay import Data, Progress
from farwatch.scorers import modelfile, oddities
from farwatch.scorers.base import Floats, Training
from farwatch.scorers.model import Model
from farwatch.tuning.recording import record
from farwatch.tuning.scores import Gathered


class Stretch(TypedDict):
    unit: str | None
    start: shapes.Time
    end: shapes.Time
    rows: int
    sensors: list[str]
    reason: Literal["stuck", "far from usual"]


class Fitted(TypedDict):
    scorer: str
    type: str
    model: str
    rows: int
    incomplete_rows: int
    columns: list[str]
    left_out: dict[str, str]
    held: list[str]
    abnormal: list[Stretch]
    """Those that `residual` has left out."""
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
    abnormal: dict[str, list[Stretch]] = {}
    models, notes = train(settings, data, progress, abnormal)
    for name, model in models.items():
        modelfile.write(settings.model_file(name), model)
    described = [_describe(settings, name, model, abnormal[name]) for name, model in models.items()]
    return {"scorers": described, "notes": notes}


def train(
    config: Config,
    data: Data,
    progress: Progress = lambda *_: None,
    abnormal: dict[str, list[Stretch]] | None = None,
) -> tuple[dict[str, Model], list[str]]:
    """Fills in `abnormal`, by scorer."""
    names = [name for name, scorer in config.scorers.items() if scorer.type != "river"]
    if not names:
        why = (
            "river learns as it goes" if config.scorers else "add `scorers: {a: {type: residual}}`"
        )
        raise ConfigError(f"the config has no scorer to fit: {why}")
    recorder, gathered, notes = record(config, data, progress, names)
    models = {}
    for done, (name, truth) in enumerate(zip(names, gathered, strict=True)):
        progress(f"Fitting {name}", done / len(names))
        try:
            rows, units = recorder.rows(name), recorder.unit_names
            models[name], stretches = _model(config.scorers[name], rows, units, truth)
            if abnormal is not None:
                abnormal[name] = stretches
        except InputError as error:
            raise InputError(f"scorer {name!r} cannot be fitted: {error}") from None
    return models, notes


def _model(
    settings: Settings, rows: Rows, units: Sequence[str | None], truth: Gathered
) -> tuple[Model, list[Stretch]]:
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
    if settings.type == "residual":
        _hold_over_gaps(values, np.diff(rows.units[order[places]], prepend=-1) != 0)
    is_complete = np.isfinite(values).all(axis=0)
    _check_enough_are_complete(columns, values, is_complete)
    values, places = np.ascontiguousarray(values[:, is_complete]), places[is_complete]

    stretches, is_usual = list[Stretch](), np.ones(len(places), np.bool_)
    for own, odd, is_stuck in oddities.find(values) if settings.type == "residual" else ():
        is_usual[own] = False
        first, last = order[places[[own.start, own.stop - 1]]]
        start, end = rows.time_kind.show(rows.times[[first, last]])
        stretches.append(
            {
                "unit": units[rows.units[first]],
                "start": start,
                "end": end,
                "rows": own.stop - own.start,
                "sensors": [columns[at] for at in odd],
                "reason": "stuck" if is_stuck else "far from usual",
            }
        )
    # A sensor that moves only in those stretches could not be modelled without them.
    if stretches and np.ptp(values[:, is_usual], axis=1).all():
        values, places = np.ascontiguousarray(values[:, is_usual]), places[is_usual]
    else:
        stretches = []

    is_fresh = (~is_same_unit | follows_gap(times, int(long)))[places]
    is_fresh |= np.diff(places, prepend=-2) > 1
    own_faults = faults[order[places]]
    mean, scale = _standard(values, own_faults == 0)
    values -= mean[:, None]
    values /= scale[:, None]
    freeze = int(np.median([s["rows"] for s in stretches if s["reason"] == "stuck"] or [0]))
    step = int(usual) * truth.has_dates
    training = Training(values, is_fresh, own_faults, fault_names, step, freeze)
    arrays = {"mean": mean, "scale": scale} | scorers.fit(training, settings)
    model = Model(
        *(settings.type, columns, left_out, modelfile.fitted_with(settings), len(places)),
        *(int((~is_complete).sum()), rows.time_kind, int(usual), int(long), arrays),
    )
    return model, stretches


def _hold_over_gaps(values: Floats, is_first: NDArray[np.bool_]) -> None:
    """`residual` scores rows that lack a few sensors, so it must be fitted on such rows too."""
    is_missing, rows = ~np.isfinite(values), np.arange(values.shape[1])
    is_missing &= 2 * is_missing.sum(axis=0) < len(values)
    for line, own in zip(values, is_missing, strict=True):
        if own.any():
            line[:] = line[np.maximum.accumulate(np.where(own & ~is_first, 0, rows))]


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


def _describe(config: Config, name: str, model: Model, abnormal: list[Stretch]) -> Fitted:
    arrays: Mapping[str, Any] = model.arrays
    usual = [0.0 if config.scorers[name].is_supervised else 1.0]
    starts = [*arrays.get("start", usual), *arrays.get("limits", ())]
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
        "abnormal": abnormal,
        "components": len(arrays["loadings"]) if "loadings" in arrays else None,
        "thresholds": dict(zip(outputs, map(float, starts), strict=False)),
    }
