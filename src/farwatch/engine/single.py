"""The short way for `Engine.update`: a row that is like earlier ones goes straight to the loop."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from farwatch.core import loop
from farwatch.core.compiled import specialised
from farwatch.core.monitor import Monitor
from farwatch.core.specs import ALWAYS, SECOND
from farwatch.core.truth import LABEL_SHIFT, NO_FAULT
from farwatch.engine import alerts
from farwatch.engine.shapes import Alert
from farwatch.engine.state import EngineState
from farwatch.formats.rows import Rows
from farwatch.formats.single import KnownRows, Row
from farwatch.formats.times import TimeReader

_NORMAL = NO_FAULT << LABEL_SHIFT


class SingleRows:
    def __init__(self, state: EngineState, reader: TimeReader) -> None:
        self._state, self._reader = state, reader
        self._known = KnownRows(state.decoder, reader, state.prepare)
        self._monitors: list[tuple[Monitor, str]] = []
        self._run_one: Callable[..., int]

    def __reduce__(self) -> tuple[Any, ...]:
        """What it remembers is not worth copying."""
        return SingleRows, (self._state, self._reader)

    def learn(self, row: Row, decoded: Rows) -> None:
        """Call after the row has gone the long way."""
        monitors = self._state.monitors.values()
        state = self._state
        is_direct = state.periods.is_whole and not state.lookahead.rows
        if monitors and is_direct:
            self._known.learn(row, decoded)
            self._monitors = [(monitor, monitor.spec.score) for monitor in monitors]
            self._run_one = specialised(loop.run_one, self._monitors[0][0].handle, 0, 0, 0, 0.0)

    def _may_be_logged(self, time: int) -> bool:
        starts, ends = self._logged
        # More windows have started than have ended.
        return self._state.fault_log.is_live or bisect_right(starts, time) > bisect_left(ends, time)

    @cached_property
    def _logged(self) -> tuple[list[int], list[int]]:
        windows = [w for w in self._state.fault_log.intervals if w.start <= w.end]
        return sorted(w.start for w in windows), sorted(w.end for w in windows)

    def take(self, row: Row) -> list[Alert] | None:
        """The row's alerts, or None if it must go the long way."""
        if (decoded := self._known.decode(row)) is None:
            return None
        state = self._state
        time, unit, label, scores = decoded
        latest = state.latest.item(unit)
        if time is None:
            time = 0 if latest == ALWAYS else latest + SECOND
        elif time < latest:
            return None
        if state.scoring.scorers:
            # In a fault the sensors that drive the alarm are counted, which only a table does.
            if state.drivers and (label != _NORMAL or self._may_be_logged(time)):
                return None
            scores = state.scoring.score_row(unit, time, scores)
            scores = {column: scores[column] for _, column in self._monitors}
        state.latest[unit] = time
        raised: dict[str, int] = {}
        for monitor, column in self._monitors:
            if outcome := self._run_one(monitor.handle, time, unit, label, scores[column]):
                before = monitor.finish_row(outcome, time, unit, label, scores[column])
                raised[monitor.spec.name] = before
        if scores is not row:
            for column, score in scores.items():
                if score != score:
                    state.count_bad_scores(column, np.array([score]))
        return alerts.describe(state, raised) if raised else []
