"""A slow, obvious second implementation of the rules, for one stream.

It shares no code with farwatch. Times are seconds, and a duration is written as text: "30s".
It leaves out confirmation by evidence, so logs must be too short to reach their budget.
"""

import math
import operator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from fractions import Fraction
from itertools import takewhile

COMPARE = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}


def seconds(span):
    return int(span[:-1]) if isinstance(span, str) else None


def rate(part, whole):
    return part / whole if whole else None


@dataclass(eq=False)
class Window:
    fault: str
    start: int
    end: int | None
    first_row: int
    """The first row that is not before it."""
    closing_row: float
    """The row that shows it to be over."""
    rows: list = field(default_factory=list)
    lead: list = field(default_factory=list)
    """The samples that could warn of it."""
    last_before: Row | None = None
    """For an instant, the last good sample at or before it."""

    @property
    def warning(self):
        return next((row for row in self.lead if row.alarm), None)

    @property
    def is_known_early(self):
        return bool(self.warning or (self.last_before and self.last_before.alarm))

    @property
    def is_detected(self):
        return self.is_known_early or any(row.alarm for row in self.samples)

    @property
    def samples(self):
        return [row for row in self.rows if row.kind == "faulty"]


@dataclass(eq=False)
class Row:
    index: int
    time: int
    score: float
    label: str
    kind: str = ""
    alarm: bool = False
    is_bad_in_normal: bool = False

    @property
    def error(self):
        return self.alarm != (self.kind == "faulty")


def set_alarms(rows, monitor):
    past = COMPARE[monitor["alarm_when"]]
    back = (
        -monitor["deadband"]
        if monitor["alarm_when"] in ("above", "at_least")
        else monitor["deadband"]
    )
    on, since = False, []
    for row in rows:
        if not math.isnan(row.score):
            since.append(row)
            delay = monitor["off_delay" if on else "on_delay"]
            level = monitor["threshold"] + (back if on else 0)
            run = list(takewhile(lambda r, x=level, y=on: past(r.score, x) != y, reversed(since)))
            if isinstance(delay, str):
                has_lasted = run and row.time - run[-1].time >= seconds(delay)
            else:
                has_lasted = len(run) >= delay
            if has_lasted:
                on, since = not on, []
            row.alarm = on


def windows_from_labels(rows):
    windows, current = [], "0"
    for row in rows:
        if row.label not in ("", current):
            if current != "0":
                windows[-1].end, windows[-1].closing_row = row.time, row.index
            if row.label != "0":
                windows.append(Window(row.label, row.time, None, row.index, math.inf))
            current = row.label
    return windows


def windows_from_log(rows, logged):
    def first_at(time):
        return next((row.index for row in rows if time is not None and row.time >= time), math.inf)

    def is_all_ignored(start, end):
        ignored = [(s, math.inf if e is None else e) for s, e, fault in logged if fault == "ignore"]
        times = range(start, 5000 if end is None else end) or [start - 0.5]
        return all(any(s <= time < e for s, e in ignored) for time in times)

    ordered = sorted(set(logged), key=lambda w: (w[0], math.inf if w[1] is None else w[1]))
    windows = []
    for start, end, fault in ordered:
        if start == end:
            at = len(rows) if rows[-1].time == start else first_at(start + 0.5)
            good = [row for row in rows if row.time <= start and not math.isnan(row.score)]
            window = Window(fault, start, end, at, at, last_before=good[-1] if good else None)
        else:
            window = Window(fault, start, end, first_at(start), first_at(end))
        if start != end if fault == "ignore" else not is_all_ignored(start, end):
            windows.append(window)
    return windows


