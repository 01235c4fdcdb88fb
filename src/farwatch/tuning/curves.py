"""ROC and precision-recall curves, as data."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from farwatch.config import ConfigSource, load_config
from farwatch.config.values import proper_rate
from farwatch.core.alarm import sign
from farwatch.core.calibration import threshold_allowing
from farwatch.core.curves import Curve
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.errors import FarwatchError, suggest
from farwatch.replay import Data, Progress
from farwatch.tuning.scores import Gathered, gather


class Point(TypedDict):
    threshold: float | None
    """None stands for "always alarm"."""
    tp: int
    fp: int
    fn: int
    tn: int
    far: float | None
    fdr: float | None
    precision: float | None
    precision_at_prevalence: NotRequired[float | None]


class Summary(TypedDict):
    auc: float | None
    average_precision: float | None
    average_precision_at_prevalence: NotRequired[float | None]


class FaultCurve(Summary):
    fault: str


class MonitorCurve(Summary):
    monitor: str
    threshold: float | None
    """The config's."""
    faults: list[FaultCurve]
    points: list[Point]


class Roc(TypedDict):
    monitors: list[MonitorCurve]
    prevalence: float | None
    notes: list[str]


MOST_POINTS = 200_000
_LANDMARKS = (0, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25)


def roc(
    config: ConfigSource,
    data: Data,
    *,
    thresholds: Sequence[float] | None = None,
    prevalence: float | str | None = None,
    fault: str | None = None,
    brief: bool = False,
    shortest: bool = False,
    faults: Data = None,
    start: object = None,
    end: object = None,
    progress: Progress = lambda *_: None,
) -> Roc:
    """What `farwatch roc --json` gives.

    The points are the curve, up to `MOST_POINTS`, or the given `thresholds`, or with `brief` a few
    false alarm rates and the config's threshold. With `fault`, the curve is of that fault alone.
    The curve's thresholds are the scores themselves, or the `shortest` with the same counts.
    """
    prevalence = None if prevalence is None else proper_rate("prevalence", prevalence)
    gathered, notes = gather(load_config(config, faults=faults).within(start, end), data, progress)
    known = {m.fault_names[window.fault] for m in gathered for window in m.windows}
    if fault is not None and fault not in known:
        raise FarwatchError(f"there is no fault {fault!r}. {suggest(fault, sorted(known))}")
    monitors = [_describe(m, thresholds, prevalence, fault, brief, shortest) for m in gathered]
    return {"monitors": monitors, "prevalence": prevalence, "notes": notes}


def _describe(
    monitor: Gathered,
    thresholds: Sequence[float] | None,
    prevalence: float | None,
    fault: str | None,
    brief: bool,
    shortest: bool,
) -> MonitorCurve:
    curve, spec = monitor.curve, monitor.spec
    faults = {name: own for name, own in monitor.fault_curves() if fault in (None, name)}
    if fault is not None:
        curve = faults.get(fault) or Curve(spec, curve.normal, curve.faulty[:0])
    if thresholds is not None:
        chosen = np.array(thresholds, np.float64)
    elif brief:
        chosen = _landmarks(curve)
    else:
        chosen = curve.some_thresholds(MOST_POINTS)
        chosen = np.array(list(map(curve.shortest, chosen.tolist()))) if shortest else chosen
    return {
        "monitor": spec.name,
        "threshold": spec.threshold,
        **_summary(curve, prevalence),
        "faults": [{"fault": name, **_summary(own, prevalence)} for name, own in faults.items()],
        "points": _points(curve, chosen, prevalence),
    }


def _landmarks(curve: Curve) -> Any:
    truth, scores = (NORMAL, curve.normal) if len(curve.normal) else (FAULTY, curve.faulty)
    errors = {int(rate * len(scores)) for rate in _LANDMARKS if len(scores)}
    chosen = {curve.shortest(threshold_allowing(curve.spec, truth, scores, n)) for n in errors}
    if curve.spec.threshold is not None:
        chosen.add(curve.spec.threshold)
    return np.array(sorted(chosen, reverse=sign(curve.spec) > 0))


def _summary(curve: Curve, prevalence: float | None) -> Summary:
    summary: Summary = {"auc": curve.auc, "average_precision": curve.average_precision()}
    if prevalence is not None:
        summary["average_precision_at_prevalence"] = curve.average_precision(prevalence)
    return summary


def _points(curve: Curve, thresholds: Any, prevalence: float | None) -> list[Point]:
    tp, fp = curve.alarms(thresholds)
    faulty, normal = len(curve.faulty), len(curve.normal)
    with np.errstate(invalid="ignore"):
        columns = {
            "threshold": thresholds,
            "tp": tp,
            "fp": fp,
            "fn": faulty - tp,
            "tn": normal - fp,
        }
        columns |= {
            "far": fp / normal,
            "fdr": tp / faulty,
            "precision": curve.precision(tp, fp, None),
        }
    if prevalence is not None:
        columns["precision_at_prevalence"] = curve.precision(tp, fp, prevalence)
    lists = [_with_none_for_nan(column) for column in columns.values()]
    return [cast(Point, dict(zip(columns, row, strict=True))) for row in zip(*lists, strict=True)]


def _with_none_for_nan(column: NDArray[Any]) -> list[Any]:
    values: list[Any] = column.tolist()
    for index in np.flatnonzero(np.isnan(column)).tolist():
        values[index] = None
    return values
