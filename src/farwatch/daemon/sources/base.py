"""What a source is."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from farwatch.daemon.ingest.intake import Intake
from farwatch.daemon.store.sources import SetAside


@dataclass(frozen=True)
class Message:
    """This plain kind has no rows."""

    position: Any
    """Where the source is once the message is stored, as plain data."""

    def take(self, intake: Intake) -> tuple[list[str], list[SetAside]]:
        """The units that got rows, and what was refused. With an error, nothing is stored."""
        return [], []

    def halves(self) -> tuple[Message, Message] | None:
        """Smaller messages in which to look for a fault that names no rows."""
        return None

    def set_aside(self, problem: str) -> SetAside:
        return SetAside(problem, b"")


@dataclass(frozen=True)
class Gap(Message):
    what: str
    """What was lost, or may have been."""


class Source(ABC):
    name: str
    longest_backoff_seconds = 15.0
    backlog: int | None = None
    """Messages that wait at the source, where it can tell."""
    trouble: str | None = None
    """Why some of its rows do not come, while others do."""
    warning: str | None = None
    """How rows could be lost."""

    def succeeds(self, name: str) -> bool:
        """Whether to go on from the position of a source that has left the config."""
        return False

    @abstractmethod
    def messages(self, position: Any) -> Generator[Message | None]:
        """Connects, and goes on from the stored position until it is closed or it fails.

        It is resumed only once a message is on disk, and that is when it acknowledges. None, at
        least every second, says that it is connected and idle. It fails with `FarwatchError`.
        """
