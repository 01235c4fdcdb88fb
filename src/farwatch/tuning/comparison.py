"""`compare`: whether a detector is better than another, on the same rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from farwatch.config import ConfigSource, load_config
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.core.specs import DAY, NEVER, MonitorSpec
from farwatch.core.truth import ONLY_TRUTH
from farwatch.engine import Engine, Report, shapes
from farwatch.engine.engine import Job
from farwatch.errors import FarwatchError, suggest
from farwatch.formats import files
from farwatch.formats.times import TimeKind, ticks_of
from farwatch.replay import Data, Progress, replay
from farwatch.tuning.paired import BLOCKS, MANY_UNITS, Difference, difference, in_blocks

_WRONG_VERDICTS = 0.025
"""Among equal detectors. The figures that are weighed share it."""
_MANY_FAULTS = 0.1
"""Catching this share fewer is never simply better, even where it may be chance."""
_WORDS = {
    "detected_share": ("catches fewer faults", "catches more faults"),
    "far": ("has a lower FAR", "has a higher FAR"),
    "false_activations_per_day": ("has fewer false activations", "has more false activations"),
    "mar": ("has a lower MAR", "has a higher MAR"),
    "delay": ("is quicker", "is slower"),
}
"""For a difference below zero, and above."""

Verdict = Literal["better", "worse", "trade-off", "undecided"]


class Window(TypedDict):
    unit: str | None
    fault: str
    start: shapes.Time


class Comparison(TypedDict):
    monitor: str
    baseline: str
    verdict: Verdict
    sentence: str
    far: Difference
    mar: Difference
    false_activations_per_day: Difference
    detected_share: Difference
    delay: Difference
    """In seconds, or in samples where rows have no dates, over the faults that both caught."""
    weighed: list[str]
    windows: int
    only_monitor: list[Window]
    only_baseline: list[Window]


class Comparisons(TypedDict):
    comparisons: list[Comparison]
    has_dates: bool
    notes: list[str]


class _Normal(NamedTuple):
    """A monitor's normal samples, unit after unit."""

    places: NDArray[np.void]
    """The unit and the time, as bytes that sort."""
    alarms: NDArray[np.bool_]
    onsets: NDArray[np.bool_]
    days: NDArray[np.float64]

    def only(self, rows: NDArray[np.bool_]) -> _Normal:
        return _Normal(self.places[rows], self.alarms[rows], self.onsets[rows], self.days[rows])

    @property
    def units(self) -> NDArray[np.int64]:
        return self.places.view(">i8")[::2].astype(np.int64)


class _Collector:
    def start(self, engine: Engine) -> None:
        self._engine, self._parts = engine, defaultdict[str, list[Any]](list)
        engine.watch(self._take)

    def _take(self, batch: Sequence[Job]) -> None:
        for monitor, (times, units, labels, scores), trace in batch:
            good = ~np.isnan(scores) & (labels & ONLY_TRUTH == 0)
            columns = units, times, trace["truth"], trace["alarm"]
            self._parts[monitor.spec.name].append([column[good] for column in columns])

    def normal(self, name: str, has_dates: bool) -> _Normal:
        empty = [np.empty(0, kind) for kind in (np.int32, np.int64, np.int8, np.bool_)]
        columns = [np.concatenate(parts) for parts in zip(empty, *self._parts[name], strict=True)]
        order = np.argsort(columns[0], kind="stable")
        units, times, truth, alarms = (column[order] for column in columns)
        onsets = alarms & ~(np.roll(alarms, 1) & (np.diff(units, prepend=-1) == 0))
        steps = np.array([stream.mean_step for stream in self._engine.totals(name).streams])
        rank = np.argsort(np.argsort([unit or "" for unit in self._engine.units]))
        keys = np.column_stack([rank[units], times + NEVER]).astype(">i8").view("V16").ravel()
        rows = np.flatnonzero(truth == NORMAL)
        rows = rows[np.argsort(rank[units[rows]], kind="stable")]
        return _Normal(keys[rows], alarms[rows], onsets[rows], steps[units[rows]] / DAY * has_dates)


def compare(
    config: ConfigSource,
    data: Data,
    baseline: str,
    *,
    faults: Data = None,
    start: object = None,
    end: object = None,
    progress: Progress = lambda *_: None,
) -> Comparisons:
    """What `farwatch compare --json` gives: every other monitor against the baseline."""
    settings, collector = load_config(config, faults=faults).within(start, end), _Collector()
    logs = files.logs_of([data], settings.fault_file)
    engine = replay(settings, logs, progress, collector.start)
    report, specs = engine.report(), engine.context.specs()
    if baseline not in specs:
        raise FarwatchError(f"there is no monitor {baseline!r}. {suggest(baseline, specs)}")
    if len(specs) < 2:
        raise FarwatchError(f"{baseline!r} is the only monitor, so there is nothing to compare")
    has_dates = engine.context.time_kind is TimeKind.DATES
    theirs = collector.normal(baseline, has_dates), _windows(report, baseline)
    comparisons = [
        _compare(
            spec,
            specs[baseline],
            (collector.normal(name, has_dates), _windows(report, name)),
            theirs,
            has_dates,
        )
        for name, spec in specs.items()
        if name != baseline
    ]
    return {"comparisons": comparisons, "has_dates": has_dates, "notes": report["notes"]}


_Windows = dict[tuple[str | None, str, shapes.Time], shapes.FaultWindow]


def _windows(report: Report, monitor: str) -> _Windows:
    streams = (stream for stream in report["streams"] if stream["monitor"] == monitor)
    return {(s["unit"], w["fault"], w["start"]): w for s in streams for w in s["fault_windows"]}


