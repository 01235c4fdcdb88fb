"""All that the daemon knows, and every way of changing it.

It has no threads. It is built, and its methods are called, inside a transaction. A method either
refuses before it has changed anything, or leaves its changes in that transaction. If the
transaction fails, the state is thrown away and loaded again.
"""

from collections.abc import Mapping
from typing import Any

from farwatch.config import Config
from farwatch.core.specs import DAY, SECOND
from farwatch.daemon.alerting.history import History
from farwatch.daemon.alerting.liveness import Liveness
from farwatch.daemon.clock import Clock
from farwatch.daemon.ingest import admission
from farwatch.daemon.ingest.facts import Facts
from farwatch.daemon.ingest.intake import Intake
from farwatch.daemon.ingest.roster import Roster
from farwatch.daemon.ingest.truth import GroundTruth
from farwatch.daemon.store import Store
from farwatch.daemon.validation import check_config, shape
from farwatch.engine.scoring import Scoring
from farwatch.engine.state import check_durations
from farwatch.errors import ConfigError
from farwatch.scorers.base import Scorer


class DaemonState:
    def __init__(
        self,
        config: Config,
        store: Store,
        clock: Clock,
        scorers: Mapping[str, Scorer],
        earlier: DaemonState | None = None,
        keeps_engines: bool = False,
    ) -> None:
        """Without `keeps_engines`, an earlier state lends only what the store does not hold."""
        check_config(config, store)
        self.config, self.store, self.clock, self.scorers = config, store, clock, scorers
        self.facts = facts = Facts(store, config)
        self.samples, self.faults, self.history = facts.samples, facts.faults, History(store.alerts)
        Scoring(self.samples.decoder, scorers)  # the models say which columns are their sensors
        if self.samples.time_kind:
            check_durations(config, self.samples.time_kind)
        roster = earlier.units if earlier and keeps_engines else None
        if earlier and roster is not None:
            self._check_streams(len(roster.live()), len(earlier.samples.decoder.columns.readers))
        self._note_changed_settings()
        self.liveness: Liveness = Liveness(
            self.samples, clock, store.alerts.firing(), earlier.liveness if earlier else None
        )
        self.units: Roster = Roster(facts, clock, self.liveness, scorers, roster)
        self.intake, self.truth = (
            Intake(facts, self.units, clock),
            GroundTruth(facts, self.units, clock),
        )
        self._has_shape = store.settings.get("shape") is not None
        self._offset = store.settings.get("clock_offset", 0.0)

    def _check_streams(self, units: int, monitors_before: int) -> None:
        monitors, most = len(self.samples.decoder.columns.readers), admission.MAX_STREAMS
        if monitors > monitors_before and units * monitors > most:
            raise ConfigError(
                f"{monitors:,} monitors on {units:,} units would make more than {most:,} streams"
            )

    def _note_changed_settings(self) -> None:
        if (change := self.facts.settings.compare(self.scorers)) is None:
            return
        now, known = self.clock.wall, {r.name for r in self.samples.decoder.columns.readers}
        self.store.faults.note("settings changed", "config", now, changes=change["differences"])
        self.history.end(lambda a: a["monitor"] not in known, now, "its monitor was removed")
        if change["added"]:
            self.store.units.make_due_to_read(None)

    def retire_unit(self, name: str, by: str) -> tuple[dict[str, Any], list[str]]:
        self.units.retire(name)
        self.store.faults.note("unit retired", by, self.clock.wall, unit=name)
        return {"unit": name, "retired": True}, [name]

    def remove_unit(self, name: str, by: str) -> tuple[dict[str, Any], list[str]]:
        self.units.remove(name)
        self.store.faults.note("unit removed", by, self.clock.wall, unit=name)
        return {"unit": name, "removed": True}, []

    def tick(self) -> None:
        """What time alone brings about."""
        self.units.tick()
        self.history.append(None, self.liveness.review(self.units.live()))
        kept = max(self.config.daemon.retention, DAY) / SECOND
        self.store.replies.drop_before(self.clock.now - kept)
        self.store.alerts.forget(None, int((self.clock.wall - kept) * SECOND))
        if self.clock.offset != self._offset:
            self._offset = self.clock.offset
            self.store.settings.set("clock_offset", self._offset)

    def save(self) -> None:
        """Call before each commit."""
        self.units.save()
        self.samples.save_names()
        self.facts.settings.keep(self.scorers)
        if self.units and not self._has_shape:
            self.store.settings.set("shape", shape(self.config))
            self._has_shape = True
