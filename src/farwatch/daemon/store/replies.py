"""The replies to requests that had an `Idempotency-Key`."""

import json

from farwatch.daemon.store.database import Database
from farwatch.storage.checking import checked

Reply = dict[str, int | str]


class ReplyTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> tuple[Reply, str | None] | None:
        """The reply, and a digest of its request's body. Format 1 kept no digest."""
        row = self._database.run(
            "select reply, body from idempotency where key = ?", key
        ).fetchone()
        return row and (checked(Reply, row[0], f"the stored reply to {key!r}"), row[1])

    def add(self, key: str, arrived: float, reply: Reply, body: str) -> None:
        values = key, arrived, json.dumps(reply), body
        self._database.run("insert into idempotency values (?, ?, ?, ?)", *values)

    def drop_before(self, moment: float) -> None:
        self._database.run("delete from idempotency where arrived < ?", moment)
