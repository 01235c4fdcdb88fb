"""What all scorers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.errors import InputError
from farwatch.scorers.model import Model

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

MAX_FEATURES = 2500
"""Sensors times the rows that go into one score."""


class Scorer(ABC):
    model: Model | None = None
    memory = 0
    """How many earlier rows bear on a score."""
    most_missing = 0
    """How many sensors a row may lack, and still be scored."""

    def start(self) -> Any:
        """A unit's state before its first row. If it is an array, the daemon can store it."""
        return np.empty(0)

    @abstractmethod
    def score(self, state: Any, columns: Sequence[str], values: Floats, is_fresh: Flags) -> Floats:
        """Takes one unit's rows, as sensors by rows, and changes its state.

        A fresh row does not follow on from the one before it. The result has a line for each
        output, NaN while warming up, and then for each output the sensor that drove it, if any.
        """


@dataclass(frozen=True)
class Training:
    values: Floats
    """Sensors by rows, standardised, unit after unit. No sensor is constant."""
    is_fresh: Flags
    faults: NDArray[np.intp]
    """0 for a normal row, otherwise the fault's place in `fault_names`, from 1."""
    fault_names: Sequence[str]
    step: int = 0
    """Between rows, in ticks, if they have dates."""
    usual_freeze: int = 0
    """The median length of the stuck stretches that were left out."""

    def require(self, rows: int, least: int, what: str = "normal rows") -> None:
        if rows < least:
            raise InputError(
                f"{len(self.values):,} sensors need at least {least:,} complete {what} here, "
                f"and there are {rows:,}. Give it a longer log, or fewer columns."
            )

    def check_size(self, rows_per_score: int) -> None:
        if len(self.values) * rows_per_score > MAX_FEATURES:
            raise InputError(
                f"it can take {MAX_FEATURES // rows_per_score:,} sensors, not "
                f"{len(self.values):,}. Give each part of the plant a scorer of its own."
            )


def ages(is_fresh: Flags, first_age: int = 0) -> NDArray[np.int64]:
    """How many rows lead up to each one without a break.

    >>> ages(np.array([False, False, True, False]), first_age=7).tolist()
    [7, 8, 0, 1]
    """
    rows = np.arange(len(is_fresh))
    return rows - np.maximum.accumulate(np.where(is_fresh, rows, -first_age))


def at_most(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """A fair share of the rows, in order. Every nth could fall in step with a cycle."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
