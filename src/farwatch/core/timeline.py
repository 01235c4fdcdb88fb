"""A fault log as compiled code reads it: for each unit, the edges of its intervals in order."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from farwatch.core.records import Table
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.core.tables import Edge
from farwatch.core.truth import NO_FAULT, NO_LABEL


class Interval(NamedTuple):
    start: int
    end: int
    """NEVER while it is still open."""
    fault: int
    unit: str | None
    """None for every unit."""


Intervals = NDArray[np.int64]
"""A start, an end and a fault in each row."""


def as_array(intervals: Iterable[Sequence[Any]]) -> Intervals:
    return np.array([interval[:3] for interval in intervals], np.int64).reshape(-1, 3)


class Timeline:
    def __init__(
        self, shared: Intervals, by_unit: Mapping[str, Intervals], covers: tuple[int, int]
    ) -> None:
        uncovered = as_array([(ALWAYS, covers[0], NO_LABEL), (covers[1], NEVER, NO_LABEL)])
        shared = np.concatenate([shared, uncovered])
        parts = [
            _edges(shared),
            *(_edges(np.concatenate([shared, own])) for own in by_unit.values()),
        ]
        ends = np.cumsum([len(part) for part in parts])
        self._starts: dict[str | None, int] = dict(zip(by_unit, ends.tolist(), strict=False))
        self._lasts = ends - 1
        self.has_instants = any((part["start"] == part["end"])[:-1].any() for part in parts)
        self.edges = cast(Table[Edge], np.concatenate(parts, dtype=Edge.dtype))

    @classmethod
    def of(cls, intervals: Iterable[Interval], covers: tuple[int, int]) -> Timeline:
        by_unit: dict[Any, list[Interval]] = defaultdict(list)
        for interval in intervals:
            by_unit[interval.unit].append(interval)
        shared = as_array(by_unit.pop(None, ()))
        return cls(shared, {unit: as_array(own) for unit, own in by_unit.items()}, covers)

    def first_edge(self, unit: str | None) -> int:
        return self._starts.get(unit, 0)

    def _from(self, edge: int) -> NDArray[Any]:
        """This edge and the rest of its unit's."""
        return self.edges[edge : self._lasts[np.searchsorted(self._lasts, edge)] + 1]

    def next_edge(self, unit: str | None, time: int) -> int:
        """The unit's first edge after this time."""
        first = self.first_edge(unit)
        return first + int(np.searchsorted(self._from(first)["time"], time, side="right"))

    def present_at(self, unit: str | None, time: int) -> list[tuple[int, int]]:
        """The fault and the start of each interval that holds this time."""
        edges = self._from(self.first_edge(unit))
        present = edges[edges["opens"] & (edges["start"] <= time) & (edges["end"] > time)]
        return list(zip(present["fault"].tolist(), present["start"].tolist(), strict=True))

    def next_onsets(self, unit: str | None, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each time, the start of the first fault that a row then has not reached."""
        edges = self._from(self.first_edge(unit))
        found: NDArray[np.int64] = edges["next_onset"][edges["time"].searchsorted(times, "right")]
        return found

    def end_of(self, edge: int, fault: int, start: int) -> int:
        """When a window that is open before this edge ends."""
        later = self._from(edge)
        own = later[(later["fault"] == fault) & (later["start"] == start)]
        return int(own["end"][0]) if len(own) else NEVER

    def digest(self, unit: str | None, time: int, faults: Sequence[str]) -> str:
        """The same for timelines that agree up to this time."""
        crossed = self.edges[self.first_edge(unit) : self.next_edge(unit, time)]
        rows = crossed[["time", "opens", "start", "fault"]].tolist()
        named = sorted((*rest, faults[f] if f >= 0 else str(f)) for *rest, f in rows)
        return hashlib.sha256(json.dumps(named).encode()).hexdigest()[:16]


def _edges(intervals: Intervals) -> Table[Edge]:
    ordered = intervals[np.lexsort(intervals.T[::-1])]
    start, end, fault = ordered.T
    is_kept = (start + (fault < 0) <= end) & np.append(
        True, (ordered[1:] != ordered[:-1]).any(axis=1)
    )
    # A fault wholly inside ignored or unlabelled time gave no detector a chance.
    is_kept &= (fault < 0) | ~_is_inside(
        start - (start == end), end, start[fault < 0], end[fault < 0]
    )
    start, end, fault = ordered[is_kept].T
    # At one time, windows close before others open. An instant is one edge, just after its time.
    (lasting,) = np.nonzero(start < end)
    times = np.concatenate([end[lasting], start + (start == end)])
    order = np.argsort(times, kind="stable")
    own, opens = np.append(lasting, np.arange(len(start)))[order], order >= len(lasting)
    onsets = np.where(opens & (fault[own] >= 0), start[own], NEVER)
    next_onsets = np.minimum.accumulate(onsets[::-1])[::-1]
    columns = times[order], fault[own], opens, start[own], end[own], next_onsets
    edges, never_reached = Edge.table(len(times) + 1), (NEVER, NO_FAULT, False, NEVER, NEVER, NEVER)
    for name, column, last in zip(Edge.dtype.names or (), columns, never_reached, strict=True):
        edges[name][:-1], edges[name][-1] = column, last
    return edges


def _is_inside(
    start: Intervals, end: Intervals, lows: Intervals, highs: Intervals
) -> NDArray[np.bool_]:
    """Whether each interval lies in the union of the others, which are in the order of `lows`."""
    reach = np.maximum.accumulate(highs)
    is_first = np.append(True, lows[1:] > reach[:-1])
    around = np.searchsorted(lows[is_first], start, side="right") - 1
    is_inside: NDArray[np.bool_] = end <= reach[np.append(is_first[1:], True)][around]
    return is_inside
