"""Which of a log's columns the config means, and which monitors read them."""

from bisect import insort
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from farwatch.config import Config
from farwatch.config.input import FILE_COLUMN
from farwatch.core.specs import MonitorSpec, is_pattern, matches
from farwatch.errors import InputError, suggest
from farwatch.formats.names import folded, natural_key

_RIETH = {"faultnumber", "simulationrun", "sample"}
_DRIVER = ":driver"
Mark = tuple[int, bool, dict[str, tuple[str, ...]]]


def driver_column(score: str) -> str:
    """Where a scorer says which sensor added most to each score."""
    return score + _DRIVER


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
        self.has_whole_rows = not (self.is_long or given.resample)
        """Whether a row is already a reading of every column."""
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
            if name is not None and name != FILE_COLUMN
        }
        self.clock = next(iter(given.time), None)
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
        self._names = {reader.name for reader in self.readers}
        self._taken = {folded(name) for name in (*self._roles, *(r.name for r in self.readers))}
        self.outputs = config.scorer_outputs()
        self._add([reader for column in self.outputs if (reader := self._match(column))])
        self.made = {*self.outputs, *map(driver_column, self.outputs)}
        """Every column that scorers add."""
        self._taken |= set(map(folded, self.made))
        asked = {
            n: (*s.columns, *filter(None, [s.target])) for n, s in config.scorers_in_use().items()
        }
        self.sensors = {
            n: tuple(dict.fromkeys(c for c in cs if not is_pattern(c))) for n, cs in asked.items()
        }
        """By scorer."""
        self._sensor_patterns = {n: tuple(filter(is_pattern, cs)) for n, cs in asked.items()}
        self.tags_seen: set[str] = set()
        self._is_bound = False
        self.may_vary = False
        """Whether a table may leave out some scores, which are then empty, or bring new ones."""

    def fix_sensors(self, scorer: str, columns: Sequence[str]) -> None:
        """For a scorer whose model has settled what its patterns stand for."""
        self.sensors[scorer], self._sensor_patterns[scorer] = tuple(columns), ()

    def spec(self, reader: Reader, has_dates: bool) -> MonitorSpec:
        return self._config.spec(reader.key, reader.name, reader.column, has_dates)

    def in_config_order(self) -> list[Reader]:
        """A pattern's monitors are in the columns' order, or by name in the long layout."""
        position = {key: index for index, key in enumerate(self._config.monitors)}
        return sorted(self.readers, key=lambda r: (position[r.key], self.is_long and r.name))

    def numeric(self) -> list[str]:
        """The columns, or tags, that are read from the log as scores or as sensors."""
        scores = (reader.column for reader in self.readers if reader.column not in self.outputs)
        return list(dict.fromkeys(chain(scores, *self.sensors.values())))

    def is_score(self, column: str) -> bool:
        return column in self._scores

    def is_read(self, column: str) -> bool:
        """Whether a monitor reads the column, or the one whose drivers it holds."""
        return self.is_score(column.removesuffix(_DRIVER))

    def stands_for(self, column: str) -> str:
        """A column of the log that has a value wherever this one has."""
        sensors = self.sensors.get(self.outputs.get(column, ""))
        return sensors[0] if sensors else column

    def count(self, header: Sequence[str]) -> int:
        named = {folded(name) for name in (*self._roles, *self.numeric())} - {""}
        cells = {folded(title) for title in header}
        found = len(named & cells)
        # A bare * matches a title or a number too, so it cannot point at a header.
        patterns = [
            folded(pattern)
            for pattern in chain(self._patterns, *self._sensor_patterns.values())
            if pattern.strip("*?")
        ]
        return 2 * found + sum(
            any(matches(cell, pattern) and not {*cell} & {*",;|"} for cell in cells - named)
            for pattern in patterns
            if len(cells) > 1
        )

    def are_in(self, header: Sequence[str]) -> bool:
        needed = self._roles.keys() - self._may_be_tags
        if not (self.is_long or self.may_vary):
            needed |= set(self.numeric())
        # A title may well hold one name, or match one pattern.
        return set(map(folded, needed)) <= set(map(folded, header)) and self.count(header) > 2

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
        purposes = {
            r.column: f"monitor {r.name!r}" for r in readers if r.column not in self.outputs
        }
        for scorer in self.sensors:
            purposes |= dict.fromkeys(self._sensors_in(columns, scorer), f"scorer {scorer!r}")
        present = [c for c in purposes if self.may_vary and columns.find(c) is not None]
        if found and self._is_bound and not self.may_vary:
            problem = f"the earlier rows had no column {found[0].column!r}"
            raise InputError(f"{columns.place}: {problem}")
        positions = {c: columns.require(c, purposes[c]) for c in present or purposes}
        if not present and (unmatched := self.unmatched(readers)):
            hint = suggest(unmatched[0], columns.titles)
            raise InputError(f"{columns.place}: no column matches {unmatched[0]!r}. {hint}")
        self._add(found)
        return positions

    def _sensors_in(self, columns: Header, scorer: str) -> tuple[str, ...]:
        """A pattern stands for the columns that it matches in the first header."""
        known = self.sensors[scorer]
        for pattern in self._sensor_patterns[scorer]:
            if not (self._is_bound or self.may_vary) or not any(matches(c, pattern) for c in known):
                titles = [title.strip() for title in columns.titles]
                if not [title for title in titles if self._add_sensor(scorer, pattern, title)]:
                    hint = suggest(pattern, columns.titles)
                    raise InputError(f"{columns.place}: no column matches {pattern!r}. {hint}")
        return self.sensors[scorer]

    def _add_sensor(self, scorer: str, pattern: str, column: str) -> bool:
        is_special = folded(column) in map(folded, self._roles) or column in self.made
        if not column or is_special or not matches(column, pattern):
            return False
        if folded(column) not in map(folded, self.sensors[scorer]):
            # Sorted, so that the order of a file's columns changes nothing.
            insort(known := list(self.sensors[scorer]), column, key=natural_key)
            self.sensors[scorer] = tuple(known)
        return True

    def mark(self) -> Mark:
        return len(self.readers), self._is_bound, self.sensors.copy()

    def undo(self, mark: Mark) -> None:
        """Forgets the monitors and sensors that patterns have gained since the mark."""
        size, self._is_bound, self.sensors = mark
        self.tags_seen -= {reader.column for reader in self.readers[size:]}
        del self.readers[size:]
        self._scores = {reader.column for reader in self.readers}
        self._names = {reader.name for reader in self.readers}

    def watches(self, tag: str) -> bool:
        """Whether a monitor or a scorer reads this tag. Patterns are matched here."""
        is_new = tag not in self.tags_seen and tag not in self._names
        if is_new and (reader := self._match(tag)):
            self._add([reader])
        self.tags_seen.add(tag)
        for scorer, patterns in self._sensor_patterns.items():
            for pattern in patterns:
                self._add_sensor(scorer, pattern, tag)
        is_sensor = any(tag in sensors for sensors in self.sensors.values())
        return (is_sensor or tag in self._scores) and tag not in self.made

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
        self._names |= {reader.name for reader in readers}

    def _refuse_whole_run_labels(self, header: Sequence[str], place: str) -> None:
        given = self._config.input
        is_rieth = {folded(title) for title in header} >= _RIETH
        if is_rieth and folded(given.label or "") == "faultnumber" and given.fault_after is None:
            raise InputError(
                f"{place}: in this Tennessee Eastman layout faultNumber names the whole run, but "
                "the fault begins later. Set input.fault_after to 20 for training runs or 160 for "
                "test runs, with `time: sample` and `unit: [faultNumber, simulationRun]`."
            )
