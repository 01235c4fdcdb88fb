"""`farwatch demo`"""

import shlex
import sys
from argparse import Namespace

from farwatch.cli import replay
from farwatch.cli.arguments import parser
from farwatch.demo import plant
from farwatch.errors import FarwatchError
lazy from farwatch.demo import live


def run(arguments: Namespace) -> int:
    if arguments.live:
        return _run_live(arguments.port)
    folder = arguments.folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in plant.files().items():
            if not (folder / name).exists():  # the user's edits are kept
                (folder / name).write_text(text)
    except OSError as error:
        raise FarwatchError(f"{folder}: cannot write the demo there: {error.strerror}") from None
    command = ["replay", "-c", str(folder / "plant.yaml"), str(folder / "scores.csv")]
    command += ["--html", str(folder / "report.html")]
    print("This plant is simulated: a reactor, four detectors and two weeks.\n", file=sys.stderr)
    status = replay.run(parser().parse_args(command))
    sys.stdout.flush()
    print(f"\nOpen {folder / 'report.html'} for the charts.", file=sys.stderr)
    print(f"Edit the files in {folder}, then run: farwatch {shlex.join(command)}", file=sys.stderr)
    return status


def _run_live(port: int) -> int:
    def announce(address: str) -> None:
        print(f"A simulated plant is running. Open {address} (Ctrl-C stops it).", file=sys.stderr)

    live.run(port, announce)
    return 0
