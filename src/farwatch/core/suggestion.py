"""A better threshold for a confirmed alert, from the stream's recent scores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core import alarm, calibration, recommender
from farwatch.core.curves import critical_scores
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.rates import share
from farwatch.core.scored import ScoredSamples, ScoredWindow
from farwatch.core.specs import Constraint, MonitorSpec
from farwatch.core.tables import RING_PADDING, Tables

CONFIDENCE = 0.9


def recent_ranks(t: Tables, unit: int, truth: int) -> NDArray[np.int64]:
    """Of the samples whose scores a class's ring holds. NaN stands for one that was not kept."""
    ring, samples = t.recent[unit, truth, :-RING_PADDING], t.tallies[unit, truth]["samples"]
    ranks: NDArray[np.int64] = np.arange(max(samples - len(ring), 0), samples)
    return ranks[~np.isnan(ring[ranks % len(ring)])]


def recent(
    t: Tables, spec: MonitorSpec, unit: int, windows: Sequence[ScoredWindow]
) -> ScoredSamples:
    """The rings hold no times, so a window's samples are taken to be evenly spaced."""
    ranks = [recent_ranks(t, unit, truth) for truth in (NORMAL, FAULTY)]
    rings = t.recent[unit, :, :-RING_PADDING]
    normal, faulty = (ring[own % len(ring)] for ring, own in zip(rings, ranks, strict=True))
    times = np.zeros(len(faulty), np.int64)
    stream, counted = t.streams[unit], int(t.tallies["samples"][unit].sum())
    usual_step = int(stream["last_good"] - stream["first_good"]) // max(counted - 1, 1)

    def critical(scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return critical_scores(spec, scores, usual_step * np.arange(len(scores)))

    scored = ScoredSamples(spec, critical(normal), faulty, ranks[FAULTY], times, windows)
    for window in windows:
        part, is_open = scored.held(window), window.end is None
        lasted = (t.streams[unit]["newest"] if window.end is None else window.end) - window.start
        step = lasted / max(window.samples - is_open, 1)
        times[part] = window.start + np.round((scored.ranks[part] - window.first_rank) * step)
    # The on-delay starts afresh in each window.
    starts = sorted({scored.held(window).start for window in windows})
    scored.faulty = np.concatenate([critical(s) for s in np.split(faulty, starts)])
    return scored


def _since(scored: ScoredSamples, broken: Constraint, rise: int) -> ScoredSamples:
    """The rise's samples. If it is too short to show their tail, earlier ones are moved with it."""
    needed = 2 * calibration.samples_needed(broken.error_share or 1, CONFIDENCE)
    scored, name = scored.latest(broken, max(rise, needed)), ("normal", "faulty")[broken.kind.truth]
    scores = getattr(scored, name)
    if rise >= min(needed // 2, len(scores)):
        return scored.latest(broken, rise)
    with np.errstate(invalid="ignore"):
        shift = np.nan_to_num(np.median(scores[-rise:]) - np.median(scores[:-rise]))
        moved: Any = {name: np.append(scores[:-rise] + shift, scores[-rise:])}
    return replace(scored, **moved)


def suggest(
    scored: ScoredSamples, broken: Constraint, rise: int
) -> tuple[float, float, float] | None:
    """A threshold with its FAR and MAR, for a class that has been worse for `rise` samples.

    None if it is no better than today's, or would break any limit.
    """
    spec, truth = scored.spec, broken.kind.truth
    scored = _since(scored, broken, rise)
    threshold = recommender.recommend(scored, spec.limits_on(truth), CONFIDENCE, True).threshold
    if not math.isfinite(threshold) or recommender.broken_by(scored, threshold):
        return None
    new, now = (scored.curve.counts(each) for each in (threshold, spec.threshold or 0.0))
    if (new.fp >= now.fp) if truth == NORMAL else (new.fn >= now.fn):
        return None
    on_faults = broken if truth == FAULTY else spec.tightest(FAULTY)
    judged = scored.judged_by(on_faults) if on_faults else scored.faulty
    mar = share(int((judged < alarm.turn_on_levels(spec, threshold)).sum()), len(judged))
    return threshold, math.nan if new.far is None else new.far, math.nan if mar is None else mar
