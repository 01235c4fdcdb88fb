"""Rolling rates over time, one row for each counted sample."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.specs import SECOND
from farwatch.engine import Engine
from farwatch.engine.engine import Job
from farwatch.formats import writing
from farwatch.formats.times import TimeKind


class SeriesWriter:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self._writer: Any = None

    def start(self, engine: Engine) -> None:
        """Begins, or begins again, with this engine's rows."""
        if self._writer is not None:
            self.close()
            self._file.seek(0)
            self._file.truncate()
        self._engine = engine
        engine.watch(self._write)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def _write(self, batch: Sequence[Job]) -> None:
        units = pa.array(self._engine.units, pa.string())
        for monitor, samples, trace in batch:
            rows = np.flatnonzero(trace["truth"] <= FAULTY)
            errors, counts = trace["errors"][rows], trace["samples"][rows]
            columns = {
                "time": self._times(samples.times[rows]),
                "monitor": pa.repeat(monitor.spec.name, len(rows)),
                "unit": units.take(samples.units[rows]),
                "score": samples.scores[rows],
                "alarm": trace["alarm"][rows].view(np.int8),
                "faulty": trace["truth"][rows],
                "far": _shares(errors[:, NORMAL], counts[:, NORMAL]),
                "fdr": _shares(counts[:, FAULTY] - errors[:, FAULTY], counts[:, FAULTY]),
                "mar": _shares(errors[:, FAULTY], counts[:, FAULTY]),
            }
            table = pa.table(columns)
            if self._writer is None:
                self._writer = writing.table_writer(self._file, self._path, table.schema)
            self._writer.write(table)

    def _times(self, ticks: NDArray[np.int64]) -> pa.Array:
        if self._engine.context.time_kind is TimeKind.DATES:
            return pa.array(ticks, pa.timestamp("us", "UTC"))
        return pa.array(ticks / SECOND if self._engine.config.input.time else ticks // SECOND)


def _shares(parts: NDArray[np.int64], wholes: NDArray[np.int64]) -> pa.Array:
    return pa.array(parts / np.maximum(wholes, 1), mask=wholes == 0)
