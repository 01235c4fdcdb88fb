"""`calibrate`: the threshold that holds one error rate to its limit, and what that costs."""

from fractions import Fraction
from typing import Literal, TypedDict

from farwatch.config import ConfigSource, load_config
from farwatch.config.values import proper_rate
from farwatch.core import alarm, calibration, recommender
from farwatch.core.metrics import ERROR_RATES
from farwatch.core.rates import share
from farwatch.core.recommender import Recommendation
from farwatch.core.specs import SECOND, Constraint, Span
from farwatch.errors import FarwatchError, InputError
from farwatch.replay import Data, Progress
from farwatch.tuning.scores import Gathered, gather


class Choice(TypedDict):
    held: Literal["far", "mar"]
    limit: float
    threshold: float
    far: float | None
    mar: float | None
    """Both as measured on the log."""


class Calibrated(Choice):
    monitor: str
    feasible: bool
    breaks: list[str]
    """The constraints that the threshold breaks."""
    alternative: Choice | None
    """Where FAR and MAR limits cannot both be met, the threshold that meets the other one."""
    slope: float | None
    windows: int
    detected: int
    mean_delay_samples: float | None
    mean_delay_seconds: float | None
    samples: int
    effective_samples: int


class Calibration(TypedDict):
    monitors: list[Calibrated]
    confidence: float
    notes: list[str]


def calibrate(
    config: ConfigSource,
    data: Data,
    *,
    far: float | str | None = None,
    mar: float | str | None = None,
    confidence: float | str = 0.95,
    independent: bool = False,
    faults: Data = None,
    start: object = None,
    end: object = None,
    progress: Progress = lambda *_: None,
) -> Calibration:
    """What `farwatch calibrate --json` gives. Without `far` or `mar`, the config's limits apply."""
    if far is not None and mar is not None:
        raise FarwatchError("hold either FAR or MAR to a limit, not both")
    far, mar = (v if v is None else proper_rate(n, v) for n, v in (("far", far), ("mar", mar)))
    confidence = proper_rate("confidence", confidence)
    gathered, notes = gather(load_config(config, faults=faults).within(start, end), data, progress)
    asked = [
        Constraint("asked", ERROR_RATES[truth], Fraction(str(limit)), Span(1))
        for truth, limit in enumerate((far, mar))
        if limit
    ]
    monitors = [_calibrate(monitor, asked, confidence, independent) for monitor in gathered]
    return {"monitors": monitors, "confidence": confidence, "notes": notes}


def _calibrate(
    monitor: Gathered, asked: list[Constraint], confidence: float, independent: bool
) -> Calibrated:
    name, limits = monitor.spec.name, asked or recommender.leading_limits(monitor.spec)
    if not limits:
        raise FarwatchError(f"monitor {name!r} has no FAR or MAR limit. Give --far or --mar.")
    held = limits[0]
    if not held.error_limit:
        raise InputError(
            f"monitor {name!r}: no log can show a limit of 0 to hold. Give --far or --mar."
        )
    found = recommender.recommend(monitor, limits, confidence, independent)
    if not found.is_assured:
        raise _too_few(name, held, found, confidence)

    broken, alternative = recommender.broken_by(monitor, found.threshold), None
    if other := next(
        (c for c in broken if c.kind.is_rate and c.kind.truth != held.kind.truth), None
    ):
        alternative = _choice(monitor, other, recommender.just_meeting(monitor, other))
    delays = _delays(monitor, found.threshold)
    seconds = sum(ticks for _, ticks in delays) / SECOND
    return {
        "monitor": name,
        **_choice(monitor, held, found.threshold),
        "feasible": not broken,
        "breaks": [constraint.name for constraint in broken],
        "alternative": alternative,
        "slope": monitor.curve.slope(found.threshold),
        "windows": len(monitor.windows),
        "detected": len(delays),
        "mean_delay_samples": share(sum(samples for samples, _ in delays), len(delays)),
        "mean_delay_seconds": share(seconds, len(delays)) if monitor.has_dates else None,
        "samples": found.samples,
        "effective_samples": round(found.samples / found.inflation),
    }


def _too_few(name: str, held: Constraint, found: Recommendation, confidence: float) -> InputError:
    limit, truth = held.error_share, held.kind.truth
    needed, least = (calibration.samples_needed(limit, confidence, i) for i in (found.inflation, 1))
    bursts = f" ({least} would do if they were independent)" if needed > least else ""
    return InputError(
        f"monitor {name!r} has {found.samples} {'faulty' if truth else 'normal'} samples, and "
        f"{needed} are needed{bursts} to hold {ERROR_RATES[truth].upper()} to {100 * limit:g}% "
        f"with {100 * confidence:g}% confidence. Use a longer log or a lower --confidence."
    )


def _choice(monitor: Gathered, held: Constraint, threshold: float) -> Choice:
    counts = monitor.curve.counts(threshold)
    return {
        "held": ERROR_RATES[held.kind.truth],
        "limit": held.error_share,
        "threshold": threshold,
        "far": counts.far,
        "mar": counts.mar,
    }


def _delays(monitor: Gathered, threshold: float) -> list[tuple[int, int]]:
    """Samples and ticks, for each window that the threshold detects."""
    alarms, delays = monitor.faulty >= alarm.turn_on_levels(monitor.spec, threshold), []
    for window in monitor.windows:
        if alarms[part := monitor.held(window)].any():
            first = int(alarms[part].argmax())
            delays.append((first, int(monitor.times[part][first]) - window.start))
    return delays
