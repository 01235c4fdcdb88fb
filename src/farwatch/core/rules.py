"""A monitor's spec as the records that compiled code reads, with every default worked out."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from farwatch.core import alarm
from farwatch.core.metrics import ACTIVATIONS, ERROR_RATES, FAULTY, MISSES, NORMAL, WARNINGS
from farwatch.core.records import Record
from farwatch.core.specs import DAY, NEVER, Constraint, MonitorSpec, Per, Span
from farwatch.core.tables import NONE, Header, Rule

SILENT = ""
"""The name of a rule that only keeps a window."""
WARNING_KEEPER = Constraint(SILENT, "missed_faults", Fraction(1), Span(1), min_samples=1)


class Rules:
    """The monitor's constraints, with silent rules for the windows that no constraint keeps."""

    def __init__(self, spec: MonitorSpec) -> None:
        self.constraints = list(spec.constraints)
        windows = [spec.window, *(c.window for c in spec.constraints if _is_sized_by_time(c))]
        keepers = {window: self._keepers(window) for window in windows}
        # Keepers go first, so that their windows hold a sample before others are sized by them.
        first = [keeper for pair in keepers.values() for keeper in pair]
        self.constraints = first + [c for c in spec.constraints if c not in first]
        has_lead = bool(spec.lead and spec.lead.size)
        self.constraints += [WARNING_KEEPER] * has_lead
        self.limits = [(self.constraints.index(c), c) for c in spec.constraints]
        """The user's constraints, each with its rule."""
        positions = {w: [first.index(keeper) for keeper in pair] for w, pair in keepers.items()}

        self.table = Rule.table(len(self.constraints))
        for rule, constraint in zip(self.table, self.constraints, strict=True):
            _fill(rule, constraint)
            is_sized = _is_sized_by_time(constraint)
            rule["sizing_rule"] = positions[constraint.window] if is_sized else NONE

        self.header = Header.table(1)
        header = self.header[0]
        header["sign"] = alarm.sign(spec)
        threshold = 0.5 if spec.threshold is None else spec.threshold
        header["turn_on_at"] = alarm.turn_on_levels(spec, threshold)
        header["stay_on_at"] = alarm.stay_on_levels(spec, threshold)
        header["on_delay"], header["off_delay"] = spec.on_delay, spec.off_delay
        header["on_wait"], header["off_wait"] = spec.on_wait, spec.off_wait
        header["grid"] = spec.grid
        header["limits_activations"] = (self.table["follows"] == ACTIVATIONS).any()
        if has_lead:
            header["warning_rule"], self.table["follows"][-1] = len(self.table) - 1, WARNINGS
        _set_span(header, "lead", spec.lead or Span(0))
        header["rolling_rule"] = positions[spec.window]
        header["ring_mask"] = _ring_size(spec) - 1
        header["has_durations"] = self.table["window_is_duration"].any()
        header["headroom"] = 8 * len(self.table)
        _set_span(header, "recovery", spec.recovery or Span(0))

    def _keepers(self, window: Span) -> list[Constraint]:
        """For each class, a rule whose window holds all of the class's samples."""
        return [
            next(
                (c for c in self.constraints if _keeps(c, truth, window)),
                Constraint(SILENT, ERROR_RATES[truth], Fraction(1), window, min_samples=1),
            )
            for truth in (NORMAL, FAULTY)
        ]


_shared = lru_cache(maxsize=256)(Rules)


def rules_for(spec: MonitorSpec) -> Rules:
    """The monitors of a pattern, and the daemon's many engines, all have the same."""
    return _shared(replace(spec, name="", score=""))


def _ring_size(spec: MonitorSpec) -> int:
    """Room for ten errors at the tightest limit, as a power of two."""
    limits = [c.error_limit for c in spec.constraints if c.kind.is_rate]
    if spec.threshold is None or not limits:
        return 128  # unread, but `loop._fast_forward` stops at the end of the ring
    wanted = min(max(10 / max(float(min(limits)), 1e-6), 256), 8192)
    return 1 << (math.ceil(wanted) - 1).bit_length()


def _keeps(c: Constraint, truth: int, window: Span) -> bool:
    is_whole = c.kind.is_rate and c.per == Per.ALL and not c.grace.size
    return is_whole and c.kind.truth == truth and c.window == window


def _is_sized_by_time(c: Constraint) -> bool:
    return c.kind.is_rate and c.window.is_duration and c.min_samples is None


def _fill(rule: Rule, constraint: Constraint) -> None:
    rule["truth"], rule["per"] = constraint.kind.truth, constraint.per
    rule["is_silent"] = constraint.name == SILENT
    rule["follows"] = constraint.kind.follows
    if constraint.kind.is_delay:
        _set_span(rule, "delay", constraint.span)
        return
    limit, window = constraint.error_limit, constraint.window
    needed = constraint.min_samples or (min(math.ceil(3 / limit), NEVER) if limit else 30)
    if constraint.kind.follows == ACTIVATIONS:
        rule["slot"], needed = constraint.slot, window.size // constraint.slot
        limit, window = limit * window.size / DAY / needed, Span(needed)
    rule["limit"] = limit
    rule["min_samples"] = needed if window.is_duration else min(needed, window.size)
    half_window = Span(math.ceil(Fraction(window.size, 2)), window.is_duration)
    usual_hold = half_window if constraint.kind.truth == NORMAL else Span(NONE)
    usual_hold = Span(0) if constraint.kind.follows == MISSES else usual_hold
    _set_span(rule, "keep_firing", constraint.keep_firing_for or usual_hold)
    _set_span(rule, "window", window)
    _set_span(rule, "budget", constraint.false_alert_every)
    _set_span(rule, "grace", constraint.grace)
    _set_span(rule, "fire_after", constraint.fire_after)


def _set_span(record: Record, name: str, span: Span) -> None:
    record[name], record[f"{name}_is_duration"] = span
