"""`calibrate --tune`: the delays, deadband and threshold that detect best within the limits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from farwatch.core import alarm, calibration, recommender
from farwatch.core.advice import is_on_or_off
from farwatch.core.curves import release_scores
from farwatch.core.metrics import NORMAL
from farwatch.core.recommender import Recommendation
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import Constraint, MonitorSpec
from farwatch.tuning.scores import Gathered

_ON_DELAYS, _OFF_DELAYS = (1, 2, 3, 5, 8, 15), (1, 3, 6, 12, 25, 50)
_DEADBANDS = 0.1, 0.25, 0.5, 0.75
"""As shares of the way from the threshold back to the usual score."""
_REFINED = 5
STEPS = len(_ON_DELAYS) * len(_OFF_DELAYS) + _REFINED * len(_DEADBANDS)
_NEARLY_AS_GOOD = 0.015
"""So much detection is given up to be rid of the false activations."""
_AS_GOOD = 0.001
_USUAL_BURST = 2

Part = Callable[[Gathered], ScoredSamples]
"""Picks the samples that the search may see."""


class Setting(NamedTuple):
    spec: MonitorSpec
    found: Recommendation
    broken: int
    detection: float
    """A mean of FDR and the share of windows caught."""
    activations: int


class Search:
    def __init__(
        self, monitor: Gathered, limits: Sequence[Constraint], confidence: float, independent: bool
    ) -> None:
        self._monitor, self._limits = monitor, limits
        self._confidence, self._independent = confidence, independent
        self._plain = replace(
            monitor.spec, on_delay=1, off_delay=1, on_wait=0, off_wait=0, deadband=0.0
        )
        self.is_ready_made = is_on_or_off(monitor.series.scores)

    def best(self, parts: Sequence[Part], on_step: Callable[[], None]) -> list[Setting | None]:
        """For each part of the samples, as if there were no others."""
        tried: list[list[Setting]] = [[] for _ in parts]
        for on in _ON_DELAYS:
            for off in _OFF_DELAYS:
                scored = self._monitor.under(replace(self._plain, on_delay=on, off_delay=off))
                for part, own in zip(parts, tried, strict=True):
                    own.append(self._try(part(scored)))
                    on_step()
        for part, own in zip(parts, tried, strict=True):
            usual = float(np.median(part(self._monitor.under(self._plain)).normal))
            for spec in list(self._with_deadbands(own, usual)):
                own.append(self._try(part(self._monitor.under(spec))))
                on_step()
        return [self._choose(own, part) for part, own in zip(parts, tried, strict=True)]

    def _with_deadbands(self, tried: list[Setting], usual: float) -> Iterator[MonitorSpec]:
        """For the best settings so far."""
        best = sorted(tried, key=lambda s: self._rank(s, tried[0]))[:_REFINED]
        for setting in () if self.is_ready_made else best:
            room = alarm.sign(setting.spec) * setting.found.threshold - usual
            for share in _DEADBANDS if 0 < room < math.inf else ():
                yield replace(setting.spec, deadband=float(f"{share * room:.2g}"))

    def _try(self, scored: ScoredSamples) -> Setting:
        found = recommender.exactly(scored, self._limits, self._confidence, self._independent)
        return self._at(scored, found._replace(threshold=0.5) if self.is_ready_made else found)

    def _at(self, scored: ScoredSamples, found: Recommendation) -> Setting:
        assert scored.events is not None
        level = alarm.turn_on_levels(scored.spec, found.threshold)
        peaks = scored.events.peaks
        # A window so long that false alarms at the limit would hit it anyway says little.
        sizes = np.array([window.samples for window in scored.windows])
        weights = np.exp(-self._limits[0].error_share * sizes / _USUAL_BURST)
        fdr = float(np.mean(scored.faulty >= level)) if len(scored.faulty) else 0.0
        detection = (fdr * len(sizes) + weights @ (peaks >= level)) / (
            len(sizes) + weights.sum() or 1
        )
        broken = recommender.broken_by(scored, found.threshold)
        # A limit on false alarms is never given up for detection.
        weight = sum(100 if c.kind.truth == NORMAL else 1 for c in broken)
        activations = np.count_nonzero(scored.onsets(level))
        return Setting(scored.spec, found, weight, float(detection), int(activations))

    def _rank(self, setting: Setting, plain: Setting) -> tuple[bool, int, float]:
        """Long holds make the log worth fewer samples, and must not cost much of the confidence."""
        is_unsure = setting.found.confidence < plain.found.confidence - 0.1 * (
            not plain.found.is_assured
        )
        return is_unsure and not self.is_ready_made, setting.broken, -setting.detection

    def _choose(self, tried: list[Setting], part: Part) -> Setting | None:
        plain, best = tried[0], list[Setting]()
        for setting in sorted(tried, key=lambda s: self._rank(s, plain)):
            if best and (
                self._rank(setting, plain)[:2] > self._rank(best[0], plain)[:2]
                or setting.detection < best[0].detection - _NEARLY_AS_GOOD
            ):
                break
            if setting is plain or self._lets_go(setting, part):
                best.append(setting)
        if not best or best[0].broken >= 100:
            return None
        enough = max(min(setting.activations for setting in best), plain.activations // 20)
        quiet = [setting for setting in best if setting.activations <= enough]
        quiet = [setting for setting in quiet if setting.detection >= quiet[0].detection - _AS_GOOD]
        chosen = min(quiet, key=lambda s: (s.spec.on_delay + s.spec.off_delay, s.spec.deadband))
        return self._raised(chosen, part(self._monitor.under(chosen.spec)))

    def _raised(self, setting: Setting, scored: ScoredSamples) -> Setting:
        """False alarms that buy no detection are not worth having, even within the limit."""
        if self.is_ready_made or not scored.windows:
            return setting
        best = setting
        for divisor in (2, 4, 8, 16):
            errors = int(self._limits[0].error_share * len(scored.normal) / divisor)
            threshold = calibration.threshold_allowing(scored.spec, NORMAL, scored.normal, errors)
            other = self._at(scored, setting.found._replace(threshold=threshold))
            is_higher = alarm.sign(scored.spec) * (threshold - setting.found.threshold) > 0
            is_as_good = other.detection >= setting.detection - _AS_GOOD
            if is_higher and is_as_good and other.broken <= setting.broken:
                best = other
        return best

    def _lets_go(self, setting: Setting, part: Part) -> bool:
        """Whether its false alarms would still be within the limit if each ran to its end.

        In short runs a fault or the end of the log cuts them off, which hides a latched alarm.
        """
        series, spec = self._monitor.series, setting.spec
        release = series.each(spec, release_scores)[series.truth == NORMAL]
        release = part(replace(self._monitor, normal=release)).normal
        ends = np.flatnonzero(release < alarm.turn_on_levels(spec, setting.found.threshold))
        waits = np.diff(ends, prepend=-1, append=len(release)).astype(float)
        usual_hold = float(waits @ waits) / 2 / len(release)
        allowed = self._limits[0].error_share * len(release)
        return (setting.activations + 1) * max(usual_hold, spec.off_delay) <= allowed
