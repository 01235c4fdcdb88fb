"""From YAML, or a dict, to checked settings and the core's specs."""

from farwatch.config.input import Faults, Input
from farwatch.config.load import ConfigSource, load_config
from farwatch.config.model import Config

__all__ = ["Config", "ConfigSource", "Faults", "Input", "load_config"]
