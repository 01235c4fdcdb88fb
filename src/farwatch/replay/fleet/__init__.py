"""Replay on a Dask cluster.

Units share nothing, so each task is an ordinary replay of some of them. A first pass finds which
files hold which units. Only files' names and finished figures cross the network, and a task that is
lost with its worker is simply run again.
"""

import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from farwatch.config import Config
from farwatch.engine import Engine, Report, document, notes
from farwatch.engine.alerts import in_config_order
from farwatch.errors import InputError
from farwatch.formats import files
from farwatch.formats.questions import ReadAgain
from farwatch.formats.times import ticks_of
from farwatch.replay.fleet import tasks
from farwatch.replay.fleet.cluster import Cluster
from farwatch.replay.fleet.plan import plan
from farwatch.replay.fleet.tasks import Part
from farwatch.replay.run import Progress, check_nothing_is_missing


def replay_on(
    address: str, config: Config, arguments: Sequence[str], progress: Progress = lambda *_: None
) -> Report:
    # Workers need none of the daemon's settings, and those may hold secrets.
    config = config.model_copy(update={"daemon": type(config.daemon)(), "sources": (), "sinks": ()})
    whole = Engine(config)  # it takes no rows, but learns what the parts have met
    decoder, fault_file = whole.decoder, config.fault_file and config.fault_file.absolute()
    with Cluster(address) as cluster:

        def run(doing: str, task: Callable[..., Any], jobs: Iterable[Any]) -> list[Any]:
            setup = pickle.dumps((decoder, whole.fault_log, whole.scoring.scorers))
            return cluster.run(task, setup, list(jobs), lambda done: progress(doing, done))

        (logs,) = run(
            "Finding the logs", tasks.find, [(list(map(files.absolute, arguments)), fault_file)]
        )
        surveys = run("Finding the units", tasks.survey, logs)
        for survey in surveys:
            decoder.columns.select(*survey.header)
        jobs = plan(logs, [s.rows for s in surveys], cluster.slots(), len(decoder.columns.readers))
        parts = run("Replaying", tasks.replay_units, jobs)
        try:
            decoder.settle_from([part.spelling for part in parts])
        except ReadAgain:  # what one part had to guess, another could tell
            parts = run("Replaying again", tasks.replay_units, jobs)
    _learn(whole, parts)
    check_nothing_is_missing(whole, logs)
    return _report(whole, parts)


def _learn(whole: Engine, parts: list[Part]) -> None:
    decoder, clocks = whole.decoder, {part.clock for part in parts if part.clock}
    if len(clocks) > 1:
        raise InputError("some of the logs have dates for times, and others plain numbers")
    for part in parts:
        whole.label_values |= part.label_values
        for tag in part.tags_seen:
            decoder.columns.watches(tag)
            decoder.tags.code(tag)
        for fault in part.faults:
            decoder.faults.code(fault)
    whole.prepare(next(iter(clocks), None))
    # Named only now, so that the monitors make no room for them.
    for unit in (unit for part in parts for unit in part.spans):
        decoder.units.code(unit or "")


def _report(whole: Engine, parts: list[Part]) -> Report:
    notes.check_labels(whole)
    order = {monitor.spec.name: rank for rank, monitor in enumerate(in_config_order(whole))}
    report = document.pool({n: [p.readings[n] for p in parts if n in p.readings] for n in order})
    report["alerts"] = sorted(
        (alert for part in parts for alert in part.alerts),
        key=lambda alert: (ticks_of(alert["time"]), order[alert["monitor"]], alert["unit"] or ""),
    )
    spans = {unit: span for part in parts for unit, span in part.spans.items()}
    report["notes"] = list(notes.about(whole, spans, report["streams"], whole.scoring.scorers))
    return report
