"""One stream's tables in their stored form, which is plain data with no links between records."""

import binascii
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core.monitor import Monitor
from farwatch.core.queue import LINK
from farwatch.core.specs import ALWAYS
from farwatch.core.tables import BATCHES, CLOSED, IGNORED, NONE, PAGE, STEP_BINS
from farwatch.storage import streams
from farwatch.storage.checking import damaged

Plain = dict[str, Any]

DERIVED = {"unit", "next", "next_active", "first_check", "first_open", "first_active", "head"}
DERIVED |= {"tail", "queued", "edge", "label", "next_change"}
"""The fields that restoring works out again. Every other one must be in the stored form."""


def save(monitor: Monitor, unit: int, faults: Sequence[str]) -> streams.Tables:
    t = monitor.tables

    plain = partial(as_plain, faults=faults)
    indices, open_windows = monitor.checks_of(unit), monitor.open_windows_of(unit)
    checks, closed = plain(streams.Check, t.checks[indices]), monitor.closed_windows
    for index, saved in zip(indices, checks, strict=True):
        saved["queue"] = _queued(t.queue, t.checks[index]["head"], t.checks[index]["queued"])
        if saved["window"] != NONE:
            saved["window"] = open_windows.index(saved["window"])
    normal, faulty = plain(streams.Tally, t.tallies[[unit]][0])
    return {
        "stream": plain(streams.Stream, t.streams[[unit]])[0],
        "tallies": (normal, faulty),
        "checks": checks,
        "open": plain(streams.Window, t.open[open_windows]),
        "closed": plain(streams.Window, closed[closed["unit"] == unit]),
        "alerts": plain(streams.Alert, monitor.alerts[monitor.alerts["unit"] == unit]),
        "steps": encoded(t.steps[unit]),
        "batches": encoded(t.batches[unit]),
        "onsets": encoded(t.onsets[unit]),
        "recent": encoded(t.recent[unit]),
    }


def as_plain(form: Any, records: NDArray[Any], faults: Sequence[str]) -> list[Any]:
    whole, others = _places(form, records.dtype)
    return [
        {name: row[at] for at, name in whole}
        | {name: _plain_value(name, row[at], faults) for at, name in others}
        for row in records.tolist()
    ]


def encoded(array: NDArray[Any]) -> str:
    return b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()


@cache
def _places(form: Any, dtype: np.dtype[Any]) -> tuple[list[tuple[int, str]], ...]:
    """Where the stored fields are in a record: the plain integers and flags, then the others."""
    names = list(dtype.names or ())
    places = [(names.index(name), name) for name in form.__annotations__ if name in names]
    others = [(at, name) for at, name in places if name == "fault" or dtype[name].kind in "fV"]
    return [place for place in places if place not in others], others


def _plain_value(name: str, value: Any, faults: Sequence[str]) -> Any:
    if name == "fault":
        return faults[value] if value >= 0 else value
    if isinstance(value, np.ndarray):
        return (value if np.isfinite(value).all() else value.astype(str)).tolist()
    return value if math.isfinite(value) else str(value)  # strict JSON has no such numbers


def _queued(queue: NDArray[np.int64], head: int, count: int) -> list[int]:
    values: list[int] = []
    while len(values) < count:
        link = head | LINK
        values += queue[head : min(link, head + count - len(values))].tolist()
        head = queue[link]
    return values


def complete(saved: streams.Tables) -> None:
    """Estimates what format 1 did not keep."""
    if not saved["onsets"]:
        stream, (normal, faulty) = saved["stream"], saved["tallies"]
        with suppress(ValueError):  # `check` names the damage
            errors = np.frombuffer(b64decode(saved["batches"]), "<i8")[:BATCHES]
            spread = errors * (stream["activations"] / max(normal["errors"], 1))
            saved["onsets"] = encoded(spread.round().astype(np.int64))
        has_varied = stream["last_changed"] != stream["first_good"]
        stream["changes"] = (normal["samples"] + faulty["samples"]) * has_varied
        stream["raw_alarm"], stream["raw_truth"] = stream["alarm"], IGNORED


