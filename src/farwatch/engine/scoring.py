"""The stage that adds the scorers' columns to rows, before anything is counted or stored."""

import base64
import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from farwatch import scorers
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine.align import Aligner, Batch, groups
from farwatch.errors import ConfigError
from farwatch.formats import numbers
from farwatch.formats.columns import driver_column
from farwatch.formats.decode import Decoder
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind
from farwatch.scorers.base import Flags, Floats, Scorer
from farwatch.storage import state as stored
from farwatch.storage.checking import checked, damaged

_SLICE_VALUES = 1 << 18
Times = NDArray[np.int64]


@dataclass
class _Track:
    """One scorer on one unit."""

    state: Any
    time: int | None = None
    step: int = 0
    is_broken: bool = True


def follows_gap(times: Times, long_step: int, last: int | None = None, step: int = 0) -> Flags:
    """Whether each row comes much later than both the step before it and training would have it."""
    steps = np.diff(times, prepend=times[0] if last is None else last)
    before = np.append(step, steps[:-1])
    is_late: Flags = (steps > 1.5 * np.maximum(before, long_step)) & (before > 0)
    return is_late


class Scoring:
    """Takes each unit's rows in time order."""

    def __init__(self, decoder: Decoder, loaded: Mapping[str, Scorer]) -> None:
        self._decoder, self.scorers = decoder, loaded
        self._tracks: dict[tuple[str, int], _Track] = {}
        self._time_kind = TimeKind.NUMBERS
        is_aligned = decoder.columns.has_whole_rows or not loaded
        self._aligner = None if is_aligned else Aligner(decoder, always_holds=True)
        for name, scorer in loaded.items():
            if scorer.model is not None:
                decoder.columns.fix_sensors(name, scorer.model.columns)

    @classmethod
    def load(cls, decoder: Decoder) -> Self:
        config, columns = decoder.config, decoder.columns
        for name, column, key in columns.readers:
            is_number = column in columns.outputs and not column.endswith(".vote")
            if is_number and config.monitors[key].threshold is None:
                raise ConfigError(
                    f"monitor {name!r} needs a `threshold`. `farwatch calibrate` finds one."
                )
        return cls(decoder, scorers.load(config, config.scorers_in_use()))

    def copy(self) -> Self:
        return copy.deepcopy(self, {id(part): part for part in (self._decoder, self.scorers)})

    @property
    def holds_rows(self) -> bool:
        return self._aligner is not None and self._aligner.holds_rows

    def extend(self, rows: Rows) -> Iterator[Rows]:
        """The rows with their scores: in more columns, or else in more rows."""
        self._time_kind = rows.time_kind
        if not self.scorers:
            yield rows
        elif self._aligner is None:
            made = [self._outputs(name, rows) for name in self.scorers]
            yield replace(rows, scores=rows.scores | {c: s for m in made for c, s in m.items()})
        else:
            for _, own in groups(rows.units):
                rest = rows[own]
                for made_rows in self._as_rows(self._aligner.push(rest)):
                    cut = int(np.searchsorted(rest.times, made_rows.times[-1], side="right"))
                    yield Rows.join([rest[:cut], made_rows]).in_time_order()
                    rest = rest[cut:]
                if len(rest):
                    yield rest

    def flush(self) -> Iterator[Rows]:
        """The scores of the rows that were waiting for others at the same time."""
        if self._aligner is not None:
            yield from self._as_rows(self._aligner.flush())

    def save(self) -> stored.Scoring:
        """The state of a single unit, but for scorers whose state is not plain data."""
        tracks = {
            name: (model.digest, base64.b64encode(t.state).decode(), t.time, t.step, t.is_broken)
            for (name, _), t in self._tracks.items()
            if (model := self.scorers[name].model) is not None
        }
        return {"tracks": tracks, "held": self._aligner.save() if self._aligner else None}

    def restore(self, saved: stored.Scoring | None, time_kind: TimeKind, what: str) -> list[str]:
        """Returns the scorers that have no saved state, or one from another model."""
        self._time_kind = time_kind
        if self._aligner and saved and saved["held"]:
            self._aligner.restore(checked(stored.Held, saved["held"], what), time_kind)
        for name, (digest, data, time, step, is_broken) in saved["tracks"].items() if saved else ():
            scorer = self.scorers.get(name)
            if scorer and scorer.model and scorer.model.digest == digest:
                try:
                    array = np.frombuffer(base64.b64decode(data)).reshape(scorer.start().shape)
                except ValueError:
                    raise damaged(what, f"tracks.{name}", "it does not fit the model") from None
                self._tracks[name, 0] = _Track(array.copy(), time, step, is_broken)
        return [n for n, s in self.scorers.items() if s.memory and (n, 0) not in self._tracks]

    def adopt(self, other: Scoring) -> None:
        """Goes on from where the other's scorers are."""
        self._tracks |= other._tracks

    def score_row(self, unit: int, time: int, row: Mapping[str, float]) -> dict[str, float]:
        """Every scorer's columns for a single wide row."""
        made, times = dict(row), np.array([time])
        for name in self.scorers:
            outputs = self._decoder.config.scorers[name].outputs
            values = np.array([row[c] for c in self._decoder.columns.sensors[name]], np.float64)
            out = self._score(name, unit, times, values[:, None], 2 * len(outputs))[:, 0]
            made |= {f"{name}.{output}": out.item(at) for at, output in enumerate(outputs)}
        return made

    def copy_unit(self, other: Scoring, source: int, units: Sequence[int]) -> None:
        """Has each of these units go on from where one of the other's is."""
        for name in self.scorers:
            if (track := other._tracks.get((name, source))) is not None:
                self._tracks |= {(name, unit): copy.deepcopy(track) for unit in units}

    def _as_rows(self, batches: Iterator[Batch]) -> Iterator[Rows]:
        for batch in batches:
            parts = []
            for name in self.scorers:
                if (rows := self._readings(name, batch)) is not None:
                    parts += self._laid_out(rows, self._outputs(name, rows))
            if parts:
                yield Rows.join(parts).in_time_order()

    def _readings(self, name: str, batch: Batch) -> Rows | None:
        """One unit's samples of the scorer's sensors, side by side."""
        found = {c: batch[c] for c in self._decoder.columns.sensors[name] if c in batch}
        kept = {column: samples.labels & ONLY_TRUTH == 0 for column, samples in found.items()}
        if not any(map(np.any, kept.values())):
            return None
        times = np.unique(np.concatenate([s.times[kept[c]] for c, s in found.items()]))
        units, labels, scores = *np.zeros((2, len(times)), np.int32), {}
        for column, samples in found.items():
            own = kept[column]
            places = np.searchsorted(times, samples.times[own])
            scores[column] = numbers.empty(len(times))
            scores[column][places], labels[places] = samples.scores[own], samples.labels[own]
            units[places] = samples.units[own]
        return Rows(self._time_kind, times, units, labels, scores)

    def _laid_out(self, rows: Rows, outputs: dict[str, Floats]) -> list[Rows]:
        value, tags = self._decoder.input.value, self._decoder.tags
        if value is None:
            return [replace(rows, scores=outputs)]
        return [
            replace(rows, scores={value: s}, tags=np.full(len(rows), tags.code(c), np.int32))
            for c, s in outputs.items()
        ]

    def _outputs(self, name: str, rows: Rows) -> dict[str, Floats]:
        settings, sensors = self._decoder.config.scorers[name], self._decoder.columns.sensors[name]
        names = [f"{name}.{output}" for output in settings.outputs]
        names += map(driver_column, names.copy()) if settings.names_drivers else ()
        lines = [rows.scores[c] if c in rows.scores else numbers.empty(len(rows)) for c in sensors]
        out = np.empty((len(names), len(rows)))
        step = max(_SLICE_VALUES // len(lines), 64)
        is_mixed = self.scorers[name].memory and (rows.units != rows.units[0]).any()
        for unit, own in groups(rows.units) if is_mixed else [(int(rows.units[0]), None)]:
            for first in range(0, len(rows) if own is None else len(own), step):
                part = slice(first, first + step) if own is None else own[first : first + step]
                values = np.stack([line[part] for line in lines])
                out[:, part] = self._score(name, unit, rows.times[part], values, len(names))
        read = self._decoder.columns.is_read
        return {c: line for c, line in zip(names, out, strict=True) if read(c)}

    def _score(self, name: str, unit: int, times: Times, values: Floats, lines: int) -> Floats:
        """A row that lacks too many sensors gets a bad score that names one."""
        spellings, sensors = self._decoder.spellings, self._decoder.columns.sensors[name]
        if np.isfinite(values).all():
            return self._score_complete(name, unit, times, values, np.zeros(len(times), np.bool_))
        out = np.full((lines, len(times)), spellings.empty)
        is_missing = ~np.isfinite(values)
        is_complete: Flags = is_missing.sum(axis=0) <= self.scorers[name].most_missing
        for absent in np.flatnonzero(is_missing[:, is_complete].any(axis=1)):
            self._decoder.remarks.absent_sensors.add((name, sensors[absent]))
        # A row with no sensor at all is some other instrument's.
        is_patchy = ~is_complete & ~numbers.is_empty(values).all(axis=0)
        culprits, which = np.unique(is_missing[:, is_patchy].argmax(axis=0), return_inverse=True)
        reasons = [spellings.bad_score(f"(no {sensors[culprit]})") for culprit in culprits]
        out[:, is_patchy] = np.array(reasons)[which]
        follows_patch = np.diff(is_patchy.cumsum()[is_complete], prepend=0) > 0
        if is_complete.any():
            complete = np.ascontiguousarray(values[:, is_complete])
            out[:, is_complete] = self._score_complete(
                name, unit, times[is_complete], complete, follows_patch
            )
        last = np.flatnonzero(is_complete | is_patchy)[-1:]
        if is_patchy[last].any() and (name, unit) in self._tracks:
            self._tracks[name, unit].is_broken = True
        return out

    def _score_complete(
        self, name: str, unit: int, times: Times, values: Floats, is_fresh: Flags
    ) -> Floats:
        scorer, sensors = self.scorers[name], self._decoder.columns.sensors[name]
        state = None
        if scorer.memory:
            if (track := self._tracks.get((name, unit))) is None:
                track = self._tracks[name, unit] = _Track(scorer.start())
            model, state = scorer.model, track.state
            long_step = model.long_step if model and model.time_kind is self._time_kind else 0
            last = int(times[0]) if track.time is None else track.time
            if len(times) > 1 or times[0] - last > track.step:  # or else it cannot be late
                is_fresh |= follows_gap(times, long_step, track.time, track.step)
            is_fresh[0] |= track.is_broken
            before = times[-2] if len(times) > 1 else last
            track.time, track.step, track.is_broken = int(times[-1]), int(times[-1] - before), False
        out = scorer.score(state, sensors, values, is_fresh)
        is_early = np.isnan(out[0])
        if self._decoder.config.scorers[name].names_drivers:
            # The decoder's codes outlast the model's order of columns.
            drivers, code = out[len(out) // 2 :], self._decoder.tags.code
            if len(times) == 1:
                drivers[:, 0] = [
                    code(sensors[0 if is_early[0] else int(at)]) for at in drivers[:, 0]
                ]
            else:
                codes = np.array(list(map(code, sensors)), np.float64)
                drivers[:] = codes[np.where(is_early, 0, drivers).astype(np.intp)]
        if is_early.any():
            out[:, is_early] = self._decoder.spellings.bad_score("(warming up)")
        return out
