"""`farwatch check`"""

from argparse import Namespace

from farwatch.config import Config, load_config
from farwatch.errors import FarwatchError
from farwatch.report.formatting import count
lazy from farwatch.cli import common
lazy from farwatch.daemon import sinks
lazy from farwatch.daemon.validation import check_config
lazy from farwatch.formats import faultlog, names
lazy from farwatch.replay import replay
lazy from farwatch.report import layout, understood


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config).within(arguments.start, arguments.end)
    limits = sum(len(monitor.constraints) for monitor in config.monitors.values())
    summary = f"{count(len(config.monitors), 'monitor')}, {count(limits, 'constraint')}"
    if config.fault_file or config.faults.covers:
        windows = faultlog.read(config, names.FaultNames(None, ())).intervals
        summary += f", {count(len(windows), 'window')} in the fault log"
    if config.model_fields_set & {"daemon", "sources"}:
        check_config(config)
    if arguments.send_test:
        _send_tests(config)
    if not arguments.logs:
        print(f"{arguments.config} is valid: {summary}.")
        return 0

    with common.open_logs(arguments.logs, config.fault_file) as logs, common.progress_bar() as bar:
        engine = replay(config, logs, bar)
    report = engine.report()
    print(f"{arguments.config} is valid: {summary}.")
    understood.print_reading(layout.console(), engine.context, report)
    return 0


def _send_tests(config: Config) -> None:
    failures = []
    for sink in sinks.configured(config):
        try:
            sink.send_test()
            print(f"Sink {sink.name} took a test alert.")
        except FarwatchError as error:
            failures.append(f"sink {sink.name}: {error}")
    if failures:
        raise FarwatchError("\n".join(failures))
