"""Each retired unit's part of the report. It only saves time: the unit's snapshot is the fact."""

import json
from collections import Counter
from compression import zstd
from functools import cache
from typing import Any

import pydantic_core
from pydantic import TypeAdapter

from farwatch.core.confidence import ErrorCount
from farwatch.daemon.store.database import Database
from farwatch.engine import shapes
from farwatch.engine.chance import Cluster, Clusters, Luck
from farwatch.engine.figures import Basis, Classes
from farwatch.engine.reading import Part, Reading
from farwatch.storage.checking import damaged
from farwatch.storage.settings import digest


@cache
def _shape() -> str:
    """Changes by itself when a release adds to the report, so that readings are made again."""
    schema = TypeAdapter(shapes.Stream).json_schema()
    return digest(json.dumps([schema, Reading._fields, Basis._fields, Cluster._fields]))


def unpack(data: bytes) -> Part:
    try:
        readings, spans = pydantic_core.from_json(zstd.decompress(data))
        return Part(
            {name: _reading(*reading) for name, reading in readings.items()},
            {unit: (first, last) for unit, (first, last) in spans.items()},
        )
    except (zstd.ZstdError, TypeError, ValueError) as error:
        raise damaged("a stored reading of a retired unit", "data", str(error)) from None


def _reading(
    streams: list[shapes.Stream], bases: list[Any], bad_scores: dict[str, int], _: object
) -> Reading:
    return Reading(streams, [_basis(*basis) for basis in bases], Counter(bad_scores), {})


def _basis(classes: Any, activations: Any, ticks: float, windows: Any, clusters: Any) -> Basis:
    return Basis(
        Classes._make(map(ErrorCount._make, classes)),
        ErrorCount._make(activations),
        ticks,
        [(window, Luck._make(luck), is_closed) for window, luck, is_closed in windows],
        Clusters._make(list(map(Cluster._make, own)) for own in clusters),
    )


class ReadingTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, unit: int, part: Part) -> None:
        data = zstd.compress(pydantic_core.to_json(part))
        self._database.run("replace into readings values (?, ?, ?)", unit, _shape(), data)

    def get(self, unit: int) -> Part | None:
        query = "select data from readings where unit = ? and shape = ?"
        data = self._database.value(query, unit, _shape())
        return None if data is None else unpack(data)

    def all(self) -> list[bytes]:
        """For `unpack`, which takes long enough to be worth another thread."""
        rows = self._database.run("select data from readings where shape = ?", _shape())
        return [data for (data,) in rows]

    def outdated(self) -> list[int]:
        if not self._database.value("select 1 from readings"):
            return []
        query = "select unit from readings where shape < ?1 or shape > ?1"
        return [unit for (unit,) in self._database.run(query, _shape())]

    def drop(self, unit: int) -> None:
        self._database.run("delete from readings where unit = ?", unit)
