"""`farwatch calibrate`"""

from argparse import Namespace

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.tuning.thresholds import calibrate
lazy from farwatch.report import layout
lazy from farwatch.tuning import terminal


def run(arguments: Namespace) -> int:
    fault_file = load_config(arguments.config).fault_file
    with common.open_logs(arguments.logs, fault_file) as logs, common.progress_bar() as bar:
        result = calibrate(
            arguments.config,
            logs,
            far=arguments.far,
            mar=arguments.mar,
            confidence=arguments.confidence,
            independent=arguments.independent,
            tune=arguments.tune,
            write=arguments.write,
            start=arguments.start,
            end=arguments.end,
            progress=bar,
        )
    if arguments.json:
        common.print_json(result)
    else:
        terminal.print_calibration(layout.console(), result)
    return 0
