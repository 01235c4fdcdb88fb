"""A fault log as compiled code reads it: for each unit, the edges of its intervals in order."""

import hashlib
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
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


class Timeline:
    def __init__(
        self, intervals: Iterable[Interval] = (), covers: tuple[int, int] = (ALWAYS, NEVER)
    ) -> None:
        by_unit: dict[str | None, set[tuple[int, int, int]]] = defaultdict(set)
        for start, end, fault, unit in intervals:
            by_unit[unit].add((start, end, fault))
        shared = by_unit.pop(None, set())
        shared |= {(ALWAYS, covers[0], NO_LABEL), (covers[1], NEVER, NO_LABEL)}

        edges = _edges(shared)
        self._starts: dict[str | None, int] = {}
        for unit, own in by_unit.items():
            self._starts[unit] = len(edges)
            edges += _edges(shared | own)
        self.edges = cast(Table[Edge], np.array(edges, Edge.dtype))
        self._lasts = np.flatnonzero(self.edges["fault"] == NO_FAULT)

    def first_edge(self, unit: str | None) -> int:
        return self._starts.get(unit, 0)

    def _from(self, edge: int) -> NDArray[Any]:
        """This edge and the rest of its unit's."""
        return self.edges[edge : self._lasts[np.searchsorted(self._lasts, edge)] + 1]

    def next_edge(self, unit: str | None, time: int) -> int:
        """The unit's first edge after this time."""
        first = self.first_edge(unit)
        return first + int(np.searchsorted(self._from(first)["time"], time, side="right"))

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


def _edges(intervals: set[tuple[int, int, int]]) -> list[tuple[int, int, bool, int, int]]:
    left_out = _joined((start, end) for start, end, fault in intervals if fault < 0)
    edges = []
    for start, end, fault in intervals:
        # A fault wholly inside ignored or unlabelled time gave no detector a chance.
        around = bisect_right(left_out, (start, NEVER)) - 1
        is_left_out = fault >= 0 and around >= 0 and end <= left_out[around][1]
        if start < end and not is_left_out:
            edges += [(start, fault, True, start, end), (end, fault, False, start, end)]
    # At one instant, windows close before others open. The last edge is never reached.
    edges.sort(key=lambda edge: (edge[0], edge[2], edge[3], edge[4], edge[1]))
    return [*edges, (NEVER, NO_FAULT, False, NEVER, NEVER)]


def _joined(intervals: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(intervals):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
