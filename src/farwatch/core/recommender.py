"""The one recommender of thresholds, for `calibrate`, the page and confirmed alerts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from farwatch.core import alarm, calibration
from farwatch.core.metrics import ACTIVATIONS, FAULTY, NORMAL
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import Constraint


class Recommendation(NamedTuple):
    threshold: float
    """NaN if there are no samples."""
    samples: int
    inflation: float
    """How many of the samples are worth one independent one."""
    is_assured: bool
    """False if the samples are too few for the confidence. The threshold then allows no error."""
    confidence: float = 0.0
    """The one that was asked for, or the less that the samples support."""


def leading_limits(scored: ScoredSamples) -> list[Constraint]:
    """Those that a threshold is chosen for: on normal samples or, with none, on faults."""
    for truth in (NORMAL, FAULTY):
        on_events = [c for c in scored.limits() if c.is_on_events and c.kind.truth == truth]
        if own := [*scored.spec.limits_on(truth), *on_events]:
            own.sort(key=lambda constraint: constraint.kind.is_delay)
            if not own[0].kind.is_delay:
                return own
    return []


def recommend(
    scored: ScoredSamples,
    limits: Sequence[Constraint],
    confidence: float,
    independent: bool = False,
) -> Recommendation:
    """The threshold that holds these limits on one class at the least cost to the other class.

    The first limit is no delay. Each that is none holds with this confidence, as far as its samples
    allow. Every limit also holds on the samples themselves.
    """
    found = exactly(scored, limits, confidence, independent)
    if not found.samples:
        return found
    return found._replace(threshold=scored.curve.shortest(found.threshold))


def exactly(
    scored: ScoredSamples, limits: Sequence[Constraint], confidence: float, independent: bool
) -> Recommendation:
    """The same with all of the threshold's digits, which spares sorting the samples."""
    first, *others = (
        _assure(scored, c, confidence, independent) for c in limits if not c.kind.is_delay
    )
    edges = [other.threshold for other in others if other.is_assured]
    edges += filter(math.isfinite, (_edge(scored, constraint) for constraint in limits))
    return first._replace(threshold=_safest(scored, limits[0], [first.threshold, *edges]))


def just_meeting(scored: ScoredSamples, constraint: Constraint) -> float:
    """The threshold that only just meets the constraint on these samples."""
    return scored.curve.shortest(_edge(scored, constraint))


def broken_by(scored: ScoredSamples, threshold: float) -> list[Constraint]:
    """The monitor's constraints that the threshold breaks on these samples."""
    level = alarm.turn_on_levels(scored.spec, threshold)

    def is_broken(constraint: Constraint) -> bool:
        if constraint.kind.follows == ACTIVATIONS:
            onsets = np.count_nonzero(scored.errors(constraint, float(level)))
            return bool(onsets > _allowed_onsets(scored, constraint))
        wrong = constraint.kind.truth == NORMAL
        return any(
            np.count_nonzero((scores >= level) == wrong) > allowed
            for scores, allowed in scored.groups(constraint)
        )

    return list(filter(is_broken, scored.limits()))


def _allowed_onsets(scored: ScoredSamples, constraint: Constraint) -> int:
    return int(scored.error_share(constraint) * len(scored.normal) + 1e-9)


def _allowing(scored: ScoredSamples, constraint: Constraint, errors: int) -> float:
    scores, spec = scored.judged_by(constraint), scored.spec
    if constraint.kind.follows == ACTIVATIONS and scored.events:
        return calibration.threshold_allowing_onsets(spec, scored.events.before, scores, errors)
    return calibration.threshold_allowing(spec, constraint.kind.truth, scores, errors)


def _assure(
    scored: ScoredSamples, constraint: Constraint, confidence: float, independent: bool
) -> Recommendation:
    scores, truth = scored.judged_by(constraint), constraint.kind.truth
    limit, inflation = scored.error_share(constraint), 1.0
    if not len(scores):
        return Recommendation(math.nan, 0, 1.0, is_assured=False)
    if constraint.kind.follows == ACTIVATIONS and not independent:
        # As for a rate, a wider tail shows the clusters.
        wider = _allowing(scored, constraint, max(int(1.5 * limit * len(scores)), 30))
        level = float(alarm.turn_on_levels(scored.spec, wider))
        inflation = calibration.burstiness(scored.errors(constraint, level))
    elif not independent:
        inflation = calibration.inflation(truth, scores, limit)
    allowed = calibration.errors_allowed(len(scores), limit, confidence, inflation)
    if allowed < 0:
        confidence = calibration.confidence_in(0, len(scores), limit, inflation)
    threshold = _allowing(scored, constraint, max(allowed, 0))
    return Recommendation(threshold, len(scores), inflation, allowed >= 0, confidence)


def _edge(scored: ScoredSamples, constraint: Constraint) -> float:
    """NaN if no threshold makes a difference to the constraint."""
    if constraint.kind.follows == ACTIVATIONS:
        most = _allowed_onsets(scored, constraint)
        return _allowing(scored, constraint, most) if len(scored.normal) else math.nan
    edges = [
        calibration.threshold_allowing(scored.spec, constraint.kind.truth, scores, allowed)
        for scores, allowed in scored.groups(constraint)
        if 0 <= allowed < len(scores)
    ]
    return _safest(scored, constraint, edges) if edges else math.nan


def _safest(scored: ScoredSamples, constraint: Constraint, thresholds: list[float]) -> float:
    """The one that makes the fewest errors in the constraint's class."""
    higher_is_safer = (constraint.kind.truth == NORMAL) == (alarm.sign(scored.spec) > 0)
    return max(thresholds) if higher_is_safer else min(thresholds)
