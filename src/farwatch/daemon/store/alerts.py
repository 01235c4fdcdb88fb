"""The history of alerts and their episodes. It is also the outbox, where each sink has a place."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

from farwatch.core.specs import NEVER
from farwatch.daemon.store.database import Database
from farwatch.daemon.store.settings import Settings
from farwatch.engine import Alert
from farwatch.storage import state as stored
from farwatch.storage.checking import checked

FIRING, ENDED, CLOSED = "firing", "ended", "closed"
"""A closed episode has no counterpart in the counts any more, and recounts leave it alone."""

_EVENTS = "episodes e join alerts a on a.episode = e.id"


class AlertTable:
    def __init__(self, database: Database) -> None:
        self._database, self._settings = database, Settings(database)
        self.added = 0
        """Events that this object has written."""

    def add(self, unit: int | None, alert: Alert, time: int, is_news: bool, state: str) -> None:
        """`state` is that of its episode from now on."""
        values = alert["id"], alert["episode"], unit, time, is_news, json.dumps(alert)
        self._database.run("insert or ignore into alerts values (null, ?, ?, ?, ?, ?, ?)", *values)
        query = "update episodes set state = ?, last = ? where id = ?"
        self._database.run(query, state, time, alert["episode"])
        self.added += 1

    def has_episode(self, episode: str) -> bool:
        return bool(self._database.value("select 1 from episodes where id = ?", episode))

    def has_event(self, id_: str) -> bool:
        return bool(self._database.value("select 1 from alerts where id = ?", id_))

    def was_news(self, episode: str) -> bool:
        query = "select 1 from alerts where episode = ? and is_news"
        return bool(self._database.value(query, episode))

    def unit_of(self, episode: str) -> int | None:
        return cast(
            int | None, self._database.value("select unit from episodes where id = ?", episode)
        )

    def firing_episode(self, unit: int | None, derived: str) -> str | None:
        query = "select id from episodes where unit is ? and derived = ? and state = 'firing'"
        return cast(str | None, self._database.value(query, unit, derived))

    def begin_episode(self, episode: str, unit: int | None, derived: str, since: int) -> None:
        values = episode, unit, derived, since, since, FIRING
        self._database.run("insert into episodes values (?, ?, ?, ?, ?, ?)", *values)

    def close_episode(self, episode: str) -> None:
        self._database.run("update episodes set state = ? where id = ?", CLOSED, episode)

    def rederive(self, episode: str, derived: str, last: int) -> None:
        self._database.run(
            "update episodes set derived = ?1, last = ?2 where id = ?3"
            " and (derived, last) != (?1, ?2)",
            *(derived, last, episode),
        )

    def recountable(self, unit: int, after: int) -> Iterator[tuple[str, Alert, bool]]:
        """The events of episodes that last past a time, each with its derived id and `is_news`."""
        rows = self._database.run(
            f"select a.seq, a.alert, e.derived, a.is_news from {_EVENTS}"
            " where e.unit = ? and (e.state = ? or (e.state = ? and e.last > ?)) order by a.seq",
            *(unit, FIRING, ENDED, after),
        )
        return ((derived, _alert(seq, text), bool(is_news)) for seq, text, derived, is_news in rows)

    def count(self) -> int:
        return int(self._database.value("select count(*) from alerts"))

    def page(self, most: int, before: int = NEVER) -> tuple[list[Alert], int | None]:
        """The newest events in the order reported, and where the page before them begins."""
        query = "select seq, alert from alerts where seq < ? order by seq desc limit ?"
        rows = self._database.run(query, before, most + 1).fetchall()
        earlier = rows[most - 1][0] if len(rows) > most else None
        return [_alert(*row) for row in reversed(rows[:most])], earlier

    def firing(self, through: int = NEVER) -> list[Alert]:
        """The latest event up to a place, of each alert that is firing."""
        return self._select(
            f"select max(a.seq), a.alert from {_EVENTS}"
            " where e.state = 'firing' and a.seq <= ? group by e.id order by 1",
            through,
        )

    def since(self, time: int) -> list[Alert]:
        """The events of the episodes that last to this time."""
        query = f"select a.seq, a.alert from {_EVENTS} where e.state = ? or e.last >= ? order by 1"
        return self._select(query, FIRING, time)

    def one_of_each_kind(self, units: Iterable[int]) -> list[Alert]:
        """For each stream, constraint and event, one alert that has not been retracted."""
        return self._select(
            f"select a.seq, a.alert from {_EVENTS}"
            " where e.unit in (select value from json_each(?)) and e.state != ?"
            " group by e.unit, json_extract(a.alert, '$.monitor', '$.constraint', '$.event')",
            *(json.dumps(list(units)), CLOSED),
        )

    def verdicts(self, after: Mapping[int, int]) -> list[Alert]:
        """Those on each unit's fault windows since a time, unless retracted."""
        return self._select(
            "select a.seq, a.alert from json_each(?) j"
            " cross join episodes e on e.unit = cast(j.key as integer) and e.last > j.value"
            " join alerts a on a.episode = e.id"
            " where e.state = ? and json_extract(a.alert, '$.is_verdict')",
            *(json.dumps(after), ENDED),
        )

    def of_stream(self, unit: int, monitor: str, unit_name: str | None, most: int) -> list[Alert]:
        """Its newest events, in the order reported. `stale` alerts are stored under no unit."""
        return self._select(
            f"select a.seq, a.alert from {_EVENTS}"
            " where (e.unit = ? or e.unit is null) and json_extract(a.alert, '$.monitor') = ?"
            " and json_extract(a.alert, '$.unit') is ? order by a.seq desc limit ?",
            *(unit, monitor, unit_name, most),
        )[::-1]

    def forget(self, unit: int | None, through: int) -> None:
        """Drops episodes that ended by a time, once every sink has had them."""
        places = "select min(cast(value as integer)) from settings where key like 'sink:%'"
        delivered = self._database.value(f"select coalesce(({places}), ?)", NEVER)
        old = (
            "select id from episodes where unit is ? and last <= ? and state != 'firing'"
            " and not exists (select 1 from alerts where episode = episodes.id and seq > ?)"
        )
        self._database.run(f"delete from alerts where episode in ({old})", unit, through, delivered)
        self._database.run(f"delete from episodes where id in ({old})", unit, through, delivered)

    def detach(self, unit: int) -> None:
        """Leaves its alerts to age as those of no unit do."""
        self._database.run("update episodes set unit = null, derived = null where unit = ?", unit)

    def place_of(self, sink: str, default: int = 0) -> int:
        return int(self._settings.get(f"sink:{sink}", default))

    def move_place(self, sink: str, place: int) -> None:
        self._settings.set(f"sink:{sink}", place)

    def keep_places(self, targets: Mapping[str, str]) -> None:
        """Takes each sink's type and address by its name. Either may have changed.

        A new sink starts with the next alert, and a removed one holds nothing back.
        """
        query = "select substr(key, 6) from settings where key like 'sink:%'"
        old = {name: self.place_of(name) for (name,) in self._database.run(query).fetchall()}
        had = self._settings.get("sinks", {})
        gone = [
            name for name in old if name not in targets and had.get(name) not in targets.values()
        ]

        def place(name: str, target: str) -> int:
            same = [other for other in old if had.get(other) == target]
            if name in old and (name in same or not same):
                return old[name]
            kind = target.partition(" ")[0]
            alike = same or [other for other in gone if had.get(other, other).startswith(kind)]
            return min((old[other] for other in alike), default=self.last())

        places = {name: place(name, target) for name, target in targets.items()}
        self._database.run("delete from settings where key like 'sink:%'")
        self._settings.set("sinks", dict(targets))
        for sink, found in places.items():
            self.move_place(sink, found)

    def last(self) -> int:
        return int(self._database.value("select coalesce(max(seq), 0) from alerts"))

    def mute_past(self, after: int, age: int) -> None:
        """Makes no news of episodes after a place that ended so long before their unit's time."""
        self._database.run(
            "update alerts set is_news = 0 where seq > ?1 and episode in ("
            " select a.episode from alerts a join units u on u.id = a.unit"
            " where a.seq > ?1 and a.alert ->> 'event' = 'resolved'"
            " and a.time < min(u.state ->> 'trusted', u.state ->> 'settled') - ?2"
            " and not exists (select 1 from alerts where episode = a.episode and seq <= ?1))",
            *(after, age),
        )

    def backlog(self, sink: str) -> int:
        query = "select count(*) from alerts where seq > ?"
        return int(self._database.value(query, self.place_of(sink)))

    def after(self, place: int, most: int, through: int = NEVER) -> list[tuple[int, bool, Alert]]:
        """The outbox from a place on: each event's own place, whether it is news, and itself."""
        query = (
            "select seq, is_news, alert from alerts where seq > ? and seq <= ? order by seq limit ?"
        )
        rows = self._database.run(query, place, through, most)
        return [(seq, bool(is_news), _alert(seq, text)) for seq, is_news, text in rows]

    def _select(self, query: str, *values: object) -> list[Alert]:
        return [_alert(*row) for row in self._database.run(query, *values)]


def _alert(seq: int, text: str) -> Alert:
    return cast(Alert, checked(stored.Alert, text, f"the stored alert {seq}"))
