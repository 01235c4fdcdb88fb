"""The dashboard's content. Charts are drawn up by counting stored rows again, beside the writer."""

import heapq
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, DAY
from farwatch.daemon.api import views
from farwatch.daemon.errors import NotFoundError
from farwatch.daemon.ingest.engines import new_engine
from farwatch.daemon.ingest.faults import FaultStore
from farwatch.daemon.ingest.snapshots import Snapshots
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import results
from farwatch.engine.align import Samples
from farwatch.engine.engine import Job
from farwatch.formats.times import TimeKind
from farwatch.report.page import content
from farwatch.report.page.collector import MOST_SCORES
from farwatch.report.page.outline import MOST_BUCKETS, Outlines
from farwatch.report.page.tradeoff import Tradeoff

USUAL_ROWS = 20_000
"""About as many as a stream's chart shows until a span is asked for."""
_FEW_STREAMS, _FEW_PENDING = 200, 2_000_000
"""With more, provisional figures are only on each stream's own page."""
TRADEOFF_ROWS, TRADEOFF_UNITS = 500_000, 100


def summary(state: DaemonState, status: dict[str, Any], page: str) -> content.View:
    """The overview, and what else this page needs."""
    pending = sum(unit.pending_samples().total() for unit in state.units.values())
    is_small = len(state.units) * len(state.samples.decoder.columns.readers) <= _FEW_STREAMS
    streams = views.summaries(state, with_provisional=is_small and pending <= _FEW_PENDING)
    # A verdict is one event, but stays in sight for a day.
    alerts = state.store.alerts
    verdicts = alerts.verdicts({unit.id: unit.newest - DAY for unit in state.units.values()})
    current = results.by_stream([*status["firing"], *verdicts])
    grades = [results.of_stream(s, current.get(content.key_of(s), ())) for s in streams]
    view = content.overview(streams, grades, state.liveness.stale)
    if page == "faults":
        view |= content.faults(views.report(state, 0, with_provisional=False))
    elif page == "threshold":
        view["monitors"] = [
            {"monitor": name} for name in dict.fromkeys(s["monitor"] for s in streams)
        ]
    elif page == "alerts":
        view["alerts"] = content.history(alerts.page(content.MOST_ROWS)[0], content.MOST_ROWS)
        view["alerts"]["total"] = alerts.count()
    problems = [status[key] for key in ("problem", "config_problem", "fault_file_problem")]
    for kind in ("source", "sink"):
        problems += [
            p["problem"] and f"{kind} {p['name']}: {p['problem']}" for p in status[f"{kind}s"]
        ]
    return view | {
        "notes": views.notes_on(state, streams),
        "has_dates": state.samples.time_kind is TimeKind.DATES,
        "problems": list(filter(None, problems)),
    }


def stream_figures(
    state: DaemonState, monitor: str, unit_name: str | None
) -> tuple[content.View, Any]:
    """The stream's page but for its chart, and the usual interval that the chart needs."""
    unit = state.units.get(unit_name or "")
    stream = views.stream(state, unit, monitor) if unit else None
    if unit is None or stream is None or (spec := unit.engine.spec(monitor)) is None:
        raise NotFoundError("this stream has had no rows")
    alerts = state.store.alerts.of_stream(unit.id, monitor, unit.key, content.MOST_ROWS)
    detail = content.stream_detail(stream, spec, alerts, None, 500)
    time_kind = state.samples.time_kind or TimeKind.NUMBERS
    times = time_kind.show(np.array([max(unit.record.settled, 0), unit.newest]))
    detail["logged"] = [w for w in state.faults.listed() if w["unit"] in (None, unit.key)][-500:]
    detail["pending"] = times if stream["pending"] else None
    return detail, stream["feed"]["interval"] or unit.record.intervals.get(spec.score)


class _Past:
    """One view of the store, whatever the daemon does meanwhile."""

    def __init__(self, store: Store, config: Config) -> None:
        self.store, self._config, self.samples = store, config, SampleStore(store.database, config)
        self._faults = FaultStore(store, config, self.samples)

    def start_of_last(self, unit: UnitRecord, rows: int, through: int) -> int:
        return self.samples.before_last(unit.id, rows * self.samples.rows_per_reading, through)

    def recount(self, unit: UnitRecord, name: str, after: int, through: int) -> Iterator[Job]:
        """What became of each of the monitor's samples in `(after, through]`."""
        seen: list[Job] = []
        log = self._faults.log_for(unit.name if self._config.input.unit else None)
        engine = new_engine(self.samples, unit.name, log)
        if engine.spec(name) is None:
            raise NotFoundError(f"there is no monitor {name!r}")
        start, _, _ = Snapshots(self.store.snapshots, unit).restore(engine, by=after)
        engine.only(name)
        engine.watch(seen.extend)
        for rows in self.samples.slices(unit.id, start, through):
            engine.feed(rows)
            for monitor, scores, trace in seen:
                wanted = scores.times > after
                yield monitor, Samples._make(column[wanted] for column in scores), trace[wanted]
            seen.clear()


@contextmanager
def _past(config: Config) -> Iterator[_Past]:
    with closing(Store.open_to_read(config.path(config.daemon.state))) as store:
        store.database.begin()
        yield _Past(store, config)


def series(
    config: Config, key: results.Key, interval: float | None, span: int | None, end: int | None
) -> content.View | None:
    """The stream's chart over the `span` of ticks that leads up to `end`, or to its newest row."""
    with _past(config) as past:
        outlines = None
        if unit := past.store.units.named(key[1] or ""):
            through = unit.newest if end is None else end
            after = (
                past.start_of_last(unit, USUAL_ROWS, through)
                if span is None
                else max(through - span, ALWAYS)
            )
            for monitor, scores, trace in past.recount(unit, key[0], after, through):
                outlines = outlines or Outlines(monitor)
                outlines.take(scores, trace, 1, MOST_BUCKETS)
        time_kind = past.samples.time_kind or TimeKind.NUMBERS
        return outlines.series(0, time_kind, interval) if outlines else None


def tradeoff(config: Config, name: str) -> content.View | None:
    """From the newest settled rows, of a bounded number of units."""
    with _past(config) as past:
        every, found = sorted(past.store.units.all(), key=lambda unit: unit.name), None
        units = heapq.nlargest(TRADEOFF_UNITS, every, key=lambda unit: unit.newest)
        is_whole = len(units) == len(every)
        for code, unit in enumerate(units):
            through = unit.settled
            after = past.start_of_last(unit, TRADEOFF_ROWS // len(units), through)
            is_whole &= max(after, unit.base) == ALWAYS
            for monitor, scores, trace in past.recount(unit, name, after, through):
                found = found or Tradeoff(monitor.spec)
                found.take(monitor, scores, trace, MOST_SCORES, first_unit=code)
        view = found.view([unit.name for unit in units], 600) if found else None
    if view and not is_whole:
        view["basis"] += (
            f" These are the newest settled ones of {len(units):,} of {len(every):,} units."
        )
    return view
