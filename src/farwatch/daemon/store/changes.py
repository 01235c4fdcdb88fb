"""Changes of the config, and the text of every setting that a monitor has had."""

import json

from farwatch.daemon.store.database import Database
from farwatch.storage.checking import checked
from farwatch.storage.settings import digest
from farwatch.storage.state import Change


class ChangeTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def last(self) -> int:
        return int(self._database.value("select coalesce(max(serial), 0) from changes"))

    def get(self, serial: int) -> Change:
        text = self._database.value("select change from changes where serial = ?", serial)
        return checked(Change, text, f"the stored change {serial}")

    def add(self, change: Change) -> None:
        self._database.run("insert into changes values (null, ?)", json.dumps(change))

    def text_of(self, digest: str) -> str | None:
        """None for settings that a state of format 1 had."""
        text: str | None = self._database.value("select text from specs where digest = ?", digest)
        return text

    def keep_text(self, text: str) -> None:
        if self.text_of(digest(text)) is None:
            self._database.run("insert into specs values (?, ?)", digest(text), text)
