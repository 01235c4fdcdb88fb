"""A recommended threshold with all that speaks against it, for `calibrate` and the page."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from farwatch.core import recommender, stability
from farwatch.core.curves import Scores
from farwatch.core.metrics import NORMAL
from farwatch.core.recommender import Recommendation
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import Constraint
from farwatch.core.stability import Episode


class Obstacle(Enum):
    """Why no threshold can be advised."""

    NO_LIMIT = "it has no limit on a rate or on events to choose a threshold for"
    ZERO_LIMIT = "no log can show a limit of 0 to hold"
    NO_SAMPLES = "the log has none of the samples that its limit judges"
    READY_MADE = "its scores are only on and off, so no threshold can help"
    ALWAYS_ON = "only an alarm that is always on would hold its limit, so no threshold can help"


class Trial(NamedTuple):
    """A threshold from the earlier half of the samples, and the later half."""

    threshold: float
    later: ScoredSamples
    drifts: bool


class Advice(NamedTuple):
    found: Recommendation
    trial: Trial | None
    episode: Episode | None
    is_deaf: bool
    """Whether it would alarm on no faulty sample."""


def advise(
    scored: ScoredSamples,
    limits: Sequence[Constraint],
    confidence: float,
    independent: bool = False,
) -> Advice | Obstacle:
    if not limits:
        return Obstacle.NO_LIMIT
    if not limits[0].error_limit:
        return Obstacle.ZERO_LIMIT
    found = recommender.recommend(scored, limits, confidence, independent)
    if not found.samples:
        return Obstacle.NO_SAMPLES
    if is_on_or_off(np.append(scored.normal, scored.faulty)):
        return Obstacle.READY_MADE
    counts = scored.curve.counts(found.threshold)
    if limits[0].kind.truth != NORMAL and (counts.far == 1 or not np.isfinite(found.threshold)):
        return Obstacle.ALWAYS_ON
    trial = None
    if both := stability.halves(scored, limits[0]):
        trial = try_later(
            *both, limits[0], recommender.recommend(both[0], limits, confidence, independent)
        )
    episode = stability.decisive_episode(scored, limits, found, confidence, independent)
    return Advice(found, trial, episode, is_deaf=counts.fdr == 0)


def try_later(
    early: ScoredSamples, late: ScoredSamples, held: Constraint, found: Recommendation
) -> Trial | None:
    if not found.samples:
        return None
    return Trial(found.threshold, late, stability.drifts(early, late, held, found))


def is_on_or_off(critical: Scores) -> bool:
    """A score that is always 0 may just be a quiet one, but nothing can be chosen for it either."""
    return bool(np.isin(np.abs(critical), (0, 1, np.inf)).all())
