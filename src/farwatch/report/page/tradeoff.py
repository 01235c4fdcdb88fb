"""The threshold view, from a random share of a monitor's scores that is bounded in size."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core import alarm, recommender
from farwatch.core.advice import Obstacle, advise
from farwatch.core.curves import CriticalScores, Curve
from farwatch.core.metrics import ERROR_RATES, FAULTY, NORMAL
from farwatch.core.monitor import Monitor
from farwatch.core.rates import Confusion
from farwatch.core.scored import UNIT_RANKS, ScoredSamples
from farwatch.core.specs import MonitorSpec
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine.align import Samples, groups
from farwatch.report import cautions, formatting
from farwatch.report.formatting import count, percent

CONFIDENCE = 0.95
_BINS = 60

Columns = tuple[NDArray[Any], ...]


class _Share:
    """Columns of one class's samples, in order. Whenever they are too many, a random half goes."""

    def __init__(self, *kinds: type) -> None:
        self._parts: list[Columns] = [tuple(np.empty(0, kind) for kind in kinds)]
        self._random, self._size, self._chance = np.random.default_rng(0), 0, 1.0
        self.samples = self.alarms = 0

    def add(self, columns: Columns, rows: NDArray[np.intp], alarms: int, most: int) -> None:
        self.samples, self.alarms = self.samples + len(rows), self.alarms + alarms
        self._keep(columns, rows, self._chance)
        while self._size > most or len(self._parts) > 1000:
            chance, columns = 0.5 if self._size > most else 1.0, self._joined()
            self._parts, self._size, self._chance = [], 0, self._chance * chance
            self._keep(columns, np.arange(len(columns[0])), chance)

    def _keep(self, columns: Columns, rows: NDArray[np.intp], chance: float) -> None:
        kept = rows if chance == 1 else rows[self._random.random(len(rows)) < chance]
        self._parts.append(tuple(column[kept] for column in columns))
        self._size += len(kept)

    def _joined(self) -> Columns:
        return tuple(map(np.concatenate, zip(*self._parts, strict=True)))

    def by_unit(self, places: NDArray[np.intp]) -> Columns:
        """Its first column holds the units, and is given as their places."""
        units, *others = self._joined()
        order = np.argsort(places[units], kind="stable")
        return places[units][order], *(column[order] for column in others)


class Tradeoff:
    def __init__(self, spec: MonitorSpec) -> None:
        self._spec = spec
        self._shares = (
            _Share(np.int32, float, np.int64),
            _Share(np.int32, float, np.int64, np.int64),
        )
        self._streams: dict[int, CriticalScores] = defaultdict(lambda: CriticalScores(spec))
        self._monitors: dict[int, Monitor] = {}

    def take(
        self,
        monitor: Monitor,
        samples: Samples,
        trace: NDArray[Any],
        most: int,
        first_unit: int = 0,
    ) -> None:
        """Where several engines have a part, each numbers its units from its own `first_unit`."""
        self._monitors[first_unit] = monitor
        good = np.flatnonzero(~np.isnan(samples.scores) & (samples.labels & ONLY_TRUTH == 0))
        units, scores = samples.units + first_unit, samples.scores
        if CriticalScores.has_memory(self._spec):
            scores = scores.copy()
            for unit, own in groups(units[good]) if len(good) else ():
                scores[good[own]] = self._streams[unit].take(
                    scores[good[own]], samples.times[good[own]]
                )
        else:
            scores = self._streams[0].take(scores, samples.times)
        columns = (units, scores, samples.times), (units, scores, trace["rank"], samples.times)
        for truth, share in enumerate(self._shares):
            rows = np.flatnonzero(trace["truth"] == truth)
            share.add(columns[truth], rows, int(np.count_nonzero(trace["alarm"][rows])), most)

    def view(self, units: Sequence[str | None], points: int) -> dict[str, Any]:
        scored, spec = self._scored(units), self._spec
        curve, (normal, faulty) = scored.curve, self._shares
        today = Confusion(
            *(faulty.alarms, normal.alarms),
            *(faulty.samples - faulty.alarms, normal.samples - normal.alarms),
        )
        used, total = len(scored.normal) + len(scored.faulty), normal.samples + faulty.samples
        # The classes may have been thinned by different amounts.
        prevalence = faulty.samples / total if normal.samples and faulty.samples else None
        on_normal, on_faulty = spec.tightest(NORMAL), spec.tightest(FAULTY)
        suggested, advice = _suggest(scored, prevalence)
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
            "most_far": on_normal and on_normal.error_share,
            "least_fdr": on_faulty and 1 - on_faulty.error_share,
            "curve": _curve(curve, prevalence, points) if prevalence else None,
            "scores": _histograms(curve),
            "are_critical": CriticalScores.has_memory(spec),
        }

    def _scored(self, units: Sequence[str | None]) -> ScoredSamples:
        places = np.argsort(np.argsort(np.array([unit or "" for unit in units], object)))
        (_, normal, normal_times), (own, faulty, ranks, times) = (
            s.by_unit(places) for s in self._shares
        )
        windows = []
        for first, monitor in self._monitors.items() if self._spec.constraints else ():
            totals = monitor.totals()
            for unit in monitor.started_units():
                place = int(places[first + unit])
                windows += [window.of_unit(place) for window in totals.scored_windows(unit)]
        return ScoredSamples(
            self._spec,
            normal,
            faulty,
            own * UNIT_RANKS + ranks,
            times,
            windows,
            normal_times=normal_times,
        )


