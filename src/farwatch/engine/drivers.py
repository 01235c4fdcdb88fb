"""Which sensors drove a scorer's alarm in each fault window."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core.metrics import FAULTY
from farwatch.core.monitor import Monitor
from farwatch.engine import shapes
from farwatch.engine.align import groups
from farwatch.formats.decode import Decoder

MOST_SHOWN = 5
WindowKey = tuple[str, int, int]
"""Its fault, its start, and the stream's faulty samples before it."""


class Drivers:
    """For one monitor: at how many alarms of each window each sensor added most to the score."""

    def __init__(self) -> None:
        self.by_unit: dict[int, dict[WindowKey, Counter[str]]] = defaultdict(dict)
        self._closed_seen = 0

    def tally(
        self,
        monitor: Monitor,
        units: NDArray[np.int32],
        trace: NDArray[Any],
        codes: NDArray[np.float64],
        decoder: Decoder,
    ) -> None:
        """Call after each batch that the monitor has taken."""
        sensors, faults = decoder.tags.names, decoder.faults.names
        closed = monitor.closed_windows[self._closed_seen :]
        self._closed_seen += len(closed)
        faulty = np.flatnonzero(trace["truth"] == FAULTY)
        for unit, own in groups(units[faulty]) if len(faulty) else ():
            rows = faulty[own]
            after = int(monitor.tables.tallies["samples"][unit, FAULTY])
            before, fields = after - len(rows), ["fault", "start", "samples_before", "samples"]
            still_open = monitor.tables.open[monitor.open_windows_of(unit)][fields].tolist()
            for fault, start, first, count in (
                *closed[closed["unit"] == unit][fields].tolist(),
                *((fault, start, first, after) for fault, start, first, _ in still_open),
            ):
                inside = rows[max(first - before, 0) : max(first + count - before, 0)]
                found, counts = np.unique(codes[inside[trace["alarm"][inside]]], return_counts=True)
                if len(found):
                    tally = self.by_unit[unit].setdefault((faults[fault], start, first), Counter())
                    tally.update(
                        {sensors[int(c)]: int(n) for c, n in zip(found, counts, strict=True)}
                    )

    def of(self, unit: int, window: WindowKey) -> list[shapes.Driver]:
        tally = self.by_unit[unit].get(window, Counter())
        ranked = sorted(tally.items(), key=lambda item: (-item[1], item[0]))[:MOST_SHOWN]
        return [{"sensor": sensor, "share": count / tally.total()} for sensor, count in ranked]
