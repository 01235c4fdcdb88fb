"""The scores of a table of sensors, without any monitor."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from farwatch import scorers
from farwatch.config import Config, ConfigSource, load_config
from farwatch.config.monitors import Monitor
from farwatch.engine import Engine
from farwatch.engine.scoring import Scoring
from farwatch.errors import ConfigError
from farwatch.formats import frames
from farwatch.formats.decode import Decoder
from farwatch.formats.frames import Table
from farwatch.formats.rows import Rows
from farwatch.scorers.base import Floats, Scorer


def score(config: ConfigSource, table: Table) -> dict[str, Floats]:
    """Every scorer's columns, with a value for each row of the table. A bad score is NaN."""
    settings = load_config(config)
    return score_with(settings, scorers.load(settings, settings.scorers), table)


def score_with(config: Config, loaded: Mapping[str, Scorer], table: Table) -> dict[str, Floats]:
    if config.input.tag or config.input.resample or not loaded:
        raise ConfigError("`score` needs `scorers`, and a wide table with no input.resample")
    probes = {c: Monitor(threshold="inf") for c in config.scorer_outputs()}  # type: ignore[arg-type]
    decoder = Decoder(config.model_copy(update={"monitors": probes}))
    tap = _Tap(decoder, loaded)
    is_empty = isinstance(table, list) and not table
    chunks = [] if is_empty else [frames.read(table, decoder.columns)]
    order = np.empty(0, np.intp)
    if (rows := decoder.decode_whole(chunks, decoder.time_reader(None))) is not None:
        order = np.argsort(rows.times, kind="stable")
        Engine(decoder.config, decoder, scoring=tap).feed(rows[order])
    back = np.argsort(order)
    found = {column: np.concatenate([[], *tap.columns[column]])[back] for column in probes}
    # A bad score's spelling means nothing to another engine.
    return {column: np.where(np.isnan(line), np.nan, line) for column, line in found.items()}


class _Tap(Scoring):
    """Keeps the scores, and passes none on to be counted."""

    def __init__(self, decoder: Decoder, loaded: Mapping[str, Scorer]) -> None:
        super().__init__(decoder, loaded)
        self.columns: dict[str, list[Floats]] = defaultdict(list)

    def extend(self, rows: Rows) -> Iterator[Rows]:
        for part in super().extend(rows):
            for column in self._decoder.columns.outputs:
                self.columns[column].append(part.scores[column])
            yield replace(part, scores={})
