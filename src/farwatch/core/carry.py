"""Carrying a saved stream over to other settings, or to another past in its ground truth.

Counts and fault windows are facts, and stay as they are. Only the checks are fitted anew: each
takes over the rolling window of a rule that judged the same samples, and the alert of its own name.
"""

from base64 import b64decode
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from farwatch.core import snapshot
from farwatch.core.metrics import ACTIVATIONS, FAULTY, MISSES, NORMAL
from farwatch.core.rules import SILENT, WARNING_KEEPER, rules_for
from farwatch.core.specs import ALWAYS, NEVER, Constraint, MonitorSpec, Per
from farwatch.core.tables import CLEAR, IGNORED, NONE, RING_PADDING, Check
from farwatch.core.truth import IGNORE, NO_LABEL
from farwatch.storage import streams
from farwatch.storage.streams import Tables

_ALARM = (
    "score",
    "threshold",
    "alarm_when",
    "on_delay",
    "off_delay",
    "deadband",
    "on_wait",
    "off_wait",
)


def to_settings(saved: Tables, old: MonitorSpec | None, new: MonitorSpec) -> None:
    """`old` is None where the earlier settings are not known."""
    stream, rules = saved["stream"], rules_for(new)
    before = rules_for(old).constraints if old else []
    is_same_alarm = old is not None and all(getattr(old, k) == getattr(new, k) for k in _ALARM)
    groups, renumbered = [], {}
    for rule, constraint in enumerate(rules.constraints):
        source = _source(constraint, before)
        own = [check.copy() for check in saved["checks"] if check["rule"] == source]
        if constraint.window.is_duration and (
            source is None or before[source].window < constraint.window
        ):
            stream["oldest"] = NEVER  # or the window would pass for a full one
        if source is not None:
            if before[source].name == constraint.name != SILENT:
                renumbered[source] = rule
            for check in own:
                check["rule"] = rule
                if not is_same_alarm or before[source] != constraint:
                    _refit(saved, check, before[source], constraint)
        groups.append(own or [_new_check(saved, rule, constraint)])
    # A stream's first checks are one for each rule, in the rules' order.
    saved["checks"] = [own[0] for own in groups] + [check for own in groups for check in own[1:]]
    saved["alerts"] = [
        alert | {"rule": renumbered[alert["rule"]]}
        for alert in saved["alerts"]
        if alert["rule"] in renumbered
    ]
    if not is_same_alarm:
        stream["run"], stream["raw_run_since"] = 0, NEVER
    if old is None or old.grid != new.grid:
        stream["raw_alarm"], stream["raw_on_since"] = stream["alarm"], stream["last_good"]
        stream["raw_truth"] = IGNORED  # since its start is not known
    if old is None or old.recovery != new.recovery:
        stream["recovery_left"] = ALWAYS
    _resize_rings(saved, int(rules.header["ring_mask"][0]) + 1)
    _look_again(saved)


def end_alerts(saved: Tables, spec: MonitorSpec) -> None:
    rules = rules_for(spec).constraints
    for check in saved["checks"]:
        if not rules[check["rule"]].kind.is_delay:
            _end_alert(check)
    saved["alerts"] = []
    _look_again(saved)


def to_truth(
    saved: Tables, spec: MonitorSpec, present: Sequence[tuple[Any, int]], time: int
) -> None:
    """Fits it to the logged intervals that hold its newest time, each a fault and a start.

    A window that is no longer among them ends here, with the samples that it has had.
    """
    stream, (normal, faulty) = saved["stream"], saved["tallies"]
    intervals = Counter([*present, (stream["fault"], stream["label_onset"])])
    faults = [fault for fault, _ in intervals.elements()]
    stream["ignoring"], stream["uncovered"] = faults.count(IGNORE), faults.count(NO_LABEL)
    stream["faults_present"] = sum(isinstance(fault, str) for fault in faults)
    kept = []
    for window in saved["open"]:
        intervals[window["fault"], window["start"]] -= 1
        if intervals[window["fault"], window["start"]] >= 0:
            kept.append(window)
        elif samples := faulty["samples"] - window["samples_before"]:
            window["errors"] = faulty["errors"] - window["errors_before"]
            window["samples"], window["end"] = samples, time + 1
            saved["closed"].append(window)
    if len(kept) == len(saved["open"]):
        return
    saved["open"], stream["waiting"] = kept, sum(w["delay_samples"] == NONE for w in kept)
    stream["stretch_samples"], stream["stretch_errors"] = normal["samples"], normal["errors"]
    # The checks on faults have judged samples that were not faulty, so they start again.
    rules = rules_for(spec).constraints
    saved["checks"] = [
        saved["checks"][at]
        if c.kind.truth == NORMAL or c.is_on_events
        else _new_check(saved, at, c)
        for at, c in enumerate(rules)
    ]
    saved["alerts"] = [
        a
        for a in saved["alerts"]
        if rules[a["rule"]].kind.truth == NORMAL or rules[a["rule"]].is_on_events
    ]
    _look_again(saved)


