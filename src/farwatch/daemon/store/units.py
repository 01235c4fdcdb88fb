"""The units, and how far each one's rows have come."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pydantic_core

from farwatch.core.specs import ALWAYS, NEVER
from farwatch.daemon.store.database import Database
from farwatch.formats.names import folded
from farwatch.storage import state as stored
from farwatch.storage.checking import Int, checked

Phase = Literal["awake", "asleep", "aged"]
"""With an engine; retired, with its rows; retired, with only its last snapshot."""

_SELECT = "select id, name, state, oldest, arrived, phase, due_from from units"
_OVERLAPPING = "phase != 'awake' and newest >= ?1 and oldest < ?2 and (?3 is null or name = ?3)"


class Turn(NamedTuple):
    """What happens to a unit's engine between two of its rows."""

    serial: int
    through: int
    """The rows up to this time come before it."""
    change: int | None
    """A change of the config. None ends the alerts, as the unit retires."""


@dataclass
class UnitRecord:
    id: int
    name: str
    newest_times: list[int] = field(default_factory=list)
    trusted: int = ALWAYS
    """The newest time that is not a stray one."""
    oldest: int = NEVER
    """Of every row that it has had."""
    arrived: float = 0.0
    """When its last row came, by the steady clock."""
    settled: int = ALWAYS
    """Rows up to this time are counted."""
    base: int = ALWAYS
    """Rows up to this time are gone, into the oldest snapshot."""
    widest_chunk: int = 0
    loose_chunks: int = 0
    last_source: str | None = None
    repeats: dict[str, int] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    """Usual seconds between samples, for each column that the unit has had. 0 if not known."""
    waits: dict[str, list[float]] = field(default_factory=dict)
    """The latest seconds between batches, for each column that arrives in batches."""
    turns: list[Turn] = field(default_factory=list)
    last_turn: int = 0
    last_change: int = 0
    quiet: list[str] | Literal[True] = field(default_factory=list)
    """The monitors, or all, of whose past the next recount tells nobody."""
    is_retired: bool = False
    """It stays awake until its pending rows are counted."""
    phase: Phase = "awake"
    due_from: int | None = None

    @property
    def newest(self) -> int:
        return max(self.newest_times, default=ALWAYS)

    def is_quiet(self, monitor: str) -> bool:
        return self.quiet is True or monitor in self.quiet

    def add_turn(self, change: int | None) -> None:
        """After its newest row, unless that is a stray one which has not been counted."""
        through = max(self.trusted, min(self.settled, self.newest))
        self.last_turn += 1
        self.turns.append(Turn(self.last_turn, through, change))


class UnitTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[UnitRecord]:
        """Those that have rows."""
        return self._select("where phase in ('awake', 'asleep') order by id")

    def overlapping(self, start: int, end: int) -> list[UnitRecord]:
        return self._select("where newest >= ? and oldest < ? order by id", start, end)

    def awake(self) -> list[UnitRecord]:
        return self._select("where phase = 'awake' order by id")

    def named(self, name: str) -> UnitRecord | None:
        return next(iter(self._select("where name = ?", name)), None)

    def newest(self, most: int) -> list[UnitRecord]:
        return self._select("where phase != 'aged' order by newest desc, name limit ?", most)

    def asleep_since(self, moment: float, most: int) -> list[UnitRecord]:
        where = "where phase = 'asleep' and arrived <= ? and due_from is null limit ?"
        return self._select(where, moment, most)

    def names(self, most: int) -> list[str]:
        """The latest first."""
        return self._names("select name from units order by id desc limit ?", most)

    def alike(self, name: str) -> list[str]:
        """The other names that differ from it only in letter case or spaces."""
        query = "select name from units where folded = ? and name != ? order by id"
        return self._names(query, folded(name), name)

    def count(self) -> int:
        return int(self._database.value("select count(*) from units"))

    def next_id(self) -> int:
        return int(self._database.value("select coalesce(max(id) + 1, 0) from units"))

    def last_arrival(self) -> float:
        query = "select max(arrived) from units where phase = 'awake'"
        return float(self._database.value(query) or 0)

    def due(self) -> list[str]:
        return self._names("select name from units where due_from is not null")

    def has_dropped(self, since: int, until: int, name: str | None) -> bool:
        """Whether this unit, or any, is not awake and no longer has its rows of such times."""
        query = f"select 1 from units where {_OVERLAPPING} and max(?1, oldest) <= state ->> 'base'"
        return bool(self._database.value(query, since, until, name))

    def make_due(self, since: int, until: int, name: str | None) -> list[str]:
        """Of this unit, or all: those that are not awake, and have had rows of such times."""
        update = "update units set due_from = min(coalesce(due_from, ?1), ?1)"
        return self._names(f"{update} where {_OVERLAPPING} returning name", since, until, name)

    def make_due_to_read(self, units: list[int] | None) -> None:
        """These, or all that are asleep, though their past is as it was."""
        self._database.run(
            "update units set due_from = coalesce(due_from, ?1) where"
            " iif(?2 = 'null', phase = 'asleep', id in (select value from json_each(?2)))",
            *(NEVER, json.dumps(units)),
        )

    def save(self, unit: UnitRecord) -> None:
        state = {key: getattr(unit, key) for key in stored.Unit.__annotations__}
        self._database.run(
            "insert into units values (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) on conflict (id) do"
            " update set (state, oldest, newest, arrived, phase, due_from)"
            " = (?3, ?5, ?6, ?7, ?8, ?9)",
            *(unit.id, unit.name, pydantic_core.to_json(state).decode(), folded(unit.name)),
            *(unit.oldest, unit.newest, unit.arrived, unit.phase, unit.due_from),
        )

    def remove(self, unit: int) -> None:
        self._database.run("delete from units where id = ?", unit)

    def _names(self, query: str, *values: object) -> list[str]:
        return [name for (name,) in self._database.run(query, *values)]

    def _select(self, where: str, *values: object) -> list[UnitRecord]:
        return [_record(*row) for row in self._database.run(f"{_SELECT} {where}", *values)]


def _record(id_: int, name: str, text: str, *columns: object) -> UnitRecord:
    state: Any = checked(stored.Unit, text, what := f"the stored unit {name!r}")
    state["turns"] = list(map(Turn._make, state["turns"]))
    form: Any = tuple[Int, float, Phase, Int | None]
    named = zip(
        ("oldest", "arrived", "phase", "due_from"), checked(form, columns, what), strict=True
    )
    return UnitRecord(id_, name, **state, **dict(named))
