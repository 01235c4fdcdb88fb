"""The `input` section: which column plays which role, by its name and by what it holds."""

import re
import zoneinfo
from collections import Counter
from collections.abc import Generator, Iterator

import numpy as np
from numpy.typing import NDArray

from farwatch.core.specs import SECOND
from farwatch.core.truth import NO_FAULT
from farwatch.formats import names
from farwatch.formats.words import USUAL_OFF, USUAL_ON
from farwatch.starter import yaml
from farwatch.starter.sample import Sample, Times, fits

# Usual names, folded.
TIME = r".*(time|stamp|date|zeit|datum|fecha|heure|время|дата|时间|日期|last_changed).*|ts?"
_ROW_NUMBER = r"t|time|sample|step|timestamp|x_value|time[(\[]\w+[)\]]"
UNIT = (
    r"(unit|run|simulationrun|file|asset|line|machine|device|plant|site|batch|turbine|equipment"
    r"|series|anlage|maschine)_?(id|name|no|number)?|设备"
)
_LABELS = (
    r"label|(ground_?)?truth|(is_?)?fault(y|_?(code|id|name|number|type|label))?|故障|标签",
    r"(is_?)?(label|anomaly|attack|failure|störung|fehler)(_?(code|id|name|number|type|label))?",
    r"normal/\w+|class|y",
)
_LABEL_TAG = r"(.*[._/-])?(label|fault|failure|leak|trip|truth|störung)(_?(code|state|flag))?"
_TAGS = (
    r"(tag|var|variable|point|signal|sensor|entity|item|metric|channel|parameter)_?(name|id|path)?",
    r"_field|topic|name|detector",
)
_VALUES = (r"(var|tag)?_?(value|val|wert)|数值", r"state|reading|messwert")
_QUALITY = r"quality(_?code)?|validity|good|qualität"
_GOOD = ("good", "192", "true", "ok")
NORMAL = r"0|false|no|normal|ok|off|healthy|nominal|benign|none|no_?fault|fault-?free|正常|норма"
_HEALTHY = r"normal|healthy|benign|no_?fault|fault-?free|正常|норма"
_FEW = 50


