"""The JSON values in the daemon's database. `daemon.store.schema` has its tables."""

from typing import Any, Literal, NotRequired, TypedDict

from farwatch.storage.checking import Int
from farwatch.storage.streams import SavedStream, TimeKind


class Unit(TypedDict):
    newest_times: list[Int]
    settled: Int
    base: Int
    widest_chunk: Int
    loose_chunks: int
    last_source: str | None
    repeats: dict[str, int]
    intervals: dict[str, float]
    trusted: Int
    waits: dict[str, list[float]]
    turns: list[tuple[int, Int, int | None]]
    last_turn: int
    last_change: int
    quiet: list[str] | Literal[True]
    is_retired: bool


class Difference(TypedDict):
    monitor: str
    setting: str
    before: str | int | float | None
    after: str | int | float | None


class Change(TypedDict):
    """Of the config."""

    earlier: dict[str, str]
    """The settings that each changed or removed monitor had, as a saved stream names them."""
    added: list[str]
    """New monitors whose columns were stored already."""
    differences: list[Difference]


class Spelling(TypedDict):
    """What earlier rows have shown of how times and numbers are written."""

    day_orders: dict[str, Literal["day first", "month first"]]
    """By source, where "" is the API."""
    decimal_marks: dict[str, Literal[".", ","]]
    """By delimiter."""
    repeated_hours: dict[str, list[tuple[tuple[str, str], int, Int, bool, int]]]


Ahead = dict[str, tuple[list[Int], list[Int], list[Int]]]
"""By column, the samples that wait for a lead of rows: times, labels, and the scores' bits."""


class Snapshot(TypedDict):
    """One unit's engine. It is compressed with Zstandard."""

    settings: dict[str, str]
    """By monitor, whether it has had rows or not."""
    streams: list[SavedStream]
    bad_scores: dict[str, dict[str, int]]
    """By column, then by spelling."""
    held: str
    """`Held`, as JSON text."""
    ahead: NotRequired[Ahead]
    turn: NotRequired[int]
    """The last of its unit's turns that it has taken."""


class Held(TypedDict):
    """The values of one unit that wait for later rows."""

    next_point: Int | None
    latest: dict[str, tuple[list[Int], Literal["<f8", "<i4", "<i8"], str]]
    """By column: its times, the type of its values, and their bytes in hexadecimal."""
    waiting: tuple[list[str], list[list[Int]]] | None
    """Columns, and rows in the layout of a chunk."""


class Scoring(TypedDict):
    tracks: dict[str, tuple[str, str, Int | None, Int, bool]]
    """By scorer: its model's digest, its state in Base64, the last row's time, the step before
    that row, and whether the next row starts afresh."""
    held: str | None


class Suggestion(TypedDict):
    threshold: float
    far: float | None
    mar: float | None


class Alert(TypedDict):
    id: str
    episode: str
    event: Literal["breached", "confirmed", "missed", "resolved", "retracted", "stale", "unhealthy"]
    severity: Literal["warning", "critical"]
    time: str | int | float
    since: str | int | float
    monitor: str
    unit: str | None
    constraint: str | None
    metric: str
    fault: str | None
    value: int | float | None
    limit: int | float
    errors: int | None
    samples: int | None
    is_verdict: bool
    suggestion: Suggestion | None
    message: NotRequired[str]
    subject: NotRequired[str]


class Gap(TypedDict):
    at: str
    what: str


SETTINGS: dict[str, Any] = {
    # The form of each value in the `settings` table, by its key up to any colon.
    "clock": TimeKind,
    "fault_clock": Literal["dates", "plain numbers"],
    "covers": tuple[Int, Int],
    "settled": Int,
    "shape": tuple[bool, int, str | None, int | None],
    "monitors": dict[str, str],
    "models": dict[str, str],
    "spelling": Spelling,
    "clock_offset": float,
    "truth_tags": list[str],
    "probe": float,
    "scoring": Scoring,
    "sink": Int,
    "sinks": dict[str, str],
    "source": Any,
    "gaps": tuple[int, list[Gap]],
    "set_aside": int,
}
