"""The plant as the API shows it."""

from collections import Counter
from typing import Any

from farwatch.daemon.plant import Plant
from farwatch.daemon.unit import Unit
from farwatch.engine import Engine, Report, document, notes, shapes
from farwatch.errors import InputError, listed
from farwatch.formats.times import ticks_of
from farwatch.report import words

PAGE = 10_000


def report(
    plant: Plant, most_alerts: int = PAGE, with_provisional: bool = True, only: Unit | None = None
) -> Report:
    """Replay's document, with what is pending and what is stale."""
    units = [only] if only else sorted(plant.units.values(), key=lambda unit: unit.name)
    engines = [_settled(unit) for unit in units] or [plant.new_engine()]
    whole = document.build(engines)
    streams = {(stream["monitor"], stream["unit"]): stream for stream in whole["streams"]}
    for unit in units:
        _add_pending(plant, unit, streams, with_provisional)
    for key in plant.liveness.stale.keys() & streams.keys():
        streams[key]["stale"] = True

    alerts, earlier = plant.history.page(most_alerts) if most_alerts else ([], None)
    order = {monitor["monitor"]: rank for rank, monitor in enumerate(whole["monitors"])}
    whole["alerts"] = sorted(
        alerts, key=lambda a: (ticks_of(a["time"]), order.get(a["monitor"], 0), a["unit"] or "")
    )
    whole["notes"] = _notes(plant, engines, whole["streams"])
    if earlier is not None:
        whole["paging"] = {"alerts": len(alerts), "next": f"/api/v1/alerts?before={earlier}"}
        whole["notes"].append(f"Only the newest {len(alerts):,} alerts are listed. See `paging`.")
    return whole


def _settled(unit: Unit) -> Engine:
    engine = unit.engine
    engine.prepare()
    engine.awaited = set(unit.state.intervals)
    engine.repeats = Counter({(column, 0): count for column, count in unit.state.repeats.items()})
    return unit.finished()


def _add_pending(
    plant: Plant, unit: Unit, streams: dict[Any, shapes.Stream], with_provisional: bool
) -> None:
    if unit.newest <= unit.state.settled:
        return
    # While a recount runs, the engine is behind the settled rows and cannot go on from them.
    fork = unit.engine.fork() if with_provisional and not unit.is_recounting else None
    counts = Counter[str]()
    for rows in unit.pending():
        counts += plant.samples_by_column(rows)
        if fork:
            fork.feed(rows)
    for name, monitor in unit.engine.monitors.items():
        if (name, unit.key) in streams:
            streams[name, unit.key]["pending"] = counts[monitor.spec.score]
    for ahead in document.build([fork.finished()])["streams"] if fork else ():
        if (stream := streams.get((ahead["monitor"], ahead["unit"]))) and stream["pending"]:
            stream["provisional"] = {"total": ahead["total"], "rolling": ahead["rolling"]}


def _notes(plant: Plant, engines: list[Engine], streams: list[shapes.Stream]) -> list[str]:
    engines[0].label_values = set(plant.samples.labels.names)
    spans = notes.spans_of(engines) if plant.faults.windows else {}
    found = list(notes.about(engines[0], spans, streams, plant.scorers)) if plant.units else []
    try:
        notes.check_labels(engines[0])
    except InputError as error:
        found.insert(0, f"The figures cannot be trusted: {error}")
    for source in plant.config.sources:
        if gaps := plant.store.get(f"gaps:{source.title}"):
            count, (latest, *_) = gaps
            had = f"Source {source.title} has had {words.count(count, 'gap')}."
            found.append(f"{had} At {words.moment(latest['at'])} UTC: {latest['what']}.")
    strangers = {w.unit for w in plant.faults.windows.values() if w.unit} - plant.units.keys()
    if strangers and plant.units:
        found.append(f"Fault windows name units that have no scores: {listed(sorted(strangers))}.")
    if plant.recounting:
        found.append(
            f"{len(plant.recounting):,} units are being recounted, and show older figures."
        )
    return found
