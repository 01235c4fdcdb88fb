"""The one builder of reports, from the parts of any number of engines that have different units."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from farwatch.core import confidence
from farwatch.core.metrics import FAULTY, NORMAL
from farwatch.engine import figures, notes, results, shapes
from farwatch.engine.context import Context
from farwatch.engine.figures import Classes
from farwatch.engine.reading import Part, Reading


def build(
    context: Context,
    parts: Sequence[Part],
    alerts: list[shapes.Alert],
    judged_by: Iterable[shapes.Alert] | None = None,
) -> shapes.Report:
    """The alerts are in order. Where they are only a page, the results go by `judged_by`."""
    raised = results.by_stream(alerts if judged_by is None else judged_by)
    columns = context.decoder.columns
    streams: list[shapes.Stream] = []
    monitors = []
    for name in (reader.name for reader in columns.in_config_order()):
        readings = [part.readings[name] for part in parts if name in part.readings]
        own = sorted((s for r in readings for s in r.streams), key=lambda s: s["unit"] or "")
        for stream in (stream for stream in own if "result" not in stream):  # retired ones do
            stream.update(results.of_stream(stream, raised.get((name, stream["unit"]), ())))  # type: ignore[typeddict-item]
        streams += own
        monitors.append(_pooled(name, readings, own))
    spans = {unit: span for part in parts for unit, span in part.spans.items()}
    return {
        "streams": streams,
        "monitors": monitors,
        "alerts": alerts,
        "notes": list(notes.about(context, spans, streams)),
    }


def _pooled(name: str, readings: list[Reading], streams: list[shapes.Stream]) -> shapes.Monitor:
    parts = [classes for reading in readings for classes in reading.classes]
    classes = Classes(*(confidence.pooled([p[truth] for p in parts]) for truth in (NORMAL, FAULTY)))
    faults = figures.pooled_faults(fault for stream in streams for fault in stream["faults"])
    rates = [fault["fdr"] for fault in faults if fault["fdr"] is not None]
    windows = [window for stream in streams for window in stream["fault_windows"]]
    activations = sum(stream["detection"]["false_activations"] for stream in streams)
    normal_ticks = math.fsum(ticks for reading in readings for ticks in reading.normal_ticks)
    spellings = Counter[str]()
    for reading in readings:
        spellings.update(reading.bad_scores)
    return {
        "monitor": name,
        **results.of_monitor(streams),
        "total": figures.total(classes.counts),
        "intervals": classes.intervals(),
        "detection": figures.detection(windows, activations, normal_ticks),
        "faults": faults,
        "macro_fdr": fmean(rates) if rates else None,
        "bad_scores": dict(sorted(spellings.items(), key=lambda item: (-item[1], item[0]))),
    }
