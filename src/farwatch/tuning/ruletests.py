"""Running users' rule tests: a config, a short series and the alerts that it must raise."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa

from farwatch.config import Config, load, values
from farwatch.config.input import Faults
from farwatch.config.ruletests import ExpectedAlert, RuleTest, RuleTests
from farwatch.config.tree import Location, Tree, read_yaml
from farwatch.core.specs import NEVER, is_pattern, matches
from farwatch.core.timeline import Interval
from farwatch.engine import Alert, Engine
from farwatch.errors import InputError, suggest
from farwatch.formats.decode import Decoder
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.names import name_of
from farwatch.formats.times import TimeKind, ticks_of

START = 1_704_067_200_000_000
"""2024-01-01T00:00:00Z, where a series starts if it has no times of its own."""


@dataclass(frozen=True)
class Outcome:
    name: str
    place: str
    missing: list[dict[str, str]]
    unexpected: list[Alert]

    @property
    def passed(self) -> bool:
        return not (self.missing or self.unexpected)


def run_tests(path: str | PathLike[str]) -> list[Outcome]:
    """What `farwatch test` does. A mistake in the file raises `ConfigError`."""
    tree, folder = read_yaml(Path(path)), Path(path).parent
    file = load.validate(RuleTests, tree)
    if isinstance(file.config, str):
        config = load.load_config(folder / file.config)
    else:
        config = load.config_from(tree, folder, ("config",))
    outcomes = [_run(test, config, tree, ("tests", i)) for i, test in enumerate(file.tests)]
    tree.raise_problems()
    return outcomes


def _run(test: RuleTest, config: Config, tree: Tree, at: Location) -> Outcome:
    raised: list[Alert] = []
    problems = len(tree.problems)
    config = _narrowed(config, test, tree, at)
    if len(tree.problems) == problems:
        try:
            engine, table = Engine(config, *_foreseen(test, config)), _table(test, config)
            engine.update_many(table)
            report = engine.report()
        except InputError as error:
            tree.complain((*at, "series"), str(error).removeprefix("the table").lstrip(",: "))
        else:
            raised = report["alerts"]
            known = {
                "monitor": {stream["monitor"] for stream in report["streams"]},
                "unit": {stream["unit"] or "" for stream in report["streams"]},
                "constraint": {c["name"] for s in report["streams"] for c in s["constraints"]},
                "fault": set(engine.context.decoder.faults.names),
            }
            for index, expected in enumerate(test.alerts):
                for key, names in known.items():
                    if (name := getattr(expected, key)) is not None and name_of(name) not in names:
                        problem = f"this test has no {key} {name!r}. {suggest(name, sorted(names))}"
                        tree.complain((*at, "alerts", index, key), problem.strip())

    missing = []
    # The most particular expectations choose first, so that a loose one cannot take their alert.
    for expected in sorted(test.alerts, key=lambda alert: -len(alert.model_fields_set)):
        if match := next((alert for alert in raised if _fits(expected, alert)), None):
            raised.remove(match)
        else:
            missing.append(expected.model_dump(exclude_none=True))
    return Outcome(test.name, f"{tree.name}:{tree.lines[at]}", missing, raised)


def _narrowed(config: Config, test: RuleTest, tree: Tree, at: Location) -> Config:
    """The config for the monitors that the series has scores for, read as a plain wide table."""
    given, columns = config.input, test.series.keys()
    label = given.label or "fault"
    ignore = (
        given.ignore_when if given.ignore_when and given.ignore_when.column in columns else None
    )
    roles = {label, *given.time, *given.unit, *([ignore.column] if ignore else [])}
    reads = {key: m.score or key for key, m in config.monitors.items()}

    def is_read(column: str, key: str) -> bool:
        return matches(column, key) if is_pattern(key) else column == reads[key]

    for column in columns - roles:
        if not any(is_read(column, key) for key in reads):
            hint = suggest(column, [*reads.values(), *sorted(roles)])
            tree.complain((*at, "series", column), f"no monitor reads this column. {hint}")
    monitors = {
        k: m for k, m in config.monitors.items() if any(is_read(c, k) for c in columns - roles)
    }
    if not columns - roles:
        tree.complain((*at, "series"), f"has no scores. {suggest('', reads.values())}")
    has_times = bool(given.time) and all(column in columns for column in given.time)
    plain = dict.fromkeys(("tag", "value", "quality", "resample", "fault_after")) | {
        "time": given.time if has_times else ("\0time",) * bool(given.time),
        "unit": tuple(column for column in given.unit if column in columns),
        "label": label if label in columns else None,
        "ignore_when": ignore,
    }
    update = {"input": given.model_copy(update=plain), "monitors": monitors}
    return config.model_copy(
        update=update
        | {
            "faults": Faults.model_construct(
                recovery=config.faults.recovery, lead=config.faults.lead
            )
        }
    )


def _foreseen(test: RuleTest, config: Config) -> tuple[Decoder, FaultLog] | tuple[()]:
    """With a lead, the labels must be known beforehand, as the windows of a fault log."""
    if not (config.lead and config.input.label):
        return ()
    plain = config.model_copy(update={"faults": Faults()})
    first = Engine(plain)
    first.update_many(_table(test, config))
    decoder = Decoder(
        config.model_copy(update={"input": config.input.model_copy(update={"label": None})})
    )
    windows = {
        Interval(
            ticks_of(w["start"]),
            NEVER if w["end"] is None else ticks_of(w["end"]),
            decoder.faults.of_fault(w["fault"]),
            stream["unit"],
        )
        for stream in first.report()["streams"]
        for w in stream["fault_windows"]
    }
    return decoder, FaultLog(list(windows), is_live=True)


def _table(test: RuleTest, config: Config) -> dict[str, pa.Array]:
    table = {}
    for column, runs in test.series.items():
        cells = pa.array([value or None for value, _ in runs], pa.string())
        table[column] = cells.take(np.repeat(np.arange(len(runs)), [count for _, count in runs]))
    if config.input.time == ("\0time",):
        ticks = START + test.interval * np.arange(max(map(len, table.values())))
        table["\0time"] = pa.array(ticks, pa.timestamp("us", "UTC"))
    return table


def _fits(expected: ExpectedAlert, alert: Alert) -> bool:
    wanted = expected.model_dump(exclude_none=True, exclude={"time"})
    if any(name_of(value) != alert.get(key) for key, value in wanted.items()):
        return False
    return expected.time is None or alert["time"] in _readings(expected.time, alert["time"])


def _readings(written: str, like: str | float) -> list[str | float]:
    """A time as the report gives it, or as a duration from the start of the series."""
    try:
        if not isinstance(like, str):
            return [values.number(written)]
        return [TimeKind.DATES.show_one(START + values.duration(written))]
    except ValueError:
        return [written]
