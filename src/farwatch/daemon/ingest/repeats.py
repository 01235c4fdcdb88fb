"""Telling rows that were sent again from new ones."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from farwatch.core.specs import ALWAYS, SECOND
from farwatch.daemon.errors import ConflictError
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.units import UnitRecord
from farwatch.formats.numbers import is_empty
from farwatch.formats.repeats import find_repeats
from farwatch.formats.rows import TIME, Rows

_MOST_RETRIES = 2
_DOUBT_LASTS = 3600 * SECOND


@dataclass
class _Signs:
    """That a unit has more samples than its times can tell apart."""

    time: int = ALWAYS
    copies: int = 0
    copies_before: int = 0
    shown_at: int = ALWAYS


class Repeats:
    def __init__(self, samples: SampleStore) -> None:
        self._samples = samples
        self._signs: dict[str, _Signs] = {}

    def forget(self, unit: str) -> None:
        self._signs.pop(unit, None)

    def among(self, unit: UnitRecord, rows: Rows, origin: str | None) -> NDArray[np.bool_] | None:
        """Which rows equal one of an earlier message."""
        # A file's next lines may well equal its last.
        is_same_origin = origin is not None and origin == unit.last_source
        first, through = int(rows.times[0]), min(int(rows.times[-1]), unit.newest - is_same_origin)
        if first > through or not (stored := self._samples.read_near(unit, first - 1, through)):
            return None
        columns = [c for c in rows.scores if all(c in part.scores for part in stored)]
        parts = [replace(p, scores={c: p.scores[c] for c in columns}) for p in (*stored, rows)]
        matrix = np.concatenate([part.to_matrix() for part in parts])
        order = np.argsort(matrix[:, TIME], kind="stable")
        own = order - (len(matrix) - len(rows))
        is_repeat = np.zeros(len(rows), np.bool_)
        is_repeat[own[find_repeats(matrix[order], (own >= 0).astype(np.int64))]] = True
        if first == rows.times[-1] == unit.newest and len(_series(rows)) == len(rows):
            self._check_is_retry(unit, parts[-1], parts[:-1], is_repeat)
        return is_repeat

    def _check_is_retry(
        self, unit: UnitRecord, rows: Rows, stored: list[Rows], is_repeat: NDArray[np.bool_]
    ) -> None:
        """For one more reading at the newest time, which may be a retry or a quick sample."""
        signs = self._signs.setdefault(unit.name, _Signs())
        if signs.time != unit.newest:
            is_next = unit.newest_times[-2:] == [signs.time, unit.newest]
            signs.time, signs.copies, signs.copies_before = unit.newest, 0, signs.copies * is_next
        if not is_repeat.any():
            if any(_series(rows) & _series(part) for part in stored):
                signs.shown_at = unit.newest
            return
        # Measured values are hardly ever equal by chance, and alarms nearly always are.
        signs.copies += not any(
            np.any(s != np.floor(s), where=s == s) for s in rows.scores.values()
        )
        is_copious = min(
            signs.copies, signs.copies_before
        ) > _MOST_RETRIES * self._samples.rows_per_reading / len(rows)
        if is_copious or unit.newest - signs.shown_at <= _DOUBT_LASTS:
            raise ConflictError(
                f"the row at {rows.time_kind.show_one(unit.newest)} equals an earlier one, but "
                "several samples share each time, so it cannot be told from a retry. Send finer "
                "times, or set `input.repeats: keep` and send an Idempotency-Key."
            )


def _series(rows: Rows) -> set[tuple[int, ...]]:
    """Each row's tag, and which of its cells are filled."""
    tags = np.zeros(len(rows), np.int32) if rows.tags is None else rows.tags
    return set(
        zip(tags.tolist(), *(is_empty(s).tolist() for s in rows.scores.values()), strict=True)
    )
