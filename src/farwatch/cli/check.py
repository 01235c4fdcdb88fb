"""`farwatch check`"""

from argparse import Namespace

from farwatch.config import load_config
from farwatch.report.words import count


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    limits = sum(len(monitor.constraints) for monitor in config.monitors.values())
    summary = f"{count(len(config.monitors), 'monitor')}, {count(limits, 'constraint')}"
    if config.fault_file or config.faults.covers:
        from farwatch.formats import faultlog, names

        windows = faultlog.read(config, names.FaultNames(None, ())).intervals
        summary += f", {count(len(windows), 'window')} in the fault log"
    if not arguments.logs:
        print(f"{arguments.config} is valid: {summary}.")
        return 0

    from farwatch.cli import common
    from farwatch.replay import replay
    from farwatch.report import layout, understood

    with common.open_logs(arguments.logs, config.fault_file) as logs, common.progress_bar() as bar:
        engine = replay(config, logs, bar)
    report = engine.report()
    print(f"{arguments.config} is valid: {summary}.")
    understood.print_reading(layout.console(), engine, report)
    return 0
