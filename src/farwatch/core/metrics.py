"""The metrics that a constraint can limit. All else asks this table what kind each one is."""

from typing import Literal, NamedTuple

NORMAL, FAULTY = range(2)
"""The two classes of sample."""

MetricName = Literal["far", "mar", "fdr", "delay"]


class Metric(NamedTuple):
    title: str
    truth: int
    """The class of sample that it judges."""
    is_rate: bool
    """A share of samples. Otherwise it is a number of samples or a duration."""
    is_floor: bool
    """Whether more is better. Such a rate is one less the share of errors."""
    errors: str
    """What its errors are called, after their number."""
    example: str
    settings: frozenset[str]
    """Those that a constraint on it may have, besides its name and its limit."""


_ROLLING = frozenset(
    {"window", "min_samples", "fire_after", "keep_firing_for", "false_alert_every"}
)
_IN_FAULTS = _ROLLING | {"per", "grace"}

METRICS: dict[str, Metric] = {
    "far": Metric("FAR", NORMAL, True, False, "false alarms", "max: 1%", _ROLLING),
    "mar": Metric("MAR", FAULTY, True, False, "missed", "max: 1%", _IN_FAULTS),
    "fdr": Metric("FDR", FAULTY, True, True, "missed", "min: 90%", _IN_FAULTS),
    "delay": Metric("delay", FAULTY, False, False, "", "max: 10", frozenset()),
}
ERROR_RATES: tuple[Literal["far"], Literal["mar"]] = "far", "mar"
"""By class."""
