"""From a score to an alarm: the threshold, the on and off delays and the deadband."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import Record, inlined
from farwatch.core.specs import MonitorSpec


@inlined
def step(header: Record, stream: Record, score: float) -> bool:
    """Advances the stream's alarm by one good score, and says whether it has just turned on."""
    was_on = stream.alarm
    level = header.stay_on_at if was_on else header.turn_on_at
    # Written without branches, since noisy scores cross the level at random.
    run = (stream.run + 1) * ((header.sign * score >= level) != was_on)
    switches = run >= (header.off_delay if was_on else header.on_delay)
    stream.alarm = was_on ^ switches
    stream.run = run * (not switches)
    return bool(switches & (not was_on))


def sign(spec: MonitorSpec) -> float:
    """The factor that makes a higher score a more alarming one."""
    return 1.0 if spec.alarm_when in ("above", "at_least") else -1.0


def levels(spec: MonitorSpec, thresholds: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each threshold, the least signed score that turns the alarm on, and that keeps it on."""
    turn_on = sign(spec) * np.asarray(thresholds, dtype=np.float64)
    stay_on = _decimal_difference(turn_on, spec.deadband) if spec.deadband else turn_on
    if spec.alarm_when in ("at_least", "at_most"):
        return turn_on, stay_on
    return _next_above(turn_on), _next_above(stay_on)


def _next_above(level: NDArray[np.float64]) -> NDArray[np.float64]:
    """No score is above infinity, and none compares as reaching NaN."""
    with np.errstate(over="ignore"):
        return np.where(level == np.inf, np.nan, np.nextafter(level, np.inf))


def _decimal_difference(values: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    """Subtracts to 14 digits, so that a score of 0.2 is exactly 0.1 back from 0.3."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (13 - np.floor(np.log10(np.maximum(np.abs(values), margin))))
        rounded = np.round((values - margin) * scale) / scale
    return np.minimum(values, np.where(np.isfinite(rounded), rounded, values - margin))