def check(monitor: Monitor, saved: streams.Tables, what: str) -> None:
    """Refuses values that do not fit the monitor. Compiled code does not check its indices."""
    rules, windows = range(len(monitor.constraints)), range(NONE, len(saved["open"]))
    fits = {
        "checks": [c["rule"] for c in saved["checks"][: len(rules)]] == list(rules),
        "checks.rule": all(c["rule"] in rules for c in saved["checks"]),
        "checks.window": all(c["window"] in windows for c in saved["checks"]),
        "alerts.rule": all(alert["rule"] in rules for alert in saved["alerts"]),
        "stream.raw_truth": saved["stream"]["raw_truth"] >= 0,
        "stream.bin": saved["stream"]["bin"] in range(STEP_BINS),
        "tallies": all(
            0 <= t["errors"] <= t["samples"] < BATCHES * t["batch_size"] for t in saved["tallies"]
        ),
    }
    for name in monitor.ARRAYS_BY_UNIT:
        size = getattr(monitor.tables, name)[0].nbytes
        try:
            fits[name] = len(b64decode(saved[name], validate=True)) == size
        except binascii.Error:
            fits[name] = False
    for name in (name for name, does_fit in fits.items() if not does_fit):
        raise damaged(what, f"state.{name}", "it does not fit the monitor")


def restore(
    monitor: Monitor, unit: int, saved: streams.Tables, fault_code: Callable[[str], int], edge: int
) -> None:
    """Puts a state that has passed `check` in the place of a stream that has had no rows."""
    state: Any = saved
    pages = sum(len(check["queue"]) // LINK + 1 for check in state["checks"])
    sizes = {name: len(state[name]) for name in ("checks", "open", "closed", "alerts")}
    header = monitor.header
    header["headroom"] = max(header["headroom"], 4 * (sizes["checks"] + len(monitor.constraints)))
    monitor.make_room(queue=pages * PAGE, **sizes)
    t = monitor.tables

    def fill(table: NDArray[Any], start: int, rows: Sequence[Plain]) -> NDArray[Any]:
        records, names = table[start : start + len(rows)], table.dtype.names or ()
        for name in names if rows else ():
            if name == "fault":
                faults = (row[name] for row in rows)
                records[name] = [fault_code(f) if isinstance(f, str) else f for f in faults]
            elif name not in DERIVED:
                records[name] = [row[name] for row in rows]
        if "unit" in names:
            records["unit"] = unit
        return records

    first = {name: int(header[f"{name}_used"]) for name in sizes}
    new = {name: fill(getattr(t, name), first[name], state[name]) for name in sizes}
    stream = fill(t.streams, unit, [state["stream"]])[0]
    tallies = fill(t.tallies[unit : unit + 1][0], 0, state["tallies"])
    for name in monitor.ARRAYS_BY_UNIT:
        array = getattr(t, name)[unit]
        array.flat = np.frombuffer(b64decode(state[name]), array.dtype.newbyteorder("<"))
    for name, size in sizes.items():
        header[f"{name}_used"] += size

    stream["edge"], stream["next_change"] = edge, ALWAYS
    stream["first_check"] = _link(t.checks, "next", first["checks"] + np.arange(sizes["checks"]))
    stream["first_open"] = _link(t.open, "next", first["open"] + np.arange(sizes["open"]))
    new["closed"]["next"] = CLOSED
    for window in new["open"]:
        window["end"] = monitor.timeline.end_of(edge, window["fault"], window["start"])
    checks = new["checks"]
    checks["window"] += (checks["window"] != NONE) * first["open"]
    for truth, tally in enumerate(tallies):
        is_active = checks["is_active"] & (t.rules["truth"][checks["rule"]] == truth)
        active = first["checks"] + np.flatnonzero(is_active)
        tally["first_active"] = _link(t.checks, "next_active", active)
    for record, own in zip(checks, state["checks"], strict=True):
        _requeue(monitor, record, own["queue"])


def _link(table: NDArray[Any], field: str, indices: NDArray[np.integer]) -> int:
    chain = np.append(indices, NONE)
    table[field][indices] = chain[1:]
    return int(chain[0])


def _requeue(monitor: Monitor, check: Any, values: list[int]) -> None:
    start, positions = monitor.header["queue_used"], np.arange(len(values) + 1)
    slots = start + positions // LINK * PAGE + positions % LINK
    monitor.header["queue_used"] = end = (slots[-1] | LINK) + 1
    monitor.tables.queue[start:end] = np.arange(start, end) + 1  # each page's link to the next
    monitor.tables.queue[slots[:-1]] = values
    check["head"], check["tail"], check["queued"] = start, slots[-1], len(values)
