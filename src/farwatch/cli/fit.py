"""`farwatch fit`"""

from argparse import Namespace

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.tuning.fitting import fit
lazy from farwatch.report import layout
lazy from farwatch.tuning import terminal


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config).within(arguments.start, arguments.end)
    with common.open_logs(arguments.logs, config.fault_file) as logs, common.progress_bar() as bar:
        inputs = [arguments.config, config.fault_file, *(log.path for log in logs)]
        common.refuse_to_overwrite(list(map(config.model_file, config.scorers)), inputs)
        result = fit(config, logs, bar)
    if arguments.json:
        common.print_json(result)
    else:
        terminal.print_fit(layout.console(), result)
    return 0
