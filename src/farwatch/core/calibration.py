"""The Neyman-Pearson choice: the best threshold that holds one error rate to its limit.

If k of n independent scores are let past a threshold, the true rate exceeds a limit with a chance
that the binomial distribution gives exactly, whatever the scores' own distribution. Scores that
come in bursts are worth fewer independent ones, so n and k are first divided by an inflation.
"""

import math
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betainc

from farwatch.core import alarm
from farwatch.core.curves import Scores
from farwatch.core.metrics import NORMAL
from farwatch.core.specs import MonitorSpec


def samples_needed(limit: float, confidence: float, inflation: float = 1.0) -> int:
    independent = math.log1p(-confidence) / math.log1p(-limit) if limit < 1 else 1
    return math.ceil(inflation * independent - 1e-9)


def errors_allowed(samples: int, limit: float, confidence: float, inflation: float = 1.0) -> int:
    """The most errors that the samples may show, or -1 if there are too few for even none."""

    def is_too_many(errors: int) -> bool:
        return confidence_in(errors, samples, limit, inflation) < confidence - 1e-12

    return bisect_right(range(samples), False, key=is_too_many) - 1


def confidence_in(errors: int, samples: int, limit: float, inflation: float = 1.0) -> float:
    """That the true rate is within the limit, where a threshold was set to allow these errors."""
    return float(betainc(errors / inflation + 1, (samples - errors) / inflation, limit))


def threshold_allowing(spec: MonitorSpec, truth: int, scores: Scores, errors: int) -> float:
    """The best threshold at which at most this many of a class's scores are errors."""
    rank = len(scores) - 1 - errors if truth == NORMAL else errors
    return _just_past(spec, truth, float(np.partition(scores, rank)[rank]))


def threshold_allowing_onsets(
    spec: MonitorSpec, before: Scores, scores: Scores, most: int
) -> float:
    """The lowest threshold that keeps to so many onsets, as every higher one does.

    Far lower ones have few onsets again, but only because the alarm never turns off.
    """
    rises = before < scores
    starts, ends = np.sort(before[rises]), np.sort(scores[rises])
    onsets = starts.searchsorted(ends) - ends.searchsorted(ends)
    too_many = ends[onsets > most]
    return _just_past(spec, NORMAL, float(too_many[-1] if len(too_many) else np.median(scores)))


def _just_past(spec: MonitorSpec, truth: int, edge: float) -> float:
    if alarm.is_inclusive(spec) == (truth == NORMAL):
        edge = math.nextafter(edge, math.inf if truth == NORMAL else -math.inf)
    return alarm.sign(spec) * edge + 0.0


def inflation(truth: int, in_order: Scores, limit: float) -> float:
    """How many of a class's scores are worth one independent one, in the tail that matters."""
    if len(in_order) < 2:
        return 1.0
    # The tail at the limit may hold too few scores to show its bursts. A wider one has longer
    # bursts, which errs on the safe side.
    share = min(max(1.5 * limit, 100 / len(in_order)), 0.5)
    badness = in_order if truth == NORMAL else -in_order
    rank = len(badness) - max(1, round(share * len(badness)))
    edge = np.partition(badness, rank)[rank]
    in_tail = (
        badness >= edge if (badness > edge).sum() < (len(badness) - rank) / 2 else badness > edge
    )
    return burstiness(in_tail)


def burstiness(errors: NDArray[np.bool_]) -> float:
    """The variance of their count over that of independent errors, and at least 1."""
    if len(errors) < 2 or not (independent := float(errors.var())):
        return 1.0
    # Faint, slow waves show only in coarse batches, and quick ones best in fine batches.
    sizes = {max(1, len(errors) // batches) for batches in (4096, 512, 64)}
    return max(1.0, *(_long_run_variance(errors, size) / independent for size in sizes))


def _long_run_variance(series: NDArray[np.bool_], batch_size: int) -> float:
    """Per sample, by Geyer's initial positive sequence over the batches' sums."""
    batches = len(series) // batch_size
    sums = series[: batches * batch_size].reshape(batches, batch_size).sum(axis=1)
    spectrum = np.abs(np.fft.rfft(sums - sums.mean(), 2 * batches)) ** 2
    covariances = np.fft.irfft(spectrum)[: batches - batches % 2] / batches
    pairs = covariances.reshape(-1, 2).sum(axis=1)
    kept = int(np.argmax(np.append(pairs, 0) <= 0))
    # Deviations from the series' own mean understate every covariance.
    shrinkage = max(1 - (4 * kept - 1) / batches, 0.25)
    return float(2 * pairs[:kept].sum() - covariances[:1].sum()) / shrinkage / batch_size
