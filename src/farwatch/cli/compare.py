"""`farwatch compare`"""

from argparse import Namespace

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.tuning.comparison import compare
lazy from farwatch.report import layout
lazy from farwatch.tuning import terminal


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config).within(arguments.start, arguments.end)
    with common.open_logs(arguments.logs, config.fault_file) as logs, common.progress_bar() as bar:
        result = compare(config, logs, arguments.baseline, progress=bar)
    if arguments.json:
        common.print_json(result)
    else:
        terminal.print_comparisons(layout.console(), result, arguments.all)
    return 0
