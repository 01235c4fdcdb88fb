"""How a log was understood, for `farwatch check`."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console

from farwatch.core.truth import NO_FAULT, NO_LABEL
from farwatch.engine import Report
from farwatch.engine.context import Context
from farwatch.errors import listed
from farwatch.report import formatting
from farwatch.report.layout import plain, print_notes, show
from farwatch.report.status import scope

MOST_MONITORS = 200


def print_reading(out: Console, context: Context, report: Report) -> None:
    out.print(plain(scope(report["streams"])))
    print_notes(out, report["notes"])
    show(out, "How the log was read", ["What", "Read as"], _facts(context, report))
    specs = context.specs()
    rows = (
        [
            m["monitor"],
            specs[m["monitor"]].score,
            f"{m['total']['fp'] + m['total']['tn']:,}",
            f"{m['total']['tp'] + m['total']['fn']:,}",
            ", ".join(f"{n:,} {text}" for text, n in list(m["bad_scores"].items())[:5]) or "none",
        ]
        for m in report["monitors"][:MOST_MONITORS]
    )
    show(out, "Scores", ["Monitor", "Column", "Normal>", "Faulty>", "Bad scores"], rows)


def _facts(context: Context, report: Report) -> Iterator[list[str]]:
    given, decoder = context.decoder.input, context.decoder
    time = "none, so each unit's rows are numbered from 0"
    if given.time and context.time_kind:
        time = f"{listed(given.time)}: {context.time_kind.value}"
        time += f", {decoder.day_order.agreed}" if decoder.day_order.agreed else ""
        time += f", {given.timezone} unless they have an offset" * (
            context.time_kind.value == "dates"
        )
    yield ["Time", time]
    steps = Counter(s["feed"]["interval"] for s in report["streams"] if s["feed"]["interval"])
    if steps and given.time and context.time_kind:
        step = steps.most_common(1)[0][0]
        yield [
            "Usual interval",
            formatting.lasting(step) if context.time_kind.value == "dates" else f"{step:g}",
        ]
    if given.tag:
        yield ["Tags", f"{given.tag!r}: {listed(sorted(decoder.columns.tags_seen))}"]
    units = sorted({stream["unit"] for stream in report["streams"] if stream["unit"] is not None})
    yield ["Units", f"{listed(given.unit)}: {listed(units)}" if given.unit else "one"]
    if given.label:
        kinds = {label: decoder.faults.of_label(label) for label in sorted(context.label_values)}
        for title, code in (("Normal labels", NO_FAULT), ("Unlabelled", NO_LABEL)):
            if labels := [label for label, kind in kinds.items() if kind == code]:
                yield [title, f"{given.label!r}: {listed(labels)}"]
    windows = max((m["detection"]["windows"] for m in report["monitors"]), default=0)
    faults = dict.fromkeys(f["fault"] for m in report["monitors"] for f in m["faults"])
    yield [
        "Faults",
        f"{listed(faults)}, in {formatting.count(windows, 'window')}" if faults else "none",
    ]
