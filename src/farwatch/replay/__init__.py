"""Files through the engine."""

from collections.abc import Sequence
from os import PathLike

from farwatch.config import ConfigSource, load_config
from farwatch.engine import Report
from farwatch.errors import FarwatchError
from farwatch.formats import files
from farwatch.formats.frames import Table
from farwatch.replay.run import Progress, replay
lazy from farwatch.replay.fleet import replay_on

__all__ = ["Data", "Progress", "replay", "replay_logs"]

Data = Table | str | PathLike[str] | Sequence[str | PathLike[str]]
"""A table in memory, or one or more files, folders or globs."""


def replay_logs(
    config: ConfigSource,
    *logs: Data,
    faults: Data = None,
    dask: str | None = None,
    start: object = None,
    end: object = None,
    by: str | None = None,
) -> Report:
    """What `farwatch replay --json` gives. Each log is a table, file, folder, glob or URL."""
    settings = load_config(config, faults=faults).within(start, end, by)
    if dask is None:
        return replay(settings, files.logs_of(logs, settings.fault_file)).report()
    if not all(map(files.is_path, logs)):
        raise FarwatchError("`dask` needs logs that its workers can reach, and not tables")
    return replay_on(dask, settings, list(map(str, logs)))
