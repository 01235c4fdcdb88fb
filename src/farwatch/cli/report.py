"""`farwatch report`"""

from argparse import Namespace
from urllib.parse import urlencode

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.daemon import past
from farwatch.daemon.client import NoAnswerError, call
from farwatch.formats.writing import replacing
from farwatch.report import layout, page, terminal
from farwatch.report.page.collector import ChartCollector


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config, False).within(arguments.start, arguments.end)
    if arguments.html:
        common.refuse_to_overwrite([arguments.html], [arguments.config, config.fault_file])
        with replacing(arguments.html) as file:
            report, context = past.report(config, (charts := ChartCollector()).add)
            file.write(page.report_file(charts.document(report, context, arguments.config.name)))
    else:
        period = {"from": arguments.start, "to": arguments.end}
        try:
            query = urlencode({key: time for key, time in period.items() if time})
            report = call(arguments.config, "GET", f"report?{query}")
        except NoAnswerError:
            report, _ = past.report(config)
    if arguments.json:
        common.print_json(report)
    else:
        terminal.print_report(layout.console(), report, arguments.all)
    return 0
