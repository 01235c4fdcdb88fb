"""What the daemon needs of a config, beyond its being valid."""

from typing import Any

from farwatch.config import Config
from farwatch.config.daemon import is_loopback, split_address
from farwatch.config.model import NEEDS_MONITOR
from farwatch.daemon.store import Store
from farwatch.errors import ConfigError, require_extra


def check_config(config: Config, store: Store | None = None) -> None:
    if not config.monitors:
        raise ConfigError(f"monitors: {NEEDS_MONITOR}")
    if config.input.unit_from:
        raise ConfigError("input.unit_from is for replays. The daemon needs input.unit.")
    for source in config.sources:
        if source.extra:
            require_extra(source.extra, f"source {source.title}")
    host, _ = split_address(config.daemon.listen.reveal())
    if config.daemon.token is None and not is_loopback(host):
        raise ConfigError(
            f"listening on {host} needs daemon.token, since other machines can reach it"
        )
    if config.input.label is None and config.faults.settle is None:
        raise ConfigError(
            "with no input.label, the daemon needs faults.settle: how long ground truth may take, "
            "such as 2h. Until then, a fault that is not yet logged would look like false alarms."
        )
    if store is not None and store.settings.get("shape", shape(config)) != shape(config):
        raise ConfigError(
            "input.time, input.unit, input.tag and input.resample differ from those that the state "
            "was written with. Put them back, or use another daemon.state."
        )


def shape(config: Config) -> tuple[Any, ...]:
    """The settings that stored rows depend on."""
    given = config.input
    return bool(given.time), len(given.unit), given.value, given.resample and given.resample.every
