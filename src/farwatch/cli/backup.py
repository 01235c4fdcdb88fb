"""`farwatch backup`"""

from argparse import Namespace

from farwatch.config import load_config
from farwatch.daemon.export import backup


def run(arguments: Namespace) -> int:
    backup(load_config(arguments.config, needs_fault_file=False), arguments.folder)
    print(f"Wrote {arguments.folder}. To restore it, point daemon.state at it.")
    return 0
