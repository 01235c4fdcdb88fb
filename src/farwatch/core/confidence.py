"""Confidence intervals for rates whose errors come in bursts.

Each class of each stream is cut into 32 to 64 consecutive batches, which double in size as samples
arrive. The spread of the batches' error counts shows how many independent samples the class is
worth, and that effective size goes into a Clopper-Pearson interval (the method of Korn and
Graubard for clustered surveys).
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betaincinv, ndtri, stdtrit

from farwatch.core.compiled import compiled, inlined
from farwatch.core.metrics import NORMAL
from farwatch.core.tables import BATCHES, Stream, Tables, Tally


@inlined
def note(t: Tables, stream: Stream, tally: Tally) -> int:
    """Keeps the running errors at the end of a batch. Returns the samples until the next end."""
    if tally.samples & (tally.batch_size - 1) == 0:
        _end_batch(t.batches[stream.unit, stream.truth], tally, tally.errors)
        if stream.truth == NORMAL:
            _end_batch(t.onsets[stream.unit], tally, stream.activations)
        if tally.samples == BATCHES * tally.batch_size:
            tally.batch_size *= 2
    wait: int = tally.batch_size - (tally.samples & (tally.batch_size - 1))
    return wait


@inlined
def _end_batch(ends: NDArray[np.int64], tally: Tally, count: int) -> None:
    ends[tally.samples // tally.batch_size - 1] = count
    if tally.samples == BATCHES * tally.batch_size:
        for batch in range(BATCHES // 2):
            ends[batch] = ends[2 * batch + 1]


class ErrorCount(NamedTuple):
    """Errors among samples, and what is known of the spread of their count."""

    errors: int
    samples: int
    variance: float
    """Of `errors`."""
    freedom: float
    """Degrees of freedom behind the variance."""

    def scaled_to(self, errors: int, samples: int) -> ErrorCount:
        """A part of these samples, taken to be as bursty as the whole."""
        inflation = self.inflation
        variance = inflation * errors * (1 - errors / samples) if samples else 0.0
        return ErrorCount(errors, samples, variance, self.freedom)

    @property
    def inflation(self) -> float:
        """The variance over that of independent samples, and at least 1."""
        independent = self.errors * (1 - self.errors / max(self.samples, 1))
        return max(1.0, self.variance / independent) if independent else 1.0


@compiled
def spread(ends: NDArray[np.int64], tally: Tally) -> tuple[float, float]:
    """The variance of the tally's errors, and its degrees of freedom."""
    batches = tally.samples // tally.batch_size
    if batches < 2:
        return 0.0, 1.0
    squares = products = fourths = previous = 0.0
    for batch in range(batches):
        deviation = ends[batch] - (ends[batch - 1] if batch else 0) - ends[batches - 1] / batches
        squares, products = squares + deviation**2, products + deviation * previous
        fourths, previous = fourths + deviation**4, deviation
    if not squares:
        return 0.0, math.inf
    # Bursts that outlast a batch show as correlation between neighbours.
    correlation = min(max(products / squares, 0.0), 0.6)
    carry_over = (1 + correlation) / (1 - correlation)
    variance = squares / (batches - 1) * carry_over * tally.samples / tally.batch_size
    # A few large bursts say little about the variance, however many batches there are.
    return variance, max(min(batches - 1.0, 3 * squares**2 / fourths), 4.0)


def pooled(parts: Sequence[ErrorCount]) -> ErrorCount:
    """Units taken together, as independent of each other. Their order changes no digit."""
    variances = [
        part.inflation * part.errors * (1 - part.errors / part.samples)
        for part in parts
        if part.samples
    ]
    uncertainty = math.fsum(
        v**2 / p.freedom for v, p in zip(variances, [p for p in parts if p.samples], strict=True)
    )
    freedom = math.fsum(variances) ** 2 / uncertainty if uncertainty else math.inf
    return ErrorCount(
        sum(p.errors for p in parts), sum(p.samples for p in parts), math.fsum(variances), freedom
    )


@lru_cache(maxsize=4096)
def interval(sample: ErrorCount, tail: float = 0.025) -> tuple[float, float] | None:
    """Bounds on the true error rate, each wrong with probability `tail`."""
    if not sample.samples:
        return None
    inflation = sample.inflation
    if inflation > 1:
        # The more of the variance is estimated rather than binomial, the more its own error counts.
        widening = (stdtrit(sample.freedom, tail) / ndtri(tail)) ** 2
        inflation = 1 + (inflation - 1) * widening
    errors, others = sample.errors / inflation, (sample.samples - sample.errors) / inflation
    low = float(betaincinv(errors, others + 1, tail)) if errors else 0.0
    return low, float(betaincinv(errors + 1, others, 1 - tail)) if others else 1.0
