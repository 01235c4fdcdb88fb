"""From rows to each score column's samples: tags pulled apart, held values and the regular grid."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core.specs import DAY, NEVER
from farwatch.core.truth import BETWEEN, IGNORE_ROW, LABEL_SHIFT, NO_FAULT, NO_LABEL, ONLY_TRUTH
from farwatch.errors import InputError
from farwatch.formats import numbers
from farwatch.formats.decode import Decoder
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind
from farwatch.storage.state import Held

GRID_SLICE = 1 << 18
MAX_GRID_STEP = 100_000_000
"""Grid points between two rows."""
LONGEST_LIVE_HOLD = 365 * DAY


class Samples(NamedTuple):
    times: NDArray[np.int64]
    units: NDArray[np.int32]
    labels: NDArray[np.int32]
    scores: NDArray[np.float64]

    def take(self, rows: slice | NDArray[Any]) -> Samples:
        return Samples._make(column[rows] for column in self)

    @staticmethod
    def join(parts: Sequence[Samples]) -> Samples:
        return Samples._make(map(np.concatenate, zip(*parts, strict=True)))


Batch = dict[str, Samples]
"""By score column."""


class Track(NamedTuple):
    """One column's values on one unit, at its own times."""

    times: NDArray[np.int64]
    values: NDArray[Any]

    def after(self, earlier: Track | None) -> Track:
        if earlier is None:
            return self
        return Track(np.append(earlier.times, self.times), np.append(earlier.values, self.values))

    def between(self, first: int, end: int, every: int) -> Track:
        """Its values in `[first, end)`, but for those that are a point of a grid from `first`."""
        own = slice(*self.times.searchsorted([first, end]))
        times, values = self.times[own], self.values[own]
        is_unseen = ((times - first) % every != 0) | (np.diff(times, append=NEVER) == 0)
        return Track(times[is_unseen], values[is_unseen])

    def at(self, times: NDArray[np.int64], default: int) -> NDArray[Any]:
        return np.append(default, self.values)[np.searchsorted(self.times, times, side="right")]


# Track names that no column can have.
_FAULT, _IGNORE = "\0fault", "\0ignore"


@dataclass
class _Unit:
    waiting: Rows | None = None
    """The rows at the unit's newest time. Another row at that time may yet change what is held."""
    latest: dict[str, Track] = field(default_factory=dict)
    next_point: int | None = None


