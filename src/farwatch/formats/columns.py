"""Which of a log's columns the config means, and which monitors read them."""

from collections.abc import Sequence
from typing import NamedTuple

from farwatch.config import Config
from farwatch.core.specs import is_pattern, matches
from farwatch.errors import InputError, suggest
from farwatch.formats.names import folded

_RIETH = {"faultnumber", "simulationrun", "sample"}


class Header:
    """Finds a column by its exact name or, failing that, whatever its letter case and spaces."""

    def __init__(self, titles: Sequence[str], place: str) -> None:
        self.titles, self.place = titles, place
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for at, title in enumerate(titles):
            self._exact.setdefault(title.strip(), []).append(at)
            self._folded.setdefault(folded(title), []).append(at)

    def find(self, name: str) -> int | None:
        found = self._exact.get(name) or self._folded.get(folded(name), [])
        if len(found) > 1 and name:  # a trailing delimiter adds a second nameless column
            numbers = " and ".join(str(at + 1) for at in found[:2])
            raise InputError(f"{self.place}: columns {numbers} are both called {name!r}")
        return found[0] if found else None

    def require(self, name: str, purpose: str) -> int:
        if (at := self.find(name)) is None:
            hint = suggest(name, (title for title in self.titles if title))
            raise InputError(f"{self.place}: there is no column {name!r}, for {purpose}. {hint}")
        return at


class Reader(NamedTuple):
    """A monitor, with patterns expanded."""

    name: str
    column: str
    key: str
    """Its entry in the config."""


class LogColumns:
    def __init__(self, config: Config) -> None:
        self._config, given = config, config.input
        self.is_long = given.tag is not None
        mode = given.ignore_when.column if given.ignore_when else None
        self._roles = {
            name: f"input.{role}"
            for role, names in {
                "time": given.time,
                "unit": given.unit,
                "tag": [given.tag],
                "value": [given.value],
                "quality": [given.quality.column if given.quality else None],
                "label": [given.label],
                "ignore_when": [mode],
            }.items()
            for name in names
            if name is not None
        }
        truths = (given.label, mode)
        self._may_be_tags = {name for name in truths if self.is_long and name is not None}
        self.truth_tags: set[str] = set()
        """The label and `ignore_when` columns that turned out to be tags."""
        self._patterns = [key for key in config.monitors if is_pattern(key)]
        self.readers = [
            Reader(key, key if monitor.score is None else monitor.score, key)
            for key, monitor in config.monitors.items()
            if not is_pattern(key)
        ]
        self._scores = {reader.column for reader in self.readers}
        self._taken = {folded(name) for name in (*self._roles, *(r.name for r in self.readers))}
        self.tags_seen: set[str] = set()
        self._is_bound = False
        self.may_vary = False
        """Whether a table may leave out some scores, which are then empty, or bring new ones."""

    def count(self, header: Sequence[str]) -> int:
        named = {folded(name) for name in (*self._roles, *self._scores)} - {""}
        cells = {folded(title) for title in header}
        found = len(named & cells)
        # A bare * matches a title or a number too, so it cannot point at a header.
        patterns = [folded(pattern) for pattern in self._patterns if pattern.strip("*?")]
        return 2 * found + sum(
            any(matches(cell, pattern) and not {*cell} & {*",;|"} for cell in cells - named)
            for pattern in patterns
            if len(cells) > 1
        )

    def select(self, header: Sequence[str], place: str) -> dict[str, int]:
        columns = Header(header, place)
        self._refuse_whole_run_labels(header, place)
        as_tags = {name for name in self._may_be_tags if columns.find(name) is None}
        if self._is_bound and as_tags != self.truth_tags:
            raise InputError(f"{place}: its columns differ from those of the earlier rows")
        positions = {
            name: columns.require(name, role)
            for name, role in self._roles.items()
            if name not in as_tags
        }
        if not self.is_long:
            positions |= self._select_scores(columns)
        self.truth_tags, self._is_bound = as_tags, True
        return positions

    def _select_scores(self, columns: Header) -> dict[str, int]:
        known = {folded(reader.name) for reader in self.readers}
        titles = [title.strip() for title in columns.titles if folded(title) not in known]
        found = [reader for title in titles if (reader := self._match(title))]
        readers = [*self.readers, *found]
        present = [r for r in readers if self.may_vary and columns.find(r.column) is not None]
        if found and self._is_bound and not self.may_vary:
            problem = f"the earlier rows had no column {found[0].column!r}"
            raise InputError(f"{columns.place}: {problem}")
        positions = {
            reader.column: columns.require(reader.column, f"monitor {reader.name!r}")
            for reader in present or readers
        }
        if not present and (unmatched := self.unmatched(readers)):
            hint = suggest(unmatched[0], columns.titles)
            raise InputError(f"{columns.place}: no column matches {unmatched[0]!r}. {hint}")
        self._add(found)
        return positions

    def mark(self) -> tuple[int, bool]:
        return len(self.readers), self._is_bound

    def undo(self, mark: tuple[int, bool]) -> None:
        """Forgets the monitors that patterns have gained since the mark."""
        size, self._is_bound = mark
        self.tags_seen -= {reader.column for reader in self.readers[size:]}
        del self.readers[size:]
        self._scores = {reader.column for reader in self.readers}

    def watches(self, tag: str) -> bool:
        """Whether a monitor reads this tag. A tag that matches a pattern gets its monitor here."""
        is_new = tag not in self.tags_seen and all(tag != r.name for r in self.readers)
        if is_new and (reader := self._match(tag)):
            self._add([reader])
        self.tags_seen.add(tag)
        return tag in self._scores

    def unmatched(self, readers: Sequence[Reader]) -> list[str]:
        """The patterns that match none of these monitors."""
        return [p for p in self._patterns if not any(matches(r.column, p) for r in readers)]

    def _match(self, column: str) -> Reader | None:
        if not column or folded(column) in self._taken:
            return None
        return next((Reader(column, column, p) for p in self._patterns if matches(column, p)), None)

    def _add(self, readers: list[Reader]) -> None:
        self.readers += readers
        self._scores |= {reader.column for reader in readers}

    def _refuse_whole_run_labels(self, header: Sequence[str], place: str) -> None:
        given = self._config.input
        is_rieth = {folded(title) for title in header} >= _RIETH
        if is_rieth and folded(given.label or "") == "faultnumber" and given.fault_after is None:
            raise InputError(
                f"{place}: in this Tennessee Eastman layout faultNumber names the whole run, but "
                "the fault begins later. Set input.fault_after to 20 for training runs or 160 for "
                "test runs, with `time: sample` and `unit: [faultNumber, simulationRun]`."
            )