class Roles:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.times: Times | None = None
        self.units: list[str] = []
        self.unit_names: set[str] = set()
        self.lines = [f"encoding: {e}  # a guess: check the names" for e in [sample.encoding] if e]
        self.lines += self._time()
        self.is_normal = np.ones(len(sample), np.bool_)
        self._is_good = np.ones(len(sample), np.bool_)
        self._tag, self._value = self._long_layout()
        self._label_tag: str | None = None
        self.lines += [*self._truth_and_unit(), *self._layout()]

    def scores(self) -> Iterator[tuple[str, NDArray[np.float64], NDArray[np.bool_]]]:
        """Each column or tag that has no role: its values, and which of them are normal."""
        sample = self._sample
        if self._tag is None or self._value is None:
            for column in filter(None, sample.free):
                yield column, self._numbers(column), self.is_normal
            return
        values, (tags, codes) = self._numbers(self._value), sample.values(self._tag)
        for code, tag in enumerate(tags[:1000]):
            if tag and tag != self._label_tag:
                yield tag, values[codes == code], self.is_normal[codes == code]

    def _numbers(self, column: str) -> NDArray[np.float64]:
        found = self._sample.numbers(column)
        if np.isnan(found).mean() > 0.1:
            values, codes = self._sample.values(column)
            words = dict.fromkeys(USUAL_ON, 1.0) | dict.fromkeys(USUAL_OFF, 0.0)
            alarms = np.array([words.get(value.casefold(), np.nan) for value in values])[codes]
            found = np.where(np.isnan(found), alarms, found)
        return np.where(self._is_good, found, np.nan)

    def _time(self) -> Iterator[str]:
        sample, named = self._sample, self._sample.named(TIME)
        pairs = [[a, b] for a in named[:6] for b in named[:6] if a != b]
        unnamed = ([c] for c in sample.free[:8] if sample.is_text(c))
        dated, counted = [*pairs, *([c] for c in named), *unnamed], sample.named(_ROW_NUMBER)
        for are_dates, choices in ((True, dated), (False, [[c] for c in counted])):
            for columns in choices:
                if (times := sample.times(columns)) and times.are_dates == are_dates:
                    sample.drop_footer(columns[0])
                    self.times = sample.times(columns)
                    sample.take(*columns)
                    yield f"time: {yaml.one_or_more(columns)}"
                    yield from zone_and_order(" ".join(columns), times) if are_dates else ()
                    return
        yield "# time: COLUMN  # none was found, so rows are numbered from 0"

    def _long_layout(self) -> tuple[str | None, str | None]:
        sample = self._sample
        values = [c for c in sample.named(*_VALUES) if np.isfinite(sample.numbers(c)).any()]
        if not (values and self.times):
            return None, None
        tags = sample.named(*_TAGS) or [c for c in [self._series_column()] if c]
        if not tags or fits(tags[0], UNIT):
            return None, None
        sample.take(tags[0], values[0])
        return tags[0], values[0]

    def _series_column(self) -> str | None:
        """The text that tells apart rows of the same time, if most rows share theirs."""
        ticks = self.times.ticks if self.times else np.arange(len(self._sample))
        if len(ticks) != len(self._sample) or len(np.unique(ticks)) > 0.75 * len(ticks):
            return None
        moments = np.unique(ticks, return_inverse=True)[1]
        for column in filter(self._sample.is_text, self._sample.free):
            values, codes = self._sample.values(column)
            is_enough = len(np.unique(moments * len(values) + codes)) > 0.95 * len(ticks)
            if is_enough and len(values) <= len(ticks) / 2 and "" not in values:
                return column
        return None

    def _truth_and_unit(self) -> Iterator[str]:
        sample, label = self._sample, self._label()
        # Beside a value, `unit` is what it is measured in.
        units = [c for c in sample.named(UNIT) if not (self._value and fits(c, "unit"))]
        units = [c for c in units if "" not in sample.values(c)[0]]
        is_rieth = {"faultnumber", "simulationrun"} <= {names.folded(c) for c in sample.free}
        if not (units or self._tag) and (column := self._series_column()) not in (None, label):
            units = [str(column)]
        self.units = [label, *units] if label and is_rieth else units
        sample.take(*self.units)
        if self.units:
            self.unit_names = set(sample.values(self.units[0])[0])
            yield f"unit: {yaml.one_or_more(self.units)}"
        else:
            yield "# unit: COLUMN  # if the log holds several machines. Or `unit_from: file`"
        if label:
            sample.take(label)
            yield f"label: {yaml.text(label)}"
            yield from self._normal_rows(label, is_rieth)
        else:
            yield from self._label_among_tags()

    def _label(self) -> str | None:
        sample = self._sample

        def holds_labels(column: str) -> bool:
            found = sample.numbers(column)
            return not (found[np.isfinite(found)] % 1).any()

        def says_normal(column: str) -> bool:
            values = sample.values(column)[0]
            return 1 < len(values) <= _FEW and any(fits(value, _HEALTHY) for value in values)

        by_contents = (c for c in sample.free if sample.is_text(c) and says_normal(c))
        return next(filter(holds_labels, sample.named(*_LABELS)), None) or next(by_contents, None)

    def _normal_rows(self, label: str, is_rieth: bool) -> Iterator[str]:
        normal = yield from _normal_labels(self._sample.counts(label))
        values, codes = self._sample.values(label)
        self.is_normal = np.isin(values, normal)[codes]
        if is_rieth and self.times:
            samples = self.times.ticks // SECOND
            onset = {500: 20, 960: 160}.get(int(samples.max()))
            setting = f"fault_after: {onset}" if onset else "# fault_after: 160"
            yield f"{setting}  # 20 for training runs, 160 for test runs"
            self.is_normal |= samples <= (onset or 20)

    def _label_among_tags(self) -> Iterator[str]:
        tags, codes = self._sample.values(self._tag) if self._tag else ([], np.empty(0))
        for code, tag in enumerate(tags):
            if fits(tag, _LABEL_TAG):
                counts = self._sample.counts(str(self._value), codes == code)
                if len(counts) <= _FEW and not any(re.search(r"[.,]\d", v) for v in counts):
                    self._label_tag = tag
                    yield f"label: {yaml.text(tag)}  # a tag. Check that it is the ground truth"
                    yield from _normal_labels(counts)
                    return
        yield "# label: COLUMN  # the ground truth. Or use `farwatch init --faults FILE`"

    def _layout(self) -> Iterator[str]:
        sample = self._sample
        if self._tag and self._value:
            yield from (f"tag: {yaml.text(self._tag)}", f"value: {yaml.text(self._value)}")
        value = self._value or next(iter(sample.named(_VALUES[0])), None)
        for column in sample.named(_QUALITY)[:1] if value else ():
            counts = sample.counts(column, np.isfinite(sample.numbers(str(value))))
            good = [code for code in counts if code.casefold() in _GOOD]
            good = good or [code for code, _ in counts.most_common(1)]
            values, codes = sample.values(column)
            self._is_good = np.isin(values, good)[codes]
            sample.take(column)
            yield f"quality: {{column: {yaml.text(column)}, good: {yaml.items(good)}}}  # check"


def _normal_labels(counts: Counter[str]) -> Generator[str, None, list[str]]:
    """Yields the setting, if one is needed, and returns the labels that mean normal."""
    faults = names.FaultNames(None, ())
    if usual := [label for label in counts if faults.of_label(label) == NO_FAULT]:
        return usual
    normal = [label for label in counts if fits(label, NORMAL)] or [counts.most_common(1)[0][0]]
    yield f"normal: {yaml.items(normal)}  # a guess. Which labels mean normal?"
    return normal


def zone_and_order(title: str, times: Times, default: str = "UTC") -> Iterator[str]:
    offset = re.search(r"(?:GMT|UTC) ?([-+])(\d\d?):?(\d\d)?", title, re.IGNORECASE)
    words = re.findall(r"[A-Za-z_]+/[A-Za-z_/]+|(?<![A-Za-z])(?:UTC|GMT|[CEW]ET)\b", title)
    known = [word for word in words if word in zoneinfo.available_timezones()]
    if offset:
        yield f'timezone: "{offset[1]}{offset[2]:0>2}:{offset[3] or "00"}"  # from the header'
    elif known:
        yield f"timezone: {known[0]}  # from the header"
    else:
        yield f"# timezone: Europe/Berlin  # of times with no offset. Default: {default}"
    if times.is_doubtful:
        yield '# time_format: "%d/%m/%Y %H:%M:%S"  # day or month first?'
