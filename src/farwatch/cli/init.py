"""`farwatch init`"""

from argparse import Namespace

from farwatch.cli import common
from farwatch.errors import FarwatchError
from farwatch.starter import starter_config


def run(arguments: Namespace) -> int:
    with common.open_logs([arguments.log]) as logs:
        text = starter_config(logs[0])
    if arguments.output is None:
        print(text, end="")
        return 0
    try:
        with arguments.output.open("x") as file:
            file.write(text)
    except OSError as error:
        raise FarwatchError(f"{arguments.output}: {error.strerror}") from None
    print(f"Wrote {arguments.output}. Next: farwatch check -c {arguments.output} {arguments.log}")
    return 0
