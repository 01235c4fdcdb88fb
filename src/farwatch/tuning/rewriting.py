"""`calibrate --write`: new settings into a config, with its comments and layout kept."""

import copy
import difflib
import io
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml as yaml_reader
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from farwatch.config.tree import parse_yaml
from farwatch.errors import FarwatchError
from farwatch.formats.writing import replacing
from farwatch.tuning.calibrated import Calibrated, Written

LEAST_CONFIDENCE = 0.5
_USUAL = {"on_delay": 1, "off_delay": 1, "deadband": 0}


def write(
    path: Path, monitors: Sequence[Calibrated], keys: Mapping[str, str], with_delays: bool
) -> Written:
    """`keys` gives each monitor's entry in the config, which may be a pattern."""
    written = path.read_bytes().decode()
    old = new = written.replace("\r\n", "\n").removeprefix("\ufeff")
    left_alone = {}
    for monitor in monitors:
        name, entry = monitor["monitor"], dict(monitor)
        values = {key: entry[key] for key in ("threshold", *_USUAL)[: 4 if with_delays else 1]}
        values = {key: value for key, value in values.items() if value is not None}
        if reason := _reason_against(monitor):
            left_alone[name] = reason
        elif (edited := _edited(new, name, keys[name], values)) is None:
            left_alone[name] = "other settings share its entry through a YAML anchor"
        else:
            new = edited
    if new != old:
        text = "\ufeff" * written.startswith("\ufeff") + new
        with replacing(path.resolve(), is_secret=True) as file:
            file.write((text.replace("\n", "\r\n") if "\r\n" in written else text).encode())
            shutil.copymode(path, file.name)
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm="")
    return {"diff": "\n".join(diff), "left_alone": left_alone}


def _reason_against(monitor: Calibrated) -> str | None:
    if reason := monitor["problem"] or monitor["drift"]:
        return reason
    confidence = monitor["confidence"] or 0
    return (
        f"the log supports only {confidence:.0%} confidence"
        if confidence < LEAST_CONFIDENCE
        else None
    )


def _edited(text: str, name: str, key: str, values: Mapping[str, Any]) -> str | None:
    """None if the change would reach anything else."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    try:
        _, indent, offset = load_yaml_guess_indent(text)
        data = yaml.load(text)
    except YAMLError as error:
        raise FarwatchError(f"the config cannot be rewritten: {error}") from None
    steps = (_indent(line) for line in text.splitlines() if line.strip()[:1] != "#")
    yaml.indent(mapping=next(filter(None, steps), 2), sequence=indent, offset=offset or 0)

    def dumped() -> str:
        yaml.dump(data, out := io.StringIO())
        return out.getvalue()

    before, monitors = dumped(), data["monitors"]
    spelt = next(own for own in monitors if str(own) == key)
    entry = monitors[spelt]
    if entry is None or name != key:  # beside a pattern, the monitor gets an entry of its own
        monitors[spelt if name == key else name] = entry = CommentedMap(copy.deepcopy(entry or {}))
        entry.fa.set_flow_style()
    inherited = _USUAL | dict(data.get("defaults") or {})
    for setting, value in values.items():
        if entry.get(setting, inherited.get(setting)) != value:
            entry[setting] = int(value) if value % 1 == 0 and abs(value) < 1e15 else value
    after = dumped()

    def rest(of: str) -> Any:
        settings = parse_yaml(of, "").data
        settings["monitors"].pop(name, None)
        return settings

    edited = _with_old_layout(text, before, after)
    with suppress(yaml_reader.YAMLError):
        if parse_yaml(edited, "").data == parse_yaml(after, "").data:
            after = edited
    return after if rest(after) == rest(text) else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _with_old_layout(original: str, before: str, after: str) -> str:
    """The library tidies spaces all over, so only the lines that have changed are taken from it."""
    lines, old, new = (text.splitlines(keepends=True) for text in (original, before, after))
    tidied, given = (["".join(line.split()) for line in each] for each in (old, lines))
    blocks = difflib.SequenceMatcher(None, tidied, given, False).get_matching_blocks()
    place = {a + step: b + step for a, b, size in blocks for step in range(size)}
    for kind, first, end, start, stop in reversed(
        difflib.SequenceMatcher(None, old, new, False).get_opcodes()
    ):
        if kind == "equal":
            continue
        if any(at not in place for at in range(first - (first == end), end)):
            return after
        at = place[first] if first < end else place[first - 1] + 1
        lines[at - 1 : at] = [line.rstrip("\n") + "\n" for line in lines[at - 1 : at]]
        # The config may be indented unevenly.
        near = first - (first == end)
        shift = _indent(lines[place[near]]) - _indent(old[near])
        taken = [" " * max(_indent(line) + shift, 0) + line.lstrip(" ") for line in new[start:stop]]
        lines[at : at + end - first] = taken
    return "".join(lines)