def _compare(
    spec: MonitorSpec,
    baseline: MonitorSpec,
    own: tuple[_Normal, _Windows],
    theirs: tuple[_Normal, _Windows],
    has_dates: bool,
) -> Comparison:
    on_faults = [c for each in (spec, baseline) for c in each.limits_on(FAULTY)]
    weighed = ["detected_share", "far", "false_activations_per_day"]
    weighed += ["mar"] * any(c.kind.is_rate for c in on_faults)
    weighed += ["delay"] * any(c.kind.is_delay for c in on_faults)
    tail = _WRONG_VERDICTS / len(weighed) / 2
    keys = sorted(
        own[1].keys() & theirs[1].keys(), key=lambda k: (k[0] or "", ticks_of(k[2]), k[1])
    )
    pair = [[windows[key] for key in keys] for _, windows in (own, theirs)]
    figures = _on_normal(own[0], theirs[0], tail)
    figures |= _on_faults(pair, [unit for unit, *_ in keys], tail, has_dates)
    caught = [[window["delay_samples"] is not None for window in each] for each in pair]
    only: list[list[Window]] = [
        [
            {"unit": unit, "fault": fault, "start": start}
            for (unit, fault, start), one, other in zip(keys, *both, strict=True)
            if one and not other
        ]
        for both in (caught, caught[::-1])
    ]
    verdict, reason = _verdict({name: figures[name] for name in weighed})
    relation = {"trade-off": "a trade-off against", "undecided": "not shown to differ from"}
    sentence = (
        f"{spec.name} is {relation.get(verdict, f'{verdict} than')} {baseline.name}: {reason}."
    )
    return {
        "monitor": spec.name,
        "baseline": baseline.name,
        "verdict": verdict,
        "sentence": sentence,
        "far": figures["far"],
        "mar": figures["mar"],
        "false_activations_per_day": figures["false_activations_per_day"],
        "detected_share": figures["detected_share"],
        "delay": figures["delay"],
        "weighed": weighed,
        "windows": len(keys),
        "only_monitor": only[0],
        "only_baseline": only[1],
    }


def _on_normal(own: _Normal, theirs: _Normal, tail: float) -> dict[str, Difference]:
    pair, every = [own, theirs], own.places
    if not np.array_equal(own.places, theirs.places):
        shared = [np.isin(one.places, other.places) for one, other in (pair, pair[::-1])]
        # Tags that are sampled at other times share no rows, but still the same stretches.
        if any(2 * is_shared.sum() >= len(is_shared) > 0 for is_shared in shared):
            pair = [each.only(rows) for each, rows in zip(pair, shared, strict=True)]
        every = max((each.places for each in pair), key=len)
    edges = every[np.arange(1, BLOCKS) * len(every) // BLOCKS] if len(every) else every
    places = [edges.searchsorted(each.places, "right") for each in pair]
    if by_unit := len(np.unique(own.units)) >= MANY_UNITS:
        places = [each.units for each in pair]
    far, activations = (
        [in_blocks(at, *parts(each)) for at, each in zip(places, pair, strict=True)]
        for parts in (lambda each: (each.alarms, 1), lambda each: (each.onsets, each.days))
    )
    return {
        "far": difference(far[0], far[1], tail, by_unit),
        "false_activations_per_day": difference(activations[0], activations[1], tail, by_unit),
    }


def _on_faults(
    pair: list[list[shapes.FaultWindow]], units: list[str | None], tail: float, has_dates: bool
) -> dict[str, Difference]:
    """Neighbouring windows share a block, since faults come in clusters."""
    places = np.arange(len(pair[0])) * BLOCKS // max(len(pair[0]), 1)
    if by_unit := len(set(units)) >= MANY_UNITS:
        places = np.unique(np.array(units, object), return_inverse=True)[1]

    def column(key: str) -> list[NDArray[np.float64]]:
        return [np.array([dict(window)[key] for window in each], float) for each in pair]

    delays, misses, hits = map(
        column, ("delay_seconds" if has_dates else "delay_samples", "fn", "tp")
    )
    caught = [~np.isnan(each) for each in column("delay_samples")]
    both = caught[0] & caught[1]
    ratios = {
        "mar": [in_blocks(places, fn, fn + tp) for fn, tp in zip(misses, hits, strict=True)],
        "detected_share": [in_blocks(places, each) for each in caught],
        "delay": [in_blocks(places, np.where(both, each, 0), both) for each in delays],
    }
    return {name: difference(own, theirs, tail, by_unit) for name, (own, theirs) in ratios.items()}


def _verdict(figures: dict[str, Difference]) -> tuple[Verdict, str]:
    gains, losses = list[str](), list[str]()
    for name, figure in figures.items():
        low, high = figure["interval"] or (0, 0)
        if low > 0 or high < 0:
            is_gain = (low > 0) == (name == "detected_share")
            (gains if is_gain else losses).append(_WORDS[name][low > 0])
    if not (gains or losses):
        return "undecided", "chance could explain every difference"
    if (more := figures["detected_share"]["difference"]) is None:
        return (
            "undecided",
            f"it {_all(gains + losses)}, but they share no fault to judge detection by",
        )
    if not losses and more < -_MANY_FAULTS:
        losses.append("caught fewer of these faults")
    if not gains and more > _MANY_FAULTS:
        gains.append("caught more of these faults")
    if gains and losses:
        return "trade-off", f"it {_all(gains)}, but {_all(losses)}"
    return "better" if gains else "worse", f"it {_all(gains or losses)}"


def _all(clauses: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
