"""The plant as the API shows it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from farwatch.daemon.plant import Plant
from farwatch.daemon.unit import Unit
from farwatch.engine import Engine, Report, document, notes, shapes
from farwatch.errors import InputError, listed
from farwatch.formats.times import ticks_of
from farwatch.report import words

PAGE = 10_000


def glances(plant: Plant, with_provisional: bool = False) -> list[shapes.Glance]:
    """Every stream, unit by unit."""
    found = []
    for unit in plant.units.values():
        own = _glances(_settled(unit))
        _add_live_state(plant, unit, own, with_provisional)
        found += own
    return found if plant.units else _glances(plant.new_engine())


def stream(plant: Plant, unit: Unit, monitor: str) -> shapes.Stream | None:
    engine = _settled(unit)
    own = (
        document.read(engine, engine.monitors[monitor]).streams
        if monitor in engine.monitors
        else []
    )
    _add_live_state(plant, unit, own, with_provisional=True)
    return next(iter(own), None)


def report(plant: Plant, most_alerts: int = PAGE, with_provisional: bool = True) -> Report:
    """Replay's document, with what is pending and what is stale."""
    whole = document.build(
        [_settled(unit) for unit in plant.units.values()] or [plant.new_engine()]
    )
    by_unit = defaultdict(list)
    for each in whole["streams"]:
        by_unit[each["unit"]].append(each)
    for unit in plant.units.values():
        _add_live_state(plant, unit, by_unit[unit.key], with_provisional)

    alerts, earlier = plant.history.page(most_alerts) if most_alerts else ([], None)
    order = {monitor["monitor"]: rank for rank, monitor in enumerate(whole["monitors"])}
    whole["alerts"] = sorted(
        alerts, key=lambda a: (ticks_of(a["time"]), order.get(a["monitor"], 0), a["unit"] or "")
    )
    whole["notes"] = notes_on(plant, whole["streams"])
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


def _glances(engine: Engine) -> list[shapes.Glance]:
    return [each for m in engine.monitors.values() for each in document.glances(engine, m)]


def _add_live_state(
    plant: Plant, unit: Unit, streams: Sequence[shapes.Glance], with_provisional: bool
) -> None:
    pending, monitors = unit.pending_samples(), unit.engine.monitors
    for own in streams:
        own["stale"] = (own["monitor"], own["unit"]) in plant.liveness.stale
        own["pending"] = pending.get(monitors[own["monitor"]].spec.score, 0)
    waiting = [own for own in streams if own["pending"]]
    # While a recount runs, the engine is behind the settled rows and cannot go on from them.
    if waiting and with_provisional and not unit.is_recounting:
        fork = unit.engine.fork()
        if len(waiting) == 1:
            fork.only(waiting[0]["monitor"])
        for rows in unit.pending():
            fork.feed(rows)
        fork = fork.finished()
        for own in waiting:
            for ahead in document.glances(fork, fork.monitors[own["monitor"]]):
                own["provisional"] = {"total": ahead["total"], "rolling": ahead["rolling"]}


def notes_on(plant: Plant, streams: Sequence[shapes.Glance]) -> list[str]:
    engines = [unit.engine for unit in plant.units.values()] or [plant.new_engine()]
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
