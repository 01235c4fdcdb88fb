"""The replies to requests that had an `Idempotency-Key`."""

import json

from farwatch.daemon.store.database import Database
from farwatch.storage.checking import checked


class ReplyTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> dict[str, int] | None:
        text = self._database.value("select reply from idempotency where key = ?", key)
        return (
            None if text is None else checked(dict[str, int], text, f"the stored reply to {key!r}")
        )

    def add(self, key: str, arrived: float, reply: dict[str, int]) -> None:
        self._database.run(
            "insert into idempotency values (?, ?, ?)", key, arrived, json.dumps(reply)
        )

    def drop_before(self, moment: float) -> None:
        self._database.run("delete from idempotency where arrived < ?", moment)
