"""The report's figures for fault windows, faults and totals."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from farwatch.core import bursts
from farwatch.core.rates import Confusion, share
from farwatch.core.specs import DAY, NEVER, SECOND
from farwatch.core.tables import NONE
from farwatch.engine import shapes
from farwatch.formats.names import natural_key
from farwatch.formats.times import Clock

_RATES = ("far", "fdr", "mar", "specificity", "precision", "accuracy", "f1")


class Classes(NamedTuple):
    normal: bursts.Sample
    faulty: bursts.Sample

    @property
    def counts(self) -> Confusion:
        normal, faulty = self
        tp, tn = faulty.samples - faulty.errors, normal.samples - normal.errors
        return Confusion(tp=tp, fp=normal.errors, fn=faulty.errors, tn=tn)

    def total(self) -> shapes.Total:
        counts = self.counts
        rates = {name: getattr(counts, name) for name in _RATES}
        return cast(shapes.Total, counts._asdict() | rates)

    def rolling(self) -> shapes.Rolling:
        counts = self.counts
        return {"far": counts.far, "fdr": counts.fdr, "mar": counts.mar}

    def intervals(self) -> shapes.Intervals:
        far, mar = bursts.interval(self.normal), bursts.interval(self.faulty)
        return {
            "far": None if far is None else list(far),
            "fdr": None if mar is None else [1 - mar[1], 1 - mar[0]],
            "mar": None if mar is None else list(mar),
        }


def fault_windows(
    records: NDArray[Any], names: Sequence[str], clock: Clock
) -> list[shapes.FaultWindow]:
    is_open = records["end"] == NEVER
    starts, ends = clock.show(records["start"]), clock.show(np.where(is_open, 0, records["end"]))
    fields = ["fault", "end", "samples", "errors", "stretch_samples", "stretch_errors"]
    rows = records[[*fields, "delay_samples", "delay_ticks"]].tolist()
    return [
        {
            "fault": names[fault],
            "start": start,
            "end": None if end_ticks == NEVER else end,
            "tp": samples - errors,
            "fn": errors,
            "fdr": share(samples - errors, samples),
            "mar": share(errors, samples),
            "far_before": share(false_alarms, stretch),
            "delay_samples": None if delay == NONE else delay,
            "delay_seconds": None if delay == NONE or clock is Clock.NUMBERS else ticks / SECOND,
        }
        for start, end, (
            fault,
            end_ticks,
            samples,
            errors,
            stretch,
            false_alarms,
            delay,
            ticks,
        ) in zip(starts, ends, rows, strict=True)
    ]


def faults(records: NDArray[Any], names: Sequence[str]) -> list[shapes.Fault]:
    """From one stream's windows in time order. A sample in two of one name counts once."""
    sums: dict[str, list[int]] = {}
    counted: dict[int, tuple[int, int]] = {}
    fields = ["fault", "samples_before", "errors_before", "samples", "errors", "delay_samples"]
    for fault, first_sample, first_error, samples, errors, delay in records[fields].tolist():
        start = max(counted.get(fault, (0, 0)), (first_sample, first_error))
        end = counted[fault] = max(start, (first_sample + samples, first_error + errors))
        misses = end[1] - start[1]
        _add(sums, names[fault], (end[0] - start[0] - misses, misses, 1, delay != NONE))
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


def detection(
    windows: Sequence[shapes.FaultWindow], activations: int, normal_ticks: float
) -> shapes.Detection:
    samples = [w["delay_samples"] for w in windows if w["delay_samples"] is not None]
    seconds = [w["delay_seconds"] for w in windows if w["delay_seconds"] is not None]
    return {
        "windows": len(windows),
        "detected": len(samples),
        "detected_share": share(len(samples), len(windows)),
        "mean_delay_samples": share(sum(samples), len(samples)),
        "mean_delay_seconds": share(sum(seconds), len(seconds)),
        "false_activations": activations,
        "false_activations_per_day": share(activations, normal_ticks / DAY),
    }
