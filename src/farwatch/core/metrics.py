"""The metrics that a constraint can limit. All else asks this table what kind each one is."""

from typing import Literal, NamedTuple

NORMAL, FAULTY = range(2)
"""The two classes of sample."""

RATE, DELAY, ACTIVATIONS, MISSES, WARNINGS = range(5)
"""What a rule follows: a share of samples, a fault window's delay, times that the alarm turns on,
a share of fault windows, or the alarms ahead of a fault. The last is never a limit."""

MetricName = Literal["far", "mar", "fdr", "delay", "false_activations", "missed_faults"]


class Metric(NamedTuple):
    title: str
    truth: int
    """The class of sample that it judges."""
    follows: int
    is_floor: bool
    """Whether more is better. Such a rate is one less the share of errors."""
    errors: str
    """What its errors are called, after their number."""
    example: str
    settings: frozenset[str]
    """Those that a constraint on it may have, besides its name and its limit."""

    @property
    def is_rate(self) -> bool:
        return self.follows == RATE

    @property
    def is_delay(self) -> bool:
        return self.follows == DELAY


_TIMED = frozenset({"window", "fire_after", "keep_firing_for", "false_alert_every"})
_ROLLING = _TIMED | {"min_samples"}
_IN_FAULTS = _ROLLING | {"per", "grace"}

METRICS: dict[str, Metric] = {
    "far": Metric("FAR", NORMAL, RATE, False, "false alarms", "max: 1%", _ROLLING),
    "mar": Metric("MAR", FAULTY, RATE, False, "missed", "max: 1%", _IN_FAULTS),
    "fdr": Metric("FDR", FAULTY, RATE, True, "missed", "min: 90%", _IN_FAULTS),
    "delay": Metric("delay", FAULTY, DELAY, False, "", "max: 10", frozenset()),
    "false_activations": Metric(
        "false activations", NORMAL, ACTIVATIONS, False, "", "max: 2/day", _TIMED
    ),
    "missed_faults": Metric("missed faults", FAULTY, MISSES, False, "missed", "max: 10%", _ROLLING),
}
ERROR_RATES: tuple[Literal["far"], Literal["mar"]] = "far", "mar"
"""By class."""
