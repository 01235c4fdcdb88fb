"""Each source's position, its gaps, and the messages that it could not read."""

from typing import Any

from farwatch.daemon.store.database import Database
from farwatch.daemon.store.settings import Settings
from farwatch.storage.state import Gap

MOST_SET_ASIDE = 1000
MOST_LISTED = 5


class SourceTable:
    def __init__(self, database: Database) -> None:
        self._database, self._settings = database, Settings(database)

    def position(self, source: str) -> Any:
        return self._settings.get(f"source:{source}")

    def move_to(self, source: str, position: object) -> None:
        self._settings.set(f"source:{source}", position)

    def gaps(self, source: str) -> tuple[int, list[Gap]]:
        """How many it has had, and the latest first."""
        found: tuple[int, list[Gap]] = self._settings.get(f"gaps:{source}", (0, []))
        return found

    def add_gap(self, source: str, gap: Gap) -> None:
        count, latest = self.gaps(source)
        self._settings.set(f"gaps:{source}", (count + 1, [gap, *latest][:MOST_LISTED]))

    def set_aside(self, source: str, problem: str, line: bytes) -> None:
        added = self._database.run(
            "insert into set_aside values (null, ?, ?, ?)", source, problem, line
        )
        oldest = (added.lastrowid or 0) - MOST_SET_ASIDE
        self._database.run("delete from set_aside where seq <= ?", oldest)
        self._settings.set(f"set_aside:{source}", self.count_set_aside(source) + 1)

    def count_set_aside(self, source: str) -> int:
        return int(self._settings.get(f"set_aside:{source}", 0))

    def latest_set_aside(self, source: str) -> list[tuple[str, bytes]]:
        query = "select problem, line from set_aside where source = ? order by seq desc limit ?"
        return self._database.run(query, source, MOST_LISTED).fetchall()
