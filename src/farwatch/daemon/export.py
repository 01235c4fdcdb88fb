"""Copies of the state, made beside a running daemon: a backup, and logs that `replay` reads."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from farwatch.config import Config
from farwatch.core.specs import NEVER, SECOND
from farwatch.core.truth import IGNORE, IGNORE_ROW, LABEL_SHIFT, NO_FAULT, NO_LABEL
from farwatch.daemon.ingest.faults import FaultStore
from farwatch.daemon.store import Store
from farwatch.daemon.store.database import Database
from farwatch.daemon.store.samples import SampleStore
from farwatch.errors import FarwatchError
from farwatch.formats.names import split_unit_name
from farwatch.formats.numbers import is_empty
from farwatch.formats.rows import Rows
from farwatch.formats.times import TimeKind
from farwatch.formats.writing import replacing


def _new_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FarwatchError(f"{folder} is not empty. Name a new folder.")
    except OSError as error:
        raise FarwatchError(f"{folder}: {error.strerror}") from None


def backup(config: Config, folder: Path) -> None:
    """The folder can then serve as `daemon.state`."""
    with closing(Database.open_to_read(config.path(config.daemon.state))) as database:
        _new_folder(folder)
        database.copy_to(folder)
    # A new certificate would have to be trusted by each OPC UA server again.
    for path in config.path(config.daemon.state).glob("opcua-*"):
        with replacing(folder / path.name, is_secret=True) as file:
            file.write(path.read_bytes())


def export(config: Config, folder: Path) -> int:
    """Writes `samples.parquet` and `faults.parquet`, and returns the number of rows."""
    with closing(Store.open_to_read(config.path(config.daemon.state))) as store:
        _new_folder(folder)
        store.database.begin()
        samples, count, writer = SampleStore(store.database, config), 0, None
        with replacing(folder / "samples.parquet") as file:
            for unit in store.units.all():
                for rows in samples.slices(unit.id, unit.base, NEVER):
                    table = _table(config, samples, unit.name, rows)
                    writer = writer or pyarrow.parquet.ParquetWriter(file, table.schema)
                    writer.write(table)
                    count += len(rows)
            if writer is None:
                raise FarwatchError("the state holds no samples")
            writer.close()
        windows = FaultStore(store, config, samples).listed()
        keys = ("start", "end", "fault", "unit")
        faults = {
            k: pa.array([None if w[k] is None else str(w[k]) for w in windows], pa.string())
            for k in keys
        }
        with replacing(folder / "faults.parquet") as file:
            pyarrow.parquet.write_table(pa.table(faults), file)
    return count


def _table(config: Config, samples: SampleStore, unit: str, rows: Rows) -> pa.Table:
    """In the config's own columns."""
    given, decoder = config.input, samples.decoder
    columns: dict[str, Any] = {}
    if rows.time_kind is TimeKind.NUMBERS:
        columns |= dict.fromkeys(given.time, rows.times / SECOND)
    elif len(given.time) == 1:
        columns[given.time[0]] = pa.array(rows.times, pa.timestamp("us", "UTC"))
    else:
        text = pa.array(rows.time_kind.show(rows.times))
        columns |= zip(
            given.time,
            (pc.utf8_slice_codeunits(text, *cut) for cut in ((0, 10), (11, 99))),
            strict=True,
        )
    parts = split_unit_name(unit, len(given.unit))
    columns |= {
        column: pa.repeat(part, len(rows)) for column, part in zip(given.unit, parts, strict=True)
    }

    special = {NO_FAULT: (given.normal or ("0",))[0], NO_LABEL: "#N/A", IGNORE: "ignore"}
    names = pa.array([*decoder.faults.names, *(special[code] for code in sorted(special))])
    truths = (
        {given.label: names.take((rows.labels >> LABEL_SHIFT) % len(names))} if given.label else {}
    )
    if ignore := given.ignore_when:
        truths[ignore.column] = pc.if_else(rows.labels & IGNORE_ROW > 0, ignore.values[0], "-")
    if given.quality:
        columns[given.quality.column] = pa.repeat(given.quality.good[0], len(rows))
    if rows.tags is None:
        absent = np.full(len(rows), np.nan)
        scores = {column: rows.scores.get(column, absent) for column in samples.columns.names}
        columns |= {c: pa.array(s, mask=is_empty(s)) for c, s in scores.items()}
    else:
        tags, values = (
            pa.array(decoder.tags.names).take(rows.tags),
            pa.array(rows.scores[str(given.value)]),
        )
        for tag in decoder.columns.truth_tags:
            values = pc.if_else(pc.equal(tags, tag), truths.pop(tag), values.cast(pa.string()))
        columns |= {str(given.tag): tags, str(given.value): values}
    return pa.table(truths | columns)
