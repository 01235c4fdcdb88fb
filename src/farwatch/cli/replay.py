"""`farwatch replay`"""

from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.engine import Engine
from farwatch.formats.writing import replacing
from farwatch.replay import replay
from farwatch.report import standing, tables
from farwatch.report.series import SeriesWriter


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    with ExitStack() as stack:
        logs = stack.enter_context(common.open_logs(arguments.logs, config.fault_file))
        outputs = [path for path in (arguments.series, arguments.html) if path]
        outputs += tables.paths(arguments.tables) if arguments.tables else []
        inputs = [arguments.config, config.fault_file, *(log.path for log in logs)]
        common.refuse_to_overwrite(outputs, inputs)
        watchers: list[Any] = []
        if arguments.series:
            file = stack.enter_context(replacing(arguments.series))
            watchers.append(stack.enter_context(closing(SeriesWriter(file, arguments.series))))
        if arguments.html:
            from farwatch.report import page
            from farwatch.report.page.sketch import Sketch

            html = stack.enter_context(replacing(arguments.html))
            watchers.append(sketch := Sketch())

        def watch(engine: Engine) -> None:
            for watcher in watchers:
                watcher.start(engine)

        progress = stack.enter_context(common.progress_bar())
        report = replay(config, logs, progress, watch).report()
        if arguments.html:
            title = Path(logs[0].name).name + (f" and {len(logs) - 1:,} more" * (len(logs) > 1))
            html.write(page.report_file(sketch.document(report, title)))
    if arguments.tables:
        tables.write_tables(report, arguments.tables)
    if arguments.json:
        common.print_json(report)
    else:
        from farwatch.report import layout, terminal

        terminal.print_report(layout.console(), report, arguments.all)
    return int(arguments.fail_on is not None and standing.fails(report, arguments.fail_on))
