"""Every threshold at once: ROC and precision-recall curves.

A higher threshold never raises more alarms, even with delays and a deadband. So each sample has a
*critical score*, and it is in alarm exactly when that is past the threshold. With critical scores
in place of raw ones, counting at a threshold is a search in a sorted array.
"""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from farwatch.core import alarm
from farwatch.core.compiled import entry_point
from farwatch.core.rates import Confusion
from farwatch.core.specs import MonitorSpec

Scores = NDArray[np.float64]
Times = NDArray[np.int64]
_MOST_DECIMALS = 324


def critical_scores(spec: MonitorSpec, scores: Scores, times: Times) -> Scores:
    """For one stream's good scores in order. They are signed, so that higher is more alarming."""
    return CriticalScores(spec).take(scores, times)


def release_scores(spec: MonitorSpec, scores: Scores, times: Times) -> Scores:
    """An alarm that is on turns off at the samples where this is below its level."""
    most, _ = _least_of_run(-alarm.sign(spec) * scores, times, spec.off_delay, spec.off_wait)
    return alarm.with_deadband(spec, -most)


class CriticalScores:
    """The same for a stream that comes in parts."""

    def __init__(self, spec: MonitorSpec) -> None:
        self._spec, self._held = spec, -np.inf
        self._tail, self._tail_times = np.empty(0), np.empty(0, np.int64)

    @staticmethod
    def has_memory(spec: MonitorSpec) -> bool:
        delays = spec.on_delay - 1, spec.off_delay - 1, spec.on_wait, spec.off_wait
        return any((*delays, spec.deadband))

    def take(self, scores: Scores, times: Times) -> Scores:
        spec = self._spec
        signed = scores if alarm.sign(spec) > 0 else -scores
        if not self.has_memory(spec) or not len(signed):
            return signed
        known, signed = len(self._tail), np.append(self._tail, signed)
        times = np.append(self._tail_times, times)
        least, on_from = _least_of_run(signed, times, spec.on_delay, spec.on_wait)
        most, off_from = _least_of_run(-signed, times, spec.off_delay, spec.off_wait)
        critical = _latch(least[known:], alarm.with_deadband(spec, -most[known:]), self._held)
        kept = slice(max(min(on_from, off_from), 0), None)
        self._tail, self._tail_times = signed[kept].copy(), times[kept].copy()
        self._held = critical[-1]
        return critical


@entry_point
def _least_of_run(values: Scores, times: Times, size: int, wait: int) -> tuple[Scores, int]:
    """The least in the shortest run up to each value that has this size and lasts this long.

    It is minus infinity where there is no such run yet. Also gives where the last run begins.
    """
    least, rising = np.full(len(values), -np.inf), np.empty(len(values), np.int64)
    head, tail, first = 0, 0, -1
    for at in range(len(values)):
        while tail > head and values[rising[tail - 1]] >= values[at]:
            tail -= 1
        rising[tail], tail = at, tail + 1
        while first + size <= at and times[first + 1] <= times[at] - wait:
            first += 1
        while rising[head] < first:
            head += 1
        if first >= 0:
            least[at] = values[rising[head]]
    return least, first


@entry_point
def _latch(turns_on: Scores, stays_on: Scores, held: float) -> Scores:
    critical = np.empty(len(turns_on))
    for index in range(len(critical)):
        critical[index] = held = max(turns_on[index], min(held, stays_on[index]))
    return critical


