"""From the rows of a status log or of work orders to fault windows."""

from collections.abc import Iterable
from typing import NamedTuple

from farwatch.core.specs import NEVER
from farwatch.errors import InputError
from farwatch.formats import zones
from farwatch.formats.times import TimeKind


class Entry(NamedTuple):
    start: int
    end: int
    fault: str
    """Empty in a row that only ends the one before it."""
    unit: str | None


def with_ends(
    entries: list[Entry], lasts: str | int | None, zone: str, time_kind: TimeKind | None
) -> list[Entry]:
    if lasts == "until_next":
        return _until_next(entries)
    if lasts == "instant":
        return entries
    if time_kind is not TimeKind.DATES:
        raise InputError("faults.lasts needs dates, unless it is instant or until_next")
    if isinstance(lasts, int):
        return [entry._replace(end=entry.start + lasts) for entry in entries]
    return [Entry(*zones.calendar_span(e.start, zone, "day"), e.fault, e.unit) for e in entries]


def _until_next(entries: list[Entry]) -> list[Entry]:
    """A status that is logged again simply goes on."""
    is_newest_first = entries[0].start > entries[-1].start
    done: list[Entry] = []
    latest: dict[str | None, Entry] = {}
    for entry in sorted(entries[:: -1 if is_newest_first else 1], key=lambda entry: entry.start):
        before = latest.setdefault(entry.unit, entry)
        if before.fault != entry.fault:
            done.append(before._replace(end=entry.start))
            latest[entry.unit] = entry
    return done + [entry._replace(end=NEVER) for entry in latest.values()]


def merged(entries: Iterable[Entry], within: int) -> list[Entry]:
    """Joins the windows of one fault and unit that are this close. Ignored time stays as it is."""
    if not within:
        return list(entries)
    joined: list[Entry] = []
    places: dict[tuple[str, str | None], int] = {}
    for entry in sorted(entries, key=lambda entry: entry[:2]):
        at = places.get((entry.fault, entry.unit))
        if (
            at is None
            or entry.start - joined[at].end > within
            or entry.fault.casefold() == "ignore"
        ):
            places[entry.fault, entry.unit] = len(joined)
            joined.append(entry)
        else:
            joined[at] = joined[at]._replace(end=max(joined[at].end, entry.end))
    return joined
