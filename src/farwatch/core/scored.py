"""A monitor's counted samples as critical scores, and which of them each constraint judges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from farwatch.core.curves import Curve, Scores
from farwatch.core.metrics import ACTIVATIONS, MISSES, NORMAL
from farwatch.core.specs import ALWAYS, NEVER, Constraint, MonitorSpec, Per, Span

UNIT_RANKS = 1 << 40
"""Where units are pooled, each one's ranks begin this far after those of the one before."""


class ScoredWindow(NamedTuple):
    fault: int
    start: int
    end: int | None
    """None while it is open."""
    first_rank: int
    samples: int

    def of_unit(self, place: int) -> ScoredWindow:
        return self._replace(first_rank=self.first_rank + place * UNIT_RANKS)


class Events(NamedTuple):
    """What limits on events are judged by. It takes every sample."""

    before: Scores
    """For each normal sample, the critical score before it. An alarm turns on between the two."""
    days: float
    """Of normal time."""
    peaks: Scores
    """For each window, the highest critical score that would detect it."""


@dataclass
class ScoredSamples:
    """Unit after unit, each in time order. It may hold only some of the samples."""

    spec: MonitorSpec
    normal: Scores
    faulty: Scores
    ranks: NDArray[np.int64]
    """For each faulty sample, how many were counted before it, held here or not."""
    times: NDArray[np.int64]
    """Of the faulty samples."""
    windows: Sequence[ScoredWindow]
    normal_times: NDArray[np.int64] = field(
        default_factory=lambda: np.empty(0, np.int64), kw_only=True
    )
    events: Events | None = field(default=None, kw_only=True)

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.spec, np.sort(self.normal), np.sort(self.faulty))

    def by_fault(self) -> dict[int, list[ScoredWindow]]:
        windows = defaultdict(list)
        for window in self.windows:
            windows[window.fault].append(window)
        return windows

    def held(self, window: ScoredWindow, after: Span | None = None) -> slice:
        """The window's part of the faulty samples, from so long after its start."""
        first = int(self.ranks.searchsorted(window.first_rank))
        end = int(self.ranks.searchsorted(window.first_rank + window.samples))
        if after and after.is_duration:
            first += int(self.times[first:end].searchsorted(window.start + after.size))
        elif after:
            first += int(self.ranks[first:end].searchsorted(window.first_rank + after.size))
        return slice(first, end)

    def inside(self, windows: Iterable[ScoredWindow], after: Span | None = None) -> Scores:
        """A sample in two of the windows is given once."""
        return self.faulty[self._places(windows, after)]

    def _places(self, windows: Iterable[ScoredWindow], after: Span | None) -> NDArray[np.intp]:
        pieces, done = [np.empty(0, np.intp)], 0
        for part in sorted((self.held(w, after) for w in windows), key=lambda part: part.start):
            pieces.append(np.arange(max(part.start, done), part.stop))
            done = max(done, part.stop)
        return np.concatenate(pieces)

    def latest(self, constraint: Constraint, samples: int) -> ScoredSamples:
        """Without the class's samples before the last so many that the constraint judges."""
        if constraint.kind.truth == NORMAL:
            return replace(self, normal=self.normal[-samples:])
        judged = self._places(self.windows, constraint.grace)
        kept = slice(judged[-samples] if len(judged) > samples else 0, None)
        return replace(
            self, faulty=self.faulty[kept], ranks=self.ranks[kept], times=self.times[kept]
        )

    def only(self, normal: NDArray[np.bool_], start: int = ALWAYS, end: int = NEVER) -> Self:
        """With these normal samples, and the fault windows that start in this time."""
        is_kept = np.array([start <= window.start < end for window in self.windows], np.bool_)
        windows = list(compress(self.windows, is_kept))
        rows, events = self._places(windows, None), self.events
        if events is not None:
            days = events.days * int(np.count_nonzero(normal)) / max(len(normal), 1)
            events = Events(events.before[normal], days, events.peaks[is_kept])
        return replace(
            self,
            normal=self.normal[normal],
            normal_times=self.normal_times[normal],
            faulty=self.faulty[rows],
            ranks=self.ranks[rows],
            times=self.times[rows],
            windows=windows,
            events=events,
        )

    def limits(self) -> list[Constraint]:
        """Those that these samples can judge."""
        return [c for c in self.spec.constraints if self.events or not c.is_on_events]

    def error_share(self, constraint: Constraint) -> float:
        """The limit, as a share of what `judged_by` gives."""
        if constraint.kind.follows == ACTIVATIONS and self.events:
            return min(constraint.error_share * self.events.days / max(len(self.normal), 1), 1)
        return constraint.error_share

    def errors(self, constraint: Constraint, level: float) -> NDArray[np.bool_]:
        """Among what `judged_by` gives, if the alarm turns on at this level."""
        if constraint.kind.follows == ACTIVATIONS and self.events:
            return self.onsets(level)
        is_on = self.judged_by(constraint) >= level
        return is_on if constraint.kind.truth == NORMAL else ~is_on

    def onsets(self, level: float | Scores) -> NDArray[np.bool_]:
        """The normal samples at which an alarm with this level turns on."""
        assert self.events is not None
        return (self.normal >= level) & ~(self.events.before >= level)

    def judged_by(self, constraint: Constraint) -> Scores:
        if constraint.kind.follows == MISSES and self.events:
            return self.events.peaks[[window.end is not None for window in self.windows]]
        if constraint.kind.truth == NORMAL:
            return self.normal
        return self.inside(self.windows, constraint.grace) if constraint.grace.size else self.faulty

    def groups(self, constraint: Constraint) -> Iterator[tuple[Scores, int]]:
        """Each set of samples that the constraint judges apart, and the errors that it allows."""
        if constraint.kind.is_delay:
            in_time = (self._in_time(window, constraint.span) for window in self.windows)
            return ((scores, len(scores) - 1) for scores in in_time if scores is not None)
        parts: Iterable[Scores]
        if constraint.per == Per.FAULT_WINDOW:
            parts = (self.faulty[self.held(window, constraint.grace)] for window in self.windows)
        elif constraint.per == Per.FAULT:
            parts = (self.inside(own, constraint.grace) for own in self.by_fault().values())
        else:
            parts = [self.judged_by(constraint)]
        most, of = constraint.error_limit.as_integer_ratio()
        return ((scores, most * len(scores) // of) for scores in parts)

    def _in_time(self, window: ScoredWindow, limit: Span) -> Scores | None:
        """The samples of which one must alarm. None if the window cannot show a longer delay."""
        whole, late = self.held(window), self.held(window, limit._replace(size=limit.size + 1))
        lasted = window.samples
        if limit.is_duration:
            end = self.times[whole].max(initial=window.start) if window.end is None else window.end
            lasted = int(end) - window.start
        scores = self.faulty[whole.start : late.start]
        is_unseen = not len(scores) and whole.stop - whole.start < window.samples
        return None if lasted <= limit.size or is_unseen else scores
