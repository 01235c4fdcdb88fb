"""Matrix products whose every element is summed in one fixed order. BLAS's depends on the sizes."""

import numpy as np

from farwatch.core.compiled import entry_point, inlined
from farwatch.scorers.base import Floats

BLOCK = 64
"""Rows that are worked on together, and stay in the processor's nearest cache."""
FARTHEST = 1e100
"""In standard deviations. Its square is still a number."""


@inlined
def multiply(left: Floats, right: Floats, out: Floats, width: int) -> None:
    """`out = left @ right`, in their first `width` columns."""
    size = left.shape[1]
    whole = size - size % 4
    for i in range(len(left)):
        for k in range(width):
            out[i, k] = 0.0
        for j in range(0, whole, 4):
            a, b, c, d = left[i, j], left[i, j + 1], left[i, j + 2], left[i, j + 3]
            for k in range(width):
                out[i, k] += (a * right[j, k] + b * right[j + 1, k]) + (
                    c * right[j + 2, k] + d * right[j + 3, k]
                )
        for j in range(whole, size):
            a = left[i, j]
            for k in range(width):
                out[i, k] += a * right[j, k]


@inlined
def standardised(value: float, mean: float, scale: float) -> float:
    return min(max((value - mean) * (1 / scale), -FARTHEST), FARTHEST)


@entry_point
def affine(matrix: Floats, offsets: Floats, values: Floats, mean: Floats, scale: Floats) -> Floats:
    """`matrix @ z + offsets` for each row's standardised values `z`."""
    sensors, rows = values.shape
    out = np.empty((len(matrix), rows))
    z, part = np.empty((sensors, BLOCK)), np.empty((len(matrix), BLOCK))
    for first in range(0, rows, BLOCK):
        width = min(BLOCK, rows - first)
        for j in range(sensors):
            for k in range(width):
                z[j, k] = standardised(values[j, first + k], mean[j], scale[j])
        multiply(matrix, z, part, width)
        for i in range(len(matrix)):
            for k in range(width):
                out[i, first + k] = part[i, k] + offsets[i]
    return out
