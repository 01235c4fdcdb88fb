"""Replay: reading logs, in order, into an engine.

Most logs are already in order and are read in one pass. One that turns out not to be is started
again through the sorter, and so is one whose spelling was guessed wrongly.
"""

from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np

from farwatch.config import Config
from farwatch.core.prefetch import prefetch
from farwatch.engine import Engine
from farwatch.engine.context import Context
from farwatch.engine.scoring import Scoring
from farwatch.errors import InputError, OutOfOrderError, suggest
from farwatch.formats import files
from farwatch.formats.chunk import Chunk
from farwatch.formats.decode import Decoder
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.files import Log
from farwatch.formats.inference import ReadAgain
from farwatch.formats.rows import Rows
from farwatch.replay.sorting import Sorter

Progress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is done."""


def replay(
    config: Config,
    logs: list[Log],
    progress: Progress = lambda *_: None,
    on_start: Callable[[Engine], None] | None = None,
    scoring: Callable[[Decoder], Scoring] = Scoring.load,
) -> Engine:
    """An engine that has taken every row. `on_start` is called again if the replay starts over."""
    if not logs:
        raise InputError("there is no log. Give a file or a table.")
    engine = LogReader(Decoder(config), logs, progress).into_engine(None, scoring, on_start)
    check_nothing_is_missing(engine.context, logs)
    return engine


class LogReader:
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

    def close_inference(self) -> None:
        self.decoder.close_inference()

    def _feed_as_written(self, engine: Engine) -> None:
        current, file_ends = 0, engine.latest[:0]
        with closing(self._rows()) as every:
            for source, rows in every:
                if source != current:
                    current, file_ends = source, engine.latest.copy()
                if len(file_ends) and not rows.needs_times:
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
                    engine.feed(rows, repeats)
                    self._progress("Replaying in time order", done)
        except OSError as error:
            problem = f"the log is not in time order, and sorting it failed: {error.strerror}."
            raise InputError(f"{problem} Set TMPDIR to a folder with room.") from None

    def _rows(self) -> Generator[tuple[int, Rows]]:
        sizes = np.array([log.size() for log in self._logs]) + 1
        shares, done = sizes / sizes.sum(), 0.0
        time_kind = None
        for source, (log, times) in enumerate(zip(self._logs, self._time_readers, strict=True)):
            times.repeated_hour.rewind()
            trend, last = 0, None
            chunks = files.read(log, self._input, self.decoder.columns, self.decoder.remarks)
            for chunk in prefetch(map(self.keep, chunks)):
                if (rows := self.decoder.decode(chunk, times)) is not None:
                    if rows.time_kind is not (time_kind := time_kind or rows.time_kind):
                        raise InputError(
                            f"{log.name}: its times are not {time_kind.value}, "
                            "as earlier files' are"
                        )
                    if times.zone != "UTC":
                        trend, last = trend + _trend(rows, last), int(rows.times[-1])
                    yield source, rows
                self._progress("Reading", done + shares[source] * chunk.progress)
            times.repeated_hour.review(is_newest_first=trend < 0)
            done += shares[source]
        self.close_inference()


def _trend(rows: Rows, last: int | None) -> int:
    """Steps forward in time, less steps back."""
    return int(np.sign(np.diff(rows.times, prepend=rows.times[0] if last is None else last)).sum())


def check_nothing_is_missing(context: Context, logs: list[Log]) -> None:
    name = logs[0].name if len(logs) == 1 else "the logs"
    columns, tags = context.decoder.columns, context.decoder.tags
    if columns.is_long and tags.names:
        wanted = columns.numeric() + sorted(columns.truth_tags)
        missing = [tag for tag in wanted if tag not in columns.tags_seen]
        for tag in missing + columns.unmatched(columns.readers):
            hint = suggest(tag, sorted(columns.tags_seen))
            for guess in list(context.decoder.remarks.encodings.values())[:1]:
                hint += f" It was read as {guess}. If that is wrong, set input.encoding."
            raise InputError(f"{name}: there is no tag or column {tag!r}. {hint}")
    if context.time_kind is None:
        raise InputError(f"{name}: the log is empty: it has a header and no rows")
