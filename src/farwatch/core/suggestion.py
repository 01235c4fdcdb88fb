"""A better threshold for a confirmed alert, from the stream's recent scores."""

import math

import numpy as np
from numpy.typing import NDArray

from farwatch.core import calibration
from farwatch.core.curves import Curve, Scores, critical_scores
from farwatch.core.rules import truth_of
from farwatch.core.specs import Constraint, MonitorSpec
from farwatch.core.tables import NORMAL, RING_PADDING

CONFIDENCE = 0.9


def recent(ring: NDArray[np.float64], samples: int, most: int) -> Scores:
    """The last scores that a class's ring holds, oldest first."""
    size = len(ring) - RING_PADDING
    return ring[np.arange(samples - min(samples, size, most), samples) % size]


def suggest(
    spec: MonitorSpec, broken: Constraint, normal: Scores, faulty: Scores
) -> tuple[float, float, float] | None:
    """A threshold with its FAR and MAR on these scores. None if any would break another limit."""
    curve = Curve(spec, *(np.sort(critical_scores(spec, s)) for s in (normal, faulty)))
    truth = truth_of(broken)
    scores = curve.normal if truth == NORMAL else curve.faulty
    allowed = calibration.errors_allowed(len(scores), float(broken.error_limit), CONFIDENCE)
    exact = calibration.threshold_allowing(spec, truth, scores, max(allowed, 0))
    if not math.isfinite(exact):
        return None
    counts, threshold = curve.counts(exact), curve.rounded(exact)
    now = curve.counts(spec.threshold or 0.0)
    if (counts.fp >= now.fp) if truth == NORMAL else (counts.fn >= now.fn):
        return None
    rates = (counts.far, counts.mar)
    for constraint in spec.constraints:
        if constraint.metric != "delay" and (rates[truth_of(constraint)] or 0) > float(
            constraint.error_limit
        ):
            return None
    far, mar = (math.nan if rate is None else rate for rate in rates)
    return threshold, far, mar