class Curve:
    """From the critical scores of each class, sorted."""

    def __init__(self, spec: MonitorSpec, normal: Scores, faulty: Scores) -> None:
        self.spec, self.normal, self.faulty = spec, normal, faulty

    def alarms(self, thresholds: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """True and false positives at each threshold. NaN stands for "always alarm"."""
        levels = np.where(
            np.isnan(thresholds), -np.inf, alarm.turn_on_levels(self.spec, thresholds)
        )
        tp = len(self.faulty) - np.searchsorted(self.faulty, levels)
        return tp, len(self.normal) - np.searchsorted(self.normal, levels)

    def counts(self, threshold: float) -> Confusion:
        tp, fp = map(int, self.alarms(threshold))
        return Confusion(tp, fp, len(self.faulty) - tp, len(self.normal) - fp)

    def shortest(self, threshold: float) -> float:
        """The nearest number with as few decimals as give exactly the same counts."""
        if not math.isfinite(threshold):
            return threshold
        sign, is_inclusive = alarm.sign(self.spec), alarm.is_inclusive(self.spec)
        signed = sign * threshold
        low, high = self._neighbours(signed, "left" if is_inclusive else "right")
        for decimals in range(_MOST_DECIMALS):
            nearest, step = round(signed, decimals), 10.0**-decimals
            for number in (
                nearest,
                round(nearest + math.copysign(step, signed - nearest), decimals),
            ):
                if (low < number <= high) if is_inclusive else (low <= number < high):
                    return sign * number + 0.0
        return threshold

    def _neighbours(self, signed: float, side: Literal["left", "right"]) -> tuple[float, float]:
        """The scores on either side. Past the last one, a threshold stays close to it."""
        low, high, least, most = -math.inf, math.inf, math.inf, -math.inf
        for scores in (self.normal, self.faulty):
            at = int(scores.searchsorted(signed, side))
            low = max(low, scores.item(at - 1)) if at else low
            high = min(high, scores.item(at)) if at < len(scores) else high
            if len(scores):
                least, most = min(least, scores.item(0)), max(most, scores.item(-1))
        reach = (most - least) / 50 if 0 < most - least < math.inf else max(abs(signed), 1.0)
        return (
            signed - reach if low == -math.inf else low,
            signed + reach if high == math.inf else high,
        )

    def thresholds(self) -> Scores:
        """One for each point of the curve, from never to always in alarm."""
        merged = np.sort(np.concatenate([self.normal, self.faulty]), kind="stable")[::-1]
        values = merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]]
        if len(values) and alarm.is_inclusive(self.spec):
            never = [np.nextafter(values[0], np.inf)] if values[0] < np.inf else []
            values = np.append(never, np.where(values == -np.inf, np.nan, values))
        else:
            values = np.append(values, np.nan)
        signed: Scores = alarm.sign(self.spec) * values + 0.0
        return signed

    def some_thresholds(self, most: int) -> Scores:
        """All, or about so many: evenly over each class, and closer in the tails that matter."""
        if sum(np.count_nonzero(s[1:] != s[:-1]) + 1 for s in (self.normal, self.faulty)) <= most:
            return self.thresholds()

        def spread(scores: Scores) -> Scores:
            ends = 1, max(len(scores), 1), most // 4
            ranks = np.unique(np.append(np.linspace(*ends), np.geomspace(*ends)).round())
            chosen: Scores = scores[ranks.astype(np.intp)[: len(scores)] - 1]
            return chosen

        return Curve(self.spec, spread(self.normal[::-1])[::-1], spread(self.faulty)).thresholds()

    @cached_property
    def _normal_below(self) -> NDArray[np.intp]:
        return np.searchsorted(self.normal, self.faulty)

    @property
    def auc(self) -> float | None:
        """The chance that a faulty sample outscores a normal one, with ties as half."""
        if not (pairs := len(self.normal) * len(self.faulty)):
            return None
        not_above = np.searchsorted(self.normal, self.faulty, side="right")
        return int(self._normal_below.sum() + not_above.sum()) / (2 * pairs)

    def average_precision(self, prevalence: float | None = None) -> float | None:
        """The mean precision at the faulty samples' own scores."""
        if not len(self.faulty) or not (len(self.normal) or prevalence is None):
            return None
        tp = len(self.faulty) - np.searchsorted(self.faulty, self.faulty)
        return float(self.precision(tp, len(self.normal) - self._normal_below, prevalence).mean())

    def precision(self, tp: NDArray[Any], fp: NDArray[Any], prevalence: float | None) -> Scores:
        """As it would be if this share of samples were faulty. NaN where nothing alarms."""
        with np.errstate(invalid="ignore"):
            if prevalence is not None:
                tp, fp = (
                    prevalence * tp / len(self.faulty),
                    (1 - prevalence) * fp / len(self.normal),
                )
            result: Scores = tp / (tp + fp)
        return result

    def slope(self, threshold: float) -> float | None:
        """FDR gained for each unit of FAR near the threshold: the likelihood ratio there."""
        if not (len(self.normal) and len(self.faulty)):
            return None
        # The band reaches far enough to hold some samples of whichever class is thinner here.
        level, band = alarm.turn_on_levels(self.spec, threshold), []
        for scores in (self.normal, self.faulty):
            rank = int(np.searchsorted(scores, level))
            reach = max(10, min(rank, len(scores) - rank) // 2)
            ends = scores[[max(rank - reach, 0), min(rank + reach, len(scores) - 1)]]
            band.append((min(rank, len(scores) - rank), *ends))
        _, low, high = min((b for b in band if b[0]), default=band[0])
        normal, faulty = (
            (np.searchsorted(s, high, side="right") - np.searchsorted(s, low)) / len(s)
            for s in (self.normal, self.faulty)
        )
        return float(faulty / normal) if normal else None
