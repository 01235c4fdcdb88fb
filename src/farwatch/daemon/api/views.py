"""The daemon's state as the API shows it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from farwatch.daemon.ingest.unit import Unit
from farwatch.daemon.state import DaemonState
from farwatch.daemon.store.readings import unpack
from farwatch.daemon.store.units import UnitRecord
from farwatch.daemon.worker import Worker
from farwatch.engine import Report, notes, reporting, shapes
from farwatch.engine.alerts import in_order
from farwatch.engine.context import Context
from farwatch.engine.reading import Part
from farwatch.errors import InputError, listed
from farwatch.formats.faultlog import FaultLog
from farwatch.report import formatting

PAGE = 10_000
Status = Callable[[DaemonState], dict[str, Any]]
"""Gives what `/api/v1/status` does."""


def status(state: DaemonState, worker: Worker) -> dict[str, Any]:
    """What is known without the sources and the sinks."""
    live, alerts = len(state.units.live()), state.store.alerts.firing()
    return {
        "problems": [problem._asdict() for problem in worker.problems()],
        "problem": worker.problem,
        "units": live,
        "retired_units": state.store.units.count() - live,
        "recounting": state.units.recounting,
        "waiting": worker.waiting,
        "firing": [*(a for a in alerts if "subject" not in a), *worker.health.firing.values()],
    }


def summaries(state: DaemonState, with_provisional: bool = False) -> list[shapes.StreamSummary]:
    """Every stream of the units that are awake."""
    found = []
    for unit in state.units.values():
        own = unit.finished().summaries(unit.stored)
        _add_live_state(state, unit, own, with_provisional)
        found += own
    return found if state.units else state.facts.new_engine("").summaries()


def stream(state: DaemonState, unit: UnitRecord, monitor: str) -> shapes.Stream | None:
    part = (
        _part(state, state.units[unit.name], with_provisional=True, monitor=monitor)
        if unit.name in state.units
        else state.store.readings.get(unit.id)
    )
    reading = part.readings.get(monitor) if part else None
    return reading.streams[0] if reading and reading.streams else None


def report(state: DaemonState, most_alerts: int = PAGE, with_provisional: bool = True) -> Report:
    """Replay's document, with what is pending, stale and retired."""
    return draft_report(state, most_alerts, with_provisional)()


def draft_report(
    state: DaemonState, most_alerts: int, with_provisional: bool = True, with_retired: bool = True
) -> Callable[[], Report]:
    """Reads all that the report needs. The rest of the work may be done in another thread."""
    parts = [_part(state, unit, with_provisional) for unit in state.units.values()]
    parts = parts or [state.facts.new_engine("").read()]
    retired = state.store.readings.all() if with_retired else []
    alerts, earlier = state.store.alerts.page(most_alerts) if most_alerts else ([], None)
    judged_by = state.store.alerts.one_of_each_kind(unit.id for unit in state.units.values())
    context, (first, last) = _context(state), _own_notes(state)
    unheard = {monitor for monitor, unit in state.liveness.stale if unit is None}

    def finish() -> Report:
        ordered = in_order(alerts, context.decoder.columns)
        whole = reporting.build(context, [*parts, *map(unpack, retired)], ordered, judged_by)
        whole["notes"] = [*first, *whole["notes"], *last]
        keys = {reader.name: reader.key for reader in context.decoder.columns.readers}
        for monitor in whole["monitors"] if retired else ():
            if keys[monitor["monitor"]] in unheard:
                monitor["result"], monitor["reason"] = "stale", "all of its units have retired"
                monitor["findings"].insert(0, "stale")
        if earlier is not None:
            whole["paging"] = {"alerts": len(alerts), "next": f"/api/v1/alerts?before={earlier}"}
            whole["notes"].append(
                f"Only the newest {len(alerts):,} alerts are listed. See `paging`."
            )
        return whole

    return finish


def notes_on(state: DaemonState, streams: Sequence[shapes.StreamSummary]) -> list[str]:
    """The report's notes, without the rest of it."""
    spans = {name: span for u in state.units.values() for name, span in u.engine.spans().items()}
    first, last = _own_notes(state)
    return [*first, *notes.about(_context(state), spans, streams), *last]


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
        own["retired"] = unit.record.is_retired
        own["stale"] = (own["monitor"], own["unit"]) in state.liveness.stale
        if pending and (spec := unit.engine.spec(own["monitor"])):
            own["pending"] = pending[spec.score]
    waiting = {own["monitor"]: own for own in streams if own["pending"]}
    # While a recount runs, the engine is behind the settled rows and cannot go on from them.
    if waiting and with_provisional and not unit.is_behind:
        only = next(iter(waiting)) if len(waiting) == 1 else None
        for ahead in unit.provisional(only).summaries(unit.stored, only):
            if own_summary := waiting.get(ahead["monitor"]):
                own_summary["provisional"] = {"total": ahead["total"], "rolling": ahead["rolling"]}


def _own_notes(state: DaemonState) -> tuple[list[str], list[str]]:
    """Those that come before the engine's notes, and those that come after them."""
    first = []
    try:
        notes.check_labels(_context(state))
    except InputError as error:
        first.append(f"The figures cannot be trusted: {error}")
    return first, list(_about_the_store(state))


def _about_the_store(state: DaemonState) -> Iterator[str]:
    for source in state.config.sources:
        count, latest = state.store.sources.gaps(source.title)
        if count:
            had = f"Source {source.title} has had {formatting.count(count, 'gap')}."
            yield f"{had} At {formatting.moment(latest[0]['at'])} UTC: {latest[0]['what']}."
        if count := state.store.sources.count_set_aside(source.title):
            yield (
                f"Source {source.title} has set aside {formatting.count(count, 'message')}, "
                "which the figures lack. See `farwatch source --help`."
            )
    if state.samples.time_kind and (strangers := state.store.faults.strangers()):
        yield f"Fault windows name units that have no scores: {listed(sorted(strangers))}."
    yield from (f"The {problem.message}" for problem in islice(state.truth.reminders(), 5))
    if recounting := state.units.recounting:
        yield f"{recounting:,} units are being recounted, and show older figures."
