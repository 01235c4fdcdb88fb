"""`farwatch export`"""

from argparse import Namespace

from farwatch.config import load_config
from farwatch.daemon.export import export
from farwatch.report.formatting import count


def run(arguments: Namespace) -> int:
    rows = export(load_config(arguments.config, needs_fault_file=False), arguments.folder)
    print(
        f"Wrote {count(rows, 'row')} to samples.parquet, and faults.parquet, in {arguments.folder}."
    )
    return 0
