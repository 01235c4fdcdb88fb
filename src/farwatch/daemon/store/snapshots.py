"""Saved engines, by unit and time."""

from compression import zstd
from typing import NamedTuple

import pydantic_core

from farwatch.daemon.store.database import Database
from farwatch.daemon.store.units import UnitRecord
from farwatch.storage.checking import checked, damaged
from farwatch.storage.state import Snapshot


class Packed(NamedTuple):
    through: int
    rows: int
    data: bytes

    @classmethod
    def of(cls, snapshot: Snapshot, through: int, rows: int) -> Packed:
        return cls(through, rows, zstd.compress(pydantic_core.to_json(snapshot), level=1))


def title(unit: UnitRecord, through: int) -> str:
    return f"the stored snapshot of unit {unit.name!r} through {through}"


class SnapshotTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, unit: int, snapshot: Packed) -> None:
        self._database.run("replace into snapshots values (?, ?, ?, ?)", unit, *snapshot)

    def listed(self, unit: int) -> list[tuple[int, int]]:
        """The time and the rows of each, oldest first."""
        query = "select through, rows from snapshots where unit = ? order by through"
        return self._database.run(query, unit).fetchall()

    def load(self, unit: UnitRecord, through: int) -> Snapshot:
        query = "select data from snapshots where unit = ? and through = ?"
        if (data := self._database.value(query, unit.id, through)) is None:
            raise damaged(title(unit, through), "", "it is missing")
        try:
            text = zstd.decompress(data)
        except (zstd.ZstdError, TypeError) as error:
            raise damaged(title(unit, through), "data", str(error)) from None
        return checked(Snapshot, text, title(unit, through))

    def drop(self, unit: int, first: int, last: int) -> None:
        query = "delete from snapshots where unit = ? and through between ? and ?"
        self._database.run(query, unit, first, last)
