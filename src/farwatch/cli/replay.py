"""`farwatch replay`"""

from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from farwatch.cli import common
from farwatch.config import Config, load_config
from farwatch.engine import Engine, Report
from farwatch.errors import FarwatchError
from farwatch.formats.writing import replacing
from farwatch.replay import replay
from farwatch.report import status, tables
from farwatch.report.series import SeriesWriter
lazy from farwatch.replay.fleet import replay_on
lazy from farwatch.report import layout, page, terminal
lazy from farwatch.report.page.collector import ChartCollector


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config).within(arguments.start, arguments.end, arguments.by)
    report = _on_cluster(arguments, config) if arguments.dask else _here(arguments, config)
    if arguments.tables:
        tables.write_tables(report, arguments.tables)
    if arguments.json:
        common.print_json(report)
    else:
        terminal.print_report(layout.console(), report, arguments.all)
    return int(arguments.fail_on is not None and status.fails(report, arguments.fail_on))


def _on_cluster(arguments: Namespace, config: Config) -> Report:
    if arguments.series or arguments.html:
        raise FarwatchError(
            "--series and --html need every sample in one process. Leave out --dask."
        )
    if not arguments.logs or "-" in arguments.logs:
        raise FarwatchError("--dask needs logs that its workers can reach, and not a pipe")
    outputs = tables.paths(arguments.tables) if arguments.tables else []
    common.refuse_to_overwrite(
        outputs, [arguments.config, config.fault_file, *map(Path, arguments.logs)]
    )
    with common.progress_bar() as progress:
        return replay_on(arguments.dask, config, arguments.logs, progress)


def _here(arguments: Namespace, config: Config) -> Report:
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
            html = stack.enter_context(replacing(arguments.html))
            watchers.append(charts := ChartCollector())

        def watch(engine: Engine) -> None:
            for watcher in watchers:
                watcher.start(engine)

        progress = stack.enter_context(common.progress_bar())
        report = (engine := replay(config, logs, progress, watch)).report()
        if arguments.html:
            title = Path(logs[0].name).name + (f" and {len(logs) - 1:,} more" * (len(logs) > 1))
            html.write(page.report_file(charts.document(report, engine.context, title)))
    return report
