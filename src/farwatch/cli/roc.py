"""`farwatch roc`"""

import sys
from argparse import Namespace

from farwatch.cli import common
from farwatch.config import load_config
from farwatch.formats.writing import write_csv
from farwatch.tuning.curves import roc
lazy from farwatch.report import layout
lazy from farwatch.tuning import terminal


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config).within(arguments.start, arguments.end)
    with common.open_logs(arguments.logs, config.fault_file) as logs, common.progress_bar() as bar:
        inputs = [arguments.config, config.fault_file, *(log.path for log in logs)]
        common.refuse_to_overwrite([arguments.csv] if arguments.csv else [], inputs)
        result = roc(
            config,
            logs,
            thresholds=arguments.thresholds,
            prevalence=arguments.prevalence,
            fault=arguments.fault,
            brief=not (arguments.json or arguments.csv or arguments.all),
            shortest=not (arguments.json or arguments.csv),
            progress=bar,
        )
    if arguments.csv:
        rows = [{"monitor": m["monitor"], **p} for m in result["monitors"] for p in m["points"]]
        write_csv(arguments.csv, rows, list(rows[0]) if rows else ["monitor"])
        print(f"Wrote {len(rows):,} points to {arguments.csv}.", file=sys.stderr)
    if arguments.json:
        common.print_json(result)
    else:
        terminal.print_roc(layout.console(), result, arguments.all, with_points=not arguments.csv)
    return 0
