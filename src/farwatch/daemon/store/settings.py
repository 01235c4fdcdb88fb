"""Single values, each under a key."""

import json
from typing import Any

from farwatch.daemon.store.database import Database
from farwatch.storage.checking import checked
from farwatch.storage.state import SETTINGS


class Settings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str, default: Any = None) -> Any:
        text = self._database.value("select value from settings where key = ?", key)
        form = SETTINGS[key.partition(":")[0]]
        return default if text is None else checked(form, text, f"the stored setting {key!r}")

    def set(self, key: str, value: object) -> None:
        self._database.run("replace into settings values (?, ?)", key, json.dumps(value))

    def drop(self, key: str) -> None:
        self._database.run("delete from settings where key = ?", key)