def forget_recent(saved: Tables, spec: MonitorSpec | None) -> None:
    """Drops what is large, and of little use after a long silence: scores and duration windows."""
    saved["recent"] = snapshot.encoded(np.full(len(b64decode(saved["recent"])) // 8, np.nan))
    for check in saved["checks"] if spec else ():
        if spec and rules_for(spec).constraints[check["rule"]].window.is_duration:
            check["queue"], check["window_errors"] = [], 0


def _source(new: Constraint, rules: Sequence[Constraint]) -> int | None:
    """The rule whose checks suit a constraint best."""

    def scope(c: Constraint) -> tuple[Any, ...]:
        if c.kind.is_delay or c.kind.follows == ACTIVATIONS or c == WARNING_KEEPER:
            return (c,)
        return c.kind.follows, c.kind.truth, c.per, c.grace, c.window.is_duration

    def likeness(at: int) -> tuple[Any, ...]:
        return (
            rules[at].name == new.name != SILENT,
            rules[at].window == new.window,
            rules[at].window,
        )

    return max(
        (at for at, c in enumerate(rules) if scope(c) == scope(new)), key=likeness, default=None
    )


def _new_check(saved: Tables, rule: int, constraint: Constraint) -> streams.Check:
    """One that judges each fault or window apart begins with the next window."""
    check: streams.Check = snapshot.as_plain(streams.Check, Check.table(1), [""])[0]
    truth = constraint.kind.truth
    is_in_fault = truth == FAULTY and constraint.per == Per.ALL and bool(saved["open"])
    check["rule"], check["fault"], check["queue"] = rule, -1, []
    check["window"], check["is_active"] = 0 if is_in_fault else NONE, is_in_fault or truth == NORMAL
    check["is_active"] &= constraint.kind.follows < MISSES
    check["visited"] = saved["tallies"][truth]["samples"]
    return check


def _refit(saved: Tables, check: streams.Check, old: Constraint, new: Constraint) -> None:
    check["timer_samples"], check["block_size"] = NONE, 0  # its timer and evidence start afresh
    check["burst"] = check["burst_peak"] = 0.0
    if old.name != new.name:
        _end_alert(check)
    if old.window < new.window and not new.window.is_duration and new.per != Per.FAULT_WINDOW:
        # A longer window holds only the samples that the shorter one did.
        counted = saved["tallies"][new.kind.truth]["samples"]
        samples = check["samples"] + (counted - check["visited"]) * check["is_active"]
        gone = max(samples - old.window.size, 0)
        check["queue"] = [entry - 2 * gone for entry in check["queue"] if entry >> 1 > gone]
        check["samples"], check["visited"] = samples - gone, counted
        check["burst_end"], check["wander_until"] = max(check["burst_end"] - gone, 0), 0
        check["window_errors"] = len(check["queue"])


def _end_alert(check: streams.Check) -> None:
    if check["state"] != CLEAR:
        check["state"], check["timer_samples"], check["block_size"] = CLEAR, NONE, 0


def _look_again(saved: Tables) -> None:
    """Has the next sample visit every check."""
    saved["stream"]["next_ageing"] = ALWAYS
    for tally in saved["tallies"]:
        tally["due"] = 0


def _resize_rings(saved: Tables, size: int) -> None:
    """Scores that a smaller ring did not hold are NaN."""
    old = np.frombuffer(b64decode(saved["recent"]), "<f8").reshape(2, -1)[:, :-RING_PADDING]
    if old.shape[1] != size:
        new = np.full((2, size + RING_PADDING), np.nan)
        for truth, tally in enumerate(saved["tallies"]):
            ranks = np.arange(max(tally["samples"] - min(size, old.shape[1]), 0), tally["samples"])
            new[truth, ranks % size] = old[truth, ranks % old.shape[1]]
        saved["recent"] = snapshot.encoded(new)
