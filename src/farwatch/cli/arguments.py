"""Every command's arguments. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
from pathlib import Path
lazy from importlib.metadata import version

lazy from farwatch.config import values


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print(f"farwatch {version('farwatch')}")
        parser.exit()


def _rate(text: str) -> float:
    try:
        return float(values.rate(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _numbers(text: str) -> list[float]:
    try:
        return [values.number(part) for part in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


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
            _add_config(sub)
            sub.add_argument(
                "logs",
                nargs=logs,
                metavar="LOG",
                help="a file, folder or glob; - for standard input",
            )
            _add_period(sub)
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
    demo.add_argument("--live", action="store_true", help="run it live, with the dashboard")
    demo.add_argument("--port", type=int, default=9470, help="for --live (default: %(default)s)")

    replay = command("replay", "judge the detectors in a log of scores", logs="*")
    output_options(replay)
    replay.add_argument("--html", type=Path, metavar="FILE", help="write a report with charts")
    replay.add_argument(
        "--by", choices=["day", "week", "month"], help="also give each one's figures"
    )
    replay.add_argument(
        "--dask", metavar="ADDRESS", help="run on this Dask scheduler, or `local` to start one"
    )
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

    roc = command("roc", "draw up ROC and precision-recall curves", logs="*")
    output_options(roc)
    roc.add_argument(
        "--thresholds",
        type=_numbers,
        metavar="A,B,...",
        help="give the counts at just these thresholds",
    )
    roc.add_argument(
        "--prevalence",
        type=_rate,
        metavar="SHARE",
        help="also give precision if this share of samples were faulty",
    )
    roc.add_argument("--fault", metavar="NAME", help="give the curve of this fault alone")
    roc.add_argument("--csv", type=Path, metavar="FILE", help="write the points as CSV")

    calibrate = command("calibrate", "choose thresholds that hold FAR or MAR to a limit", logs="*")
    held = calibrate.add_mutually_exclusive_group()
    held.add_argument(
        "--far", type=_rate, metavar="RATE", help="the lowest MAR with FAR held to this"
    )
    held.add_argument(
        "--mar", type=_rate, metavar="RATE", help="the lowest FAR with MAR held to this"
    )
    calibrate.add_argument(
        "--confidence",
        type=_rate,
        default=0.95,
        metavar="LEVEL",
        help="that the true rate is within the limit (default: %(default)s)",
    )
    calibrate.add_argument(
        "--independent", action="store_true", help="take the scores to be independent of each other"
    )
    calibrate.add_argument("--tune", action="store_true", help="also choose delays and a deadband")
    calibrate.add_argument("--write", action="store_true", help="put the advice into the config")
    calibrate.add_argument("--json", action="store_true", help="print the result as JSON")

    compare = command("compare", "say whether detectors are better than a baseline", logs="*")
    compare.add_argument("--baseline", required=True, metavar="MONITOR", help="the one to beat")
    output_options(compare)

    probe = command("probe", "find the smallest synthetic faults that are caught", logs="*")
    probe.add_argument("--write", type=Path, metavar="FOLDER", help="save altered logs here")
    probe.add_argument("--seed", type=int, default=0, help="for the tries (default: 0)")
    output_options(probe)

    fit = command("fit", "train the scorers on a log of sensors", logs="*")
    fit.add_argument("--json", action="store_true", help="print the result as JSON")
    _add_bench(command("bench", "compare detectors on the Tennessee Eastman benchmark"))

    test = command("test", "run rule tests: a config, a series and the alerts expected")
    test.add_argument("files", nargs="+", type=Path, metavar="TESTS.yaml")

    check = command("check", "check a config, and show how it reads a log", logs="*")
    check.add_argument("--send-test", action="store_true", help="send a test alert to each sink")
    init = command("init", "print a starter config for a log")
    init.add_argument("log", metavar="LOG", help="a file; - for standard input")
    init.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it to this new file")
    init.add_argument("--faults", type=Path, metavar="FILE", help="work orders or a status log")
    command("schema", "print the config's JSON Schema, for editors")

    _add_config(command("run", "watch detectors live, as a daemon"))
    status = _add_config(command("status", "show how the running daemon is doing"))
    output_options(status)
    report = _add_period(_add_config(command("report", "show the daemon's figures for any period")))
    output_options(report)
    report.add_argument("--html", type=Path, metavar="FILE", help="write a report with charts")
    _add_fault_actions(command("fault", "add, close, remove or list the daemon's fault windows"))
    _add_source_actions(command("source", "show or retry the lines that a source set aside"))
    _add_unit_actions(command("unit", "retire or remove one of the daemon's units"))
    for name, summary in (
        ("backup", "copy the daemon's state, while it runs or not"),
        ("export", "write the daemon's samples and faults as logs for replay"),
    ):
        _add_config(command(name, summary)).add_argument("folder", type=Path, help="a new folder")
    return main


def _add_config(sub: argparse.ArgumentParser) -> argparse.ArgumentParser:
    sub.add_argument("-c", "--config", type=Path, required=True, help="the YAML config")
    return sub


def _add_period(sub: argparse.ArgumentParser) -> argparse.ArgumentParser:
    sub.add_argument("--from", dest="start", metavar="TIME", help="count only from this time on")
    sub.add_argument("--to", dest="end", metavar="TIME", help="count only what is before this time")
    return sub


def _add_bench(bench: argparse.ArgumentParser) -> None:
    bench.add_argument("benchmark", choices=["tep"])
    bench.add_argument("folder", type=Path, metavar="DIR", help="where Braatz's .dat files are")
    bench.add_argument(
        "--far", type=_rate, default=0.01, metavar="RATE", help="for every detector (default: 1%%)"
    )
    bench.add_argument(
        "--normal",
        type=Path,
        metavar="LOG",
        help="set thresholds on this fault-free log, instead of d00_te.dat",
    )
    bench.add_argument(
        "--scores",
        type=Path,
        action="append",
        default=[],
        metavar="LOG",
        help="add your detectors: a log with the columns run and sample, and one for each",
    )
    bench.add_argument(
        "-c", "--config", type=Path, help="compare this config's scorers, instead of the usual ones"
    )
    bench.add_argument("--format", choices=["table", "csv", "markdown", "json"], default="table")


def _add_fault_actions(fault: argparse.ArgumentParser) -> None:
    actions = fault.add_subparsers(dest="action", required=True)
    add = actions.add_parser("add", help="log a fault window, or correct the one with --id")
    add.add_argument("fault", help="its name")
    add.add_argument("--start", default="now", metavar="TIME", help="default: now")
    add.add_argument("--end", metavar="TIME", help="default: still open")
    add.add_argument("--unit", help="default: every unit")
    add.add_argument("--id", help="default: a new one")
    close = actions.add_parser("close", help="give a window its end")
    close.add_argument("id")
    close.add_argument("--end", default="now", metavar="TIME", help="default: now")
    remove = actions.add_parser("remove", help="withdraw a window")
    remove.add_argument("id")
    accept = actions.add_parser("accept", help="take a fault file that has lost most windows")
    for action in (
        add,
        close,
        remove,
        accept,
        actions.add_parser("list", help="list every window"),
    ):
        _add_config(action).add_argument("--json", action="store_true", help="print JSON")


def _add_unit_actions(unit: argparse.ArgumentParser) -> None:
    actions = unit.add_subparsers(dest="action", required=True)
    for name, summary in (
        ("retire", "stop watching a unit that has finished, and keep its totals"),
        ("remove", "take out a mistyped unit, with its samples and totals"),
    ):
        action = _add_config(actions.add_parser(name, help=summary))
        action.add_argument("unit", help="its name")
        action.add_argument("--json", action="store_true", help="print JSON")


def _add_source_actions(source: argparse.ArgumentParser) -> None:
    actions = source.add_subparsers(dest="action", required=True)
    for name, summary in (
        ("lines", "print them with their header, to be mended and posted"),
        ("retry", "read them again, once the config is mended"),
    ):
        action = _add_config(actions.add_parser(name, help=summary))
        action.add_argument("source", help="its name, as `status` shows it")
