"""All that one engine holds. Only this package's modules see it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Config
from farwatch.core.monitor import Monitor
from farwatch.core.specs import ALWAYS, MonitorSpec
from farwatch.core.timeline import Timeline
from farwatch.core.totals import Totals
from farwatch.engine.align import Aligner
from farwatch.engine.drivers import Drivers
from farwatch.engine.lookahead import Lookahead
from farwatch.engine.periods import Periods
from farwatch.engine.scoring import Scoring
from farwatch.errors import InputError
from farwatch.formats.columns import Reader
from farwatch.formats.decode import Decoder
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.times import TimeKind

MAX_STREAMS = 200_000


def check_durations(config: Config, time_kind: TimeKind) -> None:
    if time_kind is TimeKind.NUMBERS and config.uses_durations():
        raise InputError(
            "the config has durations, but the times are plain numbers. "
            "If they are seconds, set `input.time_format: epoch_s`."
        )


def _lead_rows(config: Config) -> int:
    return config.lead.size if config.lead and not config.lead.is_duration else 0


class EngineState:
    def __init__(self, decoder: Decoder, fault_log: FaultLog, scoring: Scoring) -> None:
        self.config, self.decoder, self.fault_log = decoder.config, decoder, fault_log
        self.scoring, self.aligner = scoring, Aligner(decoder)
        self.timeline = fault_log.timeline or Timeline.of(fault_log.intervals, fault_log.covers)
        self.lookahead, self.periods = Lookahead(_lead_rows(self.config)), Periods(self.config)
        self.time_kind: TimeKind | None = None
        self.monitors: dict[str, Monitor] = {}
        self.drivers: dict[str, Drivers] = {}
        """For the monitors whose scorer names them."""
        self.latest: NDArray[np.int64] = np.empty(0, np.int64)
        """The newest time, by unit."""
        self.label_values: set[str] = set()
        self.bad_scores: dict[str, Counter[str]] = defaultdict(Counter)
        """Spellings, by column."""
        self.repeats: Counter[tuple[str, int]] = Counter()
        """By column and unit."""
        self.earlier: Mapping[str, MonitorSpec] = {}
        """The monitors that are still judged by other settings than the config's."""
        self._prepared_for: object = None

    @property
    def units(self) -> Sequence[str | None]:
        return self.decoder.units.names if self.config.input.unit else [None]

    def count_bad_scores(self, column: str, scores: NDArray[np.float64]) -> None:
        self.bad_scores[column].update(self.decoder.spellings.count(scores))

    def check_time_kind(self, time_kind: TimeKind) -> None:
        for other, source in (
            (self.time_kind, "earlier rows"),
            (self.fault_log.time_kind, "the fault log"),
        ):
            if other not in (None, time_kind):
                raise InputError(
                    f"the rows' times are {time_kind.value}, unlike those of {source}. "
                    "Set input.time, and input.time_format if the numbers stand for dates."
                )
        if self.time_kind is None:
            check_durations(self.config, time_kind)
            self.periods.check(time_kind)

    def prepare(self, time_kind: TimeKind | None = None) -> None:
        """Brings the monitors up to date with the columns, units and faults met so far."""
        readers, faults = self.decoder.columns.readers, self.decoder.faults.names
        sizes = len(readers), len(self.units), len(faults), self.time_kind or time_kind
        if sizes == self._prepared_for:
            return
        if len(readers) * len(self.units) > MAX_STREAMS:
            raise InputError(f"there are more than {MAX_STREAMS:,} streams (monitors times units)")
        if time_kind is not None and self.time_kind is None:
            self.time_kind = time_kind
            self.monitors.clear()  # their defaults depend on the clock
        self.make_room_for_units()
        for reader in readers if len(readers) > len(self.monitors) else ():
            if reader.name not in self.monitors:
                self.start_monitor(self.spec_for(reader))
        for monitor in self.monitors.values():
            monitor.register(self.units, faults)
        self._prepared_for = sizes

    def spec_for(self, reader: Reader) -> MonitorSpec:
        has_dates = self.time_kind is TimeKind.DATES
        return self.earlier.get(reader.name) or self.decoder.columns.spec(reader, has_dates)

    def start_monitor(self, spec: MonitorSpec) -> Monitor:
        monitor = self.monitors[spec.name] = Monitor(spec, self.timeline)
        scorer = self.decoder.columns.outputs.get(spec.score)
        if (scorer and self.config.scorers[scorer].names_drivers) or spec.name in self.drivers:
            self.drivers[spec.name] = Drivers()
        return monitor

    def switch_to(self, decoder: Decoder) -> None:
        """The decoder has another config, and the same codes. Monitors keep their settings."""
        self.config, self.decoder, self.scoring = decoder.config, decoder, Scoring(decoder, {})
        self.aligner = self.aligner.for_decoder(decoder)
        names = {reader.name for reader in decoder.columns.readers}
        self.monitors = {name: monitor for name, monitor in self.monitors.items() if name in names}
        self.lookahead.rows, self._prepared_for = _lead_rows(self.config), None

    def totals(self, monitor: Monitor) -> Totals:
        return monitor.totals(self.periods.before(monitor))

    def make_room_for_units(self) -> None:
        if (new := len(self.units) - len(self.latest)) > 0:
            self.latest = np.append(self.latest, np.full(max(new, len(self.latest)), ALWAYS))
