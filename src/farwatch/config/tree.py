"""A document as nested dicts, lists and text, with the line of every value.

Scalars stay text until a setting says what they are. YAML's own typing would turn a column named
`NO` into false, `010` into 8 and `1:30` into 90, and would keep only the last of two equal keys.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml

from farwatch.errors import ConfigError

Location = tuple[str | int, ...]

MAX_BYTES = 10_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 20


@dataclass
class Tree:
    name: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    problems: list[tuple[int, str]] = field(default_factory=list)
    size: int = 0

    def complain(self, location: Location, problem: str, line: int | None = None) -> None:
        nearest = location
        while nearest and nearest not in self.lines:
            nearest = nearest[:-1]
        line = line or self.lines.get(nearest, 0)
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        parts = f"{self.name}:{line}" if line else self.name, path.removeprefix("."), problem
        self.problems.append((line, ": ".join(part for part in parts if part)))

    def raise_problems(self) -> None:
        if self.problems:
            raise ConfigError(*(text for _, text in sorted(self.problems, key=lambda p: p[0])))

    def _visit(self, location: Location) -> None:
        self.size += 1
        if self.size > MAX_VALUES or len(location) > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            self.complain((), f"it expands to more than {limit}. Does an alias refer to itself?")
            self.raise_problems()

    def from_node(self, node: yaml.Node, location: Location = ()) -> Any:
        self._visit(location)
        self.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.from_node(item, (*location, i)) for i, item in enumerate(node.value)]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value in sorted(node.value, key=lambda pair: pair[0].value == "<<"):
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                self.complain(location, "a key must be plain text. Put it in quotes.", line)
            elif key == "<<":
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(base, yaml.MappingNode):
                        merged = self.from_node(base, location) | merged
                    else:
                        self.complain(location, "<< needs a mapping to merge", line)
            elif key in own:
                first = self.lines[*location, key]
                self.complain((*location, key), f"repeats the key on line {first}. Keep one.", line)
            else:
                self.lines.setdefault((*location, key), line)
                own[key] = self.from_node(value, (*location, key))
        return merged | own

    def from_object(self, value: Any, location: Location = ()) -> Any:
        self._visit(location)
        if isinstance(value, Mapping):
            return {str(k): self.from_object(v, (*location, str(k))) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self.from_object(item, (*location, i)) for i, item in enumerate(value)]
        if isinstance(value, timedelta):
            return f"{value.total_seconds():f}s"
        if isinstance(value, bool):
            return str(value).lower()
        return None if value is None else str(value)


def read_mapping(name: str, mapping: Mapping[str, Any]) -> Tree:
    tree = Tree(name)
    tree.data = tree.from_object(mapping)
    return tree


def parse_yaml(text: str, name: str) -> Tree:
    """For text that is known to be valid YAML."""
    tree, node = Tree(name), yaml.compose(text, yaml.BaseLoader)
    tree.data = {} if node is None else tree.from_node(node)
    return tree


def read_yaml(path: Path, only: bytes | None = None) -> Tree:
    """`only` names one block at the top. Then the rest of the file may be broken."""
    tree = Tree(str(path), lines={(): 1})
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ConfigError(f"{path}:1: it is larger than {MAX_BYTES:,} bytes. Is it a log?")
        if only is not None:
            block = re.search(rb"^(\xef\xbb\xbf)?%b:.*(\n([ #\r].*|$))*" % only, raw, re.M)
            raw = block[0] if block else b""
        node = yaml.compose(raw, yaml.BaseLoader)
        tree.data = {} if node is None else tree.from_node(node)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        line = raw.count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_problem(path, error)) from None
    except RecursionError:
        raise ConfigError(f"{path}:1: it is nested more than {MAX_DEPTH} levels deep") from None
    return tree


def _syntax_problem(path: Path, error: yaml.MarkedYAMLError) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = f"{path}:{line}: not valid YAML: {error.problem}."
    if "\\t" in problem:
        return f"{problem} Indent with spaces, not tabs."
    if "alias" in f"{error.context} {error.problem}" or "'%'" in problem:
        return f'{problem} Put text that starts with * or % in quotes: "*".'
    if "but got '{'" in problem:
        return f'{problem} Inside braces, put a variable in quotes: "${{NAME}}".'
    if error.context_mark and error.context_mark.line + 1 != line:
        return f"{problem} Check the part that starts on line {error.context_mark.line + 1}."
    return problem
