"""Curves and calibrations in the terminal."""

import yaml
from rich.console import Console

from farwatch.errors import listed
from farwatch.report import formatting
from farwatch.report.formatting import DASH, percent
from farwatch.report.layout import plain, print_notes, show
from farwatch.tuning.curves import Roc, Summary
from farwatch.tuning.fitting import Fit
from farwatch.tuning.thresholds import Calibrated, Calibration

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
    for monitor in result["monitors"]:
        if not monitor["feasible"]:
            out.print(plain(_conflict(monitor), "bold red"))
    rows = (
        [
            m["monitor"],
            f"{m['held'].upper()} {percent(m['limit'])}",
            formatting.threshold(m["threshold"]),
            percent(m["far"]),
            percent(m["mar"]),
            f"{m['detected']}/{m['windows']}" if m["windows"] else DASH,
            formatting.delay(m["mean_delay_samples"], m["mean_delay_seconds"]),
            DASH if m["slope"] is None else f"{m['slope']:.3g}",
            f"{m['effective_samples']:,}",
        ]
        for m in result["monitors"]
    )
    title = f"Thresholds that hold their limit with {percent(result['confidence'])} confidence"
    headings = ["Detector", "Limit", "Threshold>", "FAR>", "MAR>", "Caught>", "Delay>", "Slope>"]
    show(out, title, [*headings, "Worth>"], rows)
    out.print(
        "FAR, MAR and delay are as measured on this log. Slope is the FDR gained for each unit of "
        "FAR.\nWorth is the number of independent samples that the log amounts to.",
        style="dim",
    )
    out.print("\nFor the config:", style="bold")
    thresholds = {m["monitor"]: {"threshold": m["threshold"]} for m in result["monitors"]}
    text = yaml.safe_dump({"monitors": thresholds}, sort_keys=False, allow_unicode=True)
    print(text, end="")


def _conflict(monitor: Calibrated) -> str:
    held = f"{monitor['held'].upper()} held to {percent(monitor['limit'])}"
    if (other := monitor["alternative"]) is None:
        return f"{monitor['monitor']}: with {held}, it breaks {', '.join(monitor['breaks'])}."
    return (
        f"{monitor['monitor']}: the FAR and MAR limits cannot both be met. With {held}, "
        f"{other['held'].upper()} is {percent(monitor[other['held']])}. To meet its limit of "
        f"{percent(other['limit'])} takes threshold "
        f"{formatting.threshold(other['threshold'])}, where "
        f"{monitor['held'].upper()} is {percent(other[monitor['held']])}."
    )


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
        if fitted["held"]:
            lines.append(f"Judged only when they change: {listed(fitted['held'])}.")
        if fitted["components"]:
            lines.append(f"Components: {fitted['components']}.")
        starts = ", ".join(f"{c} {t:.6g}" for c, t in fitted["thresholds"].items())
        for line in (*lines, f"Thresholds to start from: {starts}."):
            out.print(plain(f"  {line}"))
    out.print("To hold FAR to a limit, run `farwatch calibrate` on other normal rows than these.")
