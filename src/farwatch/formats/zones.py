"""From a plant's wall clock to UTC, through the hour that it skips and the hour that it repeats."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from farwatch.core.specs import DAY, SECOND
from farwatch.errors import InputError
from farwatch.formats.chunk import Cell
from farwatch.formats.inference import ReadAgain

Ticks = NDArray[np.int64]
_QUARTER_HOUR = 900 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIX_AGE = datetime(1970, 1, 1) - datetime.min


def readings(wall: Ticks, zone: str, cell: Callable[[int], Cell]) -> tuple[Ticks, Ticks]:
    """The earlier and the later instant that each wall time can mean. Mostly they are the same."""
    # Clocks change on the quarter hour, so one look-up serves a whole run of rows.
    quarters = wall // _QUARTER_HOUR
    firsts = np.flatnonzero(np.diff(quarters, prepend=quarters[:1] - 1))
    lengths = np.diff(firsts, append=len(wall))
    distinct, which = np.unique(quarters[firsts], return_inverse=True)
    earlier, later = (
        np.array([_shifts(zone, q) for q in distinct.tolist()], np.int64).reshape(-1, 2)[which].T
    )
    if (skipped := earlier > later).any():
        where = cell(int(firsts[skipped.argmax()]))
        raise InputError(
            f"{where} does not exist in {zone}: clocks went forward. Check `timezone`."
        )
    return wall + earlier.repeat(lengths), wall + later.repeat(lengths)


def only_reading(wall: int, zone: str) -> int | None:
    """The instant that a wall time means, or None while the clocks change."""
    earlier, later = _shifts(zone, wall // _QUARTER_HOUR)
    return wall + earlier if earlier == later else None


def rules_of(zone: str) -> tzinfo | None:
    return datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)


def calendar_span(time: int, zone: str, size: str) -> tuple[int, int]:
    """The start and the end of the local day, week or month that holds a time.

    >>> start, end = calendar_span(1_711_850_000 * SECOND, "Europe/Berlin", "day")
    >>> (end - start) / SECOND / 3600  # the clocks go forward
    23.0
    """
    rules = rules_of(zone)
    first = (_EPOCH + timedelta(microseconds=time)).astimezone(rules).date()
    first -= timedelta({"day": 0, "week": first.weekday(), "month": first.day - 1}[size])
    after = first + timedelta({"day": 1, "week": 7, "month": 31}[size])
    start, end = (
        (datetime(day.year, day.month, day.day, tzinfo=rules) - _EPOCH) // timedelta(microseconds=1)
        for day in (first, after.replace(day=1) if size == "month" else after)
    )
    return start, end


@lru_cache(maxsize=1 << 17)
def _shifts(zone: str, quarter: int) -> tuple[int, int]:
    """What to add to the wall time, before and after a change of the clocks that it falls in.

    Arrow can do this too, but only with a zone database that Windows and small containers lack.
    """
    rules = rules_of(zone)
    wall = datetime.min + min(
        max(_UNIX_AGE + timedelta(minutes=15 * quarter), timedelta()), datetime.max - datetime.min
    )
    before, after = (
        wall.replace(tzinfo=rules, fold=fold).utcoffset() or timedelta() for fold in (0, 1)
    )
    return -round(before.total_seconds() * SECOND), -round(after.total_seconds() * SECOND)


class RepeatedHour:
    """Tells the two passes through the autumn hour apart, from the order of one file's rows.

    While reading, a series is taken to be in its second pass once its clock has stepped back. At
    the end of the file `review` checks that against the whole hour, which matters for files that
    are newest first or sorted by wall time.
    """

    def __init__(self) -> None:
        self._corrections: dict[Hashable, list[bool]] = {}
        self.rewind()

    def rewind(self) -> None:
        self._walls: dict[Hashable, list[int]] = defaultdict(list)
        self._choices: dict[Hashable, list[bool]] = defaultdict(list)
        self._places: dict[Hashable, str] = {}

    def is_second_pass(self, series: Hashable, wall: int, cell: Cell) -> bool:
        key = series, (wall + DAY // 2) // DAY
        walls, choices = self._walls[key], self._choices[key]
        if key in self._corrections:
            choice = self._corrections[key][len(walls)]
        elif walls:
            is_hourly = len(walls) == 1 and wall == walls[0] and wall % (3600 * SECOND) == 0
            choice = choices[-1] or wall < walls[-1] or is_hourly
        else:
            choice, self._places[key] = False, str(cell)
        walls.append(wall)
        choices.append(choice)
        return choice

    def progress(self) -> list[tuple[Any, int, int, bool, int]]:
        """For each series in the hour: itself, the day, its last time and pass, and its rows."""
        return [
            (*key, walls[-1], self._choices[key][-1], len(walls))  # type: ignore[misc]
            for key, walls in self._walls.items()
            if walls
        ]

    def resume(self, progress: Iterable[tuple[Any, int, int, bool, int]]) -> None:
        for series, day, wall, is_second, rows in progress:
            self._walls[series, day] = [wall] * min(rows, 2)
            self._choices[series, day] = [is_second] * min(rows, 2)

    def mark(self) -> dict[Hashable, int]:
        return {key: len(walls) for key, walls in self._walls.items()}

    def undo(self, mark: dict[Hashable, int]) -> None:
        """Forgets the rows since the mark."""
        for key in self._walls:
            del self._walls[key][mark.get(key, 0) :], self._choices[key][mark.get(key, 0) :]

    def review(self, is_newest_first: bool) -> None:
        was_wrong = False
        for key, walls in self._walls.items():
            if key not in self._corrections:
                order = -1 if is_newest_first else 1
                right = _passes(walls[::order], self._places[key])[::order]
                self._corrections[key] = right
                was_wrong |= right != self._choices[key]
        if was_wrong:
            raise ReadAgain


def _passes(walls: list[int], place: str) -> list[bool]:
    steps_back = [i + 1 for i, (wall, following) in enumerate(pairwise(walls)) if following < wall]
    if len(steps_back) == 1:
        return [index >= steps_back[0] for index in range(len(walls))]
    counts = Counter(walls)
    if steps_back or any(count != 2 for count in counts.values()):
        if not steps_back and len(counts) == len(walls):
            return [False] * len(walls)
        if steps_back or max(counts.values()) > 2:
            raise InputError(
                f"{place} is in the hour that repeats when clocks go back, and the order of the "
                "rows does not show which pass it is. Export the times in UTC or with an offset."
            )
    # Sorted by wall time: the second of two equal times belongs to the second pass.
    return [index > 0 and wall == walls[index - 1] for index, wall in enumerate(walls)]
