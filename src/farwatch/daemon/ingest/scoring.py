"""Scoring one unit's rows as they arrive. The scores are stored with them, and never change."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from farwatch.core.specs import NEVER
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.settings import Settings
from farwatch.engine.scoring import Scoring
from farwatch.formats.rows import Rows
from farwatch.scorers.base import Scorer


def forget(settings: Settings, unit: int, keeps_held_rows: bool) -> None:
    """Drops the state of a unit's scorers, which is large."""
    saved = settings.get(key := f"scoring:{unit}")
    if keeps_held_rows and saved and saved["held"]:
        settings.set(key, saved | {"tracks": {}})
    else:
        settings.drop(key)


class LiveScoring:
    def __init__(
        self, scorers: Mapping[str, Scorer], samples: SampleStore, settings: Settings, unit: int
    ) -> None:
        self._scorers, self._samples, self._settings, self._unit = scorers, samples, settings, unit
        self._key, self._is_saved = f"scoring:{unit}", True

    @cached_property
    def _live(self) -> Scoring:
        """As it was saved. A river model, or one that has been fitted again, is warmed up."""
        live = Scoring(self._samples.decoder, self._scorers)
        assert self._samples.time_kind is not None
        saved = self._settings.get(self._key)
        if lost := live.restore(
            saved, self._samples.time_kind, f"the stored setting {self._key!r}"
        ):
            live.adopt(self._warmed(lost, NEVER))
        return live

    def save(self) -> None:
        if not self._is_saved:
            self._settings.set(self._key, self._live.save())
            self._is_saved = True

    def extend(self, rows: Rows, newest: int) -> Iterator[Rows]:
        """The rows, which are in time order, with their scores. Store each part as it comes."""
        if not self._scorers:
            yield rows
            return
        live, cut = self._live, int(np.searchsorted(rows.times, newest))
        if cut:
            yield self._late(rows[:cut])
        if cut < len(rows):
            self._is_saved = False
            yield from live.extend(rows[cut:])

    def at_newest_time(self) -> list[Rows]:
        """The scores that the newest time will have, unless more of its tags arrive."""
        is_held = self._scorers and not self._samples.decoder.columns.has_whole_rows
        return list(self._live.copy().flush()) if is_held else []

    def _warmed(self, names: list[str], through: int) -> Scoring:
        """Scorers that have seen as many of the stored rows up to this time as they remember."""
        decoder, scorers = self._samples.decoder, {n: self._scorers[n] for n in names}
        scoring, memory = Scoring(decoder, scorers), max(s.memory for s in scorers.values())
        if memory:
            after = self._samples.before_last(
                self._unit, (memory + 2) * self._samples.rows_per_reading, through
            )
            for rows in self._samples.slices(self._unit, after, through):
                list(scoring.extend(rows))
        return scoring

    def _late(self, rows: Rows) -> Rows:
        """Scores each after the stored rows that lead up to it, and leaves those as they are."""
        decoder, (first, last) = self._samples.decoder, rows.times[[0, -1]].tolist()
        if decoder.input.resample:
            return rows  # the grid has its scores already
        scratch, parts, stored_times = self._warmed(list(self._scorers), first - 1), [], []
        for merged, is_new in self._among_stored(rows, first, last):
            stored_times.append(merged.times[~is_new])
            parts += [p if p.tags is not None else p[is_new] for p in scratch.extend(merged)]
        scored = Rows.join([*parts, *scratch.flush()])
        if scored.tags is None:
            return scored
        made = [code for code, tag in enumerate(decoder.tags.names) if tag in decoder.columns.made]
        is_wanted = np.isin(scored.tags, made) & ~np.isin(
            scored.times, np.concatenate(stored_times)
        )
        return Rows.join([rows, scored[is_wanted & (scored.times >= first)]]).in_time_order()

    def _among_stored(self, rows: Rows, first: int, last: int) -> Iterator[tuple[Rows, np.ndarray]]:
        for stored in self._samples.slices(self._unit, first - 1, last):
            cut = int(np.searchsorted(rows.times, stored.times[-1]))
            order = np.argsort(np.append(stored.times, rows.times[:cut]), kind="stable")
            yield Rows.join([stored, rows[:cut]])[order], order >= len(stored)
            rows = rows[cut:]
        if len(rows):
            yield rows, np.ones(len(rows), np.bool_)
