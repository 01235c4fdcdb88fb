"""The one recommender of thresholds, for `calibrate`, the page and confirmed alerts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from farwatch.core import alarm, calibration
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import Constraint, MonitorSpec


class Recommendation(NamedTuple):
    threshold: float
    """NaN if there are no samples."""
    samples: int
    inflation: float
    """How many of the samples are worth one independent one."""
    is_assured: bool
    """False if the samples are too few for the confidence. The threshold then allows no error."""


def leading_limits(spec: MonitorSpec) -> list[Constraint]:
    """Those that a threshold is chosen for: on normal samples or, with no FAR limit, on faults."""
    return next((spec.limits_on(truth) for truth in (NORMAL, FAULTY) if spec.tightest(truth)), [])


def recommend(
    scored: ScoredSamples,
    limits: Sequence[Constraint],
    confidence: float,
    independent: bool = False,
) -> Recommendation:
    """The threshold that holds these limits on one class at the least cost to the other class.

    The first limit is a rate. Each rate holds with this confidence, as far as its samples allow.
    Every limit also holds on the samples themselves.
    """
    first, *others = (_assure(scored, c, confidence, independent) for c in limits if c.kind.is_rate)
    edges = [other.threshold for other in others if other.is_assured]
    edges += filter(math.isfinite, (_edge(scored, constraint) for constraint in limits))
    threshold = _safest(scored, limits[0], [first.threshold, *edges])
    return first._replace(threshold=scored.curve.shortest(threshold)) if first.samples else first


def just_meeting(scored: ScoredSamples, constraint: Constraint) -> float:
    """The threshold that only just meets the constraint on these samples."""
    return scored.curve.shortest(_edge(scored, constraint))


def broken_by(scored: ScoredSamples, threshold: float) -> list[Constraint]:
    """The monitor's constraints that the threshold breaks on these samples."""
    level = alarm.turn_on_levels(scored.spec, threshold)

    def is_broken(constraint: Constraint) -> bool:
        wrong = constraint.kind.truth == NORMAL
        return any(
            np.count_nonzero((scores >= level) == wrong) > allowed
            for scores, allowed in scored.groups(constraint)
        )

    return list(filter(is_broken, (c for c in scored.spec.constraints if not c.is_on_events)))


def _assure(
    scored: ScoredSamples, constraint: Constraint, confidence: float, independent: bool
) -> Recommendation:
    scores, truth = scored.judged_by(constraint), constraint.kind.truth
    limit = constraint.error_share
    if not len(scores):
        return Recommendation(math.nan, 0, 1.0, is_assured=False)
    inflation = 1.0 if independent else calibration.inflation(truth, scores, limit)
    allowed = calibration.errors_allowed(len(scores), limit, confidence, inflation)
    threshold = calibration.threshold_allowing(scored.spec, truth, scores, max(allowed, 0))
    return Recommendation(threshold, len(scores), inflation, is_assured=allowed >= 0)


def _edge(scored: ScoredSamples, constraint: Constraint) -> float:
    """NaN if no threshold makes a difference to the constraint."""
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
