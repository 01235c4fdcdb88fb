"""The rows inside a JSON document, as web services wrap them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from farwatch.errors import InputError, listed
from farwatch.formats.chunk import Wanted

Rows = list[dict[str, Any]]


def rows_in(document: dict[str, Any], name: str, wanted: Wanted) -> Rows:
    """The list that has most of the wanted columns, or else the document as a single row."""
    if wanted.are_in([key for key, value in document.items() if not isinstance(value, list)]):
        return [document]
    if isinstance(inner := document.get("data"), dict) and "resultType" in inner:
        raise InputError(
            f"{name}: this is the reply to a Prometheus query, which holds series and no rows. "
            "Export it as CSV with a time column, for example from Grafana."
        )
    lists: dict[str, Rows] = defaultdict(list)
    for path, rows in _lists(document, "", {}):
        lists[path] += rows

    def fit(rows: Rows) -> tuple[int, int]:
        keys = {key for row in rows[:100] for key in row if not isinstance(row[key], list | dict)}
        return wanted.count(list(keys)), len(rows)

    best = max([[document], *lists.values()], key=fit)
    if all(isinstance(value, list | dict) for value in chain.from_iterable(map(dict.values, best))):
        raise InputError(f"{name}: this JSON holds no rows. Its keys are {listed(document)}.")
    return best


def _lists(node: dict[str, Any], path: str, outer: dict[str, Any]) -> Iterator[tuple[str, Rows]]:
    """Rows inherit the plain values around them, since those may name their tag or unit."""
    outer = outer | {key: v for key, v in node.items() if not isinstance(v, list | dict)}
    lists = {key: value for key, value in node.items() if isinstance(value, list) and value}
    titles = [
        t.get("name", t.get("text")) if type(t) is dict else t for t in lists.get("columns", ())
    ]
    for key, items in lists.items():
        if all(type(item) is dict for item in items) and key != "columns":
            yield f"{path}.{key}", [outer | item for item in items]
        elif titles and all(type(item) is list and len(item) == len(titles) for item in items):
            rows = (zip(map(str, titles), item, strict=True) for item in items)
            yield f"{path}.{key}", [outer | dict(row) for row in rows]
    columns = {k: v for k, v in lists.items() if not isinstance(v[0], list | dict)}
    if not titles and len(set(map(len, columns.values()))) == 1:
        rows = (zip(columns, row, strict=True) for row in zip(*columns.values(), strict=True))
        yield path, [outer | dict(row) for row in rows]
    for key, value in node.items():
        for item in value if isinstance(value, list) else [value]:
            if type(item) is dict and any(isinstance(v, list | dict) for v in item.values()):
                yield from _lists(item, f"{path}.{key}", outer)
