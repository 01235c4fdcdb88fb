"""Replay on a Dask cluster.

Units share nothing, so each task is an ordinary replay of some of them. A first pass finds which
files hold which units. Only files' names and finished figures cross the network, and a task that is
lost with its worker is simply run again.
"""

import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from farwatch.config import Config
from farwatch.engine import Engine, Report, notes, reporting
from farwatch.engine.alerts import in_order
from farwatch.engine.context import Context
from farwatch.errors import InputError
from farwatch.formats import files
from farwatch.formats.inference import ReadAgain
from farwatch.replay.fleet import tasks
from farwatch.replay.fleet.cluster import Cluster
from farwatch.replay.fleet.plan import plan
from farwatch.replay.fleet.tasks import Outcome
from farwatch.replay.run import Progress, check_nothing_is_missing


def replay_on(
    address: str, config: Config, arguments: Sequence[str], progress: Progress = lambda *_: None
) -> Report:
    # Workers need none of the daemon's settings, and those may hold secrets.
    config = config.model_copy(update={"daemon": type(config.daemon)(), "sources": (), "sinks": ()})
    whole = Engine(config).context
    decoder, fault_file = whole.decoder, config.fault_file and config.fault_file.absolute()
    with Cluster(address) as cluster:

        def run(doing: str, task: Callable[..., Any], jobs: Iterable[Any]) -> list[Any]:
            setup = pickle.dumps((decoder, whole.fault_log, whole.scorers))
            return cluster.run(task, setup, list(jobs), lambda done: progress(doing, done))

        (logs,) = run(
            "Finding the logs", tasks.find, [(list(map(files.absolute, arguments)), fault_file)]
        )
        surveys = run("Finding the units", tasks.survey, logs)
        for survey in surveys:
            decoder.columns.select(*survey.header)
        jobs = plan(logs, [s.rows for s in surveys], cluster.slots(), len(decoder.columns.readers))
        outcomes = run("Replaying", tasks.replay_units, jobs)
        try:
            decoder.settle_from([outcome.spelling for outcome in outcomes])
        except ReadAgain:  # what one part had to guess, another could tell
            outcomes = run("Replaying again", tasks.replay_units, jobs)
    context = _learn(whole, outcomes)
    check_nothing_is_missing(context, logs)
    notes.check_labels(context)
    alerts = in_order([a for outcome in outcomes for a in outcome.alerts], decoder.columns)
    return reporting.build(context, [outcome.part for outcome in outcomes], alerts)


def _learn(whole: Context, outcomes: list[Outcome]) -> Context:
    decoder, time_kinds = whole.decoder, {o.time_kind for o in outcomes if o.time_kind}
    if len(time_kinds) > 1:
        raise InputError("some of the logs have dates for times, and others plain numbers")
    for outcome in outcomes:
        decoder.remarks.add(outcome.remarks)
        for tag in outcome.tags_seen:
            decoder.columns.watches(tag)
            decoder.tags.code(tag)
        for fault in outcome.faults:
            decoder.faults.code(fault)
    label_values = {label for outcome in outcomes for label in outcome.label_values}
    return whole._replace(time_kind=next(iter(time_kinds), None), label_values=label_values)
