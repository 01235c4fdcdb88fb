"""`probe`: the smallest synthetic faults that each monitor catches in a healthy log."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config, ConfigSource, Input, load_config
from farwatch.config.input import Faults
from farwatch.core.truth import LABEL_SHIFT, NO_FAULT
from farwatch.engine import Engine
from farwatch.engine.engine import Job
from farwatch.engine.scoring import Scoring
from farwatch.errors import ConfigError
from farwatch.formats import files
from farwatch.formats.decode import Decoder
from farwatch.replay import Data, Progress
from farwatch.scorers.base import Floats
from farwatch.tuning import injection
from farwatch.tuning.injection import FAULT_ROWS, SIZED, Healthy

SIZES = 0.05, 0.1, 0.2, 0.35, 0.6, 1, 1.5, 2, 3, 4.5, 7, 10
"""In standard deviations."""
TRIES, ENOUGH = 10, 0.9
_CANDIDATES = 30
_PLANS: list[tuple[injection.Kind, float]] = [*product(SIZED, SIZES), ("stuck", 0)]
SYNTHETIC = (
    "These faults are synthetic. They show what a detector can see, and are no measured MAR."
)


class Sensor(TypedDict):
    sensor: str
    bias: float | None
    drift: float | None
    noise: float | None
    stuck: float
    standard_deviation: float


class Probed(TypedDict):
    monitor: str
    blind: list[str]
    sensors: list[Sensor]


class Probe(TypedDict):
    monitors: list[Probed]
    tries: int
    fault_rows: int
    written: list[str]
    notes: list[str]


def probe(
    config: ConfigSource,
    data: Data,
    *,
    write: str | PathLike[str] | None = None,
    seed: int = 0,
    faults: Data = None,
    start: object = None,
    end: object = None,
    progress: Progress = lambda *_: None,
) -> Probe:
    """What `farwatch probe --json` gives. `write` is a new folder for the altered logs."""
    settings = load_config(config, faults=faults).within(start, end)
    outputs, logs = settings.scorer_outputs(), files.logs_of([data], settings.fault_file)
    if not settings.scorers_in_use() and write is None:
        raise ConfigError(
            "probe needs a monitor that reads one of `scorers`. For a detector outside farwatch, "
            "give --write FOLDER, and run it on those logs."
        )
    # Monitors on the log's own scores cannot answer to a change in a sensor.
    decoder = Decoder(settings)
    readers = [reader for reader in decoder.columns.readers if reader.column in outputs]
    monitors = {
        name: settings.monitors[key].model_copy(update={"score": column, "constraints": ()})
        for name, column, key in readers
    }
    columns = [c for s in settings.scorers_in_use().values() for c in (*s.columns, s.target) if c]
    healthy = injection.read(settings, logs, list(dict.fromkeys(columns)) or ["*"], progress)
    found, tries = list[Probed](), 0
    if monitors:
        bench = _Bench(settings.model_copy(update={"monitors": monitors}), healthy, seed)
        found, tries = bench.run(progress), len(bench.starts)
    written = [] if write is None else injection.write(healthy, settings, Path(write), seed)
    notes = [SYNTHETIC, *(note for note in healthy.notes if "taken as normal" not in note)]
    if 0 < tries < TRIES:
        notes.append(f"The log has room for only {tries} of {TRIES} tries.")
    return {
        "monitors": found,
        "tries": tries,
        "fault_rows": FAULT_ROWS,
        "written": written,
        "notes": notes,
    }


class _Bench:
    """Each try is a unit of its own, whose scorers go on from where the log has brought them."""

    def __init__(self, config: Config, healthy: Healthy, seed: int) -> None:
        given = Input.model_validate({"time": "(time)", "unit": "(try)"})
        self._config = config.model_copy(update={"input": given, "faults": Faults()}).by_itself()
        self._healthy, self._random = healthy, np.random.default_rng(seed)
        self._scorers = Scoring.load(Decoder(self._config)).scorers
        decoder = self._decoder(0)
        self._warm = Scoring(decoder, self._scorers)
        possible = healthy.starts()
        count = min(_CANDIDATES, len(possible) // FAULT_ROWS + 1)
        self.starts = [int(self._random.choice(part)) for part in np.array_split(possible, count)]
        self._warm_up(Scoring(decoder, self._scorers))
        self._places = list(range(count))
        # An alarm that comes anyway would hide the fault's, so the quietest stretches are used.
        unaltered = self._alarms(None, [self._stretch(None, at) for at in self._places])
        noise = sum(alarms.any(axis=1) for alarms in unaltered.values())
        order = self._random.permutation(count)
        self._places = order[np.argsort(np.asarray(noise)[order], kind="stable")][:TRIES].tolist()
        self._unaltered = {name: alarms[self._places] for name, alarms in unaltered.items()}
        self.starts = [self.starts[at] for at in self._places]

    def _decoder(self, units: int) -> Decoder:
        decoder = Decoder(self._config)
        for name, scorer in self._scorers.items():
            if scorer.model is not None:
                decoder.columns.fix_sensors(name, scorer.model.columns)
        decoder.columns.select(["(time)", "(try)", *self._healthy.rows.scores], "the log")
        for unit in range(units):
            decoder.units.code(str(unit))
        return decoder

    def _warm_up(self, scoring: Scoring) -> None:
        rows = self._healthy.rows
        for place, (done, start) in enumerate(zip([0, *self.starts], self.starts, strict=False)):
            list(scoring.extend(rows[done:start]))
            self._warm.copy_unit(scoring, int(rows.units[start]), [place])

    def _stretch(self, sensor: str | None, at: int) -> Floats:
        if not sensor:
            return np.zeros(FAULT_ROWS)
        return self._healthy.rows.scores[sensor][self.starts[at] :][:FAULT_ROWS]

    def _alarms(self, sensor: str | None, faults: list[Floats]) -> dict[str, NDArray[np.bool_]]:
        """By monitor, for each of these courses of the sensor. They take the stretches in turn."""
        decoder, count, turn = self._decoder(len(faults)), len(faults), len(self.starts)
        scoring = Scoring(decoder, self._scorers)
        for at, place in enumerate(self._places):
            scoring.copy_unit(self._warm, place, range(at, count, turn))
        rows = self._healthy.rows[
            (np.resize(self.starts, count)[:, None] + np.arange(FAULT_ROWS)).ravel()
        ]
        rows = replace(
            rows,
            units=np.arange(count, dtype=np.int32).repeat(FAULT_ROWS),
            labels=np.full(len(rows), NO_FAULT << LABEL_SHIFT, np.int32),
            scores=rows.scores | ({sensor: np.concatenate(faults)} if sensor else {}),
        )
        alarms: dict[str, NDArray[np.bool_]] = {}

        def take(batch: Sequence[Job]) -> None:
            for monitor, _, trace in batch:
                alarms[monitor.spec.name] = trace["alarm"].reshape(count, FAULT_ROWS).copy()

        engine = Engine(self._config, decoder, scoring=scoring)
        engine.watch(take)
        engine.feed(rows)
        return alarms

    def run(self, progress: Progress) -> list[Probed]:
        spreads, names = self._healthy.spreads, list(self._config.monitors)
        found: dict[str, list[Sensor]] = {name: [] for name in names}
        for done, (sensor, spread) in enumerate(spreads.items()):
            progress(f"Probing {sensor}", done / len(spreads))
            faults = [
                injection.altered(
                    kind, self._stretch(sensor, at), (-1) ** at * size * spread, self._random
                )
                for kind, size in _PLANS
                for at in range(len(self.starts))
            ]
            for name, alarms in self._alarms(sensor, faults).items():
                is_new = alarms.reshape(len(_PLANS), -1, FAULT_ROWS) & ~self._unaltered[name]
                caught = is_new.any(axis=2).mean(axis=1)
                bias, drift, noise = (_smallest(own, spread) for own in caught[:-1].reshape(3, -1))
                found[name].append(
                    {
                        "sensor": sensor,
                        "bias": bias,
                        "drift": drift,
                        "noise": noise,
                        "stuck": float(caught[-1]),
                        "standard_deviation": spread,
                    }
                )
        return [
            {
                "monitor": name,
                "blind": [s["sensor"] for s in own if s["bias"] is None],
                "sensors": own,
            }
            for name, own in found.items()
        ]


def _smallest(caught: Floats, spread: float) -> float | None:
    """From which on every size is caught often enough."""
    missed = np.flatnonzero(caught < ENOUGH - 1e-9)
    first = missed[-1] + 1 if len(missed) else 0
    return float(f"{SIZES[first] * spread:.3g}") if first < len(SIZES) else None
