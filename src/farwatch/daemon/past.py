"""A report on any period that is still stored. It is counted again, beside the running daemon."""

from collections.abc import Callable
from contextlib import closing

from farwatch.config import Config
from farwatch.core.specs import ALWAYS, NEVER
from farwatch.daemon.errors import ConflictError
from farwatch.daemon.ingest.counting import Counting
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.store import Store
from farwatch.engine import Engine, Report, reporting
from farwatch.engine.alerts import in_order, lasting_past
from farwatch.engine.context import Context
from farwatch.engine.periods import Periods
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.times import TimeKind, ticks_of


def report(
    config: Config, watch: Callable[[Engine, int], None] = lambda *_: None
) -> tuple[Report, Context]:
    """On the config's period. `watch` is given each unit's engine, and the number of units."""
    period, parts = Periods(config), []
    with closing(Store.open_to_read(config.path(config.daemon.state))) as store:
        store.database.begin()
        facts = Facts(store, config)
        samples, units = facts.samples, store.units.overlapping(period.start, period.end)
        for unit in units:
            has_bounds = period.start > ALWAYS or period.end < NEVER
            if has_bounds and unit.base >= (period.start if period.start > ALWAYS else period.end):
                raise ConflictError("the period is older than daemon.retention")
            facts.settings.add_turns(unit)
            counting = Counting(facts, unit, by=max(period.start - 1, ALWAYS))
            watch(counting.engine, len(units))
            for rows in samples.slices(unit.id, counting.fed, unit.settled):
                counting.feed(rows)
                if rows.times[0] >= period.end:
                    break
            counting.engine.flush()
            parts.append(counting.engine.read())
        every = store.alerts.since(period.start)
    stored = [alert for alert in every if ticks_of(alert["time"]) < period.end]
    retracted = {alert["episode"] for alert in every if alert["event"] == "retracted"}
    alerts = in_order(lasting_past(stored, period.start), samples.decoder.columns)
    log, labels = FaultLog(is_live=True), set(samples.labels.names)
    context = Context(samples.decoder, log, samples.time_kind or TimeKind.DATES, {}, labels)
    whole = reporting.build(
        context, parts, alerts, (a for a in alerts if a["episode"] not in retracted)
    )
    if waiting := sum(unit.settled < min(unit.newest, period.end - 1) for unit in units):
        whole["notes"].append(
            f"On {waiting:,} of the units, the period's last samples are still pending."
        )
    return whole, context
