"""What the page needs beyond the report, gathered as the rows pass, in bounded memory."""

from collections.abc import Sequence
from typing import Any

from farwatch.engine import Engine, Report
from farwatch.engine.context import Context
from farwatch.engine.engine import Job
from farwatch.engine.results import by_stream
from farwatch.formats.times import TimeKind
from farwatch.report import advice, status
from farwatch.report.page import content
from farwatch.report.page.outline import MOST_BUCKETS, Outlines
from farwatch.report.page.tradeoff import Tradeoff

# Each is for the whole page, and is shared out among its streams or monitors.
_BUCKETS, _SCORES, _CURVE_POINTS, _LIST_ROWS = 100_000, 4_000_000, 40_000, 10_000
MOST_SCORES = 500_000
"""Of one class of one monitor."""


class ChartCollector:
    def __init__(self) -> None:
        self._outlines: dict[str, Outlines] = {}
        self._tradeoffs: dict[str, Tradeoff] = {}
        self._engines: list[Sequence[str | None]] = []
        """The units of each engine that it has watched."""

    def start(self, engine: Engine) -> None:
        """Begins, or begins again, with this engine's rows."""
        self._outlines, self._tradeoffs, self._engines = {}, {}, []
        self.add(engine, 0)

    def add(self, engine: Engine, units: int) -> None:
        """Goes on with an engine of other units, of which there will be so many in all."""
        first = sum(map(len, self._engines))
        self._engines.append(engine.units)
        readers, names = engine.context.decoder.columns.readers, engine.units
        engine.watch(lambda batch: self._take(batch, len(readers), max(units, len(names)), first))

    def _take(self, batch: Sequence[Job], monitors: int, units: int, first: int) -> None:
        buckets = min(1 << max(_BUCKETS // (monitors * units), 4).bit_length() - 1, MOST_BUCKETS)
        most = min(max(_SCORES // monitors // 2, 500), MOST_SCORES)
        for monitor, samples, trace in batch:
            if (name := monitor.spec.name) not in self._outlines:
                self._outlines[name], self._tradeoffs[name] = (
                    Outlines(monitor),
                    Tradeoff(monitor.spec),
                )
            shifted = samples._replace(units=samples.units + first) if first else samples
            self._outlines[name].take(shifted, trace, units, buckets)
            self._tradeoffs[name].take(monitor, samples, trace, most, first)

    def document(self, report: Report, context: Context, title: str) -> dict[str, Any]:
        units = [name for names in self._engines for name in names]
        codes = {name: code for code, name in enumerate(units)}
        specs = context.specs()
        summary, alerts = _summary(report), by_stream(report["alerts"])
        streams = {content.key_of(stream): stream for stream in report["streams"]}
        most = min(max(_LIST_ROWS // max(len(summary["streams"]), 1), 3), content.MOST_ROWS)
        for row in summary["streams"]:
            stream = streams[key := (row["monitor"], row["unit"])]
            unit, outlines = codes[key[1]], self._outlines.get(key[0])
            time_kind, interval = context.time_kind or TimeKind.NUMBERS, stream["feed"]["interval"]
            series = outlines.series(unit, time_kind, interval) if outlines else None
            row["detail"] = content.stream_detail(stream, specs[key[0]], alerts[key], series, most)
        points = min(max(_CURVE_POINTS // len(specs), 20), 600)
        for row in summary["monitors"][:500]:
            if tradeoff := self._tradeoffs.get(row["monitor"]):
                row["tradeoff"] = tradeoff.view(units, points)
        return summary | {"title": title, "has_dates": context.time_kind is TimeKind.DATES}


def _summary(report: Report) -> content.View:
    view = content.overview(report["streams"], report["streams"])
    notes, rows, most = list(report["notes"]), view["streams"], content.MOST_STREAMS
    if len(rows) > most:
        notes.append(f"Only the worst {most:,} of {len(rows):,} streams are shown.")
    return (
        view
        | content.faults(report)
        | {
            "verdict": status.verdict(report),
            "advice": advice.sentences(report),
            "periods": content.periods(report),
            "notes": notes,
            "streams": rows[:most],
            "alerts": content.history(report["alerts"], content.MOST_ROWS),
        }
    )
