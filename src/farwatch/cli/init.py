"""`farwatch init`"""

from argparse import Namespace
from pathlib import Path

from farwatch.cli import common
from farwatch.errors import FarwatchError
from farwatch.starter import starter_config


def run(arguments: Namespace) -> int:
    output = arguments.output
    with common.open_logs([arguments.log]) as logs, common.progress_bar() as bar:
        text, refusal = starter_config(
            logs[0], arguments.faults, output.parent if output else Path(), bar
        )
    if output is None:
        print(text, end="")
    else:
        try:
            with output.open("x") as file:
                file.write(text)
        except OSError as error:
            raise FarwatchError(f"{output}: {error.strerror}") from None
    if refusal:
        raise FarwatchError(f"{output or 'this config'} needs an edit before it works: {refusal}")
    if output:
        print(f"Wrote {output}. Next: farwatch check -c {output} {arguments.log}")
    return 0
