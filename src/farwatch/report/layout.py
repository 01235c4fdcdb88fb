"""Tables for the terminal, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str, style: str = "") -> Text:
    """Neither markup nor escape codes."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def console() -> Console:
    """In a file or a pipe there is no edge to wrap at."""
    terminal = Console(highlight=False)
    return terminal if terminal.is_terminal else Console(highlight=False, width=200)


def print_notes(out: Console, notes: Iterable[str]) -> None:
    for note in notes:
        out.print(plain(f"Note: {note}", "yellow"))


def show(
    out: Console,
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    total: int = 0,
) -> None:
    """A heading that ends in > is a column of figures. `total` counts rows left out as well."""
    table = Table(
        box=None,
        pad_edge=False,
        header_style="dim",
        collapse_padding=True,
        padding=(0, 1 if out.width < 100 and len(headings) > 8 else 2, 0, 0),
    )
    for heading in headings:
        is_figure = heading.endswith(">")
        table.add_column(
            plain(heading.removesuffix(">")),
            justify="right" if is_figure else "left",
            no_wrap=is_figure,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    if table.row_count:
        out.print()
        out.print(plain(title, "bold"))
        out.print(table)
        if total > table.row_count:
            out.print(f"... and {total - table.row_count:,} more (--all shows them)", style="dim")