def _suggest(scored: ScoredSamples, prevalence: float | None) -> tuple[dict[str, Any] | None, str]:
    spec, curve = scored.spec, scored.curve
    if spec.threshold is None:
        return None, "Its alarms are ready-made, so there is no threshold to choose."
    limits = recommender.leading_limits(scored)
    on_events = any(constraint.is_on_events for constraint in spec.constraints)
    rest = " Limits on events need every sample, so only `calibrate` weighs them." * on_events
    if isinstance(advice := advise(scored, limits, CONFIDENCE), Obstacle):
        return (
            None,
            rest.strip() if rest and not limits else f"No threshold is suggested: {advice.value}.",
        )
    held = f"{ERROR_RATES[limits[0].kind.truth].upper()} to {percent(limits[0].error_share)}"
    held += " after the grace time" * bool(limits[0].grace.size)
    threshold = advice.found.threshold
    counts = curve.counts(threshold)
    precision = curve.precision(np.array(counts.tp), np.array(counts.fp), prevalence)
    text = f"It holds {held} with {advice.found.confidence:.0%} confidence"
    if broken := recommender.broken_by(scored, threshold):
        text += f", but then it breaks: {'; '.join(map(formatting.limit, broken))}"
    warnings = cautions.drift(advice.trial, limits[0]), cautions.problem(advice, None)
    text += "".join(f". {w[0].upper()}{w[1:]}" for w in warnings if w)
    return _point(threshold, counts.far, counts.fdr, float(precision)), f"{text}.{rest}"


def _point(
    threshold: float | None, far: float | None, fdr: float | None, precision: float | None
) -> dict[str, Any]:
    return {
        "threshold": threshold,
        "far": far,
        "fdr": fdr,
        "precision": precision,
        "title": "ready-made" if threshold is None else formatting.threshold(threshold),
        "text": f"FAR {percent(far)}, FDR {percent(fdr)}",
    }


def _curve(curve: Curve, prevalence: float, points: int) -> dict[str, list[Any]]:
    normal, faulty, thresholds = curve.normal, curve.faulty, curve.some_thresholds(points)
    tp, fp = curve.alarms(thresholds)
    columns = {
        "far": fp / len(normal),
        "fdr": tp / len(faulty),
        "precision": curve.precision(tp, fp, prevalence),
    }
    shown = [formatting.threshold(curve.shortest(each)) for each in thresholds.tolist()]
    rates = {key: [float(f"{v:.5g}") for v in values.tolist()] for key, values in columns.items()}
    return {"threshold": shown, **rates}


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
