"""All of the daemon's SQL. Values are checked against `farwatch.storage` as they are read."""

from pathlib import Path

from farwatch.daemon.store.alerts import AlertTable
from farwatch.daemon.store.changes import ChangeTable
from farwatch.daemon.store.database import Database
from farwatch.daemon.store.faults import FaultTable
from farwatch.daemon.store.readings import ReadingTable
from farwatch.daemon.store.replies import ReplyTable
from farwatch.daemon.store.settings import Settings
from farwatch.daemon.store.snapshots import SnapshotTable
from farwatch.daemon.store.sources import SourceTable
from farwatch.daemon.store.units import UnitTable


class Store:
    def __init__(self, database: Database) -> None:
        self.database, self.settings = database, Settings(database)
        self.units, self.snapshots = UnitTable(database), SnapshotTable(database)
        self.faults, self.alerts = FaultTable(database), AlertTable(database)
        self.replies, self.sources = ReplyTable(database), SourceTable(database)
        self.changes, self.readings = ChangeTable(database), ReadingTable(database)

    @classmethod
    def open(cls, folder: Path) -> Store:
        return cls(Database.open(folder))

    @classmethod
    def open_to_read(cls, folder: Path) -> Store:
        return cls(Database.open_as_current(folder))

    def close(self) -> None:
        self.database.close()
