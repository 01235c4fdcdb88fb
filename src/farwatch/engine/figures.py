"""The report's figures for fault windows, faults and totals."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from farwatch.core import confidence
from farwatch.core.rates import Confusion, share
from farwatch.core.specs import DAY, NEVER, SECOND
from farwatch.core.tables import NONE, Window
from farwatch.engine import chance, shapes
from farwatch.formats.names import natural_key
from farwatch.formats.times import TimeKind


class Classes(NamedTuple):
    normal: confidence.ErrorCount
    faulty: confidence.ErrorCount

    @property
    def counts(self) -> Confusion:
        normal, faulty = self
        tp, tn = faulty.samples - faulty.errors, normal.samples - normal.errors
        return Confusion(tp=tp, fp=normal.errors, fn=faulty.errors, tn=tn)

    def intervals(self) -> shapes.Intervals:
        far, mar = confidence.interval(self.normal), confidence.interval(self.faulty)
        return {
            "far": None if far is None else list(far),
            "fdr": None if mar is None else [1 - mar[1], 1 - mar[0]],
            "mar": None if mar is None else list(mar),
        }


def total(c: Confusion) -> shapes.Total:
    return {
        "tp": int(c.tp),
        "fp": int(c.fp),
        "fn": int(c.fn),
        "tn": int(c.tn),
        "far": c.far,
        "fdr": c.fdr,
        "mar": c.mar,
        "specificity": c.specificity,
        "precision": c.precision,
        "accuracy": c.accuracy,
        "f1": c.f1,
    }


def fault_window(w: Window, names: Sequence[str], time_kind: TimeKind) -> shapes.FaultWindow:
    is_detected, is_warned = w.delay_samples != NONE, w.lead_samples != NONE
    return {
        "fault": names[w.fault],
        "start": time_kind.show_one(w.start),
        "end": None if w.end == NEVER else time_kind.show_one(w.end),
        "tp": w.samples - w.errors,
        "fn": w.errors,
        "fdr": share(w.samples - w.errors, w.samples),
        "mar": share(w.errors, w.samples),
        "far_before": share(w.stretch_errors, w.stretch_samples),
        "delay_samples": w.delay_samples if is_detected else None,
        "delay_seconds": w.delay_ticks / SECOND
        if is_detected and time_kind is TimeKind.DATES
        else None,
        "lead_samples": w.lead_samples if is_warned else None,
        "lead_seconds": w.lead_ticks / SECOND
        if is_warned and time_kind is TimeKind.DATES
        else None,
    }


def faults(windows: Sequence[Window], names: Sequence[str]) -> list[shapes.Fault]:
    """From one stream's windows in time order. A sample in two of one name counts once."""
    sums: dict[str, list[int]] = {}
    counted: dict[int, tuple[int, int]] = {}
    for w in windows:
        start = max(counted.get(w.fault, (0, 0)), (w.samples_before, w.errors_before))
        end = counted[w.fault] = max(
            start, (w.samples_before + w.samples, w.errors_before + w.errors)
        )
        misses = end[1] - start[1]
        _add(sums, names[w.fault], (end[0] - start[0] - misses, misses, 1, w.delay_samples != NONE))
    return _listed(sums)


def pooled_faults(parts: Iterable[shapes.Fault]) -> list[shapes.Fault]:
    sums: dict[str, list[int]] = {}
    for part in parts:
        _add(sums, part["fault"], (part["tp"], part["fn"], part["windows"], part["detected"]))
    return _listed(sums)


def _add(sums: dict[str, list[int]], name: str, values: Sequence[int]) -> None:
    sums[name] = [a + b for a, b in zip(sums.get(name, (0, 0, 0, 0)), values, strict=True)]


def _listed(sums: dict[str, list[int]]) -> list[shapes.Fault]:
    return [
        {
            "fault": name,
            "tp": tp,
            "fn": fn,
            "fdr": share(tp, tp + fn),
            "mar": share(fn, tp + fn),
            "windows": windows,
            "detected": detected,
        }
        for name, (tp, fn, windows, detected) in sorted(
            sums.items(), key=lambda item: (natural_key(item[0]), item[0])
        )
    ]


class Basis(NamedTuple):
    """What it takes to give the figures of streams together."""

    classes: Classes
    activations: confidence.ErrorCount
    normal_ticks: float
    windows: list[tuple[shapes.FaultWindow, chance.Luck, bool]]
    """Each with whether it has closed."""
    clusters: chance.Clusters

    @staticmethod
    def pooled(parts: Sequence[Basis]) -> Basis:
        return Basis(
            Classes(*(confidence.pooled([p.classes[truth] for p in parts]) for truth in range(2))),
            confidence.pooled([part.activations for part in parts]),
            math.fsum(part.normal_ticks for part in parts),
            [window for part in parts for window in part.windows],
            chance.Clusters(*([c for p in parts for c in p.clusters[kind]] for kind in range(2))),
        )


def detection(basis: Basis, activations: int) -> shapes.Detection:
    windows = [window for window, _, _ in basis.windows]

    def known(
        key: Literal["delay_samples", "delay_seconds", "lead_samples", "lead_seconds"],
    ) -> list[float]:
        return [value for window in windows if (value := window[key]) is not None]

    def mean(values: list[float]) -> float | None:
        return share(math.fsum(values), len(values))

    detected, warned, days = (
        len(known("delay_samples")),
        len(known("lead_samples")),
        basis.normal_ticks / DAY,
    )
    bounds, intervals = (
        confidence.interval(basis.activations) if days else None,
        basis.classes.intervals(),
    )
    far, fdr = intervals["far"], intervals["fdr"]
    is_above_far = bool(far and fdr and fdr[0] > far[1])
    return {
        "windows": len(windows),
        "detected": detected,
        "detected_share": share(detected, len(windows)),
        "mean_delay_samples": mean(known("delay_samples")),
        "mean_delay_seconds": mean(known("delay_seconds")),
        "false_activations": activations,
        "false_activations_per_day": share(activations, days),
        "false_activations_interval": [b * basis.activations.samples / days for b in bounds]
        if bounds
        else None,
        "missed": sum(
            is_closed and w["delay_samples"] is None for w, _, is_closed in basis.windows
        ),
        "detected_by_chance": math.fsum(luck.of_detection for _, luck, _ in basis.windows),
        "beats_chance": chance.beats(basis.clusters.detected, len(windows), is_above_far)
        if far
        else None,
        "warned": warned,
        "warned_by_chance": math.fsum(luck.of_warning for _, luck, _ in basis.windows),
        "mean_lead_seconds": mean(known("lead_seconds")),
        "lead_beats_chance": chance.is_beyond(basis.clusters.warned) if warned else None,
    }
