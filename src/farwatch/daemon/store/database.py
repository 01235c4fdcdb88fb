"""The SQLite database, and the lock that keeps a second daemon away from it."""

import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from farwatch.daemon.store import schema
from farwatch.errors import FarwatchError

DATABASE = "farwatch.db"


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._lock: sqlite3.Connection | None = None

    @classmethod
    def open(cls, folder: Path) -> Database:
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
        with ExitStack() as undo:
            undo.callback(lock.close)
            database = cls._connect(folder, "rwc")
            undo.callback(database.close)
            try:
                database.connection.executescript(
                    "pragma journal_mode = wal; pragma synchronous = full;"
                    "pragma journal_size_limit = 16777216;"
                )
                schema.migrate(database.connection)
            except sqlite3.Error as error:
                raise FarwatchError(f"{folder / DATABASE}: cannot prepare it: {error}") from None
            undo.pop_all()
        database._lock = lock
        return database

    @classmethod
    def open_to_read(cls, folder: Path) -> Database:
        return cls._connect(folder, "ro")

    @classmethod
    def open_as_current(cls, folder: Path) -> Database:
        """For reading. One of an earlier format is left as it is, and a copy is migrated."""
        database = cls.open_to_read(folder)
        if schema.format_of(database.connection) == len(schema.STEPS):
            return database
        copy = sqlite3.connect("", autocommit=True)  # a temporary file
        with closing(database):
            try:
                database.connection.backup(copy)
                schema.migrate(copy)
            except sqlite3.Error as error:
                raise FarwatchError(f"{folder / DATABASE}: cannot read it: {error}") from None
        return cls(copy)

    @classmethod
    def _connect(cls, folder: Path, mode: str) -> Database:
        path = folder / DATABASE
        try:
            address = f"{path.resolve().as_uri()}?mode={mode}"
            connection = sqlite3.connect(
                address, uri=True, autocommit=True, check_same_thread=False
            )
            version = schema.format_of(connection)
        except sqlite3.Error as error:
            raise FarwatchError(f"{path}: cannot open it: {error}") from None
        if version > len(schema.STEPS):
            connection.close()
            raise FarwatchError(f"{path} has format {version}, from a newer farwatch than this one")
        return cls(connection)

    def close(self) -> None:
        self.connection.close()
        if self._lock is not None:
            self._lock.close()

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(statement, values)

    def value(self, statement: str, *values: object) -> Any:
        row = self.run(statement, *values).fetchone()
        return None if row is None else row[0]

    def begin(self) -> None:
        """For a reader, this fixes one view, whatever the daemon does meanwhile."""
        self.run("begin")

    def commit(self) -> None:
        self.run("commit")

    def roll_back(self) -> None:
        with suppress(sqlite3.Error):  # SQLite may have done so itself
            self.connection.execute("rollback")

    @property
    def changes(self) -> int:
        """How many rows this connection has written."""
        return self.connection.total_changes

    def copy_to(self, folder: Path) -> None:
        draft = folder / f"{DATABASE}.part"
        try:
            self.run("vacuum into ?", str(draft))
        except sqlite3.Error as error:
            draft.unlink(missing_ok=True)
            raise FarwatchError(f"{folder}: the backup failed: {error}") from None
        draft.replace(folder / DATABASE)
