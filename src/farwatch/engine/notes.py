"""What a reader must be told before trusting the report's figures."""

from collections.abc import Iterator, Sequence

from farwatch.core.specs import SECOND, matches
from farwatch.core.truth import NO_FAULT
from farwatch.engine import shapes
from farwatch.engine.context import Context
from farwatch.errors import InputError, listed
from farwatch.formats.names import folded
from farwatch.formats.times import TimeKind

Spans = dict[str | None, tuple[int, int]]
"""Each unit's first and last time."""


def check_labels(context: Context) -> None:
    """Refuses labels such as -1 and 1, of which one must mean normal."""
    given = context.decoder.config.input
    if given.normal == () or given.fault_after is not None:
        return
    codes = {value: context.decoder.faults.of_label(value) for value in context.label_values}
    values = sorted(v for v, code in codes.items() if code >= 0 or v.casefold() in ("", "nan"))
    if len(values) > 1 and NO_FAULT not in codes.values():
        raise InputError(
            f"the labels in {given.label!r} are {listed(values)}, and none of them means normal. "
            'List the normal ones in input.normal ("" for blank), or set it to [] for none.'
        )


def about(context: Context, spans: Spans, streams: Sequence[shapes.StreamSummary]) -> Iterator[str]:
    if not streams or context.time_kind is None:
        return
    yield from about_ground_truth(context, spans)
    yield from _about_scorers(context, streams)
    by_monitor: dict[str, list[shapes.StreamSummary]] = {}
    for stream in (stream for stream in streams if not stream["pending"]):
        by_monitor.setdefault(stream["monitor"], []).append(stream)
    dead = [m for m, own in by_monitor.items() if all(s["feed"]["first"] is None for s in own)]
    if dead:
        yield f"No good score at all from {listed(dead)}. The feed is dead, or its column misread."
    unjudged = [
        name
        for name, own in by_monitor.items()
        if name not in dead and all(stream["total"]["accuracy"] is None for stream in own)
    ]
    if unjudged:
        yield f"Every sample of {listed(unjudged)} is unlabelled or ignored."
    yield from _about_gaps_and_grid(streams)
    repeats = [sum(s["skipped"]["repeated"] for s in own) for own in by_monitor.values()]
    if any(repeats):
        yield f"{max(repeats):,} rows repeated those of another file, and counted once."


def _about_gaps_and_grid(streams: Sequence[shapes.StreamSummary]) -> Iterator[str]:
    shared = {s["unit"]: s["feed"] for s in streams if s["feed"]["shared_gap_share"]}
    if shared:
        unit, worst = max(shared.items(), key=lambda item: item[1]["shared_gap_share"])
        where = "" if unit is None else f" on {len(shared):,} unit{'s' * (len(shared) > 1)}"
        yield (
            f"The log has gaps that all detectors share{where}: {worst['shared_gap_share']:.1%} "
            f"of the time{'' if unit is None else f' on {unit}'}. They count against no detector."
        )
    if misled := [stream for stream in streams if stream["feed"]["is_misled_by_grid"]]:
        hidden = sum(stream["feed"]["hidden_alarms"] for stream in misled)
        step = min(stream["feed"]["grid_that_would_do"] or 0 for stream in misled)
        every = f"{step / 60:g}min" if step >= 60 else f"{step:g}s"
        names = listed(dict.fromkeys(stream["monitor"] for stream in misled))
        yield (
            f"{hidden:,} alarms of {names} fall between "
            "the points of the grid. They count as activations and detections, but FAR and FDR are "
            f"wrong. {f'Set input.resample.every to {every}.' if step else 'Some have no length.'}"
        )


