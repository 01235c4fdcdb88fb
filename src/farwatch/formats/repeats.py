"""Rows that repeat those of another file or message."""

import numpy as np
from numpy.typing import NDArray

from farwatch.formats.rows import SCORES, TIME


def find_repeats(matrix: NDArray[np.int64], sources: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For rows sorted by time, then source. A row's nth copy repeats an earlier source's nth."""
    times = matrix[:, TIME]
    is_border = (times[1:] == times[:-1]) & (sources[1:] != sources[:-1])
    shared = np.flatnonzero(np.isin(times, times[1:][is_border]))
    is_repeat = np.zeros(len(matrix), np.bool_)
    if len(shared):
        values = np.ascontiguousarray(matrix[shared])
        scores = values[:, SCORES:].view(np.float64)
        scores[:] = np.where(np.isnan(scores), np.nan, scores + 0.0)  # one NaN, and one zero
        alike = np.unique(values.view(f"V{values.shape[1] * 8}").ravel(), return_inverse=True)[1]
        copy = _number_within(alike * (sources.max() + 1) + sources[shared])
        is_repeat[shared] = _number_within(alike * len(shared) + copy) > 0
    return is_repeat


def _number_within(keys: NDArray[np.integer]) -> NDArray[np.intp]:
    """How many earlier rows have the same key."""
    order = np.argsort(keys, kind="stable")
    numbers = np.empty(len(keys), np.intp)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return numbers
