"""The daemon's state as the API shows it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from farwatch.daemon.ingest.engines import new_engine
from farwatch.daemon.ingest.unit import Unit
from farwatch.daemon.state import DaemonState
from farwatch.engine import Engine, Report, notes, reporting, shapes
from farwatch.engine.alerts import in_order
from farwatch.engine.context import Context
from farwatch.engine.reading import Part
from farwatch.errors import InputError, listed
from farwatch.formats.faultlog import FaultLog
from farwatch.report import formatting

PAGE = 10_000
Status = Callable[[DaemonState], dict[str, Any]]
"""Gives what `/api/v1/status` does."""


def summaries(state: DaemonState, with_provisional: bool = False) -> list[shapes.StreamSummary]:
    """Every stream, unit by unit."""
    found = []
    for unit in state.units.values():
        own = unit.finished().summaries(unit.stored)
        _add_live_state(state, unit, own, with_provisional)
        found += own
    return found if state.units else _empty_engine(state).summaries()


def stream(state: DaemonState, unit: Unit, monitor: str) -> shapes.Stream | None:
    reading = _part(state, unit, with_provisional=True, monitor=monitor).readings.get(monitor)
    return reading.streams[0] if reading and reading.streams else None


def report(state: DaemonState, most_alerts: int = PAGE, with_provisional: bool = True) -> Report:
    """Replay's document, with what is pending and what is stale."""
    parts = [_part(state, unit, with_provisional) for unit in state.units.values()]
    alerts, earlier = state.store.alerts.page(most_alerts) if most_alerts else ([], None)
    whole = reporting.build(
        _context(state),
        parts or [_empty_engine(state).read()],
        in_order(alerts, state.samples.decoder.columns),
        judged_by=state.store.alerts.one_of_each_kind(),
    )
    whole["notes"] = _with_own_notes(state, whole["notes"])
    if earlier is not None:
        whole["paging"] = {"alerts": len(alerts), "next": f"/api/v1/alerts?before={earlier}"}
        whole["notes"].append(f"Only the newest {len(alerts):,} alerts are listed. See `paging`.")
    return whole


def notes_on(state: DaemonState, streams: Sequence[shapes.StreamSummary]) -> list[str]:
    """The report's notes, without the rest of it."""
    spans = {name: span for u in state.units.values() for name, span in u.engine.spans().items()}
    return _with_own_notes(state, list(notes.about(_context(state), spans, streams)))


def _empty_engine(state: DaemonState) -> Engine:
    return new_engine(state.samples, "", FaultLog(is_live=True))


def _context(state: DaemonState) -> Context:
    """It holds no fault windows, since the daemon has notes of its own on those."""
    samples, log = state.samples, FaultLog(is_live=True)
    return Context(
        samples.decoder, log, samples.time_kind, state.scorers, set(samples.labels.names)
    )


def _part(
    state: DaemonState, unit: Unit, with_provisional: bool, monitor: str | None = None
) -> Part:
    part = unit.finished().read(unit.stored, monitor)
    streams = [each for reading in part.readings.values() for each in reading.streams]
    _add_live_state(state, unit, streams, with_provisional)
    return part


def _add_live_state(
    state: DaemonState, unit: Unit, streams: Sequence[shapes.StreamSummary], with_provisional: bool
) -> None:
    pending = unit.pending_samples()
    for own in streams:
        own["stale"] = (own["monitor"], own["unit"]) in state.liveness.stale
        if pending and (spec := unit.engine.spec(own["monitor"])):
            own["pending"] = pending[spec.score]
    waiting = {own["monitor"]: own for own in streams if own["pending"]}
    # While a recount runs, the engine is behind the settled rows and cannot go on from them.
    if waiting and with_provisional and not unit.is_recounting:
        fork, only = unit.engine.fork(), next(iter(waiting)) if len(waiting) == 1 else None
        if only:
            fork.only(only)
        for rows in unit.pending():
            fork.feed(rows)
        for ahead in fork.finished().summaries(unit.stored, only):
            if own_summary := waiting.get(ahead["monitor"]):
                own_summary["provisional"] = {"total": ahead["total"], "rolling": ahead["rolling"]}


def _with_own_notes(state: DaemonState, found: list[str]) -> list[str]:
    try:
        notes.check_labels(_context(state))
    except InputError as error:
        found.insert(0, f"The figures cannot be trusted: {error}")
    return [*found, *_own_notes(state)]


def _own_notes(state: DaemonState) -> Iterator[str]:
    for source in state.config.sources:
        count, latest = state.store.sources.gaps(source.title)
        if count:
            had = f"Source {source.title} has had {formatting.count(count, 'gap')}."
            yield f"{had} At {formatting.moment(latest[0]['at'])} UTC: {latest[0]['what']}."
    strangers = {w.unit for w in state.faults.windows.values() if w.unit} - state.units.keys()
    if strangers and state.units:
        yield f"Fault windows name units that have no scores: {listed(sorted(strangers))}."
    if state.recounting:
        yield f"{len(state.recounting):,} units are being recounted, and show older figures."
