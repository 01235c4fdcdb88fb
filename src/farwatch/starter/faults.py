"""The `faults` section, for a list of work orders or a status log."""

from collections.abc import Iterator

from farwatch.core.specs import DAY
from farwatch.errors import InputError
from farwatch.starter import roles, yaml
from farwatch.starter.roles import Roles
from farwatch.starter.sample import Sample, Times, fits

# Usual names and values, folded.
_START = r".*(start|begin|from|von|onset|opened|raised|occurred|failed|reported|came|开始).*"
_END = r".*(end([^a-z]|e?d?$|time|date)|finish|until|clos|complet|clear|restor|resol|结束).*|to|bis"
_NAMES = (
    r"(fault|failure|störung|fehler)_?(name|type|mode)?|故障",
    r".*(message|meldung|text|problem|cause|reason|description|beschreibung).*",
    r".*(fault|failure|event|alarm|status|state).*",
)
_IS_FAULT = r".*(fault|error|alarm|trip|fail|stop|breakdown|corrective|emergency|störung).*|cm"
_IS_SERVICE = r".*(service|maint|wartung).*"
_IS_RUNNING = r".*(operation|running|produc|ready|betrieb).*|run|system_?ok|" + roles.NORMAL
_FEW = 12


def section(sample: Sample, written: str, scores: Roles) -> Iterator[str]:
    yield f"file: {yaml.text(written)}"
    if sample.encoding:
        yield f"encoding: {sample.encoding}  # a guess: check the names"
    columns, start = _times(sample, bool(scores.times and scores.times.are_dates))
    if unit := _unit(sample, scores):
        columns["unit"] = unit
    sample.take(*columns.values())
    named = [c for c in sample.named(*_NAMES) if sample.is_text(c) and not _flags(sample, c)]
    name = next((c for c in named if "" not in sample.values(c)[0]), None)
    if name:
        columns["fault"] = name
        sample.take(name)
    yield f"columns: {{{', '.join(f'{role}: {yaml.text(c)}' for role, c in columns.items())}}}"
    if start.are_dates:
        yield from roles.zone_and_order(columns["start"], start, "as in `input`")

    states = sample.values(name)[0] if name else []
    troubles = [state for state in states if not fits(state, _IS_RUNNING) or fits(state, _IS_FAULT)]
    is_status_log = len(troubles) < len(states)
    if picked := _faulty_rows(sample):
        is_status_log = is_status_log or bool(_flags(sample, picked[0]))
    elif name and is_status_log and "end" not in columns:
        picked = name, [state for state in troubles if not fits(state, _IS_SERVICE)]
    if picked:
        yield _when("only_when", *picked) + "  # check which rows are faults"
    for column in sample.named(_IS_SERVICE):
        if flags := _flags(sample, column):
            yield _when("ignore_when", column, flags)
            break
    if "end" not in columns:
        is_daily = start.are_dates and not (start.ticks % DAY).any()
        lasts = "day" if is_daily else "until_next" if is_status_log else "instant"
        yield f"lasts: {lasts}  # there is no end column. Or a duration, such as 4h"
    yield "# lead: 24h  # an alarm this long before a fault is an early warning"


def _when(setting: str, column: str, values: list[str]) -> str:
    return f"{setting}: {{column: {yaml.text(column)}, in: {yaml.items(values)}}}"


def _times(sample: Sample, are_dates: bool) -> tuple[dict[str, str], Times]:
    likely = [*sample.named(_START, _END, roles.TIME), *filter(sample.is_text, sample.free)]
    read = {column: sample.times([column], has_blanks=True) for column in dict.fromkeys(likely)}
    found = {c: times for c, times in read.items() if times and times.are_dates == are_dates}
    if not found:
        kind = "dates" if are_dates else "row numbers"
        raise InputError(f"{sample.log.name}: no column holds {kind}, as the log's times are")
    ends = [column for column in found if fits(column, _END)]
    start = next((column for column in found if column not in ends), next(iter(found)))
    columns = [start, *(end for end in ends if end != start)]
    return dict(zip(("start", "end"), columns, strict=False)), found[start]


def _unit(sample: Sample, scores: Roles) -> str | None:
    shared = {c: len(scores.unit_names.intersection(sample.values(c)[0])) for c in sample.free}
    likely = [c for c in sample.free if shared[c] and (fits(c, roles.UNIT) or sample.is_text(c))]
    return max(likely, key=shared.__getitem__, default=None) if len(scores.units) == 1 else None


def _flags(sample: Sample, column: str) -> list[str]:
    """The values that mean yes, if the column says only yes or no."""
    values = sample.values(column)[0]
    is_flag = all(fits(value, "true|false|yes|no|[01]|") for value in values)
    return [value for value in values if is_flag and fits(value, "true|yes|1")]


def _faulty_rows(sample: Sample) -> tuple[str, list[str]] | None:
    for column in sample.named(_IS_FAULT):
        if flags := _flags(sample, column):
            return column, flags
    for column in sample.named(r".*(type|status|state|kind|category|class|severity|art).*"):
        values = sample.values(column)[0]
        faulty = [value for value in values if fits(value, _IS_FAULT)]
        if 0 < len(faulty) < len(values) <= _FEW:
            return column, faulty
    return None
