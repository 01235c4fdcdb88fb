"""One stream's state as plain data: dicts, lists, numbers and text, with no links to tables."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.core.monitor import Monitor
from farwatch.core.queue import LINK
from farwatch.core.specs import ALWAYS
from farwatch.core.tables import NONE, PAGE, blank

State = dict[str, Any]

# Restoring works these out again.
_DERIVED = {"unit", "next", "next_active", "first_check", "first_open", "first_active", "head"}
_DERIVED |= {"tail", "queued", "edge", "label", "next_change"}


def save(monitor: Monitor, unit: int, faults: Sequence[str]) -> State:
    t = monitor.tables

    def plain(records: NDArray[Any]) -> list[State]:
        names = records.dtype.names or ()
        return [
            {name: value for name, value in zip(names, row, strict=True) if name not in _DERIVED}
            | {name: _as_plain(name, row[at], faults) for at, name in _special(records.dtype)}
            for row in records.tolist()
        ]

    checks, open_windows = monitor.checks_of(unit), monitor.open_windows_of(unit)
    state: State = {
        "stream": plain(t.streams[[unit]])[0],
        "tallies": plain(t.tallies[unit]),
        "checks": plain(t.checks[checks]),
        "open": plain(t.open[open_windows]),
        "closed": plain(monitor.closed_windows[monitor.closed_windows["unit"] == unit]),
        "alerts": plain(monitor.alerts[monitor.alerts["unit"] == unit]),
    }
    for name in monitor.ARRAYS_BY_UNIT:
        array = getattr(t, name)[unit]
        state[name] = b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()
    for index, saved in zip(checks, state["checks"], strict=True):
        saved["queue"] = _queued(t.queue, t.checks[index]["head"], t.checks[index]["queued"])
        if saved["window"] != NONE:
            saved["window"] = open_windows.index(saved["window"])
    return state


@cache
def _special(dtype: np.dtype[Any]) -> list[tuple[int, str]]:
    """The fields that are not plain integers."""
    names = enumerate(dtype.names or ())
    return [(at, name) for at, name in names if name == "fault" or dtype[name].kind in "fV"]


def _as_plain(name: str, value: Any, faults: Sequence[str]) -> Any:
    if name == "fault":
        return faults[value] if value >= 0 else value
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value if math.isfinite(value) else str(value)  # strict JSON has no such numbers


def _queued(queue: NDArray[np.int64], head: int, count: int) -> list[int]:
    values: list[int] = []
    while len(values) < count:
        link = head | LINK
        values += queue[head : min(link, head + count - len(values))].tolist()
        head = queue[link]
    return values


def restore(
    monitor: Monitor, unit: int, state: State, fault_code: Callable[[str], int], edge: int
) -> None:
    """Puts the state in the place of a stream that has had no rows."""
    pages = sum(len(check["queue"]) // LINK + 1 for check in state["checks"])
    sizes = {name: len(state[name]) for name in ("checks", "open", "closed", "alerts")}
    header = monitor.header
    header["headroom"] = max(header["headroom"], 4 * (sizes["checks"] + len(monitor.constraints)))
    monitor.make_room(queue=pages * PAGE, **sizes)
    t = monitor.tables

    def fill(table: NDArray[Any], start: int, rows: list[State]) -> NDArray[Any]:
        records, names = table[start : start + len(rows)], table.dtype.names or ()
        records[:] = blank(len(rows), table.dtype)
        for name in names:
            if rows and name in rows[0]:
                records[name] = [
                    fault_code(row[name])
                    if name == "fault" and isinstance(row[name], str)
                    else row[name]
                    for row in rows
                ]
        if "unit" in names:
            records["unit"] = unit
        return records

    first = {name: int(header[f"{name}_used"]) for name in sizes}
    new = {name: fill(getattr(t, name), first[name], state[name]) for name in sizes}
    stream = fill(t.streams, unit, [state["stream"]])[0]
    tallies = fill(t.tallies[unit], 0, state["tallies"])
    for name in monitor.ARRAYS_BY_UNIT:
        array = getattr(t, name)[unit]
        array.flat = np.frombuffer(b64decode(state[name]), array.dtype.newbyteorder("<"))
    for name, size in sizes.items():
        header[f"{name}_used"] += size

    stream["edge"], stream["next_change"] = edge, ALWAYS
    stream["first_check"] = _link(t.checks, "next", first["checks"] + np.arange(sizes["checks"]))
    stream["first_open"] = _link(t.open, "next", first["open"] + np.arange(sizes["open"]))
    for window in new["open"]:
        window["end"] = monitor.timeline.end_of(edge, window["fault"], window["start"])
    checks = new["checks"]
    checks["window"] += (checks["window"] != NONE) * first["open"]
    for truth, tally in enumerate(tallies):
        is_active = checks["is_active"] & (t.rules["truth"][checks["rule"]] == truth)
        active = first["checks"] + np.flatnonzero(is_active)
        tally["first_active"] = _link(t.checks, "next_active", active)
    for check, saved in zip(checks, state["checks"], strict=True):
        _requeue(monitor, check, saved["queue"])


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
