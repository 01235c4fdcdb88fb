"""`farwatch probe`"""

from argparse import Namespace

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.tuning.probing import probe
lazy from farwatch.report import layout
lazy from farwatch.tuning import terminal


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config).within(arguments.start, arguments.end)
    with common.open_logs(arguments.logs, config.fault_file) as logs, common.progress_bar() as bar:
        result = probe(config, logs, write=arguments.write, seed=arguments.seed, progress=bar)
    if arguments.json:
        common.print_json(result)
    else:
        terminal.print_probe(layout.console(), result, arguments.all)
    return 0
