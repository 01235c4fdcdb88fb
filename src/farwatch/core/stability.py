"""Whether a recommended threshold can be trusted beyond the samples that it was chosen on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betainc

from farwatch.core import alarm, recommender
from farwatch.core.metrics import NORMAL
from farwatch.core.recommender import Recommendation
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import Constraint

_CHANCE = 0.01
_LONGEST_EPISODE = 0.25
"""Of the normal samples. A longer stretch is an operating mode."""


class Episode(NamedTuple):
    """A stretch of normal samples that has set the threshold alone."""

    rows: slice
    threshold_without: float


def middle(scored: ScoredSamples, held: Constraint) -> int | None:
    """The time that halves what this limit judges, if any does."""
    starts = np.array([window.start for window in scored.windows], np.int64)
    times = scored.normal_times if held.kind.truth == NORMAL else starts
    if not len(times):
        return None
    cut = int(np.partition(times, len(times) // 2)[len(times) // 2])
    return cut if cut > times.min() else None


def halves(scored: ScoredSamples, held: Constraint) -> tuple[ScoredSamples, ScoredSamples] | None:
    if (cut := middle(scored, held)) is None:
        return None
    is_early = scored.normal_times < cut
    return scored.only(is_early, end=cut), scored.only(~is_early, start=cut)


def drifts(
    early: ScoredSamples, late: ScoredSamples, held: Constraint, found: Recommendation
) -> bool:
    """Whether a threshold from the early samples is past its limit on the late ones.

    The late errors must be too many both for the limit and for the early errors, which also
    were only a sample. Bursts are taken to be as they were early on.
    """
    level = float(alarm.turn_on_levels(early.spec, found.threshold))
    before, after = (part.errors(held, level) for part in (early, late))
    if not (len(before) and after.any()):
        return False
    old, new, size = (n / found.inflation for n in (before.sum(), after.sum(), len(after)))
    for_the_limit = betainc(new, size - new + 1, late.error_share(held))
    for_the_past = betainc(new, old + 1, len(after) / (len(before) + len(after)))
    # A steady trend makes the early samples look bursty too, and must not hide behind that.
    is_gross = after.mean() > 3 * late.error_share(held) and for_the_limit < 5 * _CHANCE
    return bool(is_gross or (for_the_limit < _CHANCE and for_the_past < 10 * _CHANCE))


def decisive_episode(
    scored: ScoredSamples,
    limits: Sequence[Constraint],
    found: Recommendation,
    confidence: float,
    independent: bool,
) -> Episode | None:
    """Without it, the threshold would be at least a third of the way back to the usual score."""
    if limits[0].kind.truth != NORMAL or len(scored.normal) < 20:
        return None
    scores, sign = scored.normal, alarm.sign(scored.spec)
    level, is_kept = sign * found.threshold, np.ones(len(scores), np.bool_)
    top = np.flatnonzero(scores >= scores[scores <= level].max(initial=scores.min()))
    if 2 * len(seed := max(_clusters(scored, top), key=len)) <= len(top):
        return None
    # It reaches as far as its scores are in the tail of all the others.
    rows, share = slice(seed[0], seed[-1] + 1), min(scored.error_share(limits[0]), 0.5)
    for _ in range(20):
        if rows.stop - rows.start > _LONGEST_EPISODE * len(scores):
            return None
        is_kept[rows] = False
        tail = np.quantile(scores[is_kept], 1 - share, method="higher")
        above = np.flatnonzero((scores > tail) | ~is_kept)
        own = next(part for part in _clusters(scored, above) if part[-1] >= seed[0])
        if rows == (rows := slice(own[0], own[-1] + 1)):
            break
    without = recommender.recommend(scored.only(is_kept), limits, confidence, independent).threshold
    is_decisive = level - sign * without > 0.5 * (sign * without - np.median(scores[is_kept]))
    return Episode(rows, without) if is_decisive and without != found.threshold else None


def _clusters(scored: ScoredSamples, rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Runs with only short pauses. Time steps back where the next unit begins."""
    is_apart = np.diff(rows) > max(5, len(scored.normal) // 500)
    return np.split(rows, np.flatnonzero(is_apart | (np.diff(scored.normal_times[rows]) < 0)) + 1)
