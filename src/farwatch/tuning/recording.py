"""The sensors' rows as a scorer would get them, for `fit` and `probe`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from farwatch.config import Config
from farwatch.config.monitors import Monitor
from farwatch.engine.scoring import Scoring
from farwatch.errors import InputError
from farwatch.formats import numbers
from farwatch.formats.decode import Decoder
from farwatch.formats.rows import Rows
from farwatch.replay import Data, Progress
from farwatch.scorers.base import Floats
from farwatch.tuning.scores import Gathered, gather

MAX_VALUES = 200_000_000


class Recorder(Scoring):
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
            raise InputError(f"the log has over {MAX_VALUES:,} readings. Give a shorter one.")
        return {f"{name}.score": np.arange(self._counts[name] - len(rows), self._counts[name], 1.0)}

    @property
    def unit_names(self) -> Sequence[str | None]:
        return self._decoder.units.names if self._decoder.input.unit else [None]

    def rows(self, name: str) -> Rows:
        columns, parts = self._decoder.columns.sensors[name], self._parts.pop(name, [])
        if not parts:
            raise InputError("the log has no rows of its columns")
        rows = Rows.join(parts)
        absent = numbers.empty(len(rows))
        return replace(rows, scores={c: rows.scores.get(c, absent) for c in columns})


def record(
    config: Config, data: Data, progress: Progress, names: Sequence[str]
) -> tuple[Recorder, list[Gathered], list[str]]:
    """The rows of these scorers, the ground truth of each one's rows, and the report's notes."""
    recorders: list[Recorder] = []

    def start(decoder: Decoder) -> Scoring:
        # Only the last is kept, since a replay may start over.
        recorders[:] = [Recorder(decoder, names)]
        return recorders[0]

    monitors = {f"{name}.score": Monitor() for name in names}
    gathered, notes = gather(
        config.model_copy(update={"monitors": monitors}), data, progress, start
    )
    return recorders[0], gathered, notes
