"""The dashboard's content. Charts are drawn up by counting stored rows again, beside the writer."""

import heapq
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, DAY
from farwatch.daemon import views
from farwatch.daemon.faultbook import FaultBook
from farwatch.daemon.plant import Plant
from farwatch.daemon.refusals import NotFoundError
from farwatch.daemon.samples import Samples
from farwatch.daemon.snapshots import Snapshots
from farwatch.daemon.store import Store
from farwatch.daemon.unit import UnitState
from farwatch.engine import Engine
from farwatch.engine.align import Samples as Scores
from farwatch.engine.engine import Job
from farwatch.engine.scoring import Scoring
from farwatch.formats.times import Clock
from farwatch.report.page import content
from farwatch.report.page.outline import MOST_BUCKETS, Outlines
from farwatch.report.page.sketch import MOST_SCORES
from farwatch.report.page.tradeoff import Tradeoff

USUAL_ROWS = 20_000
"""About as many as a stream's chart shows until a span is asked for."""
_FEW_STREAMS, _FEW_PENDING = 200, 2_000_000
"""With more, provisional figures are only on each stream's own page."""
TRADEOFF_ROWS, TRADEOFF_UNITS = 500_000, 100


def summary(plant: Plant, status: dict[str, Any], page: str) -> content.View:
    """The overview, and what else this page needs."""
    pending = sum(unit.pending_samples().total() for unit in plant.units.values())
    is_small = len(plant.units) * len(plant.samples.decoder.columns.readers) <= _FEW_STREAMS
    streams = views.glances(plant, with_provisional=is_small and pending <= _FEW_PENDING)
    # A verdict is one event, but stays in sight for a day.
    verdicts = plant.history.verdicts({unit.id: unit.newest - DAY for unit in plant.units.values()})
    view = content.overview(streams, [*status["firing"], *verdicts], is_live=True)
    if page == "faults":
        view |= content.faults(views.report(plant, 0, with_provisional=False))
    elif page == "threshold":
        view["monitors"] = [
            {"monitor": name} for name in dict.fromkeys(s["monitor"] for s in streams)
        ]
    elif page == "alerts":
        view["alerts"] = content.history(
            plant.history.page(content.MOST_ROWS)[0], content.MOST_ROWS
        )
        view["alerts"]["total"] = plant.store.value("select count(*) from alerts")
    problems = [status[key] for key in ("problem", "config_problem", "fault_file_problem")]
    for kind in ("source", "sink"):
        problems += [
            p["problem"] and f"{kind} {p['name']}: {p['problem']}" for p in status[f"{kind}s"]
        ]
    return view | {
        "notes": views.notes_on(plant, streams),
        "has_dates": plant.samples.clock is Clock.DATES,
        "problems": list(filter(None, problems)),
    }


def stream_figures(plant: Plant, monitor: str, unit_name: str | None) -> tuple[content.View, Any]:
    """The stream's page but for its chart, and the usual interval that the chart needs."""
    unit = plant.units.get(unit_name or "")
    stream = views.stream(plant, unit, monitor) if unit else None
    if unit is None or stream is None:
        raise NotFoundError("this stream has had no rows")
    alerts = plant.history.of_stream(unit.id, monitor, unit.key, content.MOST_ROWS)
    detail = content.stream_detail(stream, unit.engine.monitors[monitor].spec, alerts, None, 500)
    clock, settled = plant.samples.clock or Clock.NUMBERS, max(unit.state.settled, 0)
    times = clock.show(np.array([settled, unit.newest]))
    detail["logged"] = [w for w in plant.faults.listed() if w["unit"] in (None, unit.key)][-500:]
    detail["pending"] = times if stream["pending"] else None
    return detail, stream["feed"]["interval"] or unit.state.intervals.get(
        unit.engine.monitors[monitor].spec.score
    )


class _Past:
    """One view of the store, whatever the daemon does meanwhile."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config, self.samples = store, config, Samples(store, config)
        self._faults = FaultBook(store, config, self.samples)

    def units(self, condition: str, *values: object) -> list[tuple[int, str, UnitState]]:
        found = self._store.run(f"select * from units {condition}", *values)
        return [(id_, name, UnitState(**json.loads(state))) for id_, name, state in found]

    def start_of_last(self, unit: int, rows: int, through: int) -> int:
        return self.samples.before_last(unit, rows * self.samples.rows_per_reading, through)

    def recount(
        self, unit: tuple[int, str, UnitState], name: str, after: int, through: int
    ) -> Iterator[Job]:
        """What became of each of the monitor's samples in `(after, through]`."""
        id_, unit_name, state = unit
        seen: list[Job] = []
        decoder = self.samples.decoder.for_unit(unit_name)
        log = self._faults.log_for(unit_name if self._config.input.unit else None)
        engine = Engine(self._config, decoder, log, self.samples.clock, Scoring(decoder, {}))
        if name not in engine.monitors:
            raise NotFoundError(f"there is no monitor {name!r}")
        start = Snapshots(self._store, id_).restore_before(engine, after, state.base)
        engine.only(name)
        engine.observers.append(seen.extend)
        for rows in self.samples.slices(id_, start, through):
            engine.feed(rows)
            for monitor, scores, trace in seen:
                wanted = scores.times > after
                yield monitor, Scores._make(column[wanted] for column in scores), trace[wanted]
            seen.clear()


@contextmanager
def _past(config: Config) -> Iterator[_Past]:
    with closing(Store.open_to_read(config.path(config.daemon.state))) as store:
        store.run("begin")
        yield _Past(store, config)


def series(
    config: Config, key: content.Key, interval: float | None, span: int | None, end: int | None
) -> content.View | None:
    """The stream's chart over the `span` of ticks that leads up to `end`, or to its newest row."""
    with _past(config) as past:
        outlines = None
        for unit in past.units("where name = ?", key[1] or ""):
            through = max(unit[2].newest_times) if end is None else end
            after = (
                past.start_of_last(unit[0], USUAL_ROWS, through)
                if span is None
                else max(through - span, ALWAYS)
            )
            for monitor, scores, trace in past.recount(unit, key[0], after, through):
                outlines = outlines or Outlines(monitor)
                outlines.take(scores, trace, 1, MOST_BUCKETS)
        clock = past.samples.clock or Clock.NUMBERS
        return outlines.series(0, clock, interval) if outlines else None


def tradeoff(config: Config, name: str) -> content.View | None:
    """From the newest settled rows, of a bounded number of units."""
    with _past(config) as past:
        every, found = past.units("order by name"), None
        units = heapq.nlargest(
            TRADEOFF_UNITS, every, key=lambda unit: max(unit[2].newest_times, default=ALWAYS)
        )
        is_whole = len(units) == len(every)
        for code, unit in enumerate(units):
            through = unit[2].settled
            after = past.start_of_last(unit[0], TRADEOFF_ROWS // len(units), through)
            is_whole &= max(after, unit[2].base) == ALWAYS
            for monitor, scores, trace in past.recount(unit, name, after, through):
                found = found or Tradeoff(monitor.spec)
                found.take(scores._replace(units=scores.units + code), trace, MOST_SCORES)
        view = found.view([unit[1] for unit in units], 600) if found else None
    if view and not is_whole:
        view["basis"] += (
            f" These are the newest settled ones of {len(units):,} of {len(every):,} units."
        )
    return view
