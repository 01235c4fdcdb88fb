"""The errors that users can cause and cure. Their messages are shown as they are."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class FarwatchError(ValueError):
    """Bad usage, config or input."""


class ConfigError(FarwatchError):
    """Every problem found in a config, one to a line."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class InputError(FarwatchError):
    """A log, table or row that cannot be read as configured."""


class RowsError(InputError):
    """It tells of one row, and knows the others that have the same kind of fault."""

    def __init__(self, problem: str, numbers: Iterable[int] = ()) -> None:
        super().__init__(problem)
        self.numbers = list(numbers)
        """Of their lines in a text, or of their rows in a table."""


class OutOfOrderError(InputError):
    """A row is earlier than one that its unit has already had."""


class StoredDataError(ValueError):
    """A stored value cannot be restored.

    It is no `FarwatchError`, since the daemon answers those as refusals and carries on.
    """


_EXTRAS = {
    "mqtt": ("paho", "paho-mqtt"),
    "opcua": ("asyncua", "asyncua"),
    "kafka": ("confluent_kafka", "confluent-kafka"),
    "dask": ("distributed", "distributed"),
    "url": ("fsspec", "fsspec"),
}
"""The module of each optional extra, and its package."""


def require_extra(extra: str, user: str) -> None:
    module, package = _EXTRAS[extra]
    if find_spec(module) is None:
        raise ConfigError(
            f"{user} needs the {extra} extra, farwatch[{extra}]. Run: pip install {package}"
        )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists them.

    >>> suggest("treshold", ["score", "threshold"])
    "Did you mean 'threshold'?"
    """
    by_folded = {option.casefold(): option for option in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"The choices are {listed(by_folded.values())}." if by_folded else ""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quoted names for a message, cut short when there are many."""
    every = list(names)
    shown = ", ".join(repr(name) for name in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"
