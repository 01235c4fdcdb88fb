"""What is known about a log as a whole, however many engines have taken its rows."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from farwatch.core.specs import MonitorSpec
from farwatch.formats.decode import Decoder
from farwatch.formats.faultlog import FaultLog
from farwatch.formats.times import TimeKind
from farwatch.scorers.base import Scorer


class Context(NamedTuple):
    decoder: Decoder
    fault_log: FaultLog
    time_kind: TimeKind | None
    """None until a row has come."""
    scorers: Mapping[str, Scorer]
    label_values: Set[str]

    def specs(self) -> dict[str, MonitorSpec]:
        """By monitor, in the report's order."""
        columns, has_dates = self.decoder.columns, self.time_kind is TimeKind.DATES
        return {r.name: columns.spec(r, has_dates) for r in columns.in_config_order()}
