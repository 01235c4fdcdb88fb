"""The threshold view, from a random share of a monitor's scores that is bounded in size."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core import alarm, calibration
from farwatch.core.curves import CriticalScores, Curve, Scores
from farwatch.core.rates import Confusion
from farwatch.core.rules import tightest
from farwatch.core.specs import MonitorSpec
from farwatch.core.tables import FAULTY, NORMAL
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine.align import Samples, groups
from farwatch.report.words import count, percent

CONFIDENCE = 0.95
_BINS = 60


class _Share:
    """One class's critical scores in order. Whenever they are too many, a random half goes."""

    def __init__(self) -> None:
        self._parts: list[tuple[NDArray[Any], ...]] = [(np.empty(0), np.empty(0, np.int32))]
        self._random, self._size, self._chance = np.random.default_rng(0), 0, 1.0
        self.samples = self.alarms = 0

    def add(self, scores: Scores, units: NDArray[np.int32], alarms: int, most: int) -> None:
        self.samples, self.alarms = self.samples + len(scores), self.alarms + alarms
        self._keep(scores, units, self._chance)
        while self._size > most or len(self._parts) > 1000:
            chance = 0.5 if self._size > most else 1.0
            scores, units = map(np.concatenate, zip(*self._parts, strict=True))
            self._parts, self._size, self._chance = [], 0, self._chance * chance
            self._keep(scores, units, chance)

    def _keep(self, scores: Scores, units: NDArray[np.int32], chance: float) -> None:
        kept = slice(None) if chance == 1 else self._random.random(len(scores)) < chance
        self._parts.append((scores[kept], units[kept]))
        self._size += len(self._parts[-1][0])

    def by_unit(self, ranks: NDArray[np.intp]) -> Scores:
        scores, units = map(np.concatenate, zip(*self._parts, strict=True))
        ordered: Scores = scores[np.argsort(ranks[units], kind="stable")]
        return ordered


class Tradeoff:
    def __init__(self, spec: MonitorSpec) -> None:
        self._spec, self._shares = spec, (_Share(), _Share())
        self._streams: dict[int, CriticalScores] = defaultdict(lambda: CriticalScores(spec))

    def take(self, samples: Samples, trace: NDArray[Any], most: int) -> None:
        good = np.flatnonzero(~np.isnan(samples.scores) & (samples.labels & ONLY_TRUTH == 0))
        units, scores = samples.units[good], samples.scores[good]
        if CriticalScores.has_memory(self._spec):
            for unit, own in groups(units) if len(good) else ():
                scores[own] = self._streams[unit].take(scores[own])
        else:
            scores = self._streams[0].take(scores)
        truths, alarms = trace["truth"][good], trace["alarm"][good]
        for truth, share in enumerate(self._shares):
            rows = truths == truth
            share.add(scores[rows], units[rows], int(np.count_nonzero(alarms & rows)), most)

    def view(self, units: Sequence[str | None], points: int) -> dict[str, Any]:
        ranks = np.argsort(np.argsort(np.array([unit or "" for unit in units], object)))
        in_order = [share.by_unit(ranks) for share in self._shares]
        curve, spec = Curve(self._spec, *map(np.sort, in_order)), self._spec
        normal, faulty = self._shares
        today = Confusion(
            *(faulty.alarms, normal.alarms),
            *(faulty.samples - faulty.alarms, normal.samples - normal.alarms),
        )
        used, total = sum(map(len, in_order)), normal.samples + faulty.samples
        # The classes may have been thinned by different amounts.
        prevalence = faulty.samples / total if normal.samples and faulty.samples else None
        limits = {truth: float(c.error_limit) for truth, c in tightest(spec).items()}
        suggested, advice = self._suggest(curve, in_order, limits, prevalence)
        auc, precision = curve.auc, curve.average_precision(prevalence) if prevalence else None
        return {
            "basis": f"From all {count(total, 'sample')}."
            if used == total
            else f"Estimated from a random {used:,} of {count(total, 'sample')}.",
            "auc": "-" if auc is None else f"{auc:.4f}",
            "average_precision": "-" if precision is None else f"{precision:.4f}",
            "today": _point(spec.threshold, today.far, today.fdr, today.precision),
            "suggested": suggested,
            "advice": advice,
            "most_far": limits.get(NORMAL),
            "least_fdr": 1 - limits[FAULTY] if FAULTY in limits else None,
            "curve": _curve(curve, prevalence, points) if prevalence else None,
            "scores": _histograms(curve),
            "are_critical": CriticalScores.has_memory(spec),
        }

    def _suggest(
        self, curve: Curve, in_order: list[Scores], limits: dict[int, float], share: float | None
    ) -> tuple[dict[str, Any] | None, str]:
        if self._spec.threshold is None:
            return None, "Its alarms are ready-made, so there is no threshold to choose."
        if not limits or not limits[truth := min(limits)]:
            return None, "Give it a FAR or MAR limit above 0, and a threshold is suggested here."
        name, limit, scores = "MAR" if truth else "FAR", limits[truth], in_order[truth]
        inflation = calibration.inflation(truth, scores, limit) if len(scores) > 1 else 1.0
        allowed = calibration.errors_allowed(len(scores), limit, CONFIDENCE, inflation)
        if allowed < 0:
            return None, f"There are too few samples to hold {name} to {percent(limit)} for sure."
        exact = calibration.threshold_allowing(self._spec, truth, np.sort(scores), allowed)
        counts = curve.counts(threshold := curve.rounded(exact))
        precision = curve.precision(np.array(counts.tp), np.array(counts.fp), share)
        advice = f"It holds {name} to {percent(limit)} with {CONFIDENCE:.0%} confidence"
        if truth == NORMAL and (counts.mar or 0) > limits.get(FAULTY, 1):
            advice += f", but then MAR is above its limit of {percent(limits[FAULTY])}"
        return _point(threshold, counts.far, counts.fdr, float(precision)), f"{advice}."


