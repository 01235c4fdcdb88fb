"""Taking what can be read of a source's message, and setting the rest aside to be tried again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

from farwatch.daemon.errors import BusyError, UnavailableError
from farwatch.daemon.ingest.intake import Intake
from farwatch.daemon.store.sources import SetAside, SourceTable
from farwatch.errors import FarwatchError, RowsError

_MOST_PASSES = 12
"""Each takes out all the rows with one kind of fault."""


class Siftable(Protocol):
    def ingest(self, intake: Intake) -> list[str]:
        """Returns the units that got rows. Raises `FarwatchError`, having stored none."""

    def without(self, numbers: Sequence[int], problem: str) -> tuple[Self, SetAside]:
        """What is left without these lines or rows, and they."""


def sift(message: Siftable, intake: Intake) -> tuple[list[str], list[SetAside]]:
    """The units that got rows, and what was refused. An error that names no rows is raised."""
    refused: list[SetAside] = []
    while True:
        try:
            return message.ingest(intake), refused
        except RowsError as error:
            if not error.numbers or len(refused) == _MOST_PASSES:
                raise
            message, entry = message.without(error.numbers, describe(error))
            refused.append(entry)


def describe(error: Exception | str) -> str:
    return str(error).encode(errors="replace").decode()[:2000]


@dataclass(frozen=True)
class Lines:
    """Whole lines of CSV or JSON."""

    source: str
    origin: str
    head: bytes
    """The file's lines up to its header."""
    text: bytes

    def ingest(self, intake: Intake) -> list[str]:
        if not self.text.strip():
            return []
        return intake.lines(self.head + self.text, self.source, self.origin)

    def without(self, numbers: Sequence[int], problem: str) -> tuple[Self, SetAside]:
        bad, lines = set(numbers), self.text.split(b"\n")[:-1]
        kept, out = bytearray(), bytearray()
        for number, line in enumerate(lines, self.head.count(b"\n") + 1):
            (out if number in bad else kept).extend(line + b"\n")
        return replace(self, text=bytes(kept)), replace(self, text=bytes(out)).set_aside(problem)

    def set_aside(self, problem: str) -> SetAside:
        shown = self.text.partition(b"\n")[0][:4096]
        return SetAside(problem, shown, self.head, self.text, max(self.text.count(b"\n"), 1))


def retry(source: str, seq: int, sources: SourceTable, intake: Intake) -> list[str]:
    """Reads an entry again, under today's config. What still fails stays set aside."""
    if (entry := sources.entry(seq)) is None:
        return []
    try:
        lines = Lines(source, f"{source}:set aside {seq}", entry.head, entry.lines)
        units, refused = sift(lines, intake)
    except BusyError, UnavailableError:
        raise
    except FarwatchError:
        return []
    if units or not refused:
        sources.take_back(source, seq, entry.messages)
        for again in refused:
            sources.set_aside(source, again)
    return units
