"""The dashboard's content. Charts are drawn up by counting stored rows again, beside the writer."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, DAY
from farwatch.daemon.api import views
from farwatch.daemon.errors import NotFoundError
from farwatch.daemon.ingest.counting import Counting
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store import Store
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import results
from farwatch.engine.engine import Job
from farwatch.formats.times import TimeKind
from farwatch.report.formatting import count, threshold
from farwatch.report.page import content
from farwatch.report.page.collector import MOST_SCORES
from farwatch.report.page.outline import MOST_BUCKETS, Outlines
from farwatch.report.page.tradeoff import Tradeoff
from farwatch.storage.state import Difference

USUAL_ROWS = 20_000
"""About as many as a stream's chart shows until a span is asked for."""
_FEW_STREAMS, _FEW_PENDING = 200, 2_000_000
"""With more, provisional figures are only on each stream's own page."""
_FEW_RETIRED = 2000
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
    grades = [results.of_stream(s, current.get(content.key_of(s), ()), True) for s in streams]
    by_monitor = defaultdict(list)
    for stream, grade in zip(streams, grades, strict=True):
        by_monitor[stream["monitor"]].append((stream, grade))
    for pairs in by_monitor.values() if not status["retired_units"] else ():
        results.mark_if_deaf(*zip(*pairs, strict=True))
    view = content.overview(streams, grades, state.liveness.stale)
    if page == "faults":
        with_retired = status["retired_units"] <= _FEW_RETIRED
        view |= content.faults(views.draft_report(state, 0, False, with_retired)())
    elif page == "threshold":
        view["monitors"] = [
            {"monitor": name} for name in dict.fromkeys(s["monitor"] for s in streams)
        ]
    elif page == "alerts":
        view["alerts"] = content.history(alerts.page(content.MOST_ROWS)[0], content.MOST_ROWS)
        view["alerts"]["total"] = alerts.count()
    notes = views.notes_on(state, streams)
    if retired := status["retired_units"]:
        where = "Faults page" if retired <= _FEW_RETIRED else "report"
        notes.append(f"{count(retired, 'unit')} retired. Their figures count only in the {where}.")
    return view | {
        "notes": notes,
        "has_dates": state.samples.time_kind is TimeKind.DATES,
        "problems": [p["message"] for p in status["problems"] if p["metric"] != "open_fault"],
    }


def stream_figures(
    state: DaemonState, monitor: str, unit_name: str | None
) -> tuple[content.View, Any]:
    """The stream's page but for its chart, and the usual interval that the chart needs."""
    unit, history = state.units.record(unit_name or ""), state.facts.settings
    stream = views.stream(state, unit, monitor) if unit else None
    if unit is None or stream is None or (current := history.of(monitor)) is None:
        raise NotFoundError("this stream has had no rows")
    if unit.name in state.units:
        spec = state.units[unit.name].engine.spec(monitor) or current
    else:
        turn = unit.last_turn
        history.add_turns(unit)  # to a copy
        spec = history.earlier(unit, turn).get(monitor, current)
    alerts = state.store.alerts.of_stream(unit.id, monitor, stream["unit"], content.MOST_ROWS)
    detail = content.stream_detail(stream, spec, alerts, None, 500)
    time_kind = state.samples.time_kind or TimeKind.NUMBERS
    times = time_kind.show(np.array([max(unit.settled, 0), unit.newest]))
    detail["logged"] = state.faults.listed({None, stream["unit"]})[-500:]
    detail["pending"] = times if stream["pending"] else None
    detail["threshold"] = current.threshold
    detail["changes"] = [
        {
            "time": time_kind.show_one(max(turn.through, unit.oldest)),
            "text": "; ".join(map(_in_words, own)),
            "threshold": history.earlier(unit, turn.serial - 1).get(monitor, current).threshold,
        }
        for turn in unit.turns
        if turn.change
        and (
            own := [
                d for d in history.change(turn.change)["differences"] if d["monitor"] == monitor
            ]
        )
    ]
    return detail, stream["feed"]["interval"] or unit.intervals.get(spec.score)


def _in_words(difference: Difference) -> str:
    before, after = (
        threshold(value) if isinstance(value, float) else value or "none"
        for value in (difference["before"], difference["after"])
    )
    setting = difference["setting"].replace(".", " ")
    return f"monitor {after}" if setting == "monitor" else f"{setting} from {before} to {after}"


def _start_of_last(past: Facts, unit: UnitRecord, rows: int, through: int) -> int:
    return past.samples.before_last(unit.id, rows * past.samples.rows_per_reading, through)


def _recount(past: Facts, unit: UnitRecord, name: str, after: int, through: int) -> Iterator[Job]:
    """What became of each of the monitor's samples in `(after, through]`."""
    seen: list[Job] = []
    past.settings.add_turns(unit)
    counting = Counting(past, unit, by=after)
    if counting.engine.spec(name) is None:
        raise NotFoundError(f"there is no monitor {name!r}")
    counting.engine.only(name)
    counting.engine.watch(seen.extend)
    for rows in past.samples.slices(unit.id, counting.fed, through):
        counting.feed(rows)
        for monitor, scores, trace in seen:
            wanted = scores.times > after
            yield monitor, scores.take(wanted), trace[wanted]
        seen.clear()


@contextmanager
def _past(config: Config) -> Iterator[Facts]:
    """One view of the store, whatever the daemon does meanwhile."""
    with closing(Store.open_to_read(config.path(config.daemon.state))) as store:
        store.database.begin()
        yield Facts(store, config)


def series(
    config: Config, key: results.Key, interval: float | None, span: int | None, end: int | None
) -> content.View | None:
    """The stream's chart over the `span` of ticks that leads up to `end`, or to its newest row."""
    with _past(config) as past:
        outlines = None
        if unit := past.store.units.named(key[1] or ""):
            through = unit.newest if end is None else end
            after = (
                _start_of_last(past, unit, USUAL_ROWS, through)
                if span is None
                else max(through - span, ALWAYS)
            )
            for monitor, scores, trace in _recount(past, unit, key[0], after, through):
                outlines = outlines or Outlines(monitor)
                outlines.take(scores, trace, 1, MOST_BUCKETS)
        time_kind = past.samples.time_kind or TimeKind.NUMBERS
        return outlines.series(0, time_kind, interval) if outlines else None


def tradeoff(config: Config, name: str) -> content.View | None:
    """From the newest settled rows, of a bounded number of units."""
    with _past(config) as past:
        units, every, found = (
            past.store.units.newest(TRADEOFF_UNITS),
            past.store.units.count(),
            None,
        )
        is_whole = len(units) == every
        for code, unit in enumerate(units):
            through = unit.settled
            after = _start_of_last(past, unit, TRADEOFF_ROWS // len(units), through)
            is_whole &= max(after, unit.base) == ALWAYS
            for monitor, scores, trace in _recount(past, unit, name, after, through):
                found = found or Tradeoff(past.settings.of(name) or monitor.spec)
                found.take(monitor, scores, trace, MOST_SCORES, first_unit=code)
        view = found.view([unit.name for unit in units], 600) if found else None
    if view and not is_whole:
        view["basis"] += f" These are the newest settled ones of {len(units):,} of {every:,} units."
    return view
