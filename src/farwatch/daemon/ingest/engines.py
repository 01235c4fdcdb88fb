"""The engine of one unit, which takes stored rows."""

from farwatch.daemon.store.samples import SampleStore
from farwatch.engine import Engine
from farwatch.engine.scoring import Scoring
from farwatch.formats.faultlog import FaultLog


def new_engine(samples: SampleStore, unit: str, log: FaultLog) -> Engine:
    """It runs no scorers, since stored rows have their scores already."""
    decoder = samples.decoder.for_unit(unit)
    return Engine(decoder.config, decoder, log, samples.time_kind, Scoring(decoder, {}))
