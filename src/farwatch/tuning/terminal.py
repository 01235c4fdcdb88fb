"""Curves, calibrations and comparisons in the terminal."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from rich.console import Console

from farwatch.core.metrics import METRICS
from farwatch.errors import listed
from farwatch.report import formatting
from farwatch.report.formatting import DASH, percent
from farwatch.report.layout import plain, print_notes, show
from farwatch.tuning.calibrated import Calibrated, Calibration, Choice
from farwatch.tuning.comparison import Comparisons
from farwatch.tuning.curves import Roc, Summary
from farwatch.tuning.fitting import Fit
from farwatch.tuning.probing import Probe

MOST_ROWS = 20
MOST_CURVES = 5


def _figure(value: float | None) -> str:
    return DASH if value is None else f"{value:.4f}"


def print_roc(out: Console, result: Roc, show_all: bool, with_points: bool) -> None:
    prevalence = result["prevalence"]
    extra = [] if prevalence is None else [f"at {percent(prevalence)} faulty>"]
    most = None if show_all else MOST_ROWS

    def figures(summary: Summary) -> list[str]:
        adjusted = [summary.get("average_precision_at_prevalence")] * len(extra)
        return [_figure(v) for v in (summary["auc"], summary["average_precision"], *adjusted)]

    print_notes(out, result["notes"])
    monitors = sorted(result["monitors"], key=lambda m: -(m["auc"] or 0))
    headings = ["AUC>", "Average precision>", *extra]
    rows = ([m["monitor"], *figures(m)] for m in monitors[:most])
    show(out, "Detectors, best first", ["Detector", *headings], rows, len(monitors))
    faults = [(m["monitor"], f) for m in monitors if len(m["faults"]) > 1 for f in m["faults"]]
    faults.sort(key=lambda pair: pair[1]["auc"] or 0)
    rows = ([name, fault["fault"], *figures(fault)] for name, fault in faults[:most])
    show(out, "Faults, hardest first", ["Detector", "Fault", *headings], rows, len(faults))
    if not with_points:
        return
    headings = ["Threshold>", "TP>", "FN>", "FP>", "TN>", "FAR>", "FDR>", "Precision>", *extra, ""]
    for monitor in monitors[: None if show_all else MOST_CURVES]:
        rows = (
            [
                formatting.threshold(p["threshold"]),
                *(f"{count:,}" for count in (p["tp"], p["fn"], p["fp"], p["tn"])),
                *map(percent, (p["far"], p["fdr"], p["precision"])),
                *[percent(p.get("precision_at_prevalence"))] * len(extra),
                "in the config" if p["threshold"] == monitor["threshold"] is not None else "",
            ]
            for p in monitor["points"]
        )
        show(out, f"Thresholds for {monitor['monitor']}", headings, rows)
    if len(monitors) > MOST_CURVES and not show_all:
        out.print(
            "\nOnly the best detectors' thresholds are shown (--all shows them all).", style="dim"
        )


def print_calibration(out: Console, result: Calibration) -> None:
    print_notes(out, result["notes"])
    answered = [monitor for monitor in result["monitors"] if monitor["has_answer"]]
    is_tuned = "after" in answered[0]
    rows = (
        [
            m["monitor"],
            _held(m),
            "ready-made" if m["threshold"] is None else formatting.threshold(m["threshold"]),
            f"{m['confidence']:.0%}",
            percent(m["far"]),
            percent(m["held_out"] and m["held_out"]["far"]),
            formatting.per_day(m["false_activations_per_day"]),
            percent(m["mar"]),
            f"{m['detected']}/{m['windows']}" if m["windows"] else DASH,
            formatting.delay(m["mean_delay_samples"], m["mean_delay_seconds"]),
        ]
        for m in answered
    )
    headings = ["Detector", "Limit", "Threshold>", "Confidence>", "FAR>", "Later>", "False/day>"]
    show(out, "Thresholds", [*headings, "MAR>", "Caught>", "Delay>"], rows)
    out.print(
        "Figures are as measured on this log. Later is the FAR on its second half, with a choice "
        "made on its first.",
        style="dim",
    )
    if is_tuned:
        _print_before_and_after(out, answered)
    for monitor in result["monitors"]:
        for warning in _warnings(monitor, result["confidence"]):
            out.print(plain(f"{monitor['monitor']}: {warning}", "yellow"))
    if written := result.get("written"):
        out.print("\nThe config has changed:" if written["diff"] else "\nThe config is as it was.")
        for line in written["diff"].splitlines()[2:]:
            out.print(plain(line, {"+": "green", "-": "red"}.get(line[0], "")), soft_wrap=True)
        for name, reason in written["left_alone"].items():
            out.print(plain(f"{name} was left alone: {reason}.", "yellow"))
        return
    out.print("\nFor the config:", style="bold")
    keys = ("threshold", "on_delay", "off_delay", "deadband")[: 4 if is_tuned else 1]
    settings = {
        m["monitor"]: {k: v for k in keys if (v := dict(m)[k]) is not None} for m in answered
    }
    print(yaml.safe_dump({"monitors": settings}, sort_keys=False, allow_unicode=True), end="")


def _print_before_and_after(out: Console, monitors: list[Calibrated]) -> None:
    rows = (
        [
            m["monitor"],
            side,
            percent(figures["far"]),
            formatting.per_day(figures["false_activations_per_day"]),
            f"{figures['detected']}/{figures['windows']}" if figures["windows"] else DASH,
            percent(figures["fdr"]),
            formatting.delay(figures["mean_delay_samples"], figures["mean_delay_seconds"]),
        ]
        for m in monitors
        for side, figures in (("before", m["before"]), ("after", m["after"]))
    )
    headings = ["Detector", "", "FAR>", "False/day>", "Caught>", "FDR>", "Delay>"]
    show(out, "Before and after tuning", headings, rows)


def _held(choice: Choice) -> str:
    title = METRICS[str(choice["held"])].title
    if choice["held"] == "false_activations":
        return f"{formatting.per_day(choice['limit'])} {title} a day"
    return f"{title} {percent(choice['limit'])}"


def _warnings(m: Calibrated, asked: float) -> Iterator[str]:
    if m["problem"]:
        yield f"{m['problem']}."
    if episode := m["episode"]:
        yield f"if that was no normal time, add to the fault log: {episode['fault_log_line']}"
    if m["drift"]:
        shown = formatting.per_day if m["held"] == "false_activations" else percent
        worst = sorted(m["drift_periods"], key=lambda period: -period["value"])[:4]
        periods = (f"{shown(p['value'])} from {formatting.moment(p['start'])}" for p in worst)
        yield f"{m['drift']}." + f" Worst: {', '.join(periods)}." * bool(worst)
    if m["has_answer"] and m["more_samples"]:
        more = formatting.count(m["more_samples"], "more sample")
        more += f", or {formatting.lasting(days * 86_400)}" if (days := m["more_days"]) else ""
        yield (
            f"the log is worth {m['effective_samples']:,} independent samples. "
            f"{asked:.0%} confidence would take {more}."
        )
    if m["has_answer"] and not m["feasible"]:
        yield _conflict(m)


def _conflict(monitor: Calibrated) -> str:
    if (other := monitor["alternative"]) is None:
        return f"held to {_held(monitor)}, it breaks {', '.join(monitor['breaks'])}."
    own, theirs = ("far", "mar") if other["held"] == "mar" else ("mar", "far")
    rates: Any = {"here": monitor, "there": other}
    each = " for every fault" * (rates["here"][theirs] <= (other["limit"] or 0))
    return (
        f"its limits cannot both be met. Held to {_held(monitor)}, {theirs.upper()} is "
        f"{percent(rates['here'][theirs])}. To meet {_held(other)}{each} takes threshold "
        f"{formatting.threshold(other['threshold'])}, where {own.upper()} is "
        f"{percent(rates['there'][own])}."
    )


def print_comparisons(out: Console, result: Comparisons, show_all: bool) -> None:
    print_notes(out, result["notes"])
    unit = "seconds" if result["has_dates"] else "samples"
    figures: dict[str, tuple[str, Callable[[float], str]]] = {
        "far": ("FAR, in points", lambda value: f"{100 * value:+.3g}"),
        "false_activations_per_day": ("False activations a day", "{:+,.3g}".format),
        "detected_share": ("Faults caught, in points", lambda value: f"{100 * value:+.3g}"),
        "mar": ("MAR, in points", lambda value: f"{100 * value:+.3g}"),
        "delay": (f"Delay, in {unit}", "{:+,.1f}".format),
    }
    for each in result["comparisons"]:
        found: Any = each
        rows = (
            [
                title,
                shown(found[key]["difference"]),
                " to ".join(map(shown, found[key]["interval"] or ())) or DASH,
                "" if key in each["weighed"] else "not weighed",
            ]
            for key, (title, shown) in figures.items()
            if found[key]["difference"] is not None
        )
        show(out, each["sentence"], ["", "Difference>", "Range>", ""], rows)
        for name, only in (
            (each["monitor"], each["only_monitor"]),
            (each["baseline"], each["only_baseline"]),
        ):
            if only:
                out.print(plain(f"Only {name} caught {len(only):,} of {each['windows']:,}:"))
            for window in only[: None if show_all else 3]:
                fault = formatting.stream_name(window["fault"], window["unit"])
                out.print(plain(f"  {formatting.moment(window['start'])}  fault {fault}", "dim"))


def print_fit(out: Console, result: Fit) -> None:
    print_notes(out, result["notes"])
    for fitted in result["scorers"]:
        size = (
            formatting.count(fitted["rows"], "row")
            + " of "
            + formatting.count(len(fitted["columns"]), "sensor")
        )
        out.print(plain(f"{fitted['scorer']}: fitted on {size}, into {fitted['model']}", "bold"))
        lines = [f"Sensors: {listed(fitted['columns'])}."]
        for reason in dict.fromkeys(fitted["left_out"].values()):
            columns = (column for column, own in fitted["left_out"].items() if own == reason)
            lines.append(f"Left out, as each {reason}: {listed(columns)}.")
        if skipped := fitted["incomplete_rows"]:
            lines.append(f"Left out, for lack of a sensor: {formatting.count(skipped, 'row')}.")
        for odd in fitted["abnormal"][:MOST_ROWS]:
            span = " to ".join(map(formatting.moment, (odd["start"], odd["end"])))
            where = formatting.stream_name(span, odd["unit"])
            lines.append(
                f"Left out, as abnormal: {where}, {listed(odd['sensors'])} {odd['reason']}."
            )
        if fitted["held"]:
            lines.append(f"Judged only when they change: {listed(fitted['held'])}.")
        if fitted["components"]:
            lines.append(f"Components: {fitted['components']}.")
        starts = ", ".join(f"{c} {t:.6g}" for c, t in fitted["thresholds"].items())
        for line in (*lines, f"Thresholds to start from: {starts}."):
            out.print(plain(f"  {line}"))
    out.print("To hold FAR to a limit, run `farwatch calibrate` on other normal rows than these.")


def print_probe(out: Console, result: Probe, show_all: bool) -> None:
    print_notes(out, result["notes"])
    for monitor in result["monitors"]:
        sensors = sorted(
            monitor["sensors"], key=lambda s: -(s["bias"] or math.inf) / s["standard_deviation"]
        )
        rows = (
            [
                s["sensor"],
                *(
                    "not seen" if v is None else f"{v:g}"
                    for v in (s["bias"], s["drift"], s["noise"])
                ),
                f"{s['stuck']:.0%}",
                f"{s['standard_deviation']:.3g}",
            ]
            for s in sensors[: None if show_all else MOST_ROWS]
        )
        title = f"The smallest faults that {monitor['monitor']} catches, weakest sensor first"
        headings = ["Sensor", "Bias>", "Drift>", "Noise>", "Stuck, caught>", "Usual spread>"]
        show(out, title, headings, rows, len(sensors))
        if monitor["blind"]:
            out.print(plain(f"It is blind to {listed(monitor['blind'], most=20)}.", "bold red"))
    if result["monitors"]:
        out.print(
            f"\nSizes are in each sensor's own units. Each lasts {result['fault_rows']} rows, "
            "and is caught in nine tries of ten.",
            style="dim",
        )
    if result["written"]:
        out.print(plain(f"Wrote {listed(result['written'])}."))