def _point(
    threshold: float | None, far: float | None, fdr: float | None, precision: float | None
) -> dict[str, Any]:
    return {
        "threshold": threshold,
        "far": far,
        "fdr": fdr,
        "precision": precision,
        "title": "ready-made" if threshold is None else f"{threshold:.15g}",
        "text": f"FAR {percent(far)}, FDR {percent(fdr)}",
    }


def _curve(curve: Curve, prevalence: float, points: int) -> dict[str, list[float]]:
    normal, faulty, thresholds = curve.normal, curve.faulty, curve.some_thresholds(points)
    tp, fp = curve.alarms(thresholds)
    columns = {
        "threshold": thresholds,
        "far": fp / len(normal),
        "fdr": tp / len(faulty),
        "precision": curve.precision(tp, fp, prevalence),
    }
    return {key: [float(f"{v:.5g}") for v in values.tolist()] for key, values in columns.items()}


def _histograms(curve: Curve) -> dict[str, Any] | None:
    """The share of each class in common bins, which are logarithmic if a long tail needs that."""
    sign, threshold = alarm.sign(curve.spec), curve.spec.threshold or 0.0
    classes = [sign * s[np.abs(s) < 1e300] for s in (curve.normal, curve.faulty)]
    if not any(map(len, classes)):
        return None
    ends = [end for scores in classes if len(scores) for end in np.quantile(scores, [0.001, 0.999])]
    ends += [threshold] * (abs(threshold) < 1e300)
    low, high = min(ends), max(ends)
    is_log = bool(low > 0 and high > 100 * low)
    high = max(high, low + max(abs(low), 1) * 1e-9)
    edges = (np.geomspace if is_log else np.linspace)(low, high, _BINS + 1)
    normal, faulty = (
        (np.histogram(np.clip(s, low, high), edges)[0] / max(len(s), 1)).round(6).tolist()
        for s in classes
    )
    return {"edges": edges.tolist(), "is_log": is_log, "normal": normal, "faulty": faulty}