def _about_scorers(context: Context, streams: Sequence[shapes.StreamSummary]) -> Iterator[str]:
    columns, scorers, odd = context.decoder.columns, context.scorers, {}
    scores = {reader.name: reader.column for reader in columns.readers}
    for stream in streams if scorers else ():
        name = columns.outputs.get(scores[stream["monitor"]], "")
        scorer, step = scorers.get(name), stream["feed"]["interval"]
        is_timed = scorer and scorer.memory and step and context.time_kind is TimeKind.DATES
        if (
            is_timed
            and scorer
            and step
            and scorer.model
            and scorer.model.time_kind is TimeKind.DATES
        ):
            fitted = scorer.model.usual_step / SECOND
            if not fitted / 1.5 <= step <= fitted * 1.5:
                odd[name] = f"was fitted on rows {fitted:g} s apart, but these are {step:g} s apart"
    for name in scorers:
        if absent := sorted(s for own, s in context.decoder.remarks.absent_sensors if own == name):
            yield (
                f"Scorer {name!r} has scored some rows without {listed(absent)}. In those rows it "
                "is blind to them, and sees less of the sensors that move with them."
            )
    for name, problem in odd.items():
        yield f"Scorer {name!r} {problem}. Fit it again, or set input.resample."


def about_ground_truth(context: Context, spans: Spans) -> Iterator[str]:
    config, faults = context.decoder.config, context.decoder.faults
    if config.input.label is None and config.fault_log is None and not context.fault_log.is_live:
        yield "There is no input.label or faults.file, so every sample is taken as normal."
    yield from _about_fault_log(context, spans)
    keys = dict.fromkeys(reader.key for reader in context.decoder.columns.readers)
    patterns = dict.fromkeys(p for key in keys for p in config.monitors[key].detects)
    idle = [p for p in patterns if not any(matches(name, p) for name in faults.names)]
    if faults.names and idle:
        yield f"`detects` names {listed(idle)}, but the faults are {listed(sorted(faults.names))}."
    units, monitors = list(filter(None, spans)), [r.name for r in context.decoder.columns.readers]
    yield from _about_reading(context, [*faults.names, *units, *monitors])
    for what, names in (("faults", faults.names), ("units", units)):
        alike: dict[str, list[str]] = {}
        for name in sorted(names):
            alike.setdefault(folded(name).rstrip("."), []).append(name)
        if twins := [name for group in alike.values() if len(group) > 1 for name in group]:
            yield f"The {what} {listed(twins, most=20)} look alike, and were counted apart."
    words = sorted(v for v in context.label_values if v in faults.codes and not v.isdigit())
    if words and {"0", "1"} <= context.label_values:
        yield (
            f"Among numbered labels, {listed(words)} counted as a fault. "
            "List status words in input.unlabelled."
        )


def _about_reading(context: Context, names: Sequence[str]) -> Iterator[str]:
    both = {"input": context.decoder.remarks, "faults": context.fault_log.remarks}
    shaped = [name for name in (*names, *context.decoder.spellings.names) if not name.isascii()]
    for section, remarks in both.items():
        for encoding in sorted(set(remarks.encodings.values())) if shaped else ():
            files = sorted(file for file, its in remarks.encodings.items() if its == encoding)
            yield (
                f"The encoding of {listed(files, most=2)} was guessed to be {encoding}. If names "
                f"such as {min(shaped)!r} look wrong, set {section}.encoding."
            )
        if tables := sorted(remarks.other_tables):
            yield f"Tables with other columns were left out, at {listed(tables, most=3)}."
        if columns := sorted(remarks.percentages):
            yield f"The values of {listed(columns)} end in %. 5% is read as 5, and not as 0.05."


def _about_fault_log(context: Context, spans: Spans) -> Iterator[str]:
    log, config = context.fault_log, context.decoder.config
    name = f"the fault log {config.faults.file}" if config.faults.file else "the fault log"
    if config.fault_log is not None and not log.intervals and not log.is_live:
        yield f"There is no window in {name}, so every sample is taken as normal."
    if not spans or not log.intervals:
        return
    spans = spans | {
        None: (min(span[0] for span in spans.values()), max(span[1] for span in spans.values()))
    }
    if strangers := sorted({w.unit for w in log.intervals if w.unit and w.unit not in spans}):
        hint = "" if config.input.unit else " Set input.unit."
        yield f"There are units in {name} that have no scores: {listed(strangers)}.{hint}"
    known = [w for w in log.intervals if w.fault >= 0 and w.unit in spans]
    meets = any(w.start <= spans[w.unit][1] and w.end >= spans[w.unit][0] for w in known)
    if known and not meets and not log.is_live:
        yield f"No window of {name} meets the scores' times. Check dates and zones."
