"""`farwatch test`"""

from argparse import Namespace
from collections.abc import Mapping

from farwatch.cli import common  # noqa: F401  (it announces the one-time compile)
from farwatch.report import formatting, layout
from farwatch.tuning.ruletests import run_tests


def run(arguments: Namespace) -> int:
    outcomes = [outcome for path in arguments.files for outcome in run_tests(path)]
    out = layout.console()
    for outcome in outcomes:
        if outcome.passed:
            out.print(layout.plain(f"passed  {outcome.name}", "green"))
            continue
        out.print(layout.plain(f"FAILED  {outcome.name} ({outcome.place})", "bold red"))
        for expected in outcome.missing:
            out.print(layout.plain(f"  expected, but not raised: {_inline(expected)}"))
        for alert in outcome.unexpected[:20]:
            keys = ("event", "monitor", "constraint", "unit", "fault", "time")
            told = _inline({key: alert.get(key) for key in keys})
            out.print(
                layout.plain(f"  raised, but not expected: {told}  # {formatting.sentence(alert)}")
            )
    failed = sum(not outcome.passed for outcome in outcomes)
    out.print(f"{len(outcomes) - failed} of {formatting.count(len(outcomes), 'test')} passed.")
    return int(failed > 0)


def _inline(fields: Mapping[str, object]) -> str:
    return "{" + ", ".join(f"{k}: {v}" for k, v in fields.items() if v is not None) + "}"
