"""The units, and how far each one's rows have come."""

from dataclasses import dataclass, field

import pydantic_core

from farwatch.core.specs import ALWAYS
from farwatch.daemon.store.database import Database
from farwatch.storage import state as stored
from farwatch.storage.checking import checked


@dataclass
class UnitRecord:
    id: int
    name: str
    newest_times: list[int] = field(default_factory=list)
    settled: int = ALWAYS
    """Rows up to this time are counted."""
    base: int = ALWAYS
    """Rows up to this time are gone, into the oldest snapshot."""
    widest_chunk: int = 0
    loose_chunks: int = 0
    last_source: str | None = None
    repeats: dict[str, int] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    """Usual seconds between samples, for each column that the unit has had. 0 if not known."""

    @property
    def newest(self) -> int:
        return max(self.newest_times, default=ALWAYS)


class UnitTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[UnitRecord]:
        return [_record(*row) for row in self._database.run("select * from units order by id")]

    def named(self, name: str) -> UnitRecord | None:
        row = self._database.run("select * from units where name = ?", name).fetchone()
        return _record(*row) if row else None

    def save(self, unit: UnitRecord) -> None:
        state: stored.Unit = {
            "newest_times": unit.newest_times,
            "settled": unit.settled,
            "base": unit.base,
            "widest_chunk": unit.widest_chunk,
            "loose_chunks": unit.loose_chunks,
            "last_source": unit.last_source,
            "repeats": unit.repeats,
            "intervals": unit.intervals,
        }
        values = unit.id, unit.name, pydantic_core.to_json(state).decode()
        self._database.run("replace into units values (?, ?, ?)", *values)


def _record(id_: int, name: str, text: str) -> UnitRecord:
    state = checked(stored.Unit, text, f"the stored unit {name!r}")
    return UnitRecord(
        id_,
        name,
        newest_times=state["newest_times"],
        settled=state["settled"],
        base=state["base"],
        widest_chunk=state["widest_chunk"],
        loose_chunks=state["loose_chunks"],
        last_source=state["last_source"],
        repeats=state["repeats"],
        intervals=state["intervals"],
    )
