"""What a source is."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from farwatch.daemon.state import DaemonState


@dataclass(frozen=True)
class Message:
    """This plain kind has no rows."""

    position: Any
    """Where the source is once the message is stored, as plain data."""

    def ingest(self, state: DaemonState) -> list[str]:
        """Returns the units that got rows. Raises `FarwatchError`, having stored none."""
        return []

    def halves(self) -> tuple[Message, Message] | None:
        """Smaller messages in which to look for the rows that cannot be read."""
        return None

    @property
    def culprit(self) -> bytes:
        return b""


@dataclass(frozen=True)
class Gap(Message):
    what: str
    """What was lost, or may have been."""


class Source(ABC):
    name: str
    longest_backoff_seconds = 15.0
    backlog: int | None = None
    """Messages that wait at the source, where it can tell."""
    warning: str | None = None
    """What is wrong although it goes on."""

    @abstractmethod
    def messages(self, position: Any) -> Generator[Message | None]:
        """Connects, and goes on from the stored position until it is closed or it fails.

        It is resumed only once a message is on disk, and that is when it acknowledges. None, at
        least every second, says that it is connected and idle. It fails with `FarwatchError`.
        """