def groups(codes: NDArray[np.int32]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each code with its rows, in their order."""
    narrow = codes.astype(np.uint16) if codes.max() < 1 << 16 else codes  # sorts by radix
    order = np.argsort(narrow, kind="stable")
    counts = np.bincount(codes)
    ends = counts.cumsum()
    for code in np.flatnonzero(counts).tolist():
        yield code, order[ends[code] - counts[code] : ends[code]]


def _check_leaps(times: NDArray[np.int64], every: int) -> None:
    """Refuses a leap in time that would take the grid hours to cross."""
    if int(np.abs(np.diff(times)).max()) > MAX_GRID_STEP * every:
        problem = f"two rows are more than {MAX_GRID_STEP:,} steps of the grid apart"
        raise InputError(f"{problem}. Check the times and input.resample.every.")


class Aligner:
    def __init__(self, decoder: Decoder, always_holds: bool = False) -> None:
        self._decoder, self._input, self._always_holds = decoder, decoder.input, always_holds
        self._shows_values = not always_holds
        self._held: dict[int, _Unit] = {}

    @property
    def holds_rows(self) -> bool:
        return any(held.waiting is not None for held in self._held.values())

    def for_decoder(self, decoder: Decoder) -> Aligner:
        other = Aligner(decoder, self._always_holds)
        other._held = self._held
        return other

    def save(self) -> str:
        """What is held for a single unit. Its codes are the decoder's."""
        held = self._held.get(0, _Unit())
        rows = held.waiting
        state: Held = {
            "next_point": held.next_point,
            "latest": {
                n: (t.times.tolist(), t.values.dtype.str, t.values.tobytes().hex())  # type: ignore[misc]
                for n, t in held.latest.items()
            },
            "waiting": None if rows is None else (list(rows.scores), rows.to_matrix().tolist()),
        }
        return json.dumps(state)

    def restore(self, state: Held, time_kind: TimeKind) -> None:
        if state["latest"] or state["waiting"]:
            held = self._held[0] = _Unit(next_point=state["next_point"])
            for name, (times, dtype, values) in state["latest"].items():
                held.latest[name] = Track(
                    np.array(times, np.int64), np.frombuffer(bytes.fromhex(values), dtype)
                )
            if state["waiting"]:
                columns, matrix = state["waiting"]
                held.waiting = Rows.from_matrix(
                    np.array(matrix), time_kind, columns, self._decoder.columns.is_long
                )

    def check(self, rows: Rows, latest: NDArray[np.int64]) -> None:
        if self._input.resample and not self._decoder.is_live:
            for unit, own in groups(rows.units):
                before = latest[unit] if unit in self._held else rows.times[own[0]]
                _check_leaps(np.append(before, rows.times[own]), self._input.resample.every)

    def push(self, rows: Rows) -> Iterator[Batch]:
        if self._always_holds or self._input.resample or self._decoder.columns.truth_tags:
            for unit, own in groups(rows.units):
                held = self._held.setdefault(unit, _Unit())
                part = rows[own] if held.waiting is None else Rows.join([held.waiting, rows[own]])
                while (leap := self._first_leap(part.times)) is not None:
                    yield from self._hold(unit, part[:leap], through=int(part.times[leap - 1]))
                    held = self._held[unit] = _Unit()
                    part = part[leap:]
                is_newest = part.times == part.times[-1]
                held.waiting = part[is_newest]
                yield from self._hold(unit, part[~is_newest], through=int(part.times[-1]) - 1)
        elif rows.tags is None:
            yield {
                c: Samples(rows.times, rows.units, rows.labels, s) for c, s in rows.scores.items()
            }
        else:
            (scores,), tags = rows.scores.values(), self._decoder.tags.names
            yield {
                tags[tag]: Samples(rows.times[own], rows.units[own], rows.labels[own], scores[own])
                for tag, own in groups(rows.tags)
            }

    def _first_leap(self, times: NDArray[np.int64]) -> int | None:
        """A live feed cannot be refused for an earlier wrong date, so its grid starts again."""
        if not (self._decoder.is_live and self._input.resample):
            return None
        longest = min(MAX_GRID_STEP * self._input.resample.every, LONGEST_LIVE_HOLD)
        is_leap = np.diff(times) > longest
        return int(is_leap.argmax()) + 1 if is_leap.any() else None

    def flush(self) -> Iterator[Batch]:
        for unit, held in self._held.items():
            if (rows := held.waiting) is not None:
                held.waiting = None
                yield from self._hold(unit, rows, through=int(rows.times[-1]))

    def _hold(self, unit: int, rows: Rows, through: int) -> Iterator[Batch]:
        """Aligns one unit's rows, which are all that it will have up to `through`."""
        if not len(rows):
            return
        held = self._held[unit]
        new, own_rows = self._tracks(rows)
        tracks = held.latest | {name: t.after(held.latest.get(name)) for name, t in new.items()}
        held.latest = {name: Track(t.times[-1:], t.values[-1:]) for name, t in tracks.items()}
        if self._input.resample is None:
            yield self._with_truth(unit, rows, tracks, new, own_rows)
            return
        every, max_hold = self._input.resample.every, self._input.resample.max_hold or NEVER
        start = int(rows.times[0]) if held.next_point is None else held.next_point
        too_old = self._decoder.spellings.bad_score("(held too long)")
        held.next_point = start + max(0, (through - start) // every + 1) * every
        # The first slice begins a step early, for the values that come before its first point.
        for first in range(start - every, through + 1, every * GRID_SLICE):
            end = min(through + 1, first + every * GRID_SLICE)
            grid = np.arange(max(first, start), end, every)
            labels = self._fault_at(tracks, grid) | self._ignore_at(tracks, grid)
            batch = {}
            for name, track in tracks.items():
                if name not in (_FAULT, _IGNORE) and len(track.times):
                    begun = slice(int(np.searchsorted(grid, track.times[0])), None)
                    last = np.searchsorted(track.times, grid[begun], side="right") - 1
                    is_fresh = grid[begun] - track.times[last] <= max_hold
                    scores = np.where(is_fresh, track.values[last], too_old)
                    batch[name] = _samples(grid[begun], unit, labels[begun], scores)
                    if self._shows_values and name in new and self._decoder.columns.is_read(name):
                        logged = new[name].between(first, end, every)
                        batch[name] = self._with_values(batch[name], unit, logged, tracks)
            yield batch

    def _with_values(
        self, points: Samples, unit: int, logged: Track, tracks: dict[str, Track]
    ) -> Samples:
        """Adds the values between the points, which move the alarm and are not counted."""
        places = np.searchsorted(points.times, logged.times)
        labels = self._fault_at(tracks, logged.times) | self._ignore_at(tracks, logged.times)
        return _samples(
            np.insert(points.times, places, logged.times),
            unit,
            np.insert(points.labels, places, (labels | ONLY_TRUTH) + BETWEEN),
            np.insert(points.scores, places, logged.values),
        )

    def _tracks(self, rows: Rows) -> tuple[dict[str, Track], dict[str, NDArray[np.intp]]]:
        """The rows as tracks, and which rows each score's track was made of."""
        given, tags = self._input, self._decoder.tags.names
        if rows.tags is None:
            # Where only changes are stored, an empty cell is no news.
            own = {c: np.flatnonzero(~numbers.is_empty(s)) for c, s in rows.scores.items()}
        else:
            own = {tags[tag]: found for tag, found in groups(rows.tags)}
            if given.resample:
                is_news = ~numbers.is_empty(rows.scores[str(given.value)])
                own = {
                    n: f if n in self._decoder.columns.truth_tags else f[is_news[f]]
                    for n, f in own.items()
                }
        none = np.empty(0, np.intp)
        truth_tags = self._decoder.columns.truth_tags
        faults = rows.labels & ~IGNORE_ROW
        labelled = np.flatnonzero(faults != NO_LABEL << LABEL_SHIFT)
        if given.label in truth_tags:
            labelled = own.get(given.label, none)
        moded = np.arange(len(rows))
        if given.ignore_when and given.ignore_when.column in truth_tags:
            moded = own.get(given.ignore_when.column, none)
        own = {name: found for name, found in own.items() if name not in truth_tags}
        tracks = {
            name: Track(rows.times[found], rows.scores[given.value or name][found])
            for name, found in own.items()
        }
        tracks[_FAULT] = Track(rows.times[labelled], faults[labelled])
        tracks[_IGNORE] = Track(rows.times[moded], rows.labels[moded] & IGNORE_ROW)
        return tracks, own

    def _fault_at(self, tracks: dict[str, Track], times: NDArray[np.int64]) -> NDArray[Any]:
        return tracks[_FAULT].at(
            times, (NO_LABEL if self._input.label else NO_FAULT) << LABEL_SHIFT
        )

    def _ignore_at(self, tracks: dict[str, Track], times: NDArray[np.int64]) -> NDArray[Any]:
        return tracks[_IGNORE].at(times, 0)

    def _with_truth(
        self,
        unit: int,
        rows: Rows,
        tracks: dict[str, Track],
        new: dict[str, Track],
        own_rows: dict[str, NDArray[np.intp]],
    ) -> Batch:
        """Each tag's own rows under the held label, and the label's changes between them."""
        given, truth_tags = self._input, self._decoder.columns.truth_tags
        changes = np.empty(0, np.int64)
        if given.label in truth_tags:
            faults = tracks[_FAULT]
            is_change = np.diff(faults.values, prepend=NO_LABEL << LABEL_SHIFT) != 0
            recent = slice(len(faults.times) - len(new[_FAULT].times), None)
            changes = np.unique(faults.times[recent][is_change[recent]])
        batch = {}
        for name in tracks.keys() - {_FAULT, _IGNORE}:
            own = own_rows.get(name, np.empty(0, np.intp))
            times, scores = new.get(name, Track(changes[:0], np.empty(0)))
            labels = rows.labels[own]
            if given.label in truth_tags:
                labels = self._fault_at(tracks, times) | labels & IGNORE_ROW
            if given.ignore_when and given.ignore_when.column in truth_tags:
                labels = self._ignore_at(tracks, times) | labels
            before = np.searchsorted(times, changes)
            batch[name] = _samples(
                np.insert(times, before, changes),
                unit,
                np.insert(labels, before, self._fault_at(tracks, changes) | ONLY_TRUTH),
                np.insert(scores, before, 0.0),
            )
        return batch


def _samples(
    times: NDArray[np.int64], unit: int, labels: NDArray[Any], scores: NDArray[np.float64]
) -> Samples:
    return Samples(times, np.full(len(times), unit, np.int32), labels.astype(np.int32), scores)
