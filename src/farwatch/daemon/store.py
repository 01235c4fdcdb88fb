"""The SQLite database, and the lock that keeps a second daemon away from it."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from farwatch.errors import FarwatchError

FORMAT = 1
DATABASE = "farwatch.db"

_SCHEMA = f"""
begin;
create table settings (key text primary key, value text not null) without rowid;
-- What the small integers in samples stand for.
create table names (kind text, code integer, name text not null, primary key (kind, code));
create table units (id integer primary key, name text not null unique, state text not null);
create table chunks (
    id integer primary key, unit integer not null, first integer not null, last integer not null,
    arrived real not null, layout integer not null, is_loose integer not null, data blob not null
);
create index chunks_by_time on chunks (unit, last, first, arrived);
create index loose_chunks on chunks (unit, id) where is_loose;
create table snapshots (
    unit integer, through integer, rows integer not null, data blob not null,
    primary key (unit, through)
);
create table faults (
    id text primary key, fault text not null, start integer not null, end integer not null,
    unit text, origin text not null
);
create table audit (seq integer primary key, entry text not null);
-- The history of alerts, which is also the outbox: each sink keeps its place in it.
create table alerts (
    seq integer primary key autoincrement, id text not null unique, episode text not null,
    unit integer, time integer not null, is_news integer not null, alert text not null
);
create index alerts_by_episode on alerts (episode);
create table episodes (
    id text primary key, unit integer, derived text, since integer not null, last integer not null,
    state text not null
);
create index episodes_by_unit on episodes (unit, last);
create index firing_episodes on episodes (unit, derived) where state = 'firing';
create table idempotency (key text primary key, arrived real not null, reply text not null);
create index idempotency_by_age on idempotency (arrived);
create table set_aside (seq integer primary key, source text, problem text, line blob);
pragma user_version = {FORMAT};
commit;
"""


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._lock: sqlite3.Connection | None = None

    @classmethod
    def open(cls, folder: Path) -> Store:
        """For writing. A commit is on disk when it returns."""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite's own lock works on every system, and dies with the process.
            lock = sqlite3.connect(
                folder / "lock", timeout=0, isolation_level=None, check_same_thread=False
            )
            lock.execute("begin exclusive")
        except (OSError, sqlite3.Error) as error:
            is_locked = "locked" in str(error)
            problem = (
                "another daemon is using this state" if is_locked else f"cannot use it: {error}"
            )
            raise FarwatchError(f"{folder}: {problem}") from None
        store = cls._connect(folder, "rwc")
        store._lock = lock
        store.connection.executescript(
            "pragma journal_mode = wal; pragma synchronous = full;"
            "pragma journal_size_limit = 16777216;"
        )
        if not store.value("pragma user_version"):
            store.connection.executescript(_SCHEMA)
        return store

    @classmethod
    def open_to_read(cls, folder: Path) -> Store:
        return cls._connect(folder, "ro")

    @classmethod
    def _connect(cls, folder: Path, mode: str) -> Store:
        path = folder / DATABASE
        try:
            address = f"{path.resolve().as_uri()}?mode={mode}"
            store = cls(
                sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            )
            version = store.value("pragma user_version")
        except sqlite3.Error as error:
            raise FarwatchError(f"{path}: cannot open it: {error}") from None
        if version > FORMAT:
            raise FarwatchError(f"{path} has format {version}, from a newer farwatch than this one")
        return store

    def close(self) -> None:
        self.connection.close()
        if self._lock is not None:
            self._lock.close()

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(statement, values)

    def value(self, statement: str, *values: object) -> Any:
        row = self.run(statement, *values).fetchone()
        return None if row is None else row[0]

    def get(self, key: str, default: Any = None) -> Any:
        text = self.value("select value from settings where key = ?", key)
        return default if text is None else json.loads(text)

    def set(self, key: str, value: object) -> None:
        self.run("replace into settings values (?, ?)", key, json.dumps(value))

    def names(self, kind: str) -> list[str]:
        return [n for (n,) in self.run("select name from names where kind = ? order by code", kind)]

    def add_names(self, kind: str, first_code: int, names: Iterable[str]) -> None:
        for code, name in enumerate(names, first_code):
            self.run("insert into names values (?, ?, ?)", kind, code, name)
