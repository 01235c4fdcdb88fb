"""The `defaults` and `monitors` sections: which columns are scores, and limits that suit them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.engine import Report
from farwatch.starter import roles, yaml
from farwatch.starter.roles import Roles
from farwatch.starter.sample import fits

_BOOKKEEPING = (
    r"#|no\.?|nr\.?|id|index|idx|row(_?(id|no|number))?|record(_?(id|no|number))?|seq(uence)?"
    r"|unnamed:\d+|__index.*|table|_?result|quality.*|questionable|substituted|annotated|\$\w+\$"
    r"|year|month|day|hour|minute|second|milli(second)?s?|millitm|changepoint"
)
_FAR = "{metric: far, max: 1%}"
_MAR, _MISSED = "{metric: mar, max: 10%}", "{metric: missed_faults, max: 10%}"


class Candidate(NamedTuple):
    name: str
    threshold: float | None


def candidates(found: Roles) -> tuple[list[Candidate], list[str]]:
    """The columns of numbers that may be scores, and those that only keep count."""
    scores, counters = list[Candidate](), list[Candidate]()
    for name, values, is_normal in found.scores():
        if (is_good := np.isfinite(values)).any():
            normal = values[is_good & is_normal if (is_good & is_normal).any() else is_good]
            level = float(np.quantile(normal, 0.99, method="higher"))
            candidate = Candidate(name, None if np.isin(values[is_good], (0, 1)).all() else level)
            (counters if _keeps_count(name, values[is_good]) else scores).append(candidate)
    return (scores, [counter.name for counter in counters]) if scores else (counters, [])


def _keeps_count(name: str, values: NDArray[np.float64]) -> bool:
    steps = np.diff(values)
    rises = (steps > 0).sum()
    is_clock = fits(name, roles.TIME) and rises > 9 * (steps < 0).sum()
    is_row_number = len(steps) > 2 and (steps == 1).mean() > 0.9
    is_meter = rises >= 30 and not (steps < 0).any()
    return bool(fits(name, _BOOKKEEPING) or is_clock or is_row_number or is_meter)


def pulsing(report: Report, scores: list[Candidate]) -> set[str]:
    """The detectors that mark a fault with a pulse, and do not stay on through it."""
    rates = {monitor["monitor"]: monitor["total"]["fdr"] for monitor in report["monitors"]}
    return {
        name
        for name, threshold in scores
        if (threshold is None if (fdr := rates.get(name)) is None else fdr < 0.5)
    }


def sections(
    scores: list[Candidate], counters: list[str], pulses: set[str], has_dates: bool
) -> Iterator[str]:
    mostly_pulses = 2 * len(pulses) > len(scores)
    of_samples = f"{_MAR}  # of faulty samples, for alarms that stay on"
    of_faults = f"{_MISSED}  # of faults, for alarms that pulse"
    usual, other = (of_faults, of_samples) if mostly_pulses else (of_samples, of_faults)
    yield "\ndefaults:"
    yield "  window: 1000  # samples, or a duration such as 8h"
    yield f"  constraints:\n    - {_FAR}\n    - {usual}\n    # - {other}"
    if has_dates:
        yield "    # - {metric: false_activations, max: 2/day}"
    yield "\n# Delete those that are no detectors. Each threshold is a placeholder: the 99th"
    yield "# percentile of its normal rows. Where low is bad, add `alarm_when: below`."
    if counters:
        yield f"# Left out, as counters or bookkeeping: {yaml.items(counters[:20])}"
    yield "monitors:"
    for name, threshold in scores:
        settings = [] if threshold is None else [f"threshold: {threshold:.10g}"]
        if (name in pulses) != mostly_pulses:
            settings.append(f"constraints: [{_FAR}, {_MAR if mostly_pulses else _MISSED}]")
        line = f"  {yaml.text(name)}:" + f" {{{', '.join(settings)}}}" * bool(settings)
        yield line + "  # ready-made alarms" * (threshold is None)
