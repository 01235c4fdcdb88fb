"""The command line. Each command lives in its own module, imported only when it runs."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from farwatch.cli.arguments import parser
from farwatch.errors import FarwatchError, StoredDataError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a limit, a test or the daemon failed, 2 bad usage, config or input."""
    if argv is None:
        # Importing Numba and building a report make many objects and little garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    arguments = parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        # A config must be UTF-8, also where the environment names a code page.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        status: int = import_module(f"farwatch.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except (FarwatchError, StoredDataError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `farwatch replay ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
