"""Rows that repeat those of another file or message."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from farwatch.core.truth import LABEL_SHIFT, NO_LABEL
from farwatch.formats.rows import LABEL, SCORES, TIME, UNIT


def find_repeats(matrix: NDArray[np.int64], sources: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For rows sorted by time, then source. A row's nth copy repeats an earlier source's nth."""
    shared = _at_shared_times(matrix, sources)
    is_repeat = np.zeros(len(matrix), np.bool_)
    if len(shared):
        values = np.ascontiguousarray(matrix[shared])
        scores = values[:, SCORES:].view(np.float64)
        scores[:] = np.where(np.isnan(scores), np.nan, scores + 0.0)  # one NaN, and one zero
        alike = np.unique(values.view(f"V{values.shape[1] * 8}").ravel(), return_inverse=True)[1]
        copy = _number_within(alike * (sources.max() + 1) + sources[shared])
        is_repeat[shared] = _number_within(alike * len(shared) + copy) > 0
    return is_repeat


def find_conflict(matrix: NDArray[np.int64], sources: NDArray[np.int64]) -> tuple[int, int] | None:
    """Two rows of one unit and time, from sources that have no label in common there."""
    rows = _at_shared_times(matrix, sources)
    rows = rows[matrix[rows, LABEL] >> LABEL_SHIFT != NO_LABEL]
    rows = rows[np.lexsort((matrix[rows, UNIT], matrix[rows, TIME]))]
    labels, moments = matrix[rows, LABEL] >> LABEL_SHIFT, matrix[rows][:, [TIME, UNIT]]
    is_same = (moments[1:] == moments[:-1]).all(axis=1)
    bounds = np.flatnonzero(np.r_[True, ~is_same, True])
    # A fault may begin between two rows of one time, so a source may have both labels.
    changes = np.flatnonzero(is_same & (labels[1:] != labels[:-1]))
    for after in np.unique(np.searchsorted(bounds, changes, "right")):
        own = slice(bounds[after - 1], bounds[after])
        given: dict[int, dict[int, int]] = {}
        for row, label in zip(rows[own].tolist(), labels[own].tolist(), strict=True):
            given.setdefault(sources[row], {})[label] = row
        for first, second in combinations(given.values(), 2):
            if first.keys().isdisjoint(second):
                return min(first.values()), min(second.values())
    return None


def _at_shared_times(matrix: NDArray[np.int64], sources: NDArray[np.int64]) -> NDArray[np.intp]:
    times = matrix[:, TIME]
    is_border = (times[1:] == times[:-1]) & (sources[1:] != sources[:-1])
    return np.flatnonzero(np.isin(times, times[1:][is_border]))


def _number_within(keys: NDArray[np.integer]) -> NDArray[np.intp]:
    """How many earlier rows have the same key."""
    order = np.argsort(keys, kind="stable")
    numbers = np.empty(len(keys), np.intp)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return numbers
