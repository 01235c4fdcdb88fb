"""Every command's arguments. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
from pathlib import Path


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:  # type: ignore[override]
        from importlib.metadata import version

        print(f"farwatch {version('farwatch')}")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="farwatch",
        description="Watches fault detectors: their false alarms, their misses and their limits.",
        epilog="Start with `farwatch demo`.",
    )
    main.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, logs: str | None = None) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if logs is not None:
            sub.add_argument("-c", "--config", type=Path, required=True, help="the YAML config")
            sub.add_argument(
                "logs",
                nargs=logs,
                metavar="LOG",
                help="a file, folder or glob; - for standard input",
            )
        return sub

    def output_options(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.add_argument("--all", action="store_true", help="show every row of every table")

    demo = command("demo", "replay a small simulated plant")
    demo.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("farwatch-demo"),
        help="where its config and logs go (default: %(default)s)",
    )

    replay = command("replay", "judge the detectors in a log of scores", logs="*")
    output_options(replay)
    replay.add_argument(
        "--series",
        type=Path,
        metavar="FILE",
        help="write rolling rates over time, as CSV or Parquet",
    )
    replay.add_argument(
        "--tables", type=Path, metavar="FOLDER", help="write the report's tables as CSV"
    )
    replay.add_argument(
        "--fail-on",
        choices=["breached", "confirmed"],
        help="exit 1 on an alert this grave or graver",
    )

    command("check", "check a config, and show how it reads a log", logs="*")
    command("schema", "print the config's JSON Schema, for editors")
    return main
