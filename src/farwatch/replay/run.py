"""Replay: reading logs, in order, into an engine.

Most logs are already in order and are read in one pass. One that turns out not to be is started
again through the sorter, and so is one whose spelling was guessed wrongly.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from os import PathLike, fspath

import numpy as np

from farwatch.config import Config, ConfigSource, load_config
from farwatch.core.ahead import ahead
from farwatch.engine import Engine, Report
from farwatch.engine.scoring import Scoring
from farwatch.errors import InputError, OutOfOrderError, suggest
from farwatch.formats import files
from farwatch.formats.chunk import Chunk
from farwatch.formats.decode import Decoder
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.files import Log
from farwatch.formats.questions import ReadAgain
from farwatch.formats.rows import Rows
from farwatch.replay.sorting import Sorter

Progress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is done."""


def replay_logs(
    config: ConfigSource, *logs: str | PathLike[str], dask: str | None = None
) -> Report:
    """What `farwatch replay --json` gives. Each log is a file, a folder, a glob or a URL."""
    settings = load_config(config)
    if dask is not None:
        from farwatch.replay.fleet import replay_on

        return replay_on(dask, settings, [fspath(log) for log in logs])
    return replay(settings, files.find(logs, settings.fault_file)).report()


def replay(
    config: Config,
    logs: list[Log],
    progress: Progress = lambda *_: None,
    on_start: Callable[[Engine], None] | None = None,
    scoring: Callable[[Decoder], Scoring] = Scoring.load,
) -> Engine:
    """An engine that has taken every row. `on_start` is called again if the replay starts over."""
    engine = Reading(Decoder(config), logs, progress).into_engine(None, scoring, on_start)
    check_nothing_is_missing(engine, logs)
    return engine


class Reading:
    def __init__(
        self, decoder: Decoder, logs: list[Log], progress: Progress = lambda *_: None
    ) -> None:
        self.decoder, self._input, self._logs, self._progress = (
            decoder,
            decoder.input,
            logs,
            progress,
        )
        self._time_readers = [self.decoder.time_reader(log.name) for log in logs]

    def into_engine(
        self,
        fault_log: FaultLog | None,
        scoring: Callable[[Decoder], Scoring],
        on_start: Callable[[Engine], None] | None = None,
    ) -> Engine:
        feed = self._feed_as_written
        while True:
            engine = Engine(
                self.decoder.config, self.decoder, fault_log, None, scoring(self.decoder)
            )
            if on_start:
                on_start(engine)
            try:
                feed(engine)
            except ReadAgain:
                continue
            except OutOfOrderError:
                feed = self._feed_sorted
                continue
            engine.flush()
            return engine

    def keep(self, chunk: Chunk) -> Chunk:
        """The rows that are to be replayed."""
        return chunk

    def close_questions(self) -> None:
        self.decoder.close_questions()

    def _feed_as_written(self, engine: Engine) -> None:
        current, file_ends = 0, engine.latest[:0]
        with closing(self._rows()) as every:
            for source, rows in every:
                if source != current:
                    current, file_ends = source, engine.latest.copy()
                if len(file_ends) and rows.times is not None:
                    known = rows.units < len(file_ends)
                    if (rows.times[known] == file_ends[rows.units[known]]).any():
                        raise OutOfOrderError("two files share a time")
                engine.feed(rows)

    def _feed_sorted(self, engine: Engine) -> None:
        try:
            with Sorter() as sorter, closing(self._rows()) as every:
                for source, rows in every:
                    sorter.add(source, rows)
                names = [log.name for log in self._logs]
                for rows, repeats, done in sorter.drain(names, self._input.repeats == "drop"):
                    engine.feed(rows)
                    engine.count_repeats(repeats)
                    self._progress("Replaying in time order", done)
        except OSError as error:
            problem = f"the log is not in time order, and sorting it failed: {error.strerror}."
            raise InputError(f"{problem} Set TMPDIR to a folder with room.") from None

    def _rows(self) -> Generator[tuple[int, Rows]]:
        sizes = np.array([log.size() for log in self._logs]) + 1
        shares, done = sizes / sizes.sum(), 0.0
        clock = None
        for source, (log, times) in enumerate(zip(self._logs, self._time_readers, strict=True)):
            times.repeated_hour.rewind()
            trend, last = 0, None
            for chunk in ahead(map(self.keep, files.read(log, self._input, self.decoder.columns))):
                if (rows := self.decoder.decode(chunk, times)) is not None:
                    if rows.clock is not (clock := clock or rows.clock):
                        raise InputError(
                            f"{log.name}: its times are not {clock.value}, as earlier files' are"
                        )
                    if rows.times is not None and times.zone != "UTC":
                        trend, last = trend + _trend(rows, last), int(rows.times[-1])
                    yield source, rows
                self._progress("Reading", done + shares[source] * chunk.progress)
            times.repeated_hour.review(is_newest_first=trend < 0)
            done += shares[source]
        self.close_questions()


def _trend(rows: Rows, last: int | None) -> int:
    """Steps forward in time, less steps back."""
    assert rows.times is not None
    return int(np.sign(np.diff(rows.times, prepend=rows.times[0] if last is None else last)).sum())


def check_nothing_is_missing(engine: Engine, logs: list[Log]) -> None:
    name = logs[0].name if len(logs) == 1 else "the logs"
    columns, tags = engine.decoder.columns, engine.decoder.tags
    if columns.is_long and tags.names:
        wanted = columns.numeric() + sorted(columns.truth_tags)
        missing = [tag for tag in wanted if tag not in columns.tags_seen]
        for tag in missing + columns.unmatched(columns.readers):
            hint = suggest(tag, sorted(columns.tags_seen))
            raise InputError(f"{name}: there is no tag or column {tag!r}. {hint}")
    if engine.clock is None:
        raise InputError(f"{name}: the log is empty: it has a header and no rows")
