"""`farwatch calibrate`"""

from argparse import Namespace

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.tuning.thresholds import calibrate
lazy from farwatch.report import layout
lazy from farwatch.tuning import terminal


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config).within(arguments.start, arguments.end)
    with common.open_logs(arguments.logs, config.fault_file) as logs, common.progress_bar() as bar:
        result = calibrate(
            config,
            logs,
            far=arguments.far,
            mar=arguments.mar,
            confidence=arguments.confidence,
            independent=arguments.independent,
            progress=bar,
        )
    if arguments.json:
        common.print_json(result)
    else:
        terminal.print_calibration(layout.console(), result)
    return 0
