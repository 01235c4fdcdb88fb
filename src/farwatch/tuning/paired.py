"""The difference of two rates on the same rows, with an interval that allows for bursts."""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

BLOCKS = 32
MANY_UNITS = 16
"""With as many, each unit is a block, and they are taken to be independent."""
_FEWEST_BLOCKS = 8
_MOST_CARRY_OVER = 0.6


class Difference(TypedDict):
    difference: float | None
    """The monitor's figure, less the baseline's."""
    interval: list[float] | None


Ratio = tuple[NDArray[np.float64], NDArray[np.float64]]
"""For each block in order, the count and what it is out of."""


def difference(own: Ratio, baseline: Ratio, tail: float, by_unit: bool) -> Difference:
    """Each bound is wrong with chance `tail`. The blocks' spread gives the variance."""
    (counts, sizes), (their_counts, their_sizes) = (
        [np.pad(part, (0, max(len(own[0]), len(baseline[0])) - len(part))) for part in each]
        for each in (own, baseline)
    )
    size, their_size = float(sizes.sum()), float(their_sizes.sum())
    if not (size and their_size):
        return {"difference": None, "interval": None}
    rate, their_rate = float(counts.sum()) / size, float(their_counts.sum()) / their_size
    errors = (counts - rate * sizes) / size - (their_counts - their_rate * their_sizes) / their_size
    errors, estimate = errors[sizes + their_sizes > 0], rate - their_rate
    # A burst that outlasts a block shows as correlation between neighbours.
    while not by_unit and len(errors) >= 2 * _FEWEST_BLOCKS and _carry_over(errors) > 0.2:
        errors = np.add.reduceat(errors, range(0, len(errors), 2))
    if (blocks := len(errors)) < 2:
        return {"difference": estimate, "interval": None}
    carried = 0 if by_unit else min(max(_carry_over(errors), 0), _MOST_CARRY_OVER)
    variance = float(errors @ errors) * blocks / (blocks - 1) * (1 + carried) / (1 - carried)
    # Few events may agree by chance, so there is always one event's worth of doubt.
    margin = float(-stdtrit(blocks - 1, tail)) * math.sqrt(variance + min(size, their_size) ** -2)
    return {"difference": estimate, "interval": [estimate - margin, estimate + margin]}


def _carry_over(errors: NDArray[np.float64]) -> float:
    return float(errors[1:] @ errors[:-1] / squares) if (squares := errors @ errors) else 0.0


def in_blocks(places: NDArray[np.intp], count: object, size: object = 1.0) -> Ratio:
    """From each item's block, what it counts, and what it is out of."""
    counts, sizes = (
        np.bincount(places, np.broadcast_to(np.asarray(each, float), len(places)))
        for each in (count, size)
    )
    return counts.astype(float), sizes.astype(float)
