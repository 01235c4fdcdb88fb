"""What speaks against a recommended threshold, in words."""

import numpy as np

from farwatch.core import alarm
from farwatch.core.advice import Advice, Trial
from farwatch.core.metrics import ACTIVATIONS
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import Constraint
from farwatch.report import formatting


def value_of(scored: ScoredSamples, held: Constraint, threshold: float) -> float | None:
    """The share of errors, or the false activations a day."""
    errors = scored.errors(held, float(alarm.turn_on_levels(scored.spec, threshold)))
    is_per_day = held.kind.follows == ACTIVATIONS and scored.events
    size = scored.events.days if is_per_day and scored.events else len(errors)
    return int(np.count_nonzero(errors)) / size if size else None


def shown(held: Constraint, value: float | None) -> str:
    if held.kind.follows == ACTIVATIONS:
        return f"{formatting.per_day(value)} false activations a day"
    return f"{'MAR' if held.kind.is_floor else held.kind.title} {formatting.percent(value)}"


def drift(trial: Trial | None, held: Constraint) -> str | None:
    if trial is None or not trial.drifts:
        return None
    later = shown(held, value_of(trial.later, held, trial.threshold))
    return (
        f"the rate drifts: a threshold from the first half of the log gives {later} on the second"
    )


def problem(advice: Advice, when: str | None) -> str | None:
    if advice.episode:
        without = formatting.threshold(advice.episode.threshold_without)
        return (
            f"one episode{f', {when},' if when else ''} has set the threshold, which would be "
            f"{without} without it"
        )
    if advice.is_deaf:
        return "within its limit it alarms on no faulty sample, so no threshold can help"
    return None
