"""Fault windows, and the audit trail."""

import json
from typing import Any, NamedTuple

from farwatch.daemon.store.database import Database
from farwatch.formats.times import show_second
from farwatch.storage.checking import Int, checked


class LoggedFault(NamedTuple):
    fault: str
    start: int
    end: int
    unit: str | None
    origin: str
    """`api`, `file`, or `archive` for one that was too old to go when its line did."""


class FaultTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, LoggedFault]:
        form: Any = tuple[str, Int, Int, str | None, str]
        rows = self._database.run("select id, fault, start, end, unit, origin from faults")
        return {
            id_: LoggedFault(*checked(form, rest, f"the stored fault window {id_!r}"))
            for id_, *rest in rows
        }

    def put(self, id_: str, window: LoggedFault | None, logged: float) -> None:
        self._database.run("delete from faults where id = ?", id_)
        if window is not None:
            self._database.run(
                "insert into faults values (?, ?, ?, ?, ?, ?, ?)", id_, *window, logged
            )

    def logged(self, id_: str) -> float:
        """When it last changed, by the steady clock. 0 if that is not known."""
        return float(self._database.value("select logged from faults where id = ?", id_))

    def strangers(self) -> list[str]:
        """The units that windows name, and that have had no rows."""
        query = "select unit from faults where unit is not null except select name from units"
        return [unit for (unit,) in self._database.run(query)]

    def note(self, action: str, by: str, at: float, **details: object) -> None:
        entry = {"at": show_second(at), "action": action, "by": by, **details}
        self._database.run("insert into audit values (null, ?)", json.dumps(entry))

    def audit(self, most: int, before: int) -> list[dict[str, Any]]:
        query = "select seq, entry from audit where seq < ? order by seq desc limit ?"
        rows = self._database.run(query, before, most).fetchall()
        return [
            {"seq": seq, **checked(dict[str, Any], entry, f"the stored audit entry {seq}")}
            for seq, entry in reversed(rows)
        ]
