"""From a score to an alarm: the threshold, the on and off delays and the deadband."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import inlined
from farwatch.core.specs import MonitorSpec
from farwatch.core.tables import Header, Stream


@inlined
def step(header: Header, stream: Stream, score: float, time: int) -> bool:
    """Advances the stream's alarm by one good score, and says whether it has just turned on."""
    was_on = stream.alarm
    # Written without branches, since noisy scores cross the level at random.
    run = (stream.run + 1) * ((header.sign * score >= level(header, stream)) != was_on)
    switches = run >= (header.off_delay if was_on else header.on_delay)
    if header.on_wait | header.off_wait:
        stream.run_since = time if run == 1 else stream.run_since
        switches &= time - stream.run_since >= (header.off_wait if was_on else header.on_wait)
    stream.alarm = was_on ^ switches
    stream.run = run * (not switches)
    return bool(switches & (not was_on))


@inlined
def level(header: Header, stream: Stream) -> float:
    """The least signed score that speaks for the alarm being on."""
    return float(header.stay_on_at if stream.alarm else header.turn_on_at)


def sign(spec: MonitorSpec) -> float:
    """The factor that makes a higher score a more alarming one."""
    return 1.0 if spec.alarm_when in ("above", "at_least") else -1.0


def is_inclusive(spec: MonitorSpec) -> bool:
    return spec.alarm_when in ("at_least", "at_most")


def turn_on_levels(spec: MonitorSpec, thresholds: Any) -> NDArray[np.float64]:
    """For each threshold, the least signed score that is past it."""
    return _least_past(spec, sign(spec) * np.asarray(thresholds, dtype=np.float64))


def stay_on_levels(spec: MonitorSpec, thresholds: Any) -> NDArray[np.float64]:
    """For each threshold, the least signed score that is not back from it."""
    signed = sign(spec) * np.asarray(thresholds, dtype=np.float64)
    return _least_past(spec, np.minimum(signed, _decimal_sum(signed, -spec.deadband)))


def with_deadband(spec: MonitorSpec, signed: NDArray[np.float64]) -> NDArray[np.float64]:
    """The reverse of `stay_on_levels`: the signed threshold at which each score is just back."""
    if not spec.deadband:
        return signed
    raised = _decimal_sum(signed, spec.deadband)
    # A score with more digits than the sum keeps may have been rounded to the wrong side.
    is_wrong = (signed >= stay_on_levels(spec, sign(spec) * raised)) != is_inclusive(spec)
    nudge = 2e-13 * np.maximum(np.abs(np.nan_to_num(raised)), spec.deadband)
    return np.where(is_wrong, raised + (-nudge if is_inclusive(spec) else nudge), raised)


def _least_past(spec: MonitorSpec, signed: NDArray[np.float64]) -> NDArray[np.float64]:
    if is_inclusive(spec):
        return signed
    with np.errstate(over="ignore"):  # no score is above infinity, and none reaches NaN
        return np.where(signed == np.inf, np.nan, np.nextafter(signed, np.inf))


def _decimal_sum(values: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    """Adds to 14 digits, so that a score of 0.2 is exactly 0.1 back from 0.3."""
    if not margin:
        return values
    with np.errstate(all="ignore"):
        scale = 10.0 ** (13 - np.floor(np.log10(np.maximum(np.abs(values), abs(margin)))))
        rounded = np.round((values + margin) * scale) / scale
    return np.where(np.isfinite(rounded), rounded, values + margin)