class Recount:
    def __init__(self, rows, monitor, logged=None, recovery=None, lead=0):
        self.monitor = monitor
        self.rows = [Row(index, *row) for index, row in enumerate(rows)]
        set_alarms(self.rows, monitor)
        every = (
            windows_from_labels(self.rows)
            if logged is None
            else windows_from_log(self.rows, logged)
        )
        self.faults = [w for w in every if w.fault != "ignore"]
        for window in every:
            window.rows = [r for r in self.rows if window.first_row <= r.index < window.closing_row]
        for row in self.rows:
            self._classify(row, [w.fault for w in every if row in w.rows], recovery)
        for window in self.faults:
            window.lead = [row for row in self._leading_to(window, lead) if row.kind == "normal"]
        for row in (row for window in self.faults for row in self._leading_to(window, lead)):
            row.kind = "ignored" if row.kind == "normal" or row.is_bad_in_normal else row.kind
        self.windows = [
            w
            for w in self.faults
            if self._detects(w.fault)
            and w.first_row < math.inf
            and (w.closing_row > 0)
            and self._gave_a_chance(w)
        ]
        self.counted = [row for row in self.rows if row.kind in ("normal", "faulty")]

    def _leading_to(self, window, lead):
        before = [row for row in self.rows if row.time < window.start]
        at_instants = {w.start for w in self.faults if w.start == w.end}
        if isinstance(lead, str):
            near = [row for row in before if row.time >= window.start - seconds(lead)]
        else:
            near = before[-lead:] if lead and self.rows[-1].time >= window.start else []
        return [row for row in near if row.time not in at_instants]

    def _gave_a_chance(self, window):
        if window.lead:
            return True
        if window.start == window.end:
            row = self.rows[window.first_row - 1]
            return row.kind in ("normal", "faulty", "bad_score")
        return not window.rows or any(row.kind in ("faulty", "bad_score") for row in window.rows)

    def time_of(self, index):
        """An instant at the last row is shown by the end of the log."""
        return self.rows[min(index, len(self.rows) - 1)].time

    def _detects(self, fault):
        return any(fnmatchcase(fault, pattern) for pattern in self.monitor["detects"])

    def _classify(self, row, present, recovery):
        ended = [w for w in self.faults if w.closing_row <= row.index]
        if isinstance(recovery, str):
            is_recovering = any(row.time < w.end + seconds(recovery) for w in ended)
        else:
            is_recovering = any(
                w.closing_row > 0 and row.index < w.closing_row + (recovery or 0) for w in ended
            )
        if row.label == "":
            row.kind = "unlabelled"
        elif "ignore" in present:
            row.kind = "ignored"
        elif any(map(self._detects, present)):
            row.kind = "faulty"
        else:
            row.kind = "ignored" if present or is_recovering else "normal"
        row.is_bad_in_normal = math.isnan(row.score) and row.kind == "normal"
        if math.isnan(row.score) and row.kind != "ignored":
            row.kind = "bad_score"

    def stream(self):
        normal, faulty = ([r for r in self.counted if r.kind == k] for k in ("normal", "faulty"))
        fp, fn = sum(r.error for r in normal), sum(r.error for r in faulty)
        now = self.counted[-1].time if self.counted else 0
        recent = [in_window(rows, self.monitor["window"], now) for rows in (normal, faulty)]
        far, mar = (rate(sum(r.error for r in rows), len(rows)) for rows in recent)
        names = sorted({window.fault for window in self.windows})
        return {
            "total": {"tp": len(faulty) - fn, "fp": fp, "fn": fn, "tn": len(normal) - fp},
            "rolling": {"far": far, "mar": mar},
            "skipped": {
                k: sum(r.kind == k for r in self.rows)
                for k in ("bad_score", "unlabelled", "ignored")
            },
            "faults": [self._fault(name) for name in names],
            "fault_windows": [self._window(window) for window in self.windows],
        }

    def _fault(self, name):
        windows = [window for window in self.windows if window.fault == name]
        samples = {row for window in windows for row in window.samples}
        return {
            "fault": name,
            "tp": sum(row.alarm for row in samples),
            "fn": sum(not row.alarm for row in samples),
            "windows": len(windows),
            "detected": sum(window.is_detected for window in windows),
        }

    def _window(self, window):
        alarms = [row.alarm for row in window.samples]
        earlier = [
            w for w in self.faults if (w.first_row, w.start) < (window.first_row, window.start)
        ]
        since = max((w.closing_row for w in earlier), default=0)
        stretch = [
            r for r in self.rows if r.kind == "normal" and since <= r.index < window.first_row
        ]
        delay = alarms.index(True) if any(alarms) else None
        delays = None if delay is None else (delay, window.samples[delay].time - window.start)
        delays = (0, 0) if window.is_known_early else delays or (None, None)
        return {
            "fault": window.fault,
            "tp": sum(alarms),
            "fn": alarms.count(False),
            "far_before": rate(sum(row.alarm for row in stretch), len(stretch)),
            "delay_samples": delays[0],
            "delay_seconds": delays[1],
            "lead_seconds": window.warning and window.start - window.warning.time,
        }

    def alerts(self):
        """Events as (time, constraint, fault, event), and the states that outlast a window."""
        events, states, told = [], {}, set()
        for constraint in self.monitor["constraints"]:
            name, per = constraint["name"], constraint.get("per", "all")
            if constraint["metric"] == "delay":
                events += [
                    (time, name, fault, "confirmed") for time, fault in self._late(constraint)
                ]
                continue
            if constraint["metric"] == "missed_faults":
                events += [(time, name, None, event) for time, event in self._misses(constraint)]
                continue
            scopes = [(None, self.windows)]
            if per == "fault":
                faults = {window.fault for window in self.windows}
                scopes = [(f, [w for w in self.windows if w.fault == f]) for f in faults]
            elif per == "fault_window":
                scopes = [(window.fault, [window]) for window in self.windows]
            for fault, windows in scopes:
                check = Check(self, constraint, windows)
                if per != "fault_window":
                    states[name, fault] = check.state()
                elif windows[0].closing_row < math.inf:
                    check.give_verdict(windows[0], told)
                events += [(time, name, fault, event) for time, event in check.events]
        if any(c["metric"] in ("mar", "fdr", "missed_faults") for c in self.monitor["constraints"]):
            events += [
                (self.time_of(w.closing_row), None, w.fault, "missed")
                for w in self.windows
                if w.closing_row < math.inf and w not in told and not w.is_detected
            ]
        return [(t, None if e == "missed" else c, f, e) for t, c, f, e in events], states

    def _misses(self, constraint):
        limit, size, firing, missed = Fraction(constraint["max"]), constraint["window"], None, []
        closed = [window for window in self.windows if window.closing_row < math.inf]
        for window in sorted(closed, key=lambda w: (w.end + 0.5 * (w.start == w.end), w.start)):
            missed.append(not window.is_detected)
            time, is_past = self.time_of(window.closing_row), sum(missed[-size:]) > limit * size
            if is_past != bool(firing):
                firing = "breached" if is_past else None
                yield time, firing or "resolved"
            if missed[-1] and not limit and firing != "confirmed":
                yield time, (firing := "confirmed")

    def _late(self, constraint):
        limit = constraint["max"]
        for window in (window for window in self.windows if not window.is_known_early):
            for quiet, row in enumerate(window.samples):
                if isinstance(limit, str):
                    is_late = row.time - window.start > seconds(limit)
                else:
                    is_late = quiet + (not row.alarm) > limit
                if is_late:
                    yield row.time, window.fault
                if is_late or row.alarm:
                    break
            else:
                has_closed = window.closing_row < math.inf
                if (
                    has_closed
                    and isinstance(limit, str)
                    and window.end - window.start > seconds(limit)
                ):
                    yield self.rows[window.closing_row].time, window.fault


