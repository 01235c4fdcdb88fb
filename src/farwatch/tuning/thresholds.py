"""`calibrate`: the threshold that holds one error rate to its limit, and what that costs."""

from collections.abc import Iterator
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from farwatch.config import ConfigSource
from farwatch.core import alarm, calibration
from farwatch.core.rates import share
from farwatch.core.rules import tightest, truth_of
from farwatch.core.specs import SECOND, Constraint, Per, Span
from farwatch.core.tables import FAULTY, NORMAL
from farwatch.errors import FarwatchError, InputError
from farwatch.replay import Progress
from farwatch.tuning.scores import Data, Gathered, Window, gather, members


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
    far: float | None = None,
    mar: float | None = None,
    confidence: float = 0.95,
    independent: bool = False,
    progress: Progress = lambda *_: None,
) -> Calibration:
    """What `farwatch calibrate --json` gives. Without `far` or `mar`, the config's limits apply."""
    if far is not None and mar is not None:
        raise FarwatchError("hold either FAR or MAR to a limit, not both")
    for name, value in (("far", far), ("mar", mar), ("confidence", confidence)):
        if value is not None and not 0 < value < 1:
            raise FarwatchError(f"{name} must lie between 0 and 1, and {value:g} does not")
    gathered, notes = gather(config, data, progress)
    asked = (NORMAL, far) if far else (FAULTY, mar) if mar else None
    monitors = [_Calibrator(m, confidence, independent).run(asked) for m in gathered]
    return {"monitors": monitors, "confidence": confidence, "notes": notes}


