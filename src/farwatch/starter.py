"""A commented starter config, from a look at the start of a log."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from farwatch.config import Input
from farwatch.core.truth import NO_FAULT
from farwatch.errors import InputError
from farwatch.formats import files, names, numbers
from farwatch.formats.chunk import Chunk
from farwatch.formats.files import Log
from farwatch.formats.inference import ReadAgain
from farwatch.formats.times import TimeKind, TimeReader, day_order_inference

# Roles by the usual column names, folded.
_USUAL = {
    "time": r".*(time|stamp|date|zeit|datum|时间|日期).*|t|ts|sample|step",
    "unit": r"unit|run|simulationrun|file|asset|line|machine|device|plant|site|batch|设备",
    "label": r"(is_?)?(fault|label|anomaly)(y|_?(code|id|name|number|type))?"
    r"|class|(ground_?)?truth|y|故障|标签",
    "tag": r"(tag|var|point|signal|sensor)_?(name|id)?",
    "value": r"(var)?_?(value|wert)|数值",
    "quality": r"quality|validity",
}


class _EveryColumn:
    def count(self, header: Sequence[str]) -> int:
        return 0

    def are_in(self, header: Sequence[str]) -> bool:
        return False

    def select(self, header: Sequence[str], place: str) -> dict[str, int]:
        if all(re.fullmatch(r"[-+\d.,eE:/ T]*", title) for title in header):
            raise InputError(
                f"{place}: the log has no header. Add a first row that names its columns."
            )
        return {title: at for at, title in reversed(list(enumerate(header)))}


def starter_config(log: Log) -> str:
    chunk = next(files.read(log, Input(), _EveryColumn()), None)
    if chunk is None:
        raise InputError(f"{log.name}: the log is empty: it has a header and no rows")
    return "\n".join(_Starter(chunk).lines(log.name)) + "\n"


def _yaml(text: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", text) and text != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _list(items: Sequence[str]) -> str:
    return _yaml(items[0]) if len(items) == 1 else f"[{', '.join(map(_yaml, items))}]"


class _Starter:
    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk
        self._free = list(reversed(chunk.columns))
        self._is_normal = np.ones(len(chunk), np.bool_)

    def lines(self, name: str) -> Iterator[str]:
        yield f"# A starter config, guessed from {len(self._chunk):,} rows of {_yaml(name)}."
        yield "# See how it reads the log:  farwatch check -c CONFIG LOG"
        yield "# Choose the thresholds:     farwatch calibrate -c CONFIG LOG"
        yield "input:"
        yield from (f"  {line}" for line in chain(self._time(), self._truth_and_unit()))
        tags, values = self._named("tag"), self._named("value")
        if tags and values:
            yield f"  tag: {_yaml(tags[0])}\n  value: {_yaml(values[0])}"
            for column in self._named("quality")[:1]:
                found = self._names(column)
                good = [name for name in found if name.casefold() in ("good", "192", "1", "true")]
                shown = ", ".join(map(_yaml, good or found[:1]))
                yield f"  quality: {{column: {_yaml(column)}, good: [{shown}]}}  # check these"
            scores, distinct = self._scores(values[0]), names.Distinct(self._chunk.columns[tags[0]])
            codes = distinct.by_row(range(len(distinct.names)))
            rows = {tag: codes == code for code, tag in enumerate(distinct.names[:1000]) if tag}
            columns = {tag: (scores[own], self._is_normal[own]) for tag, own in rows.items()}
        else:
            columns = {c: (self._scores(c), self._is_normal) for c in self._free if c}
        yield "\ndefaults:"
        yield "  window: 1000  # samples, or a duration such as 8h"
        yield "  constraints:\n    - {metric: far, max: 1%}"
        monitors = [self._monitor(column, *pair) for column, pair in columns.items()]
        limits = ["mar, max: 10%}  # of faulty samples", "missed_faults, max: 10%}  # of faults"]
        # Many alarms that are ready-made give one pulse to a fault.
        first, second = limits[:: 1 if any("threshold" in line for line in monitors) else -1]
        yield f"    - {{metric: {first}\n    # - {{metric: {second}"
        yield "    # - {metric: false_activations, max: 2/day}"
        yield "\n# Delete those that are no detectors. Each threshold is a placeholder: the 99th"
        yield "# percentile of its normal rows. Where low is bad, add `alarm_when: below`."
        yield "monitors:"
        if not any(monitors):
            raise InputError(f"{name}: no column holds numbers, so there is no score to watch")
        yield from filter(None, monitors)

    def _named(self, role: str) -> list[str]:
        return [c for c in self._free if re.fullmatch(_USUAL[role], names.folded(c))]

    def _take(self, columns: list[str]) -> str:
        self._free = [column for column in self._free if column not in columns]
        return _list(columns)

    def _names(self, column: str) -> list[str]:
        return names.Distinct(self._chunk.columns[column]).names

    def _read_times(self, columns: list[str]) -> tuple[TimeKind | None, bool]:
        """The kind of time that the columns hold, and whether day and month are in doubt."""
        question = day_order_inference("").of(None)
        reader = TimeReader(None, "UTC", question, "", is_file=True)
        with suppress(InputError):
            reader.read(self._chunk, columns, None)
            return reader.time_kind, question.answer is None and question.doubt is not None
        return None, False

    def _time(self) -> Iterator[str]:
        named = self._named("time")
        pairs = [[a, b] for a in named for b in named if a != b]
        dated = [*pairs, *([c] for c in named), *([c] for c in self._free[:3] if self._is_text(c))]
        counted = [
            [c] for c in named if names.folded(c) in ("t", "time", "sample", "step", "timestamp")
        ]
        for wanted, choices in ((TimeKind.DATES, dated), (TimeKind.NUMBERS, counted)):
            for columns in choices:
                time_kind, is_doubtful = self._read_times(columns)
                if time_kind is wanted:
                    yield f"time: {self._take(columns)}"
                    if time_kind is TimeKind.DATES:
                        yield "# timezone: Europe/Berlin  # of times with no offset. Default: UTC"
                    if is_doubtful:
                        yield '# time_format: "%d/%m/%Y %H:%M:%S"  # day or month first?'
                    return
        yield "# time: COLUMN  # none was found, so rows are numbered from 0"

    def _is_text(self, column: str) -> bool:
        return bool(np.isnan(self._scores(column)).all())

    def _truth_and_unit(self) -> Iterator[str]:
        units, labels = self._named("unit"), self._named("label")[:1]
        is_rieth = {"faultnumber", "simulationrun"} <= {names.folded(c) for c in self._free}
        units = labels + units if is_rieth else units
        yield (
            f"unit: {self._take(units)}"
            if units
            else "# unit: COLUMN  # if the log holds several machines or runs"
        )
        if not labels:
            yield "# label: COLUMN  # the ground truth. Or use `faults: {file: faults.csv}`"
            return
        yield f"label: {self._take(labels)}"
        found, faults = names.Distinct(self._chunk.columns[labels[0]]), names.FaultNames(None, ())
        is_normal = [faults.of_label(name) == NO_FAULT for name in found.names]
        if is_rieth:
            samples = self._scores(
                next(c for c in self._chunk.columns if names.folded(c) == "sample")
            )
            onset = {500: 20, 960: 160}.get(int(np.nanmax(samples)))
            setting = f"fault_after: {onset}" if onset else "# fault_after: 160"
            yield f"{setting}  # 20 for training runs, 160 for test runs"
            self._is_normal = found.by_row(is_normal, np.bool_) | (samples <= (onset or 20))
        elif any(is_normal):
            self._is_normal = found.by_row(is_normal, np.bool_)
        else:
            yield f"# normal: [{_yaml(found.names[0])}]  # which labels mean normal?"

    def _scores(self, column: str) -> NDArray[np.float64]:
        question = numbers.decimal_inference(None).of(None)
        for _ in range(2):
            with suppress(InputError, ReadAgain):
                return numbers.read_scores(self._chunk, column, question, numbers.Spellings())
        return np.full(len(self._chunk), np.nan)

    def _monitor(
        self, column: str, scores: NDArray[np.float64], is_normal: NDArray[np.bool_]
    ) -> str:
        is_good = np.isfinite(scores)
        if not is_good.any():
            return ""
        if np.isin(scores[is_good], (0, 1)).all():
            return f"  {_yaml(column)}:  # ready-made alarms"
        normal = scores[is_good & is_normal]
        level = np.quantile(normal if len(normal) else scores[is_good], 0.99, method="higher")
        return f"  {_yaml(column)}: {{threshold: {level:.10g}}}"
