"""Snapshots of one unit's engine, from which a restart or a recount goes on.

The oldest may be the unit's *base*: the samples before it are gone, so it is a fact like them.
The others only save time.
"""

import json
from collections import Counter
from typing import Any, NamedTuple

import pyarrow as pa
import pydantic_core

from farwatch.core.specs import ALWAYS
from farwatch.daemon.store import Store
from farwatch.engine import Engine, saving


class Snapshot(NamedTuple):
    through: int
    rows: int
    data: bytes

    @classmethod
    def of(cls, engine: Engine, rows: int) -> Snapshot:
        """The engine must have had every row up to its latest time."""
        started = [name for name, monitor in engine.monitors.items() if monitor.has_started(0)]
        state = {
            "settings": _settings(engine),
            "streams": [saving.save(engine, name, engine.units[0]) for name in started],
            "bad_scores": engine.bad_scores,
            "held": engine.aligner.save(),
        }
        data = pa.BufferOutputStream()
        with pa.CompressedOutputStream(data, "zstd") as stream:
            stream.write(pydantic_core.to_json(state))
        return cls(int(engine.latest[0]), rows, data.getvalue().to_pybytes())


class Snapshots:
    def __init__(self, store: Store, unit: int) -> None:
        self._store, self._unit = store, unit

    def add(self, snapshot: Snapshot) -> None:
        self._store.run("replace into snapshots values (?, ?, ?, ?)", self._unit, *snapshot)

    def restore_newest(self, engine: Engine, base: int) -> tuple[int, int, set[str]]:
        """Brings a new engine to the newest snapshot that suits its config and ground truth.

        Returns that snapshot's time and rows, and the monitors whose settings have changed.
        """
        now, changed = _settings(engine), set()
        for through, rows in reversed(self.listed()):
            state = self._load(through)
            streams = [s for s in state["streams"] if s["settings"] == now.get(s["monitor"])]
            differing = {n for n, digest in state["settings"].items() if digest != now.get(n)}
            is_unread = any(name not in state["settings"] for name in self._explicit(engine))
            changed |= differing
            if through != base and (differing or is_unread or not _agrees(engine, streams)):
                self.drop_from(through)
                continue
            _restore(engine, state, through)
            return through, rows, changed
        return ALWAYS, 0, changed

    def restore_before(self, engine: Engine, time: int, base: int) -> int:
        """For a reader, who finds only snapshots that the writer has let stand."""
        query = "select max(through) from snapshots where unit = ? and through <= ?"
        through: int | None = self._store.value(query, self._unit, max(time, base))
        if through is not None:
            _restore(engine, self._load(through), through)
        return ALWAYS if through is None else through

    def base_agrees(self, engine: Engine, base: int) -> bool:
        """Whether the engine's ground truth is the one that the base was counted with."""
        return base == ALWAYS or _agrees(engine, self._load(base)["streams"])

    def listed(self) -> list[tuple[int, int]]:
        query = "select through, rows from snapshots where unit = ? order by through"
        return self._store.run(query, self._unit).fetchall()

    def drop_from(self, time: int) -> None:
        self._store.run("delete from snapshots where unit = ? and through >= ?", self._unit, time)

    def drop_before(self, time: int) -> None:
        self._store.run("delete from snapshots where unit = ? and through < ?", self._unit, time)

    def thin(self, longest_gap: int) -> None:
        """Keeps gaps no longer than their age, so that a recount does at most twice its work."""
        kept = self.listed()
        for index in range(len(kept) - 2, 0, -1):
            (early, early_rows), (late, late_rows) = kept[index - 1], kept[index + 1]
            if late_rows - early_rows <= kept[-1][1] - late_rows and late - early <= longest_gap:
                query = "delete from snapshots where unit = ? and through = ?"
                self._store.run(query, self._unit, kept.pop(index)[0])

    def _load(self, through: int) -> Any:
        query = "select data from snapshots where unit = ? and through = ?"
        data = self._store.value(query, self._unit, through)
        return json.loads(pa.CompressedInputStream(pa.BufferReader(data), "zstd").read())

    @staticmethod
    def _explicit(engine: Engine) -> list[str]:
        """Monitors that may have been added for columns that were stored all along."""
        return [name for name in engine.monitors if name in engine.config.monitors]


def _restore(engine: Engine, state: Any, through: int) -> None:
    """A monitor whose past cannot be continued starts again."""
    now = _settings(engine)
    for saved in state["streams"]:
        if saved["settings"] == now.get(saved["monitor"]) and _agrees(engine, [saved]):
            saving.restore(engine, saved)
    assert engine.clock is not None
    engine.aligner.restore(state["held"], engine.clock)
    engine.bad_scores.update({c: Counter(n) for c, n in state["bad_scores"].items()})
    engine.latest[0] = through


def _settings(engine: Engine) -> dict[str, str]:
    return {name: saving.settings(engine.config, m.spec) for name, m in engine.monitors.items()}


def _agrees(engine: Engine, streams: list[dict[str, Any]]) -> bool:
    faults, unit = engine.decoder.faults.names, engine.units[0]
    pasts = {(saved["newest"], saved["truth_so_far"]) for saved in streams}
    return all(engine.timeline.digest(unit, time, faults) == digest for time, digest in pasts)
