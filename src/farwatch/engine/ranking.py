"""Which detectors are the best, by one rule."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from farwatch.config.model import Costs
from farwatch.engine import shapes


def skill(total: shapes.Total, detection: shapes.Detection) -> float | None:
    """One part suits detectors that give a pulse to each fault, and one those that stay on."""
    if not detection["windows"]:
        return None
    by_windows = (detection["detected"] - detection["detected_by_chance"]) / detection["windows"]
    if total["fdr"] is None:
        return by_windows
    return (by_windows + total["fdr"] - (total["far"] or 0)) / 2


def cost(costs: Costs | None, detection: shapes.Detection) -> float | None:
    if costs is None:
        return None
    activations = costs.false_activation * detection["false_activations"]
    return costs.missed_fault * detection["missed"] + activations


def caught(streams: Iterable[shapes.Stream]) -> set[Hashable]:
    """The fault windows that these streams have detected."""
    return {
        (stream["unit"], window["fault"], window["start"], window["end"])
        for stream in streams
        for window in stream["fault_windows"]
        if window["delay_samples"] is not None
    }


def compare(monitors: Sequence[shapes.Monitor], streams: Sequence[list[shapes.Stream]]) -> None:
    """Fills in what depends on the other monitors. Those that are level share a rank."""
    badness = {
        at: -m["skill"] if m["cost"] is None else m["cost"]
        for at, m in enumerate(monitors)
        if m["skill"] is not None
    }
    ordered, each = sorted(badness.values()), list(map(caught, streams))
    catchers = Counter(window for own in each for window in own)
    for at, monitor in enumerate(monitors):
        monitor["rank"] = bisect_left(ordered, badness[at]) + 1 if at in badness else None
        monitor["detection"]["detected_alone"] = sum(catchers[window] == 1 for window in each[at])
