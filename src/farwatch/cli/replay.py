"""`farwatch replay`"""

from argparse import Namespace
from contextlib import ExitStack, closing

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.formats.writing import replacing
from farwatch.replay import replay
from farwatch.report import standing, tables
from farwatch.report.series import SeriesWriter


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    with ExitStack() as stack:
        logs = stack.enter_context(common.open_logs(arguments.logs, config.fault_file))
        outputs = [arguments.series] if arguments.series else []
        outputs += tables.paths(arguments.tables) if arguments.tables else []
        inputs = [arguments.config, config.fault_file, *(log.path for log in logs)]
        common.refuse_to_overwrite(outputs, inputs)
        series = None
        if arguments.series:
            file = stack.enter_context(replacing(arguments.series))
            series = stack.enter_context(closing(SeriesWriter(file, arguments.series)))
        progress = stack.enter_context(common.progress_bar())
        report = replay(config, logs, progress, series.start if series else None).report()
    if arguments.tables:
        tables.write_tables(report, arguments.tables)
    if arguments.json:
        common.print_json(report)
    else:
        from farwatch.report import layout, terminal

        terminal.print_report(layout.console(), report, arguments.all)
    return int(arguments.fail_on is not None and standing.fails(report, arguments.fail_on))
