"""Synthetic faults on one sensor, and the healthy rows that they are put into."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from farwatch.config import Config
from farwatch.config.monitors import Monitor
from farwatch.config.scorers import Scorer
from farwatch.core.specs import SECOND
from farwatch.errors import FarwatchError, InputError
from farwatch.formats.files import Log
from farwatch.formats.names import folded
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind
from farwatch.formats.writing import replacing
from farwatch.replay import Progress
from farwatch.scorers.base import Floats
from farwatch.tuning.recording import record

Kind = Literal["bias", "drift", "noise", "stuck"]
SIZED: tuple[Kind, ...] = "bias", "drift", "noise"
KINDS: tuple[Kind, ...] = *SIZED, "stuck"
FAULT_ROWS, ROWS_BEFORE = 60, 60
WRITTEN_SIZE = 3
"""In standard deviations."""


def altered(kind: Kind, values: Floats, size: float, random: np.random.Generator) -> Floats:
    """A drift grows evenly to its size, and the size of noise is its standard deviation."""
    match kind:
        case "bias":
            return values + size
        case "drift":
            return values + size * np.arange(1, len(values) + 1) / len(values)
        case "noise":
            return values + size * random.normal(size=len(values))
    return np.full(len(values), values[0])


class Healthy(NamedTuple):
    """A log's sensors, unit after unit."""

    rows: Rows
    is_normal: NDArray[np.bool_]
    units: list[str | None]
    spreads: dict[str, float]
    """Of the sensors that vary."""
    notes: list[str]

    def starts(self) -> NDArray[np.intp]:
        """Rows at which a fault can begin, with only normal rows of one unit around."""
        is_break = ~self.is_normal | (np.diff(self.rows.units, prepend=-1) != 0)
        breaks, rows = np.cumsum(is_break), np.arange(ROWS_BEFORE, len(self.rows) - FAULT_ROWS + 1)
        found: NDArray[np.intp] = rows[breaks[rows - ROWS_BEFORE] == breaks[rows + FAULT_ROWS - 1]]
        if not len(found):
            needed = ROWS_BEFORE + FAULT_ROWS
            raise InputError(f"the log needs at least {needed} normal rows in a row, of one unit")
        return found


def read(config: Config, logs: list[Log], columns: list[str], progress: Progress) -> Healthy:
    scorer = Scorer.model_validate({"type": "residual", "columns": columns})
    scorer._monitors = (Monitor(),)
    own = config.model_copy(update={"scorers": {"probe": scorer}})
    recorder, (truth,), notes = record(own, logs, progress, ["probe"])
    rows = recorder.rows("probe")
    is_normal = np.isin(np.arange(len(rows)), truth.normal)
    good = {c: values[is_normal & np.isfinite(values)] for c, values in rows.scores.items()}
    spreads = {
        c: float(values.std()) for c, values in good.items() if len(values) and np.ptp(values)
    }
    order = np.argsort(rows.units, kind="stable")
    return Healthy(rows[order], is_normal[order], list(recorder.unit_names), spreads, notes)


def write(healthy: Healthy, config: Config, folder: Path, seed: int) -> list[str]:
    """For each kind, copies of the log with a fault on each sensor in turn, and fault logs."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FarwatchError(f"{folder} is not empty. Name a new folder.")
    except OSError as error:
        raise FarwatchError(f"{folder}: cannot make the folder: {error.strerror}") from None
    random, written, starts = np.random.default_rng(seed), [], list(_apart(healthy.starts()))
    sensors = list(healthy.spreads)
    for kind in KINDS:
        for number, first in enumerate(range(0, len(sensors), len(starts)), 1):
            some = sensors[first : first + len(starts)]
            places = [starts[at * len(starts) // len(some)] for at in range(len(some))]
            scores = {column: values.copy() for column, values in healthy.rows.scores.items()}
            for sensor, start in zip(some, places, strict=True):
                own, size = slice(start, start + FAULT_ROWS), WRITTEN_SIZE * healthy.spreads[sensor]
                scores[sensor][own] = altered(kind, scores[sensor][own], size, random)
            name, faults = f"{kind}-{number}", [f"synthetic {kind} of {sensor}" for sensor in some]
            _write_csv(folder / f"{name}.csv", _log(healthy, config, scores))
            _write_csv(folder / f"{name}-faults.csv", _fault_log(healthy, places, faults))
            written += [f"{name}.csv", f"{name}-faults.csv"]
    return written


def _apart(starts: NDArray[np.intp]) -> Iterator[int]:
    free = 0
    for start in starts.tolist():
        if start >= free:
            yield start
            free = start + FAULT_ROWS + 2 * ROWS_BEFORE


def _times(healthy: Healthy, ticks: NDArray[np.int64]) -> pa.Array:
    is_dated = healthy.rows.time_kind is TimeKind.DATES
    return pa.array(ticks, pa.timestamp("us", "UTC")) if is_dated else pa.array(ticks / SECOND)


def _log(healthy: Healthy, config: Config, scores: dict[str, Floats]) -> dict[str, Any]:
    """Only the normal rows, so that the fault log tells the whole truth."""
    given, rows = config.input, healthy.is_normal
    time = given.time[0] if len(given.time) == 1 else "time"
    columns = {time: _times(healthy, healthy.rows.times[rows])}
    if given.unit:
        unit = given.unit[0] if len(given.unit) == 1 and not given.unit_from else "unit"
        columns[unit] = pa.array(healthy.units).take(healthy.rows.units[rows])
    taken = set(map(folded, columns))
    own = {c: values[rows] for c, values in scores.items() if folded(c) not in taken}
    return columns | {c: pa.array(values, from_pandas=True) for c, values in own.items()}


def _fault_log(healthy: Healthy, starts: list[int], faults: list[str]) -> dict[str, Any]:
    times, firsts = healthy.rows.times, np.array(starts)
    lasts = firsts + FAULT_ROWS - 1
    return {
        "start": _times(healthy, times[firsts]),
        "end": _times(
            healthy, times[lasts] + np.maximum((times[lasts] - times[lasts - 1]) // 2, 1)
        ),
        "fault": faults,
        "unit": pa.array([healthy.units[unit] for unit in healthy.rows.units[firsts]], pa.string()),
    }


def _write_csv(path: Path, columns: dict[str, Any]) -> None:
    with replacing(path) as file:
        pyarrow.csv.write_csv(pa.table(columns), file)
