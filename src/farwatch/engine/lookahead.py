"""A lead of so many rows: each stream's samples wait until that many more have come."""

from collections.abc import Iterator, Sequence

import numpy as np

from farwatch.core.timeline import Timeline
from farwatch.core.truth import IN_LEAD, ONLY_TRUTH
from farwatch.engine.align import Batch, Samples, groups
from farwatch.storage.state import Ahead


class Lookahead:
    def __init__(self, rows: int) -> None:
        self.rows = rows
        self._held: dict[str, dict[int, Samples]] = {}

    @property
    def holds_rows(self) -> bool:
        return any(self._held.values())

    def save(self) -> Ahead:
        """What is held for a single unit."""
        return {
            column: (
                own[0].times.tolist(),
                own[0].labels.tolist(),
                own[0].scores.view(np.int64).tolist(),
            )
            for column, own in self._held.items()
            if own
        }

    def restore(self, saved: Ahead) -> None:
        for column, (times, labels, bits) in saved.items():
            units, scores = np.zeros(len(times), np.int32), np.array(bits, np.int64).view(float)
            own = Samples(np.array(times, np.int64), units, np.array(labels, np.int32), scores)
            self._held[column] = {0: own}

    def push(self, batch: Batch, timeline: Timeline, names: Sequence[str | None]) -> Batch:
        released = {}
        for column, samples in batch.items():
            held, parts = self._held.setdefault(column, {}), [samples.take(slice(0))]
            for unit, own in groups(samples.units) if len(samples.units) else ():
                whole = Samples.join([*filter(None, [held.pop(unit, None)]), samples.take(own)])
                real = np.flatnonzero(whole.labels & ONLY_TRUTH == 0)
                done = int(real[-self.rows - 1]) + 1 if len(real) > self.rows else 0
                parts.append(self._marked(whole, timeline, names[unit]).take(slice(done)))
                if done < len(whole.times):
                    held[unit] = whole.take(np.arange(done, len(whole.times)))
            released[column] = Samples.join(parts)
        return released

    def flush(self, timeline: Timeline, names: Sequence[str | None]) -> Iterator[Batch]:
        held, self._held = self._held, {}
        yield {
            column: Samples.join(
                [self._marked(s, timeline, names[unit]) for unit, s in own.items()]
            )
            for column, own in held.items()
            if own
        }

    def _marked(self, samples: Samples, timeline: Timeline, unit: str | None) -> Samples:
        times, is_real = samples.times, samples.labels & ONLY_TRUTH == 0
        real, onsets = times[is_real], timeline.next_onsets(unit, times)
        before_onset = np.searchsorted(real, onsets) - (np.cumsum(is_real) - is_real)
        is_near = (times < onsets) & (onsets <= times[-1]) & (before_onset <= self.rows)
        return samples._replace(labels=samples.labels + is_near * np.int32(IN_LEAD))