def in_window(rows, window, now):
    return (
        [r for r in rows if r.time > now - seconds(window)]
        if isinstance(window, str)
        else rows[-window:]
    )


class Check:
    """One rate constraint over some fault windows, judged afresh at every sample."""

    def __init__(self, recount, constraint, windows):
        self.recount, self.constraint = recount, constraint
        self.limit = (
            Fraction(constraint["max"]) if "max" in constraint else 1 - Fraction(constraint["min"])
        )
        self.window = constraint.get("window", recount.monitor["window"])
        self.events, self.firing, self.own, self.against = [], None, [], []
        is_per_window = constraint.get("per") == "fault_window"
        for row in recount.counted:
            if is_per_window and row.index >= windows[0].closing_row:
                break
            inside = [window for window in windows if row in window.samples]
            is_far = constraint["metric"] == "far"
            if row.kind == "normal" if is_far else any(self._is_past_grace(w, row) for w in inside):
                self._judge(row, is_per_window)
            elif self.firing and isinstance(self.window, str) and (is_far or not inside):
                self._age(row)

    def _is_past_grace(self, window, row):
        grace = self.constraint.get("grace", 0)
        if isinstance(grace, str):
            return row.time - window.start >= seconds(grace)
        return window.samples.index(row) >= grace

    def _min_samples(self, row):
        given = self.constraint.get("min_samples")
        needed = given or (math.ceil(3 / self.limit) if self.limit else 30)
        if not isinstance(self.window, str):
            return min(needed, self.window)
        so_far = [r for r in self.recount.counted if r.index <= row.index]
        if given or row.time - so_far[0].time < seconds(self.window):
            return needed
        return min(needed, len(in_window(so_far, self.window, row.time)))

    def _hold(self, row):
        if "keep_firing_for" in self.constraint:
            return self.constraint["keep_firing_for"]
        if self.constraint["metric"] != "far":
            return self._min_samples(row)
        return f"{seconds(self.window) // 2}s" if isinstance(self.window, str) else self.window / 2

    def _has_lasted(self, row, wait):
        if isinstance(wait, str):
            return row.time - self.against[0].time >= seconds(wait)
        return len(self.against) >= wait

    def _emit(self, row, event):
        self.events.append((row.time, event))
        self.firing, self.against = None if event == "resolved" else event, []

    def _judge(self, row, is_per_window):
        self.own.append(row)
        recent = in_window(self.own, self.window, row.time)
        errors = sum(r.error for r in recent)
        in_breach = Fraction(errors, max(len(recent), self._min_samples(row))) > self.limit
        self.against = [*self.against, row] if in_breach != bool(self.firing) else []
        wait = self.constraint.get("for", 0) if in_breach else self._hold(row)
        if self.against and self._has_lasted(row, wait):
            self._emit(row, "breached" if in_breach else "resolved")
        if row.error and self.limit == 0 and self.firing != "confirmed" and not is_per_window:
            self._emit(row, "confirmed")

    def _age(self, row):
        if not any(r.error for r in in_window(self.own, self.window, row.time)):
            self.against.append(row)
            hold = self._hold(row)
            if not isinstance(hold, str) or self._has_lasted(row, hold):
                self._emit(row, "resolved")

    def give_verdict(self, window, told):
        row = self.recount.rows[min(window.closing_row, len(self.recount.rows) - 1)]
        if not window.is_detected:
            if self.firing:
                told.add(window)
                self._emit(row, "missed")
        elif self.own and Fraction(sum(r.error for r in self.own), len(self.own)) > self.limit:
            self._emit(row, "confirmed")
        elif self.firing:
            self._emit(row, "resolved")

    def state(self):
        if self.firing or not self.own:
            return self.firing or "unknown"
        last = self.recount.counted[-1]
        recent, needed = in_window(self.own, self.window, last.time), self._min_samples(last)
        if Fraction(sum(r.error for r in recent), max(len(recent), needed)) > self.limit:
            return "pending"
        return "ok" if len(recent) >= needed else "unknown"
