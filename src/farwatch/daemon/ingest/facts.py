"""What the store holds, from which any unit can be counted."""

from collections.abc import Mapping

from farwatch.config import Config
from farwatch.core.specs import MonitorSpec
from farwatch.daemon.ingest.faults import FaultStore
from farwatch.daemon.ingest.settings import SettingsHistory
from farwatch.daemon.store import Store
from farwatch.daemon.store.samples import SampleStore
from farwatch.engine import Engine
from farwatch.engine.scoring import Scoring
from farwatch.formats.faultlog import FaultLog


class Facts:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
        self.samples = SampleStore(store.database, config)
        self.faults = FaultStore(store, config, self.samples)
        self.settings = SettingsHistory(store, self.samples)

    def new_engine(self, unit: str, earlier: Mapping[str, MonitorSpec] | None = None) -> Engine:
        """It runs no scorers, since stored rows have their scores already."""
        decoder = self.samples.decoder.for_unit(unit)
        log = FaultLog(is_live=True, timeline=self.faults.timeline_of(unit))
        return Engine(
            self.config, decoder, log, self.samples.time_kind, Scoring(decoder, {}), earlier
        )
