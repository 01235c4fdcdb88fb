"""Each source's position, its gaps, and the messages that it could not read."""

from typing import Any, NamedTuple

from farwatch.daemon.store.database import Database
from farwatch.daemon.store.settings import Settings
from farwatch.storage.state import Gap

MOST_SET_ASIDE_BYTES = 64 << 20
MOST_LISTED = 5


class SetAside(NamedTuple):
    problem: str
    line: bytes
    """One of them, to show."""
    head: bytes = b""
    lines: bytes = b""
    messages: int = 1


class SourceTable:
    def __init__(self, database: Database) -> None:
        self._database, self._settings = database, Settings(database)

    def position(self, source: str) -> Any:
        return self._settings.get(f"source:{source}")

    def move_to(self, source: str, position: object) -> None:
        self._settings.set(f"source:{source}", position)

    def names(self) -> list[str]:
        """Of all that have a position."""
        query = "select substr(key, 8) from settings where key glob 'source:*' order by key"
        return [name for (name,) in self._database.run(query)]

    def hand_over(self, old: str, new: str) -> None:
        self.move_to(new, self.position(old))
        self._settings.drop(f"source:{old}")

    def gaps(self, source: str) -> tuple[int, list[Gap]]:
        """How many it has had, and the latest first."""
        found: tuple[int, list[Gap]] = self._settings.get(f"gaps:{source}", (0, []))
        return found

    def add_gap(self, source: str, gap: Gap) -> None:
        count, latest = self.gaps(source)
        self._settings.set(f"gaps:{source}", (count + 1, [gap, *latest][:MOST_LISTED]))

    def set_aside(self, source: str, entry: SetAside) -> None:
        # Entries are numbered by the bytes stored so far, so the oldest are found at once.
        seq = self._database.value("select max(seq) from set_aside") or 0
        seq += 200 + len(entry.head) + len(entry.lines) + len(entry.line)
        self._database.run(
            "insert into set_aside values (?, ?, ?, ?, ?, ?, ?)", seq, source, *entry
        )
        self._database.run("delete from set_aside where seq <= ?", seq - MOST_SET_ASIDE_BYTES)
        self._settings.set(f"set_aside:{source}", self.count_set_aside(source) + entry.messages)

    def kept(self, source: str) -> list[int]:
        """The numbers of the entries that can be read again."""
        query = "select seq from set_aside where source = ? and length(lines) order by seq"
        return [seq for (seq,) in self._database.run(query, source)]

    def entry(self, seq: int) -> SetAside | None:
        query = "select problem, line, head, lines, count from set_aside where seq = ?"
        return next(map(SetAside._make, self._database.run(query, seq)), None)

    def take_back(self, source: str, seq: int, messages: int) -> None:
        self._database.run("delete from set_aside where seq = ?", seq)
        self._settings.set(f"set_aside:{source}", self.count_set_aside(source) - messages)

    def count_set_aside(self, source: str) -> int:
        return int(self._settings.get(f"set_aside:{source}", 0))

    def latest_set_aside(self, source: str) -> list[tuple[str, bytes]]:
        query = "select problem, line from set_aside where source = ? order by seq desc limit ?"
        return self._database.run(query, source, MOST_LISTED).fetchall()
