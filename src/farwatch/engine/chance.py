"""How many faults a detector's own false alarms would have caught by luck.

The test takes faults that come close together as one, since one alarm can hit them all.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

lazy from scipy.special import betainc

from farwatch.core.specs import NEVER, MonitorSpec
from farwatch.core.tables import NONE, Window
from farwatch.core.totals import StreamTotals

FEWEST_WINDOWS = 20
_RARE = 0.001
_DEVIATIONS = 3.0
_FEWEST_CLUSTERS = 3


class Luck(NamedTuple):
    """Of one fault window."""

    of_detection: float
    of_warning: float


class Cluster(NamedTuple):
    """Windows that are close together."""

    hits: int
    expected: float
    chance: float
    """Of any hit, if the alarms in them were as false as the others."""


class Clusters(NamedTuple):
    detected: list[Cluster]
    warned: list[Cluster]


def _hit(share: float, onsets: float, samples: float) -> float:
    """The alarm is on at the first of these samples, or turns on at one of the others."""
    return 1 - (1 - share) * math.exp(-onsets * max(samples - 1, 0)) if samples > 0 else 0.0


def _lengths(w: Window, s: StreamTotals, spec: MonitorSpec) -> tuple[float, float]:
    """The samples of its lead, and those in which an alarm would detect it."""
    lead: float = w.could_warn
    if spec.lead and s.mean_step:
        lead = min(lead, spec.lead.size / (s.mean_step if spec.lead.is_duration else 1))
    own: float = w.samples + (w.start == w.end)
    if spec.grid and not w.samples and w.end != NEVER:
        own = 1 + (w.end - w.start) / spec.grid
    return lead, lead + own


def weigh(
    windows: Sequence[Window], s: StreamTotals, spec: MonitorSpec
) -> tuple[list[Luck], Clusters]:
    """For one stream's windows, in time order."""
    lengths = [_lengths(window, s, spec) for window in windows]
    rates = s.false_alarms / max(s.normal, 1), s.activations / max(s.normal - s.false_alarms, 1)
    luck = [Luck(_hit(*rates, whole), _hit(*rates, lead)) for lead, whole in lengths]
    # If the alarms mean nothing, those that met a fault show their rate as the false ones do.
    samples = max(s.normal + s.faulty + sum(lead for lead, _ in lengths), 1)
    share = (s.false_alarms + s.faulty - s.misses) / samples
    onsets = (s.activations + s.detected) / max(samples * (1 - share), 1)
    clusters = Clusters([], [])
    for places in _close_together(windows, s):
        for kind, field in ((0, "delay_samples"), (1, "lead_samples")):
            hits = sum(getattr(windows[at], field) != NONE for at in places)
            missed = math.prod(1 - _hit(share, onsets, lengths[at][1 - kind]) for at in places)
            clusters[kind].append(Cluster(hits, sum(luck[at][kind] for at in places), 1 - missed))
    return luck, clusters


def _close_together(windows: Sequence[Window], s: StreamTotals) -> Iterator[range]:
    gap, first = max(s.last_good - s.first_good, 0) / max(2 * len(windows), 1), 0
    for at in range(1, len(windows) + 1):
        if at == len(windows) or windows[at].start - windows[at - 1].start > gap:
            yield range(first, at)
            first = at


def is_beyond(clusters: Sequence[Cluster]) -> bool:
    """One test suits rare alarms, and the other those that hit most clusters by luck."""
    hit = sum(cluster.hits > 0 for cluster in clusters)
    surplus = [cluster.hits - cluster.expected for cluster in clusters]
    if not hit or math.fsum(surplus) <= 0:
        return False
    chance = math.fsum(cluster.chance for cluster in clusters) / len(clusters)
    is_rare = betainc(hit, len(clusters) - hit + 1, chance) < _RARE
    spread = math.sqrt(math.fsum(part * part for part in surplus))
    return bool(is_rare or math.fsum(surplus) > _DEVIATIONS * spread)


def beats(clusters: Sequence[Cluster], windows: int, is_above_far: bool) -> bool | None:
    """`is_above_far` is whether the interval of FDR lies above that of FAR."""
    if windows < FEWEST_WINDOWS:
        return is_above_far or is_beyond(clusters) or None
    # Those intervals take no account of clusters, so one long alarm must not be enough.
    has_spread = sum(c.hits > 0 for c in clusters) >= min(_FEWEST_CLUSTERS, len(clusters))
    return is_beyond(clusters) or (is_above_far and has_spread)
