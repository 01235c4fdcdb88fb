"""`farwatch bench tep`"""

import re
import sys
from argparse import Namespace

import pyarrow as pa

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.formats.writing import CsvWriter
from farwatch.report import layout
from farwatch.report.formatting import DASH, percent
from farwatch.tuning.tennessee import FAULTS, Benchmark, benchmark


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config) if arguments.config else None
    with common.progress_bar() as bar:
        result = benchmark(
            arguments.folder, arguments.far, arguments.normal, arguments.scores, config, bar
        )
    if arguments.format == "json":
        common.print_json(result)
    elif arguments.format == "csv":
        _print_csv(result)
    else:
        names = [detector["detector"] for detector in result["detectors"]]
        for title, rows in _tables(result).items():
            if arguments.format == "markdown":
                _print_markdown(title, names, rows)
            else:
                layout.show(layout.console(), title, ["Fault", *(f"{n}>" for n in names)], rows)
    return 0


def _tables(result: Benchmark) -> dict[str, list[list[str]]]:
    def share(rate: float | None) -> str:
        return DASH if rate is None else f"{100 * rate:.1f}"

    detectors = result["detectors"]
    by_fault = {str(fault): [d["faults"][at] for d in detectors] for at, fault in enumerate(FAULTS)}
    setting = f"thresholds set for {percent(result['far'])} FAR on {result['normal']}"
    return {
        f"FDR in percent, with {setting}": [
            *([fault, *(share(own["fdr"]) for own in row)] for fault, row in by_fault.items()),
            ["Mean", *(share(detector["mean_fdr"]) for detector in detectors)],
            ["FAR, as set", *(share(detector["far_set"]) for detector in detectors)],
            ["FAR, test runs", *(share(detector["far"]) for detector in detectors)],
        ],
        "Delay to the first alarm, in samples of 3 minutes": [
            [fault, *("never" if (n := own["delay_samples"]) is None else str(n) for own in row)]
            for fault, row in by_fault.items()
        ],
    }


def _print_markdown(title: str, names: list[str], rows: list[list[str]]) -> None:
    def text(words: str) -> str:
        return re.sub(r"([\\|*_`<>\[\]&~])", r"\\\1", layout.plain(words).plain)

    print(f"{text(title)}\n")
    for row in (["Fault", *map(text, names)], ["---", *["---:"] * len(names)], *rows):
        print(f"| {' | '.join(row)} |")
    print()


def _print_csv(result: Benchmark) -> None:
    shared = ("detector", "threshold", "far_set", "far")
    table = pa.Table.from_pylist(
        [
            {key: value for key, value in detector.items() if key in shared} | fault
            for detector in result["detectors"]
            for fault in detector["faults"]
        ]
    )
    sys.stdout.flush()
    CsvWriter(sys.stdout.buffer, table.schema).write(table)
