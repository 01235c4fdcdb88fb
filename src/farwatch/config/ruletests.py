"""The format of users' rule tests."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from farwatch.config import values
from farwatch.config.section import Section
from farwatch.config.values import Duration, Text

MAX_ROWS = 5_000_000


def _expand(written: object) -> list[tuple[str, int]]:
    """
    >>> _expand("0*3 1.5 _")
    [('0', 3), ('1.5', 1), ('', 1)]
    """
    runs = []
    for item in written if isinstance(written, list) else values.text(written).split():
        value, star, times = values.text("_" if item is None else item).rpartition("*")
        value, count = (value, values.count(times)) if star else (times, 1)
        runs.append(("" if value == "_" else value.strip(), count))
    if not 0 < sum(count for _, count in runs) <= MAX_ROWS:
        raise ValueError(f"a series has from 1 to {MAX_ROWS:,} values")
    return runs


class ExpectedAlert(Section):
    event: Literal["breached", "confirmed", "missed", "resolved"]
    monitor: Text | None = None
    constraint: Text | None = None
    unit: Text | None = None
    fault: Text | None = None
    time: Text | None = None


class RuleTest(Section):
    name: Text
    interval: Duration = 60_000_000
    series: dict[str, Annotated[list[tuple[str, int]], BeforeValidator(_expand)]]
    alerts: list[ExpectedAlert]


class RuleTests(Section):
    config: Any
    tests: list[RuleTest] = Field(min_length=1)
