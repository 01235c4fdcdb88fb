"""The history of alerts, and how a recount is reconciled with it.

The engine derives an episode's id from its data, and a recount may derive another for the same
breach. So an episode keeps the id that it was first reported under, and remembers the derived one.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import Any

from farwatch.core.specs import NEVER
from farwatch.daemon.alerting import own
from farwatch.daemon.store.alerts import CLOSED, ENDED, FIRING, AlertTable
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import Alert
from farwatch.formats.times import show_second, ticks_of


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
        """Whether what was reported is true of the recounted episode too, if perhaps incomplete."""
        if self.is_critical and not new.is_critical:
            return False
        kinds = {event["event"] for event in self.events}, {event["event"] for event in new.events}
        return ("missed" in kinds[0]) <= ("missed" in kinds[1])

    def overlaps(self, other: Episode) -> bool:
        return self.span[0] <= other.span[1] and other.span[0] <= self.span[1]


def is_ending(alert: Alert) -> bool:
    return alert["is_verdict"] or alert["event"] in ("resolved", "retracted")


class History:
    def __init__(self, table: AlertTable) -> None:
        self._table = table

    def append(self, unit: int | None, alerts: Iterable[Alert], is_news: bool = True) -> None:
        """Adds events under their episodes' public ids. Only news reaches people."""
        for alert in alerts:
            episode = self._table.firing_episode(unit, alert["episode"])
            self._add(unit, episode or self._begin(unit, alert), alert, is_news)

    def end(self, is_over: Callable[[Alert], bool], now: float, message: str) -> None:
        """Ends the alerts on limits of streams that are gone."""
        for last in self._table.firing():
            if last["constraint"] is not None and is_over(last):
                time = show_second(now) if isinstance(last["time"], str) else last["time"]
                episode = last["episode"]
                ending = own.resolved(last, time, message)
                self._add(self._table.unit_of(episode), episode, ending, is_news=True)
                self._table.close_episode(episode)

    def _begin(self, unit: int | None, alert: Alert) -> str:
        episode, count = alert["episode"], 1
        while self._table.has_episode(episode):
            count += 1
            episode = f"{alert['episode']}.{count}"
        self._table.begin_episode(episode, unit, alert["episode"], ticks_of(alert["since"]))
        return episode

    def _add(self, unit: int | None, episode: str, alert: Alert, is_news: bool) -> None:
        event, public = alert["event"], alert.copy()
        public["episode"], public["id"] = episode, f"{episode}-{event}"
        if event == "resolved":  # it goes where its alert went
            is_news = self._table.was_news(episode)
        state = CLOSED if event == "retracted" else ENDED if is_ending(alert) else FIRING
        self._table.add(unit, public, ticks_of(alert["time"]), is_news, state)

    def reconcile(
        self,
        unit: UnitRecord,
        after: int,
        recounted: list[Alert],
        now: Any,
        monitors: Container[str],
    ) -> None:
        """Makes these monitors' history agree with a recount of the rows after a time.

        `recounted` holds whole episodes.
        """
        by_id: dict[str, Episode] = {}
        for alert in recounted:
            by_id.setdefault(alert["episode"], Episode(alert["episode"])).events.append(alert)
        reported: dict[Any, list[Episode]] = defaultdict(list)
        fresh: dict[Any, list[Episode]] = defaultdict(list)
        for groups, episodes in (
            (reported, self._reported(unit.id, after)),
            (fresh, by_id.values()),
        ):
            for episode in episodes:
                if episode.key[0] in monitors:
                    groups[episode.key].append(episode)
        unmatched = []
        for key in reported | fresh:
            pairs, gone, new = _pair(reported[key], fresh[key])
            for old, match in pairs:
                if match.is_firing and not old.is_firing:
                    # People were told that it was over, so it fires anew.
                    self._table.close_episode(old.events[0]["episode"])
                    new.append(match)
                else:
                    self._continue(unit, old, match)
            for old in gone:
                ending: Any = {"event": "retracted", "time": now, "suggestion": None}
                ending["severity"] = "critical" if old.is_critical else "warning"
                last = old.events[-1]
                last.pop("message", None)
                is_news = old.was_news and (old.is_firing or not unit.is_quiet(key[0]))
                self._add(unit.id, last["episode"], last | ending, is_news)
            unmatched += new
        for episode in sorted(unmatched, key=lambda episode: episode.span):
            self.append(unit.id, episode.events, _is_news(unit, episode))

    def _continue(self, unit: UnitRecord, old: Episode, new: Episode) -> None:
        episode = old.events[0]["episode"]
        self._table.rederive(episode, new.derived, ticks_of(new.events[-1]["time"]))
        reported = {event["event"] for event in old.events}
        for alert in new.events:
            is_further = alert["event"] not in reported and alert["event"] != "breached"
            if is_further and (old.is_firing or alert["is_verdict"]):
                self._add(unit.id, episode, alert, _is_news(unit, new))

    def _reported(self, unit: int, after: int) -> list[Episode]:
        episodes: dict[str, Episode] = {}
        for derived, alert, is_news in self._table.recountable(unit, after):
            episode = episodes.setdefault(alert["episode"], Episode(derived))
            episode.events.append(alert)
            episode.was_news |= is_news
        return list(episodes.values())


def _is_news(unit: UnitRecord, found: Episode) -> bool:
    """A breach that came and went long ago is no reason to wake anyone."""
    if unit.is_quiet(found.key[0]):
        return found.is_firing and not unit.is_retired
    return found.events[-1]["event"] != "resolved"


def _pair(
    reported: list[Episode], fresh: list[Episode]
) -> tuple[list[tuple[Episode, Episode]], list[Episode], list[Episode]]:
    """Of one constraint's episodes: those that are the same breach, those gone and those new."""
    pairs, gone = [], []
    left = {episode.derived: episode for episode in fresh}
    for old in reported:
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
