"""A commented starter config, guessed from a log and then tried on it."""

import os
from pathlib import Path
from typing import NamedTuple

from farwatch.config.load import config_from
from farwatch.config.tree import parse_yaml
from farwatch.errors import FarwatchError, InputError
from farwatch.formats.files import Log
from farwatch.replay import Progress, replay
from farwatch.starter import faults, monitors, yaml
from farwatch.starter.roles import Roles
from farwatch.starter.sample import Sample


class Starter(NamedTuple):
    text: str
    refusal: str | None
    """What `replay` says against it."""


def starter_config(
    log: Log, fault_file: Path | None, folder: Path, progress: Progress = lambda *_: None
) -> Starter:
    """For a config that will be saved in this folder."""
    sample = Sample(log)
    roles = Roles(sample)
    scores, counters = monitors.candidates(roles)
    if not scores:
        raise InputError(f"{log.name}: no column holds numbers, so there is no score to watch")
    lines = [
        f"# A starter config, guessed from {len(sample):,} rows of {yaml.text(log.name)}.",
        "# See how it reads the log:  farwatch check -c CONFIG LOG",
        "# Choose the thresholds:     farwatch calibrate -c CONFIG LOG",
        "input:",
        *(f"  {line}" for line in roles.lines),
    ]
    if fault_file:
        written = str(
            fault_file if fault_file.is_absolute() else os.path.relpath(fault_file, folder)
        )
        section = faults.section(Sample(Log(fault_file, str(fault_file))), written, roles)
        lines += ["\nfaults:", *(f"  {line}" for line in section)]

    def text(pulses: set[str]) -> str:
        has_dates = bool(roles.times and roles.times.are_dates)
        return "\n".join([*lines, *monitors.sections(scores, counters, pulses, has_dates)]) + "\n"

    ready_made = {score.name for score in scores if score.threshold is None}
    try:
        config = config_from(parse_yaml(text(ready_made), "the starter config"), folder)
        report = replay(config, [log], progress).report()
    except FarwatchError as error:
        return Starter(text(ready_made), str(error))
    return Starter(text(monitors.pulsing(report, scores)), None)
