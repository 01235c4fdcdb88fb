"""The report in a notebook: as data frames, or to look at."""

import io
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import pyarrow as pa
from rich.console import Console

from farwatch.engine import Report
from farwatch.errors import FarwatchError
from farwatch.report.tables import flat_tables
from farwatch.report.terminal import print_report

_TIMES = frozenset({"time", "start", "end", "silent_since", "frozen_since"})
_PAGE = '<pre style="font-family: monospace; line-height: 1.3; white-space: pre">{code}</pre>'


def tables(
    report: Report, kind: Literal["pandas", "polars", "pyarrow"] | None = None
) -> dict[str, Any]:
    """What `replay --tables` writes, as frames of this kind, or of the first that is installed."""
    usable = [name for name in ("pandas", "polars", "pyarrow") if find_spec(name)]
    if (chosen := kind or usable[0]) not in usable:
        raise FarwatchError(f"cannot make {kind} frames. Installed: {', '.join(usable)}.")
    found = {
        name: pa.table({key: _column(key, [row.get(key) for row in rows]) for key in columns})
        for name, (rows, columns) in flat_tables(report).items()
    }
    if chosen == "polars":
        return {name: import_module("polars").from_arrow(table) for name, table in found.items()}
    return {n: table.to_pandas() if chosen == "pandas" else table for n, table in found.items()}


def _column(name: str, values: list[Any]) -> pa.Array:
    column = pa.array(values)
    is_dated = name in _TIMES and pa.types.is_string(column.type)
    return column.cast(pa.timestamp("us", "UTC")) if is_dated else column


class Shown:
    """Looks as it does in the terminal: in colour in a notebook, and as text at a prompt."""

    def __init__(self, report: Report, show_all: bool) -> None:
        self._console = Console(
            file=io.StringIO(), record=True, width=150, highlight=False, force_jupyter=False
        )
        print_report(self._console, report, show_all)

    def __repr__(self) -> str:
        return self._console.export_text(clear=False)

    def _repr_html_(self) -> str:
        return self._console.export_html(clear=False, inline_styles=True, code_format=_PAGE)


def show(report: Report, all: bool = False) -> Shown:
    """What `replay` prints. Leave it as a cell's last line."""
    return Shown(report, all)
