"""The alerts that have been told, and how a recount squares its own with them.

The engine derives an episode's id from its data, and a recount may derive another for the same
breach. So an episode keeps the id that it was first told under, and remembers the derived one.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from farwatch.core.specs import NEVER
from farwatch.daemon.store import Store
from farwatch.engine import Alert
from farwatch.formats.times import ticks_of

FIRING, ENDED, CLOSED = "firing", "ended", "closed"
"""A closed episode has no counterpart in the counts any more, and recounts leave it alone."""


@dataclass
class Episode:
    derived: str
    events: list[Alert] = field(default_factory=list)
    was_news: bool = False

    @property
    def key(self) -> tuple[Any, ...]:
        first = self.events[0]
        return first["monitor"], first["constraint"], first["fault"]

    @property
    def is_firing(self) -> bool:
        return not is_ending(self.events[-1])

    @property
    def span(self) -> tuple[int, int]:
        end = NEVER if self.is_firing else ticks_of(self.events[-1]["time"])
        return ticks_of(self.events[0]["since"]), end

    @property
    def is_critical(self) -> bool:
        return any(event["severity"] == "critical" for event in self.events)

    def stands_as(self, new: Episode) -> bool:
        """Whether what was told is true of the recounted episode too, if perhaps incomplete."""
        if self.is_critical and not new.is_critical:
            return False
        kinds = {event["event"] for event in self.events}, {event["event"] for event in new.events}
        return ("missed" in kinds[0]) <= ("missed" in kinds[1])

    def overlaps(self, other: Episode) -> bool:
        return self.span[0] <= other.span[1] and other.span[0] <= self.span[1]


def is_ending(alert: Alert) -> bool:
    return alert["is_verdict"] or alert["event"] in ("resolved", "retracted")


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.has_news = False

    def tell(self, unit: int | None, alerts: Iterable[Alert], is_news: bool = True) -> None:
        """Appends events under their episodes' public ids. Only news reaches people."""
        query = "select id from episodes where unit is ? and derived = ? and state = 'firing'"
        for alert in alerts:
            episode = self._store.value(query, unit, alert["episode"]) or self._begin(unit, alert)
            self._append(unit, episode, alert, is_news)

    def _begin(self, unit: int | None, alert: Alert) -> str:
        episode, count = alert["episode"], 1
        while self._store.value("select 1 from episodes where id = ?", episode):
            count += 1
            episode = f"{alert['episode']}.{count}"
        since = ticks_of(alert["since"])
        values = episode, unit, alert["episode"], since, since, FIRING
        self._store.run("insert into episodes values (?, ?, ?, ?, ?, ?)", *values)
        return episode

    def _append(self, unit: int | None, episode: str, alert: Alert, is_news: bool) -> None:
        event, time = alert["event"], ticks_of(alert["time"])
        told = {**alert, "episode": episode, "id": f"{episode}-{event}"}
        values = told["id"], episode, unit, time, is_news, json.dumps(told)
        self._store.run("insert or ignore into alerts values (null, ?, ?, ?, ?, ?, ?)", *values)
        state = CLOSED if event == "retracted" else ENDED if is_ending(alert) else FIRING
        self._store.run(
            "update episodes set state = ?, last = ? where id = ?", state, time, episode
        )
        self.has_news = True

    def _set_state(self, episode: str, state: str) -> None:
        self._store.run("update episodes set state = ? where id = ?", state, episode)

    def square(
        self, unit: int, after: int, recounted: list[Alert], now: Any, changed: set[str]
    ) -> None:
        """Makes the history agree with a recount of the rows after a time.

        `recounted` holds whole episodes. For a `changed` monitor only what is firing matters, since
        its past was judged under other settings.
        """
        by_id: dict[str, Episode] = {}
        for alert in recounted:
            by_id.setdefault(alert["episode"], Episode(alert["episode"])).events.append(alert)
        told: dict[Any, list[Episode]] = defaultdict(list)
        fresh: dict[Any, list[Episode]] = defaultdict(list)
        for groups, episodes in ((told, self._told(unit, after)), (fresh, by_id.values())):
            for episode in episodes:
                if episode.is_firing or episode.key[0] not in changed:
                    groups[episode.key].append(episode)
        unmatched = []
        for key in told | fresh:
            pairs, gone, new = _pair(told[key], fresh[key])
            for old, match in pairs:
                if match.is_firing and not old.is_firing:
                    # People were told that it was over, so it fires anew.
                    self._set_state(old.events[0]["episode"], CLOSED)
                    new.append(match)
                else:
                    self._continue(unit, old, match)
            for old in gone:
                ending: Any = {"event": "retracted", "time": now, "suggestion": None}
                ending["severity"] = "critical" if old.is_critical else "warning"
                last = old.events[-1]
                self._append(unit, last["episode"], last | ending, old.was_news)
            unmatched += new
        for episode in sorted(unmatched, key=lambda episode: episode.span):
            # A breach that came and went long ago is no reason to wake anyone.
            self.tell(unit, episode.events, episode.events[-1]["event"] != "resolved")

    def _continue(self, unit: int, old: Episode, new: Episode) -> None:
        episode = old.events[0]["episode"]
        self._store.run(
            "update episodes set derived = ?1, last = ?2 where id = ?3"
            " and (derived, last) != (?1, ?2)",
            *(new.derived, ticks_of(new.events[-1]["time"]), episode),
        )
        told = {event["event"] for event in old.events}
        for alert in new.events:
            is_further = alert["event"] not in told and alert["event"] != "breached"
            if is_further and (old.is_firing or alert["is_verdict"]):
                self._append(unit, episode, alert, is_news=True)

    def _told(self, unit: int, after: int) -> list[Episode]:
        episodes: dict[str, Episode] = {}
        for episode, derived, text, is_news in self._store.run(
            "select e.id, e.derived, a.alert, a.is_news"
            " from episodes e join alerts a on a.episode = e.id"
            " where e.unit = ? and (e.state = ? or (e.state = ? and e.last > ?)) order by a.seq",
            *(unit, FIRING, ENDED, after),
        ):
            episodes.setdefault(episode, Episode(derived)).events.append(json.loads(text))
            episodes[episode].was_news |= bool(is_news)
        return list(episodes.values())

    def page(self, most: int, before: int = NEVER) -> tuple[list[Alert], int | None]:
        """The newest events in the order told, and where the page before them begins."""
        query = "select seq, alert from alerts where seq < ? order by seq desc limit ?"
        rows = self._store.run(query, before, most + 1).fetchall()
        earlier = rows[most - 1][0] if len(rows) > most else None
        return [json.loads(text) for _, text in reversed(rows[:most])], earlier

    def firing(self) -> list[Alert]:
        """The latest event of each alert that is firing."""
        rows = self._store.run(
            "select a.alert, max(a.seq) from episodes e join alerts a on a.episode = e.id"
            " where e.state = 'firing' group by e.id order by 2"
        )
        return [json.loads(text) for text, _ in rows]

    def verdicts(self, after: Mapping[int, int]) -> list[Alert]:
        """Those on each unit's fault windows since a time, unless retracted."""
        rows = self._store.run(
            "select a.alert from json_each(?) j"
            " cross join episodes e on e.unit = cast(j.key as integer) and e.last > j.value"
            " join alerts a on a.episode = e.id"
            " where e.state = ? and json_extract(a.alert, '$.is_verdict')",
            *(json.dumps(after), ENDED),
        )
        return [alert for (text,) in rows if (alert := json.loads(text))["event"] != "resolved"]

    def of_stream(self, unit: int, monitor: str, unit_name: str | None, most: int) -> list[Alert]:
        """Its newest events, in the order told. `stale` alerts are stored under no unit."""
        rows = self._store.run(
            "select a.alert from episodes e join alerts a on a.episode = e.id"
            " where (e.unit = ? or e.unit is null) and json_extract(a.alert, '$.monitor') = ?"
            " and json_extract(a.alert, '$.unit') is ? order by a.seq desc limit ?",
            *(unit, monitor, unit_name, most),
        )
        return [json.loads(text) for (text,) in rows][::-1]

    def forget(self, unit: int | None, through: int) -> None:
        """Drops episodes that ended by a time, once every sink has had them."""
        places = "select min(cast(value as integer)) from settings where key like 'sink:%'"
        delivered = self._store.value(f"select coalesce(({places}), ?)", NEVER)
        old = (
            "select id from episodes where unit is ? and last <= ? and state != 'firing'"
            " and not exists (select 1 from alerts where episode = episodes.id and seq > ?)"
        )
        self._store.run(f"delete from alerts where episode in ({old})", unit, through, delivered)
        self._store.run(f"delete from episodes where id in ({old})", unit, through, delivered)


