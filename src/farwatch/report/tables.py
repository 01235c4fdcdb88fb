"""The report as flat tables, for spreadsheets."""

from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from farwatch.engine import Report, shapes
from farwatch.errors import FarwatchError
from farwatch.formats.writing import write_csv
from farwatch.report import formatting

_NAMES = ("monitors", "streams", "faults", "fault_windows", "constraints", "alerts", "periods")
_STREAM = ["monitor", "unit"]


def _fields(*kinds: type) -> list[str]:
    return [name for kind in kinds for name in kind.__annotations__]


def paths(folder: Path) -> list[Path]:
    return [folder / f"{name}.csv" for name in _NAMES]


def write_tables(report: Report, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FarwatchError(f"{folder}: cannot make the folder: {error.strerror}") from None
    for name, table in flat_tables(report).items():
        write_csv(folder / f"{name}.csv", *table)


def flat_tables(report: Report) -> dict[str, tuple[list[dict[str, Any]], list[str]]]:
    """Each table's rows and columns."""
    streams: list[Any] = report["streams"]
    summary = [*_fields(shapes.Total), "far_low", "far_high", "fdr_low", "fdr_high"]
    # Later columns go last, so that those of the first release keep their places.
    detection = [name for name in _fields(shapes.Detection) if not name.endswith("interval")]
    summary, later = (
        summary + detection[:7],
        [*detection[7:], "activations_low", "activations_high"],
    )
    rolling = [f"rolling_{name}" for name in _fields(shapes.Rolling)]
    feed = ["bad_share", "gaps", "silent_since", "frozen_since"]
    result = ["result", "reason"]
    tables: dict[str, tuple[list[dict[str, Any]], list[str]]] = {
        "monitors": (
            [_flat(m) for m in report["monitors"]],
            [
                "monitor",
                *summary,
                "macro_fdr",
                *result,
                *later,
                "detected_alone",
                "rank",
                "skill",
                "cost",
            ],
        ),
        "streams": (
            [_flat(stream) for stream in streams],
            [*_STREAM, *summary, *rolling, *_fields(shapes.Skipped), *feed, *result, *later],
        ),
        "periods": (
            [_flat(period) for period in report.get("periods", ())],
            ["monitor", "start", "end", *_fields(shapes.Total), *detection],
        ),
        "alerts": (
            [
                {**a, "suggested_threshold": a["suggestion"] and a["suggestion"]["threshold"]}
                for a in report["alerts"]
            ],
            [*takewhile("suggestion".__ne__, _fields(shapes.Alert)), "suggested_threshold"],
        ),
    }
    parts = {
        "faults": shapes.Fault,
        "fault_windows": shapes.FaultWindow,
        "constraints": shapes.ConstraintState,
    }
    for key, kind in parts.items():
        rows = [
            {"monitor": s["monitor"], "unit": s["unit"], **row} for s in streams for row in s[key]
        ]
        for row in rows if key == "fault_windows" else ():
            row["drivers"] = formatting.drivers(row.get("drivers", []))
        tables[key] = rows, [*_STREAM, *sorted(_fields(kind), key=lambda n: n.startswith("lead"))]
    return {name: tables[name] for name in _NAMES if name != "periods" or name in report}


def _flat(entry: Mapping[str, Any]) -> dict[str, Any]:
    flat = dict(entry)
    for key in ("total", "detection", "skipped", "feed"):
        flat |= entry.get(key, {})
    flat |= {f"rolling_{name}": value for name, value in entry.get("rolling", {}).items()}
    intervals = entry.get("intervals", {}) | {"activations": flat["false_activations_interval"]}
    for name, interval in intervals.items():
        flat[f"{name}_low"], flat[f"{name}_high"] = interval or (None, None)
    return flat
