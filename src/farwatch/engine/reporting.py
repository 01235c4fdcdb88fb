"""The one builder of reports, from the parts of any number of engines that have different units."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from farwatch.core.confidence import ErrorCount
from farwatch.engine import chance, figures, notes, ranking, results, shapes
from farwatch.engine.context import Context
from farwatch.engine.figures import Basis, Classes
from farwatch.engine.periods import Bounds, Periods
from farwatch.engine.reading import Part, Reading
from farwatch.errors import InputError
from farwatch.formats.times import TimeKind, ticks_of


def build(
    context: Context,
    parts: Sequence[Part],
    alerts: list[shapes.Alert],
    judged_by: Iterable[shapes.Alert] | None = None,
) -> shapes.Report:
    """The alerts are in order. Where they are only a page, the results go by `judged_by`."""
    raised = results.by_stream(alerts if judged_by is None else judged_by)
    config, monitors, by_monitor = context.decoder.config, [], []
    periods: list[shapes.Period] = []
    for name, spec in context.specs().items():
        readings = [part.readings[name] for part in parts if name in part.readings]
        own = sorted((s for r in readings for s in r.streams), key=lambda s: s["unit"] or "")
        for stream in (stream for stream in own if "result" not in stream):  # retired ones do
            stream.update(results.of_stream(stream, raised.get((name, stream["unit"]), ())))  # type: ignore[typeddict-item]
        basis = Basis.pooled([basis for reading in readings for basis in reading.bases])
        monitor = _pooled(name, basis, readings, own)
        monitor["cost"] = ranking.cost(config.costs, monitor["detection"])
        results.grade_monitor(monitor, spec, own)
        monitors.append(monitor)
        by_monitor.append(own)
        periods += _by_calendar(name, basis, readings, Periods(config)) if config.period.by else ()
    ranking.compare(monitors, by_monitor)
    streams = [stream for own in by_monitor for stream in own]
    if context.time_kind and not streams and config.period[:2] != (None, None):
        raise InputError("there are no rows in the period")
    spans = {unit: span for part in parts for unit, span in part.spans.items()}
    report: shapes.Report = {
        "streams": streams,
        "monitors": monitors,
        "alerts": alerts,
        "notes": list(notes.about(context, spans, streams)),
    }
    if config.period.by:
        report["periods"] = periods
    return report


def _pooled(
    name: str, basis: Basis, readings: list[Reading], streams: list[shapes.Stream]
) -> shapes.Monitor:
    faults = figures.pooled_faults(fault for stream in streams for fault in stream["faults"])
    rates = [fault["fdr"] for fault in faults if fault["fdr"] is not None]
    total = figures.total(basis.classes.counts)
    detection: Any = figures.detection(
        basis, sum(s["events"]["false_activations"] for s in streams)
    )
    spellings = Counter[str]()
    for reading in readings:
        spellings.update(reading.bad_scores)
    return {
        "monitor": name,
        **results.graded({}),
        "rank": None,
        "skill": ranking.skill(total, detection),
        "cost": None,
        "total": total,
        "intervals": basis.classes.intervals(),
        "detection": detection,
        "faults": faults,
        "macro_fdr": fmean(rates) if rates else None,
        "bad_scores": dict(sorted(spellings.items(), key=lambda item: (-item[1], item[0]))),
    }


def _by_calendar(
    name: str, whole: Basis, readings: list[Reading], periods: Periods
) -> Iterator[shapes.Period]:
    """A fault window belongs to the period of its start. Errors are as bursty as in the whole."""
    counts: dict[Bounds, Any] = defaultdict(int)
    for bounds, own in (item for reading in readings for item in reading.periods.items()):
        counts[bounds] += own
    windows, first = defaultdict(list), min(counts, default=(periods.start,))[0]
    for entry in whole.windows:
        windows[periods.around(max(ticks_of(entry[0]["start"]), first))].append(entry)
    for bounds in sorted(counts.keys() | windows.keys()):
        *sums, ticks = counts.get(bounds, [0] * 6)
        false_alarms, normal, misses, faulty, activations = map(int, sums)
        classes = Classes(
            whole.classes.normal.scaled_to(false_alarms, normal),
            whole.classes.faulty.scaled_to(misses, faulty),
        )
        onsets: ErrorCount = whole.activations.scaled_to(min(activations, normal), normal)
        basis = Basis(classes, onsets, float(ticks), windows[bounds], chance.Clusters([], []))
        detection = figures.detection(basis, activations)
        detection["beats_chance"] = detection["lead_beats_chance"] = None
        yield {
            "monitor": name,
            "start": TimeKind.DATES.show_one(bounds[0]),
            "end": TimeKind.DATES.show_one(bounds[1]),
            "total": figures.total(classes.counts),
            "detection": detection,
        }