class _Calibrator:
    def __init__(self, monitor: Gathered, confidence: float, independent: bool) -> None:
        self._monitor, self._spec = monitor, monitor.spec
        self._confidence, self._independent = confidence, independent

    def run(self, asked: tuple[int, float] | None) -> Calibrated:
        rates = [c for c in self._spec.constraints if c.metric != "delay"]
        limits = tightest(self._spec)
        if asked is not None:
            truth = asked[0]
            choice, samples, inflation = self._choose(*asked, Span(0))
        elif limits:
            truth = min(limits)
            choice, samples, inflation = self._choose_for(limits[truth])
        else:
            raise FarwatchError(
                f"monitor {self._spec.name!r} has no FAR or MAR limit. Give --far or --mar."
            )

        alarms = self._monitor.faulty >= alarm.turn_on_levels(self._spec, choice["threshold"])
        broken = [c for c in self._spec.constraints if self._is_broken(c, choice, alarms)]
        alternative = None
        if other := next((c for c in broken if c in rates and truth_of(c) != truth), None):
            alternative = self._nearest(other)
        delays = [delay for w in self._monitor.windows if (delay := self._delay(w, alarms))]
        seconds = sum(ticks for _, ticks in delays) / SECOND
        return {
            "monitor": self._spec.name,
            **choice,
            "feasible": not broken,
            "breaks": [constraint.name for constraint in broken],
            "alternative": alternative,
            "slope": self._monitor.curve.slope(choice["threshold"]),
            "windows": len(self._monitor.windows),
            "detected": len(delays),
            "mean_delay_samples": share(sum(samples for samples, _ in delays), len(delays)),
            "mean_delay_seconds": share(seconds, len(delays)) if self._monitor.has_dates else None,
            "samples": samples,
            "effective_samples": round(samples / inflation),
        }

    def _choose_for(self, constraint: Constraint) -> tuple[Choice, int, float]:
        return self._choose(truth_of(constraint), float(constraint.error_limit), constraint.grace)

    def _choose(self, truth: int, limit: float, grace: Span) -> tuple[Choice, int, float]:
        scores = self._monitor.normal
        if truth == FAULTY:
            scores = self._monitor.faulty[self._past_grace(self._monitor.windows, grace)]
        name, kind = self._spec.name, "faulty" if truth else "normal"
        if not limit:
            raise InputError(
                f"monitor {name!r}: no log can show a limit of 0 to hold. Give --far or --mar."
            )
        inflation = 1.0
        if not self._independent and len(scores) > 1:
            inflation = calibration.inflation(truth, scores, limit)
        allowed = calibration.errors_allowed(len(scores), limit, self._confidence, inflation)
        if allowed < 0:
            needed, least = (
                calibration.samples_needed(limit, self._confidence, i) for i in (inflation, 1)
            )
            bursts = f" ({least} would do if they were independent)" if needed > least else ""
            raise InputError(
                f"monitor {name!r} has {len(scores)} {kind} samples, and {needed} are needed"
                f"{bursts} to hold {'MAR' if truth else 'FAR'} to {100 * limit:g}% with "
                f"{100 * self._confidence:g}% confidence. Use a longer log or a lower --confidence."
            )
        threshold = calibration.threshold_allowing(self._spec, truth, np.sort(scores), allowed)
        return self._choice(truth, limit, threshold), len(scores), inflation

    def _choice(self, truth: int, limit: float, threshold: float) -> Choice:
        counts = self._monitor.curve.counts(threshold)
        held: Literal["far", "mar"] = "mar" if truth else "far"
        return {
            "held": held,
            "limit": limit,
            "threshold": threshold,
            "far": counts.far,
            "mar": counts.mar,
        }

    def _nearest(self, constraint: Constraint) -> Choice:
        """The threshold that just meets the constraint on this log."""
        truth, monitor = truth_of(constraint), self._monitor
        parts = (
            [monitor.normal]
            if truth == NORMAL
            else [monitor.faulty[g] for g in self._groups(constraint)]
        )
        edges = [
            calibration.threshold_allowing(
                self._spec, truth, np.sort(scores), int(constraint.error_limit * len(scores))
            )
            for scores in parts
            if len(scores)
        ]
        threshold = min(edges, key=lambda edge: alarm.sign(self._spec) * edge)
        return self._choice(truth, float(constraint.error_limit), threshold)

    def _is_broken(self, constraint: Constraint, choice: Choice, alarms: NDArray[np.bool_]) -> bool:
        if isinstance(limit := constraint.limit, Span):
            return any(self._is_late(window, alarms, limit) for window in self._monitor.windows)
        if constraint.metric == "far":
            return (choice["far"] or 0) > float(limit)
        return any(
            int((~alarms[group]).sum()) > constraint.error_limit * len(group)
            for group in self._groups(constraint)
        )

    def _groups(self, constraint: Constraint) -> Iterator[NDArray[np.intp]]:
        """The sets of faulty samples that the constraint judges apart."""
        every = self._monitor.windows
        if constraint.per == Per.FAULT:
            scopes = [windows for _, windows in self._monitor.by_fault()]
        else:
            scopes = [every] if constraint.per == Per.ALL else [[window] for window in every]
        return (self._past_grace(windows, constraint.grace) for windows in scopes)

    def _past_grace(self, windows: list[Window], grace: Span) -> NDArray[np.intp]:
        def judged(window: Window) -> slice:
            skipped = grace.size
            if grace.is_duration:
                times = self._monitor.faulty_times[window.samples]
                skipped = int(np.searchsorted(times, window.start + grace.size))
            return slice(
                min(window.samples.start + skipped, window.samples.stop), window.samples.stop
            )

        return members([judged(window) for window in windows])

    def _delay(self, window: Window, alarms: NDArray[np.bool_]) -> tuple[int, int] | None:
        """Samples and ticks."""
        if not (own := alarms[window.samples]).any():
            return None
        first = int(own.argmax())
        return first, int(self._monitor.faulty_times[window.samples][first]) - window.start

    def _is_late(self, window: Window, alarms: NDArray[np.bool_], limit: Span) -> bool:
        times = self._monitor.faulty_times[window.samples]
        ran_until = window.end or (times[-1] if len(times) else window.start)
        waited = self._delay(window, alarms) or (len(times), ran_until - window.start)
        return bool(waited[limit.is_duration] > limit.size)