def _pair(
    told: list[Episode], fresh: list[Episode]
) -> tuple[list[tuple[Episode, Episode]], list[Episode], list[Episode]]:
    """Of one constraint's episodes: those that are the same breach, those gone and those new."""
    pairs, gone = [], []
    left = {episode.derived: episode for episode in fresh}
    for old in told:
        new = left.get(old.derived)
        if new is not None and old.stands_as(new):
            pairs.append((old, left.pop(old.derived)))
        else:
            gone.append(old)

    def is_same_verdict(old: Episode, new: Episode) -> bool:
        """Correcting a fault window's end moves its verdict."""
        ends = old.events[-1], new.events[-1]
        return (
            ends[0]["is_verdict"] and ends[1]["is_verdict"] and ends[0]["event"] == ends[1]["event"]
        )

    for is_same in (Episode.overlaps, is_same_verdict):
        unpaired, gone = gone, []
        # What is firing chooses first, and from the end, so that it keeps its id.
        for old in sorted(unpaired, key=lambda episode: episode.span[1], reverse=True):
            candidates = (
                e for e in reversed(left.values()) if is_same(old, e) and old.stands_as(e)
            )
            if new := next(candidates, None):
                pairs.append((old, left.pop(new.derived)))
            else:
                gone.append(old)
    return pairs, gone[::-1], list(left.values())
