"""Files through the engine."""

from os import PathLike, fspath

from farwatch.config import ConfigSource, load_config
from farwatch.engine import Report
from farwatch.formats import files
from farwatch.replay.run import Progress, replay
lazy from farwatch.replay.fleet import replay_on

__all__ = ["Progress", "replay", "replay_logs"]


def replay_logs(
    config: ConfigSource,
    *logs: str | PathLike[str],
    dask: str | None = None,
    start: object = None,
    end: object = None,
    by: str | None = None,
) -> Report:
    """What `farwatch replay --json` gives. Each log is a file, a folder, a glob or a URL."""
    settings = load_config(config).within(start, end, by)
    if dask is not None:
        return replay_on(dask, settings, [fspath(log) for log in logs])
    return replay(settings, files.find(logs, settings.fault_file)).report()
